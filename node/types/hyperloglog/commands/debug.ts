/** PFDEBUG and PFSELFTEST. */

import type { Call } from '../../../execution/call.ts';
import { type Command, defineCommand } from '../../../execution/command.ts';
import type { Setting } from '../../../execution/settings/config.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import { Buf } from '../../../protocol/bytes.ts';
import { ReplyError } from '../../../protocol/errors.ts';
import { stringType } from '../../string/type.ts';
import { getDenseRank } from '../dense.ts';
import { addToHll, convertToDense, countHll, createHll, isCorrupt, isDense } from '../hyperloglog.ts';
import { Hll } from '../registers.ts';
import { describeRuns } from '../sparse.ts';
import { CORRUPT, checkHll, RECODED_EVENT } from './common.ts';

const MISSING = new ReplyError('ERR The specified key does not exist');
const NOT_SPARSE = new ReplyError('ERR HLL encoding is not sparse');
const NOT_ON_OR_OFF = new ReplyError('ERR Argument must be ON or OFF');

const SELF_TEST_ELEMENTS = 100_000;
/** Five standard errors. */
const SELF_TEST_TOLERANCE = (5 * 1.04) / Math.sqrt(Hll.Registers);

/** Returns true if the value was sparse. */
function convertAndSignal({ db }: Call, entry: Entry): boolean {
  if (isDense(entry)) return false;
  if (!convertToDense(entry)) throw CORRUPT;
  db.signalModified(entry, RECODED_EVENT);
  return true;
}

function replyRegisters(call: Call, entry: Entry): void {
  convertAndSignal(call, entry);
  call.reply.array(Hll.Registers);
  for (let index = 0; index < Hll.Registers; index++) {
    call.reply.integer(getDenseRank(entry.buf.view, entry.start + Hll.HeaderBytes, index));
  }
}

const pfdebug = defineCommand({
  name: 'PFDEBUG',
  summary: 'Shows the encoding, runs or registers of a HyperLogLog, or makes it dense.',
  syntax: '(ENCODING | DECODE | GETREG | TODENSE) key',
  arity: 3,
  flags: ['write', 'denyoom', 'admin'],
  acl: ['hyperloglog'],
  keys: [{ first: 2, last: 2, flags: ['RW', 'access'] }],
  run(call) {
    const { db, args, reply } = call;
    if (args.is(1, 'SIMD')) {
      if (!args.is(2, 'ON') && !args.is(2, 'OFF')) throw NOT_ON_OR_OFF;
      // Valkey's reply on a processor without vector instructions.
      return reply.status('disabled');
    }
    const entry = checkHll(db.findForWrite(args, 2, stringType));
    if (entry === undefined) throw MISSING;
    switch (args.getKeyword(1)) {
      case 'ENCODING':
        return reply.status(isDense(entry) ? 'dense' : 'sparse');
      case 'DECODE':
        if (isDense(entry)) throw NOT_SPARSE;
        if (isCorrupt(entry)) throw CORRUPT;
        return reply.bulkText(describeRuns(entry));
      case 'GETREG':
        return replyRegisters(call, entry);
      case 'TODENSE':
        return reply.integer(Number(convertAndSignal(call, entry)));
      default:
        throw new ReplyError(`ERR Unknown PFDEBUG subcommand '${args.getExcerpt(1)}'`);
    }
  },
});

/**
 * Adds the same elements to two empty strings, one dense from the start, and compares their counts at every power of
 * ten.
 */
function compareEncodings(dense: Entry, initiallySparse: Entry, maxSparseBytes: number): void {
  const element = Buf.allocate(8);
  createHll(dense);
  createHll(initiallySparse);
  convertToDense(dense);
  for (let addedCount = 1, checkpoint = 1; addedCount <= SELF_TEST_ELEMENTS; addedCount++) {
    element.view.setFloat64(0, addedCount);
    addToHll(dense, maxSparseBytes, element, 0, element.size);
    addToHll(initiallySparse, maxSparseBytes, element, 0, element.size);
    if (addedCount < checkpoint) continue;
    checkpoint *= 10;
    const count = countHll(dense);
    if (count !== countHll(initiallySparse))
      throw new ReplyError(`TESTFAILED the encodings disagree at ${addedCount} elements`);
    if (Math.abs(Number(count) - addedCount) > Math.ceil(addedCount * SELF_TEST_TOLERANCE)) {
      throw new ReplyError(`TESTFAILED ${addedCount} elements were counted as ${count}`);
    }
  }
}

export function createDebugCommands(maxSparseBytes: Setting<number>): Command[] {
  const pfselftest = defineCommand({
    name: 'PFSELFTEST',
    summary: 'Checks that both encodings of a HyperLogLog agree, and count within their error.',
    arity: 1,
    flags: ['admin'],
    acl: ['hyperloglog'],
    run({ db, args, keyspace, reply }) {
      const dense = db.createDetachedEntry(args, 0, stringType);
      const initiallySparse = db.createDetachedEntry(args, 0, stringType);
      try {
        compareEncodings(dense, initiallySparse, maxSparseBytes.value);
      } finally {
        keyspace.release(dense);
        keyspace.release(initiallySparse);
      }
      reply.ok();
    },
  });

  return [pfdebug, pfselftest];
}
