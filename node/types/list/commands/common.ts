/** The end names, argument parsers and reply writers that the list commands share. */
import { defineKeyEvent } from '../../../keyspace/events.ts';
import type { Args } from '../../../protocol/args.ts';
import { SYNTAX_ERROR } from '../../../protocol/errors.ts';
import { INT64_MAX } from '../../../protocol/numbers.ts';
import type { RespWriter } from '../../../protocol/resp-writer.ts';
import { ElementReader, ElementWriter } from '../../../structures/listpack.ts';
import type { Value } from '../../../structures/value.ts';
import { getListLength, ListCursor } from '../cursor.ts';
import { ListEnd } from '../layout.ts';

/** This array and the two below are indexed by ListEnd. */
export const END_NAMES = ['LEFT', 'RIGHT'];
export const PUSH_EVENTS = [defineKeyEvent('lpush', 'l'), defineKeyEvent('rpush', 'l')];
export const POP_EVENTS = [defineKeyEvent('lpop', 'l'), defineKeyEvent('rpop', 'l')];

const reader = new ElementReader();
export const elementWriter = new ElementWriter();

export function parseEnd(args: Args, index: number): ListEnd {
  if (args.is(index, 'LEFT')) return ListEnd.Head;
  if (args.is(index, 'RIGHT')) return ListEnd.Tail;
  throw SYNTAX_ERROR;
}

const MIN_NEGATABLE = -INT64_MAX;

/** Parses a count whose sign selects the end to count from. */
export function parseSignedCount(args: Args, index: number): number {
  const count = args.getInt64(index);
  return typeof count === 'number' ? count : args.getIntInRange(index, MIN_NEGATABLE, INT64_MAX);
}

/** Parses a list index, where -1 is the last element. Returns a negative number if it is out of range. */
export function parseIndex(args: Args, index: number, list: Value): number {
  const length = getListLength(list);
  const position = args.getInt(index);
  if (position >= length) return -1;
  return position < 0 ? position + length : position;
}

/** Encodes an argument as an element. The result is valid until the next call. */
export function encodeElementArg(args: Args, index: number): ElementWriter {
  return elementWriter.setText(args.buf, args.getStart(index), args.getSize(index));
}

export function createEndCursor(list: Value, end: ListEnd): ListCursor {
  return new ListCursor(list, end === ListEnd.Head ? 0 : getListLength(list) - 1);
}

/** Replies with the element at the cursor, and returns the size of its text. */
export function replyElement(reply: RespWriter, { buf, offset }: ListCursor): number {
  reader.read(buf, offset);
  reply.bulk(reader.buf, reader.start, reader.size);
  return reader.size;
}

/** Replies with an array of `count` elements, iterating from `cursor` away from the end `from`. */
export function replyElements(reply: RespWriter, cursor: ListCursor, from: ListEnd, count: number): void {
  reply.array(count);
  for (let i = 0; i < count; i++) {
    replyElement(reply, cursor);
    if (from === ListEnd.Head) cursor.next();
    else cursor.previous();
  }
}
