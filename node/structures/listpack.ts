/**
 * The elements of every packed collection, in the encoding of Redis's listpacks.
 *
 *   0xxxxxxx                 integer, 0 to 127
 *   10xxxxxx + bytes         string of up to 63 bytes
 *   110xxxxx yyyyyyyy        integer of 13 bits
 *   1110xxxx yyyyyyyy + ...  string of up to 4095 bytes
 *   11110000 u32 + bytes     longer string
 *   11110001 to 11110100     integer of 16, 24, 32 or 64 bits
 *
 * Each is followed by its length (the backlen), seven bits per byte, for reverse iteration.
 * RDB files hold the same elements, so one reader serves both. In memory there is
 * no header or end marker, and a string that represents an integer always has the shortest integer encoding, so equal
 * elements are equal bytes. Untrusted bytes must first pass `validateElement`.
 */
import { Buf, copyBytes, EMPTY_BUF, equalBytes } from '../protocol/bytes.ts';
import { type Int64, loadInt64, MAX_INT64_CHARS, parseInt64, storeInt64, writeInt64 } from '../protocol/numbers.ts';

const enum Tag {
  String6 = 0x80,
  Int13 = 0xc0,
  String12 = 0xe0,
  String32 = 0xf0,
  Int16 = 0xf1,
  Int24 = 0xf2,
  Int32 = 0xf3,
  Int64 = 0xf4,
}

/** The header and end marker of a listpack in Redis and in RDB. Valkey's size limits include them. */
export const LISTPACK_FRAME_BYTES = 7;

const WIDE_INTEGER_BYTES = [3, 4, 5, 9];
/** The first byte of an integer's decimal text is at most this. */
const DIGIT_NINE = 57;

/** Returns the size of an element without its backlen. */
function getBodyBytes(buf: Buf, offset: number): number {
  const tag = buf.bytes[offset];
  if (tag < Tag.String6) return 1;
  if (tag < Tag.Int13) return (tag & 63) + 1;
  if (tag < Tag.String12) return 2;
  if (tag < Tag.String32) return (buf.view.getUint16(offset) & 4095) + 2;
  return tag === Tag.String32 ? buf.view.getUint32(offset + 1, true) + 5 : WIDE_INTEGER_BYTES[tag - Tag.Int16];
}

/** The irregular thresholds are defined by the listpack format. */
function getBacklenBytes(bodyBytes: number): number {
  if (bodyBytes < 128) return 1;
  if (bodyBytes < 16_383) return 2;
  if (bodyBytes < 2_097_151) return 3;
  return bodyBytes < 268_435_455 ? 4 : 5;
}

/** Returns the offset after the element at `offset`. */
export function getNextOffset(buf: Buf, offset: number): number {
  const tag = buf.bytes[offset];
  if ((tag & 0xc0) === Tag.String6) return offset + (tag & 63) + 2;
  const bodyBytes = getBodyBytes(buf, offset);
  return offset + bodyBytes + getBacklenBytes(bodyBytes);
}

/** Like `getNextOffset` for untrusted bytes. Returns -1 unless a well-formed element is at `offset`, before `end`. */
export function validateElement(buf: Buf, offset: number, end: number): number {
  const tag = buf.bytes[offset];
  if (tag >= Tag.Int13) return validateLongElement(buf, offset, end, tag);
  const bodyBytes = tag < Tag.String6 ? 1 : (tag & 63) + 1;
  return offset + bodyBytes < end && buf.bytes[offset + bodyBytes] === bodyBytes ? offset + bodyBytes + 1 : -1;
}

function validateLongElement(buf: Buf, offset: number, end: number, tag: number): number {
  if (end - offset < (tag === Tag.String32 ? 5 : 2) || tag > Tag.Int64) return -1;
  const bodyBytes = getBodyBytes(buf, offset);
  const next = offset + bodyBytes + getBacklenBytes(bodyBytes);
  if (next > end) return -1;
  let rest = bodyBytes;
  for (let backlenOffset = next - 1; backlenOffset > offset + bodyBytes; backlenOffset--, rest >>>= 7) {
    if (buf.bytes[backlenOffset] !== ((rest & 127) | 128)) return -1;
  }
  return buf.bytes[offset + bodyBytes] === rest ? next : -1;
}

