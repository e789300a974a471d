/**
 * The order of an indexed sorted set: a counted B+tree.
 *
 *   node:             | count u16 | height u16 | up to 63 slots |
 *   slot of a leaf:   | score f64 | member |
 *   slot of a branch: | score f64 | member | child | members under the child u32 |
 *
 * A branch's slot repeats the first score and member under its child. Scores are
 * inline, so a search reads a member only to break a tie, and the counts turn a
 * rank into a leaf, or back, in one descent.
 *
 * A seek stores its path in this module, and the other functions operate on that path. Nodes link to neither parent nor
 * sibling, so each has one address to update when it moves.
 */

import assert from 'node:assert';
import { type Address, allocate, free, getBuffer, getOffset, getView, relocate } from '../../memory/heap.ts';
import { prefetchRange } from '../../memory/prefetch.ts';
import { copyBytes, moveBytes } from '../../protocol/bytes.ts';
import { reportProgress } from '../../protocol/progress.ts';
import type { Boundary } from './boundary.ts';
import { getMemberScore, getMemberSize, getMemberStart } from './member.ts';

const enum Slot {
  MemberOffset = 8,
  ChildOffset = 12,
  TotalOffset = 16,
  LeafBytes = 12,
  BranchBytes = 20,
}

export const enum Node {
  HeightOffset = 2,
  HeaderBytes = 4,
  Capacity = 63,
  /** A node with fewer slots is merged with its neighbor or borrows from it. */
  MinCount = 16,
  /**
   * The slot count of the outer node after a split at either end, so that ascending or descending inserts fill their
   * nodes.
   */
  EdgeCount = 4,
  MaxHeight = 16,
}

/** Indexed by height: the leaf is first. */
const pathNodes = new Int32Array(Node.MaxHeight);
const pathSlots = new Int32Array(Node.MaxHeight);

export function getSlotCount(node: Address): number {
  return getView(node).getUint16(getOffset(node), true);
}

function setCount(node: Address, count: number): void {
  getView(node).setUint16(getOffset(node), count, true);
}

function getHeight(node: Address): number {
  return getView(node).getUint16(getOffset(node) + Node.HeightOffset, true);
}

function getSlotBytes(height: number): number {
  return height === 0 ? Slot.LeafBytes : Slot.BranchBytes;
}

/** Returns the offset of a slot in the node's Buf. */
function getSlotOffset(node: Address, height: number, slot: number): number {
  return (getOffset(node) + Node.HeaderBytes + Math.imul(slot, getSlotBytes(height))) | 0;
}

export function getLeafMember(leaf: Address, slot: number): Address {
  return getView(leaf).getInt32(getSlotOffset(leaf, 0, slot) + Slot.MemberOffset, true) as Address;
}

export function getLeafScore(leaf: Address, slot: number): number {
  return getView(leaf).getFloat64(getSlotOffset(leaf, 0, slot), true);
}

function getChild(branch: Address, slot: number): Address {
  return getView(branch).getInt32(getSlotOffset(branch, 1, slot) + Slot.ChildOffset, true) as Address;
}

/** An empty leaf is an empty tree. */
export function createNode(height: number): Address {
  assert(height < Node.MaxHeight, 'height is not below Node.MaxHeight');
  const node = allocate(Node.HeaderBytes + Node.Capacity * getSlotBytes(height));
  getView(node).setInt32(getOffset(node), height << 16, true);
  return node;
}

export function getPathLeaf(): Address {
  return pathNodes[0] as Address;
}

export function getPathSlot(): number {
  return pathSlots[0];
}

/** Returns the number of members before the path's slot. */
export function getPathRank(root: Address): number {
  let rank = pathSlots[0];
  for (let height = getHeight(root); height > 0; height--) {
    rank += countMembersBefore(pathNodes[height] as Address, pathSlots[height]);
  }
  return rank;
}

function countMembersBefore(branch: Address, slot: number): number {
  const view = getView(branch);
  let total = 0;
  for (let i = 0, offset = getSlotOffset(branch, 1, 0) + Slot.TotalOffset; i < slot; i++, offset += Slot.BranchBytes) {
    total += view.getUint32(offset, true);
  }
  return total;
}

/** Seeks to the slot after `boundary`, which may be one past the end of a leaf. */
export function seekBoundary(root: Address, boundary: Boundary): void {
  let node = root;
  for (let height = getHeight(root); height > 0; height--) {
    // The levels above this one are small enough to stay in cache.
    if (height === 1) prefetchRange(getView(node), getOffset(node), Node.Capacity * Slot.BranchBytes);
    const slot = findFirstSlotAfter(node, Slot.BranchBytes, 1, boundary) - 1;
    pathNodes[height] = node;
    pathSlots[height] = slot;
    node = getChild(node, slot);
  }
  prefetchRange(getView(node), getOffset(node), Node.Capacity * Slot.LeafBytes);
  pathNodes[0] = node;
  pathSlots[0] = findFirstSlotAfter(node, Slot.LeafBytes, 0, boundary);
}

