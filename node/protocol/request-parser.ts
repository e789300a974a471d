/**
 * Parses a connection's input into batches of requests.
 *
 * It copies nothing, and allocates nothing for a declared length. If a request is incomplete, the caller keeps its
 * bytes and calls again with more. The parser stores how far it has validated, so the time is linear in the request's
 * size, however it is split.
 */
import { Args, doubleRanges, Range, setRange } from './args.ts';
import { type Buf, EMPTY_BUF } from './bytes.ts';
import { parseInt64 } from './numbers.ts';
import { splitArgs } from './split-args.ts';

const enum Char {
  Lf = 10,
  Cr = 13,
  Dollar = 36,
  Star = 42,
  Zero = 48,
  CrLf = 0x0a0d,
}

const enum Scan {
  /** More bytes are needed, or `batch.error` is set. */
  Stopped = -1,
}

const MAX_LINE_BYTES = 64 * 1024;
/** Keeps `expectedBytes` a small integer in V8. */
const MAX_EXPECTED_BYTES = 2 ** 30 - 1;
export const BATCH_REQUESTS = 128;
const DEFAULT_RANGE_WORDS = 4096 * Range.Words;

export interface RequestLimits {
  maxBulkBytes: number;
  maxArgs: number;
  /** The first word of the error for a length over these limits. */
  errorPrefix: 'invalid' | 'unauthenticated';
}

/** Sixteen million arguments take 256 MB of ranges. */
export const MAX_ARGS = 2 ** 24;

/** The requests of one `parse` call. All connections share one batch. */
export class RequestBatch {
  count = 0;
  /** The protocol error in the bytes after these requests, if any. The connection must then be closed. */
  error: string | undefined = undefined;
  /** The offset after the last request and any empty requests that follow it. */
  parsedTo = 0;
  buf = EMPTY_BUF;
  ranges: Int32Array = new Int32Array(DEFAULT_RANGE_WORDS);
  /** Request i has the ranges from `bases[i]` to `bases[i + 1]`, and the bytes from `starts[i]` to `ends[i]`. */
  readonly bases = new Int32Array(BATCH_REQUESTS + 1);
  readonly starts = new Int32Array(BATCH_REQUESTS);
  readonly ends = new Int32Array(BATCH_REQUESTS);
  /** An inline request is decoded into a `buf` of its own, and is alone in its batch. */
  inline = false;

  /** Points `args` at a request. */
  open(index: number, args: Args): void {
    // Comparing is cheaper than the write barrier of storing.
    if (args.buf !== this.buf) args.buf = this.buf;
    if (args.ranges !== this.ranges) args.ranges = this.ranges;
    args.base = this.bases[index];
    args.count = (this.bases[index + 1] - args.base) >> 2;
    args.rawStart = this.starts[index];
    args.rawSize = this.inline ? 0 : this.ends[index] - args.rawStart;
  }

  clear(buf: Buf): void {
    this.count = 0;
    this.error = undefined;
    this.buf = buf;
    this.inline = false;
    if (this.ranges.length !== DEFAULT_RANGE_WORDS) this.ranges = new Int32Array(DEFAULT_RANGE_WORDS);
  }
}

export class RequestParser {
  limits: RequestLimits;
  /** The minimum size of the incomplete request at which `parse` stopped, according to its declared lengths. */
  expectedBytes = 0;
  /** For an incomplete request: the number of validated bytes, and the number of arguments after them. */
  private checkedBytes = 0;
  private remainingArgs = 0;
  /** The result of `readLength`. */
  private length = 0;

  constructor(limits: RequestLimits) {
    this.limits = limits;
  }

  /** Fills `batch` from the bytes between `start`, where a request begins, and `end`. */
  parse(buf: Buf, start: number, end: number, batch: RequestBatch, maxRequests = BATCH_REQUESTS): void {
    batch.clear(buf);
    batch.parsedTo = start;
    this.expectedBytes = 0;
    if (this.remainingArgs > 0 && !this.resume(buf, start, end, batch)) return;
    let offset = start;
    while (offset < end && batch.count < maxRequests && !batch.inline) {
      offset =
        buf.bytes[offset] === Char.Star
          ? this.readArray(buf, offset, end, batch)
          : this.readInline(buf, offset, end, batch);
      if (offset === Scan.Stopped) return;
      batch.parsedTo = offset;
    }
  }

  /** Validates the new bytes of an incomplete request, and returns true if it is complete. */
  private resume(buf: Buf, start: number, end: number, batch: RequestBatch): boolean {
    const { remainingArgs, checkedBytes } = this;
    this.remainingArgs = 0;
    return this.readBulks(buf, start, start + checkedBytes, end, remainingArgs, batch) !== Scan.Stopped;
  }

  private readArray(buf: Buf, start: number, end: number, batch: RequestBatch): number {
    const firstArgOffset = this.readLength(buf, start + 1, end);
    if (firstArgOffset === Scan.Stopped)
      return this.checkIncompleteLine(start, end, 'too big mbulk count string', batch);
    const count = this.length;
    if (count > this.limits.maxArgs) return this.rejectLength('multibulk', batch);
    if (count <= 0) return firstArgOffset;
    const next = this.readBulks(buf, start, firstArgOffset, end, count, batch);
    if (next !== Scan.Stopped) this.addRequest(start, next, count, batch);
    return next;
  }

