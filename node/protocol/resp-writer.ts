/**
 * Writes RESP into one growing buffer, in the connection's protocol version.
 *
 * A handler calls the method for a type, such as `map`, `double` or `null`, and the writer chooses the RESP2 or RESP3
 * encoding. Strings are byte strings unless a method's name says UTF-8.
 */
import type { Args } from './args.ts';
import { acquireBuffer, MAX_BUFFER_BYTES, releaseBuffer, resizeBuffer } from './buffer-pool.ts';
import { Buf, copyBytes, EMPTY_BUF, moveBytes, writeText } from './bytes.ts';
import { ReplyError } from './errors.ts';
import { formatDouble, type Int64, trimDecimals, writeInt64, writeTenThousandths } from './numbers.ts';

const enum TypeByte {
  Bulk = 36,
  Map = 37,
  Array = 42,
  Double = 44,
  Integer = 58,
  Push = 62,
  Set = 126,
  CrLf = 0x0a0d,
}

const MIN_INITIAL_BYTES = 4 * 1024;
const MAX_INITIAL_BYTES = 256 * 1024;
/** A type byte, any 64-bit integer and CRLF. */
const MAX_HEADER_BYTES = 24;
/** From this size on, a reply that can repeat a value should be measured before more of it is written. */
export const LARGE_REPLY_BYTES = 16 * 1024 * 1024;
const TOO_LARGE = new ReplyError('ERR the reply would be larger than 2 GB');
const doubleDigits = Buf.allocate(32);

/** Returns the size that `bulk` writes for `text`, or an upper bound on that of `null` if it is undefined. */
export function getBulkBytes(text: { readonly size: number } | undefined): number {
  return text === undefined ? 5 : String(text.size).length + text.size + 5;
}

export class RespWriter {
  buf = EMPTY_BUF;
  /** The number of bytes written. Setting an earlier value discards the later bytes. */
  size = 0;
  resp3 = false;
  private readonly tooLargeError: Error;
  /** The initial capacity. Consecutive replies tend to have similar sizes, so using the last size avoids growing. */
  private initialCapacity = 0;

  /** The number of bytes that can still be written. */
  get remainingBytes(): number {
    return MAX_BUFFER_BYTES - this.size;
  }

  /** Allocates capacity for `sizeBytes` more in one step, or throws before anything is copied. */
  ensureCapacity(sizeBytes: number): void {
    this.reserve(sizeBytes + MAX_HEADER_BYTES);
  }

  /** `tooLargeError` is thrown by a write that would exceed 2 GB. */
  constructor(tooLargeError: Error = TOO_LARGE) {
    this.tooLargeError = tooLargeError;
  }

  ok(): void {
    const offset = this.reserve(5);
    this.buf.view.setInt32(offset, 0x0d4b4f2b, true);
    this.buf.bytes[offset + 4] = 10;
    this.size = offset + 5;
  }

  status(text: string): void {
    this.rawText(`+${text}\r\n`);
  }

  /** Line breaks become spaces, so that client input quoted in `message` cannot inject another reply. */
  error(message: string): void {
    this.rawText(`-${message.replace(/[\r\n]/g, ' ')}\r\n`);
  }

  integer(value: Int64): void {
    this.writeLine(TypeByte.Integer, value);
  }

  bulk(from: Buf, start: number, size: number): void {
    const offset = this.reserveBulk(size);
    copyBytes(from, start, this.buf, offset, size);
  }

  /** Writes a bulk string for the caller to fill, and returns the offset of its bytes in `buf`. */
  reserveBulk(size: number): number {
    const offset = this.writeHeader(TypeByte.Bulk, size, this.reserve(size + MAX_HEADER_BYTES + 2));
    this.buf.view.setUint16(offset + size, TypeByte.CrLf, true);
    this.size = offset + size + 2;
    return offset;
  }

  bulkArg(args: Args, index: number): void {
    this.bulk(args.buf, args.getStart(index), args.getSize(index));
  }

  bulkText(text: string): void {
    const offset = this.reserveBulk(text.length);
    writeText(text, this.buf, offset);
  }

  bulkUtf8(text: string): void {
    this.bulkText(Buffer.from(text).toString('latin1'));
  }

  bulkInteger(value: Int64): void {
    // The digits are first written beyond their final offset, since the header needs their count.
    const digitsOffset = this.reserve(4 * MAX_HEADER_BYTES) + 3 * MAX_HEADER_BYTES;
    this.bulk(this.buf, digitsOffset, writeInt64(value, this.buf, digitsOffset) - digitsOffset);
  }

  /** An array of bulk strings. */
  bulkTexts(texts: readonly string[]): void {
    this.array(texts.length);
    for (const text of texts) this.bulkText(text);
  }

  double(value: number): void {
    if (Number.isSafeInteger(value) && !Object.is(value, -0)) {
      if (this.resp3) this.writeLine(TypeByte.Double, value);
      else this.bulkInteger(value);
      return;
    }
    // Prices and most other fractions have few decimals, and are formatted without creating a string.
    const scaled = Math.round(value * 10_000);
    const isShort = scaled / 10_000 === value && scaled !== 0 && Math.abs(scaled) < 1e15;
    const size = isShort
      ? trimDecimals(doubleDigits, writeTenThousandths(scaled, doubleDigits, 0))
      : writeText(formatDouble(value), doubleDigits, 0);
    this.formattedDouble(doubleDigits, size);
  }

