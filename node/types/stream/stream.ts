/**
 * A stream. Its key's record holds only this root:
 *
 *   | last id | length f64 | entries added i64 | tree of blocks | table of groups | greatest deleted id |
 *
 * So an empty stream still has a size, and its key is kept. A Stream is a handle, valid until the record moves. To save
 * one, iterate over `blocks` and the trees under `groups`, each of which can be re-entered at an id; to load one, use
 * `create`, `addBlock` and the setters.
 */

import assert from 'node:assert';
import type { Args } from '../../protocol/args.ts';
import { EMPTY_BUF } from '../../protocol/bytes.ts';
import { type Int64, loadInt64, storeInt64 } from '../../protocol/numbers.ts';
import type { Value } from '../../structures/value.ts';
import {
  appendEntry,
  Block,
  type BlockImage,
  type BlockLimits,
  getBlockField,
  insertBlock,
  removeBlock,
} from './block.ts';
import { addToCounter } from './counter.ts';
import { EntryCursor } from './cursor.ts';
import { Groups } from './groups.ts';
import { MIN_ID, StreamId } from './id.ts';
import { IdTree } from './id-tree.ts';

const enum Root {
  Encoding = 1,
  LengthOffset = 16,
  AddedOffset = 24,
  BlocksOffset = 32,
  GroupsOffset = 40,
  MaxDeletedOffset = 48,
  Bytes = 64,
}

export interface TrimOptions {
  /** Entries are removed while there are more than `maxLength` and, if `minId` is set, they are below it. */
  readonly maxLength: number;
  readonly minId: StreamId | undefined;
  /** If true, only complete blocks are removed. */
  readonly isApproximate: boolean;
  /** The maximum number of entries to remove as complete blocks; 0 is no limit. */
  readonly limit: number;
}

export class Stream {
  readonly blocks = new IdTree(Block.SlotBytes);
  /** Also moves the cursor of `blocks`. */
  readonly entries = new EntryCursor(this.blocks);
  private readonly groupTable = new Groups();
  private readonly lastIdCopy = new StreamId();
  private readonly maxDeletedIdCopy = new StreamId();
  private buf = EMPTY_BUF;
  private offset = 0;

  /** Opens an empty value as a new stream. */
  create(value: Value): this {
    assert(value.size === 0, 'a new stream would overwrite a value');
    value.convertEncoding(Root.Encoding, Root.Bytes);
    value.buf.bytes.fill(0, value.start, value.start + Root.Bytes);
    return this.open(value);
  }

  open({ buf, start }: Value): this {
    this.buf = buf;
    this.offset = start;
    this.blocks.open(buf, start + Root.BlocksOffset);
    return this;
  }

  get groups(): Groups {
    this.groupTable.tree.open(this.buf, this.offset + Root.GroupsOffset);
    return this.groupTable;
  }

  get length(): number {
    return this.buf.view.getFloat64(this.offset + Root.LengthOffset, true);
  }

  get entriesAdded(): Int64 {
    return loadInt64(this.buf, this.offset + Root.AddedOffset);
  }

  set entriesAdded(count: Int64) {
    storeInt64(count, this.buf, this.offset + Root.AddedOffset);
  }

  /** The greatest id ever added or set. Like the other ids, it is a copy that is valid until the next read. */
  get lastId(): StreamId {
    return this.lastIdCopy.load(this.buf, this.offset);
  }

  set lastId(id: StreamId) {
    id.store(this.buf, this.offset);
  }

  /** The greatest id that `delete` has removed. */
  get maxDeletedId(): StreamId {
    return this.maxDeletedIdCopy.load(this.buf, this.offset + Root.MaxDeletedOffset);
  }

  set maxDeletedId(id: StreamId) {
    id.store(this.buf, this.offset + Root.MaxDeletedOffset);
  }

  /** 0-0 if the stream is empty. Moves `entries`. */
  get firstId(): StreamId {
    return this.entries.first() ? this.entries.id : MIN_ID;
  }

  /** Adds an entry with an id above `lastId`. Its fields and values are the arguments from `first` on. */
  append(id: StreamId, limits: BlockLimits, args: Args, first: number): void {
    appendEntry(this.blocks, limits, id, args, first);
    this.addToLength(1);
    this.entriesAdded = addToCounter(this.entriesAdded, 1);
    this.lastId = id;
  }

  /** Sets `lastId` to `id`, which must not be below any live entry. */
  rewindTo(id: StreamId): void {
    const { blocks } = this;
    // Trimming can leave a block of deleted entries. No entry may be added to it below its base.
    while (blocks.last() && id.compareStored(blocks.buf.view, blocks.offset) < 0) removeBlock(blocks);
    this.lastId = id;
  }

  /** Adds a saved block. Returns false if its base id exists. Updates the length, but no other counter. */
  addBlock(image: BlockImage): boolean {
    if (!insertBlock(this.blocks, image)) return false;
    this.addToLength(image.liveCount);
    return true;
  }

  delete(id: StreamId): boolean {
    if (!this.entries.find(id)) return false;
    this.removeCurrentEntry();
    if (id.compare(this.maxDeletedId) > 0) this.maxDeletedId = id;
    return true;
  }

  /** Removes the oldest entries, and returns their number. */
  trim({ maxLength, minId, isApproximate, limit }: TrimOptions): number {
    const { blocks, entries } = this;
    const excessCount = this.length - maxLength;
    let removedCount = 0;
    while ((minId !== undefined || removedCount < excessCount) && blocks.first()) {
      const liveCount = getBlockField(blocks, Block.LiveCount);
      if (limit > 0 && removedCount + liveCount > limit) break;
      if (
        removedCount + liveCount > excessCount ||
        (minId !== undefined && entries.getLastIdInBlock().compare(minId) >= 0)
      ) {
        if (!isApproximate) removedCount += this.trimEntries(excessCount - removedCount, minId);
        break;
      }
      removeBlock(blocks);
      removedCount += liveCount;
    }
    this.addToLength(-removedCount);
    return removedCount;
  }

  /** Like an exact `trim`, but skips the entries for which `mayRemove` returns false. It must not move `entries`. */
  trimIf({ maxLength, minId }: TrimOptions, mayRemove: (id: StreamId) => boolean): number {
    const { entries } = this;
    const lengthBefore = this.length;
    const id = new StreamId();
    for (let hasEntry = entries.first(); hasEntry && this.length > maxLength;) {
      if (minId !== undefined && entries.id.compare(minId) >= 0) break;
      if (mayRemove(id.copy(entries.id))) {
        this.removeCurrentEntry();
        hasEntry = entries.seek(id);
      } else hasEntry = entries.next();
    }
    return lengthBefore - this.length;
  }

  private removeCurrentEntry(): void {
    if (getBlockField(this.blocks, Block.LiveCount) === 1) removeBlock(this.blocks);
    else this.entries.markDeleted();
    this.addToLength(-1);
  }

  private trimEntries(maxCount: number, minId: StreamId | undefined): number {
    const { entries } = this;
    let removedCount = 0;
    for (let hasEntry = entries.first(); hasEntry; hasEntry = removedCount < maxCount && entries.next()) {
      if (minId !== undefined && entries.id.compare(minId) >= 0) break;
      entries.markDeleted();
      removedCount++;
    }
    return removedCount;
  }

  private addToLength(count: number): void {
    this.buf.view.setFloat64(this.offset + Root.LengthOffset, this.length + count, true);
  }
}
