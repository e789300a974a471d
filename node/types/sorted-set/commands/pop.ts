/** Commands that pop the lowest or highest members of a sorted set, blocking or not. */

import type { Blocking } from '../../../execution/blocking.ts';
import { parseTimeoutSeconds } from '../../../execution/blocking-timeout.ts';
import type { Call } from '../../../execution/call.ts';
import { type Command, defineCommand } from '../../../execution/command.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import { defineKeyEvent, type KeyEvent } from '../../../keyspace/events.ts';
import type { Args } from '../../../protocol/args.ts';
import { NOT_POSITIVE, SYNTAX_ERROR } from '../../../protocol/errors.ts';
import { type MultiPop, parseMultiPop } from '../../shared/multi-pop.ts';
import { SortedSetReader } from '../reader.ts';
import { getSortedSetSize, removeRanks } from '../sorted-set.ts';
import { sortedSetType } from '../type.ts';
import { acl, getReplyShape, ReplyShape, replyHeader, replyMember } from './common.ts';

interface SortedSetEnd {
  readonly command: string;
  readonly adjective: string;
  readonly event: KeyEvent;
}

export const MIN: SortedSetEnd = { command: 'ZPOPMIN', adjective: 'lowest', event: defineKeyEvent('zpopmin', 'z') };
const MAX: SortedSetEnd = { command: 'ZPOPMAX', adjective: 'highest', event: defineKeyEvent('zpopmax', 'z') };
const POP_KEY_FLAGS = ['RW', 'access', 'delete'] as const;
const MULTI_POP_SYNTAX = 'numkeys key [key ...] MIN | MAX [COUNT count]';

const reader = new SortedSetReader();

export function parseEnd(args: Args, index: number): SortedSetEnd {
  if (args.is(index, 'MIN')) return MIN;
  if (args.is(index, 'MAX')) return MAX;
  throw SYNTAX_ERROR;
}

/** Writes `count` members, which must exist, after the header that the caller wrote, and removes them. */
function popMembers({ db, reply }: Call, entry: Entry, end: SortedSetEnd, count: number, shape: ReplyShape): void {
  const firstRank = end === MIN ? 0 : getSortedSetSize(entry) - count;
  for (reader.open(entry, firstRank, count, end === MAX); reader.next();) replyMember(reply, reader, shape);
  removeRanks(entry, firstRank, count);
  db.signalModified(entry, end.event, count);
}

/** Pops from the first key that exists, and returns false if none does. The reply includes the key. */
function popFromFirstSet(
  call: Call,
  { firstKey, keyCount, end, count }: MultiPop<SortedSetEnd>,
  shape: ReplyShape,
  blocking?: Blocking,
): boolean {
  const { db, args, reply, effects } = call;
  for (let index = firstKey; index < firstKey + keyCount; index++) {
    const entry = db.findForWrite(args, index, sortedSetType);
    if (entry === undefined) continue;
    const { expiry } = entry;
    const replyStart = reply.size;
    const poppedCount = Math.min(count, getSortedSetSize(entry));
    reply.array(shape === ReplyShape.Flat ? 3 : 2);
    reply.bulkArg(args, index);
    if (shape === ReplyShape.Pairs) reply.array(poppedCount);
    popMembers(call, entry, end, poppedCount, shape);
    effects.add(end.command).arg(args, index);
    if (shape === ReplyShape.Pairs) effects.integer(poppedCount);
    blocking?.recordPop(call, 'ZADD', replyStart, expiry);
    return true;
  }
  return false;
}

function definePop(end: SortedSetEnd): Command {
  return defineCommand({
    name: end.command,
    summary: `Removes the members with the ${end.adjective} scores and replies with them.`,
    syntax: 'key [count]',
    arity: -2,
    flags: ['write', 'fast'],
    acl,
    keys: [{ first: 1, last: 1, flags: POP_KEY_FLAGS }],
    run(call) {
      const { db, args, reply } = call;
      if (args.count > 3) throw SYNTAX_ERROR;
      const hasCount = args.count === 3;
      const count = hasCount ? args.getIntInRange(2, 0, Number.POSITIVE_INFINITY, NOT_POSITIVE) : 1;
      const entry = db.findForWrite(args, 1, sortedSetType);
      if (entry === undefined || count === 0) return reply.array(0);
      const poppedCount = Math.min(count, getSortedSetSize(entry));
      const shape = hasCount ? getReplyShape(reply, true) : ReplyShape.Flat;
      replyHeader(reply, poppedCount, shape);
      popMembers(call, entry, end, poppedCount, shape);
    },
  });
}

export function createPopCommands(blocking: Blocking): Command[] {
  function popOrBlock(call: Call, request: MultiPop<SortedSetEnd>, timeoutIndex: number, shape: ReplyShape): void {
    const timeoutMs = parseTimeoutSeconds(call, timeoutIndex);
    if (popFromFirstSet(call, request, shape, blocking)) return;
    const { firstKey, keyCount } = request;
    if (!blocking.block(call, { type: sortedSetType, firstKey, keyCount, timeoutMs })) call.reply.nullArray();
  }

  const defineBlockingPop = (end: SortedSetEnd) =>
    defineCommand({
      name: `B${end.command}`,
      summary: `Removes the member with the ${end.adjective} score from the first non-empty key, blocking until there is one.`,
      syntax: 'key [key ...] timeout',
      arity: -3,
      flags: ['write', 'blocking', 'fast'],
      acl,
      keys: [{ first: 1, last: -2, flags: POP_KEY_FLAGS }],
      run(call) {
        const { count } = call.args;
        popOrBlock(call, { firstKey: 1, keyCount: count - 2, end, count: 1 }, count - 1, ReplyShape.Flat);
      },
    });

  return [
    ...[MIN, MAX].flatMap((end) => [definePop(end), defineBlockingPop(end)]),
    defineCommand({
      name: 'ZMPOP',
      summary: 'Removes members from one end of the first non-empty sorted set.',
      syntax: MULTI_POP_SYNTAX,
      arity: -4,
      flags: ['write'],
      acl,
      keys: [{ countIndex: 1, flags: POP_KEY_FLAGS }],
      run(call) {
        if (!popFromFirstSet(call, parseMultiPop(call.args, 1, parseEnd), ReplyShape.Pairs)) call.reply.nullArray();
      },
    }),
    defineCommand({
      name: 'BZMPOP',
      summary: 'Like ZMPOP, but waits for one of the keys to exist.',
      syntax: `timeout ${MULTI_POP_SYNTAX}`,
      arity: -5,
      flags: ['write', 'blocking'],
      acl,
      keys: [{ countIndex: 2, flags: POP_KEY_FLAGS }],
      run: (call) => popOrBlock(call, parseMultiPop(call.args, 2, parseEnd), 1, ReplyShape.Pairs),
    }),
  ];
}
