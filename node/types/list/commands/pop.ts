/** Commands that pop elements from the ends of a list, blocking or not. */

import type { Blocking } from '../../../execution/blocking.ts';
import { parseTimeoutSeconds } from '../../../execution/blocking-timeout.ts';
import type { Call } from '../../../execution/call.ts';
import { type Command, defineCommand } from '../../../execution/command.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import { createArityError, NOT_POSITIVE } from '../../../protocol/errors.ts';
import { type MultiPop, parseMultiPop } from '../../shared/multi-pop.ts';
import { getListLength } from '../cursor.ts';
import { ListEnd } from '../layout.ts';
import { removeFromEnd } from '../list.ts';
import { getListLimits, listType } from '../type.ts';
import { createEndCursor, POP_EVENTS, parseEnd, replyElement, replyElements } from './common.ts';

/** This array and the two below are indexed by ListEnd. */
const POP_NAMES = ['LPOP', 'RPOP'];
const PUSH_NAMES = ['LPUSH', 'RPUSH'] as const;
const END_ORDINALS = ['first', 'last'];
const POP_KEY_FLAGS = ['RW', 'access', 'delete'] as const;
const MULTI_POP_SYNTAX = 'numkeys key [key ...] LEFT | RIGHT [COUNT count]';

function popOne({ db, reply, keyspace }: Call, list: Entry, end: ListEnd): void {
  replyElement(reply, createEndCursor(list, end));
  removeFromEnd(list, getListLimits(keyspace), end, 1);
  db.signalModified(list, POP_EVENTS[end]);
}

/** Returns the number of popped elements. */
function popMany({ db, reply, keyspace }: Call, list: Entry, end: ListEnd, maxCount: number): number {
  const count = Math.min(maxCount, getListLength(list));
  replyElements(reply, createEndCursor(list, end), end, count);
  if (count === 0) return 0;
  removeFromEnd(list, getListLimits(keyspace), end, count);
  db.signalModified(list, POP_EVENTS[end], count);
  return count;
}

/** Pops from the first of the keys that exists: one element, or with `count` an array. Returns false if none exists. */
function popFromFirstList(
  call: Call,
  firstKey: number,
  keyCount: number,
  end: ListEnd,
  count?: number,
  blocking?: Blocking,
): boolean {
  const { db, args, reply, effects } = call;
  for (let index = firstKey; index < firstKey + keyCount; index++) {
    const list = db.findForWrite(args, index, listType);
    if (list === undefined) continue;
    const { expiry } = list;
    const replyStart = reply.size;
    reply.array(2);
    reply.bulkArg(args, index);
    if (count === undefined) {
      popOne(call, list, end);
      effects.add(POP_NAMES[end]).arg(args, index);
    } else {
      const poppedCount = popMany(call, list, end, count);
      effects.add(POP_NAMES[end]).arg(args, index).integer(poppedCount);
    }
    blocking?.recordPop(call, PUSH_NAMES[end], replyStart, expiry);
    return true;
  }
  return false;
}

function runMultiPop(call: Call, { firstKey, keyCount, end, count }: MultiPop<ListEnd>, blocking?: Blocking): boolean {
  return popFromFirstList(call, firstKey, keyCount, end, count, blocking);
}

function definePop(end: ListEnd): Command {
  return defineCommand({
    name: POP_NAMES[end],
    summary: `Removes the ${END_ORDINALS[end]} element of a list, or several, and replies with them.`,
    syntax: 'key [count]',
    arity: -2,
    flags: ['write', 'fast'],
    acl: ['list'],
    keys: [{ first: 1, last: 1, flags: POP_KEY_FLAGS }],
    run(call) {
      const { db, args, reply } = call;
      if (args.count > 3) throw createArityError(POP_NAMES[end].toLowerCase());
      const count = args.count === 3 ? args.getIntInRange(2, 0, Infinity, NOT_POSITIVE) : undefined;
      const list = db.findForWrite(args, 1, listType);
      if (list === undefined) return count === undefined ? reply.null() : reply.nullArray();
      if (count === undefined) popOne(call, list, end);
      else popMany(call, list, end, count);
    },
  });
}

const lmpop = defineCommand({
  name: 'LMPOP',
  summary: 'Removes elements from one end of the first non-empty list, and replies with its key and the elements.',
  syntax: MULTI_POP_SYNTAX,
  arity: -4,
  flags: ['write'],
  acl: ['list'],
  keys: [{ countIndex: 1, flags: POP_KEY_FLAGS }],
  run(call) {
    if (!runMultiPop(call, parseMultiPop(call.args, 1, parseEnd))) call.reply.nullArray();
  },
});

export function createPopCommands(blocking: Blocking): Command[] {
  function blockForList(call: Call, firstKey: number, keyCount: number, timeoutMs: number): void {
    if (!blocking.block(call, { type: listType, firstKey, keyCount, timeoutMs })) call.reply.nullArray();
  }

  const defineBlockingPop = (end: ListEnd) =>
    defineCommand({
      name: `B${POP_NAMES[end]}`,
      summary: `Removes the ${END_ORDINALS[end]} element of the first non-empty list, blocking until there is one.`,
      syntax: 'key [key ...] timeout',
      arity: -3,
      flags: ['write', 'blocking'],
      acl: ['list'],
      keys: [{ first: 1, last: -2, flags: POP_KEY_FLAGS }],
      run(call) {
        const timeoutMs = parseTimeoutSeconds(call, call.args.count - 1);
        const keyCount = call.args.count - 2;
        if (!popFromFirstList(call, 1, keyCount, end, undefined, blocking)) blockForList(call, 1, keyCount, timeoutMs);
      },
    });

  const blmpop = defineCommand({
    name: 'BLMPOP',
    summary: 'Like LMPOP, but waits until one of the lists has an element.',
    syntax: `timeout ${MULTI_POP_SYNTAX}`,
    arity: -5,
    flags: ['write', 'blocking'],
    acl: ['list'],
    keys: [{ countIndex: 2, flags: POP_KEY_FLAGS }],
    run(call) {
      const pop = parseMultiPop(call.args, 2, parseEnd);
      const timeoutMs = parseTimeoutSeconds(call, 1);
      if (!runMultiPop(call, pop, blocking)) blockForList(call, pop.firstKey, pop.keyCount, timeoutMs);
    },
  });

  return [...[ListEnd.Head, ListEnd.Tail].flatMap((end) => [definePop(end), defineBlockingPop(end)]), lmpop, blmpop];
}
