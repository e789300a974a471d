/** The element sequences that RDB stores as strings: listpacks, and the older ziplists and zipmaps. */
import { type Buf, EMPTY_BUF } from '../protocol/bytes.ts';
import { type Int64, loadInt64 } from '../protocol/numbers.ts';
import {
  ElementReader,
  ElementWriter,
  isIntegerElement,
  readIntegerElement,
  validateElement,
} from '../structures/listpack.ts';
import { widenBacklens } from './backlen.ts';
import { checkFormat } from './format.ts';
import type { RdbString } from './reader.ts';
import { RdbWriter, STEP_BYTES, type Steps } from './writer.ts';

const enum Frame {
  ListpackHeaderBytes = 6,
  ZiplistHeaderBytes = 10,
  EndMarker = 255,
  /** The count field of a header when the count does not fit in it. */
  UnknownCount = 0xffff,
  /** As a size in a ziplist or zipmap: the size is in the next four bytes. As a zipmap's count: unknown. */
  Wide = 254,
}

/** Iterates over untrusted elements and validates each. */
export abstract class ElementIterator {
  buf = EMPTY_BUF;
  offset = 0;
  /** The offset of the end marker. */
  end = 0;
  /** The number of elements that remain according to the header; NaN if it has no count. */
  remainingCount = 0;
  private readonly errorMessage: string;

  constructor({ buf, start, size }: RdbString, headerBytes: number, errorMessage: string) {
    this.buf = buf;
    this.offset = start + headerBytes;
    this.end = start + size - 1;
    this.errorMessage = errorMessage;
    this.check(size > headerBytes && buf.bytes[this.end] === Frame.EndMarker);
  }

  hasNext(): boolean {
    if (this.offset < this.end) return true;
    this.check(this.remainingCount === 0 || Number.isNaN(this.remainingCount));
    return false;
  }

  /** Reads the next element, which must exist, into `target`. */
  abstract readNext(target: RdbString): RdbString;

  protected check(condition: boolean): void {
    checkFormat(condition, this.errorMessage);
  }

  /** Advances by `sizeBytes` and returns the previous offset. */
  protected consume(sizeBytes: number): number {
    const { offset } = this;
    this.check(sizeBytes <= this.end - offset);
    this.offset = offset + sizeBytes;
    return offset;
  }

  /** Listpacks and ziplists start with their size, and have a count at the end of their header. */
  protected readHeader({ buf, start, size }: RdbString): void {
    this.check(buf.view.getUint32(start, true) === size);
    const count = buf.view.getUint16(this.offset - 2, true);
    this.remainingCount = count === Frame.UnknownCount ? Number.NaN : count;
  }

  protected readSize(): number {
    const size = this.buf.bytes[this.consume(1)];
    this.check(size !== Frame.EndMarker);
    return size === Frame.Wide ? this.buf.view.getUint32(this.consume(4), true) : size;
  }
}

export type ElementIteratorClass = new (packed: RdbString) => ElementIterator;

const element = new ElementReader();

export class Listpack extends ElementIterator {
  constructor(packed: RdbString) {
    super(packed, Frame.ListpackHeaderBytes, 'a listpack is corrupt');
    this.readHeader(packed);
    const widened = widenBacklens(this.buf, this.offset, this.end);
    if (widened === undefined) return;
    this.buf = widened;
    this.offset = 0;
    this.end = widened.size;
  }

  readNext(target: RdbString): RdbString {
    const offset = this.consumeElement();
    if (isIntegerElement(this.buf, offset)) return target.setInteger(readIntegerElement(this.buf, offset));
    element.read(this.buf, offset);
    return target.set(this.buf, element.start, element.size);
  }

  readInteger(): Int64 {
    const offset = this.consumeElement();
    checkFormat(isIntegerElement(this.buf, offset), 'a listpack has a string element where an integer is expected');
    return readIntegerElement(this.buf, offset);
  }

  skip(count: number): void {
    for (let i = 0; i < count; i++) this.consumeElement();
  }

  private consumeElement(): number {
    const { offset } = this;
    this.offset = validateElement(this.buf, offset, this.end);
    this.check(this.offset > offset);
    this.remainingCount--;
    return offset;
  }
}

const enum ZiplistTag {
  String14 = 0x40,
  String32 = 0x80,
  Int16 = 0xc0,
  Int32 = 0xd0,
  Int64 = 0xe0,
  Int24 = 0xf0,
  /** From Zero to Twelve, the tag encodes the value. */
  Zero = 0xf1,
  Twelve = 0xfd,
  Int8 = 0xfe,
}

