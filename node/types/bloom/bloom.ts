/**
 * A scaling Bloom filter: a chain of filters, each larger and stricter than the one before.
 *
 *   root:    | options | expansion | filter | filter | ...
 *              u32       u32
 *   filter:  | bitmap  | hashes | bits | items | capacity | errorRate | bitsPerItem |
 *              address   u32      f64    f64     f64        f64         f64
 *
 * Each bitmap is a separate allocation, so adding a filter never copies one. An item
 * has two hashes, a and b, and its bit number i is ((a + i·b) mod 2^64) mod bits,
 * counted from the low bit of a byte. RedisBloom uses the same positions.
 */

import assert from 'node:assert';
import { type Address, allocate, free, getAllocationSize, getBuffer, getOffset, relocate } from '../../memory/heap.ts';
import { type Buf, copyBytes } from '../../protocol/bytes.ts';
import { computeMurmur64, Half, Multiplier } from '../../structures/murmur.ts';
import type { MemoryMethods, Value } from '../../structures/value.ts';
import { BloomOptions, type BloomShape, type FilterShape, isValidShape, planNextFilter } from './shape.ts';

const enum Root {
  Encoding = 1,
  OptionsOffset = 0,
  ExpansionOffset = 4,
  Bytes = 8,
}

const enum Filter {
  BitmapOffset = 0,
  HashesOffset = 4,
  BitsOffset = 8,
  ItemsOffset = 16,
  CapacityOffset = 24,
  ErrorRateOffset = 32,
  BitsPerItemOffset = 40,
  Bytes = 48,
}

export const enum AddResult {
  Added,
  AlreadyPresent,
  /** The filter is full and does not scale. */
  Full,
  /** The filter is full and the next one would exceed the limits. */
  CannotGrow,
}

/** The bytes of one filter's bitmap. Valid until the command ends. */
export interface Bitmap {
  buf: Buf;
  start: number;
  size: number;
}

const SEED = Int32Array.of(Multiplier.Low, Multiplier.High);
const firstHash = new Int32Array(2);
const secondHash = new Int32Array(2);

/** Initializes an empty `value` as a filter with no bit set. `shape` must pass `isValidShape`. */
export function createBloom(value: Value, shape: BloomShape): void {
  assert(value.size === 0, 'createBloom requires an empty value');
  initBloom(value, shape);
  for (const filter of shape.filters) clearBitmap(appendFilter(value, filter));
}

/** Initializes an empty `value` as a chain without filters. */
export function initBloom(value: Value, shape: BloomShape): void {
  value.convertEncoding(Root.Encoding, Root.Bytes);
  value.buf.view.setUint32(value.start + Root.OptionsOffset, shape.options, true);
  value.buf.view.setUint32(value.start + Root.ExpansionOffset, shape.expansion, true);
}

export function getShape(value: Value): BloomShape {
  const { view } = value.buf;
  return {
    options: view.getUint32(value.start + Root.OptionsOffset, true),
    expansion: view.getUint32(value.start + Root.ExpansionOffset, true),
    filters: getFilterOffsets(value).map((offset) => ({
      capacity: view.getFloat64(offset + Filter.CapacityOffset, true),
      errorRate: view.getFloat64(offset + Filter.ErrorRateOffset, true),
      hashes: view.getUint32(offset + Filter.HashesOffset, true),
      bitsPerItem: view.getFloat64(offset + Filter.BitsPerItemOffset, true),
      bits: view.getFloat64(offset + Filter.BitsOffset, true),
      items: view.getFloat64(offset + Filter.ItemsOffset, true),
    })),
  };
}

/** Returns the bitmaps in the order of the filters, to be read or filled. */
export function getBitmaps(value: Value): Bitmap[] {
  const { view } = value.buf;
  return getFilterOffsets(value).map((offset) => {
    const bitmap = getBitmapAddress(view, offset);
    return {
      buf: getBuffer(bitmap),
      start: getOffset(bitmap),
      size: view.getFloat64(offset + Filter.BitsOffset, true) / 8,
    };
  });
}

/** Returns false if the item was never added, and true if it probably was. */
export function mayContain(value: Value, item: Buf, start: number, size: number): boolean {
  computeMurmur64(item, start, size, SEED, firstHash);
  computeMurmur64(item, start, size, firstHash, secondHash);
  for (let offset = getLastFilterOffset(value); offset > value.start; offset -= Filter.Bytes) {
    if (probeBits(value.buf.view, offset, false)) return true;
  }
  return false;
}

export function addItem(value: Value, item: Buf, start: number, size: number): AddResult {
  if (mayContain(value, item, start, size)) return AddResult.AlreadyPresent;
  if (isFull(value.buf.view, getLastFilterOffset(value))) {
    if (value.buf.view.getUint32(value.start + Root.OptionsOffset, true) === BloomOptions.NonScaling)
      return AddResult.Full;
    if (!addNextFilter(value)) return AddResult.CannotGrow;
  }
  const { view } = value.buf;
  const offset = getLastFilterOffset(value);
  probeBits(view, offset, true);
  view.setFloat64(offset + Filter.ItemsOffset, view.getFloat64(offset + Filter.ItemsOffset, true) + 1, true);
  return AddResult.Added;
}

