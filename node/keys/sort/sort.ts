/** SORT and SORT_RO. Text is ordered by its bytes, in every locale. */

import type { Call } from '../../execution/call.ts';
import { type Command, defineCommand } from '../../execution/command.ts';
import { defineKeyEvent } from '../../keyspace/events.ts';
import { OUT_OF_ADDRESSES } from '../../memory/heap.ts';
import { EMPTY_BUF } from '../../protocol/bytes.ts';
import { ReplyError } from '../../protocol/errors.ts';
import { getBulkBytes, LARGE_REPLY_BYTES } from '../../protocol/resp-writer.ts';
import type { ByteRange } from '../../structures/packed.ts';
import type { Value } from '../../structures/value.ts';
import { elementWriter } from '../../types/list/commands/common.ts';
import { forEachElement, getListLength } from '../../types/list/cursor.ts';
import { ListEnd } from '../../types/list/layout.ts';
import { pushToList } from '../../types/list/list.ts';
import { getListLimits, listType } from '../../types/list/type.ts';
import { findSortKeys, parseSortOptions, type SortOptions } from './options.ts';
import { orderElements, type SortedElements } from './order.ts';
import type { Pattern } from './pattern.ts';

const STORE_EVENT = defineKeyEvent('sortstore', 'l');
const ELEMENTS_PER_EFFECT = 1024;
/** The result is logged in one unit, which must fit one buffer together with the rest of a transaction. */
const MAX_STORED_BYTES = 2 ** 30;
const TOO_LARGE_TO_STORE = new ReplyError('ERR SORT stores at most 1 GiB');
const SYNTAX = 'key [BY pattern] [LIMIT offset count] [GET pattern ...] [ASC | DESC] [ALPHA]';
const READ = ['RO', 'access'] as const;

function runSort(call: Call, command: Command): void {
  const { db, args, reply } = call;
  const options = parseSortOptions(call, command);
  const ordered = orderElements(call, db.find(args, 1), options);
  if (options.storeIndex > 0) return storeSortedList(call, ordered, options);
  reply.array(ordered.order.length * Math.max(options.gets.length, 1));
  if (options.gets.length === 0) {
    for (const index of ordered.order) reply.bulkArg(ordered.elements, index);
    return;
  }
  const start = reply.size;
  forEachResult(
    call,
    ordered,
    options.gets,
    (text) => (text ? reply.bulk(text.buf, text.start, text.size) : reply.null()),
    (totalBytes) => reply.ensureCapacity(start + totalBytes - reply.size),
  );
}

/** Returns the size of the results as RESP. */
function getResultBytes(call: Call, { elements, order }: SortedElements, gets: Pattern[]): number {
  let sizeBytes = 0;
  for (const index of order) {
    for (const pattern of gets) sizeBytes += getBulkBytes(pattern.lookUp(call, elements, index, true));
  }
  return sizeBytes;
}

/**
 * Visits each result. GET can repeat a value any number of times, so for a large result `checkSize` receives the total
 * size, and may throw.
 */
function forEachResult(
  call: Call,
  ordered: SortedElements,
  gets: Pattern[],
  visit: (text?: ByteRange) => void,
  checkSize: (totalBytes: number) => void,
): void {
  const { elements, order } = ordered;
  let bytesUntilCheck = LARGE_REPLY_BYTES;
  for (const index of order) {
    if (gets.length === 0) visit({ buf: elements.buf, start: elements.getStart(index), size: elements.getSize(index) });
    for (const pattern of gets) {
      const text = pattern.lookUp(call, elements, index);
      visit(text);
      bytesUntilCheck -= 1 + (text?.size ?? 0);
      if (bytesUntilCheck >= 0) continue;
      bytesUntilCheck = Number.POSITIVE_INFINITY;
      checkSize(getResultBytes(call, ordered, gets));
    }
  }
}

function storeSortedList(call: Call, ordered: SortedElements, { storeIndex, by, gets }: SortOptions): void {
  const { db, args, reply, effects, keyspace } = call;
  const list = db.createDetachedEntry(args, storeIndex, listType);
  forEachResult(
    call,
    ordered,
    gets,
    (text = { buf: EMPTY_BUF, start: 0, size: 0 }) =>
      pushToList(list, getListLimits(keyspace), ListEnd.Tail, elementWriter.setText(text.buf, text.start, text.size)),
    (totalBytes) => {
      const isTooLarge = effects.sizeBytes + totalBytes > MAX_STORED_BYTES;
      if (!isTooLarge && keyspace.canStore(totalBytes)) return;
      keyspace.release(list);
      throw isTooLarge ? TOO_LARGE_TO_STORE : OUT_OF_ADDRESSES;
    },
  );
  const old = db.findForWrite(args, storeIndex);
  const length = getListLength(list);
  // A pattern's result depends on which hash fields have expired, and ties between weights on a set's own order.
  if (length > 0 && (by !== undefined || gets.length > 0) && effects.isActive) propagateList(call, storeIndex, list);
  db.storeResult(list, old, STORE_EVENT);
  reply.integer(length);
}

function propagateList({ args, effects }: Call, keyIndex: number, list: Value): void {
  let propagatedCount = 0;
  effects.del(args, keyIndex);
  forEachElement(list, 0, getListLength(list), (buf, start, size) => {
    if (propagatedCount++ % ELEMENTS_PER_EFFECT === 0) effects.add('RPUSH').arg(args, keyIndex);
    effects.bytes(buf, start, size);
  });
}

const sort = defineCommand({
  name: 'SORT',
  summary: 'Sorts the elements of a list, set or sorted set, and replies with the result or stores it as a list.',
  syntax: `${SYNTAX} [STORE destination]`,
  arity: -2,
  flags: ['write', 'denyoom'],
  acl: ['set', 'sortedset', 'list', 'dangerous'],
  keys: [
    { first: 1, last: 1, flags: READ },
    { unknown: true, flags: READ },
    { unknown: true, flags: ['OW', 'update'] },
  ],
  findKeys: findSortKeys,
  run: runSort,
});

const sortReadOnly = defineCommand({
  name: 'SORT_RO',
  summary: 'Like SORT without STORE, so a replica can serve it.',
  syntax: SYNTAX,
  arity: -2,
  flags: ['readonly'],
  acl: ['set', 'sortedset', 'list', 'dangerous'],
  keys: [
    { first: 1, last: 1, flags: READ },
    { unknown: true, flags: READ },
  ],
  run: runSort,
});

export const sortCommands = [sort, sortReadOnly];
