/** Reads the members of a sorted set of either encoding, in order or by a scan cursor. */
import { scanIndex } from '../../memory/hash-index.ts';
import { type Address, getBuffer, getOffset, NO_ADDRESS } from '../../memory/heap.ts';
import { prefetch } from '../../memory/prefetch.ts';
import { type Buf, EMPTY_BUF } from '../../protocol/bytes.ts';
import { ElementReader, getNextOffset, getPreviousOffset } from '../../structures/listpack.ts';
import { forEachInTable } from '../../structures/member-table.ts';
import { getPackedCount, Packed } from '../../structures/packed.ts';
import type { Value } from '../../structures/value.ts';
import { getTree, SortedSetEncoding } from './indexed.ts';
import { getMemberScore, getMemberSize, getMemberStart } from './member.ts';
import { getPackedOffset, readPackedScore } from './packed.ts';
import { getLeafMember, getLeafScore, getPathLeaf, getPathSlot, getSlotCount, Node, seekRank } from './tree.ts';

const prefetchAddresses = new Int32Array(Node.Capacity);
const prefetchOffsets = new Int32Array(Node.Capacity);

/** Exposes one member at a time: `size` bytes from `start` in `buf`. The set must not change meanwhile. */
export class SortedSetReader {
  buf = EMPTY_BUF;
  start = 0;
  size = 0;
  score = Number.NaN;
  private readonly element = new ElementReader();
  private remainingCount = 0;
  private step = 1;
  /** NO_ADDRESS for a packed set. */
  private tree = NO_ADDRESS;
  private packed = EMPTY_BUF;
  /** The next offset in `packed`, or the next slot of `leaf`. */
  private offset = 0;
  private leaf = NO_ADDRESS;
  private remainingInLeaf = 0;
  /** The rank at which to continue after `leaf`. */
  private rank = 0;

  /** Prepares to read the `count` members from rank `from` up, which must exist: the last first, if `reverse`. */
  open(value: Value, from: number, count: number, reverse = false): this {
    this.remainingCount = count;
    this.step = reverse ? -1 : 1;
    if (value.encoding === SortedSetEncoding.Packed) {
      this.tree = NO_ADDRESS;
      this.packed = value.buf;
      if (count > 0) this.offset = value.start + getPackedOffset(value, reverse ? from + count : from);
    } else {
      this.tree = getTree(value);
      this.rank = reverse ? from + count - 1 : from;
      this.remainingInLeaf = 0;
    }
    return this;
  }

  /** Moves to the next member. Returns false if there is none. */
  next(): boolean {
    if (this.remainingCount === 0) return false;
    if (this.tree === NO_ADDRESS) this.readNextPacked();
    else {
      if (this.remainingInLeaf === 0) {
        this.moveToNextLeaf();
        this.prefetchMembers();
      }
      this.loadMember(getLeafMember(this.leaf, this.offset));
      this.offset += this.step;
      this.remainingInLeaf--;
    }
    this.remainingCount--;
    return true;
  }

  /** Like `next` in ascending order, but reads only `score`. Returns a handle for `loadHandle`, or 0 at the end. */
  readNextHandle(): number {
    if (this.remainingCount === 0) return 0;
    this.remainingCount--;
    if (this.tree === NO_ADDRESS) {
      const { packed, offset } = this;
      const scoreOffset = getNextOffset(packed, offset);
      this.score = readPackedScore(packed, scoreOffset);
      this.offset = getNextOffset(packed, scoreOffset);
      return offset;
    }
    if (this.remainingInLeaf === 0) this.moveToNextLeaf();
    this.remainingInLeaf--;
    this.score = getLeafScore(this.leaf, this.offset);
    return getLeafMember(this.leaf, this.offset++);
  }

  /** Visits about `limit` members, or all of a packed set, and returns the next cursor: 0 at the end. */
  scan(value: Value, cursor: number, limit: number, visit: (member: this) => void): number {
    if (value.encoding === SortedSetEncoding.Packed) {
      for (this.open(value, 0, getPackedCount(value)); this.next();) visit(this);
      return 0;
    }
    return scanIndex(value.buf, value.start, cursor, limit, (member) => {
      this.loadMember(member);
      visit(this);
    });
  }

  /** Visits each member's handle for `loadHandle`: an offset if the set is packed, otherwise an address. */
  forEachHandle(value: Value, visit: (handle: number) => void): void {
    if (value.encoding === SortedSetEncoding.Indexed) return forEachInTable(value, visit);
    const { buf, start, size } = value;
    for (
      let offset = start + Packed.HeaderBytes;
      offset < start + size;
      offset = getNextOffset(buf, getNextOffset(buf, offset))
    )
      visit(offset);
  }

  loadHandle(value: Value, handle: number): this {
    if (value.encoding === SortedSetEncoding.Indexed) this.loadMember(handle as Address);
    else this.loadPacked(value.buf, handle);
    return this;
  }

  private readNextPacked(): void {
    const { packed } = this;
    if (this.step > 0) this.offset = getNextOffset(packed, this.loadPacked(packed, this.offset));
    else this.loadPacked(packed, (this.offset = getPreviousOffset(packed, getPreviousOffset(packed, this.offset))));
  }

  /** Returns the offset of the score. */
  private loadPacked(packed: Buf, offset: number): number {
    const { element } = this;
    const scoreOffset = element.read(packed, offset);
    this.score = readPackedScore(packed, scoreOffset);
    this.buf = element.buf;
    this.start = element.start;
    this.size = element.size;
    return scoreOffset;
  }

  private moveToNextLeaf(): void {
    seekRank(this.tree, this.rank);
    const leaf = getPathLeaf();
    const slot = getPathSlot();
    const count = Math.min(this.remainingCount, this.step > 0 ? getSlotCount(leaf) - slot : slot + 1);
    this.leaf = leaf;
    this.offset = slot;
    this.remainingInLeaf = count;
    this.rank += count * this.step;
  }

  private prefetchMembers(): void {
    for (let i = 0; i < this.remainingInLeaf; i++) {
      const member = getLeafMember(this.leaf, this.offset + i * this.step);
      prefetchAddresses[i] = member;
      prefetchOffsets[i] = getOffset(member);
    }
    prefetch(prefetchAddresses, prefetchOffsets, this.remainingInLeaf);
  }

  private loadMember(member: Address): void {
    this.buf = getBuffer(member);
    this.start = getMemberStart(member);
    this.size = getMemberSize(member);
    this.score = getMemberScore(member);
  }
}
