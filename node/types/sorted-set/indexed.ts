/**
 * A large sorted set: each member is found by name through a hash index, and by order through a tree.
 *
 *   value: | root of the hash index, 12 bytes | root of the tree |
 */
import {
  compactIndex,
  estimateIndexBytes,
  findInIndex,
  getIndexSize,
  insertIntoIndex,
  releaseIndex,
  removeFromIndex,
  replaceInIndex,
} from '../../memory/hash-index.ts';
import { type Address, free, getAllocationSize, getBuffer, NO_ADDRESS } from '../../memory/heap.ts';
import { type Buf, equalBytes } from '../../protocol/bytes.ts';
import { initTable } from '../../structures/member-table.ts';
import type { MemoryMethods, Value } from '../../structures/value.ts';
import { Boundary } from './boundary.ts';
import {
  createMember,
  getMemberHash,
  getMemberScore,
  getMemberSize,
  getMemberStart,
  setMemberScore,
} from './member.ts';
import {
  createNode,
  getLeafMember,
  getPathLeaf,
  getPathRank,
  getPathSlot,
  getSlotCount,
  insertAtPath,
  releaseNodes,
  relocatePath,
  removeAtPath,
  rescoreAtPath,
  seekBoundary,
  seekMember,
  seekRank,
} from './tree.ts';

export const enum SortedSetEncoding {
  Packed,
  Indexed,
}

const enum Root {
  TreeOffset = 12,
  Bytes = 16,
}

const SIZE_SAMPLES = 16;
const boundary = new Boundary();

export function getTree(value: Value): Address {
  return value.buf.view.getInt32(value.start + Root.TreeOffset, true) as Address;
}

function setTree(value: Value, root: Address): void {
  value.buf.view.setInt32(value.start + Root.TreeOffset, root, true);
}

/** Overwrites a `value` that owns no allocations. A member must be added next. */
export function initIndexed(value: Value): void {
  initTable(value, SortedSetEncoding.Indexed, Root.Bytes);
  setTree(value, createNode(0));
}

export function findIndexed(value: Value, hash: number, buf: Buf, start: number, size: number): Address {
  let member = findInIndex(value.buf, value.start, hash);
  while (member !== NO_ADDRESS) {
    if (getMemberSize(member) === size && equalBytes(getBuffer(member), getMemberStart(member), buf, start, size))
      break;
    member = findInIndex(value.buf, value.start, hash, member);
  }
  return member;
}

export function addIndexed(value: Value, hash: number, buf: Buf, start: number, size: number, score: number): void {
  const member = createMember(buf, start, size);
  setMemberScore(member, score);
  insertIntoIndex(value.buf, value.start, hash, member);
  insertIntoTree(value, member);
}

export function rescoreIndexed(value: Value, member: Address, score: number): void {
  seekMember(getTree(value), getBoundaryAfter(member));
  setMemberScore(member, score);
  if (rescoreAtPath(score)) return;
  setTree(value, removeAtPath(getTree(value), 1));
  insertIntoTree(value, member);
}

export function getIndexedRank(value: Value, member: Address): number {
  seekMember(getTree(value), getBoundaryAfter(member));
  return getPathRank(getTree(value));
}

export function removeIndexed(value: Value, hash: number, member: Address): void {
  seekMember(getTree(value), getBoundaryAfter(member));
  removeFromIndex(value.buf, value.start, hash, member);
  free(member);
  removeFromTree(value, 1);
}

export function removeIndexedRanks(value: Value, rank: number, count: number): void {
  for (let remainingCount = count; remainingCount > 0;) {
    seekRank(getTree(value), rank);
    const leaf = getPathLeaf();
    const removedCount = Math.min(remainingCount, getSlotCount(leaf) - getPathSlot());
    for (let i = 0; i < removedCount; i++) {
      const member = getLeafMember(leaf, getPathSlot() + i);
      removeFromIndex(value.buf, value.start, getMemberHash(member), member);
      free(member);
    }
    removeFromTree(value, removedCount);
    remainingCount -= removedCount;
  }
}

function getBoundaryAfter(member: Address): Boundary {
  return boundary.setMember(
    getMemberScore(member),
    getBuffer(member),
    getMemberStart(member),
    getMemberSize(member),
    true,
  );
}

function insertIntoTree(value: Value, member: Address): void {
  seekBoundary(getTree(value), getBoundaryAfter(member));
  setTree(value, insertAtPath(getTree(value), member));
}

/** Removes `count` members, which are no longer in the index, from the tree at the path of the last seek. */
function removeFromTree(value: Value, count: number): void {
  setTree(value, removeAtPath(getTree(value), count));
  if (getIndexSize(value.buf, value.start) > 0) return;
  free(getTree(value));
  value.convertEncoding(SortedSetEncoding.Packed, 0);
}

export const indexedMemory: MemoryMethods = {
  *release(value) {
    yield* releaseNodes(getTree(value));
    yield* releaseIndex(value.buf, value.start, free);
  },

  /** An even cursor is twice a rank in the tree; an odd one holds a cursor of the index, which comes second. */
  compact(value, cursor) {
    const position = Math.floor(cursor / 2);
    if (cursor % 2 === 1) {
      const next = compactIndex(value.buf, value.start, position);
      return next === 0 ? 0 : next * 2 + 1;
    }
    if (position >= getIndexSize(value.buf, value.start)) return 1;
    seekRank(getTree(value), position);
    const onMoved = (from: Address, to: Address) => replaceInIndex(value.buf, value.start, getMemberHash(to), from, to);
    setTree(value, relocatePath(getTree(value), onMoved));
    return (position - getPathSlot() + getSlotCount(getPathLeaf())) * 2;
  },

  copy(from, to) {
    initIndexed(to);
    for (let rank = 0; rank < getIndexSize(from.buf, from.start);) {
      seekRank(getTree(from), rank);
      const leaf = getPathLeaf();
      for (let slot = 0; slot < getSlotCount(leaf); slot++, rank++) {
        const member = getLeafMember(leaf, slot);
        addIndexed(
          to,
          getMemberHash(member),
          getBuffer(member),
          getMemberStart(member),
          getMemberSize(member),
          getMemberScore(member),
        );
      }
    }
  },

  getSizeBytes(value) {
    const count = getIndexSize(value.buf, value.start);
    const sampleCount = Math.min(count, SIZE_SAMPLES);
    let sampledBytes = 0;
    for (let i = 0; i < sampleCount; i++) {
      seekRank(getTree(value), Math.floor((i * count) / sampleCount));
      const leaf = getPathLeaf();
      sampledBytes +=
        getAllocationSize(getLeafMember(leaf, getPathSlot())) + getAllocationSize(leaf) / getSlotCount(leaf);
    }
    return estimateIndexBytes(value.buf, value.start) + Math.round((sampledBytes * count) / sampleCount);
  },
};
