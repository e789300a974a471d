/** COMMANDLOG, and SLOWLOG, which shows the same log as its type `slow`. */

import { BROADCAST_TIPS, type Command, type CommandFlag, defineCommand } from '../execution/command.ts';
import type { Args } from '../protocol/args.ts';
import { createSubcommandError, ReplyError } from '../protocol/errors.ts';
import type { CommandLog } from './command-log.ts';

export type CommandLogs = Record<'slow' | 'large-request' | 'large-reply', CommandLog>;

const flags: CommandFlag[] = ['admin', 'loading', 'stale'];
const GET = { name: 'GET', flags, tips: ['request_policy:all_nodes', 'nondeterministic_output'] };
const LEN = {
  name: 'LEN',
  summary: 'Counts the entries.',
  flags,
  tips: ['request_policy:all_nodes', 'response_policy:agg_sum', 'nondeterministic_output'],
};
const RESET = {
  name: 'RESET',
  summary: 'Removes all entries.',
  flags,
  tips: BROADCAST_TIPS,
};
const TYPES = 'SLOW | LARGE-REQUEST | LARGE-REPLY';
const INVALID_COUNT = new ReplyError('ERR count should be greater than or equal to -1');
const DEFAULT_COUNT = 10;

function parseCount(args: Args): number {
  const count = args.getInt(2, INVALID_COUNT);
  if (count < -1) throw INVALID_COUNT;
  return count === -1 ? Number.POSITIVE_INFINITY : count;
}

export function createLogCommands(logs: CommandLogs): Command[] {
  const selectLog = (args: Args): CommandLog => {
    const type = args.getKeyword(args.count - 1).toLowerCase();
    if (Object.hasOwn(logs, type)) return logs[type as keyof CommandLogs];
    throw new ReplyError('ERR type should be one of the following: slow, large-request, large-reply');
  };
  return [
    defineCommand({
      name: 'SLOWLOG',
      summary: 'Reports slow commands.',
      arity: -2,
      subcommands: [
        {
          ...GET,
          summary: 'Lists the latest entries: ten by default, and all for -1.',
          syntax: '[count]',
          arity: -2,
          run({ args, reply }) {
            if (args.count > 3) throw createSubcommandError('SLOWLOG', args.getExcerpt(1));
            logs.slow.writeEntries(reply, args.count === 3 ? parseCount(args) : DEFAULT_COUNT);
          },
        },
        { ...LEN, arity: 2, run: ({ reply }) => reply.integer(logs.slow.length) },
        {
          ...RESET,
          arity: 2,
          run({ reply }) {
            logs.slow.clear();
            reply.ok();
          },
        },
      ],
    }),
    defineCommand({
      name: 'COMMANDLOG',
      summary: 'Reports the commands that were slow, or had a large request or reply.',
      arity: -2,
      subcommands: [
        {
          ...GET,
          summary: 'Lists the latest entries of a log, all for -1.',
          syntax: `count ${TYPES}`,
          arity: 4,
          run({ args, reply }) {
            const count = parseCount(args);
            selectLog(args).writeEntries(reply, count);
          },
        },
        { ...LEN, syntax: TYPES, arity: 3, run: ({ args, reply }) => reply.integer(selectLog(args).length) },
        {
          ...RESET,
          syntax: TYPES,
          arity: 3,
          run({ args, reply }) {
            selectLog(args).clear();
            reply.ok();
          },
        },
      ],
    }),
  ];
}
