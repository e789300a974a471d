/**
 * Streams in RDB. Slotkeep writes type 21. A number in parentheses is the first type that has that part.
 *
 *   stream:    blocks; length, last id; first id, greatest deleted id, entries added (19); groups; producers (26)
 *   block:     base id as a string; a listpack: live count, deleted count, then the block's elements
 *   group:     name, last id, entries read (19); pending entries; consumers; ids released by XNACK (27)
 *   pending:   id in 16 bytes, delivered at, deliveries
 *   consumer:  name, seen at, active at (21); its pending ids in 16 bytes each
 */

import { findAmbiguousElement, LONG_BACKLENS } from '../../codec/backlen.ts';
import { writeListpack } from '../../codec/elements.ts';
import { RdbType } from '../../codec/format.ts';
import { ELEMENTS_PER_STEP, type ReadValue, type ValueCodec } from '../../codec/value-codec.ts';
import type { RdbWriter, Steps } from '../../codec/writer.ts';
import type { Int64 } from '../../protocol/numbers.ts';
import type { Value } from '../../structures/value.ts';
import { Block, type BlockLimits, getBlockField, getBlockImage } from './block.ts';
import type { Groups } from './groups.ts';
import { Id, type StreamId } from './id.ts';
import type { IdTree } from './id-tree.ts';
import type { NameTable } from './name-table.ts';
import { StreamLoader } from './rdb-loader.ts';
import { Stream } from './stream.ts';

/** A pool, since several loads or saves may be in progress, and a handle is too expensive to create for each stream. */
const handlePool: Stream[] = [];
const inspectedStream = new Stream();

function createReader(type: RdbType): ReadValue {
  return function* (input, value) {
    const stream = handlePool.pop() ?? new Stream();
    yield* new StreamLoader(input, type, stream.create(value)).load();
    handlePool.push(stream);
  };
}

const TYPES = [
  RdbType.Stream,
  RdbType.StreamListpacks2,
  RdbType.StreamListpacks3,
  RdbType.StreamIdempotent,
  RdbType.StreamNacked,
];

export const streamCodec: ValueCodec<BlockLimits> = {
  getRdbType: () => RdbType.StreamListpacks3,
  write,
  getRequiredFeature: (stream) => (hasAmbiguousElement(stream) ? LONG_BACKLENS : undefined),
  readers: Object.fromEntries(TYPES.map((type) => [type, createReader(type)])),
};

function* write(out: RdbWriter, value: Value): Steps {
  const stream = (handlePool.pop() ?? new Stream()).open(value);
  const { blocks, groups } = stream;
  out.writeLength(yield* countLiveBlocks(blocks));
  for (let hasSlot = blocks.first(); hasSlot; hasSlot = blocks.next()) {
    const { buf, start, size, liveCount, deletedCount } = getBlockImage(blocks);
    if (liveCount === 0) continue;
    out.writeLength(Id.Bytes);
    out.writeBytes(blocks.buf, blocks.offset, Id.Bytes);
    yield* writeListpack(out, buf, start, start + size, Number.POSITIVE_INFINITY, [liveCount, deletedCount]);
    yield;
  }
  out.writeLength(stream.length);
  for (const id of [stream.lastId, stream.firstId, stream.maxDeletedId]) writeId(out, id);
  out.writeLength(stream.entriesAdded);
  out.writeLength(groups.tree.size);
  for (let hasSlot = groups.tree.first(); hasSlot; hasSlot = groups.tree.next())
    yield* writeGroup(out, groups, stream.entriesAdded);
  handlePool.push(stream);
}

/** Trimming can leave a block whose entries are all deleted. Redis rejects one, so it is not written. */
function* countLiveBlocks(blocks: IdTree): Steps<number> {
  let liveBlockCount = 0;
  for (let hasSlot = blocks.first(), i = 1; hasSlot; hasSlot = blocks.next(), i++) {
    if (getBlockField(blocks, Block.LiveCount) > 0) liveBlockCount++;
    if (i % ELEMENTS_PER_STEP === 0) yield;
  }
  return liveBlockCount;
}

/** Returns true if a field or value has an ambiguous backlen. A stream has no encoding that avoids one. */
function hasAmbiguousElement(value: Value): boolean {
  const { blocks } = inspectedStream.open(value);
  for (let hasSlot = blocks.first(); hasSlot; hasSlot = blocks.next()) {
    const { buf, start, size, liveCount } = getBlockImage(blocks);
    if (liveCount > 0 && findAmbiguousElement(buf, start, start + size) < start + size) return true;
  }
  return false;
}

function* writeGroup(out: RdbWriter, group: Groups, entriesAdded: Int64): Steps {
  const { pending, consumers } = group;
  yield* writeName(out, group.names);
  writeId(out, group.lastId);
  // ENTRIESREAD and XSETID can make `entriesRead` exceed `entriesAdded`, which Redis rejects.
  out.writeLength(toUnsigned(group.entriesRead > entriesAdded ? entriesAdded : group.entriesRead));
  out.writeLength(pending.tree.size);
  for (let hasSlot = pending.tree.first(); hasSlot; hasSlot = pending.tree.next()) {
    out.writeBytes(pending.tree.buf, pending.tree.offset, Id.Bytes);
    out.writeInt64(pending.deliveredAtMs);
    out.writeLength(pending.deliveryCount);
    if (out.shouldYield()) yield;
  }
  out.writeLength(consumers.tree.size);
  for (let hasSlot = consumers.tree.first(); hasSlot; hasSlot = consumers.tree.next()) {
    const ids = consumers.pendingIds;
    yield* writeName(out, consumers.names);
    out.writeInt64(consumers.seenAtMs);
    out.writeInt64(consumers.activeAtMs);
    out.writeLength(ids.size);
    for (let hasId = ids.first(); hasId; hasId = ids.next()) {
      out.writeBytes(ids.buf, ids.offset, Id.Bytes);
      if (out.shouldYield()) yield;
    }
  }
}

function* writeName(out: RdbWriter, { nameBuf, nameStart, nameSize }: NameTable): Steps {
  yield* out.writeLongString(nameBuf, nameStart, nameSize);
  if (out.shouldYield()) yield;
}

function writeId(out: RdbWriter, { ms, seq }: StreamId): void {
  out.writeLength(ms);
  out.writeLength(seq);
}

function toUnsigned(value: Int64): Int64 {
  return value < 0 ? BigInt.asUintN(64, BigInt(value)) : value;
}
