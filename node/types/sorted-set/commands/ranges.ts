/** Commands that read, count, copy or remove a range of a sorted set. */

import type { Call } from '../../../execution/call.ts';
import { defineCommand } from '../../../execution/command.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import { defineKeyEvent } from '../../../keyspace/events.ts';
import { ReplyError, SYNTAX_ERROR } from '../../../protocol/errors.ts';
import { SortedSetBuilder } from '../builder.ts';
import { SortedSetReader } from '../reader.ts';
import { getSortedSetSize, removeRanks } from '../sorted-set.ts';
import { getSortedSetLimits, sortedSetType } from '../type.ts';
import { acl, DELETES_FROM_KEY, getReplyShape, OVERWRITES_KEY, READS_KEY, replyMembers } from './common.ts';
import { RangeBy, SortedSetRange } from './range.ts';

const ZRANGESTORE_EVENT = defineKeyEvent('zrangestore', 'z');
const LIMIT_BY_RANK = new ReplyError(
  'ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX',
);
const SCORES_BY_LEX = new ReplyError('ERR syntax error, WITHSCORES not supported in combination with BYLEX');
const LIMIT = '[LIMIT offset count]';

const range = new SortedSetRange();
const reader = new SortedSetReader();
const builder = new SortedSetBuilder();
const options = { withScores: false };

/**
 * Parses `key start stop [options]` into `range` and `options`, and returns the set if it exists. The options may set
 * `fixedBy` and `fixedReverse` where those are undefined. A source at `keyIndex` 2 follows a destination, so it accepts
 * no WITHSCORES.
 */
function selectRange(
  { db, args }: Call,
  keyIndex: number,
  fixedBy?: RangeBy,
  fixedReverse?: boolean,
): Entry | undefined {
  let by = fixedBy;
  let reverse = fixedReverse;
  let offset = 0;
  let count = -1;
  options.withScores = false;
  for (let index = keyIndex + 3; index < args.count; index++) {
    if (keyIndex === 1 && args.is(index, 'WITHSCORES')) options.withScores = true;
    else if (index + 2 < args.count && args.is(index, 'LIMIT')) {
      offset = args.getInt(++index);
      count = args.getInt(++index);
    } else if (reverse === undefined && args.is(index, 'REV')) reverse = true;
    else if (by === undefined && args.is(index, 'BYSCORE')) by = RangeBy.Score;
    else if (by === undefined && args.is(index, 'BYLEX')) by = RangeBy.Lex;
    else throw SYNTAX_ERROR;
  }
  by ??= RangeBy.Rank;
  if (by === RangeBy.Rank && count !== -1) throw LIMIT_BY_RANK;
  if (by === RangeBy.Lex && options.withScores) throw SCORES_BY_LEX;
  range.parse(args, keyIndex + 1, by, reverse === true);

  const entry = db.find(args, keyIndex, sortedSetType);
  if (entry === undefined) return undefined;
  range.resolve(entry, offset, count);
  return entry;
}

function defineRangeRead(name: string, summary: string, syntax: string, by?: RangeBy, reverse?: boolean) {
  return defineCommand({
    name,
    summary,
    syntax,
    arity: -4,
    isQuick: true,
    flags: ['readonly'],
    acl,
    keys: [READS_KEY],
    run(call) {
      const { reply } = call;
      const value = selectRange(call, 1, by, reverse);
      if (value === undefined) return reply.array(0);
      reader.open(value, range.from, range.count, range.reverse);
      replyMembers(reply, reader, range.count, getReplyShape(reply, options.withScores));
    },
  });
}

function defineRangeCount(name: string, summary: string, by: RangeBy) {
  return defineCommand({
    name,
    summary,
    syntax: 'key min max',
    arity: 4,
    flags: ['readonly', 'fast'],
    acl,
    keys: [READS_KEY],
    run: (call) => call.reply.integer(selectRange(call, 1, by) === undefined ? 0 : range.count),
  });
}

