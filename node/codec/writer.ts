/** Encodes the lengths, strings and numbers of RDB into a growable buffer. */
import { resizeBuffer } from '../protocol/buffer-pool.ts';
import { Buf, copyBytes, EMPTY_BUF, writeText } from '../protocol/bytes.ts';
import { type Int64, parseInt64, storeInt64 } from '../protocol/numbers.ts';
import { reportProcessedBytes, reportProgress } from '../protocol/progress.ts';
import { Prefix } from './format.ts';
import { compress, getCompressedBound } from './lzf.ts';

/** Work that yields after each small step. */
export type Steps<Result = void> = Generator<void, Result>;

export function runToCompletion<Result>(steps: Steps<Result>): Result {
  for (;;) {
    reportProgress();
    const step = steps.next();
    if (step.done) return step.value;
  }
}

export interface WriterSettings {
  /** The `rdbcompression` setting. */
  readonly compresses: boolean;
}

/** A string up to this size is written in one step. */
export const STEP_BYTES = 64 * 1024;
const COLLECTION_STEP_BYTES = 4096;
const MIN_COMPRESSED_BYTES = 21;
/** Compression must save more than its longer prefix costs. */
const MIN_SAVED_BYTES = 5;
const MAX_LENGTH_BYTES = 9;
/** The length of "-2147483648". */
const MAX_INT32_CHARS = 11;

const enum Sampling {
  MinRunLength = 64,
  /** A prime, so that alternating strings (keys and values, or fields and values) are both sampled. */
  Interval = 17,
  MaxBytes = 256,
}

const compressed = Buf.allocate(getCompressedBound(STEP_BYTES));

export class RdbWriter {
  buf = EMPTY_BUF;
  size = 0;
  private stepEnd = 0;
  /** The number of strings since the last one that compression made smaller. */
  private incompressibleRun = 0;
  private readonly settings: WriterSettings;

  constructor(settings: WriterSettings) {
    this.settings = settings;
  }

  /** Returns true once per `COLLECTION_STEP_BYTES` written. The writer of a collection should then yield. */
  shouldYield(): boolean {
    if (this.size < this.stepEnd && this.size >= this.stepEnd - COLLECTION_STEP_BYTES) return false;
    reportProcessedBytes(COLLECTION_STEP_BYTES);
    this.stepEnd = this.size + COLLECTION_STEP_BYTES;
    return true;
  }

  /** Appends `sizeBytes` for the caller to fill, and returns their offset. This may replace `buf`. */
  reserve(sizeBytes: number): number {
    const offset = this.size;
    if (offset + sizeBytes > this.buf.size) this.buf = resizeBuffer(this.buf, 0, offset, offset + sizeBytes);
    this.size = offset + sizeBytes;
    return offset;
  }

  writeByte(value: number): void {
    const offset = this.reserve(1);
    this.buf.bytes[offset] = value;
  }

  writeBytes(source: Buf, start: number, size: number): void {
    const offset = this.reserve(size);
    copyBytes(source, start, this.buf, offset, size);
  }

  writeRawText(text: string): void {
    const offset = this.reserve(text.length);
    writeText(text, this.buf, offset);
  }

  /** Writes any unsigned 64-bit integer in the length encoding. */
  writeLength(value: Int64): void {
    if (typeof value !== 'number' || value >= 1 << 14) return this.writeWideLength(value);
    if (value >= Prefix.Length14) this.writeByte(Prefix.Length14 | (value >> 8));
    this.writeByte(value);
  }

  writeInt64(value: Int64): void {
    const offset = this.reserve(8);
    storeInt64(value, this.buf, offset);
  }

  writeDouble(value: number): void {
    const offset = this.reserve(8);
    this.buf.view.setFloat64(offset, value, true);
  }

  /** Writes a string without yielding, in its shortest encoding. */
  writeString(source: Buf, start: number, size: number): void {
    if (size > STEP_BYTES) return runToCompletion(this.writeLongString(source, start, size));
    if (size <= MAX_INT32_CHARS) {
      const integer = parseInt64(source, start, size);
      if (typeof integer === 'number' && integer === (integer | 0)) return this.writeIntegerString(integer);
    } else if (size >= MIN_COMPRESSED_BYTES && this.isWorthCompressing(size)) {
      const compressedBytes = compress(source, start, size, compressed, 0);
      if (compressedBytes <= size - MIN_SAVED_BYTES) {
        this.incompressibleRun = 0;
        this.writeCompressedPrefix(compressedBytes, size);
        return this.writeBytes(compressed, 0, compressedBytes);
      }
    }
    this.writeLength(size);
    this.writeBytes(source, start, size);
  }

  writeText(text: string): void {
    this.writeString(Buf.of(text), 0, text.length);
  }

  /** Writes a string of any size in steps. Its bytes must not move meanwhile. */
  *writeLongString(source: Buf, start: number, size: number): Steps {
    if (size <= STEP_BYTES) return this.writeString(source, start, size);
    const end = start + size;
    // The compressed size comes first. Compressing twice finds it without holding the result in memory.
    let compressedBytes = this.settings.compresses ? 0 : size;
    for (let offset = start; offset < end && compressedBytes < size; offset += STEP_BYTES, yield) {
      compressedBytes += compress(source, offset, Math.min(end - offset, STEP_BYTES), compressed, 0);
    }
    const compresses = compressedBytes <= size - (size >> 4);
    if (compresses) this.writeCompressedPrefix(compressedBytes, size);
    else this.writeLength(size);
    for (let offset = start; offset < end; offset += STEP_BYTES, yield) {
      const chunkBytes = Math.min(end - offset, STEP_BYTES);
      if (compresses) this.writeBytes(compressed, 0, compress(source, offset, chunkBytes, compressed, 0));
      else this.writeBytes(source, offset, chunkBytes);
    }
  }

  /** Samples short strings after many failures. With random ids as data, trying each would be half of a save's work. */
  private isWorthCompressing(size: number): boolean {
    if (!this.settings.compresses) return false;
    const runLength = this.incompressibleRun;
    this.incompressibleRun =
      runLength < Sampling.MinRunLength + Sampling.Interval - 1 ? runLength + 1 : Sampling.MinRunLength;
    return runLength <= Sampling.MinRunLength || size > Sampling.MaxBytes;
  }

  private writeCompressedPrefix(compressedBytes: number, size: number): void {
    this.writeByte(Prefix.Lzf);
    this.writeLength(compressedBytes);
    this.writeLength(size);
  }

  private writeWideLength(value: Int64): void {
    const isWide = value > 0xffffffff;
    const offset = this.reserve(isWide ? MAX_LENGTH_BYTES : 5);
    const { view } = this.buf;
    view.setUint8(offset, isWide ? Prefix.Length64 : Prefix.Length32);
    if (isWide) view.setBigUint64(offset + 1, BigInt(value));
    else view.setUint32(offset + 1, Number(value));
  }

  private writeIntegerString(value: number): void {
    const widthLog = value === (value << 24) >> 24 ? 0 : value === (value << 16) >> 16 ? 1 : 2;
    this.writeByte(Prefix.Int8 + widthLog);
    for (let i = 0; i < 1 << widthLog; i++) this.writeByte(value >> (8 * i));
  }
}
