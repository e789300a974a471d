/**
 * A HyperLogLog: a string, byte for byte as Redis writes it, that estimates the number of distinct items added.
 *
 *   0        4          5        8              16
 *   +--------+----------+--------+--------------+-----------------------------+
 *   | "HYLL" | encoding | unused | cached count | registers, sparse or dense  |
 *   +--------+----------+--------+--------------+-----------------------------+
 *
 * The count is little-endian, and stale while its top bit is set. With 16384
 * registers the standard error is 1.04 / 128, or 0.81%.
 */

import assert from 'node:assert';
import type { Buf } from '../../protocol/bytes.ts';
import { INT64_MIN, type Int64, loadInt64, storeInt64, toInt64 } from '../../protocol/numbers.ts';
import { computeMurmur64, Half } from '../../structures/murmur.ts';
import type { Value } from '../../structures/value.ts';
import { StringEncoding } from '../string/string.ts';
import { DENSE_BYTES, updateDenseRegister } from './dense.ts';
import { estimateCardinality, Hll } from './registers.ts';
import { readSparse, SparseWriter, UpdateResult, writeRun } from './sparse.ts';
import { union } from './union.ts';

const enum Header {
  Magic = 0x48594c4c,
  EncodingOffset = 4,
  CountOffset = 8,
  StaleOffset = 15,
  Stale = 0x80,
  Dense = 0,
  Sparse = 1,
}

const SEED = Int32Array.of(0xadc83b19, 0);
const hash = new Int32Array(2);
const histogram = new Int32Array(64);
const writer = new SparseWriter();

/** Initializes a string as an empty HyperLogLog. */
export function createHll(value: Value): void {
  value.convertEncoding(StringEncoding.Raw, Hll.HeaderBytes + 2);
  const { buf, start } = value;
  buf.view.setInt32(start, Header.Magic);
  buf.view.setInt32(start + Header.EncodingOffset, Header.Sparse, true);
  storeCount(value, 0);
  writeRun(buf.bytes, start + Hll.HeaderBytes, 0, Hll.Registers);
}

/** Returns true if a string has a valid header, which the functions below require. Sparse runs may still be corrupt. */
export function isHll({ buf, start, size }: Value): boolean {
  if (size < Hll.HeaderBytes || buf.view.getInt32(start) !== Header.Magic) return false;
  const encoding = buf.bytes[start + Header.EncodingOffset];
  return encoding === Header.Sparse || (encoding === Header.Dense && size === DENSE_BYTES);
}

export function isDense({ buf, start }: Value): boolean {
  return buf.bytes[start + Header.EncodingOffset] === Header.Dense;
}

export function isCorrupt(value: Value): boolean {
  return !isDense(value) && !readSparse(value, histogram.fill(0));
}

export function getCachedCount({ buf, start }: Value): Int64 | undefined {
  return buf.bytes[start + Header.StaleOffset] & Header.Stale ? undefined : loadInt64(buf, start + Header.CountOffset);
}

export function storeCount({ buf, start }: Value, count: Int64): void {
  storeInt64(count, buf, start + Header.CountOffset);
}

export function markCountStale({ buf, start }: Value): void {
  buf.bytes[start + Header.StaleOffset] |= Header.Stale;
}

/** Never returns `NeedsDense`. A corrupt value is left unchanged. The caller must mark the count stale. */
export function addToHll(value: Value, maxSparseBytes: number, item: Buf, start: number, size: number): UpdateResult {
  computeMurmur64(item, start, size, SEED, hash);
  const index = hash[Half.Low] & (Hll.Registers - 1);
  const low = hash[Half.Low] >>> Hll.IndexBits;
  const rank = low !== 0 ? getRank(low) : 32 - Hll.IndexBits + getRank(hash[Half.High]);
  if (!isDense(value)) {
    const outcome = writer.rewind().updateRegister(value, maxSparseBytes, index, rank);
    if (outcome !== UpdateResult.NeedsDense) return outcome;
    if (!convertToDense(value)) return UpdateResult.Corrupt;
  }
  return updateDenseRegister(value.buf.view, value.start + Hll.HeaderBytes, index, rank)
    ? UpdateResult.Updated
    : UpdateResult.Unchanged;
}

/** Returns the number of trailing zeros of `word`, plus one. */
function getRank(word: number): number {
  return word === 0 ? 33 : 32 - Math.clz32(word & -word);
}

/** Merges `value` into `union`. Returns false if `value` is corrupt. */
export function addToUnion(value: Value): boolean {
  if (!isDense(value)) return readSparse(value, histogram.fill(0), union);
  union.mergeDense(value);
  return true;
}

/** Returns false, with nothing changed, if `value` is corrupt. Overwrites `union`. */
export function convertToDense(value: Value): boolean {
  union.clear();
  if (!addToUnion(value)) return false;
  replaceByDense(value);
  return true;
}

/**
 * Stores the registers of `union`, none of which is lower, in a valid `value`. It stays sparse if allowed and possible.
 */
export function storeUnion(value: Value, maxSparseBytes: number, mayStaySparse: boolean): void {
  assert(isHll(value), 'storeUnion requires a HyperLogLog value');
  if (!mayStaySparse || isDense(value) || !tryStoreUnionSparse(value, maxSparseBytes)) replaceByDense(value);
}

function tryStoreUnionSparse(value: Value, maxSparseBytes: number): boolean {
  writer.rewind();
  for (let index = union.findNextNonZero(0); index < Hll.Registers; index = union.findNextNonZero(index + 1)) {
    if (writer.updateRegister(value, maxSparseBytes, index, union.getRank(index)) === UpdateResult.NeedsDense)
      return false;
  }
  return true;
}

function replaceByDense(value: Value): void {
  value.convertEncoding(StringEncoding.Raw, DENSE_BYTES);
  value.buf.bytes[value.start + Header.EncodingOffset] = Header.Dense;
  union.storeDense(value);
}

/** Computes the estimate, ignoring the cached count. Returns undefined if `value` is corrupt. Overwrites `union`. */
export function countHll(value: Value): Int64 | undefined {
  if (!isDense(value)) return readSparse(value, histogram.fill(0)) ? countHistogram() : undefined;
  union.clear();
  union.mergeDense(value);
  return countUnion();
}

export function countUnion(): Int64 {
  union.fillHistogram(histogram.fill(0));
  return countHistogram();
}

/** Crafted registers can give an estimate above 64 bits. The result is then INT64_MIN, as in Valkey. */
function countHistogram(): Int64 {
  const count = estimateCardinality(histogram);
  if (Number.isSafeInteger(count)) return count;
  return (Number.isFinite(count) ? toInt64(BigInt(count)) : undefined) ?? INT64_MIN;
}
