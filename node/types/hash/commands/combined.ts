/** HSETEX, HGETEX and HGETDEL, which set or read fields and change their lifetime atomically. */

import type { Call } from '../../../execution/call.ts';
import { defineCommand } from '../../../execution/command.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import type { Int64 } from '../../../protocol/numbers.ts';
import { ExpiryCondition, parseExpiryTime, shouldExpireImmediately, TIME_SYNTAX } from '../../shared/expiry.ts';
import { getFieldExpiry, NO_FIELD, reserveFields } from '../hash.ts';
import { getHashLimits, hashType } from '../type.ts';
import { HEXPIRE_EVENT, HEXPIRED_EVENT, updateFieldExpiries } from './expiry.ts';
import { FieldOptions, findFieldsKeyword, Option, parseFieldCount } from './field-list.ts';
import {
  findFieldForWrite,
  findHashForWrite,
  findLiveField,
  HDEL_EVENT,
  HSET_EVENT,
  removeExpiredFields,
  removeNamedFields,
  replyValues,
  setFieldFromArg,
  writeValue,
} from './lookup.ts';

const options = new FieldOptions();

/** Parses into `options`, and returns the index of the first field. */
function parseOptions({ args }: Call, isSetting: boolean): number {
  const keywordIndex = findFieldsKeyword(args, 2);
  options.parse(args, keywordIndex, isSetting);
  return parseFieldCount(args, keywordIndex, isSetting ? 2 : 1);
}

function parseOptionalExpiry({ keyspace, args }: Call): Int64 | undefined {
  return options.timeFormat && parseExpiryTime(args, options.timeIndex, options.timeFormat, keyspace.unit.nowMs, 0);
}

function areFieldConditionsMet(call: Call, hash: Entry | undefined, first: number): boolean {
  const mustExist = options.has(Option.Fxx);
  if (!mustExist && !options.has(Option.Fnx)) return true;
  for (let i = first; i < call.args.count; i += 2)
    if ((findLiveField(call, hash, i) !== NO_FIELD) !== mustExist) return false;
  return true;
}

function setFields(call: Call, hash: Entry, first: number, expiresAtMs: Int64 | undefined): void {
  const { db, args, effects, keyspace } = call;
  const pairCount = (args.count - first) >> 1;
  const keepsTtl = options.has(Option.KeepTtlOrPersist);
  reserveFields(hash, getHashLimits(keyspace), pairCount);
  for (let i = first; i < args.count; i += 2) {
    const field = findFieldForWrite(call, hash, i);
    setFieldFromArg(call, hash, field, i + 1, keepsTtl ? getFieldExpiry(hash, field) : expiresAtMs);
  }
  if (expiresAtMs !== undefined)
    effects
      .add('HSETEX')
      .arg(args, 1)
      .text('PXAT')
      .integer(expiresAtMs)
      .args(args, first - 2);
  else if (keepsTtl)
    effects
      .add('HSETEX')
      .arg(args, 1)
      .text('KEEPTTL')
      .args(args, first - 2);
  else effects.add('HSET').arg(args, 1).args(args, first);
  db.signalModified(hash, HSET_EVENT, pairCount);
  if (expiresAtMs !== undefined) db.notify(hash, HEXPIRE_EVENT);
}

/** Setting fields with an expiry time in the past removes them. Each step publishes its notification. */
function setExpiredFields(call: Call, hash: Entry, first: number): void {
  const { keyspace, db, args, effects } = call;
  const pairCount = (args.count - first) >> 1;
  for (let i = first; i < args.count; i += 2) setFieldFromArg(call, hash, findFieldForWrite(call, hash, i), i + 1);
  db.signalModified(hash, HSET_EVENT, 0);
  db.notify(hash, HEXPIRE_EVENT);
  removeNamedFields(call, hash, first, 2);
  keyspace.stats.expiredFields += pairCount;
  effects.add('HDEL').arg(args, 1);
  for (let i = first; i < args.count; i += 2) effects.arg(args, i);
  db.signalModified(hash, HEXPIRED_EVENT, pairCount);
}