/** Seeks to a member of the tree. `after` is the boundary just after it. */
export function seekMember(root: Address, after: Boundary): void {
  seekBoundary(root, after);
  pathSlots[0]--;
}

function findFirstSlotAfter(node: Address, stride: number, from: number, boundary: Boundary): number {
  const view = getView(node);
  const first = getOffset(node) + Node.HeaderBytes;
  const { score } = boundary;
  let low = from;
  let high = getSlotCount(node);
  while (low < high) {
    const middle = (low + high) >> 1;
    const offset = first + Math.imul(middle, stride);
    const slotScore = view.getFloat64(offset, true);
    if (
      slotScore < score ||
      (!(slotScore > score) && isTieBefore(view.getInt32(offset + Slot.MemberOffset, true) as Address, boundary))
    ) {
      low = middle + 1;
    } else high = middle;
  }
  return low;
}

function isTieBefore(member: Address, boundary: Boundary): boolean {
  if (!boundary.hasMember) return boundary.isAfter;
  return boundary.isAfterMember(getBuffer(member), getMemberStart(member), getMemberSize(member));
}

/** Seeks to the member with `rank`, which must exist. */
export function seekRank(root: Address, rank: number): void {
  // An iteration seeks once for each leaf.
  reportProgress(Node.Capacity);
  let node = root;
  let remainingRank = rank;
  for (let height = getHeight(root); height > 0; height--) {
    const view = getView(node);
    let slot = 0;
    for (
      let offset = getSlotOffset(node, 1, 0) + Slot.TotalOffset;
      remainingRank >= view.getUint32(offset, true);
      offset += Slot.BranchBytes
    ) {
      remainingRank -= view.getUint32(offset, true);
      slot++;
    }
    pathNodes[height] = node;
    pathSlots[height] = slot;
    node = getChild(node, slot);
  }
  pathNodes[0] = node;
  pathSlots[0] = remainingRank;
}

/** Inserts `member` at the path's slot. Returns the new root. */
export function insertAtPath(root: Address, member: Address): Address {
  let sibling = insertSlot(0, pathSlots[0]);
  const view = getView(insertedSlot.node);
  const offset = getSlotOffset(insertedSlot.node, 0, insertedSlot.slot);
  view.setFloat64(offset, getMemberScore(member), true);
  view.setInt32(offset + Slot.MemberOffset, member, true);

  const rootHeight = getHeight(root);
  for (let height = 1; height <= rootHeight; height++) {
    if (sibling === undefined) {
      updateBranchCount(height, 1);
      continue;
    }
    const child = sibling;
    updateBranchSlot(pathNodes[height] as Address, pathSlots[height], pathNodes[height - 1] as Address);
    sibling = insertSlot(height, pathSlots[height] + 1);
    updateBranchSlot(insertedSlot.node, insertedSlot.slot, child);
  }
  if (sibling === undefined) return root;
  const newRoot = createNode(rootHeight + 1);
  setCount(newRoot, 2);
  updateBranchSlot(newRoot, 0, root);
  updateBranchSlot(newRoot, 1, sibling);
  return newRoot;
}

/** The slot that `insertSlot` inserted. */
const insertedSlot = { node: 0 as Address, slot: 0 };

/**
 * Inserts an uninitialized slot in the path's node at `height`. If that splits the node, returns its new right sibling.
 */
function insertSlot(height: number, slot: number): Address | undefined {
  const node = pathNodes[height] as Address;
  let sibling: Address | undefined;
  insertedSlot.node = node;
  insertedSlot.slot = slot;
  if (getSlotCount(node) === Node.Capacity) {
    let leftCount = Node.Capacity >> 1;
    if (slot === Node.Capacity) leftCount = Node.Capacity - Node.EdgeCount;
    else if (slot === 0) leftCount = Node.EdgeCount;
    sibling = createNode(height);
    redistributeSlots(node, sibling, height, leftCount);
    if (slot > leftCount) {
      insertedSlot.node = sibling;
      insertedSlot.slot = slot - leftCount;
    }
  }
  spliceSlots(insertedSlot.node, height, insertedSlot.slot, 0, 1);
  return sibling;
}

/** Removes `count` slots of the leaf, from the path's slot on. Returns the new root. */
export function removeAtPath(root: Address, count: number): Address {
  spliceSlots(getPathLeaf(), 0, pathSlots[0], count, 0);
  const rootHeight = getHeight(root);
  for (let height = 1; height <= rootHeight; height++) {
    if (getSlotCount(pathNodes[height - 1] as Address) >= Node.MinCount) updateBranchCount(height, -count);
    else rebalanceChildren(pathNodes[height] as Address, Math.max(pathSlots[height] - 1, 0), height - 1);
  }
  if (rootHeight === 0 || getSlotCount(root) > 1) return root;
  const child = getChild(root, 0);
  free(root);
  return child;
}

