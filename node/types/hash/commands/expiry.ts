/** Commands that set, clear and report the expiry times of hash fields. */

import type { Call } from '../../../execution/call.ts';
import { type Command, defineCommand } from '../../../execution/command.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import { defineKeyEvent } from '../../../keyspace/events.ts';
import { SYNTAX_ERROR } from '../../../protocol/errors.ts';
import type { Int64 } from '../../../protocol/numbers.ts';
import type { RespWriter } from '../../../protocol/resp-writer.ts';
import {
  EX,
  EXAT,
  ExpiryCondition,
  meetsConditions,
  PX,
  PXAT,
  parseExpiryConditions,
  parseExpiryTime,
  shouldExpireImmediately,
  type TimeFormat,
  toTtlReply,
} from '../../shared/expiry.ts';
import { getFieldExpiry, NO_FIELD, removeField, setFieldExpiry } from '../hash.ts';
import { getHashLimits } from '../type.ts';
import { findFieldsKeyword, parseFieldCount } from './field-list.ts';
import { fieldName, findFieldForWrite, findHash, findHashForWrite, findLiveField } from './lookup.ts';

export const HEXPIRE_EVENT = defineKeyEvent('hexpire', 'h');
/** For fields that are given an expiry time in the past. A field that expires later has an event of the class `x`. */
export const HEXPIRED_EVENT = defineKeyEvent('hexpired', 'h');
const HPERSIST_EVENT = defineKeyEvent('hpersist', 'h');

/** The reply for each field. */
const enum Outcome {
  Missing = -2,
  NoExpiry = -1,
  ConditionFailed = 0,
  Changed = 1,
  Removed = 2,
}

/**
 * Sets or clears the expiry time of the fields from argument `first` on, where `conditions` hold. A time in the past
 * removes them. Signals and propagates the change, and writes each field's outcome to `outcomes`.
 */
export function updateFieldExpiries(
  call: Call,
  hash: Entry | undefined,
  first: number,
  expiresAtMs: Int64 | undefined,
  conditions: ExpiryCondition,
  outcomes?: RespWriter,
): void {
  const { keyspace, args, effects } = call;
  const shouldRemove = expiresAtMs !== undefined && shouldExpireImmediately(keyspace, expiresAtMs);
  const changedIndexes: number[] | undefined = effects.isActive ? [] : undefined;
  let changeCount = 0;
  outcomes?.array(args.count - first);
  for (let i = first; i < args.count; i++) {
    const outcome =
      hash === undefined ? Outcome.Missing : updateFieldExpiry(call, hash, i, expiresAtMs, conditions, shouldRemove);
    outcomes?.integer(outcome);
    if (outcome < Outcome.Changed) continue;
    changeCount++;
    changedIndexes?.push(i);
  }
  if (hash === undefined || changeCount === 0) return;
  if (shouldRemove) effects.add('HDEL').arg(args, 1);
  else if (expiresAtMs === undefined) effects.add('HPERSIST').arg(args, 1).text('FIELDS').integer(changeCount);
  else effects.add('HPEXPIREAT').arg(args, 1).integer(expiresAtMs).text('FIELDS').integer(changeCount);
  if (changedIndexes !== undefined) for (const index of changedIndexes) effects.arg(args, index);
  if (shouldRemove) keyspace.stats.expiredFields += changeCount;
  call.db.signalModified(
    hash,
    shouldRemove ? HEXPIRED_EVENT : expiresAtMs === undefined ? HPERSIST_EVENT : HEXPIRE_EVENT,
    changeCount,
  );
}

function updateFieldExpiry(
  call: Call,
  hash: Entry,
  index: number,
  expiresAtMs: Int64 | undefined,
  conditions: ExpiryCondition,
  shouldRemove: boolean,
): Outcome {
  const field = findFieldForWrite(call, hash, index);
  if (field === NO_FIELD) return Outcome.Missing;
  const currentMs = getFieldExpiry(hash, field);
  if (expiresAtMs === undefined) {
    if (currentMs === undefined) return Outcome.NoExpiry;
  } else if (!meetsConditions(conditions, currentMs, expiresAtMs)) return Outcome.ConditionFailed;
  if (shouldRemove) removeField(hash, field, fieldName);
  else setFieldExpiry(hash, getHashLimits(call.keyspace), field, fieldName, expiresAtMs);
  return shouldRemove ? Outcome.Removed : Outcome.Changed;
}

