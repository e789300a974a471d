/**
 * An index from hashes to addresses that grows and shrinks one small segment at a time.
 *
 * The owner provides the root, twelve zeroed bytes, as a Buf and an offset, and
 * compares keys itself: the index only finds the candidates.
 *
 *   root:       | segment or directory | count << 8 | depth | size |
 *   directory:  | segment | count << 8 | depth |  x  2^depth of the root
 *
 * A directory is indexed by the first bits of a hash (extendible hashing). A
 * full segment splits on its next bit, and two sparse halves merge again. While
 * there is one segment the root links to it directly. When several links lead to
 * one segment, only the first keeps its count.
 *
 * Entries are therefore in hash order whatever the index's shape, and a scan's
 * cursor is the next hash: a scan neither skips nor repeats an entry.
 */
import assert from 'node:assert';
import type { Random } from '../platform/random.ts';
import { pickRandomIndex } from '../platform/random.ts';
import type { Buf } from '../protocol/bytes.ts';
import { reportProgress } from '../protocol/progress.ts';
import { type Address, allocate, free, getAllocationSize, getOffset, getView, NO_ADDRESS, relocate } from './heap.ts';
import {
  Bucket,
  computeSegmentBytes,
  findInSegment,
  getHomeOffset,
  getLastBucketOffset,
  insertEntry,
  isOverloaded,
  isSparse,
  packSegment,
  removeEntry,
  unpackSegment,
} from './index-segment.ts';
import { prefetch } from './prefetch.ts';

export const INDEX_ROOT_BYTES = 12;
/** A scan stops inside a segment only at a multiple of this, which frees the low bits of a client's cursor. */
export const SCAN_ALIGNMENT = 2 ** 12;
export const MAX_SEGMENT_BYTES = 10 * 1024;

const enum Link {
  InfoOffset = 4,
  Bytes = 8,
  /** In the root only. */
  SizeOffset = 8,
}

const enum Limit {
  HashBits = 30,
  SplitCount = 768,
  ReservedCount = 700,
  MergeCount = 256,
  MaxDepth = 24,
}

/** Scratch space for sorted (hash, address) pairs while segments are repacked. */
let pairs = new Int32Array(MAX_SEGMENT_BYTES);

/**
 * Points to a link to a segment. It has only integer fields: storing an object would cost a write barrier per lookup.
 */
class LinkCursor {
  /** NO_ADDRESS when the link is the root. */
  directory = NO_ADDRESS;
  offset = 0;
  segment = NO_ADDRESS;
  depth = 0;

  /** Moves to any link to the segment that contains `hash`, which is sufficient for reads. */
  seek(root: Buf, rootOffset: number, hash: number): void {
    const top = root.view.getInt32(rootOffset, true) as Address;
    const rootDepth = root.view.getUint8(rootOffset + Link.InfoOffset);
    if (rootDepth === 0) {
      this.directory = NO_ADDRESS;
      this.offset = rootOffset;
      this.segment = top;
      this.depth = 0;
    } else this.seekInDirectory(top, hash >>> (Limit.HashBits - rootDepth));
  }

  /** Moves to the first link to that segment, which stores the count. */
  seekFirst(root: Buf, rootOffset: number, hash: number): void {
    this.seek(root, rootOffset, hash);
    if (this.depth < getRootDepth(root, rootOffset)) this.seek(root, rootOffset, getFirstHash(hash, this.depth));
  }

  getLinkView(root: Buf): DataView {
    return this.directory === NO_ADDRESS ? root.view : getView(this.directory);
  }

  getCount(root: Buf): number {
    return this.getLinkView(root).getInt32(this.offset + Link.InfoOffset, true) >>> 8;
  }

  /** Returns the segment's new count. */
  addToCounts(root: Buf, rootOffset: number, delta: number): number {
    const count = this.getCount(root) + delta;
    this.getLinkView(root).setInt32(this.offset + Link.InfoOffset, (count << 8) | this.depth, true);
    root.view.setUint32(rootOffset + Link.SizeOffset, getIndexSize(root, rootOffset) + delta, true);
    return count;
  }

