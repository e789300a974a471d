/** Reads one stream in the layout of rdb.ts, and rejects any that violates an invariant that commands rely on. */

import { Listpack } from '../../codec/elements.ts';
import { checkFormat, RdbType } from '../../codec/format.ts';
import { Field, type RdbReader } from '../../codec/reader.ts';
import { ELEMENTS_PER_STEP } from '../../codec/value-codec.ts';
import type { Steps } from '../../codec/writer.ts';
import { INT64_MAX, type Int64 } from '../../protocol/numbers.ts';
import { EntryFlag } from './block.ts';
import { type Groups, UNKNOWN_COUNT } from './groups.ts';
import { Id, StreamId } from './id.ts';
import { GroupProgress } from './progress.ts';
import type { Stream } from './stream.ts';

const BAD_BLOCK = 'a block of a stream is inconsistent';
const OUT_OF_ORDER = 'the ids of a stream are out of order';
const UNSIGNED_MINUS_ONE = 2n ** 64n - 1n;

export class StreamLoader {
  private readonly input: RdbReader;
  private readonly type: RdbType;
  private readonly stream: Stream;
  private readonly id = new StreamId();
  private readonly baseId = new StreamId();
  /** The id of the last live entry so far, if the stream has any. */
  private readonly lastLiveId = new StreamId();

  constructor(input: RdbReader, type: RdbType, stream: Stream) {
    this.input = input;
    this.type = type;
    this.stream = stream;
  }

  *load(): Steps {
    const { input, stream } = this;
    for (let remainingCount = yield* input.awaitLength(); remainingCount > 0; remainingCount--) yield* this.readBlock();
    // Old Redis versions could store a length that is too high. The entries in the blocks are authoritative.
    checkFormat((yield* input.awaitLength()) >= stream.length, 'a stream has more entries than its stored length');
    const lastId = yield* this.awaitId();
    checkFormat(lastId.compare(this.lastLiveId) >= 0, OUT_OF_ORDER);
    stream.rewindTo(lastId);
    stream.entriesAdded = stream.length;
    if (this.type >= RdbType.StreamListpacks2) {
      // The first id, which is known from the blocks.
      yield* this.awaitId();
      stream.maxDeletedId = yield* this.awaitId();
      const entriesAdded = toCounter(yield* input.awaitUint64());
      if (entriesAdded > stream.length) stream.entriesAdded = entriesAdded;
    }
    for (let remainingCount = yield* input.awaitLength(); remainingCount > 0; remainingCount--)
      yield* this.readGroup(stream.groups);
    if (this.type >= RdbType.StreamIdempotent) yield* this.skipProducers();
  }

  private *readBlock(): Steps {
    const { input, stream, baseId } = this;
    const { blocks } = stream;
    while (!input.hasFields(Field.String, Field.String)) yield;
    const key = input.readString(input.name);
    checkFormat(key.size === Id.Bytes, BAD_BLOCK);
    baseId.load(key.buf, key.start);
    const followsBlocks = !blocks.last() || baseId.compareStored(blocks.buf.view, blocks.offset) > 0;
    checkFormat(followsBlocks && (stream.length === 0 || baseId.compare(this.lastLiveId) > 0), OUT_OF_ORDER);

    const elements = new Listpack(input.readString(input.packed));
    const liveCount = readCount(elements, 0);
    const deletedCount = readCount(elements, 0);
    const { buf, offset: start, end } = elements;
    const sharedFieldCount = readCount(elements, 1);
    elements.skip(sharedFieldCount);
    checkFormat(elements.readInteger() === 0, BAD_BLOCK);
    let seenLiveCount = 0;
    let entryCount = 0;
    while (elements.hasNext()) {
      if (this.checkEntry(elements, sharedFieldCount, seenLiveCount === 0)) seenLiveCount++;
      if (++entryCount % ELEMENTS_PER_STEP === 0) yield;
    }
    checkFormat(
      entryCount > 0 && seenLiveCount === liveCount && entryCount - seenLiveCount === deletedCount,
      BAD_BLOCK,
    );
    stream.addBlock({ baseId, liveCount, deletedCount, buf, start, size: end - start });
    yield;
  }

