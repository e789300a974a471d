/**
 * A Bloom filter as the chunks of RedisBloom's BF.SCANDUMP: a header, then the concatenated bitmaps.
 *
 *   header:  | items | filter count | options | expansion | filter | ...      little-endian, unpadded
 *              u64     u32            u32       u32
 *   filter:  | bytes | bits | items | errorRate | bitsPerItem | hashes | capacity | zero |
 *              u64     u64    u64     f64         f64           u32      u64        u8
 */
import { Buf } from '../../protocol/bytes.ts';
import { loadInt64, storeInt64 } from '../../protocol/numbers.ts';
import type { Value } from '../../structures/value.ts';
import { type Bitmap, getBitmaps } from './bloom.ts';
import { type BloomShape, isValidShape, MAX_HALVINGS, sumFilterField } from './shape.ts';

const enum Header {
  ItemsOffset = 0,
  CountOffset = 8,
  OptionsOffset = 12,
  ExpansionOffset = 16,
  Bytes = 20,
}

const enum FilterHeader {
  SizeOffset = 0,
  BitsOffset = 8,
  ItemsOffset = 16,
  ErrorRateOffset = 24,
  BitsPerItemOffset = 32,
  HashesOffset = 40,
  CapacityOffset = 44,
  ZeroOffset = 52,
  Bytes = 53,
}

export function encodeHeader(shape: BloomShape): Buf {
  const buf = new Buf(Buffer.alloc(Header.Bytes + shape.filters.length * FilterHeader.Bytes));
  const { view } = buf;
  storeInt64(sumFilterField(shape, 'items'), buf, Header.ItemsOffset);
  view.setUint32(Header.CountOffset, shape.filters.length, true);
  view.setUint32(Header.OptionsOffset, shape.options, true);
  view.setUint32(Header.ExpansionOffset, shape.expansion, true);
  for (const [i, filter] of shape.filters.entries()) {
    const offset = Header.Bytes + i * FilterHeader.Bytes;
    storeInt64(filter.bits / 8, buf, offset + FilterHeader.SizeOffset);
    storeInt64(filter.bits, buf, offset + FilterHeader.BitsOffset);
    storeInt64(filter.items, buf, offset + FilterHeader.ItemsOffset);
    view.setFloat64(offset + FilterHeader.ErrorRateOffset, filter.errorRate, true);
    view.setFloat64(offset + FilterHeader.BitsPerItemOffset, filter.bitsPerItem, true);
    view.setUint32(offset + FilterHeader.HashesOffset, filter.hashes, true);
    storeInt64(filter.capacity, buf, offset + FilterHeader.CapacityOffset);
  }
  return buf;
}

/** Returns undefined unless the bytes are a valid header. */
export function decodeHeader(buf: Buf, start: number, size: number): BloomShape | undefined {
  if (size < Header.Bytes) return undefined;
  const { view } = buf;
  const count = view.getUint32(start + Header.CountOffset, true);
  if (count > MAX_HALVINGS || size !== Header.Bytes + count * FilterHeader.Bytes) return undefined;
  const readNumber = (offset: number) => Number(loadInt64(buf, offset));
  const shape: BloomShape = {
    options: view.getUint32(start + Header.OptionsOffset, true),
    expansion: view.getUint32(start + Header.ExpansionOffset, true),
    filters: [],
  };
  for (let offset = start + Header.Bytes; offset < start + size; offset += FilterHeader.Bytes) {
    const bits = readNumber(offset + FilterHeader.BitsOffset);
    if (readNumber(offset + FilterHeader.SizeOffset) * 8 !== bits || buf.bytes[offset + FilterHeader.ZeroOffset] !== 0)
      return undefined;
    shape.filters.push({
      capacity: readNumber(offset + FilterHeader.CapacityOffset),
      errorRate: view.getFloat64(offset + FilterHeader.ErrorRateOffset, true),
      hashes: view.getUint32(offset + FilterHeader.HashesOffset, true),
      bitsPerItem: view.getFloat64(offset + FilterHeader.BitsPerItemOffset, true),
      bits,
      items: readNumber(offset + FilterHeader.ItemsOffset),
    });
  }
  return isValidShape(shape) && sumFilterField(shape, 'items') === readNumber(start + Header.ItemsOffset)
    ? shape
    : undefined;
}

/**
 * Returns the rest of the bitmap that contains byte `offset` of the concatenated bitmaps; undefined if out of range.
 */
export function findBitmapRange(value: Value, offset: number): Bitmap | undefined {
  if (offset < 0) return undefined;
  let relativeOffset = offset;
  for (const { buf, start, size } of getBitmaps(value)) {
    if (relativeOffset < size) return { buf, start: start + relativeOffset, size: size - relativeOffset };
    relativeOffset -= size;
  }
  return undefined;
}
