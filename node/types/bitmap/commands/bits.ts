/** Commands that read or write one bit, and that search or count a range of bits. */

import { type CommandSpec, defineCommand } from '../../../execution/command.ts';
import type { Args } from '../../../protocol/args.ts';
import { ReplyError, SYNTAX_ERROR } from '../../../protocol/errors.ts';
import { getMaxStringBytes } from '../../string/size-limit.ts';
import { stringType } from '../../string/type.ts';
import { countSetBitsInRange, findBit, flipBit, getBit } from '../bits.ts';
import { BAD_POSITION, growToFit, SETBIT_EVENT, toBitPosition } from './common.ts';

const BAD_BIT = new ReplyError('ERR bit is not an integer or out of range');
const BAD_BITPOS_BIT = new ReplyError('ERR The bit argument must be 1 or 0.');

const READS_BITS: Pick<CommandSpec, 'acl' | 'keys'> = {
  acl: ['bitmap'],
  keys: [{ first: 1, last: 1, flags: ['RO', 'access'] }],
};

/** The optional `start [end [BYTE | BIT]]` that ends a command. */
class BitRange {
  hasEnd = false;
  /** True if the start is negative and greater than the end. */
  isBackwards = false;
  /** Inclusive bit positions, valid once `resolve` has returned true. */
  first = 0;
  last = 0;
  private start = 0;
  private end = 0;
  private unitBits = 8;

  parse(args: Args, index: number): void {
    const argCount = args.count - index;
    if (argCount > 3) throw SYNTAX_ERROR;
    const start = argCount > 0 ? args.getInt64(index) : 0;
    this.unitBits = argCount === 3 && args.is(index + 2, 'BIT') ? 1 : 8;
    if (argCount === 3 && this.unitBits === 8 && !args.is(index + 2, 'BYTE')) throw SYNTAX_ERROR;
    this.hasEnd = argCount > 1;
    const end = this.hasEnd ? args.getInt64(index + 1) : -1;
    this.isBackwards = start < 0 && start > end;
    this.start = Number(start);
    this.end = Number(end);
  }

  resolve(sizeBytes: number): boolean {
    const { start, end, unitBits } = this;
    const unitCount = (sizeBytes * 8) / unitBits;
    this.first = (start < 0 ? Math.max(unitCount + start, 0) : start) * unitBits;
    this.last = Math.min((end < 0 ? Math.max(unitCount + end, 0) : end) + 1, unitCount) * unitBits - 1;
    return this.first <= this.last;
  }
}

const range = new BitRange();

const setbit = defineCommand({
  name: 'SETBIT',
  summary: 'Sets or clears one bit of a string, padding it with zeros if needed, and replies with the old bit.',
  syntax: 'key offset value',
  arity: 4,
  flags: ['write', 'denyoom'],
  isQuick: true,
  acl: ['bitmap'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'access', 'update'] }],
  run(call) {
    const { db, args, reply, keyspace } = call;
    const position = toBitPosition(getMaxStringBytes(keyspace), args.getInt64(2, BAD_POSITION));
    const bit = args.getIntInRange(3, 0, 1, BAD_BIT);
    const old = db.findForWrite(args, 1, stringType);
    const oldSize = old?.size ?? 0;
    const entry = growToFit(call, old, position + 1);
    const oldBit = getBit(entry, position);
    if (oldBit !== bit) flipBit(entry, position);
    if (oldBit !== bit || entry.size > oldSize) db.signalModified(entry, SETBIT_EVENT);
    reply.integer(oldBit);
  },
});

const getbit = defineCommand({
  name: 'GETBIT',
  summary: 'Replies with one bit of a string: 0 past its end.',
  syntax: 'key offset',
  arity: 3,
  flags: ['readonly', 'fast'],
  ...READS_BITS,
  run({ db, args, reply, keyspace }) {
    const position = toBitPosition(getMaxStringBytes(keyspace), args.getInt64(2, BAD_POSITION));
    const entry = db.find(args, 1, stringType);
    reply.integer(entry === undefined ? 0 : getBit(entry, position));
  },
});

const bitcount = defineCommand({
  name: 'BITCOUNT',
  summary: 'Counts the set bits of a string, or of a range of it.',
  syntax: 'key [start [end [BYTE | BIT]]]',
  arity: -2,
  flags: ['readonly'],
  ...READS_BITS,
  run({ db, args, reply }) {
    range.parse(args, 2);
    const entry = db.find(args, 1, stringType);
    if (entry === undefined || range.isBackwards || !range.resolve(entry.size)) return reply.integer(0);
    reply.integer(countSetBitsInRange(entry, range.first, range.last));
  },
});

const bitpos = defineCommand({
  name: 'BITPOS',
  summary: 'Finds the first set or clear bit of a string, or of a range of it.',
  syntax: 'key bit [start [end [BYTE | BIT]]]',
  arity: -3,
  flags: ['readonly'],
  ...READS_BITS,
  run({ db, args, reply }) {
    const bit = args.getInt(2);
    if (bit !== 0 && bit !== 1) throw BAD_BITPOS_BIT;
    range.parse(args, 3);
    const entry = db.find(args, 1, stringType);
    if (entry === undefined) return reply.integer(bit === 1 ? -1 : 0);
    if (!range.resolve(entry.size)) return reply.integer(-1);
    const position = findBit(entry, bit, range.first, range.last);
    // A range without an end includes the implicit zeros after the string.
    reply.integer(position < 0 && bit === 0 && !range.hasEnd ? range.last + 1 : position);
  },
});

export const bitCommands = [setbit, getbit, bitcount, bitpos];