/** Returns the offset of the element that ends at `end`. */
export function getPreviousOffset(buf: Buf, end: number): number {
  let offset = end;
  let bodyBytes = 0;
  for (let shift = 0; ; shift += 7) {
    const byte = buf.bytes[--offset];
    bodyBytes |= (byte & 127) << shift;
    if (byte < 128) return offset - bodyBytes;
  }
}

export function isIntegerElement(buf: Buf, offset: number): boolean {
  const tag = buf.bytes[offset];
  return tag < Tag.String6 || (tag & 0xe0) === Tag.Int13 || tag > Tag.String32;
}

/** Returns the value of an element for which `isIntegerElement` is true. */
export function readIntegerElement(buf: Buf, offset: number): Int64 {
  const { view } = buf;
  const tag = buf.bytes[offset];
  if (tag < Tag.String6) return tag;
  if (tag < Tag.String12) return (view.getUint16(offset) << 19) >> 19;
  if (tag === Tag.Int16) return view.getInt16(offset + 1, true);
  if (tag === Tag.Int24) return view.getInt32(offset, true) >> 8;
  if (tag === Tag.Int32) return view.getInt32(offset + 1, true);
  return loadInt64(buf, offset + 1);
}

/**
 * Returns true if a well-formed element has the encoding that ElementWriter uses and, if a string, at most
 * `maxTextBytes`.
 */
export function isCanonicalElement(buf: Buf, offset: number, maxTextBytes: number): boolean {
  const tag = buf.bytes[offset];
  if (tag < Tag.String6) return true;
  if (tag >= Tag.Int13) return isCanonicalLongElement(buf, offset, tag, maxTextBytes);
  return (
    (tag & 63) <= maxTextBytes &&
    (buf.bytes[offset + 1] > DIGIT_NINE || parseInt64(buf, offset + 1, tag & 63) === undefined)
  );
}

function isCanonicalLongElement(buf: Buf, offset: number, tag: number, maxTextBytes: number): boolean {
  if (isIntegerElement(buf, offset))
    return canonicalWriter.setInteger(readIntegerElement(buf, offset)).matches(buf, offset);
  const textBytes = getBodyBytes(buf, offset) - getStringHeaderBytes(tag);
  return textBytes <= maxTextBytes && textBytes >= (tag < Tag.String32 ? 64 : 4096);
}

function getStringHeaderBytes(stringTag: number): number {
  return stringTag < Tag.Int13 ? 1 : stringTag < Tag.String32 ? 2 : 5;
}

/** Decodes one element at a time to a string: `size` bytes from `start` in `buf`. */
export class ElementReader {
  buf = EMPTY_BUF;
  start = 0;
  size = 0;
  private readonly digits = Buf.allocate(MAX_INT64_CHARS);

  /** Returns the offset after the element. */
  read(buf: Buf, offset: number): number {
    const tag = buf.bytes[offset];
    if ((tag & 0xc0) !== Tag.String6) return this.readIntegerOrLongString(buf, offset);
    // Comparing is cheaper than the write barrier of a store.
    if (this.buf !== buf) this.buf = buf;
    this.start = offset + 1;
    this.size = tag & 63;
    return offset + (tag & 63) + 2;
  }

  private readIntegerOrLongString(buf: Buf, offset: number): number {
    const bodyBytes = getBodyBytes(buf, offset);
    if (isIntegerElement(buf, offset)) {
      this.buf = this.digits;
      this.start = 0;
      this.size = writeInt64(readIntegerElement(buf, offset), this.digits, 0);
    } else {
      const headerBytes = getStringHeaderBytes(buf.bytes[offset]);
      this.buf = buf;
      this.start = offset + headerBytes;
      this.size = bodyBytes - headerBytes;
    }
    return offset + bodyBytes + getBacklenBytes(bodyBytes);
  }
}

/** One element, encoded once and then written or searched for. Its text is not copied until `write`. */
export class ElementWriter {
  /** The number of bytes that `write` writes. */
  sizeBytes = 0;
  private readonly header = Buf.allocate(9);
  private headerBytes = 0;
  private text = EMPTY_BUF;
  private textStart = 0;
  private textBytes = 0;

