/** Commands that change a list by index or by element. */

import { defineCommand } from '../../../execution/command.ts';
import { defineKeyEvent } from '../../../keyspace/events.ts';
import { NO_SUCH_KEY, ReplyError, SYNTAX_ERROR } from '../../../protocol/errors.ts';
import { getRangeLength, getRangeStart } from '../../shared/index-range.ts';
import { getListLength } from '../cursor.ts';
import { ListEnd } from '../layout.ts';
import { findElementIndex, insertAtIndex, removeFromEnd, removeOccurrences, replaceAtIndex } from '../list.ts';
import { getListLimits, listType } from '../type.ts';
import { encodeElementArg, parseIndex, parseSignedCount } from './common.ts';

const SET_EVENT = defineKeyEvent('lset', 'l');
const INSERT_EVENT = defineKeyEvent('linsert', 'l');
const REMOVE_EVENT = defineKeyEvent('lrem', 'l');
const TRIM_EVENT = defineKeyEvent('ltrim', 'l');
const NO_SUCH_INDEX = new ReplyError('ERR index out of range');

const lset = defineCommand({
  name: 'LSET',
  summary: 'Replaces the element at an index of a list.',
  syntax: 'key index element',
  arity: 4,
  flags: ['write', 'denyoom'],
  isQuick: true,
  acl: ['list'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'update'] }],
  run({ db, args, reply, keyspace }) {
    const list = db.findForWrite(args, 1, listType);
    if (list === undefined) throw NO_SUCH_KEY;
    const index = parseIndex(args, 2, list);
    if (index < 0) throw NO_SUCH_INDEX;
    replaceAtIndex(list, getListLimits(keyspace), index, encodeElementArg(args, 3));
    db.signalModified(list, SET_EVENT);
    reply.ok();
  },
});

const linsert = defineCommand({
  name: 'LINSERT',
  summary: 'Inserts an element before or after the first occurrence of another, and replies with the length.',
  syntax: 'key BEFORE | AFTER pivot element',
  arity: 5,
  flags: ['write', 'denyoom'],
  acl: ['list'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'insert'] }],
  run({ db, args, reply, keyspace }) {
    const isAfter = args.is(2, 'AFTER');
    if (!isAfter && !args.is(2, 'BEFORE')) throw SYNTAX_ERROR;
    const list = db.findForWrite(args, 1, listType);
    if (list === undefined) return reply.integer(0);
    const pivotIndex = findElementIndex(list, encodeElementArg(args, 3));
    if (pivotIndex < 0) return reply.integer(-1);
    insertAtIndex(list, getListLimits(keyspace), isAfter ? pivotIndex + 1 : pivotIndex, encodeElementArg(args, 4));
    reply.integer(getListLength(list));
    db.signalModified(list, INSERT_EVENT);
  },
});

const lrem = defineCommand({
  name: 'LREM',
  summary: 'Removes occurrences of an element from a list: the first, the last for a negative count, or all for 0.',
  syntax: 'key count element',
  arity: 4,
  flags: ['write'],
  acl: ['list'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'delete'] }],
  run({ db, args, reply, keyspace }) {
    const count = parseSignedCount(args, 2);
    const list = db.findForWrite(args, 1, listType);
    if (list === undefined) return reply.integer(0);
    const from = count < 0 ? ListEnd.Tail : ListEnd.Head;
    const removedCount = removeOccurrences(
      list,
      getListLimits(keyspace),
      encodeElementArg(args, 3),
      from,
      Math.abs(count) || getListLength(list),
    );
    if (removedCount > 0) db.signalModified(list, REMOVE_EVENT, removedCount);
    reply.integer(removedCount);
  },
});

const ltrim = defineCommand({
  name: 'LTRIM',
  summary: 'Keeps only the elements of a list from one index to another.',
  syntax: 'key start stop',
  arity: 4,
  flags: ['write'],
  acl: ['list'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'delete'] }],
  run({ db, args, reply, keyspace }) {
    const start = args.getInt(2);
    const stop = args.getInt(3);
    const list = db.findForWrite(args, 1, listType);
    if (list === undefined) return reply.ok();
    const length = getListLength(list);
    const keptCount = getRangeLength(start, stop, length);
    const headCount = getRangeStart(start, length);
    if (headCount > 0) removeFromEnd(list, getListLimits(keyspace), ListEnd.Head, headCount);
    if (headCount + keptCount < length)
      removeFromEnd(list, getListLimits(keyspace), ListEnd.Tail, length - headCount - keptCount);
    db.signalModified(list, TRIM_EVENT, length - keptCount);
    reply.ok();
  },
});

export const editCommands = [lset, linsert, lrem, ltrim];
