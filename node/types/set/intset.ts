/**
 * A packed set of integers: sorted, and all of the smallest width that fits each of them.
 * The header's tag is the base-2 logarithm of the width: 1, 2 or 3, for 2, 4 or 8 bytes.
 */

import assert from 'node:assert';
import type { Buf } from '../../protocol/bytes.ts';
import { type Int64, loadInt64, storeInt64 } from '../../protocol/numbers.ts';
import { addToPackedCount, fillPacked, getPackedCount, getPackedTag, Packed } from '../../structures/packed.ts';
import type { Value } from '../../structures/value.ts';

export const NARROWEST_TAG = 1;

function getWidthTag(integer: Int64): number {
  if (typeof integer !== 'number' || integer !== (integer | 0)) return 3;
  return integer === (integer << 16) >> 16 ? 1 : 2;
}

function loadInteger(buf: Buf, offset: number, tag: number): Int64 {
  if (tag === 1) return buf.view.getInt16(offset, true);
  return tag === 2 ? buf.view.getInt32(offset, true) : loadInt64(buf, offset);
}

function storeInteger(set: Value, rank: number, tag: number, integer: Int64): void {
  const offset = set.start + Packed.HeaderBytes + (rank << tag);
  if (tag === 1) set.buf.view.setInt16(offset, integer as number, true);
  else if (tag === 2) set.buf.view.setInt32(offset, integer as number, true);
  else storeInt64(integer, set.buf, offset);
}

export function getIntegerByRank(set: Value, rank: number): Int64 {
  const tag = getPackedTag(set);
  return loadInteger(set.buf, set.start + Packed.HeaderBytes + (rank << tag), tag);
}

/**
 * Copies `count` untrusted integers, at least one, into an empty `set`. Returns false, with nothing changed, unless
 * they are in ascending order.
 */
export function tryCopyIntset(set: Value, buf: Buf, start: number, count: number, widthBytes: number): boolean {
  const tag = 31 - Math.clz32(widthBytes);
  for (let offset = start + widthBytes, end = start + (count << tag); offset < end; offset += widthBytes) {
    if (loadInteger(buf, offset, tag) <= loadInteger(buf, offset - widthBytes, tag)) return false;
  }
  fillPacked(set, buf, start, count << tag, count, tag);
  return true;
}

/** Returns the rank of `integer` or, if it is missing, the complement (`~`) of the rank that it would have. */
export function findInteger(set: Value, integer: Int64): number {
  const { buf } = set;
  const tag = getPackedTag(set);
  const first = set.start + Packed.HeaderBytes;
  let low = 0;
  let high = getPackedCount(set);
  while (low < high) {
    const middle = (low + high) >> 1;
    const middleInteger = loadInteger(buf, first + (middle << tag), tag);
    if (middleInteger < integer) low = middle + 1;
    else if (middleInteger > integer) high = middle;
    else return middle;
  }
  return ~low;
}

export function insertInteger(set: Value, rank: number, integer: Int64): void {
  const tag = Math.max(getPackedTag(set), getWidthTag(integer));
  if (tag > getPackedTag(set)) widenIntegers(set, tag);
  set.splice(Packed.HeaderBytes + (rank << tag), 0, 1 << tag);
  storeInteger(set, rank, tag, integer);
  addToPackedCount(set, 1);
}

export function removeInteger(set: Value, rank: number): void {
  const tag = getPackedTag(set);
  set.splice(Packed.HeaderBytes + (rank << tag), 1 << tag, 0);
  addToPackedCount(set, -1);
}

function widenIntegers(set: Value, tag: number): void {
  assert(tag > getPackedTag(set), 'an intset can only become wider');
  const count = getPackedCount(set);
  set.resize(Packed.HeaderBytes + (count << tag));
  for (let rank = count - 1; rank >= 0; rank--) storeInteger(set, rank, tag, getIntegerByRank(set, rank));
  set.buf.bytes[set.start] += tag - getPackedTag(set);
}
