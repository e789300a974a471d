/**
 * Loads small collections in linear time. Inserting members one by one would search the preceding members for each.
 * A listpack that already has the in-memory encoding is instead validated in one pass and copied.
 */
import { type Buf, equalBytes } from '../protocol/bytes.ts';
import { getNextOffset, isCanonicalElement, validateElement } from '../structures/listpack.ts';
import { fillPacked, type PackedLimits } from '../structures/packed.ts';
import type { Value } from '../structures/value.ts';
import type { Listpack } from './elements.ts';
import { STEP_BYTES } from './writer.ts';

const enum Filter {
  Bits = 14,
  MaxGeneration = 0x3fffffff,
}

/** A duplicate filter: for each hash of a member name, the last generation that contained it. */
const generationByHash = new Int32Array(1 << Filter.Bits);
let currentGeneration = 0;

/** Clears the duplicate filter and returns its new generation. This invalidates the previous generation. */
export function resetDuplicateFilter(): number {
  if (currentGeneration === Filter.MaxGeneration) {
    generationByHash.fill(0);
    currentGeneration = 0;
  }
  return ++currentGeneration;
}

/**
 * Adds the bytes to the filter. Returns true only if `generation` did not contain them. A collision only costs a
 * search.
 */
export function addToDuplicateFilter(generation: number, { view }: Buf, start: number, end: number): boolean {
  if (generation !== currentGeneration) return false;
  let hash = 0;
  let offset = start;
  for (; offset + 4 <= end; offset += 4)
    hash = Math.imul(hash ^ (hash >>> 15) ^ view.getInt32(offset, true), 0x9e3779b1 | 0);
  for (; offset < end; offset++) hash = Math.imul(hash ^ (hash >>> 15) ^ view.getUint8(offset), 0x9e3779b1 | 0);
  const index = hash >>> (32 - Filter.Bits);
  if (generationByHash[index] === generation) return false;
  generationByHash[index] = generation;
  return true;
}

/** Returns the element count if the listpack is small and valid and all its elements are canonical; otherwise 0. */
export function countCanonicalElements(
  { buf, offset: start, end, remainingCount }: Listpack,
  maxTextBytes: number,
): number {
  if (end - start > STEP_BYTES) return 0;
  let count = 0;
  for (let offset = start; offset < end; count++) {
    const next = validateElement(buf, offset, end);
    if (next < 0 || !isCanonicalElement(buf, offset, maxTextBytes)) return 0;
    offset = next;
  }
  return count === remainingCount ? count : 0;
}

/**
 * Copies `listpack` into an empty `value` as a packed set (`stride` 1) or hash (2). Returns false if the caller must
 * insert the members one by one.
 */
export function tryCopyListpack(value: Value, listpack: Listpack, stride: number, limits: PackedLimits): boolean {
  const { buf, offset: start, end } = listpack;
  const count = countCanonicalElements(listpack, limits.listpackValueBytes) / stride;
  if (count === 0 || !Number.isInteger(count) || count > limits.listpackEntries) return false;
  const generation = resetDuplicateFilter();
  for (let offset = start; offset < end;) {
    const next = getNextOffset(buf, offset);
    if (
      !addToDuplicateFilter(generation, buf, offset, next) &&
      hasEarlierDuplicate(buf, start, offset, next - offset, stride)
    )
      return false;
    offset = stride === 1 ? next : getNextOffset(buf, next);
  }
  fillPacked(value, buf, start, end - start, count);
  return true;
}

function hasEarlierDuplicate(
  buf: Buf,
  start: number,
  elementOffset: number,
  sizeBytes: number,
  stride: number,
): boolean {
  for (let offset = start; offset < elementOffset;) {
    if (equalBytes(buf, offset, buf, elementOffset, sizeBytes)) return true;
    for (let i = 0; i < stride; i++) offset = getNextOffset(buf, offset);
  }
  return false;
}