const hsetex = defineCommand({
  name: 'HSETEX',
  summary: 'Sets fields of a hash and their expiry time, if the conditions hold for all of them.',
  syntax: `key [NX | XX] [FNX | FXX] [${TIME_SYNTAX} | KEEPTTL] FIELDS numfields field value [field value ...]`,
  arity: -6,
  memberArgIndex: -2,
  flags: ['write', 'denyoom', 'fast'],
  acl: ['hash'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'insert'] }],
  run(call) {
    const { keyspace, db, args, reply } = call;
    const first = parseOptions(call, true);
    const existingHash = findHashForWrite(call, first, 2);
    if (options.has(existingHash === undefined ? Option.Xx : Option.Nx)) return reply.integer(0);
    const expiresAtMs = parseOptionalExpiry(call);
    if (!areFieldConditionsMet(call, existingHash, first)) return reply.integer(0);
    const hash = existingHash ?? db.create(args, 1, hashType);
    if (expiresAtMs !== undefined && shouldExpireImmediately(keyspace, expiresAtMs))
      setExpiredFields(call, hash, first);
    else setFields(call, hash, first, expiresAtMs);
    reply.integer(1);
  },
});

/**
 * Replies as if each field were removed once read, so a repeated field is null. The caller removes the fields
 * afterwards, so that nothing is lost if the reply is too large.
 */
function replyValuesOnce(call: Call, hash: Entry | undefined, first: number): void {
  const { args, reply } = call;
  if (first === args.count - 1) return replyValues(call, hash, first);
  const repliedFields = new Set<number>();
  reply.array(args.count - first);
  for (let i = first; i < args.count; i++) {
    const field = findLiveField(call, hash, i);
    writeValue(reply, hash, repliedFields.has(field) ? NO_FIELD : field);
    repliedFields.add(field);
  }
}

const hgetex = defineCommand({
  name: 'HGETEX',
  summary: 'Replies with the values of fields, and sets or clears their expiry times.',
  syntax: `key [${TIME_SYNTAX} | PERSIST] FIELDS numfields field [field ...]`,
  arity: -5,
  memberArgIndex: -1,
  flags: ['write', 'fast'],
  acl: ['hash'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'access', 'update'] }],
  run(call) {
    const first = parseOptions(call, false);
    const hash = removeExpiredFields(call, call.db.findForReadWrite(call.args, 1, hashType), first, 1);
    const expiresAtMs = parseOptionalExpiry(call);
    if (expiresAtMs !== undefined && shouldExpireImmediately(call.keyspace, expiresAtMs))
      replyValuesOnce(call, hash, first);
    else replyValues(call, hash, first);
    if (expiresAtMs === undefined && !options.has(Option.KeepTtlOrPersist)) return;
    updateFieldExpiries(call, hash, first, expiresAtMs, ExpiryCondition.None);
  },
});

const hgetdel = defineCommand({
  name: 'HGETDEL',
  summary: 'Removes fields from a hash and replies with the values they held.',
  syntax: 'key FIELDS numfields field [field ...]',
  arity: -5,
  memberArgIndex: -1,
  flags: ['write', 'fast'],
  acl: ['hash'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'access', 'delete'] }],
  run(call) {
    const { db, args, effects } = call;
    const first = parseFieldCount(args, 2);
    const hash = findHashForWrite(call, first, 1);
    replyValuesOnce(call, hash, first);
    if (hash === undefined) return;
    const removedCount = removeNamedFields(call, hash, first);
    if (removedCount === 0) return;
    effects.add('HDEL').arg(args, 1).args(args, first);
    db.signalModified(hash, HDEL_EVENT, removedCount);
  },
});

export const combinedCommands = [hsetex, hgetex, hgetdel];
