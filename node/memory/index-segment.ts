/**
 * One segment of a hash index: up to a thousand entries, sorted by hash.
 *
 *   +-------+---------+-------+---------+-- --+-------+---+
 *   | hash  | address | hash  | address | ... | EMPTY | 0 |    two i32 per bucket
 *   +-------+---------+-------+---------+-- --+-------+---+
 *
 * This is ordered linear probing. An entry is in its home bucket, whose index is proportional to its hash, or as close
 * after it as the preceding entries allow. An empty bucket has a hash above all real ones, so one comparison ends both
 * a hit and a miss after a few buckets. The last bucket is always empty, and probing does not wrap around.
 *
 * A segment may have any size. It grows by a sixth at a load factor of 7/8, which keeps an entry at about 10 bytes.
 * Hashes are stored, so growing reads no key.
 */
import { type Address, allocate, free, getAllocationSize, getOffset, getView } from './heap.ts';

export const enum Bucket {
  Bytes = 8,
  AddressOffset = 4,
  Empty = 0x40000000,
}

/** Returns the number of home buckets. The few buckets after them take the overflow of the last ones. */
function countHomeBuckets(bucketCount: number): number {
  return bucketCount - 1 - Math.min(bucketCount >> 3, 12);
}

/** Returns the offset of the home bucket of `hash`. All hashes in the segment share their first `depth` bits. */
export function getHomeOffset(segment: Address, depth: number, hash: number): number {
  return computeHomeOffset(countHomeBuckets(getAllocationSize(segment) >> 3), getOffset(segment), depth, hash);
}

function computeHomeOffset(homeCount: number, start: number, depth: number, hash: number): number {
  return (start + ((Math.imul((hash << (depth + 2)) >>> 16, homeCount) >>> 16) << 3)) | 0;
}

/** Returns the offset of the last bucket, which is always empty. */
export function getLastBucketOffset(segment: Address): number {
  return getOffset(segment) + getAllocationSize(segment) - Bucket.Bytes;
}

export function isOverloaded(segment: Address, count: number): boolean {
  const homeCount = countHomeBuckets(getAllocationSize(segment) >> 3);
  return count >= homeCount - (homeCount >> 3);
}

export function isSparse(segment: Address, count: number): boolean {
  return (count * 3 + 8) * Bucket.Bytes < getAllocationSize(segment);
}

/**
 * Skips up to four entries with lower hashes, without branches: their number is random, so a loop's exit would nearly
 * always be mispredicted. Values read beyond an empty bucket, or beyond the segment, do not affect the result.
 */
function skipLowerHashes(view: DataView, offset: number, hash: number): number {
  const one = (view.getInt32(offset, true) - hash) >> 31;
  const two = one & ((view.getInt32((offset + Bucket.Bytes) | 0, true) - hash) >> 31);
  const three = two & ((view.getInt32((offset + 2 * Bucket.Bytes) | 0, true) - hash) >> 31);
  const four = three & ((view.getInt32((offset + 3 * Bucket.Bytes) | 0, true) - hash) >> 31);
  return (offset - ((one + two + three + four) << 3)) | 0;
}

/** Returns the first address with `hash` at or after `startOffset`; NO_ADDRESS if there is none. */
export function findInSegment(segment: Address, startOffset: number, hash: number): Address {
  const view = getView(segment);
  let offset = skipLowerHashes(view, startOffset, hash);
  let bucketHash = view.getInt32(offset, true);
  while (bucketHash < hash) {
    offset = (offset + Bucket.Bytes) | 0;
    bucketHash = view.getInt32(offset, true);
  }
  return (bucketHash === hash ? view.getInt32(offset + Bucket.AddressOffset, true) : 0) as Address;
}

