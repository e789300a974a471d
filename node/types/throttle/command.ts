/**
 * The rate limiter of redis-cell. Its key is a string: the Unix time in nanoseconds at which the limit is fully
 * restored.
 */

import type { Call } from '../../execution/call.ts';
import { defineCommand } from '../../execution/command.ts';
import type { Entry } from '../../keyspace/entry.ts';
import { EXPIRE_EVENT } from '../../keyspace/events.ts';
import type { Args } from '../../protocol/args.ts';
import { writeText } from '../../protocol/bytes.ts';
import { createArityError, NOT_AN_INTEGER, ReplyError } from '../../protocol/errors.ts';
import { INT64_MAX, parseInt64 } from '../../protocol/numbers.ts';
import { SET_EVENT } from '../string/commands/set.ts';
import { stringType } from '../string/type.ts';
import { evaluateRequest, type Rate } from './gcra.ts';

const NS_PER_MS = 1_000_000n;
const NS_PER_SECOND = 1_000_000_000n;

const NEGATIVE_AMOUNT = new ReplyError('ERR max_burst and quantity must not be negative');
const NO_RATE = new ReplyError('ERR count and period must be positive');
const TOO_FAST = new ReplyError('ERR the rate must not exceed one per nanosecond');
const TOO_SLOW = new ReplyError(
  'ERR max_burst is too large for this rate: it would not be restored before the year 2262',
);

function parseAmount(args: Args, index: number): bigint {
  const amount = args.getInt64(index);
  if (amount < 0) throw NEGATIVE_AMOUNT;
  return BigInt(amount);
}

function parseRate(args: Args, nowNs: bigint): Rate {
  const limit = parseAmount(args, 2) + 1n;
  const count = args.getInt64(3);
  const periodSeconds = args.getInt64(4);
  if (count <= 0 || periodSeconds <= 0) throw NO_RATE;
  const intervalNs = (BigInt(periodSeconds) * NS_PER_SECOND) / BigInt(count);
  if (intervalNs === 0n) throw TOO_FAST;
  if (nowNs + limit * intervalNs > INT64_MAX) throw TOO_SLOW;
  return { limit, intervalNs };
}

function readTimestampNs({ buf, start, size }: Entry): bigint {
  const timestampNs = parseInt64(buf, start, size);
  if (timestampNs === undefined) throw NOT_AN_INTEGER;
  return BigInt(timestampNs);
}

/** Propagated as a plain SET, since the result depends on the clock and a replica may not support this command. */
function storeTimestamp({ db, args, effects }: Call, old: Entry | undefined, timestampNs: bigint): void {
  const text = timestampNs.toString();
  const expiresAtMs = Number((timestampNs + NS_PER_MS - 1n) / NS_PER_MS);
  const entry = db.putString(args, 1, old, text.length, expiresAtMs);
  writeText(text, entry.buf, entry.start);
  db.signalModified(entry, SET_EVENT);
  db.notify(entry, EXPIRE_EVENT);
  effects.add('SET').arg(args, 1).text(text).text('PXAT').integer(expiresAtMs);
}

/** Truncates to milliseconds, then rounds up. */
function toSeconds(durationNs: bigint): number {
  return Math.ceil(Number(durationNs / NS_PER_MS) / 1000);
}

export const throttle = defineCommand({
  name: 'CL.THROTTLE',
  summary:
    'Takes units from a rate limit. Replies with 1 if rejected, the limit, the remaining units, and the seconds until a retry and until a full reset.',
  syntax: 'key max-burst count period [quantity]',
  arity: -5,
  flags: ['write', 'denyoom', 'fast'],
  acl: ['string'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'access', 'update'] }],
  run(call) {
    const { db, args, reply, keyspace } = call;
    if (args.count > 6) throw createArityError('cl.throttle');
    const nowNs = BigInt(keyspace.unit.nowMs) * NS_PER_MS;
    const rate = parseRate(args, nowNs);
    const quantity = args.count === 6 ? parseAmount(args, 5) : 1n;
    const old = db.findForWrite(args, 1, stringType);
    const aheadNs = old === undefined ? 0n : readTimestampNs(old) - nowNs;
    const { isAllowed, remaining, retryAfterNs, resetAfterNs } = evaluateRequest(rate, aheadNs, quantity);
    if (isAllowed && quantity > 0n) storeTimestamp(call, old, nowNs + resetAfterNs);
    reply.array(5);
    reply.integer(isAllowed ? 0 : 1);
    reply.integer(rate.limit);
    reply.integer(remaining);
    reply.integer(retryAfterNs === undefined ? -1 : toSeconds(retryAfterNs));
    reply.integer(toSeconds(resetAfterNs));
  },
});
