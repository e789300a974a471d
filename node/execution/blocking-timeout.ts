/** Parsers for the timeouts of blocking commands. Both return integer milliseconds; 0 means no timeout. */

import { ReplyError } from '../protocol/errors.ts';
import type { Call } from './call.ts';

const NOT_SECONDS = new ReplyError('ERR timeout is not a float or out of range');
const NOT_MILLISECONDS = new ReplyError('ERR timeout is not an integer or out of range');
const NEGATIVE = new ReplyError('ERR timeout is negative');
const OUT_OF_RANGE = new ReplyError('ERR timeout is out of range');

/** Parses a timeout in fractional seconds, as in BLPOP and BZPOPMIN. */
export function parseTimeoutSeconds({ args, keyspace }: Call, index: number): number {
  const seconds = args.getDouble(index, NOT_SECONDS);
  return validateTimeout(Math.ceil(seconds * 1000), keyspace.unit.nowMs);
}

/** Parses a timeout in milliseconds, as in XREAD and WAIT. */
export function parseTimeoutMilliseconds({ args, keyspace }: Call, index: number): number {
  return validateTimeout(args.getInt(index, NOT_MILLISECONDS), keyspace.unit.nowMs);
}

function validateTimeout(timeoutMs: number, nowMs: number): number {
  if (timeoutMs < 0) throw NEGATIVE;
  if (timeoutMs + nowMs >= 2 ** 63) throw OUT_OF_RANGE;
  return timeoutMs;
}