  setText(buf: Buf, start: number, size: number): this {
    const integer = parseInt64(buf, start, size);
    return integer === undefined ? this.setString(buf, start, size) : this.setInteger(integer);
  }

  /** Encodes the bytes as a string even if they represent an integer. For binary data, which is never searched for. */
  setString(buf: Buf, start: number, size: number): this {
    const { view } = this.header;
    this.text = buf;
    this.textStart = start;
    if (size < 64) {
      view.setUint8(0, Tag.String6 | size);
      return this.setSizes(1, size);
    }
    if (size < 4096) {
      view.setUint16(0, (Tag.String12 << 8) | size);
      return this.setSizes(2, size);
    }
    view.setUint8(0, Tag.String32);
    view.setUint32(1, size, true);
    return this.setSizes(5, size);
  }

  setInteger(value: Int64): this {
    const { view } = this.header;
    if (typeof value !== 'number' || value !== (value | 0)) {
      view.setUint8(0, Tag.Int64);
      storeInt64(value, this.header, 1);
      return this.setSizes(9, 0);
    }
    if (value >= 0 && value < 128) {
      view.setUint8(0, value);
      return this.setSizes(1, 0);
    }
    if (value === (value << 19) >> 19) {
      view.setUint16(0, (Tag.Int13 << 8) | (value & 0x1fff));
      return this.setSizes(2, 0);
    }
    const width = value === (value << 16) >> 16 ? 2 : value === (value << 8) >> 8 ? 3 : 4;
    view.setUint8(0, Tag.Int16 + width - 2);
    view.setInt32(1, value, true);
    return this.setSizes(1 + width, 0);
  }

  /** Returns the offset after the element. */
  write(target: Buf, offset: number): number {
    const bodyBytes = this.headerBytes + this.textBytes;
    const end = offset + this.sizeBytes;
    copyBytes(this.header, 0, target, offset, this.headerBytes);
    if (this.textBytes > 0) copyBytes(this.text, this.textStart, target, offset + this.headerBytes, this.textBytes);
    let rest = bodyBytes;
    for (let backlenOffset = end - 1; backlenOffset > offset + bodyBytes; backlenOffset--, rest >>>= 7)
      target.bytes[backlenOffset] = rest | 128;
    target.bytes[offset + bodyBytes] = rest;
    return end;
  }

  /** Returns true if the element at `offset` equals this one. */
  matches(buf: Buf, offset: number): boolean {
    const { header, headerBytes, textBytes } = this;
    if (buf.bytes[offset] !== header.bytes[0]) return false;
    if (headerBytes > 1 && !equalBytes(header, 0, buf, offset, headerBytes)) return false;
    if (textBytes === 0) return true;
    // Members of one collection tend to share a prefix, so the last byte rules most of them out.
    if (buf.bytes[offset + headerBytes + textBytes - 1] !== this.text.bytes[this.textStart + textBytes - 1])
      return false;
    return equalBytes(this.text, this.textStart, buf, offset + headerBytes, textBytes);
  }

  /** Returns the offset of this element between `start` and `end`, or -1. Compares every `stride`th element. */
  find(buf: Buf, start: number, end: number, stride: number): number {
    const { bytes } = buf;
    const expectedTag = this.header.bytes[0];
    const lastByteOffset = this.headerBytes + this.textBytes - 1;
    const lastByte =
      this.textBytes > 0 ? this.text.bytes[this.textStart + this.textBytes - 1] : this.header.bytes[lastByteOffset];
    let indexInStride = 0;
    for (let offset = start; offset < end;) {
      const tag = bytes[offset];
      if (
        indexInStride === 0 &&
        tag === expectedTag &&
        bytes[offset + lastByteOffset] === lastByte &&
        this.matches(buf, offset)
      )
        return offset;
      if (++indexInStride === stride) indexInStride = 0;
      offset = (tag & 0xc0) === Tag.String6 ? offset + (tag & 63) + 2 : getNextOffset(buf, offset);
    }
    return -1;
  }

  private setSizes(headerBytes: number, textBytes: number): this {
    this.headerBytes = headerBytes;
    this.textBytes = textBytes;
    this.sizeBytes = headerBytes + textBytes + getBacklenBytes(headerBytes + textBytes);
    return this;
  }
}

const canonicalWriter = new ElementWriter();
