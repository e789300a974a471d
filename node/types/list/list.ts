/** Changes a list of either encoding, and converts between them as it grows or shrinks. */

import assert from 'node:assert';
import { type Address, free, getBuffer, getOffset } from '../../memory/heap.ts';
import { type Buf, copyBytes, moveBytes } from '../../protocol/bytes.ts';
import { type ElementWriter, getNextOffset, getPreviousOffset } from '../../structures/listpack.ts';
import { addToPackedCount, fillPacked, getPackedCount, Packed } from '../../structures/packed.ts';
import type { Value } from '../../structures/value.ts';
import {
  addBlock,
  allocateCopy,
  allocateElement,
  extendBlock,
  pushToBlocks,
  rebalanceBlocks,
  removeFromBlocks,
  spliceBlock,
} from './blocks.ts';
import { getListLength, ListCursor, seekElement } from './cursor.ts';
import {
  getBlockAddress,
  getBlockBytes,
  getBlockCount,
  getField,
  getPayloadBytes,
  getPosition,
  getSlot,
  getTotalLength,
  initDirectory,
  Slot,
  setPosition,
} from './directory.ts';
import { fitsBlock, ListEncoding, ListEnd, type ListLimits } from './layout.ts';

/** The bytes of `element` must not be inside `list`. */
export function pushToList(list: Value, limits: ListLimits, end: ListEnd, element: ElementWriter): void {
  if (list.size === 0) return initList(list, limits, element);
  if (!tryKeepPacked(list, limits, element)) return pushToBlocks(list, limits, end, element);
  const offset = end === ListEnd.Head ? Packed.HeaderBytes : list.size;
  splicePacked(list, offset, 0, element.sizeBytes, 1);
  element.write(list.buf, list.start + offset);
}

/**
 * Appends `count` encoded elements in one copy. Returns false, with nothing changed, if they do not fit in one block.
 */
export function appendEncodedElements(
  list: Value,
  limits: ListLimits,
  from: Buf,
  start: number,
  sizeBytes: number,
  count: number,
): boolean {
  if (!fitsBlock(limits, sizeBytes, count)) return false;
  if (list.size === 0) {
    fillPacked(list, from, start, sizeBytes, count);
    return true;
  }
  if (list.encoding === ListEncoding.Packed) convertToBlocks(list);
  const last = getSlot(list, getBlockCount(list) - 1);
  const position = getPosition(list, last) + getField(list, last, Slot.Count);
  setPosition(
    list,
    addBlock(list, getBlockCount(list), allocateCopy(from, start, sizeBytes), count, sizeBytes),
    position,
  );
  return true;
}

/** Removes `count` elements from one end. `count` must not exceed the length. */
export function removeFromEnd(list: Value, limits: ListLimits, end: ListEnd, count: number): void {
  if (list.encoding === ListEncoding.Blocks) {
    removeFromBlocks(list, end, count);
    return packIfSmall(list, limits);
  }
  const { buf, start, size } = list;
  const length = getPackedCount(list);
  const cutIndex = end === ListEnd.Head ? count : length - count;
  const cutOffset = seekElement(buf, start + Packed.HeaderBytes, start + size, length, cutIndex) - start;
  if (end === ListEnd.Head) splicePacked(list, Packed.HeaderBytes, cutOffset - Packed.HeaderBytes, 0, -count);
  else splicePacked(list, cutOffset, size - cutOffset, 0, -count);
}

/** Inserts an element at `index`, which is from 0 to the length. */
export function insertAtIndex(list: Value, limits: ListLimits, index: number, element: ElementWriter): void {
  if (index === 0) pushToList(list, limits, ListEnd.Head, element);
  else if (index === getListLength(list)) pushToList(list, limits, ListEnd.Tail, element);
  else writeAtIndex(list, limits, index, element, false);
}

export function replaceAtIndex(list: Value, limits: ListLimits, index: number, element: ElementWriter): void {
  writeAtIndex(list, limits, index, element, true);
  if (list.encoding === ListEncoding.Blocks) packIfSmall(list, limits);
}

/** Returns the index of the first occurrence of `element`, or -1. */
export function findElementIndex(list: Value, element: ElementWriter): number {
  const cursor = new ListCursor(list, 0);
  let index = 0;
  do {
    const { buf, end } = cursor;
    for (let offset = cursor.start; offset < end; offset = getNextOffset(buf, offset), index++) {
      if (element.matches(buf, offset)) return index;
    }
  } while (cursor.moveToNextBlock());
  return -1;
}

/** Removes up to `maxCount` occurrences of `element`, those nearest to the end `from`, and returns their number. */
export function removeOccurrences(
  list: Value,
  limits: ListLimits,
  element: ElementWriter,
  from: ListEnd,
  maxCount: number,
): number {
  const cursor = new ListCursor(list, from === ListEnd.Head ? 0 : getListLength(list) - 1);
  let removedCount = 0;
  let firstChangedBlock = Number.POSITIVE_INFINITY;
  let lastChangedBlock = 0;
  do {
    const { buf, start, end, block } = cursor;
    const firstOffset =
      from === ListEnd.Head ? element.find(buf, start, end, 1) : findFromTail(cursor, element, maxCount - removedCount);
    if (firstOffset < 0) continue;
    const count = overwriteOccurrences(buf, firstOffset, end, element, maxCount - removedCount);
    const sizeBytes = count * element.sizeBytes;
    removedCount += count;
    if (list.encoding === ListEncoding.Packed) {
      splicePacked(list, list.size - sizeBytes, sizeBytes, 0, -count);
      return removedCount;
    }
    extendBlock(list, getSlot(list, block), ListEnd.Tail, -count, -sizeBytes);
    firstChangedBlock = Math.min(firstChangedBlock, block);
    lastChangedBlock = Math.max(lastChangedBlock, block);
  } while (
    removedCount < maxCount &&
    (from === ListEnd.Head ? cursor.moveToNextBlock() : cursor.moveToPreviousBlock())
  );
  if (removedCount === 0) return 0;
  rebalanceBlocks(list, limits, firstChangedBlock, lastChangedBlock, -removedCount);
  packIfSmall(list, limits);
  return removedCount;
}