function defineExpire(commandName: string, format: TimeFormat, timeSyntax: string, timeDescription: string): Command {
  return defineCommand({
    name: commandName,
    summary: `Makes fields of a hash expire ${timeDescription}.`,
    syntax: `key ${timeSyntax} [NX | XX | GT | LT] FIELDS numfields field [field ...]`,
    arity: -6,
    memberArgIndex: -1,
    flags: ['write', 'fast'],
    acl: ['hash'],
    keys: [{ first: 1, last: 1, flags: ['RW', 'update'] }],
    run(call) {
      const { keyspace, args } = call;
      const keywordIndex = findFieldsKeyword(args, 3);
      const conditions = parseExpiryConditions(args, 3, keywordIndex);
      const first = parseFieldCount(args, keywordIndex);
      const expiresAtMs = parseExpiryTime(args, 2, format, keyspace.unit.nowMs, 0);
      updateFieldExpiries(call, findHashForWrite(call, first, 1), first, expiresAtMs, conditions, call.reply);
    },
  });
}

const hpersist = defineCommand({
  name: 'HPERSIST',
  summary: 'Clears the expiry times of fields.',
  syntax: 'key FIELDS numfields field [field ...]',
  arity: -5,
  memberArgIndex: -1,
  flags: ['write', 'fast'],
  acl: ['hash'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'update'] }],
  run(call) {
    const first = parseFieldCount(call.args, 2);
    updateFieldExpiries(call, findHashForWrite(call, first, 1), first, undefined, ExpiryCondition.None, call.reply);
  },
});

function defineTtlCommand(commandName: string, format: TimeFormat, description: string): Command {
  return defineCommand({
    name: commandName,
    summary: `Replies with ${description}: -1 for a field without an expiry time, -2 for a missing one.`,
    syntax: 'key FIELDS numfields field [field ...]',
    arity: -5,
    memberArgIndex: -1,
    flags: ['readonly', 'fast'],
    acl: ['hash'],
    keys: [{ first: 1, last: 1, flags: ['RO', 'access'] }],
    run(call) {
      const { keyspace, args, reply } = call;
      const first = parseFieldCount(args, 2, 1, SYNTAX_ERROR);
      const hash = findHash(call);
      reply.array(args.count - first);
      for (let i = first; i < args.count; i++) {
        const field = findLiveField(call, hash, i);
        const expiresAtMs = hash && getFieldExpiry(hash, field);
        if (expiresAtMs !== undefined) reply.integer(toTtlReply(format, expiresAtMs, keyspace.unit.nowMs));
        else reply.integer(field === NO_FIELD ? Outcome.Missing : Outcome.NoExpiry);
      }
    },
  });
}

export const expiryCommands = [
  defineExpire('HEXPIRE', EX, 'seconds', 'after some seconds'),
  defineExpire('HPEXPIRE', PX, 'milliseconds', 'after some milliseconds'),
  defineExpire('HEXPIREAT', EXAT, 'unix-time-seconds', 'at a Unix time in seconds'),
  defineExpire('HPEXPIREAT', PXAT, 'unix-time-milliseconds', 'at a Unix time in milliseconds'),
  hpersist,
  defineTtlCommand('HTTL', EX, 'the time to live of fields in seconds'),
  defineTtlCommand('HPTTL', PX, 'the time to live of fields in milliseconds'),
  defineTtlCommand('HEXPIRETIME', EXAT, 'the expiry times of fields in Unix seconds'),
  defineTtlCommand('HPEXPIRETIME', PXAT, 'the expiry times of fields in Unix milliseconds'),
];
