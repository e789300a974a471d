/** The commands that set, read and clear the expiry time of a key. */
import { type Command, defineCommand } from '../execution/command.ts';
import {
  EX,
  EXAT,
  meetsConditions,
  PX,
  PXAT,
  parseExpiryConditions,
  parseExpiryTime,
  type TimeFormat,
  toTtlReply,
} from '../types/shared/expiry.ts';
import { clearKeyExpiry, setKeyExpiry } from '../types/shared/key-expiry.ts';

function getUnitName(format: TimeFormat): string {
  return format.inSeconds ? 'seconds' : 'milliseconds';
}

function defineExpire(name: string, format: TimeFormat): Command {
  return defineCommand({
    name,
    summary: `Makes a key expire ${format.isRelative ? 'after a number of' : 'at a Unix time in'} ${getUnitName(format)}.`,
    syntax: `key ${format.isRelative ? '' : 'unix-time-'}${getUnitName(format)} [NX | XX | GT | LT]`,
    arity: -3,
    flags: ['write', 'fast'],
    acl: ['keyspace'],
    keys: [{ first: 1, last: 1, flags: ['RW', 'update'] }],
    run(call) {
      const { db, args, reply, keyspace } = call;
      const conditions = parseExpiryConditions(args, 3);
      const expiresAtMs = parseExpiryTime(args, 2, format, keyspace.unit.nowMs);
      const entry = db.findForWrite(args, 1);
      if (entry === undefined || !meetsConditions(conditions, entry.expiry, expiresAtMs)) return reply.integer(0);
      setKeyExpiry(call, entry, expiresAtMs);
      reply.integer(1);
    },
  });
}

function defineTtl(name: string, format: TimeFormat): Command {
  const description = format.isRelative ? 'time that a key has left' : 'Unix time at which a key expires';
  return defineCommand({
    name,
    summary: `Replies with the ${description}, in ${getUnitName(format)}: -1 if it has no expiry time, -2 if it is missing.`,
    syntax: 'key',
    arity: 2,
    flags: ['readonly', 'fast'],
    acl: ['keyspace'],
    keys: [{ first: 1, last: 1, flags: ['RO', 'access'] }],
    tips: format.isRelative ? ['nondeterministic_output'] : [],
    run({ db, args, reply, keyspace }) {
      const entry = db.inspect(args, 1);
      if (entry === undefined) return reply.integer(-2);
      const { expiry } = entry;
      reply.integer(expiry === undefined ? -1 : toTtlReply(format, expiry, keyspace.unit.nowMs));
    },
  });
}

const persist = defineCommand({
  name: 'PERSIST',
  summary: 'Removes the expiry time of a key.',
  syntax: 'key',
  arity: 2,
  flags: ['write', 'fast'],
  acl: ['keyspace'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'update'] }],
  run(call) {
    const entry = call.db.findForWrite(call.args, 1);
    call.reply.integer(entry !== undefined && clearKeyExpiry(call, entry) ? 1 : 0);
  },
});

export const expiryCommands = [
  defineExpire('EXPIRE', EX),
  defineExpire('PEXPIRE', PX),
  defineExpire('EXPIREAT', EXAT),
  defineExpire('PEXPIREAT', PXAT),
  defineTtl('TTL', EX),
  defineTtl('PTTL', PX),
  defineTtl('EXPIRETIME', EXAT),
  defineTtl('PEXPIRETIME', PXAT),
  persist,
];
