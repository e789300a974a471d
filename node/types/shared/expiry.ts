/**
 * Parses the arguments that set the expiry time of a key or a field. An expiry time is an exact Int64 of Unix
 * milliseconds.
 */
import type { Keyspace } from '../../keyspace/keyspace.ts';
import type { Args } from '../../protocol/args.ts';
import { ReplyError } from '../../protocol/errors.ts';
import { addInt64, type Int64, toInt64 } from '../../protocol/numbers.ts';

/** The unit and origin of a time argument. */
export interface TimeFormat {
  readonly inSeconds: boolean;
  readonly isRelative: boolean;
}

export const TIME_SYNTAX = 'EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds';

export const EX: TimeFormat = { inSeconds: true, isRelative: true };
export const PX: TimeFormat = { inSeconds: false, isRelative: true };
export const EXAT: TimeFormat = { inSeconds: true, isRelative: false };
export const PXAT: TimeFormat = { inSeconds: false, isRelative: false };

/** Returns the format that the argument names, or undefined unless it is EX, PX, EXAT or PXAT. */
export function parseTimeFormat(args: Args, index: number): TimeFormat | undefined {
  if (args.is(index, 'EX')) return EX;
  if (args.is(index, 'PX')) return PX;
  if (args.is(index, 'EXAT')) return EXAT;
  return args.is(index, 'PXAT') ? PXAT : undefined;
}

function createInvalidExpiryError(args: Args): ReplyError {
  return new ReplyError(`ERR invalid expire time in '${args.getText(0).toLowerCase()}' command`);
}

/**
 * Parses a time argument of at least `min`. The SET family requires 1; EXPIRE accepts any time, and deletes the key if
 * it is in the past.
 */
export function parseExpiryTime(args: Args, index: number, format: TimeFormat, nowMs: number, min = -Infinity): Int64 {
  const time = args.getInt64(index);
  const timeMs = format.inSeconds ? toMilliseconds(time) : time;
  const expiresAtMs = timeMs !== undefined && format.isRelative ? addInt64(timeMs, nowMs) : timeMs;
  if (expiresAtMs === undefined || time < min) throw createInvalidExpiryError(args);
  return expiresAtMs;
}

function toMilliseconds(seconds: Int64): Int64 | undefined {
  if (typeof seconds === 'number' && Number.isSafeInteger(seconds * 1000)) return seconds * 1000;
  return toInt64(BigInt(seconds) * 1000n);
}

/**
 * Returns true if setting `expiresAtMs` must delete the key immediately. A replica or a replay stores the time instead,
 * because its log has the deletion.
 */
export function shouldExpireImmediately({ unit, expiryMode }: Keyspace, expiresAtMs: Int64): boolean {
  return expiresAtMs <= unit.nowMs && expiryMode === 'remove';
}

/** Bit flags, since EXPIRE accepts XX together with GT or LT. */
export const enum ExpiryCondition {
  None = 0,
  Nx = 1,
  Xx = 2,
  Gt = 4,
  Lt = 8,
}

/** Returns the condition that the argument names, or `None` unless it is NX, XX, GT or LT. */
function parseExpiryCondition(args: Args, index: number): ExpiryCondition {
  if (args.is(index, 'NX')) return ExpiryCondition.Nx;
  if (args.is(index, 'XX')) return ExpiryCondition.Xx;
  if (args.is(index, 'GT')) return ExpiryCondition.Gt;
  return args.is(index, 'LT') ? ExpiryCondition.Lt : ExpiryCondition.None;
}

const NX_WITH_OTHERS = new ReplyError('ERR NX and XX, GT or LT options at the same time are not compatible');
const GT_WITH_LT = new ReplyError('ERR GT and LT options at the same time are not compatible');

/** Parses the arguments from `first` up to, but not including, `end`, which must all be conditions. */
export function parseExpiryConditions(args: Args, first: number, end = args.count): ExpiryCondition {
  let conditions: number = ExpiryCondition.None;
  for (let index = first; index < end; index++) {
    const condition = parseExpiryCondition(args, index);
    if (condition === ExpiryCondition.None) throw new ReplyError(`ERR Unsupported option ${args.getExcerpt(index)}`);
    conditions |= condition;
  }
  if (conditions & ExpiryCondition.Nx && conditions !== ExpiryCondition.Nx) throw NX_WITH_OTHERS;
  if (conditions & ExpiryCondition.Gt && conditions & ExpiryCondition.Lt) throw GT_WITH_LT;
  return conditions;
}

/** Returns true if `expiresAtMs` may replace `currentMs`. No expiry time counts as later than any. */
export function meetsConditions(
  conditions: ExpiryCondition,
  currentMs: Int64 | undefined,
  expiresAtMs: Int64,
): boolean {
  if (currentMs === undefined) return (conditions & (ExpiryCondition.Xx | ExpiryCondition.Gt)) === 0;
  if (conditions & ExpiryCondition.Gt) return expiresAtMs > currentMs;
  if (conditions & ExpiryCondition.Lt) return expiresAtMs < currentMs;
  return conditions !== ExpiryCondition.Nx;
}

/** Converts `expiresAtMs` to the reply of the TTL family. Seconds are rounded to the nearest. */
export function toTtlReply(format: TimeFormat, expiresAtMs: Int64, nowMs: number): Int64 {
  const timeMs = format.isRelative ? (addInt64(expiresAtMs, -nowMs) ?? 0) : expiresAtMs;
  if (timeMs < 0) return 0;
  if (!format.inSeconds) return timeMs;
  if (typeof timeMs === 'number' && timeMs < 2 ** 50) return Math.floor((timeMs + 500) / 1000);
  return toInt64((BigInt(timeMs) + 500n) / 1000n) as Int64;
}
