/**
 * A B+tree of fixed-size slots ordered by id, with a cursor. All of a stream's indexes are such trees.
 *
 *   root, kept by the owner:  | address of the top node | slots in the tree u32 |
 *   node:                     | height u8 | capacity u8 | first u8 | count u8 | slots |
 *   slot of a leaf:           | id | the owner's bytes |
 *   slot of a branch:         | least id allowed under the child | child |
 *
 * Streams mostly add at the end and remove at the front. So a node's slots start at
 * `first`, which makes removing the front one free, and a split at the tree's end
 * leaves the old node full. Nodes are never merged: a sparse node moves to a smaller allocation, and an empty one is
 * freed, so memory stays proportional to the slot count.
 *
 * An IdTree is a handle. After the tree changes through another handle, or after
 * `remove`, the cursor must be repositioned.
 */

import assert from 'node:assert';
import { type Address, allocate, free, getBuffer, getOffset, NO_ADDRESS, relocate } from '../../memory/heap.ts';
import { type Buf, copyBytes, EMPTY_BUF, moveBytes } from '../../protocol/bytes.ts';
import { reportProgress } from '../../protocol/progress.ts';
import { Id, type StreamId } from './id.ts';

export const enum TreeRoot {
  SizeOffset = 4,
  Bytes = 8,
}

const enum Node {
  CapacityOffset = 1,
  FirstOffset = 2,
  CountOffset = 3,
  HeaderBytes = 4,
  BranchSlotBytes = 20,
  MaxCapacity = 64,
  /** Each level takes at least 32 times as many insertions as the one below. */
  MaxLevels = 12,
}

function getHeaderByte(node: Address, offset: number): number {
  return getBuffer(node).bytes[getOffset(node) + offset];
}

export class IdTree {
  /** The slot at the cursor. */
  buf = EMPTY_BUF;
  offset = 0;
  readonly slotBytes: number;
  private rootBuf = EMPTY_BUF;
  private rootOffset = 0;
  /** The cursor's node and its index there, for each height. */
  private readonly nodes = new Int32Array(Node.MaxLevels);
  private readonly indexes = new Int32Array(Node.MaxLevels);
  private height = 0;

  constructor(slotBytes: number) {
    this.slotBytes = slotBytes;
  }

  /** A root of zeros is an empty tree. */
  open(rootBuf: Buf, rootOffset: number): this {
    this.rootBuf = rootBuf;
    this.rootOffset = rootOffset;
    return this;
  }

  get size(): number {
    return this.rootBuf.view.getUint32(this.rootOffset + TreeRoot.SizeOffset, true);
  }

  /** Moves to the first slot. Like every method that moves the cursor, returns false if there is no such slot. */
  first(): boolean {
    return this.loadRoot() && this.descendEdge(this.height, false);
  }

  last(): boolean {
    return this.loadRoot() && this.descendEdge(this.height, true);
  }

  next(): boolean {
    reportProgress();
    for (let level = 0; level <= this.height; level++) {
      if (this.indexes[level] + 1 < getHeaderByte(this.getPathNode(level), Node.CountOffset))
        return this.stepCursor(level, 1);
    }
    return false;
  }

  previous(): boolean {
    for (let level = 0; level <= this.height; level++) if (this.indexes[level] > 0) return this.stepCursor(level, -1);
    return false;
  }

  find(id: StreamId): boolean {
    return this.loadRoot() && this.descend(id);
  }

  /** Moves to the first slot at or after `id`. */
  seek(id: StreamId): boolean {
    return this.loadRoot() && (this.descend(id) || this.next());
  }

  /** Moves to the last slot at or before `id`. */
  seekBack(id: StreamId): boolean {
    return this.loadRoot() && (this.descend(id) || this.indexes[0] >= 0 || this.previous());
  }

  /** Moves to the slot of `id`. Returns true if it was created, with zeros as the owner's bytes. */
  insert(id: StreamId): boolean {
    if (this.topNode === NO_ADDRESS) this.topNode = this.createNode(0, 1);
    if (this.find(id)) return false;
    while (getHeaderByte(this.getPathNode(0), Node.CountOffset) === Node.MaxCapacity) {
      this.splitFullNode();
      this.find(id);
    }
    this.insertSlot(0, ++this.indexes[0]);
    const { buf, offset } = this;
    id.store(buf, offset);
    for (let i = Id.Bytes; i < this.slotBytes; i += 4) buf.view.setInt32(offset + i, 0);
    this.addToSize(1);
    return true;
  }

