/**
 * Changes the blocks of a large list: at its ends in constant time, and in its middle by splitting and merging. A slot
 * here is the byte offset of a block's entry in the directory; see directory.ts.
 */
import { type Address, allocate, free, getAllocationSize, getBuffer, getOffset } from '../../memory/heap.ts';
import { type Buf, copyBytes, moveBytes } from '../../protocol/bytes.ts';
import { type ElementWriter, getNextOffset } from '../../structures/listpack.ts';
import type { Value } from '../../structures/value.ts';
import { type ListCursor, seekElement } from './cursor.ts';
import {
  addToTotals,
  getBlockAddress,
  getBlockBytes,
  getBlockCount,
  getField,
  getPosition,
  getSlot,
  insertSlot,
  removeSlots,
  Slot,
  setField,
  setPosition,
  shiftPositions,
} from './directory.ts';
import { fitsBlock, ListEnd, type ListLimits } from './layout.ts';

/**
 * The initial capacity of a block at either end. It doubles, so a list just over the limit does not need two full
 * blocks.
 */
const FIRST_BLOCK_BYTES = 512;

/** Inserts an allocation with `count` elements before `block`. Returns its slot, whose position the caller must set. */
export function addBlock(list: Value, block: number, address: Address, count: number, sizeBytes: number): number {
  const slot = insertSlot(list, block);
  setField(list, slot, Slot.Address, address);
  setField(list, slot, Slot.Start, 0);
  setField(list, slot, Slot.End, sizeBytes);
  setField(list, slot, Slot.Count, count);
  addToTotals(list, count, sizeBytes);
  return slot;
}

export function allocateCopy(from: Buf, start: number, sizeBytes: number): Address {
  const address = allocate(sizeBytes);
  copyBytes(from, start, getBuffer(address), getOffset(address), sizeBytes);
  return address;
}

export function allocateElement(element: ElementWriter): Address {
  const address = allocate(element.sizeBytes);
  element.write(getBuffer(address), getOffset(address));
  return address;
}

/** Moves a block's elements to `start` in a new allocation. */
function reallocateBlock(list: Value, slot: number, capacityBytes: number, start: number): void {
  const from = getBlockAddress(list, slot);
  const to = allocate(capacityBytes);
  const sizeBytes = getBlockBytes(list, slot);
  copyBytes(
    getBuffer(from),
    getOffset(from) + getField(list, slot, Slot.Start),
    getBuffer(to),
    getOffset(to) + start,
    sizeBytes,
  );
  free(from);
  setField(list, slot, Slot.Address, to);
  setField(list, slot, Slot.Start, start);
  setField(list, slot, Slot.End, start + sizeBytes);
}

/** Shrinks a block's allocation if its unused capacity clearly exceeds the allocator's rounding. */
function shrinkToFit(list: Value, slot: number): void {
  const sizeBytes = getBlockBytes(list, slot);
  if (getAllocationSize(getBlockAddress(list, slot)) - sizeBytes > (sizeBytes >> 3) + 16)
    reallocateBlock(list, slot, sizeBytes, 0);
}

function getFreeBytes(list: Value, slot: number, end: ListEnd): number {
  if (end === ListEnd.Head) return getField(list, slot, Slot.Start);
  return getAllocationSize(getBlockAddress(list, slot)) - getField(list, slot, Slot.End);
}

/** Records that a block has gained `count` elements at one end. Negative numbers record a loss. */
export function extendBlock(list: Value, slot: number, end: ListEnd, count: number, sizeBytes: number): void {
  if (end === ListEnd.Tail) setField(list, slot, Slot.End, getField(list, slot, Slot.End) + sizeBytes);
  else {
    setField(list, slot, Slot.Start, getField(list, slot, Slot.Start) - sizeBytes);
    setPosition(list, slot, getPosition(list, slot) - count);
  }
  setField(list, slot, Slot.Count, getField(list, slot, Slot.Count) + count);
  addToTotals(list, count, sizeBytes);
}