  /** A double whose text is the first `size` bytes of `from`. */
  formattedDouble(from: Buf, size: number): void {
    if (!this.resp3) return this.bulk(from, 0, size);
    const offset = this.reserve(size + 3);
    this.buf.bytes[offset] = TypeByte.Double;
    copyBytes(from, 0, this.buf, offset + 1, size);
    this.buf.view.setUint16(offset + 1 + size, TypeByte.CrLf, true);
    this.size = offset + size + 3;
  }

  boolean(value: boolean): void {
    if (this.resp3) this.rawText(value ? '#t\r\n' : '#f\r\n');
    else this.integer(value ? 1 : 0);
  }

  /** Writes human-readable text, such as that of INFO. */
  verbatim(text: string): void {
    if (this.resp3) this.rawText(`=${text.length + 4}\r\ntxt:${text}\r\n`);
    else this.bulkText(text);
  }

  null(): void {
    this.rawText(this.resp3 ? '_\r\n' : '$-1\r\n');
  }

  nullArray(): void {
    this.rawText(this.resp3 ? '_\r\n' : '*-1\r\n');
  }

  array(count: number): void {
    this.writeLine(TypeByte.Array, count);
  }

  map(pairs: number): void {
    if (this.resp3) this.writeLine(TypeByte.Map, pairs);
    else this.array(pairs * 2);
  }

  set(count: number): void {
    this.writeLine(this.resp3 ? TypeByte.Set : TypeByte.Array, count);
  }

  push(count: number): void {
    this.writeLine(this.resp3 ? TypeByte.Push : TypeByte.Array, count);
  }

  /**
   * For a count that is known only afterwards: save `size` as `start`, write the elements, and then insert the header.
   * Inner collections must be closed before outer ones.
   */
  insertArrayHeader(start: number, count: number): void {
    this.insertLine(start, TypeByte.Array, count);
  }

  insertSetHeader(start: number, count: number): void {
    this.insertLine(start, this.resp3 ? TypeByte.Set : TypeByte.Array, count);
  }

  /** Inserts a bulk string at offset `start`, as a scan does with its cursor. */
  insertBulkText(start: number, text: string): void {
    const end = this.size;
    this.bulkText(text);
    this.rotate(start, end);
  }

  /** Writes a command as a client would send it. */
  command(args: Args): void {
    if (args.rawSize > 0) return this.raw(args.buf, args.rawStart, args.rawSize);
    this.array(args.count);
    for (let i = 0; i < args.count; i++) this.bulkArg(args, i);
  }

  /** Writes bytes that are already RESP. */
  raw(from: Buf, start: number, size: number): void {
    const offset = this.reserve(size);
    copyBytes(from, start, this.buf, offset, size);
    this.size = offset + size;
  }

  rawText(text: string): void {
    const offset = this.reserve(text.length);
    this.size = writeText(text, this.buf, offset);
  }

  /** Discards the output, and releases the buffer to the pool. */
  clear(): void {
    releaseBuffer(this.buf);
    this.detachBuffer();
  }

  /** Like `clear`, but the caller has taken ownership of the buffer. */
  detachBuffer(): void {
    if (this.size > 0) this.initialCapacity = Math.min(this.size + 4 * MAX_HEADER_BYTES, MAX_INITIAL_BYTES);
    this.buf = EMPTY_BUF;
    this.size = 0;
  }

  /** Ensures capacity for `sizeBytes` more, which may replace `buf`, and returns the write offset. */
  private reserve(sizeBytes: number): number {
    if (this.size + sizeBytes > this.buf.size) this.grow(this.size + sizeBytes);
    return this.size;
  }

  private grow(minBytes: number): void {
    if (minBytes > MAX_BUFFER_BYTES) throw this.tooLargeError;
    if (this.buf === EMPTY_BUF) this.buf = acquireBuffer(Math.max(minBytes, this.initialCapacity, MIN_INITIAL_BYTES));
    else this.buf = resizeBuffer(this.buf, 0, this.size, minBytes);
  }

  private writeLine(typeByte: TypeByte, value: Int64): void {
    this.size = this.writeHeader(typeByte, value, this.reserve(MAX_HEADER_BYTES));
  }

  private writeHeader(typeByte: TypeByte, value: Int64, offset: number): number {
    const { buf } = this;
    if (typeof value === 'number' && value >= 0 && value < 100) {
      if (value < 10) {
        buf.view.setInt32(offset, typeByte | ((48 + value) << 8) | (TypeByte.CrLf << 16), true);
        return offset + 4;
      }
      const tens = (value / 10) | 0;
      buf.bytes[offset] = typeByte;
      buf.view.setInt32(offset + 1, (48 + tens) | ((48 + value - tens * 10) << 8) | (TypeByte.CrLf << 16), true);
      return offset + 5;
    }
    buf.bytes[offset] = typeByte;
    const end = writeInt64(value, buf, offset + 1);
    buf.view.setUint16(end, TypeByte.CrLf, true);
    return end + 2;
  }

  private insertLine(start: number, typeByte: TypeByte, count: number): void {
    const end = this.size;
    this.writeLine(typeByte, count);
    this.rotate(start, end);
  }

  /** Moves the bytes after `end` to `start`, and shifts the bytes in between. */
  private rotate(start: number, end: number): void {
    const movedBytes = this.size - end;
    this.reserve(movedBytes);
    moveBytes(this.buf, start, start + movedBytes, this.size - start);
    copyBytes(this.buf, end + movedBytes, this.buf, start, movedBytes);
  }
}
