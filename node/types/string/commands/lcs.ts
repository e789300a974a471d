/** LCS: the longest common subsequence of two strings. */

import { defineCommand } from '../../../execution/command.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import { EMPTY_BUF } from '../../../protocol/bytes.ts';
import { ReplyError, SYNTAX_ERROR } from '../../../protocol/errors.ts';
import type { RespWriter } from '../../../protocol/resp-writer.ts';
import { type CommonRun, findCommonRuns } from '../common-subsequence.ts';
import { getMaxStringBytes } from '../size-limit.ts';

const NOT_STRINGS = new ReplyError('ERR The specified keys must contain string values');
const LEN_WITH_IDX = new ReplyError('ERR If you want both the length and indexes, please just use IDX.');
const TOO_LARGE = new ReplyError('ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len');
/** The size of a table cell in Valkey. A cell here is one bit, but the same limit also bounds the time. */
const BYTES_PER_CELL = 4;

export const lcs = defineCommand({
  name: 'LCS',
  summary: 'Finds a longest common subsequence of two strings.',
  syntax: 'key1 key2 [LEN] [IDX] [MINMATCHLEN min-match-len] [WITHMATCHLEN]',
  arity: -3,
  flags: ['readonly'],
  acl: ['string'],
  keys: [{ first: 1, last: 2, flags: ['RO', 'access'] }],
  run({ db, args, reply, keyspace }) {
    const [a, b] = [db.find(args, 1), db.find(args, 2)].map(getStringBytes);
    let returnsLength = false;
    let returnsRuns = false;
    let withSizes = false;
    let minSize = 0;
    for (let index = 3; index < args.count; index++) {
      if (args.is(index, 'LEN')) returnsLength = true;
      else if (args.is(index, 'IDX')) returnsRuns = true;
      else if (args.is(index, 'WITHMATCHLEN')) withSizes = true;
      else if (args.is(index, 'MINMATCHLEN') && index + 1 < args.count) minSize = args.getInt(++index);
      else throw SYNTAX_ERROR;
    }
    if (returnsLength && returnsRuns) throw LEN_WITH_IDX;
    if ((a.length + 1) * (b.length + 1) * BYTES_PER_CELL > getMaxStringBytes(keyspace)) throw TOO_LARGE;

    const runs = findCommonRuns(a, b);
    const length = runs.reduce((sum, run) => sum + run.size, 0);
    if (returnsLength) return reply.integer(length);
    if (returnsRuns)
      return replyRuns(
        reply,
        runs.filter((run) => run.size >= minSize),
        withSizes,
        length,
      );
    let end = reply.reserveBulk(length) + length;
    for (const { aStart, size } of runs) {
      end -= size;
      a.copy(reply.buf.bytes, end, aStart, aStart + size);
    }
  },
});

function getStringBytes(entry: Entry | undefined): Buffer {
  if (entry === undefined) return EMPTY_BUF.bytes;
  if (!entry.isString) throw NOT_STRINGS;
  return entry.buf.bytes.subarray(entry.start, entry.start + entry.size);
}

function replyRuns(reply: RespWriter, runs: CommonRun[], withSizes: boolean, length: number): void {
  reply.map(2);
  reply.bulkText('matches');
  reply.array(runs.length);
  for (const { aStart, bStart, size } of runs) {
    reply.array(withSizes ? 3 : 2);
    for (const start of [aStart, bStart]) {
      reply.array(2);
      reply.integer(start);
      reply.integer(start + size - 1);
    }
    if (withSizes) reply.integer(size);
  }
  reply.bulkText('len');
  reply.integer(length);
}
