/** The open stream, group lookups and reply writers that the stream commands share. */
import type { Entry } from '../../../keyspace/entry.ts';
import type { Args } from '../../../protocol/args.ts';
import { moveBytes } from '../../../protocol/bytes.ts';
import { ReplyError } from '../../../protocol/errors.ts';
import { writeInt64 } from '../../../protocol/numbers.ts';
import type { RespWriter } from '../../../protocol/resp-writer.ts';
import type { Groups } from '../groups.ts';
import type { StreamId } from '../id.ts';
import type { NameTable } from '../name-table.ts';
import { GroupProgress } from '../progress.ts';
import { Stream } from '../stream.ts';
import { replyId } from './ids.ts';

/** The stream that the running command operates on. */
export const stream = new Stream();
export const progress = new GroupProgress(stream);

export const NO_LIMIT = Number.POSITIVE_INFINITY;
const MAX_QUOTED_BYTES = 4096;

export function findName(names: NameTable, args: Args, index: number): boolean {
  return names.find(args.buf, args.getStart(index), args.getSize(index));
}

export function addName(names: NameTable, args: Args, index: number): boolean {
  return names.add(args.buf, args.getStart(index), args.getSize(index));
}

/** Opens the stream in `entry`, if any, and returns the group that argument `index` names. */
export function findGroup(entry: Entry | undefined, args: Args, index: number): Groups | undefined {
  if (entry === undefined) return undefined;
  const { groups } = stream.open(entry);
  return findName(groups.names, args, index) ? groups : undefined;
}

/** Formats a name as in Valkey's errors: up to its first zero byte. */
export function formatName(args: Args, index: number): string {
  return args.buf.getText(args.getStart(index), Math.min(args.getSize(index), MAX_QUOTED_BYTES)).split('\0', 1)[0];
}

export function createNoGroupError(args: Args, keyIndex: number, groupIndex: number, suffix = ''): ReplyError {
  const key = formatName(args, keyIndex);
  return new ReplyError(`NOGROUP No such key '${key}' or consumer group '${formatName(args, groupIndex)}'${suffix}`);
}

/** Returns the group of a command whose arguments start with `key group`, or throws NOGROUP. */
export function requireKeyAndGroup(entry: Entry | undefined, args: Args): Groups {
  const group = findGroup(entry, args, 2);
  if (group === undefined) throw createNoGroupError(args, 1, 2);
  return group;
}

/** Returns the group of a subcommand whose arguments start with `key group`, or throws NOGROUP. */
export function requireGroup(entry: Entry, args: Args): Groups {
  const group = findGroup(entry, args, 3);
  if (group !== undefined) return group;
  throw new ReplyError(`NOGROUP No such consumer group '${formatName(args, 3)}' for key name '${formatName(args, 2)}'`);
}

export function replyName(reply: RespWriter, names: NameTable): void {
  reply.bulk(names.nameBuf, names.nameStart, names.nameSize);
}

/**
 * Starts an array of up to `maxCount` items, and returns the offset of the first. If the final count has as many
 * digits, `closeArray` does not have to move them.
 */
export function openArray(reply: RespWriter, maxCount: number): number {
  reply.array(maxCount);
  return reply.size;
}

/** Lowers the count in the array or map header between `start` and `itemsStart`. */
export function closeArray(reply: RespWriter, start: number, itemsStart: number, count: number): void {
  const lineEndOffset = itemsStart - 2;
  const digitsEnd = writeInt64(count, reply.buf, start + 1);
  if (digitsEnd === lineEndOffset) return;
  moveBytes(reply.buf, lineEndOffset, digitsEnd, reply.size - lineEndOffset);
  reply.size -= lineEndOffset - digitsEnd;
}

/** Replies with the entry at the stream's cursor. */
export function replyEntry(reply: RespWriter): void {
  const { entries } = stream;
  reply.array(2);
  replyId(reply, entries.id);
  const fieldCount = entries.openFields();
  reply.array(2 * fieldCount);
  for (let i = 0; i < fieldCount; i++) {
    const field = entries.readField();
    reply.bulk(field.buf, field.start, field.size);
    const value = entries.readValue();
    reply.bulk(value.buf, value.start, value.size);
  }
}

/** Replies with the entries from the cursor up to `bound`. `isAtEntry` is true if the cursor is at an entry. */
export function replyEntries(
  reply: RespWriter,
  isAtEntry: boolean,
  bound: StreamId,
  limit: number,
  step: 1 | -1,
): void {
  const { entries } = stream;
  const start = reply.size;
  const itemsStart = openArray(reply, Math.min(limit, stream.length));
  let count = 0;
  for (let hasEntry = isAtEntry; hasEntry && entries.id.compare(bound) !== step;) {
    replyEntry(reply);
    hasEntry = ++count < limit && (step === 1 ? entries.next() : entries.previous());
  }
  closeArray(reply, start, itemsStart, count);
}