  private seekInDirectory(directory: Address, index: number): void {
    const view = getView(directory);
    const offset = getOffset(directory) + (index << 3);
    this.directory = directory;
    this.offset = offset;
    this.segment = view.getInt32(offset, true) as Address;
    this.depth = view.getUint8(offset + Link.InfoOffset);
  }
}

const link = new LinkCursor();

function getRootDepth(root: Buf, rootOffset: number): number {
  return root.bytes[rootOffset + Link.InfoOffset];
}

/** Returns the number of hash values that a segment of `depth` covers. */
function getHashSpan(depth: number): number {
  return 1 << (Limit.HashBits - depth);
}

function getFirstHash(hash: number, depth: number): number {
  return hash & -getHashSpan(depth);
}

/** Returns the cursor of the segment after the one that contains `hash`; 0 after the last segment. */
function getNextSegmentHash(hash: number, depth: number): number {
  return (getFirstHash(hash, depth) + getHashSpan(depth)) & (Bucket.Empty - 1);
}

export function getIndexSize(root: Buf, rootOffset: number): number {
  return root.view.getUint32(rootOffset + Link.SizeOffset, true);
}

/** Returns the first address with `hash`, or the next one after `after`; NO_ADDRESS if there is none. */
export function findInIndex(root: Buf, rootOffset: number, hash: number, after: Address = NO_ADDRESS): Address {
  link.seek(root, rootOffset, hash);
  const { segment } = link;
  if (segment === NO_ADDRESS) return NO_ADDRESS;
  const offset =
    after === NO_ADDRESS ? getHomeOffset(segment, link.depth, hash) : findEntryOffset(hash, after) + Bucket.Bytes;
  return findInSegment(segment, offset, hash);
}

/** Performs the first `findInIndex` for a batch of hashes, so that their cache misses overlap. */
export class BatchFinder {
  count = 0;
  readonly hashes: Int32Array;
  /** After `run`: the address found for each hash. The start of each allocation has been prefetched. */
  readonly found: Int32Array;
  private readonly offsets: Int32Array;

  constructor(capacity: number) {
    this.hashes = new Int32Array(capacity);
    this.found = new Int32Array(capacity);
    this.offsets = new Int32Array(capacity);
  }

  add(rootOffset: number, hash: number): void {
    const i = this.count++;
    this.hashes[i] = hash;
    this.offsets[i] = rootOffset;
  }

  /** Searches the indexes whose roots are in `root`. Returns the batch size, and starts a new batch. */
  run(root: Buf): number {
    const { count, hashes, found, offsets } = this;
    for (let i = 0; i < count; i++) {
      link.seek(root, offsets[i], hashes[i]);
      const { segment, depth } = link;
      found[i] = segment;
      if (segment !== 0) offsets[i] = getHomeOffset(segment, depth, hashes[i]);
    }
    prefetch(found, offsets, count);
    for (let i = 0; i < count; i++) {
      if (found[i] === 0) continue;
      const address = findInSegment(found[i] as Address, offsets[i], hashes[i]);
      found[i] = address;
      offsets[i] = getOffset(address);
    }
    prefetch(found, offsets, count);
    this.count = 0;
    return count;
  }
}

/** Returns the offset of an entry, which must be in the segment of `link`. */
function findEntryOffset(hash: number, address: Address): number {
  const view = getView(link.segment);
  let offset = getHomeOffset(link.segment, link.depth, hash);
  for (; view.getInt32(offset + Bucket.AddressOffset, true) !== address; offset += Bucket.Bytes) {
    if (view.getInt32(offset, true) > hash) assert.fail('the address is not in the index under this hash');
  }
  return offset;
}

/** Adds an entry. Any non-zero 32-bit value may serve as the address, if it is unique in the index. */
export function insertIntoIndex(root: Buf, rootOffset: number, hash: number, address: Address): void {
  link.seekFirst(root, rootOffset, hash);
  while (
    link.segment === NO_ADDRESS ||
    isOverloaded(link.segment, link.getCount(root)) ||
    !insertEntry(link.segment, link.depth, hash, address)
  ) {
    growSegment(root, rootOffset, hash);
    link.seekFirst(root, rootOffset, hash);
  }
  link.addToCounts(root, rootOffset, 1);
}

