/**
 * Parses the lengths, strings and numbers of RDB from untrusted input that may arrive in chunks.
 *
 * A value's reader is a generator. It waits for the next fields before it reads them:
 *
 *     while (!input.hasFields(Field.String, 8)) yield;
 *
 * The generator's caller may move the input bytes only after a yield at which `needsInput` is set.
 * An RdbString therefore stays valid until `hasFields` next returns false; any other yield only ends a time slice.
 */
import { checkAddressCapacity, MAX_ALLOCATION_BYTES } from '../memory/heap.ts';
import { Buf, copyBytes, EMPTY_BUF } from '../protocol/bytes.ts';
import { type Int64, loadInt64, MAX_INT64_CHARS, writeInt64 } from '../protocol/numbers.ts';
import { checkFormat, Prefix, Version } from './format.ts';
import { LzfDecompressor, MAX_EXPANSION } from './lzf.ts';
import type { Steps } from './writer.ts';

/** Variable-size fields for `hasFields`, which also accepts a number of bytes. */
export const enum Field {
  Length = -1,
  String = -2,
}

/** Ensures that the longest value and its key fit in one allocation. */
const MAX_STRING_BYTES = MAX_ALLOCATION_BYTES / 2;
export const EXCERPT_BYTES = 256;
const DECOMPRESSION_CHUNK_BYTES = 256 * 1024;
const STRING_TOO_LONG = 'a string is longer than 1 GiB';

/** A string that was read: `size` bytes from `start` in `buf`. */
export class RdbString {
  buf = EMPTY_BUF;
  start = 0;
  size = 0;
  private ownBuf = EMPTY_BUF;

  set(buf: Buf, start: number, size: number): this {
    this.buf = buf;
    this.start = start;
    this.size = size;
    return this;
  }

  setInteger(value: Int64): this {
    this.reserve(MAX_INT64_CHARS);
    this.size = writeInt64(value, this.buf, 0);
    return this;
  }

  /** Points this string at `size` uninitialized bytes in its own buffer. */
  reserve(size: number): this {
    if (this.ownBuf.size < size) this.ownBuf = new Buf(Buffer.allocUnsafe(Math.max(size, 2 * Math.min(size, 1 << 16))));
    return this.set(this.ownBuf, 0, size);
  }

  /** Copies the bytes to this string's own buffer, so that they stay valid while the reader waits for input. */
  detach(): this {
    const { buf, start, size } = this;
    if (buf !== this.ownBuf) copyBytes(buf, start, this.reserve(size).buf, 0, size);
    return this;
  }

  /** Returns a prefix of the string, for an error message. */
  getExcerpt(): string {
    return this.buf.getText(this.start, Math.min(this.size, EXCERPT_BYTES));
  }

  toString(): string {
    return this.buf.getText(this.start, this.size);
  }
}

export class RdbReader {
  buf = EMPTY_BUF;
  offset = 0;
  end = 0;
  version: number = Version.Common;
  /** True if the last `hasFields` returned false. */
  needsInput = false;
  /** True if more input may arrive after `end`. */
  mayReceiveMore = false;
  /** Set by `readStringPrefix`: the size of the string and its size in the input, which differ if it is compressed. */
  stringBytes = 0;
  storedBytes = 0;
  /** Scratch objects for a value's reader. They are per instance, since several loads may be in progress. */
  readonly name = new RdbString();
  readonly value = new RdbString();
  readonly packed = new RdbString();
  readonly decompressor = new LzfDecompressor();
  /** The field names of each hash template that the file has defined so far, by template id. */
  readonly hashTemplates = new Map<Int64, Buf[]>();

  /** Returns true if the input contains these next fields completely. */
  hasFields(first: Field | number, second: Field | number = 0, third: Field | number = 0): boolean {
    this.needsInput =
      this.getFieldEnd(this.getFieldEnd(this.getFieldEnd(this.offset, first), second), third) > this.end;
    return !this.needsInput;
  }

  /** Advances by `sizeBytes` and returns the previous offset. */
  skip(sizeBytes: number): number {
    const { offset } = this;
    this.offset = offset + sizeBytes;
    return offset;
  }

  readByte(): number {
    return this.buf.bytes[this.offset++];
  }

  readInt64(): Int64 {
    return loadInt64(this.buf, this.skip(8));
  }

  readDouble(): number {
    return this.buf.view.getFloat64(this.skip(8), true);
  }

  /** The result is rounded above 2^53. */
  readLength(): number {
    return this.decodeLength(this.skip(this.getLengthFieldBytes(this.offset)));
  }

  /** Reads an unsigned 64-bit integer in the length encoding. The result is a bigint only above 2^53. */
  readUint64(): Int64 {
    const rounded = this.readLength();
    return Number.isSafeInteger(rounded) ? rounded : this.buf.view.getBigUint64(this.offset - 8);
  }

