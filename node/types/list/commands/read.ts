/** Commands that read a list. */

import { defineCommand } from '../../../execution/command.ts';
import { ReplyError, SYNTAX_ERROR } from '../../../protocol/errors.ts';
import { getRangeLength, getRangeStart } from '../../shared/index-range.ts';
import { getListLength, ListCursor } from '../cursor.ts';
import { ListEnd } from '../layout.ts';
import { listType } from '../type.ts';
import {
  createEndCursor,
  encodeElementArg,
  parseIndex,
  parseSignedCount,
  replyElement,
  replyElements,
} from './common.ts';

const ZERO_RANK = new ReplyError(
  "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... or use negative to start from the end of the list",
);
const NEGATIVE_COUNT = new ReplyError("ERR COUNT can't be negative");
const NEGATIVE_MAXLEN = new ReplyError("ERR MAXLEN can't be negative");

const llen = defineCommand({
  name: 'LLEN',
  summary: 'Replies with the length of a list.',
  syntax: 'key',
  arity: 2,
  flags: ['readonly', 'fast'],
  acl: ['list'],
  keys: [{ first: 1, last: 1, flags: ['RO'] }],
  run({ db, args, reply }) {
    const list = db.find(args, 1, listType);
    reply.integer(list === undefined ? 0 : getListLength(list));
  },
});

const lindex = defineCommand({
  name: 'LINDEX',
  summary: 'Replies with the element at an index of a list.',
  syntax: 'key index',
  arity: 3,
  flags: ['readonly'],
  isQuick: true,
  acl: ['list'],
  keys: [{ first: 1, last: 1, flags: ['RO', 'access'] }],
  run({ db, args, reply }) {
    const list = db.find(args, 1, listType);
    if (list === undefined) return reply.null();
    const index = parseIndex(args, 2, list);
    if (index < 0) reply.null();
    else replyElement(reply, new ListCursor(list, index));
  },
});

const lrange = defineCommand({
  name: 'LRANGE',
  summary: 'Replies with the elements of a list from one index to another.',
  syntax: 'key start stop',
  arity: 4,
  flags: ['readonly'],
  isQuick: true,
  acl: ['list'],
  keys: [{ first: 1, last: 1, flags: ['RO', 'access'] }],
  run({ db, args, reply }) {
    const start = args.getInt(2);
    const stop = args.getInt(3);
    const list = db.find(args, 1, listType);
    if (list === undefined) return reply.array(0);
    const length = getListLength(list);
    const count = getRangeLength(start, stop, length);
    if (count === 0) reply.array(0);
    else replyElements(reply, new ListCursor(list, getRangeStart(start, length)), ListEnd.Head, count);
  },
});

const lpos = defineCommand({
  name: 'LPOS',
  summary: 'Replies with the index of an element in a list, or of several of its occurrences.',
  syntax: 'key element [RANK rank] [COUNT count] [MAXLEN length]',
  arity: -3,
  flags: ['readonly'],
  acl: ['list'],
  keys: [{ first: 1, last: 1, flags: ['RO', 'access'] }],
  run({ db, args, reply }) {
    let rank = 1;
    let count: number | undefined;
    let maxLength = 0;
    for (let index = 3; index < args.count; index += 2) {
      if (index + 1 === args.count) throw SYNTAX_ERROR;
      if (args.is(index, 'RANK')) rank = parseSignedCount(args, index + 1);
      else if (args.is(index, 'COUNT')) count = args.getIntInRange(index + 1, 0, Infinity, NEGATIVE_COUNT);
      else if (args.is(index, 'MAXLEN')) maxLength = args.getIntInRange(index + 1, 0, Infinity, NEGATIVE_MAXLEN);
      else throw SYNTAX_ERROR;
      if (rank === 0) throw ZERO_RANK;
    }
    const list = db.find(args, 1, listType);
    if (list === undefined) return count === undefined ? reply.null() : reply.array(0);

    const length = getListLength(list);
    const element = encodeElementArg(args, 2);
    const cursor = createEndCursor(list, rank > 0 ? ListEnd.Head : ListEnd.Tail);
    const maxStepCount = Math.min(maxLength || length, length);
    const maxMatchCount = count === undefined ? 1 : count || length;
    const replyStart = reply.size;
    let skipCount = Math.abs(rank) - 1;
    let matchCount = 0;
    for (let step = 0; step < maxStepCount && matchCount < maxMatchCount; step++) {
      if (element.matches(cursor.buf, cursor.offset) && skipCount-- <= 0) {
        reply.integer(rank > 0 ? step : length - 1 - step);
        matchCount++;
      }
      if (rank > 0) cursor.next();
      else cursor.previous();
    }
    if (count !== undefined) reply.insertArrayHeader(replyStart, matchCount);
    else if (matchCount === 0) reply.null();
  },
});

export const readCommands = [llen, lindex, lrange, lpos];
