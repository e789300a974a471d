/**
 * Redis's compressed bitmap, which loads as the string with the same bits. All integers are little-endian.
 *
 *   value:      length of the string in bytes; a string in the portable 64-bit Roaring format
 *   64-bit:     u64 bucket count; for each bucket the high 32 bits of its positions, then a 32-bit bitmap
 *   32-bit:     cookie, container count, run flags; each container's u16 key and cardinality - 1; offsets; containers
 *   container:  the low 16 bits of up to 4096 positions, or 65,536 bits, or runs as start and length - 1
 */

import { checkFormat, UnsupportedError } from '../../codec/format.ts';
import type { RdbReader, RdbString } from '../../codec/reader.ts';
import type { Steps } from '../../codec/writer.ts';
import type { Value } from '../../structures/value.ts';
import { StringEncoding } from './string.ts';

const enum Roaring {
  CookieWithoutRuns = 12_346,
  CookieWithRuns = 12_347,
  /** In the format with runs, a bitmap with fewer containers has no offset table. */
  MinContainersWithOffsets = 4,
  MaxArrayCardinality = 4096,
  ContainerBits = 65_536,
}

/** The default `proto-max-bulk-len`, up to which SETBIT grows a string. */
const MAX_BITMAP_BYTES = 512 * 1024 * 1024;
const CORRUPT = 'a compressed bitmap is corrupt';

const REVERSED_BYTES = Uint8Array.from({ length: 256 }, (_, byte) =>
  Number.parseInt([...byte.toString(2).padStart(8, '0')].reverse().join(''), 2),
);

export function* readRoaringBitmap(input: RdbReader, value: Value): Steps {
  const sizeBytes = yield* input.awaitLength();
  if (sizeBytes > MAX_BITMAP_BYTES) {
    throw new UnsupportedError(`a compressed bitmap of ${sizeBytes} bytes; the limit is ${MAX_BITMAP_BYTES}`);
  }
  const serialized = yield* input.awaitString(input.packed);
  value.convertEncoding(StringEncoding.Raw, sizeBytes);
  value.buf.bytes.fill(0, value.start, value.start + sizeBytes);
  yield* new RoaringDecoder(serialized, value).decode();
}

class RoaringDecoder {
  private readonly bytes: Buffer;
  private readonly target: Value;
  private offset = 0;
  /** Positions must be ascending, which also bounds the work by the size of `target`. */
  private minPosition = 0;

  constructor({ buf, start, size }: RdbString, target: Value) {
    this.bytes = buf.bytes.subarray(start, start + size);
    this.target = target;
  }

  *decode(): Steps {
    const bucketCount = this.readUint(4) + 2 ** 32 * this.readUint(4);
    for (let i = 0; i < bucketCount; i++) yield* this.decodeBucket(2 ** 32 * this.readUint(4));
    checkFormat(this.offset === this.bytes.length, CORRUPT);
  }

  private *decodeBucket(bucketBase: number): Steps {
    const cookie = this.readUint(4);
    const hasRuns = (cookie & 0xffff) === Roaring.CookieWithRuns;
    checkFormat(hasRuns || cookie === Roaring.CookieWithoutRuns, CORRUPT);
    const containerCount = hasRuns ? (cookie >>> 16) + 1 : this.readUint(4);
    const runFlags = this.readBytes(hasRuns ? Math.ceil(containerCount / 8) : 0);
    const headers = this.readBytes(4 * containerCount);
    if (!hasRuns || containerCount >= Roaring.MinContainersWithOffsets) this.readBytes(4 * containerCount);
    for (let i = 0; i < containerCount; i++) {
      const base = bucketBase + Roaring.ContainerBits * headers.readUInt16LE(4 * i);
      const cardinality = headers.readUInt16LE(4 * i + 2) + 1;
      if (hasRuns && runFlags[i >> 3] & (1 << (i & 7))) {
        for (let remainingCount = this.readUint(2); remainingCount > 0; remainingCount--)
          this.setRun(base + this.readUint(2), this.readUint(2) + 1);
      } else if (cardinality > Roaring.MaxArrayCardinality) this.copyBitset(base);
      else
        for (let remainingCount = cardinality; remainingCount > 0; remainingCount--)
          this.setRun(base + this.readUint(2), 1);
      yield;
    }
  }

  private setBit(position: number): void {
    const { buf, start } = this.target;
    buf.bytes[start + Math.floor(position / 8)] |= 0x80 >> (position & 7);
  }

  private setRun(first: number, bitCount: number): void {
    const { target } = this;
    const end = first + bitCount;
    checkFormat(first >= this.minPosition && end <= 8 * target.size, CORRUPT);
    this.minPosition = end;
    let position = first;
    for (; position < end && position % 8 !== 0; position++) this.setBit(position);
    const byteCount = Math.floor((end - position) / 8);
    if (byteCount > 0)
      target.buf.bytes.fill(0xff, target.start + position / 8, target.start + position / 8 + byteCount);
    for (position += 8 * byteCount; position < end; position++) this.setBit(position);
  }

  /** Roaring numbers the bits of a byte from the lowest, and a string from the highest. */
  private copyBitset(base: number): void {
    const { buf, start, size } = this.target;
    const bitset = this.readBytes(Roaring.ContainerBits / 8);
    checkFormat(base >= this.minPosition, CORRUPT);
    this.minPosition = base + Roaring.ContainerBits;
    for (let i = 0, index = base / 8; i < bitset.length; i++, index++) {
      if (index < size) buf.bytes[start + index] = REVERSED_BYTES[bitset[i]];
      else checkFormat(bitset[i] === 0, CORRUPT);
    }
  }

  private skipBytes(sizeBytes: number): number {
    checkFormat(sizeBytes <= this.bytes.length - this.offset, CORRUPT);
    this.offset += sizeBytes;
    return this.offset - sizeBytes;
  }

  private readBytes(sizeBytes: number): Buffer {
    return this.bytes.subarray(this.skipBytes(sizeBytes), this.offset);
  }

  private readUint(sizeBytes: number): number {
    return this.bytes.readUIntLE(this.skipBytes(sizeBytes), sizeBytes);
  }
}