  /** Removes the slot at the cursor. */
  remove(): void {
    this.addToSize(-1);
    let level = 0;
    for (; level <= this.height && getHeaderByte(this.getPathNode(level), Node.CountOffset) === 1; level++)
      free(this.getPathNode(level));
    if (level > this.height) {
      this.topNode = NO_ADDRESS;
      return;
    }
    this.removeSlot(level);
    for (
      let topNode = this.topNode;
      getHeaderByte(topNode, 0) > 0 && getHeaderByte(topNode, Node.CountOffset) === 1;
      topNode = this.topNode
    ) {
      this.topNode = this.getChild(topNode, 0);
      free(topNode);
    }
  }

  /** Returns the number of nodes in the subtree of `node`, without reading more than one leaf. */
  countNodes(node = this.topNode): number {
    if (node === NO_ADDRESS) return 0;
    const height = getHeaderByte(node, 0);
    const childCount = height === 0 ? 0 : getHeaderByte(node, Node.CountOffset);
    if (height <= 1) return 1 + childCount;
    let count = 1;
    for (let index = 0; index < childCount; index++) count += this.countNodes(this.getChild(node, index));
    return count;
  }

  /** Passes the nodes on the cursor's path to `relocate`. */
  relocatePath(): void {
    for (let level = this.height; level >= 0; level--) this.replaceNode(level, relocate(this.getPathNode(level)));
    this.moveCursor(0, this.indexes[0]);
  }

  private get topNode(): Address {
    return this.rootBuf.view.getInt32(this.rootOffset, true) as Address;
  }

  private set topNode(node: Address) {
    this.rootBuf.view.setInt32(this.rootOffset, node, true);
  }

  private addToSize(slotCount: number): void {
    this.rootBuf.view.setUint32(this.rootOffset + TreeRoot.SizeOffset, this.size + slotCount, true);
  }

  private getPathNode(level: number): Address {
    return this.nodes[level] as Address;
  }

  private getStride(level: number): number {
    return level === 0 ? this.slotBytes : Node.BranchSlotBytes;
  }

  private getSlotOffset(node: Address, index: number, stride: number): number {
    const offset = getOffset(node);
    return offset + Node.HeaderBytes + (getBuffer(node).bytes[offset + Node.FirstOffset] + index) * stride;
  }

  private getChild(branch: Address, index: number): Address {
    return getBuffer(branch).view.getInt32(
      this.getSlotOffset(branch, index, Node.BranchSlotBytes) + Id.Bytes,
      true,
    ) as Address;
  }

  private moveCursor(level: number, index: number): void {
    reportProgress();
    this.buf = getBuffer(this.getPathNode(level));
    this.offset = this.getSlotOffset(this.getPathNode(level), index, this.getStride(level));
  }

  private loadRoot(): boolean {
    const { topNode } = this;
    if (topNode === NO_ADDRESS) return false;
    this.height = getHeaderByte(topNode, 0);
    this.nodes[this.height] = topNode;
    return true;
  }

  private stepCursor(level: number, direction: number): true {
    const index = this.indexes[level] + direction;
    this.indexes[level] = index;
    if (level === 0) {
      this.offset += direction * this.slotBytes;
      return true;
    }
    this.nodes[level - 1] = this.getChild(this.getPathNode(level), index);
    return this.descendEdge(level - 1, direction < 0);
  }

  private descendEdge(fromLevel: number, toLast: boolean): true {
    for (let level = fromLevel; ; level--) {
      const buf = getBuffer(this.getPathNode(level));
      const nodeOffset = getOffset(this.getPathNode(level));
      const index = toLast ? buf.bytes[nodeOffset + Node.CountOffset] - 1 : 0;
      const offset =
        nodeOffset + Node.HeaderBytes + (buf.bytes[nodeOffset + Node.FirstOffset] + index) * this.getStride(level);
      this.indexes[level] = index;
      if (level === 0) {
        this.buf = buf;
        this.offset = offset;
        return true;
      }
      this.nodes[level - 1] = buf.view.getInt32(offset + Id.Bytes, true);
    }
  }

  /**
   * Moves to the last slot at or before `id` in the leaf where it belongs, or to index -1. Returns true if that slot is
   * `id`.
   */
  private descend(id: StreamId): boolean {
    for (let level = this.height; ; level--) {
      const node = this.getPathNode(level);
      const buf = getBuffer(node);
      const stride = this.getStride(level);
      const slotsOffset = this.getSlotOffset(node, 0, stride);
      // A branch's first child covers all ids below the second, so its bound is never read.
      let low = level === 0 ? -1 : 0;
      let high = getHeaderByte(node, Node.CountOffset) - 1;
      let isExact = false;
      // The last slot is tried first, for appends.
      for (let middle = high; low < high; middle = (low + high + 1) >> 1) {
        const order = id.compareStored(buf.view, slotsOffset + middle * stride);
        if (order < 0) high = middle - 1;
        else low = middle;
        isExact = order === 0;
        if (isExact) break;
      }
      this.indexes[level] = low;
      if (level === 0) {
        this.buf = buf;
        this.offset = slotsOffset + low * stride;
        return isExact;
      }
      this.nodes[level - 1] = buf.view.getInt32(slotsOffset + low * stride + Id.Bytes, true);
    }
  }