/** Tests the bits of the last hashed item, or sets them if `shouldSet`. Returns true if they are all set afterwards. */
function probeBits(view: DataView, offset: number, shouldSet: boolean): boolean {
  const bitmap = getBitmapAddress(view, offset);
  const { bytes } = getBuffer(bitmap);
  const start = getOffset(bitmap);
  const bits = view.getFloat64(offset + Filter.BitsOffset, true);
  let low = firstHash[Half.Low];
  let high = firstHash[Half.High];
  for (let remainingCount = view.getInt32(offset + Filter.HashesOffset, true); remainingCount > 0; remainingCount--) {
    // The 64 bits are reduced as 48 and then 16, so that every number is exact in a double.
    const upper = computeRemainder((high >>> 0) * 65_536 + (low >>> 16), bits);
    const bit = computeRemainder(upper * 65_536 + (low & 0xffff), bits);
    const byteOffset = start + ((bit * 0.125) | 0);
    if (shouldSet) bytes[byteOffset] |= 1 << (bit & 7);
    else if ((bytes[byteOffset] & (1 << (bit & 7))) === 0) return false;
    const sum = (low + secondHash[Half.Low]) | 0;
    high = (high + secondHash[Half.High] + Number(sum >>> 0 < low >>> 0)) | 0;
    low = sum;
  }
  return true;
}

/** Returns `dividend % divisor`. The operator would call into the C library for doubles. */
function computeRemainder(dividend: number, divisor: number): number {
  return dividend - Math.floor(dividend / divisor) * divisor;
}

function isFull(view: DataView, offset: number): boolean {
  return view.getFloat64(offset + Filter.ItemsOffset, true) >= view.getFloat64(offset + Filter.CapacityOffset, true);
}

function addNextFilter(value: Value): boolean {
  const shape = getShape(value);
  const next = planNextFilter(shape);
  shape.filters.push(next);
  if (!isValidShape(shape)) return false;
  clearBitmap(appendFilter(value, next));
  return true;
}

function clearBitmap({ buf, start, size }: Bitmap): void {
  buf.bytes.fill(0, start, start + size);
}

export function setLastItems(value: Value, items: number): void {
  value.buf.view.setFloat64(getLastFilterOffset(value) + Filter.ItemsOffset, items, true);
}

/** Returns the new filter's bitmap, which the caller must fill. */
export function appendFilter(value: Value, filter: FilterShape): Bitmap {
  const bitmap = allocate(filter.bits / 8);
  value.resize(value.size + Filter.Bytes);
  const { view } = value.buf;
  const offset = getLastFilterOffset(value);
  view.setInt32(offset + Filter.BitmapOffset, bitmap, true);
  view.setUint32(offset + Filter.HashesOffset, filter.hashes, true);
  view.setFloat64(offset + Filter.BitsOffset, filter.bits, true);
  view.setFloat64(offset + Filter.ItemsOffset, filter.items, true);
  view.setFloat64(offset + Filter.CapacityOffset, filter.capacity, true);
  view.setFloat64(offset + Filter.ErrorRateOffset, filter.errorRate, true);
  view.setFloat64(offset + Filter.BitsPerItemOffset, filter.bitsPerItem, true);
  return { buf: getBuffer(bitmap), start: getOffset(bitmap), size: filter.bits / 8 };
}

function getBitmapAddress(view: DataView, offset: number): Address {
  return view.getInt32(offset + Filter.BitmapOffset, true) as Address;
}

function getLastFilterOffset({ start, size }: Value): number {
  return start + size - Filter.Bytes;
}

function getFilterOffsets({ start, size }: Value): number[] {
  return Array.from({ length: (size - Root.Bytes) / Filter.Bytes }, (_, i) => start + Root.Bytes + i * Filter.Bytes);
}

export const bloomMemory: MemoryMethods = {
  *release(value) {
    for (const bitmap of getFilterOffsets(value).map((offset) => getBitmapAddress(value.buf.view, offset))) {
      free(bitmap);
      yield;
    }
  },
  compact(value, cursor) {
    const { view } = value.buf;
    const offset = value.start + Root.Bytes + cursor * Filter.Bytes;
    if (offset > getLastFilterOffset(value)) return 0;
    view.setInt32(offset + Filter.BitmapOffset, relocate(getBitmapAddress(view, offset)), true);
    return offset === getLastFilterOffset(value) ? 0 : cursor + 1;
  },
  copy(from, to) {
    createBloom(to, getShape(from));
    const targets = getBitmaps(to);
    for (const [i, { buf, start, size }] of getBitmaps(from).entries()) {
      copyBytes(buf, start, targets[i].buf, targets[i].start, size);
    }
  },
  getSizeBytes: (value) =>
    getFilterOffsets(value).reduce(
      (sum, offset) => sum + getAllocationSize(getBitmapAddress(value.buf.view, offset)),
      0,
    ),
};