  private readBulks(
    buf: Buf,
    start: number,
    firstArgOffset: number,
    end: number,
    count: number,
    batch: RequestBatch,
  ): number {
    const { maxBulkBytes } = this.limits;
    let rangeIndex = batch.bases[batch.count];
    let offset = firstArgOffset;
    let remainingCount = count;
    for (; remainingCount > 0 && offset < end; remainingCount--) {
      if (buf.bytes[offset] !== Char.Dollar) return this.reject(`expected '$', got '${buf.getText(offset, 1)}'`, batch);
      const dataOffset = this.readLength(buf, offset + 1, end);
      if (dataOffset === Scan.Stopped) {
        this.checkIncompleteLine(offset, end, 'too big bulk count string', batch);
        break;
      }
      const size = this.length;
      if (size < 0 || size > maxBulkBytes) return this.rejectLength('bulk', batch);
      if (size > end - dataOffset - 2) {
        this.expectedBytes = Math.min(dataOffset - start + size + 2, MAX_EXPECTED_BYTES);
        break;
      }
      if (buf.view.getUint16(dataOffset + size, true) !== Char.CrLf)
        return this.reject('invalid CRLF in request', batch);
      if (rangeIndex === batch.ranges.length) batch.ranges = doubleRanges(batch.ranges);
      setRange(batch.ranges, rangeIndex, dataOffset, size);
      rangeIndex += Range.Words;
      offset = dataOffset + size + 2;
    }
    if (remainingCount === 0) return offset;
    // After other requests the progress is not stored, because the caller may stop before it reaches this one.
    if (batch.count === 0) {
      this.remainingArgs = remainingCount;
      this.checkedBytes = offset - start;
    }
    return Scan.Stopped;
  }

  /** Reads the number that ends a header line into `length`, and returns the offset after the line. */
  private readLength(buf: Buf, offset: number, end: number): number {
    if (offset + 4 <= end) {
      // One or two digits and the line's end fit one word, and nearly every length is that short.
      const word = buf.view.getInt32(offset, true);
      const firstDigit = (word & 255) - Char.Zero;
      if (((word >>> 8) & 0xffff) === Char.CrLf && firstDigit >>> 0 <= 9) {
        this.length = firstDigit;
        return offset + 3;
      }
      const secondDigit = ((word >>> 8) & 255) - Char.Zero;
      if (word >>> 16 === Char.CrLf && (firstDigit - 1) >>> 0 <= 8 && secondDigit >>> 0 <= 9) {
        this.length = firstDigit * 10 + secondDigit;
        return offset + 4;
      }
    }
    return this.readAnyLength(buf, offset, end);
  }

  private readAnyLength(buf: Buf, offset: number, end: number): number {
    const crOffset = findByte(buf, offset, end, Char.Cr);
    if (crOffset < 0 || crOffset + 1 === end) return Scan.Stopped;
    const length = buf.bytes[crOffset + 1] === Char.Lf ? parseInt64(buf, offset, crOffset - offset) : undefined;
    // An invalid length becomes one above every limit. It stays a small integer, which keeps the field fast.
    this.length = length === undefined || length > 0x7fffffff ? 0x7fffffff : Math.max(Number(length), -1) | 0;
    return crOffset + 2;
  }

  private readInline(buf: Buf, start: number, end: number, batch: RequestBatch): number {
    if (batch.count > 0) return Scan.Stopped;
    const lfOffset = findByte(buf, start, end, Char.Lf);
    if (lfOffset < 0) return this.checkIncompleteLine(start, end, 'too big inline request', batch);
    const texts = splitArgs(buf.getText(start, lfOffset - start));
    if (texts === undefined) return this.reject('unbalanced quotes in request', batch);
    if (texts.length > 0) {
      const args = Args.from(texts);
      batch.buf = args.buf;
      while (batch.ranges.length < args.ranges.length) batch.ranges = doubleRanges(batch.ranges);
      batch.ranges.set(args.ranges);
      batch.inline = true;
      this.addRequest(start, lfOffset + 1, texts.length, batch);
    }
    return lfOffset + 1;
  }

  private addRequest(start: number, end: number, argCount: number, batch: RequestBatch): void {
    const index = batch.count++;
    batch.starts[index] = start;
    batch.ends[index] = end;
    batch.bases[index + 1] = batch.bases[index] + argCount * Range.Words;
  }

  private checkIncompleteLine(start: number, end: number, errorCause: string, batch: RequestBatch): number {
    return end - start > MAX_LINE_BYTES + 2 ? this.reject(errorCause, batch) : Scan.Stopped;
  }

  private rejectLength(lengthType: 'bulk' | 'multibulk', batch: RequestBatch): number {
    const isMalformed = this.length < 0 || this.length === 0x7fffffff;
    return this.reject(`${isMalformed ? 'invalid' : this.limits.errorPrefix} ${lengthType} length`, batch);
  }

  private reject(cause: string, batch: RequestBatch): number {
    batch.error = `ERR Protocol error: ${cause}`;
    return Scan.Stopped;
  }
}

/** Searches at most MAX_LINE_BYTES, so that the result does not depend on how the input was split. */
function findByte(buf: Buf, start: number, end: number, byte: number): number {
  const bytes = buf.bytes;
  const limit = Math.min(end, start + MAX_LINE_BYTES);
  for (let offset = start; offset < limit; offset++) if (bytes[offset] === byte) return offset;
  return -1;
}