/** Extends a block at its tail, and returns the previous end offset in its Buf. */
function growTail(list: Value, slot: number, count: number, sizeBytes: number): number {
  const grownBytes = getBlockBytes(list, slot) + sizeBytes;
  if (getFreeBytes(list, slot, ListEnd.Tail) < sizeBytes) reallocateBlock(list, slot, grownBytes, 0);
  const offset = getOffset(getBlockAddress(list, slot)) + getField(list, slot, Slot.End);
  extendBlock(list, slot, ListEnd.Tail, count, sizeBytes);
  return offset;
}

export function pushToBlocks(list: Value, limits: ListLimits, end: ListEnd, element: ElementWriter): void {
  const { sizeBytes } = element;
  let slot = getSlot(list, end === ListEnd.Head ? 0 : getBlockCount(list) - 1);
  const fits = fitsBlock(limits, getBlockBytes(list, slot) + sizeBytes, getField(list, slot, Slot.Count) + 1);
  if (!fits || getFreeBytes(list, slot, end) < sizeBytes)
    slot = ensureCapacity(list, limits, slot, end, sizeBytes, fits);
  extendBlock(list, slot, end, 1, sizeBytes);
  const address = getBlockAddress(list, slot);
  const offset = end === ListEnd.Head ? getField(list, slot, Slot.Start) : getField(list, slot, Slot.End) - sizeBytes;
  element.write(getBuffer(address), getOffset(address) + offset);
}

/** Grows the block at `end`, or adds another. Returns the slot of the block that has capacity for `sizeBytes`. */
function ensureCapacity(
  list: Value,
  limits: ListLimits,
  slot: number,
  end: ListEnd,
  sizeBytes: number,
  fits: boolean,
): number {
  const { maxBytes } = limits;
  const usedBytes = getBlockBytes(list, slot);
  // Shifting a nearly full block would gain little capacity, and would soon have to be repeated.
  if (fits && (getAllocationSize(getBlockAddress(list, slot)) < maxBytes || 2 * usedBytes < maxBytes)) {
    const capacityBytes = Math.min(2 * (usedBytes + sizeBytes), maxBytes);
    reallocateBlock(list, slot, capacityBytes, end === ListEnd.Head ? capacityBytes - usedBytes : 0);
    return slot;
  }
  shrinkToFit(list, slot);
  const position = getPosition(list, slot) + (end === ListEnd.Head ? 0 : getField(list, slot, Slot.Count));
  const capacityBytes = Math.max(sizeBytes, FIRST_BLOCK_BYTES);
  const newSlot = addBlock(list, end === ListEnd.Head ? 0 : getBlockCount(list), allocate(capacityBytes), 0, 0);
  setPosition(list, newSlot, position);
  if (end === ListEnd.Head) {
    setField(list, newSlot, Slot.Start, capacityBytes);
    setField(list, newSlot, Slot.End, capacityBytes);
  }
  return newSlot;
}

export function removeFromBlocks(list: Value, end: ListEnd, count: number): void {
  const isHead = end === ListEnd.Head;
  let slot = getSlot(list, isHead ? 0 : getBlockCount(list) - 1);
  let emptiedCount = 0;
  for (let remainingCount = count; remainingCount > 0; slot += isHead ? Slot.Bytes : -Slot.Bytes) {
    const blockLength = getField(list, slot, Slot.Count);
    const address = getBlockAddress(list, slot);
    if (blockLength > remainingCount) {
      const start = getOffset(address) + getField(list, slot, Slot.Start);
      const stop = start + getBlockBytes(list, slot);
      const cutOffset = seekElement(
        getBuffer(address),
        start,
        stop,
        blockLength,
        (isHead ? remainingCount : blockLength - remainingCount) | 0,
      );
      extendBlock(list, slot, end, -remainingCount, isHead ? start - cutOffset : cutOffset - stop);
      break;
    }
    addToTotals(list, -blockLength, -getBlockBytes(list, slot));
    free(address);
    emptiedCount++;
    remainingCount -= blockLength;
  }
  removeSlots(list, isHead ? 0 : getBlockCount(list) - emptiedCount, emptiedCount);
}

