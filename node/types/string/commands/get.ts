/** Commands that read a string, and may delete it or change its expiry time atomically. */

import { defineCommand } from '../../../execution/command.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import { SYNTAX_ERROR } from '../../../protocol/errors.ts';
import type { RespWriter } from '../../../protocol/resp-writer.ts';
import { TIME_SYNTAX } from '../../shared/expiry.ts';
import { clearKeyExpiry, setKeyExpiry } from '../../shared/key-expiry.ts';
import { stringType } from '../type.ts';
import { Option, StringOptions } from './options.ts';

/** The bytes are copied immediately, so `entry` may be changed or deleted afterwards. */
export function replyString(reply: RespWriter, entry: Entry | undefined): void {
  if (entry === undefined) reply.null();
  else reply.bulk(entry.buf, entry.start, entry.size);
}

const get = defineCommand({
  name: 'GET',
  summary: 'Replies with the value of a string key.',
  syntax: 'key',
  arity: 2,
  flags: ['readonly', 'fast'],
  acl: ['string'],
  keys: [{ first: 1, last: 1, flags: ['RO', 'access'] }],
  run({ db, args, reply }) {
    replyString(reply, db.find(args, 1, stringType));
  },
});

const getdel = defineCommand({
  name: 'GETDEL',
  summary: 'Removes a string key and replies with the value it held.',
  syntax: 'key',
  arity: 2,
  flags: ['write', 'fast'],
  acl: ['string'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'access', 'delete'] }],
  run({ db, args, reply, effects }) {
    const entry = db.findForReadWrite(args, 1, stringType);
    replyString(reply, entry);
    if (entry === undefined) return;
    db.delete(entry);
    effects.del(args, 1);
  },
});

const getexOptions = new StringOptions(Option.Persist);

const getex = defineCommand({
  name: 'GETEX',
  summary: 'Replies with the value of a string key, and sets or clears its expiry time.',
  syntax: `key [${TIME_SYNTAX} | PERSIST]`,
  arity: -2,
  flags: ['write', 'fast'],
  acl: ['string'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'access', 'update'] }],
  run(call) {
    const { db, args, reply, keyspace } = call;
    getexOptions.parse(args, 2);
    const expiresAtMs = getexOptions.getExpiryTime(args, keyspace.unit.nowMs);
    const entry = db.findForReadWrite(args, 1, stringType);
    replyString(reply, entry);
    if (entry === undefined) return;
    if (expiresAtMs !== undefined) setKeyExpiry(call, entry, expiresAtMs);
    else if (getexOptions.has(Option.Persist)) clearKeyExpiry(call, entry);
  },
});

const delifeq = defineCommand({
  name: 'DELIFEQ',
  summary: 'Removes a string key if it holds the given value.',
  syntax: 'key value',
  arity: 3,
  flags: ['write', 'fast'],
  acl: ['string'],
  keys: [{ first: 1, last: 1, flags: ['RM', 'delete'] }],
  run({ db, args, reply, effects }) {
    const entry = db.findForWrite(args, 1, stringType);
    if (entry === undefined || !args.equals(2, entry.buf, entry.start, entry.size)) return reply.integer(0);
    db.delete(entry);
    effects.del(args, 1);
    reply.integer(1);
  },
});

export const delex = defineCommand({
  ...delifeq.spec,
  name: 'DELEX',
  summary: 'Removes a key, or a string key if its value equals or differs from the given one.',
  syntax: 'key [IFEQ value | IFNE value]',
  arity: -2,
  run({ db, args, reply, effects }) {
    const hasCondition = args.count > 2;
    if (hasCondition && (args.count !== 4 || !(args.is(2, 'IFEQ') || args.is(2, 'IFNE')))) throw SYNTAX_ERROR;
    const entry = db.findForWrite(args, 1, hasCondition ? stringType : undefined);
    if (entry === undefined) return reply.integer(0);
    if (hasCondition && args.equals(3, entry.buf, entry.start, entry.size) !== args.is(2, 'IFEQ'))
      return reply.integer(0);
    db.delete(entry);
    effects.del(args, 1);
    reply.integer(1);
  },
});

export const getCommands = [get, getdel, getex, delifeq];