/** The header is size, offset of the last entry and count. Each entry is size of the previous entry, tag and data. */
export class Ziplist extends ElementIterator {
  private previousBytes = 0;
  private readonly lastEntryOffset: number;

  constructor(packed: RdbString) {
    super(packed, Frame.ZiplistHeaderBytes, 'a ziplist is corrupt');
    this.readHeader(packed);
    this.lastEntryOffset = packed.start + packed.buf.view.getUint32(packed.start + 4, true);
  }

  readNext(target: RdbString): RdbString {
    const { offset } = this;
    this.check(this.readSize() === this.previousBytes);
    this.readData(target);
    this.check(this.offset < this.end || offset === this.lastEntryOffset);
    this.previousBytes = this.offset - offset;
    this.remainingCount--;
    return target;
  }

  private readData(target: RdbString): RdbString {
    const { buf } = this;
    const { view } = buf;
    const tag = view.getUint8(this.consume(1));
    if (tag < ZiplistTag.Int16) {
      let size = tag & 63;
      if (tag >= ZiplistTag.String32) size = view.getUint32(this.consume(4));
      else if (tag >= ZiplistTag.String14) size = (size << 8) | view.getUint8(this.consume(1));
      return target.set(buf, this.consume(size), size);
    }
    if (tag === ZiplistTag.Int8) return target.setInteger(view.getInt8(this.consume(1)));
    if (tag === ZiplistTag.Int16) return target.setInteger(view.getInt16(this.consume(2), true));
    if (tag === ZiplistTag.Int24) return target.setInteger(view.getInt32(this.consume(3) - 1, true) >> 8);
    if (tag === ZiplistTag.Int32) return target.setInteger(view.getInt32(this.consume(4), true));
    if (tag === ZiplistTag.Int64) return target.setInteger(loadInt64(buf, this.consume(8)));
    this.check(tag >= ZiplistTag.Zero && tag <= ZiplistTag.Twelve);
    return target.setInteger(tag - ZiplistTag.Zero);
  }
}

/** The header is the pair count. Each pair is size, field, size, number of padding bytes, value and padding. */
export class Zipmap extends ElementIterator {
  private isAtValue = false;

  constructor(packed: RdbString) {
    super(packed, 1, 'a zipmap is corrupt');
    const pairCount = packed.buf.bytes[packed.start];
    this.remainingCount = pairCount >= Frame.Wide ? Number.NaN : 2 * pairCount;
  }

  readNext(target: RdbString): RdbString {
    const size = this.readSize();
    const paddingBytes = this.isAtValue ? this.buf.bytes[this.consume(1)] : 0;
    this.isAtValue = !this.isAtValue;
    this.remainingCount--;
    return target.set(this.buf, this.consume(size + paddingBytes), size);
  }
}

const listpackBuffer = new RdbWriter({ compresses: false });
const integerWriter = new ElementWriter();

/** Writes a listpack of `count` elements (Infinity if unknown): `integers`, then the elements from `start` to `end`. */
export function* writeListpack(
  out: RdbWriter,
  buf: Buf,
  start: number,
  end: number,
  count: number,
  integers: readonly number[] = [],
): Steps {
  let size = Frame.ListpackHeaderBytes + end - start + 1;
  for (const integer of integers) size += integerWriter.setInteger(integer).sizeBytes;
  // Compression needs the header and the elements in one buffer. Copying a large listpack would block too long.
  const isCopied = size <= STEP_BYTES;
  const target = isCopied ? listpackBuffer : out;
  if (isCopied) listpackBuffer.size = 0;
  else out.writeLength(size);
  const headerOffset = target.reserve(Frame.ListpackHeaderBytes);
  target.buf.view.setUint32(headerOffset, size, true);
  target.buf.view.setUint16(headerOffset + 4, Math.min(count, Frame.UnknownCount), true);
  for (const integer of integers) {
    const offset = target.reserve(integerWriter.setInteger(integer).sizeBytes);
    integerWriter.write(target.buf, offset);
  }
  for (let offset = start; offset < end; offset += STEP_BYTES) {
    if (offset > start) yield;
    target.writeBytes(buf, offset, Math.min(end - offset, STEP_BYTES));
  }
  target.writeByte(Frame.EndMarker);
  if (isCopied) out.writeString(listpackBuffer.buf, 0, size);
}
