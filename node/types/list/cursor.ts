/** Iterates over a list of either encoding. A packed list counts as one block. */
import { getBuffer, getOffset } from '../../memory/heap.ts';
import { type Buf, EMPTY_BUF } from '../../protocol/bytes.ts';
import { reportProgress } from '../../protocol/progress.ts';
import { ElementReader, getNextOffset, getPreviousOffset } from '../../structures/listpack.ts';
import { getPackedCount, Packed } from '../../structures/packed.ts';
import type { Value } from '../../structures/value.ts';
import {
  findBlock,
  getBlockAddress,
  getBlockCount,
  getField,
  getFirstIndex,
  getSlot,
  getTotalLength,
  Slot,
} from './directory.ts';
import { ListEncoding } from './layout.ts';

export function getListLength(list: Value): number {
  return list.encoding === ListEncoding.Packed ? getPackedCount(list) : getTotalLength(list);
}

/**
 * Returns the offset of element `index` among the `count` elements from `start` to `end`; `end` if `index` is `count`.
 */
export function seekElement(buf: Buf, start: number, end: number, count: number, index: number): number {
  if (2 * index < count) {
    let offset = start;
    for (let i = 0; i < index; i++) offset = getNextOffset(buf, offset);
    return offset;
  }
  let offset = end;
  for (let i = count; i > index; i--) offset = getPreviousOffset(buf, offset);
  return offset;
}

/**
 * Points to one element, at `offset` in `buf`. It is valid until the list changes or the command ends, so an
 * incremental scan keeps an index and creates a new cursor for each slice. It must not be read past either end.
 */
export class ListCursor {
  buf = EMPTY_BUF;
  offset = 0;
  /** The element's block, whose `count` elements are between `start` and `end` in `buf`. */
  block = 0;
  start = 0;
  end = 0;
  count = 0;
  private readonly list: Value;

  /** `index` must be less than the length. */
  constructor(list: Value, index: number) {
    this.list = list;
    let indexInBlock = index;
    if (list.encoding === ListEncoding.Packed) {
      this.buf = list.buf;
      this.start = list.start + Packed.HeaderBytes;
      this.end = list.start + list.size;
      this.count = getPackedCount(list);
    } else if (index === 0) this.openBlock(0);
    else {
      this.openBlock(index === getTotalLength(list) - 1 ? getBlockCount(list) - 1 : findBlock(list, index));
      indexInBlock -= getFirstIndex(list, this.block);
    }
    this.offset = seekElement(this.buf, this.start, this.end, this.count, indexInBlock | 0);
  }

  next(): void {
    this.offset = getNextOffset(this.buf, this.offset);
    if (this.offset === this.end) this.moveToNextBlock();
  }

  previous(): void {
    if (this.offset > this.start || this.moveToPreviousBlock()) this.offset = getPreviousOffset(this.buf, this.offset);
  }

  /** Moves to the start of the next block. Returns false if there is none. */
  moveToNextBlock(): boolean {
    if (this.list.encoding === ListEncoding.Packed || this.block + 1 === getBlockCount(this.list)) return false;
    this.openBlock(this.block + 1);
    this.offset = this.start;
    return true;
  }

  /** Moves to the end of the previous block. Returns false if there is none. */
  moveToPreviousBlock(): boolean {
    if (this.block === 0) return false;
    this.openBlock(this.block - 1);
    this.offset = this.end;
    return true;
  }

  private openBlock(block: number): void {
    const { list } = this;
    const slot = getSlot(list, block);
    const address = getBlockAddress(list, slot);
    const base = getOffset(address);
    this.block = block;
    this.buf = getBuffer(address);
    this.start = base + getField(list, slot, Slot.Start);
    this.end = base + getField(list, slot, Slot.End);
    this.count = getField(list, slot, Slot.Count);
    reportProgress(this.count);
  }
}

const reader = new ElementReader();

/** Visits the bytes of `count` elements, at least one, from index `first` on. `visit` must not iterate over a list. */
export function forEachElement(
  list: Value,
  first: number,
  count: number,
  visit: (buf: Buf, start: number, size: number) => void,
): void {
  const cursor = new ListCursor(list, first);
  for (let i = 0; i < count; i++, cursor.next()) {
    reader.read(cursor.buf, cursor.offset);
    visit(reader.buf, reader.start, reader.size);
  }
}
