/**
 * The arguments of one command, as byte ranges in the buffer that they arrived in.
 *
 * Argument 0 is the command's name. Nothing is copied or decoded until a
 * handler asks. The bytes are valid only while the command runs: use `copy` to
 * keep them.
 */
import { Buf, copyBytes, EMPTY_BUF, equalBytes, writeText } from './bytes.ts';
import { NOT_A_FLOAT, NOT_AN_INTEGER, ReplyError } from './errors.ts';
import { type Int64, parseDouble, parseInt64 } from './numbers.ts';
import { computeSlot } from './slot.ts';

/** The fields of one argument in `ranges`. The hash and the slot are cached once computed. */
export const enum Range {
  Start = 0,
  Size = 1,
  Hash = 2,
  Slot = 3,
  Words = 4,
  Unknown = -1,
}

const NO_RANGES: Int32Array = new Int32Array(0);
/** No keyword is longer than this, so a huge argument is never converted to a string to be matched or quoted. */
const MAX_KEYWORD_BYTES = 128;

export function setRange(ranges: Int32Array, rangeIndex: number, start: number, size: number): void {
  ranges[rangeIndex + Range.Start] = start;
  ranges[rangeIndex + Range.Size] = size;
  ranges[rangeIndex + Range.Hash] = Range.Unknown;
  ranges[rangeIndex + Range.Slot] = Range.Unknown;
}

export function doubleRanges(ranges: Int32Array): Int32Array {
  const doubled = new Int32Array(ranges.length * 2);
  doubled.set(ranges);
  return doubled;
}

export class Args {
  buf = EMPTY_BUF;
  count = 0;
  ranges = NO_RANGES;
  /** The index in `ranges` of argument 0. */
  base = 0;
  /** The range of the entire request in `buf` if it arrived as RESP; otherwise `rawSize` is 0. */
  rawStart = 0;
  rawSize = 0;

  /** Creates arguments from byte strings. */
  static of(...texts: string[]): Args {
    return Args.from(texts);
  }

  static from(texts: readonly string[]): Args {
    const args = new Args();
    args.buf = Buf.of(texts.join(''));
    args.ranges = new Int32Array(texts.length * Range.Words);
    let offset = 0;
    for (const text of texts) {
      setRange(args.ranges, args.count++ * Range.Words, offset, text.length);
      offset += text.length;
    }
    return args;
  }

  getStart(index: number): number {
    return this.ranges[this.base + index * Range.Words];
  }

  getSize(index: number): number {
    return this.ranges[this.base + index * Range.Words + Range.Size];
  }

  /** Returns the cluster slot of the key in argument `index`. */
  getSlot(index: number): number {
    const { ranges } = this;
    const rangeIndex = this.base + index * Range.Words;
    if (ranges[rangeIndex + Range.Slot] === Range.Unknown) {
      ranges[rangeIndex + Range.Slot] = computeSlot(this.buf, ranges[rangeIndex], ranges[rangeIndex + Range.Size]);
    }
    return ranges[rangeIndex + Range.Slot];
  }

  /** Returns true if argument `index` equals the upper-case `keyword`, ignoring case. */
  is(index: number, keyword: string): boolean {
    if (this.getSize(index) !== keyword.length) return false;
    const bytes = this.buf.bytes;
    const start = this.getStart(index);
    for (let i = 0; i < keyword.length; i++) {
      const byte = bytes[start + i];
      if ((byte >= 97 && byte <= 122 ? byte - 32 : byte) !== keyword.charCodeAt(i)) return false;
    }
    return true;
  }

  equals(index: number, buf: Buf, start: number, size: number): boolean {
    return this.getSize(index) === size && equalBytes(this.buf, this.getStart(index), buf, start, size);
  }

  /** Returns argument `index` as a byte string. It allocates, so hot commands avoid it. */
  getText(index: number): string {
    return this.buf.getText(this.getStart(index), this.getSize(index));
  }

