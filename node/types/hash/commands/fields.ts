/** The commands that set, read and remove named fields of a hash. */

import type { Call } from '../../../execution/call.ts';
import { defineCommand } from '../../../execution/command.ts';
import { defineKeyEvent } from '../../../keyspace/events.ts';
import { Buf } from '../../../protocol/bytes.ts';
import { createArityError, NOT_A_FLOAT, ReplyError } from '../../../protocol/errors.ts';
import { addInt64, type Int64, MAX_INT64_CHARS, parseInt64, writeInt64 } from '../../../protocol/numbers.ts';
import { LongDouble, SUM_TEXT, writeSum } from '../../shared/long-double.ts';
import { getFieldExpiry, getFieldValue, NO_FIELD, putField, reserveFields } from '../hash.ts';
import { getHashLimits } from '../type.ts';
import {
  fieldName,
  findFieldForWrite,
  findHash,
  findHashForWrite,
  findLiveField,
  findOrCreateHash,
  HDEL_EVENT,
  HSET_EVENT,
  removeNamedFields,
  replyValues,
  setFieldFromArg,
  writeValue,
} from './lookup.ts';

const HINCRBY_EVENT = defineKeyEvent('hincrby', 'h');
const HINCRBYFLOAT_EVENT = defineKeyEvent('hincrbyfloat', 'h');
const VALUE_NOT_AN_INTEGER = new ReplyError('ERR hash value is not an integer');
const VALUE_NOT_A_FLOAT = new ReplyError('ERR hash value is not a float');
const OVERFLOW = new ReplyError('ERR increment or decrement would overflow');
const INFINITE_INCREMENT = new ReplyError('ERR value is NaN or Infinity');

const digits = Buf.allocate(MAX_INT64_CHARS);
const storedValue = new LongDouble();
const increment = new LongDouble();

/** Returns the number of new fields. */
function setPairs(call: Call, commandName: string): number {
  const { args } = call;
  if (args.count & 1) throw createArityError(commandName);
  const hash = findOrCreateHash(call, 2, 2);
  const pairCount = (args.count >> 1) - 1;
  reserveFields(hash, getHashLimits(call.keyspace), pairCount);
  let addedCount = 0;
  for (let i = 2; i < args.count; i += 2) {
    const field = findFieldForWrite(call, hash, i);
    if (field === NO_FIELD) addedCount++;
    setFieldFromArg(call, hash, field, i + 1);
  }
  call.db.signalModified(hash, HSET_EVENT, pairCount);
  return addedCount;
}

const hset = defineCommand({
  name: 'HSET',
  summary: 'Sets fields of a hash, clearing their expiry times, and replies with the number that are new.',
  syntax: 'key field value [field value ...]',
  arity: -4,
  memberArgIndex: 2,
  flags: ['write', 'denyoom', 'fast'],
  acl: ['hash'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'update'] }],
  run: (call) => call.reply.integer(setPairs(call, 'hset')),
});

const hmset = defineCommand({
  ...hset.spec,
  name: 'HMSET',
  summary: 'Sets fields as HSET does, and replies with OK.',
  run(call) {
    setPairs(call, 'hmset');
    call.reply.ok();
  },
});

const hsetnx = defineCommand({
  name: 'HSETNX',
  summary: 'Sets a field of a hash unless it exists.',
  syntax: 'key field value',
  arity: 4,
  memberArgIndex: 2,
  flags: ['write', 'denyoom', 'fast'],
  acl: ['hash'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'insert'] }],
  run(call) {
    const hash = findOrCreateHash(call, 2, 2);
    if (findFieldForWrite(call, hash, 2) !== NO_FIELD) return call.reply.integer(0);
    setFieldFromArg(call, hash, NO_FIELD, 3);
    call.db.signalModified(hash, HSET_EVENT);
    call.reply.integer(1);
  },
});

const hget = defineCommand({
  name: 'HGET',
  summary: 'Replies with the value of a field.',
  syntax: 'key field',
  arity: 3,
  memberArgIndex: 2,
  flags: ['readonly', 'fast'],
  acl: ['hash'],
  keys: [{ first: 1, last: 1, flags: ['RO', 'access'] }],
  run(call) {
    const hash = findHash(call);
    writeValue(call.reply, hash, findLiveField(call, hash, 2));
  },
});

const hmget = defineCommand({
  ...hget.spec,
  name: 'HMGET',
  summary: 'Replies with the values of several fields.',
  syntax: 'key field [field ...]',
  arity: -3,
  run: (call) => replyValues(call, findHash(call), 2),
});

