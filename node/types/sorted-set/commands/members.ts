/** Commands on single members of a sorted set, and on its size. */

import type { Call } from '../../../execution/call.ts';
import { defineCommand } from '../../../execution/command.ts';
import { defineKeyEvent } from '../../../keyspace/events.ts';
import { createArityError, SYNTAX_ERROR } from '../../../protocol/errors.ts';
import type { Value } from '../../../structures/value.ts';
import { getSortedSetSize } from '../sorted-set.ts';
import { sortedSetType } from '../type.ts';
import { acl, DELETES_FROM_KEY, finder, findMember, READS_KEY } from './common.ts';

export const ZREM_EVENT = defineKeyEvent('zrem', 'z');
const FAST_READ = { flags: ['readonly', 'fast'], acl, keys: [READS_KEY] } as const;

function replyScore({ args, reply }: Call, value: Value | undefined, index: number): void {
  if (value !== undefined && findMember(value, args, index)) reply.double(finder.score);
  else reply.null();
}

function defineRankCommand(name: string, summary: string, reverse: boolean) {
  return defineCommand({
    name,
    summary,
    syntax: 'key member [WITHSCORE]',
    arity: -3,
    ...FAST_READ,
    memberArgIndex: 2,
    run({ db, args, reply }) {
      if (args.count > 4) throw createArityError(name.toLowerCase());
      const withScore = args.count === 4;
      if (withScore && !args.is(3, 'WITHSCORE')) throw SYNTAX_ERROR;
      const entry = db.find(args, 1, sortedSetType);
      if (entry === undefined || !findMember(entry, args, 2)) return withScore ? reply.nullArray() : reply.null();
      const rank = finder.getRank(entry);
      if (withScore) reply.array(2);
      reply.integer(reverse ? getSortedSetSize(entry) - 1 - rank : rank);
      if (withScore) reply.double(finder.score);
    },
  });
}

export const memberCommands = [
  defineCommand({
    name: 'ZCARD',
    summary: 'Counts the members of a sorted set.',
    syntax: 'key',
    arity: 2,
    ...FAST_READ,
    keys: [{ first: 1, last: 1, flags: ['RO'] }],
    run({ db, args, reply }) {
      const entry = db.find(args, 1, sortedSetType);
      reply.integer(entry === undefined ? 0 : getSortedSetSize(entry));
    },
  }),
  defineCommand({
    name: 'ZSCORE',
    summary: "Replies with a member's score.",
    syntax: 'key member',
    arity: 3,
    ...FAST_READ,
    memberArgIndex: 2,
    run: (call) => replyScore(call, call.db.find(call.args, 1, sortedSetType), 2),
  }),
  defineCommand({
    name: 'ZMSCORE',
    summary: 'Replies with the scores of several members.',
    syntax: 'key member [member ...]',
    arity: -3,
    ...FAST_READ,
    memberArgIndex: 2,
    run(call) {
      const { db, args, reply } = call;
      const entry = db.find(args, 1, sortedSetType);
      reply.array(args.count - 2);
      for (let index = 2; index < args.count; index++) replyScore(call, entry, index);
    },
  }),
  defineRankCommand('ZRANK', "Replies with a member's position, counted from the lowest score.", false),
  defineRankCommand('ZREVRANK', "Replies with a member's position, counted from the highest score.", true),
  defineCommand({
    name: 'ZREM',
    summary: 'Removes members from a sorted set.',
    syntax: 'key member [member ...]',
    arity: -3,
    flags: ['write', 'fast'],
    acl,
    keys: [DELETES_FROM_KEY],
    memberArgIndex: 2,
    run({ db, args, reply }) {
      const entry = db.findForWrite(args, 1, sortedSetType);
      if (entry === undefined) return reply.integer(0);
      let removedCount = 0;
      for (let index = 2; index < args.count; index++) {
        if (!findMember(entry, args, index)) continue;
        finder.remove(entry);
        removedCount++;
      }
      if (removedCount > 0) db.signalModified(entry, ZREM_EVENT, removedCount);
      reply.integer(removedCount);
    },
  }),
];