  /** Returns the arguments from index `first` on, as byte strings. */
  getTexts(first: number): string[] {
    return Array.from({ length: this.count - first }, (_, i) => this.getText(first + i));
  }

  /** Returns a prefix of argument `index`, to quote in an error. */
  getExcerpt(index: number): string {
    return this.buf.getText(this.getStart(index), Math.min(this.getSize(index), MAX_KEYWORD_BYTES));
  }

  /** Returns argument `index` in upper case, for a `switch` over options outside the hot path. */
  getKeyword(index: number): string {
    return this.getExcerpt(index).toUpperCase();
  }

  getInt64(index: number, error = NOT_AN_INTEGER): Int64 {
    const value = parseInt64(this.buf, this.getStart(index), this.getSize(index));
    if (value === undefined) throw error;
    return value;
  }

  /** Parses a 64-bit integer, rounded beyond 2^53. That suits counts and positions, which are clamped. */
  getInt(index: number, error = NOT_AN_INTEGER): number {
    return Number(this.getInt64(index, error));
  }

  /** Parses an integer from `min` to `max`. `error`, if present, is also thrown for a non-integer. */
  getIntInRange(index: number, min: Int64, max: Int64, error?: ReplyError): number {
    const value = this.getInt64(index, error);
    if (value >= min && value <= max) return Number(value);
    throw error ?? new ReplyError(`ERR value is out of range, value must between ${min} and ${max}`);
  }

  getDouble(index: number, error = NOT_A_FLOAT): number {
    const value = parseDouble(this.buf, this.getStart(index), this.getSize(index));
    if (Number.isNaN(value)) throw error;
    return value;
  }

  /** Returns a copy that owns its memory. */
  copy(): Args {
    let totalBytes = 0;
    for (let i = 0; i < this.count; i++) totalBytes += this.getSize(i);
    return new ArgsBuilder(totalBytes, this.count).addAll(this).args;
  }
}

/** Builds arguments that no client sent, such as a key that SORT derives, in reusable memory. */
export class ArgsBuilder {
  readonly args = new Args();
  private usedBytes = 0;

  constructor(sizeBytes = 256, count = 4) {
    this.args.buf = new Buf(Buffer.allocUnsafe(sizeBytes));
    this.args.ranges = new Int32Array(Math.max(count, 1) * Range.Words);
  }

  reset(): this {
    this.args.count = 0;
    this.usedBytes = 0;
    return this;
  }

  add(from: Buf, start: number, size: number): this {
    const offset = this.reserve(size);
    copyBytes(from, start, this.args.buf, offset, size);
    return this;
  }

  addAll(from: Args): this {
    for (let i = 0; i < from.count; i++) this.add(from.buf, from.getStart(i), from.getSize(i));
    return this;
  }

  addText(text: string): this {
    const offset = this.reserve(text.length);
    writeText(text, this.args.buf, offset);
    return this;
  }

  /** Adds an argument for the caller to fill, and returns its offset in `args.buf`, which may have been replaced. */
  reserve(size: number): number {
    const { args, usedBytes } = this;
    if (usedBytes + size > args.buf.size) {
      const grown = Buf.allocate(Math.max(usedBytes + size, args.buf.size * 2));
      copyBytes(args.buf, 0, grown, 0, usedBytes);
      args.buf = grown;
    }
    if (args.count * Range.Words === args.ranges.length) args.ranges = doubleRanges(args.ranges);
    setRange(args.ranges, args.count++ * Range.Words, usedBytes, size);
    this.usedBytes += size;
    return usedBytes;
  }
}

const SCRATCH_BYTES = 1024;
const scratch = new ArgsBuilder(SCRATCH_BYTES);

/**
 * Returns an empty builder that is valid until the next call. For a long key it is a new one, so the key is not
 * retained.
 */
export function acquireScratchArgs(sizeBytes: number): ArgsBuilder {
  return sizeBytes <= SCRATCH_BYTES ? scratch.reset() : new ArgsBuilder(sizeBytes);
}