  private createNode(level: number, capacity: number): Address {
    assert(level < Node.MaxLevels, 'level is not below Node.MaxLevels');
    const node = allocate(Node.HeaderBytes + capacity * this.getStride(level));
    getBuffer(node).view.setInt32(getOffset(node), level | (capacity << 8), true);
    return node;
  }

  /** Returns a new node with the slots of the cursor's node from `fromIndex` on. */
  private copyNode(level: number, fromIndex: number, capacity: number): Address {
    const node = this.getPathNode(level);
    const stride = this.getStride(level);
    const count = getHeaderByte(node, Node.CountOffset) - fromIndex;
    const copy = this.createNode(level, capacity);
    const slotsOffset = getOffset(copy) + Node.HeaderBytes;
    copyBytes(
      getBuffer(node),
      this.getSlotOffset(node, fromIndex, stride),
      getBuffer(copy),
      slotsOffset,
      count * stride,
    );
    getBuffer(copy).bytes[getOffset(copy) + Node.CountOffset] = count;
    return copy;
  }

  private resizeNode(level: number, capacity: number): void {
    const resized = this.copyNode(level, 0, capacity);
    free(this.getPathNode(level));
    this.replaceNode(level, resized);
  }

  private replaceNode(level: number, node: Address): void {
    this.nodes[level] = node;
    if (level === this.height) this.topNode = node;
    else {
      this.moveCursor(level + 1, this.indexes[level + 1]);
      this.buf.view.setInt32(this.offset + Id.Bytes, node, true);
    }
  }

  /** Inserts an uninitialized slot in a node that is not full, and moves the cursor to it. */
  private insertSlot(level: number, index: number): void {
    const count = getHeaderByte(this.getPathNode(level), Node.CountOffset);
    if (
      getHeaderByte(this.getPathNode(level), Node.FirstOffset) + count ===
      getHeaderByte(this.getPathNode(level), Node.CapacityOffset)
    ) {
      this.resizeNode(level, Math.min(2 * count, Node.MaxCapacity));
    }
    const stride = this.getStride(level);
    this.moveCursor(level, index);
    moveBytes(this.buf, this.offset, this.offset + stride, (count - index) * stride);
    this.buf.bytes[getOffset(this.getPathNode(level)) + Node.CountOffset]++;
  }

  private removeSlot(level: number): void {
    const index = this.indexes[level];
    const stride = this.getStride(level);
    const nodeOffset = getOffset(this.getPathNode(level));
    this.moveCursor(level, index);
    const { bytes } = this.buf;
    const count = --bytes[nodeOffset + Node.CountOffset];
    if (index === 0) bytes[nodeOffset + Node.FirstOffset]++;
    else moveBytes(this.buf, this.offset + stride, this.offset, (count - index) * stride);
    if (4 * count < bytes[nodeOffset + Node.CapacityOffset]) this.resizeNode(level, 2 * count);
  }

  /** Splits the highest of the consecutive full nodes on the cursor's path, starting from the leaf. */
  private splitFullNode(): void {
    let level = 0;
    while (level < this.height && getHeaderByte(this.getPathNode(level + 1), Node.CountOffset) === Node.MaxCapacity)
      level++;
    const left = this.getPathNode(level);
    const keptCount = this.isAtEnd() ? Node.MaxCapacity - 1 : Node.MaxCapacity / 2;
    if (level === this.height) {
      this.replaceNode(++this.height, this.createNode(this.height, 2));
      this.indexes[this.height] = 0;
      this.insertSlot(this.height, 0);
      this.replaceNode(level, left);
    }
    const right = this.copyNode(level, keptCount, Node.MaxCapacity);
    getBuffer(left).bytes[getOffset(left) + Node.CountOffset] = keptCount;
    this.insertSlot(level + 1, this.indexes[level + 1] + 1);
    copyBytes(getBuffer(right), getOffset(right) + Node.HeaderBytes, this.buf, this.offset, Id.Bytes);
    this.buf.view.setInt32(this.offset + Id.Bytes, right, true);
  }

  private isAtEnd(): boolean {
    for (let level = 0; level <= this.height; level++) {
      if (this.indexes[level] + 1 < getHeaderByte(this.getPathNode(level), Node.CountOffset)) return false;
    }
    return true;
  }
}