/** Sizes an empty index for `count` entries, to skip the first growth steps. An insertion must follow. */
export function reserveIndex(root: Buf, rootOffset: number, count: number): void {
  const bucketCount = Math.ceil(Math.min(count, Limit.SplitCount) * 1.3) + 3;
  repackSegment(root, rootOffset, 0, 0, 0, 0, bucketCount * Bucket.Bytes);
}

/**
 * Like `reserveIndex` for any `count`, with one segment per step. Yields the hash below which entries can already be
 * inserted. The index must not be used otherwise until the last step has run and it has an entry.
 */
export function* prepareIndex(root: Buf, rootOffset: number, count: number): Generator<number> {
  const depth = Math.min(Math.max(Math.ceil(Math.log2(count / Limit.ReservedCount)), 0), Limit.MaxDepth);
  const directory = depth > 0 ? allocate(Link.Bytes << depth) : NO_ADDRESS;
  root.view.setInt32(rootOffset, directory, true);
  root.view.setInt32(rootOffset + Link.InfoOffset, depth, true);
  for (let i = 0; i < 1 << depth; i++) {
    repackSegment(
      root,
      rootOffset,
      i * getHashSpan(depth),
      depth,
      0,
      0,
      computeSegmentBytes(Math.ceil(count / (1 << depth))),
    );
    yield (i + 1) * getHashSpan(depth);
  }
}

export function replaceInIndex(root: Buf, rootOffset: number, hash: number, from: Address, to: Address): void {
  link.seek(root, rootOffset, hash);
  getView(link.segment).setInt32(findEntryOffset(hash, from) + Bucket.AddressOffset, to, true);
}

/** Removes an entry. An index that becomes empty holds no memory. */
export function removeFromIndex(root: Buf, rootOffset: number, hash: number, address: Address): void {
  link.seekFirst(root, rootOffset, hash);
  removeEntry(link.segment, link.depth, findEntryOffset(hash, address));
  if (link.addToCounts(root, rootOffset, -1) <= Limit.MergeCount) shrinkSegment(root, rootOffset, hash);
}

/**
 * Visits entries in hash order from `cursor`, and returns the next cursor: 0 at the end. Stops after `limit` entries,
 * or earlier at the end of a segment. `visit` may call `replaceInIndex`, but must not add or remove an entry.
 */
export function scanIndex(
  root: Buf,
  rootOffset: number,
  cursor: number,
  limit: number,
  visit: (address: Address, hash: number) => void,
): number {
  link.seek(root, rootOffset, cursor);
  const { segment, depth } = link;
  if (segment === NO_ADDRESS) return 0;
  const view = getView(segment);
  const end = getLastBucketOffset(segment);
  let remainingCount = limit;
  let previousAlignedHash = -1;
  for (let offset = getHomeOffset(segment, depth, cursor); offset < end; offset += Bucket.Bytes) {
    const hash = view.getInt32(offset, true);
    if (hash === Bucket.Empty || hash < cursor) continue;
    const alignedHash = hash & -SCAN_ALIGNMENT;
    if (remainingCount-- <= 0 && alignedHash !== previousAlignedHash) return Math.max(alignedHash, cursor);
    previousAlignedHash = alignedHash;
    reportProgress();
    visit(view.getInt32(offset + Bucket.AddressOffset, true) as Address, hash);
  }
  return getNextSegmentHash(cursor, depth);
}