/** Returns false, and changes nothing, if there is no free bucket between the home bucket and the last one. */
export function insertEntry(segment: Address, depth: number, hash: number, address: Address): boolean {
  const view = getView(segment);
  let offset = getHomeOffset(segment, depth, hash);
  while (view.getInt32(offset, true) <= hash) offset += Bucket.Bytes;
  let emptyOffset = offset;
  while (view.getInt32(emptyOffset, true) !== Bucket.Empty) emptyOffset += Bucket.Bytes;
  if (emptyOffset === getLastBucketOffset(segment)) return false;
  for (; emptyOffset > offset; emptyOffset -= Bucket.Bytes) {
    view.setInt32(emptyOffset, view.getInt32(emptyOffset - Bucket.Bytes, true), true);
    view.setInt32(emptyOffset + Bucket.AddressOffset, view.getInt32(emptyOffset - Bucket.AddressOffset, true), true);
  }
  view.setInt32(offset, hash, true);
  view.setInt32(offset + Bucket.AddressOffset, address, true);
  return true;
}

/** Removes the entry at `entryOffset`, and shifts the following entries toward their home buckets. */
export function removeEntry(segment: Address, depth: number, entryOffset: number): void {
  const view = getView(segment);
  const start = getOffset(segment);
  const homeCount = countHomeBuckets(getAllocationSize(segment) >> 3);
  let offset = entryOffset;
  for (; ; offset += Bucket.Bytes) {
    const nextHash = view.getInt32(offset + Bucket.Bytes, true);
    if (nextHash === Bucket.Empty || computeHomeOffset(homeCount, start, depth, nextHash) > offset) break;
    view.setInt32(offset, nextHash, true);
    view.setInt32(
      offset + Bucket.AddressOffset,
      view.getInt32(offset + Bucket.Bytes + Bucket.AddressOffset, true),
      true,
    );
  }
  view.setInt32(offset, Bucket.Empty, true);
  view.setInt32(offset + Bucket.AddressOffset, 0, true);
}

/** Appends the entries of `segment` to `pairs` at `pairsStart`, and frees it. Returns the new end of `pairs`. */
export function unpackSegment(segment: Address, pairs: Int32Array, pairsStart: number): number {
  const view = getView(segment);
  const end = getLastBucketOffset(segment);
  let pairsEnd = pairsStart;
  for (let offset = getOffset(segment); offset < end; offset += Bucket.Bytes) {
    const hash = view.getInt32(offset, true);
    pairs[pairsEnd] = hash;
    pairs[pairsEnd + 1] = view.getInt32(offset + Bucket.AddressOffset, true);
    // Advances by two unless the bucket is empty, without a branch that would be mispredicted.
    pairsEnd += (~hash >> 29) & 2;
  }
  free(segment);
  return pairsEnd;
}

/** Returns the size of a segment that `count` entries fill to three quarters. */
export function computeSegmentBytes(count: number): number {
  const homeCount = count + Math.floor(count * 0.3) + 2;
  return (homeCount + 1 + Math.min(homeCount >> 3, 12)) * Bucket.Bytes;
}

/** Returns a new segment, three quarters full, with the sorted entries of `pairs` between `from` and `to`. */
export function packSegment(pairs: Int32Array, from: number, to: number, depth: number, minBytes = 0): Address {
  const segment = allocate(Math.max(computeSegmentBytes((to - from) >> 1), minBytes));
  const view = getView(segment);
  const start = getOffset(segment);
  const end = getLastBucketOffset(segment);
  for (let offset = start; offset <= end; offset += Bucket.Bytes) {
    view.setInt32(offset, Bucket.Empty, true);
    view.setInt32(offset + Bucket.AddressOffset, 0, true);
  }
  const homeCount = countHomeBuckets(getAllocationSize(segment) >> 3);
  let nextOffset = start;
  for (let i = from; i < to; i += 2) {
    const offset = Math.max(nextOffset, computeHomeOffset(homeCount, start, depth, pairs[i]));
    if (offset === end) {
      free(segment);
      return packSegment(pairs, from, to, depth, end - start + 2 * Bucket.Bytes);
    }
    view.setInt32(offset, pairs[i], true);
    view.setInt32(offset + Bucket.AddressOffset, pairs[i + 1], true);
    nextOffset = offset + Bucket.Bytes;
  }
  return segment;
}
