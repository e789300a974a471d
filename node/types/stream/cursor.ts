/** A position among the live entries of a stream. Each move returns false if there is no such entry. */
import { getBuffer, getOffset } from '../../memory/heap.ts';
import { EMPTY_BUF } from '../../protocol/bytes.ts';
import { reportProgress } from '../../protocol/progress.ts';
import { ElementReader, getNextOffset, getPreviousOffset, readIntegerElement } from '../../structures/listpack.ts';
import { Block, EntryFlag, getBlockAddress, getBlockField, setBlockField } from './block.ts';
import { StreamId } from './id.ts';
import type { IdTree } from './id-tree.ts';

export class EntryCursor {
  readonly id = new StreamId();
  private readonly blocks: IdTree;
  private readonly elementReader = new ElementReader();
  private readonly baseId = new StreamId();
  /** The block, with the offsets in `buf` of its start, its head and its end. */
  private buf = EMPTY_BUF;
  private start = 0;
  private head = 0;
  private end = 0;
  private sharedFieldCount = 0;
  /** The offsets of the entry and of the element after its id. */
  private offset = 0;
  private bodyOffset = 0;
  private flags = 0;
  private fieldOffset = 0;
  private valueOffset = 0;

  constructor(blocks: IdTree) {
    this.blocks = blocks;
  }

  first(): boolean {
    return this.blocks.first() && this.scanForward(this.enterBlock().head);
  }

  last(): boolean {
    return this.blocks.last() && this.scanBackward(this.enterBlock().end);
  }

  next(): boolean {
    return this.scanForward(this.getEntryEnd());
  }

  previous(): boolean {
    return this.scanBackward(this.offset);
  }

  /** Moves to the first entry at or after `id`. */
  seek(id: StreamId): boolean {
    return this.blocks.seekBack(id) ? this.scanForward(this.enterBlock().scanTo(id)) : this.first();
  }

  /** Moves to the last entry at or before `id`. */
  seekBack(id: StreamId): boolean {
    if (!this.blocks.seekBack(id)) return false;
    const offset = this.enterBlock().scanTo(id);
    return this.scanBackward(offset < this.end && this.id.compare(id) === 0 ? this.getEntryEnd() : offset);
  }

  find(id: StreamId): boolean {
    return this.blocks.seekBack(id) && this.enterBlock().scanTo(id) < this.end && this.id.compare(id) === 0;
  }

  /** Starts reading the entry, and returns the number of times to call `readField` and then `readValue`. */
  openFields(): number {
    const { buf, bodyOffset } = this;
    if (this.flags & EntryFlag.SameFields) {
      this.fieldOffset = getNextOffset(buf, this.start);
      this.valueOffset = bodyOffset;
      return this.sharedFieldCount;
    }
    this.valueOffset = getNextOffset(buf, bodyOffset);
    return readIntegerElement(buf, bodyOffset) as number;
  }

  readField(): ElementReader {
    if ((this.flags & EntryFlag.SameFields) === 0) return this.readValue();
    this.fieldOffset = this.elementReader.read(this.buf, this.fieldOffset);
    return this.elementReader;
  }

  readValue(): ElementReader {
    this.valueOffset = this.elementReader.read(this.buf, this.valueOffset);
    return this.elementReader;
  }

  /** Returns the id of the last entry, live or not, in the block at the tree's cursor. */
  getLastIdInBlock(): StreamId {
    this.enterBlock().readEntry(this.getPreviousEntry(this.end));
    return this.id;
  }

  /** Flags the entry as deleted. The cursor can still move from it. */
  markDeleted(): void {
    const { blocks, buf, offset } = this;
    buf.bytes[offset] |= EntryFlag.Deleted;
    setBlockField(blocks, Block.LiveCount, getBlockField(blocks, Block.LiveCount) - 1);
    setBlockField(blocks, Block.DeletedCount, getBlockField(blocks, Block.DeletedCount) + 1);
    if (offset !== this.head) return;
    this.head = this.getEntryEnd();
    while (this.head < this.end && buf.bytes[this.head] & EntryFlag.Deleted) {
      this.readEntry(this.head);
      this.head = this.getEntryEnd();
    }
    setBlockField(blocks, Block.Head, this.head - this.start);
  }

