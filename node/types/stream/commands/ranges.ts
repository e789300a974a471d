/** The non-blocking reads of a stream: XLEN, XRANGE and XREVRANGE. */

import type { Call } from '../../../execution/call.ts';
import { type CommandSpec, defineCommand } from '../../../execution/command.ts';
import { SYNTAX_ERROR } from '../../../protocol/errors.ts';
import { StreamId } from '../id.ts';
import { streamType } from '../type.ts';
import { NO_LIMIT, replyEntries, stream } from './common.ts';
import { parseEnd, parseStart } from './ids.ts';

const startId = new StreamId();
const endId = new StreamId();

const xlen = defineCommand({
  name: 'XLEN',
  summary: 'Replies with the number of entries in a stream.',
  syntax: 'key',
  arity: 2,
  flags: ['readonly', 'fast'],
  acl: ['stream'],
  keys: [{ first: 1, last: 1, flags: ['RO'] }],
  run({ db, args, reply }) {
    const entry = db.find(args, 1, streamType);
    reply.integer(entry === undefined ? 0 : stream.open(entry).length);
  },
});

function replyRange({ db, args, reply }: Call, isReversed: boolean): void {
  parseStart(args, isReversed ? 3 : 2, startId);
  parseEnd(args, isReversed ? 2 : 3, endId);
  let limit = NO_LIMIT;
  for (let index = 4; index < args.count; index += 2) {
    if (index + 1 === args.count || !args.is(index, 'COUNT')) throw SYNTAX_ERROR;
    limit = args.getInt(index + 1);
  }
  const entry = db.find(args, 1, streamType);
  if (entry === undefined) return reply.array(0);
  if (limit <= 0) return reply.nullArray();
  const { entries } = stream.open(entry);
  if (!isReversed) replyEntries(reply, startId.isMin ? entries.first() : entries.seek(startId), endId, limit, 1);
  else replyEntries(reply, endId.isMax ? entries.last() : entries.seekBack(endId), startId, limit, -1);
}

const RANGE = {
  arity: -4,
  flags: ['readonly'],
  isQuick: true,
  acl: ['stream'],
  keys: [{ first: 1, last: 1, flags: ['RO', 'access'] }],
} satisfies Partial<CommandSpec>;

const xrange = defineCommand({
  ...RANGE,
  name: 'XRANGE',
  summary: 'Replies with the stream entries between two ids, oldest first.',
  syntax: 'key start end [COUNT count]',
  run: (call) => replyRange(call, false),
});

const xrevrange = defineCommand({
  ...RANGE,
  name: 'XREVRANGE',
  summary: 'Replies with the stream entries between two ids, newest first.',
  syntax: 'key end start [COUNT count]',
  run: (call) => replyRange(call, true),
});

export const rangeCommands = [xlen, xrange, xrevrange];