/** Writes `element` at `cursor`, replacing `removeBytes`: one element, or nothing. */
export function spliceBlock(
  list: Value,
  limits: ListLimits,
  cursor: ListCursor,
  removeBytes: number,
  element: ElementWriter,
): void {
  const { block, buf, offset, end } = cursor;
  const slot = getSlot(list, block);
  const gainedCount = removeBytes === 0 ? 1 : 0;
  const gainedBytes = element.sizeBytes - removeBytes;
  const tailBytes = end - offset - removeBytes;
  if (gainedBytes === 0) {
    element.write(buf, offset);
    return;
  }
  if (fitsBlock(limits, end - cursor.start + gainedBytes, cursor.count + gainedCount)) {
    const tailOffset = growTail(list, slot, gainedCount, gainedBytes) - tailBytes;
    const target = getBuffer(getBlockAddress(list, slot));
    moveBytes(target, tailOffset, tailOffset + gainedBytes, tailBytes);
    element.write(target, tailOffset - removeBytes);
    return rebalanceBlocks(list, limits, block, block, gainedCount);
  }
  let tailCount = 0;
  for (let next = end - tailBytes; next < end; next = getNextOffset(buf, next)) tailCount++;
  // Inserting before a block's first element copies nothing, which matters if that element is huge.
  const keepsBlock = offset === cursor.start && removeBytes === 0;
  const position = getPosition(list, slot);
  if (!keepsBlock) extendBlock(list, slot, ListEnd.Tail, gainedCount - 1 - tailCount, offset - end);
  if (!keepsBlock && tailCount > 0) {
    addBlock(list, block + 1, allocateCopy(buf, end - tailBytes, tailBytes), tailCount, tailBytes);
  }
  addBlock(list, keepsBlock ? block : block + 1, allocateElement(element), 1, element.sizeBytes);
  setPosition(list, getSlot(list, block), position);
  rebalanceBlocks(list, limits, block, block + 2, gainedCount);
}

/**
 * Called after the blocks from `first` to `last` have gained `gainedCount` elements. Frees empty blocks, merges small
 * neighbors and recomputes positions. Only the position of `first` must still be valid.
 */
export function rebalanceBlocks(
  list: Value,
  limits: ListLimits,
  first: number,
  last: number,
  gainedCount: number,
): void {
  const from = Math.max(first - 1, 0);
  const to = Math.min(last + 2, getBlockCount(list));
  let position = getPosition(list, getSlot(list, from));
  let keptEnd = from;
  for (let block = from; block < to; block++) {
    const slot = getSlot(list, block);
    const count = getField(list, slot, Slot.Count);
    if (count === 0 || (keptEnd > from && tryMergeBlock(list, limits, getSlot(list, keptEnd - 1), slot)))
      free(getBlockAddress(list, slot));
    else {
      const keptSlot = getSlot(list, keptEnd++);
      if (keptSlot !== slot) copyBytes(list.buf, slot, list.buf, keptSlot, Slot.Bytes);
      setPosition(list, keptSlot, position);
      // The blocks at the ends keep their unused capacity for pushes, unless it is left over from a huge element.
      const isAtEnd = block === 0 || block === getBlockCount(list) - 1;
      if (!isAtEnd || getAllocationSize(getBlockAddress(list, keptSlot)) > 2 * limits.maxBytes)
        shrinkToFit(list, keptSlot);
    }
    position += count;
  }
  removeSlots(list, keptEnd, to - keptEnd);
  shiftPositions(list, keptEnd, gainedCount);
}

/**
 * Appends the block at `slot` to the one at `targetSlot`. Returns false if the result would be so full that it might
 * soon split again.
 */
function tryMergeBlock(list: Value, limits: ListLimits, targetSlot: number, slot: number): boolean {
  const count = getField(list, slot, Slot.Count);
  const sizeBytes = getBlockBytes(list, slot);
  const mergedBytes = getBlockBytes(list, targetSlot) + sizeBytes;
  const mergedCount = getField(list, targetSlot, Slot.Count) + count;
  if (!fitsBlock(limits, mergedBytes + (mergedBytes >> 2), mergedCount + (mergedCount >> 2))) return false;
  const address = getBlockAddress(list, slot);
  const offset = growTail(list, targetSlot, count, sizeBytes);
  const start = getOffset(address) + getField(list, slot, Slot.Start);
  copyBytes(getBuffer(address), start, getBuffer(getBlockAddress(list, targetSlot)), offset, sizeBytes);
  addToTotals(list, -count, -sizeBytes);
  return true;
}