  private get isLive(): boolean {
    return (this.flags & EntryFlag.Deleted) === 0;
  }

  private enterBlock(): this {
    const { blocks } = this;
    const address = getBlockAddress(blocks);
    this.baseId.load(blocks.buf, blocks.offset);
    this.buf = getBuffer(address);
    this.start = getOffset(address);
    this.head = this.start + getBlockField(blocks, Block.Head);
    this.end = this.start + getBlockField(blocks, Block.SizeBytes);
    this.sharedFieldCount = readIntegerElement(this.buf, this.start) as number;
    return this;
  }

  private readEntry(offset: number): void {
    reportProgress();
    const { buf } = this;
    const msOffset = offset + EntryFlag.ElementBytes;
    this.offset = offset;
    this.flags = buf.bytes[offset];
    // Most deltas are below 128: one byte plus the backlen each.
    const deltas = buf.view.getInt32(msOffset, true);
    if ((deltas & 0x80_0080) === 0) {
      this.bodyOffset = msOffset + 4;
      return this.id.setSum(this.baseId, deltas & 127, (deltas >> 16) & 127);
    }
    const seqOffset = getNextOffset(buf, msOffset);
    this.bodyOffset = getNextOffset(buf, seqOffset);
    this.id.setSum(this.baseId, readIntegerElement(buf, msOffset), readIntegerElement(buf, seqOffset));
  }

  private getEntryEnd(): number {
    const { buf } = this;
    let offset = this.bodyOffset;
    let remainingCount = this.sharedFieldCount;
    if ((this.flags & EntryFlag.SameFields) === 0) remainingCount = 2 * (readIntegerElement(buf, offset) as number) + 1;
    for (; remainingCount > 0; remainingCount--) offset = getNextOffset(buf, offset);
    return buf.bytes[offset] < 128 ? offset + 2 : getNextOffset(buf, offset);
  }

  private getPreviousEntry(end: number): number {
    const { buf } = this;
    let offset = getPreviousOffset(buf, end);
    for (let remainingCount = readIntegerElement(buf, offset) as number; remainingCount > 0; remainingCount--)
      offset = getPreviousOffset(buf, offset);
    return offset;
  }

  /**
   * Reads the block's first entry at or after `id`, and returns its offset; `end` if there is none.
   * The ids of deleted entries are unordered: XSETID lets smaller ones follow them.
   */
  private scanTo(id: StreamId): number {
    const { blocks, head, end } = this;
    let offset = this.start + getBlockField(blocks, Block.LastSeekOffset);
    if (offset > head) this.readEntry(offset);
    if (offset <= head || !this.isLive || this.id.compare(id) > 0) offset = head;
    for (; offset < end; offset = this.getEntryEnd()) {
      this.readEntry(offset);
      if (this.isLive && this.id.compare(id) >= 0) break;
    }
    if (head < end) setBlockField(blocks, Block.LastSeekOffset, this.offset - this.start);
    return offset;
  }

  private scanForward(startOffset: number): boolean {
    for (let offset = startOffset; ; offset = this.enterBlock().head) {
      for (; offset < this.end; offset = this.getEntryEnd()) {
        this.readEntry(offset);
        if (this.isLive) return true;
      }
      if (!this.blocks.next()) return false;
    }
  }

  private scanBackward(fromEnd: number): boolean {
    for (let end = fromEnd; ; end = this.enterBlock().end) {
      for (; end > this.head; end = this.offset) {
        this.readEntry(this.getPreviousEntry(end));
        if (this.isLive) return true;
      }
      if (!this.blocks.previous()) return false;
    }
  }
}