  /**
   * Returns true if the entry is live. The ids of deleted entries are unordered, since XSETID lets smaller ones follow.
   */
  private checkEntry(elements: Listpack, sharedFieldCount: number, isFirstLive: boolean): boolean {
    const { id } = this;
    const flagsOffset = elements.offset;
    const flags = readCount(elements, 0);
    checkFormat(flags <= (EntryFlag.Deleted | EntryFlag.SameFields), BAD_BLOCK);
    checkFormat(elements.offset === flagsOffset + EntryFlag.ElementBytes, BAD_BLOCK);
    id.setSum(this.baseId, elements.readInteger(), elements.readInteger());
    const hasOwnFields = (flags & EntryFlag.SameFields) === 0;
    const textCount = hasOwnFields ? 2 * readCount(elements, 1) : sharedFieldCount;
    elements.skip(textCount);
    checkFormat(elements.readInteger() === textCount + (hasOwnFields ? 4 : 3), BAD_BLOCK);
    if (flags & EntryFlag.Deleted) return false;
    checkFormat(isFirstLive ? id.compare(this.baseId) >= 0 : id.compare(this.lastLiveId) > 0, OUT_OF_ORDER);
    this.lastLiveId.copy(id);
    return true;
  }

  private *readGroup(group: Groups): Steps {
    const { input } = this;
    const name = yield* input.awaitString(input.name);
    checkFormat(group.names.add(name.buf, name.start, name.size), 'a stream has a duplicate group');
    group.lastId = yield* this.awaitId();
    if (this.type >= RdbType.StreamListpacks2) {
      const entriesRead = yield* input.awaitUint64();
      group.entriesRead = entriesRead === UNSIGNED_MINUS_ONE ? UNKNOWN_COUNT : toCounter(entriesRead);
    } else {
      const progress = new GroupProgress(this.stream);
      progress.refresh();
      group.entriesRead = progress.countUpTo(group.lastId);
    }

    const { pending, consumers } = group;
    let unassignedCount = yield* input.awaitLength();
    for (let remainingCount = unassignedCount; remainingCount > 0; remainingCount--) {
      while (!input.hasFields(Id.Bytes + 8, Field.Length)) yield;
      checkFormat(pending.tree.insert(this.readRawId()), 'a group has a duplicate pending entry');
      pending.setDelivery(toTimeMs(input.readInt64()), toCounter(input.readUint64()));
    }
    for (let remainingCount = yield* input.awaitLength(); remainingCount > 0; remainingCount--) {
      const { buf, start, size } = yield* input.awaitString(input.name);
      checkFormat(consumers.names.add(buf, start, size), 'a group has a duplicate consumer');
      consumers.seenAtMs = toTimeMs(yield* input.awaitInt64());
      consumers.activeAtMs =
        this.type >= RdbType.StreamListpacks3 ? toTimeMs(yield* input.awaitInt64()) : consumers.seenAtMs;
      unassignedCount -= yield* this.readOwnedIds(group, yield* input.awaitLength());
    }
    const nackedCount = this.type >= RdbType.StreamNacked ? yield* input.awaitLength() : 0;
    if (nackedCount > 0) {
      consumers.openUnnamed();
      unassignedCount -= yield* this.readOwnedIds(group, nackedCount);
    }
    checkFormat(unassignedCount === 0, 'a pending entry has no consumer');
  }

  /** Assigns `count` pending entries to the consumer at the group's cursor, and returns `count`. */
  private *readOwnedIds({ pending, consumers }: Groups, count: number): Steps<number> {
    for (let i = 0; i < count; i++) {
      while (!this.input.hasFields(Id.Bytes)) yield;
      checkFormat(pending.tree.find(this.readRawId()), 'a consumer has an entry that is not pending');
      checkFormat(!pending.hasOwner, 'a pending entry has two consumers');
      pending.assignTo(consumers);
    }
    return count;
  }

  /** Skips Redis's state for `XADD ... IDMP`, an option that Slotkeep does not support. */
  private *skipProducers(): Steps {
    const { input } = this;
    yield* input.skipLengths(2);
    for (let producerCount = yield* input.awaitLength(); producerCount > 0; producerCount--) {
      yield* input.awaitString(input.name);
      for (let tokenCount = yield* input.awaitLength(); tokenCount > 0; tokenCount--) {
        yield* input.awaitString(input.name);
        yield* this.awaitId();
      }
    }
    yield* input.skipLengths(2);
  }

  private *awaitId(): Steps<StreamId> {
    const { input } = this;
    while (!input.hasFields(Field.Length, Field.Length)) yield;
    return this.id.set(input.readUint64(), input.readUint64());
  }

  private readRawId(): StreamId {
    return this.id.load(this.input.buf, this.input.skip(Id.Bytes));
  }
}

function readCount(elements: Listpack, minCount: number): number {
  const count = elements.readInteger();
  checkFormat(typeof count === 'number' && count >= minCount, BAD_BLOCK);
  return count;
}

/** Redis's counters are unsigned. Here they saturate at INT64_MAX. */
function toCounter(value: Int64): Int64 {
  return value > INT64_MAX ? INT64_MAX : value;
}

function toTimeMs(timeMs: Int64): number {
  checkFormat(typeof timeMs === 'number', 'a time in a stream is out of range');
  return timeMs;
}
