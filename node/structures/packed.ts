/** The layout that packed collections share: a 32-bit header with the member count, followed by the elements. */

import assert from 'node:assert';
import { prefetchRange } from '../memory/prefetch.ts';
import { acquireBuffer, releaseBuffer } from '../protocol/buffer-pool.ts';
import { type Buf, copyBytes } from '../protocol/bytes.ts';
import type { Value } from './value.ts';

export const enum Packed {
  /** The member count (30 bits) and a tag that each type defines (2 bits). */
  HeaderBytes = 4,
  /** A collection is converted to a hashtable before it reaches this size, regardless of the settings. */
  MaxBytes = 0x40000000,
}

/** The largest collection that is stored as a listpack: the `*-max-listpack-*` settings of one node. */
export interface PackedLimits {
  readonly listpackEntries: number;
  readonly listpackValueBytes: number;
}

/** The bytes of a member or a value: `size` bytes from `start` in `buf`. */
export interface ByteRange {
  readonly buf: Buf;
  readonly start: number;
  readonly size: number;
}

/** Initializes `value` as a packed collection without elements. */
export function initPacked(value: Value, tag = 0): void {
  value.resize(Packed.HeaderBytes);
  value.buf.view.setInt32(value.start, tag, true);
}

/** Initializes an empty `value` as a packed collection of `count` members, from encoded elements. */
export function fillPacked(value: Value, source: Buf, start: number, sizeBytes: number, count: number, tag = 0): void {
  assert(value.size === 0, 'fillPacked would overwrite a collection');
  value.resize(Packed.HeaderBytes + sizeBytes);
  setPackedCount(value, count, tag);
  copyBytes(source, start, value.buf, value.start + Packed.HeaderBytes, sizeBytes);
}

/** Beyond this size the hardware prefetcher has detected the sequential access. */
const PREFETCHED_BYTES = 512;

/** Prefetches the start of a value before a linear search, which would otherwise miss one cache line after another. */
export function prefetchPacked({ buf, start, size }: Value): void {
  prefetchRange(buf.view, start, Math.min(size, PREFETCHED_BYTES));
}

export function getPackedCount(value: Value): number {
  return value.size === 0 ? 0 : value.buf.view.getUint32(value.start, true) >>> 2;
}

export function setPackedCount(value: Value, count: number, tag = 0): void {
  value.buf.view.setInt32(value.start, (count << 2) | tag, true);
}

export function getPackedTag(value: Value): number {
  return value.buf.bytes[value.start] & 3;
}

/** Adds `delta` to the member count. A collection whose count reaches zero becomes a value of size 0. */
export function addToPackedCount(value: Value, delta: number): void {
  const header = value.buf.view.getInt32(value.start, true) + (delta << 2);
  if (header >>> 2 === 0) value.resize(0);
  else value.buf.view.setInt32(value.start, header, true);
}

/** Calls `callback` with a copy of the elements, from offset 0 to `end`, to read while the encoding is converted. */
export function withElementsCopy({ buf, start, size }: Value, callback: (elements: Buf, end: number) => void): void {
  const end = Math.max(size - Packed.HeaderBytes, 0);
  const elements = acquireBuffer(Math.max(end, 1));
  copyBytes(buf, start + Packed.HeaderBytes, elements, 0, end);
  callback(elements, end);
  releaseBuffer(elements);
}
