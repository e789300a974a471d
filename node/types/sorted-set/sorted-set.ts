/** A sorted set of either encoding. It starts packed, and is indexed permanently once it exceeds the limits. */

import assert from 'node:assert';
import { hashBytes } from '../../memory/hash.ts';
import { getIndexSize, pickFromIndex } from '../../memory/hash-index.ts';
import { NO_ADDRESS } from '../../memory/heap.ts';
import type { Random } from '../../platform/random.ts';
import { type Buf, EMPTY_BUF } from '../../protocol/bytes.ts';
import { ElementReader, ElementWriter, getNextOffset } from '../../structures/listpack.ts';
import { getPackedCount, Packed, type PackedLimits, withElementsCopy } from '../../structures/packed.ts';
import type { Value } from '../../structures/value.ts';
import { Boundary } from './boundary.ts';
import {
  addIndexed,
  findIndexed,
  getIndexedRank,
  getTree,
  initIndexed,
  removeIndexed,
  removeIndexedRanks,
  rescoreIndexed,
  SortedSetEncoding,
} from './indexed.ts';
import { getMemberScore } from './member.ts';
import {
  findPacked,
  foundPair,
  getFoundRank,
  getPackedOffset,
  insertPacked,
  readPackedScore,
  removePacked,
  rescorePacked,
  seekPacked,
} from './packed.ts';
import { getPathRank, seekBoundary } from './tree.ts';

const boundary = new Boundary();
const element = new ElementWriter();
const conversionReader = new ElementReader();

export function getSortedSetSize(value: Value): number {
  return value.encoding === SortedSetEncoding.Packed ? getPackedCount(value) : getIndexSize(value.buf, value.start);
}

/** Returns a function that picks the handle of a random member, or undefined if that does not take constant time. */
export function createRandomPicker(value: Value, random: Random): (() => number) | undefined {
  return value.encoding === SortedSetEncoding.Packed ? undefined : () => pickFromIndex(value.buf, value.start, random);
}

/** Returns the number of members before `boundary`. */
export function countBefore(value: Value, boundary: Boundary): number {
  if (boundary.isEnd) return boundary.isAfter ? getSortedSetSize(value) : 0;
  if (value.encoding === SortedSetEncoding.Packed) {
    seekPacked(value, boundary);
    return foundPair.rank;
  }
  seekBoundary(getTree(value), boundary);
  return getPathRank(getTree(value));
}

/** Removes `count` members from rank `from` up, which must exist. */
export function removeRanks(value: Value, from: number, count: number): void {
  assert(from >= 0 && from + count <= getSortedSetSize(value), 'the ranks to remove are out of range');
  if (value.encoding === SortedSetEncoding.Indexed) removeIndexedRanks(value, from, count);
  else removePacked(value, getPackedOffset(value, from), getPackedOffset(value, from + count), count);
}

/**
 * Converts `value` to the indexed encoding if `count` members cannot be packed. An empty set must get a member next.
 */
export function reserveSortedSetMembers(value: Value, limits: PackedLimits, count: number, longestBytes = 0): void {
  if (value.encoding === SortedSetEncoding.Indexed) return;
  if (count > limits.listpackEntries || longestBytes > limits.listpackValueBytes) convertToIndexed(value);
}

/** Adds a member that is not in the set and sorts after all that are. */
export function appendMember(
  value: Value,
  limits: PackedLimits,
  buf: Buf,
  start: number,
  size: number,
  score: number,
): void {
  if (tryKeepPacked(value, limits, size)) {
    insertPacked(value, getPackedOffset(value, getPackedCount(value)), element.setText(buf, start, size), score);
  } else addIndexed(value, hashBytes(buf, start, size), buf, start, size, score);
}

/** Returns true if `value` is packed and has capacity for one more member. A packed set that does not is converted. */
function tryKeepPacked(value: Value, limits: PackedLimits, memberBytes: number): boolean {
  if (value.encoding === SortedSetEncoding.Indexed) return false;
  const fits =
    getPackedCount(value) < limits.listpackEntries &&
    memberBytes <= limits.listpackValueBytes &&
    value.size + memberBytes <= Packed.MaxBytes;
  if (!fits) convertToIndexed(value);
  return fits;
}

function convertToIndexed(value: Value): void {
  withElementsCopy(value, (elements, end) => {
    initIndexed(value);
    for (let offset = 0; offset < end; offset = getNextOffset(elements, offset)) {
      offset = conversionReader.read(elements, offset);
      const { buf, start, size } = conversionReader;
      addIndexed(value, hashBytes(buf, start, size), buf, start, size, readPackedScore(elements, offset));
    }
  });
}

/** Finds a member by name. One call of another method may follow, and reuses the result of the search. */
export class MemberFinder {
  /** NaN if the member was not found. */
  score = Number.NaN;
  private buf = EMPTY_BUF;
  private start = 0;
  private size = 0;
  private hash = 0;
  private member = NO_ADDRESS;

  find(value: Value, buf: Buf, start: number, size: number): boolean {
    this.buf = buf;
    this.start = start;
    this.size = size;
    this.score = Number.NaN;
    if (value.encoding === SortedSetEncoding.Packed) {
      if (!findPacked(value, element.setText(buf, start, size))) return false;
      this.score = readPackedScore(value.buf, value.start + foundPair.offset + element.sizeBytes);
      return true;
    }
    this.hash = hashBytes(buf, start, size);
    this.member = findIndexed(value, this.hash, buf, start, size);
    if (this.member === NO_ADDRESS) return false;
    this.score = getMemberScore(this.member);
    return true;
  }

  /** Adds the member that was not found. */
  add(value: Value, limits: PackedLimits, score: number): void {
    const { buf, start, size } = this;
    if (value.encoding === SortedSetEncoding.Indexed) addIndexed(value, this.hash, buf, start, size, score);
    else if (tryKeepPacked(value, limits, size)) {
      seekPacked(value, boundary.setMember(score, buf, start, size, true));
      insertPacked(value, foundPair.offset, element, score);
    } else addIndexed(value, hashBytes(buf, start, size), buf, start, size, score);
  }

  rescore(value: Value, score: number): void {
    if (value.encoding === SortedSetEncoding.Indexed) rescoreIndexed(value, this.member, score);
    else
      rescorePacked(value, foundPair.offset, element, boundary.setMember(score, this.buf, this.start, this.size, true));
  }

  getRank(value: Value): number {
    return value.encoding === SortedSetEncoding.Packed ? getFoundRank(value) : getIndexedRank(value, this.member);
  }

  remove(value: Value): void {
    if (value.encoding === SortedSetEncoding.Indexed) return removeIndexed(value, this.hash, this.member);
    const end = getNextOffset(value.buf, value.start + foundPair.offset + element.sizeBytes) - value.start;
    removePacked(value, foundPair.offset, end, 1);
  }
}
