/** Commands that replace the value of one string key. */

import type { Call } from '../../../execution/call.ts';
import { type Command, defineCommand } from '../../../execution/command.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import { defineKeyEvent, EXPIRE_EVENT } from '../../../keyspace/events.ts';
import { WRONG_TYPE } from '../../../protocol/errors.ts';
import type { Int64 } from '../../../protocol/numbers.ts';
import { EX, PX, parseExpiryTime, shouldExpireImmediately, TIME_SYNTAX, type TimeFormat } from '../../shared/expiry.ts';
import { expireImmediately } from '../../shared/key-expiry.ts';
import { stringType } from '../type.ts';
import { replyString } from './get.ts';
import { Option, StringOptions } from './options.ts';

export const SET_EVENT = defineKeyEvent('set', '$');

/** Writes a key and propagates a SET without conditions or relative times, which every server applies identically. */
export function setAndPropagate(
  { db, args, effects }: Call,
  keyIndex: number,
  valueIndex: number,
  old: Entry | undefined,
  expiresAtMs: Int64 | undefined,
  keepsTtl: boolean,
): Entry {
  const entry = db.setString(args, keyIndex, old, valueIndex, keepsTtl ? old?.expiry : expiresAtMs);
  db.signalModified(entry, SET_EVENT);
  if (expiresAtMs !== undefined) db.notify(entry, EXPIRE_EVENT);
  effects.add('SET').arg(args, keyIndex).arg(args, valueIndex);
  if (expiresAtMs !== undefined) effects.text('PXAT').integer(expiresAtMs);
  else if (keepsTtl) effects.text('KEEPTTL');
  return entry;
}

const options = new StringOptions(Option.Conditions | Option.Get | Option.KeepTtl);

function setWithOptions(call: Call): void {
  const { db, args, reply, keyspace } = call;
  options.parse(args, 3);
  const expiresAtMs = options.getExpiryTime(args, keyspace.unit.nowMs);
  const returnsOldValue = options.has(Option.Get);
  const old = returnsOldValue ? db.findForReadWrite(args, 1, stringType) : db.findForWrite(args, 1);
  const isConditionMet = meetsCondition(call, old);
  if (returnsOldValue) replyString(reply, old);
  else if (isConditionMet) reply.ok();
  else reply.null();
  if (!isConditionMet) return;
  if (expiresAtMs === undefined || !shouldExpireImmediately(keyspace, expiresAtMs)) {
    setAndPropagate(call, 1, 2, old, expiresAtMs, options.has(Option.KeepTtl));
  } else if (old !== undefined) expireImmediately(call, old);
}

function meetsCondition({ args }: Call, old: Entry | undefined): boolean {
  if (old === undefined) return !options.has(Option.Xx | Option.IfEq);
  if (!options.has(Option.IfEq)) return !options.has(Option.Nx);
  if (!old.isString) throw WRONG_TYPE;
  return args.equals(options.comparisonIndex, old.buf, old.start, old.size);
}

const set = defineCommand({
  name: 'SET',
  summary: 'Sets a key to a string, replacing any value.',
  syntax: `key value [NX | XX | IFEQ comparison-value] [GET] [${TIME_SYNTAX} | KEEPTTL]`,
  arity: -3,
  flags: ['write', 'denyoom'],
  isQuick: true,
  acl: ['string'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'access', 'update', 'variable_flags'] }],
  keyFlags(args) {
    for (let i = 3; i < args.count; i++) if (args.is(i, 'GET')) return ['RW', 'access', 'update'];
    return ['OW', 'update'];
  },
  run(call) {
    const { db, args, reply } = call;
    if (args.count > 3) return setWithOptions(call);
    db.signalModified(db.setString(args, 1, db.findForWrite(args, 1), 2, undefined), SET_EVENT);
    reply.ok();
  },
});

const setnx = defineCommand({
  name: 'SETNX',
  summary: 'Creates a string key unless the key exists.',
  syntax: 'key value',
  arity: 3,
  flags: ['write', 'denyoom', 'fast'],
  acl: ['string'],
  keys: [{ first: 1, last: 1, flags: ['OW', 'insert'] }],
  run({ db, args, reply }) {
    if (db.findForWrite(args, 1) !== undefined) return reply.integer(0);
    db.signalModified(db.setString(args, 1, undefined, 2, undefined), SET_EVENT);
    reply.integer(1);
  },
});

function defineSetWithTtl(name: string, format: TimeFormat, unit: string): Command {
  return defineCommand({
    name,
    summary: `Sets a key to a string that expires after a number of ${unit}.`,
    syntax: `key ${unit} value`,
    arity: 4,
    flags: ['write', 'denyoom'],
    isQuick: true,
    acl: ['string'],
    keys: [{ first: 1, last: 1, flags: ['OW', 'update'] }],
    run(call) {
      const { db, args, reply, keyspace } = call;
      const expiresAtMs = parseExpiryTime(args, 2, format, keyspace.unit.nowMs, 1);
      setAndPropagate(call, 1, 3, db.findForWrite(args, 1), expiresAtMs, false);
      reply.ok();
    },
  });
}

const getset = defineCommand({
  name: 'GETSET',
  summary: 'Replaces the value of a string key and replies with the old one.',
  syntax: 'key value',
  arity: 3,
  flags: ['write', 'denyoom', 'fast'],
  acl: ['string'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'access', 'update'] }],
  run(call) {
    const old = call.db.findForReadWrite(call.args, 1, stringType);
    replyString(call.reply, old);
    setAndPropagate(call, 1, 2, old, undefined, false);
  },
});

export const setCommands = [
  set,
  setnx,
  defineSetWithTtl('SETEX', EX, 'seconds'),
  defineSetWithTtl('PSETEX', PX, 'milliseconds'),
  getset,
];
