/** Arithmetic on strings that represent numbers. The value stays text, so a GET of a counter converts nothing. */

import type { Call } from '../../../execution/call.ts';
import { type CommandSpec, defineCommand } from '../../../execution/command.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import { defineKeyEvent } from '../../../keyspace/events.ts';
import { Buf, copyBytes } from '../../../protocol/bytes.ts';
import { NOT_A_FLOAT, NOT_AN_INTEGER, ReplyError } from '../../../protocol/errors.ts';
import { addInt64, type Int64, MAX_INT64_CHARS, parseInt64, toInt64, writeInt64 } from '../../../protocol/numbers.ts';
import { LongDouble, SUM_TEXT, writeSum } from '../../shared/long-double.ts';
import { StringEncoding } from '../string.ts';
import { stringType } from '../type.ts';

const INCRBY_EVENT = defineKeyEvent('incrby', '$');
const INCRBYFLOAT_EVENT = defineKeyEvent('incrbyfloat', '$');
const OVERFLOW = new ReplyError('ERR increment or decrement would overflow');
const CANNOT_NEGATE = new ReplyError('ERR decrement would overflow');

const digits = Buf.allocate(MAX_INT64_CHARS);
const storedValue = new LongDouble();
const increment = new LongDouble();

/** Sets the key to the first `size` bytes of `text`, keeping its expiry time. */
function storeNumber({ db, args }: Call, old: Entry | undefined, text: Buf, size: number): Entry {
  const entry = old ?? db.putString(args, 1, undefined, size, undefined);
  if (entry.size !== size || entry.encoding !== StringEncoding.Plain) entry.convertEncoding(StringEncoding.Plain, size);
  copyBytes(text, 0, entry.buf, entry.start, size);
  return entry;
}

function incrementBy(call: Call, amount: Int64): void {
  const { db, args, reply } = call;
  const old = db.findForWrite(args, 1, stringType);
  const value = old === undefined ? 0 : parseInt64(old.buf, old.start, old.size);
  if (value === undefined) throw NOT_AN_INTEGER;
  const sum = addInt64(value, amount);
  if (sum === undefined) throw OVERFLOW;
  db.signalModified(storeNumber(call, old, digits, writeInt64(sum, digits, 0)), INCRBY_EVENT);
  reply.integer(sum);
}

const COUNTER = {
  flags: ['write', 'denyoom', 'fast'],
  acl: ['string'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'access', 'update'] }],
} satisfies Partial<CommandSpec>;

const incr = defineCommand({
  ...COUNTER,
  name: 'INCR',
  summary: 'Adds one to the integer in a key. A missing key counts as 0.',
  syntax: 'key',
  arity: 2,
  run: (call) => incrementBy(call, 1),
});

const decr = defineCommand({
  ...COUNTER,
  name: 'DECR',
  summary: 'Subtracts one from the integer in a key. A missing key counts as 0.',
  syntax: 'key',
  arity: 2,
  run: (call) => incrementBy(call, -1),
});

const incrby = defineCommand({
  ...COUNTER,
  name: 'INCRBY',
  summary: 'Adds to the integer in a key. A missing key counts as 0.',
  syntax: 'key increment',
  arity: 3,
  run: (call) => incrementBy(call, call.args.getInt64(2)),
});

const decrby = defineCommand({
  ...COUNTER,
  name: 'DECRBY',
  summary: 'Subtracts from the integer in a key. A missing key counts as 0.',
  syntax: 'key decrement',
  arity: 3,
  run(call) {
    const amount = call.args.getInt64(2);
    const negated = typeof amount === 'number' ? 0 - amount : toInt64(-amount);
    if (negated === undefined) throw CANNOT_NEGATE;
    incrementBy(call, negated);
  },
});

const incrbyfloat = defineCommand({
  ...COUNTER,
  name: 'INCRBYFLOAT',
  summary: 'Adds to the floating-point number in a key. A missing key counts as 0.',
  syntax: 'key increment',
  arity: 3,
  run(call) {
    const { db, args, reply, effects } = call;
    const old = db.findForWrite(args, 1, stringType);
    if (old === undefined) storedValue.setZero();
    else if (!storedValue.read(old.buf, old.start, old.size)) throw NOT_A_FLOAT;
    if (!increment.read(args.buf, args.getStart(2), args.getSize(2))) throw NOT_A_FLOAT;
    const size = writeSum(storedValue, increment);
    db.signalModified(storeNumber(call, old, SUM_TEXT, size), INCRBYFLOAT_EVENT);
    effects.add('SET').arg(args, 1).bytes(SUM_TEXT, 0, size).text('KEEPTTL');
    reply.bulk(SUM_TEXT, 0, size);
  },
});

export const counterCommands = [incr, decr, incrby, decrby, incrbyfloat];