/** Updates the score at the path's slot if that keeps the order. Returns true if it did. */
export function rescoreAtPath(score: number): boolean {
  const leaf = getPathLeaf();
  const slot = pathSlots[0];
  if (slot === 0 || slot === getSlotCount(leaf) - 1) return false;
  const view = getView(leaf);
  const offset = getSlotOffset(leaf, 0, slot);
  const keepsOrder =
    view.getFloat64(offset - Slot.LeafBytes, true) < score && score < view.getFloat64(offset + Slot.LeafBytes, true);
  if (keepsOrder) view.setFloat64(offset, score, true);
  return keepsOrder;
}

/** Passes the path's nodes and the members of its leaf to `relocate`. Returns the new root. */
export function relocatePath(root: Address, onMoved: (from: Address, to: Address) => void): Address {
  const rootHeight = getHeight(root);
  for (let height = 0; height <= rootHeight; height++) pathNodes[height] = relocate(pathNodes[height] as Address);
  const leaf = getPathLeaf();
  for (let slot = 0; slot < getSlotCount(leaf); slot++) {
    const from = getLeafMember(leaf, slot);
    const to = relocate(from);
    if (to === from) continue;
    getView(leaf).setInt32(getSlotOffset(leaf, 0, slot) + Slot.MemberOffset, to, true);
    onMoved(from, to);
  }
  for (let height = 1; height <= rootHeight; height++) {
    updateBranchSlot(pathNodes[height] as Address, pathSlots[height], pathNodes[height - 1] as Address);
  }
  return pathNodes[rootHeight] as Address;
}

/** Frees the nodes, but not the members, yielding after each run of leaves. */
export function* releaseNodes(node: Address): Generator<void> {
  const height = getHeight(node);
  for (let slot = 0; height > 0 && slot < getSlotCount(node); slot++) {
    if (height === 1) free(getChild(node, slot));
    else yield* releaseNodes(getChild(node, slot));
  }
  free(node);
  if (height === 1) yield;
}

/** Merges the children at `slot` and `slot + 1`, or redistributes their slots if they do not fit in one node. */
function rebalanceChildren(branch: Address, slot: number, childHeight: number): void {
  const left = getChild(branch, slot);
  const right = getChild(branch, slot + 1);
  const count = getSlotCount(left) + getSlotCount(right);
  if (count < Node.Capacity) {
    redistributeSlots(left, right, childHeight, count);
    free(right);
    spliceSlots(branch, 1, slot + 1, 1, 0);
  } else {
    redistributeSlots(left, right, childHeight, count >> 1);
    updateBranchSlot(branch, slot + 1, right);
  }
  updateBranchSlot(branch, slot, left);
}

/** Moves slots between siblings until `left` has `leftCount`. */
function redistributeSlots(left: Address, right: Address, height: number, leftCount: number): void {
  const count = getSlotCount(left);
  const sizeBytes = Math.abs(leftCount - count) * getSlotBytes(height);
  if (leftCount > count) {
    copyBytes(
      getBuffer(right),
      getSlotOffset(right, height, 0),
      getBuffer(left),
      getSlotOffset(left, height, count),
      sizeBytes,
    );
    spliceSlots(right, height, 0, leftCount - count, 0);
  } else {
    spliceSlots(right, height, 0, 0, count - leftCount);
    copyBytes(
      getBuffer(left),
      getSlotOffset(left, height, leftCount),
      getBuffer(right),
      getSlotOffset(right, height, 0),
      sizeBytes,
    );
  }
  setCount(left, leftCount);
}

function spliceSlots(node: Address, height: number, slot: number, removeCount: number, insertCount: number): void {
  const count = getSlotCount(node);
  const tailBytes = (count - slot - removeCount) * getSlotBytes(height);
  moveBytes(
    getBuffer(node),
    getSlotOffset(node, height, slot + removeCount),
    getSlotOffset(node, height, slot + insertCount),
    tailBytes,
  );
  setCount(node, count - removeCount + insertCount);
}

/** Updates the path's slot in the branch at `height` after its subtree has gained `delta` members. */
function updateBranchCount(height: number, delta: number): void {
  const branch = pathNodes[height] as Address;
  const view = getView(branch);
  const offset = getSlotOffset(branch, height, pathSlots[height]);
  view.setUint32(offset + Slot.TotalOffset, view.getUint32(offset + Slot.TotalOffset, true) + delta, true);
  // Slot 1 counts too, since its child may have just been merged into slot 0.
  if (pathSlots[height - 1] <= 1) copyFirstKey(pathNodes[height - 1] as Address, branch, offset);
}

/** Fills a branch's slot from its child. */
function updateBranchSlot(branch: Address, slot: number, child: Address): void {
  const view = getView(branch);
  const offset = getSlotOffset(branch, 1, slot);
  copyFirstKey(child, branch, offset);
  view.setInt32(offset + Slot.ChildOffset, child, true);
  view.setUint32(
    offset + Slot.TotalOffset,
    getHeight(child) === 0 ? getSlotCount(child) : countMembersBefore(child, getSlotCount(child)),
    true,
  );
}

function copyFirstKey(child: Address, branch: Address, offset: number): void {
  copyBytes(getBuffer(child), getOffset(child) + Node.HeaderBytes, getBuffer(branch), offset, Slot.LeafBytes);
}