const hexists = defineCommand({
  name: 'HEXISTS',
  summary: 'Replies with 1 if a hash has the field, and 0 if not.',
  syntax: 'key field',
  arity: 3,
  memberArgIndex: 2,
  flags: ['readonly', 'fast'],
  acl: ['hash'],
  keys: [{ first: 1, last: 1, flags: ['RO'] }],
  run: (call) => call.reply.integer(findLiveField(call, findHash(call), 2) === NO_FIELD ? 0 : 1),
});

const hstrlen = defineCommand({
  ...hexists.spec,
  name: 'HSTRLEN',
  summary: "Replies with the length of a field's value.",
  run(call) {
    const hash = findHash(call);
    const field = findLiveField(call, hash, 2);
    call.reply.integer(hash === undefined || field === NO_FIELD ? 0 : getFieldValue(hash, field).size);
  },
});

const hdel = defineCommand({
  name: 'HDEL',
  summary: 'Removes fields from a hash and replies with the number removed.',
  syntax: 'key field [field ...]',
  arity: -3,
  memberArgIndex: 2,
  flags: ['write', 'fast'],
  acl: ['hash'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'delete'] }],
  run(call) {
    const hash = findHashForWrite(call, 2, 1);
    if (hash === undefined) return call.reply.integer(0);
    const removedCount = removeNamedFields(call, hash, 2);
    if (removedCount > 0) call.db.signalModified(hash, HDEL_EVENT, removedCount);
    call.reply.integer(removedCount);
  },
});

const hincrby = defineCommand({
  name: 'HINCRBY',
  summary: 'Adds an integer to a field, which starts at 0 and keeps its expiry time.',
  syntax: 'key field increment',
  arity: 4,
  memberArgIndex: 2,
  flags: ['write', 'denyoom', 'fast'],
  acl: ['hash'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'access', 'update'] }],
  run(call) {
    let sum: Int64 | undefined = call.args.getInt64(3);
    const hash = findOrCreateHash(call, 2, 2);
    const field = findFieldForWrite(call, hash, 2);
    if (field !== NO_FIELD) {
      const { buf, start, size } = getFieldValue(hash, field);
      const current = parseInt64(buf, start, size);
      if (current === undefined) throw VALUE_NOT_AN_INTEGER;
      sum = addInt64(current, sum);
      if (sum === undefined) throw OVERFLOW;
    }
    putField(
      hash,
      getHashLimits(call.keyspace),
      field,
      fieldName,
      digits,
      0,
      writeInt64(sum, digits, 0),
      getFieldExpiry(hash, field),
    );
    call.db.signalModified(hash, HINCRBY_EVENT);
    call.reply.integer(sum);
  },
});

const hincrbyfloat = defineCommand({
  ...hincrby.spec,
  name: 'HINCRBYFLOAT',
  summary: 'Adds a decimal number to a field, which starts at 0 and keeps its expiry time.',
  run(call) {
    const { args, effects } = call;
    if (!increment.read(args.buf, args.getStart(3), args.getSize(3))) throw NOT_A_FLOAT;
    if (increment.isInfinite) throw INFINITE_INCREMENT;
    const hash = findOrCreateHash(call, 2, 2);
    const field = findFieldForWrite(call, hash, 2);
    if (field === NO_FIELD) storedValue.setZero();
    else {
      const { buf, start, size } = getFieldValue(hash, field);
      if (!storedValue.read(buf, start, size)) throw VALUE_NOT_A_FLOAT;
    }
    const sumBytes = writeSum(storedValue, increment);
    const expiresAtMs = getFieldExpiry(hash, field);
    putField(hash, getHashLimits(call.keyspace), field, fieldName, SUM_TEXT, 0, sumBytes, expiresAtMs);
    if (expiresAtMs === undefined) effects.add('HSET').arg(args, 1);
    else effects.add('HSETEX').arg(args, 1).text('PXAT').integer(expiresAtMs).text('FIELDS').integer(1);
    effects.arg(args, 2).bytes(SUM_TEXT, 0, sumBytes);
    call.db.signalModified(hash, HINCRBYFLOAT_EVENT);
    call.reply.bulk(SUM_TEXT, 0, sumBytes);
  },
});

export const fieldCommands = [hset, hmset, hsetnx, hget, hmget, hexists, hstrlen, hdel, hincrby, hincrbyfloat];