/** Returns a uniformly random address of a non-empty index. */
export function pickFromIndex(root: Buf, rootOffset: number, random: Random): Address {
  reportProgress();
  const rootDepth = getRootDepth(root, rootOffset);
  for (;;) {
    const hash = getFirstHash(pickRandomIndex(random, Bucket.Empty), rootDepth);
    link.seek(root, rootOffset, hash);
    const { segment } = link;
    // Rejection sampling: each segment is reached only through its first link, at an offset within the largest size.
    const offset =
      pickRandomIndex(random, rootDepth === 0 ? getAllocationSize(segment) : MAX_SEGMENT_BYTES) & -Bucket.Bytes;
    if (hash !== getFirstHash(hash, link.depth) || offset >= getAllocationSize(segment)) continue;
    const address = getView(segment).getInt32(getOffset(segment) + offset + Bucket.AddressOffset, true);
    if (address !== 0) return address as Address;
  }
}

/**
 * Relocates the segment at `cursor`, and returns the next cursor: 0 at the end. `withEntries` also relocates the
 * entries' allocations, which requires that only this index points to them.
 */
export function compactIndex(root: Buf, rootOffset: number, cursor: number, withEntries = false): number {
  if (getIndexSize(root, rootOffset) === 0) return 0;
  if (cursor === 0 && getRootDepth(root, rootOffset) > 0) {
    root.view.setInt32(rootOffset, relocate(root.view.getInt32(rootOffset, true) as Address), true);
  }
  link.seekFirst(root, rootOffset, cursor);
  const { depth } = link;
  const segment = relocate(link.segment);
  if (segment !== link.segment) setLinks(root, rootOffset, cursor, segment, depth, link.getCount(root));
  if (withEntries) {
    const view = getView(segment);
    for (
      let offset = getOffset(segment) + Bucket.AddressOffset, end = getLastBucketOffset(segment);
      offset < end;
      offset += Bucket.Bytes
    ) {
      const address = view.getInt32(offset, true) as Address;
      if (address !== NO_ADDRESS) view.setInt32(offset, relocate(address), true);
    }
  }
  return getNextSegmentHash(cursor, depth);
}

/** Frees an unused index, one segment per step. `release` is called with the address of every entry. */
export function* releaseIndex(root: Buf, rootOffset: number, release?: (address: Address) => void): Generator<void> {
  if (getIndexSize(root, rootOffset) === 0) return;
  let cursor = 0;
  do {
    if (cursor !== 0) yield;
    link.seek(root, rootOffset, cursor);
    const { segment } = link;
    cursor =
      release === undefined
        ? getNextSegmentHash(cursor, link.depth)
        : scanIndex(root, rootOffset, cursor, Bucket.Empty, release);
    free(segment);
  } while (cursor !== 0);
  if (getRootDepth(root, rootOffset) > 0) free(root.view.getInt32(rootOffset, true) as Address);
  root.bytes.fill(0, rootOffset, rootOffset + INDEX_ROOT_BYTES);
}

/** Estimates the size of the index from its first segment, excluding the entries' allocations. */
export function estimateIndexBytes(root: Buf, rootOffset: number): number {
  link.seek(root, rootOffset, 0);
  return link.segment === NO_ADDRESS ? 0 : (getAllocationSize(link.segment) + Link.Bytes) * 2 ** link.depth;
}

/** Points all links for the hash range of `segment` to it. */
function setLinks(root: Buf, rootOffset: number, hash: number, segment: Address, depth: number, count: number): void {
  link.seek(root, rootOffset, getFirstHash(hash, depth));
  const end = link.offset + (Link.Bytes << (getRootDepth(root, rootOffset) - depth));
  for (let offset = link.offset; offset < end; offset += Link.Bytes) {
    link.getLinkView(root).setInt32(offset, segment, true);
    link.getLinkView(root).setInt32(offset + Link.InfoOffset, (count << 8) | depth, true);
  }
}

function repackSegment(
  root: Buf,
  rootOffset: number,
  hash: number,
  depth: number,
  from: number,
  to: number,
  minBytes = 0,
): void {
  setLinks(root, rootOffset, hash, packSegment(pairs, from, to, depth, minBytes), depth, (to - from) >> 1);
}

