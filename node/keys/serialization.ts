/** DUMP and RESTORE: a value serialized for another server. */
import { FormatError, UnsupportedError, Version } from '../codec/format.ts';
import { Payload, writePayload } from '../codec/payload.ts';
import { RdbWriter } from '../codec/writer.ts';
import type { Call } from '../execution/call.ts';
import { type CommandSpec, defineCommand } from '../execution/command.ts';
import type { Entry } from '../keyspace/entry.ts';
import { defineKeyEvent } from '../keyspace/events.ts';
import type { Keyspace } from '../keyspace/keyspace.ts';
import type { Args } from '../protocol/args.ts';
import { releaseBuffer } from '../protocol/buffer-pool.ts';
import type { Buf } from '../protocol/bytes.ts';
import { ReplyError, SYNTAX_ERROR } from '../protocol/errors.ts';
import { addInt64, type Int64 } from '../protocol/numbers.ts';
import { shouldExpireImmediately } from '../types/shared/expiry.ts';

const RESTORE_EVENT = defineKeyEvent('restore', 'g');
const BUSY_KEY = new ReplyError('BUSYKEY Target key name already exists.');
const BAD_TTL = new ReplyError('ERR Invalid TTL value, must be >= 0');
const TTL_OVERFLOW = new ReplyError("ERR invalid expire time in 'restore' command");
const BAD_IDLE_TIME = new ReplyError('ERR Invalid IDLETIME value, must be >= 0');
const BAD_FREQUENCY = new ReplyError('ERR Invalid FREQ value, must be >= 0 and <= 255');
const BAD_FOOTER = new ReplyError('ERR DUMP payload version or checksum are wrong');
const BAD_DATA = new ReplyError('ERR Bad data format');

const dump = defineCommand({
  name: 'DUMP',
  summary: 'Replies with the value of a key in the form that RESTORE takes.',
  syntax: 'key',
  arity: 2,
  flags: ['readonly'],
  acl: ['keyspace'],
  keys: [{ first: 1, last: 1, flags: ['RO', 'access'] }],
  tips: ['nondeterministic_output'],
  run({ db, args, reply, keyspace }) {
    const entry = db.find(args, 1);
    if (entry === undefined) return reply.null();
    withPayload(keyspace, entry, (buf, sizeBytes) => reply.bulk(buf, 0, sizeBytes));
  },
});

function parseOptions(args: Args) {
  const options = { replaces: false, isAbsolute: false, idleSeconds: -1, frequency: -1 };
  for (let index = 4; index < args.count; index++) {
    const hasValue = index + 1 < args.count;
    if (args.is(index, 'REPLACE')) options.replaces = true;
    else if (args.is(index, 'ABSTTL')) options.isAbsolute = true;
    else if (args.is(index, 'IDLETIME') && hasValue && options.frequency < 0) {
      options.idleSeconds = args.getInt(++index);
      if (options.idleSeconds < 0) throw BAD_IDLE_TIME;
    } else if (args.is(index, 'FREQ') && hasValue && options.idleSeconds < 0) {
      options.frequency = args.getInt(++index);
      if (options.frequency < 0 || options.frequency > 255) throw BAD_FREQUENCY;
    } else throw SYNTAX_ERROR;
  }
  return options;
}

function parseExpiry({ args, keyspace }: Call, isAbsolute: boolean): Int64 | undefined {
  const ttlMs = args.getInt64(2);
  if (ttlMs < 0) throw BAD_TTL;
  if (ttlMs === 0) return undefined;
  const expiresAtMs = isAbsolute ? ttlMs : addInt64(ttlMs, keyspace.unit.nowMs);
  if (expiresAtMs === undefined) throw TTL_OVERFLOW;
  return expiresAtMs;
}

