/** ZRANDMEMBER and ZSCAN, which return members in no particular order. */

import { defineCommand } from '../../../execution/command.ts';
import type { Random } from '../../../platform/random.ts';
import { pickRandomIndex } from '../../../platform/random.ts';
import { formatDouble } from '../../../protocol/numbers.ts';
import type { RespWriter } from '../../../protocol/resp-writer.ts';
import type { Value } from '../../../structures/value.ts';
import { type Population, parseRandomCount, replyRandomMembers } from '../../shared/random-members.ts';
import { finishScan, parseCursor, parseScanOptions, replyEmptyScan, scanCollection } from '../../shared/scanning.ts';
import { SortedSetEncoding } from '../indexed.ts';
import { SortedSetReader } from '../reader.ts';
import { createRandomPicker, getSortedSetSize } from '../sorted-set.ts';
import { sortedSetType } from '../type.ts';
import { acl, READS_KEY, ReplyShape, replyMember } from './common.ts';

const unorderedRead = { flags: ['readonly'], acl, tips: ['nondeterministic_output'], keys: [READS_KEY] } as const;
const reader = new SortedSetReader();

function createPopulation(reply: RespWriter, value: Value, shape: ReplyShape, random: Random): Population {
  return {
    size: getSortedSetSize(value),
    forEach: (visit) => reader.forEachHandle(value, visit),
    random,
    pick: createRandomPicker(value, random),
    write: (handle) => replyMember(reply, reader.loadHandle(value, handle), shape),
  };
}

/** Formats as C's `%.17g`. Valkey uses that only in ZSCAN, for the scores of a large set. */
function formatSeventeenDigits(score: number): string {
  if (!Number.isFinite(score) || Number.isSafeInteger(score)) return formatDouble(score);
  const magnitude = Math.abs(score);
  const [digits, power] = (
    magnitude >= 1e-4 && magnitude < 1e17 ? score.toPrecision(17) : score.toExponential(16)
  ).split('e');
  const trimmed = digits.includes('.') ? digits.replace(/\.?0*$/, '') : digits;
  return power === undefined ? trimmed : `${trimmed}e${power[0]}${power.slice(1).padStart(2, '0')}`;
}

export const samplingCommands = [
  defineCommand({
    name: 'ZRANDMEMBER',
    summary: 'Replies with random members of a sorted set: distinct ones, or with repeats if the count is negative.',
    syntax: 'key [count [WITHSCORES]]',
    arity: -2,
    ...unorderedRead,
    run({ db, args, reply }) {
      const count = args.count > 2 ? parseRandomCount(args, 'WITHSCORES') : undefined;
      const value = db.find(args, 1, sortedSetType);
      if (count !== undefined) {
        const withScores = args.count === 4;
        const population =
          value && createPopulation(reply, value, withScores ? ReplyShape.Flat : ReplyShape.Members, db.random);
        return replyRandomMembers(reply, population, count, withScores);
      }
      if (value === undefined) return reply.null();
      reader.open(value, pickRandomIndex(db.random, getSortedSetSize(value)), 1).next();
      replyMember(reply, reader, ReplyShape.Members);
    },
  }),
  defineCommand({
    name: 'ZSCAN',
    summary: 'Replies with some members of a sorted set, their scores, and the cursor for the next ones.',
    syntax: 'key cursor [MATCH pattern] [COUNT count] [NOSCORES]',
    arity: -3,
    ...unorderedRead,
    run({ db, args, reply }) {
      const cursor = parseCursor(args, 2);
      const value = db.find(args, 1, sortedSetType);
      if (value === undefined) return replyEmptyScan(reply);
      const { count, pattern, withValues } = parseScanOptions(args, 3, 'NOSCORES');
      const format = value.encoding === SortedSetEncoding.Packed ? formatDouble : formatSeventeenDigits;
      const replyStart = reply.size;
      let visitedCount = 0;
      let writtenCount = 0;
      const visit = ({ buf, start, size, score }: SortedSetReader) => {
        visitedCount++;
        if (pattern !== undefined && !pattern.matches(buf, start, size)) return;
        reply.bulk(buf, start, size);
        if (withValues) reply.bulkText(format(score));
        writtenCount += withValues ? 2 : 1;
      };
      const scanFrom = (from: number, limit: number) => reader.scan(value, from, limit, visit);
      finishScan(
        reply,
        replyStart,
        scanCollection(cursor, count, scanFrom, () => visitedCount),
        writtenCount,
      );
    },
  }),
];