  readString(target: RdbString): RdbString {
    const { buf } = this;
    if (this.isNextInteger()) {
      const prefix = this.readByte();
      if (prefix === Prefix.Int8) return target.setInteger(buf.view.getInt8(this.skip(1)));
      if (prefix === Prefix.Int16) return target.setInteger(buf.view.getInt16(this.skip(2), true));
      return target.setInteger(buf.view.getInt32(this.skip(4), true));
    }
    const isCompressed = this.readStringPrefix();
    const start = this.skip(this.storedBytes);
    if (!isCompressed) return target.set(buf, start, this.stringBytes);
    // The size of a payload does not bound the size of its compressed strings.
    checkAddressCapacity(this.stringBytes);
    const decompressor = this.decompressor.open(target.reserve(this.stringBytes).buf, 0, this.stringBytes);
    let offset = start;
    // Decompress in chunks, since `decompress` reports progress once per call.
    for (let end = start + DECOMPRESSION_CHUNK_BYTES; end < this.offset; end += DECOMPRESSION_CHUNK_BYTES)
      offset = decompressor.decompress(buf, offset, end);
    decompressor.checkEnd(this.offset - decompressor.decompress(buf, offset, this.offset));
    return target;
  }

  /** Returns true if the next string is encoded as an integer. */
  isNextInteger(): boolean {
    const prefix = this.buf.bytes[this.offset];
    return prefix >= Prefix.Int8 && prefix <= Prefix.Int32;
  }

  /** Reads the prefix of a string that is not encoded as an integer. Returns true if the string is compressed. */
  readStringPrefix(): boolean {
    const isCompressed = this.buf.bytes[this.offset] === Prefix.Lzf;
    if (isCompressed) this.offset++;
    this.storedBytes = this.readStringLength();
    this.stringBytes = isCompressed ? this.readStringLength() : this.storedBytes;
    checkFormat(
      this.stringBytes / MAX_EXPANSION <= this.storedBytes,
      'the declared length of a compressed string exceeds the maximum expansion',
    );
    return isCompressed;
  }

  /** Waits for a length and reads it. This and the generators below are for fields outside hot loops. */
  *awaitLength(): Steps<number> {
    while (!this.hasFields(Field.Length)) yield;
    return this.readLength();
  }

  *awaitUint64(): Steps<Int64> {
    while (!this.hasFields(Field.Length)) yield;
    return this.readUint64();
  }

  *awaitInt64(): Steps<Int64> {
    while (!this.hasFields(8)) yield;
    return this.readInt64();
  }

  *awaitString(target: RdbString): Steps<RdbString> {
    while (!this.hasFields(Field.String)) yield;
    return this.readString(target);
  }

  *skipLengths(count: number): Steps {
    for (let i = 0; i < count; i++) yield* this.awaitLength();
  }

  private readStringLength(): number {
    const size = this.readLength();
    checkFormat(size <= MAX_STRING_BYTES, STRING_TOO_LONG);
    return size | 0;
  }

  /** Returns the offset after the `field` at `offset`. The result exceeds `end` if the field is incomplete. */
  private getFieldEnd(offset: number, field: Field | number): number {
    if (field >= 0) return offset + field;
    const { end } = this;
    if (offset >= end) return end + 1;
    const prefix = this.buf.bytes[offset];
    if (field === Field.Length) return offset + this.getLengthFieldBytes(offset);
    if (prefix < Prefix.Length14) return offset + 1 + prefix;
    if (prefix >= Prefix.Int8 && prefix <= Prefix.Int32) return offset + 1 + (1 << (prefix & 3));
    const sizeOffset = prefix === Prefix.Lzf ? offset + 1 : offset;
    const sizeEnd = this.getFieldEnd(sizeOffset, Field.Length);
    const start = prefix === Prefix.Lzf ? this.getFieldEnd(sizeEnd, Field.Length) : sizeEnd;
    if (start > end) return start;
    const size = this.decodeLength(sizeOffset);
    checkFormat(size <= MAX_STRING_BYTES, STRING_TOO_LONG);
    return Math.min(start + size, end + 1) | 0;
  }

  private getLengthFieldBytes(offset: number): number {
    const prefix = this.buf.bytes[offset];
    if (prefix < Prefix.Length32) return 1 + (prefix >> 6);
    checkFormat(prefix <= Prefix.Length64, 'a length has an unknown encoding');
    return prefix === Prefix.Length32 ? 5 : 9;
  }

  private decodeLength(offset: number): number {
    const { view } = this.buf;
    const prefix = view.getUint8(offset);
    if (prefix < Prefix.Length14) return prefix;
    if (prefix < Prefix.Length32) return view.getUint16(offset) & 0x3fff;
    const first = view.getUint32(offset + 1);
    return prefix === Prefix.Length32 ? first : first * 2 ** 32 + view.getUint32(offset + 5);
  }
}