function createEntryFromPayload({ db, args, keyspace }: Call, payload: Payload, expiresAtMs: Int64 | undefined): Entry {
  if (payload.version === 0 || (keyspace.rdbSettings.verifiesPayloadChecksum && !payload.hasValidChecksum))
    throw BAD_FOOTER;
  let entry: Entry | undefined;
  try {
    const { type, read } = payload.readType((input, rdbType) => keyspace.types.selectReader(input, rdbType));
    const value = (entry = db.createDetachedEntry(args, 1, type, 0, expiresAtMs));
    payload.readValue((input) => read(input, value));
    return entry;
  } catch (error) {
    if (entry !== undefined) keyspace.release(entry);
    if (error instanceof UnsupportedError) {
      throw new ReplyError(`${BAD_DATA.message} for key ${JSON.stringify(args.getExcerpt(1))}: ${error.message}`);
    }
    throw error instanceof FormatError ? BAD_DATA : error;
  }
}

/** Calls `consume` with the DUMP payload of `entry`, in a pooled buffer that is released afterwards. */
function withPayload(keyspace: Keyspace, entry: Entry, consume: (buf: Buf, sizeBytes: number) => void): void {
  const out = new RdbWriter(keyspace.rdbSettings);
  writePayload(out, entry.type.rdb, entry);
  consume(out.buf, out.size);
  releaseBuffer(out.buf);
}

function restoreKey(call: Call): void {
  const { db, args, keyspace, effects, reply } = call;
  const { replaces, isAbsolute, idleSeconds, frequency } = parseOptions(args);
  const old = db.findForWrite(args, 1);
  if (old !== undefined && !replaces) throw BUSY_KEY;
  const expiresAtMs = parseExpiry(call, isAbsolute);
  const payload = new Payload(args.buf, args.getStart(3), args.getSize(3));
  const entry = createEntryFromPayload(call, payload, expiresAtMs);
  if (expiresAtMs !== undefined && shouldExpireImmediately(keyspace, expiresAtMs)) {
    keyspace.release(entry);
    if (old !== undefined) {
      db.delete(old);
      effects.del(args, 1);
    }
    return reply.ok();
  }
  entry.clock = keyspace.accessClock.getRestoredClock(idleSeconds, frequency);
  db.signalModified(db.install(entry, old), RESTORE_EVENT);
  effects
    .add('RESTORE')
    .arg(args, 1)
    .integer(expiresAtMs ?? 0);
  // A replica may not support the payload's RDB version, so the value is logged as DUMP would serialize it.
  if (payload.version <= Version.Common || !effects.isActive) effects.arg(args, 3);
  else withPayload(keyspace, entry, (buf, sizeBytes) => effects.bytes(buf, 0, sizeBytes));
  effects.args(args, 4);
  if (expiresAtMs !== undefined && !isAbsolute) effects.text('ABSTTL');
  reply.ok();
}

const restoreSpec = {
  syntax: 'key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]',
  arity: -4,
  acl: ['keyspace', 'dangerous'],
  keys: [{ first: 1, last: 1, flags: ['OW', 'update'] }],
  run: restoreKey,
} satisfies Partial<CommandSpec>;

const restore = defineCommand({
  ...restoreSpec,
  name: 'RESTORE',
  summary: 'Creates a key from what DUMP replied.',
  flags: ['write', 'denyoom'],
});

export const restoreAsking = defineCommand({
  ...restoreSpec,
  name: 'RESTORE-ASKING',
  summary: 'Like RESTORE, in a slot that this node is still importing.',
  flags: ['write', 'denyoom', 'asking'],
});

export const serializationCommands = [dump, restore];

/** A subcommand of DEBUG. */
export const skipChecksumValidation: CommandSpec = {
  name: 'SET-SKIP-CHECKSUM-VALIDATION',
  summary: 'Disables (1) or enables (0) the checksum validation of RESTORE.',
  syntax: '0 | 1',
  arity: 3,
  run({ args, keyspace, reply }) {
    keyspace.rdbSettings.verifiesPayloadChecksum = args.getInt(2) === 0;
    reply.ok();
  },
};