/** Returns the offset of the earliest of the last `maxCount` occurrences in the cursor's block, or -1. */
function findFromTail({ buf, start, end }: ListCursor, element: ElementWriter, maxCount: number): number {
  let earliestOffset = -1;
  for (let offset = end, foundCount = 0; offset > start && foundCount < maxCount;) {
    offset = getPreviousOffset(buf, offset);
    if (!element.matches(buf, offset)) continue;
    earliestOffset = offset;
    foundCount++;
  }
  return earliestOffset;
}

/**
 * Overwrites up to `maxCount` occurrences, the first at `firstOffset`, with the elements after them. Returns their
 * number.
 */
function overwriteOccurrences(
  buf: Buf,
  firstOffset: number,
  end: number,
  element: ElementWriter,
  maxCount: number,
): number {
  let count = 0;
  for (let offset = firstOffset; offset >= 0;) {
    const keptOffset = offset + element.sizeBytes;
    offset = ++count < maxCount ? element.find(buf, keptOffset, end, 1) : -1;
    moveBytes(buf, keptOffset, keptOffset - count * element.sizeBytes, (offset < 0 ? end : offset) - keptOffset);
  }
  return count;
}

function writeAtIndex(list: Value, limits: ListLimits, index: number, element: ElementWriter, replaces: boolean): void {
  // A replacement counts as an insertion here, so that OBJECT ENCODING changes at the same size as in Valkey.
  const isPacked = tryKeepPacked(list, limits, element);
  const cursor = new ListCursor(list, index);
  const removeBytes = replaces ? getNextOffset(cursor.buf, cursor.offset) - cursor.offset : 0;
  if (!isPacked) return spliceBlock(list, limits, cursor, removeBytes, element);
  const offset = cursor.offset - list.start;
  splicePacked(list, offset, removeBytes, element.sizeBytes, replaces ? 0 : 1);
  element.write(list.buf, list.start + offset);
}

function splicePacked(list: Value, offset: number, removeBytes: number, insertBytes: number, countDelta: number): void {
  list.splice(offset, removeBytes, insertBytes);
  addToPackedCount(list, countDelta);
}

/** Converts `list` to a packed list whose elements the caller writes. */
function allocatePacked(list: Value, length: number, sizeBytes: number): void {
  list.convertEncoding(ListEncoding.Packed, Packed.HeaderBytes + sizeBytes);
  list.buf.view.setInt32(list.start, 0, true);
  addToPackedCount(list, length);
}

function initList(list: Value, limits: ListLimits, element: ElementWriter): void {
  if (!fitsBlock(limits, element.sizeBytes, 1)) return initBlocks(list, allocateElement(element), 1, element.sizeBytes);
  allocatePacked(list, 1, element.sizeBytes);
  element.write(list.buf, list.start + Packed.HeaderBytes);
}

/**
 * Returns true if `list` is packed and has capacity for `element`. A packed list that does not is converted to blocks.
 */
function tryKeepPacked(list: Value, limits: ListLimits, element: ElementWriter): boolean {
  if (list.encoding !== ListEncoding.Packed) return false;
  if (fitsBlock(limits, list.size - Packed.HeaderBytes + element.sizeBytes, getPackedCount(list) + 1)) return true;
  convertToBlocks(list);
  return false;
}

function convertToBlocks(list: Value): void {
  const sizeBytes = list.size - Packed.HeaderBytes;
  initBlocks(list, allocateCopy(list.buf, list.start + Packed.HeaderBytes, sizeBytes), getPackedCount(list), sizeBytes);
}

function initBlocks(list: Value, address: Address, length: number, sizeBytes: number): void {
  initDirectory(list);
  setPosition(list, addBlock(list, 0, address, length, sizeBytes), 0);
}

/** Converts `list` to the packed encoding at half the limits, so that a list near them is not converted repeatedly. */
function packIfSmall(list: Value, limits: ListLimits): void {
  const length = getTotalLength(list);
  const sizeBytes = getPayloadBytes(list);
  if (!fitsBlock(limits, 2 * sizeBytes, 2 * length)) return;
  const blocks = Array.from({ length: getBlockCount(list) }, (_, block) => {
    const slot = getSlot(list, block);
    return {
      address: getBlockAddress(list, slot),
      start: getField(list, slot, Slot.Start),
      size: getBlockBytes(list, slot),
    };
  });
  allocatePacked(list, length, sizeBytes);
  let offset = list.start + Packed.HeaderBytes;
  for (const { address, start, size } of blocks) {
    copyBytes(getBuffer(address), getOffset(address) + start, list.buf, offset, size);
    free(address);
    offset += size;
  }
  assert(offset - list.start === Packed.HeaderBytes + sizeBytes, 'the block sizes do not add up to PayloadBytes');
}