function defineRangeRemoval(name: string, summary: string, by: RangeBy) {
  const event = defineKeyEvent(name.toLowerCase(), 'z');
  return defineCommand({
    name,
    summary,
    syntax: by === RangeBy.Rank ? 'key start stop' : 'key min max',
    arity: 4,
    flags: ['write'],
    acl,
    keys: [DELETES_FROM_KEY],
    run({ db, args, reply }) {
      range.parse(args, 2, by, false);
      const entry = db.findForWrite(args, 1, sortedSetType);
      if (entry === undefined) return reply.integer(0);
      range.resolve(entry);
      reply.integer(range.count);
      if (range.count === 0) return;
      removeRanks(entry, range.from, range.count);
      db.signalModified(entry, event, range.count);
    },
  });
}

export const rangeCommands = [
  defineRangeRead(
    'ZRANGE',
    'Lists the members between two positions, scores or names.',
    `key start stop [BYSCORE | BYLEX] [REV] ${LIMIT} [WITHSCORES]`,
  ),
  defineRangeRead(
    'ZREVRANGE',
    'Lists the members between two positions, counted from the highest score.',
    'key start stop [WITHSCORES]',
    RangeBy.Rank,
    true,
  ),
  defineRangeRead(
    'ZRANGEBYSCORE',
    'Lists the members between two scores, lowest first.',
    `key min max [WITHSCORES] ${LIMIT}`,
    RangeBy.Score,
    false,
  ),
  defineRangeRead(
    'ZREVRANGEBYSCORE',
    'Lists the members between two scores, highest first.',
    `key max min [WITHSCORES] ${LIMIT}`,
    RangeBy.Score,
    true,
  ),
  defineRangeRead(
    'ZRANGEBYLEX',
    'Lists the members between two names, where all scores are equal.',
    `key min max ${LIMIT}`,
    RangeBy.Lex,
    false,
  ),
  defineRangeRead(
    'ZREVRANGEBYLEX',
    'Lists the members between two names backwards, where all scores are equal.',
    `key max min ${LIMIT}`,
    RangeBy.Lex,
    true,
  ),
  defineRangeCount('ZCOUNT', 'Counts the members between two scores.', RangeBy.Score),
  defineRangeCount('ZLEXCOUNT', 'Counts the members between two names, where all scores are equal.', RangeBy.Lex),
  defineRangeRemoval('ZREMRANGEBYRANK', 'Removes the members between two positions.', RangeBy.Rank),
  defineRangeRemoval('ZREMRANGEBYSCORE', 'Removes the members between two scores.', RangeBy.Score),
  defineRangeRemoval(
    'ZREMRANGEBYLEX',
    'Removes the members between two names, where all scores are equal.',
    RangeBy.Lex,
  ),
  defineCommand({
    name: 'ZRANGESTORE',
    summary: 'Makes a sorted set of the members that ZRANGE would list.',
    syntax: `destination source start stop [BYSCORE | BYLEX] [REV] ${LIMIT}`,
    arity: -5,
    flags: ['write', 'denyoom'],
    acl,
    keys: [OVERWRITES_KEY, { first: 2, last: 2, flags: ['RO', 'access'] }],
    run(call) {
      const { db, args, reply, keyspace } = call;
      const source = selectRange(call, 2);
      if (source !== undefined) call.keyspace.checkCopyCapacity([source], range.count / getSortedSetSize(source));
      const destination = db.createDetachedEntry(args, 1, sortedSetType);
      reply.integer(source === undefined ? 0 : range.count);
      if (source !== undefined) {
        builder.begin(destination, getSortedSetLimits(keyspace), range.count);
        reader.open(source, range.from, range.count);
        while (reader.next())
          builder.add(destination, getSortedSetLimits(keyspace), reader.buf, reader.start, reader.size, reader.score);
        builder.finish(destination);
      }
      db.storeResult(destination, db.findForWrite(args, 1), ZRANGESTORE_EVENT);
    },
  }),
];