/** Grows or splits the segment of `link`. */
function growSegment(root: Buf, rootOffset: number, hash: number): void {
  const { segment, depth } = link;
  const count = link.getCount(root);
  if (segment === NO_ADDRESS) return repackSegment(root, rootOffset, hash, 0, 0, 0);
  const sizeBytes = getAllocationSize(segment);
  if (pairs.length < sizeBytes) pairs = new Int32Array(2 * sizeBytes);
  const end = unpackSegment(segment, pairs, 0);
  if ((count < Limit.SplitCount && sizeBytes < MAX_SEGMENT_BYTES) || depth === Limit.MaxDepth) {
    return repackSegment(root, rootOffset, hash, depth, 0, end, sizeBytes + Bucket.Bytes);
  }
  if (depth === getRootDepth(root, rootOffset)) resizeDirectory(root, rootOffset, depth + 1);
  const upperHalf = getFirstHash(hash, depth) + getHashSpan(depth + 1);
  let middle = 0;
  while (middle < end && pairs[middle] < upperHalf) middle += 2;
  repackSegment(root, rootOffset, upperHalf - 1, depth + 1, 0, middle);
  repackSegment(root, rootOffset, upperHalf, depth + 1, middle, end);
}

/** Merges the segment of `link` with its sibling if both are small, and otherwise shrinks it if it is sparse. */
function shrinkSegment(root: Buf, rootOffset: number, hash: number): void {
  const { segment, depth } = link;
  const count = link.getCount(root);
  if (depth > 0) {
    link.seekFirst(root, rootOffset, hash ^ getHashSpan(depth));
    if (link.depth === depth && count + link.getCount(root) <= Limit.MergeCount) {
      const [lower, upper] = (hash & getHashSpan(depth)) === 0 ? [segment, link.segment] : [link.segment, segment];
      repackSegment(root, rootOffset, hash, depth - 1, 0, unpackSegment(upper, pairs, unpackSegment(lower, pairs, 0)));
      if (depth === getRootDepth(root, rootOffset) && !usesFullDepth(root, rootOffset, hash))
        resizeDirectory(root, rootOffset, depth - 1);
      link.seekFirst(root, rootOffset, hash);
      return shrinkSegment(root, rootOffset, hash);
    }
  }
  if (depth === 0 && count === 0) {
    free(segment);
    root.view.setInt32(rootOffset, NO_ADDRESS, true);
  } else if (isSparse(segment, count + 4))
    repackSegment(root, rootOffset, hash, depth, 0, unpackSegment(segment, pairs, 0));
}

/**
 * Returns true if a segment has the directory's depth. Starts at `hash`, so deletions in scan order find one at once.
 */
function usesFullDepth(root: Buf, rootOffset: number, hash: number): boolean {
  const rootDepth = getRootDepth(root, rootOffset);
  for (let step = 0; step < 1 << rootDepth; step += 2) {
    link.seek(root, rootOffset, (hash + step * getHashSpan(rootDepth)) & (Bucket.Empty - 1));
    if (link.depth === rootDepth) return true;
  }
  return false;
}

/** Doubles or halves the directory. At depth 0 the root is the only link. */
function resizeDirectory(root: Buf, rootOffset: number, depth: number): void {
  const oldDirectory =
    getRootDepth(root, rootOffset) > 0 ? (root.view.getInt32(rootOffset, true) as Address) : NO_ADDRESS;
  const directory = depth > 0 ? allocate(Link.Bytes << depth) : NO_ADDRESS;
  const view = depth > 0 ? getView(directory) : root.view;
  const start = depth > 0 ? getOffset(directory) : rootOffset;
  for (let i = 0; i < 1 << depth; i++) {
    link.seek(root, rootOffset, i * getHashSpan(depth));
    view.setInt32(
      start + i * Link.Bytes + Link.InfoOffset,
      link.getLinkView(root).getInt32(link.offset + Link.InfoOffset, true),
      true,
    );
    view.setInt32(start + i * Link.Bytes, link.segment, true);
  }
  if (oldDirectory !== NO_ADDRESS) free(oldDirectory);
  if (depth === 0) return;
  root.view.setInt32(rootOffset, directory, true);
  root.view.setInt32(rootOffset + Link.InfoOffset, depth, true);
}
