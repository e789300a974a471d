/** Stream ids as arguments, in replies and in the log. */
import type { Effects } from '../../../log/effects.ts';
import type { Args } from '../../../protocol/args.ts';
import { Buf } from '../../../protocol/bytes.ts';
import { ReplyError } from '../../../protocol/errors.ts';
import { type Int64, MAX_INT64_CHARS, writeInt64 } from '../../../protocol/numbers.ts';
import type { RespWriter } from '../../../protocol/resp-writer.ts';
import { MAX_ID, MIN_ID, StreamId } from '../id.ts';

export const enum Sign {
  Dollar = 36,
  Parenthesis = 40,
  Star = 42,
  Plus = 43,
  Minus = 45,
  Equals = 61,
  Greater = 62,
  Tilde = 126,
}

const INVALID_ID = new ReplyError('ERR Invalid stream ID specified as stream command argument');
const INVALID_START = new ReplyError('ERR invalid start ID for the interval');
const INVALID_END = new ReplyError('ERR invalid end ID for the interval');
const MAX_ID_ARG_BYTES = 127;
/** Valkey falls back to C's strtoull, which allows leading white space and a plus sign. */
const UNSIGNED = /^[ \t-\r]*\+?(\d+)$/;
const MAX_SEQ = -1;

const scratchId = new StreamId();

export function isSign(args: Args, index: number, sign: Sign): boolean {
  return args.getSize(index) === 1 && args.buf.bytes[args.getStart(index)] === sign;
}

function parseUnsigned(buf: Buf, start: number, end: number): Int64 | undefined {
  const { bytes } = buf;
  let value = 0;
  let offset = start;
  for (; offset < end && bytes[offset] >= 48 && bytes[offset] <= 57; offset++)
    value = value * 10 + (bytes[offset] - 48);
  if (offset === end && offset > start && value <= Number.MAX_SAFE_INTEGER) return value;
  const digits = offset > start && offset < end ? undefined : UNSIGNED.exec(buf.getText(start, end - start))?.[1];
  return digits !== undefined && BigInt(digits) < 2n ** 64n ? BigInt(digits) : undefined;
}

/** Parses `ms-seq`, or `ms` alone. */
function parseIdText(buf: Buf, start: number, end: number, missingSeq: number, target: StreamId): boolean {
  if (end - start > MAX_ID_ARG_BYTES) return false;
  let dashOffset = start;
  while (dashOffset < end && buf.bytes[dashOffset] !== Sign.Minus) dashOffset++;
  const ms = parseUnsigned(buf, start, dashOffset);
  const seq = dashOffset === end ? missingSeq : parseUnsigned(buf, dashOffset + 1, end);
  if (ms === undefined || seq === undefined) return false;
  target.set(ms, seq);
  return true;
}

export function tryParseId(args: Args, index: number, target = scratchId): boolean {
  const start = args.getStart(index);
  return parseIdText(args.buf, start, start + args.getSize(index), 0, target);
}

export function parseId(args: Args, index: number, target: StreamId): StreamId {
  if (!tryParseId(args, index, target)) throw INVALID_ID;
  return target;
}

/** Throws unless all arguments from `first` on are ids. */
export function checkIds(args: Args, first: number): void {
  for (let index = first; index < args.count; index++) parseId(args, index, scratchId);
}

/** Parses `ms-*` as `ms-0`. Returns false for any other argument. */
export function tryParseOpenId(args: Args, index: number, target: StreamId): boolean {
  const { buf } = args;
  const start = args.getStart(index);
  const dashOffset = start + args.getSize(index) - 2;
  if (dashOffset <= start || buf.bytes[dashOffset] !== Sign.Minus || buf.bytes[dashOffset + 1] !== Sign.Star)
    return false;
  const ms = args.getSize(index) > MAX_ID_ARG_BYTES ? undefined : parseUnsigned(buf, start, dashOffset);
  if (ms === undefined) throw INVALID_ID;
  target.set(ms, 0);
  return true;
}

/** Parses an id, or `-` or `+` for the minimum or maximum id. */
export function parseIdOrExtreme(args: Args, index: number, target: StreamId, missingSeq = 0): StreamId {
  if (isSign(args, index, Sign.Minus)) return target.copy(MIN_ID);
  if (isSign(args, index, Sign.Plus)) return target.copy(MAX_ID);
  const start = args.getStart(index);
  if (!parseIdText(args.buf, start, start + args.getSize(index), missingSeq, target)) throw INVALID_ID;
  return target;
}

/** Returns true if the bound is exclusive. */
function parseBound(args: Args, index: number, target: StreamId, missingSeq: number): boolean {
  const start = args.getStart(index);
  const isExclusive = args.getSize(index) > 1 && args.buf.bytes[start] === Sign.Parenthesis;
  if (!isExclusive) parseIdOrExtreme(args, index, target, missingSeq);
  else if (!parseIdText(args.buf, start + 1, start + args.getSize(index), missingSeq, target)) throw INVALID_ID;
  return isExclusive;
}

/** Parses the first id of an interval. */
export function parseStart(args: Args, index: number, target: StreamId): void {
  if (parseBound(args, index, target, 0) && !target.increment()) throw INVALID_START;
}

/** Parses the last id of an interval. */
export function parseEnd(args: Args, index: number, target: StreamId): void {
  if (parseBound(args, index, target, MAX_SEQ) && !target.decrement()) throw INVALID_END;
}

/** Formats ids. The text of the time part is cached, since consecutive ids often share it. */
class IdFormatter {
  readonly buf = Buf.allocate(2 * MAX_INT64_CHARS + 1);
  private readonly cachedId = new StreamId();
  private seqOffset = 0;

  /** Writes the text of `id` to `buf`, and returns its size. */
  write(id: StreamId): number {
    const { buf } = this;
    if (this.seqOffset === 0 || !id.hasSameMs(this.cachedId)) {
      this.seqOffset = writeInt64(this.cachedId.copy(id).ms, buf, 0) + 1;
      buf.bytes[this.seqOffset - 1] = Sign.Minus;
    }
    return writeInt64(id.seqHigh === 0 && id.seqLow < 2 ** 30 ? id.seqLow | 0 : id.seq, buf, this.seqOffset);
  }
}

const idFormatter = new IdFormatter();

export function replyId(reply: RespWriter, id: StreamId): void {
  reply.bulk(idFormatter.buf, 0, idFormatter.write(id));
}

/** Adds an id to the open effect. */
export function addIdToEffect(effects: Effects, id: StreamId): Effects {
  return effects.isActive ? effects.bytes(idFormatter.buf, 0, idFormatter.write(id)) : effects;
}
