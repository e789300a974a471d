/**
 * The directory of a large list: its blocks in order, stored as the value of its key.
 *
 *   | length | payloadBytes | firstSlot | blockCount | free slots | slot | slot | ... | free slots |
 *     f64      f64            u32         u32
 *
 *   slot:  | position | address | start | end | count |
 *            f64        u32       u32     u32   u32
 *
 * A block is an allocation whose `count` elements are between `start` and `end`. The unused capacity on either side of
 * them, like the free slots, makes both ends O(1).
 *
 * `position` numbers the block's first element. Only differences between positions
 * are meaningful, so a push at the head lowers one of them and leaves the rest unchanged,
 * and an index is found by binary search.
 *
 * A slot is identified by its offset in the list's `buf`. It is valid until blocks are added or removed.
 */

import assert from 'node:assert';
import type { Address } from '../../memory/heap.ts';
import { moveBytes } from '../../protocol/bytes.ts';
import type { Value } from '../../structures/value.ts';
import { ListEncoding } from './layout.ts';

const enum Root {
  Length = 0,
  PayloadBytes = 8,
  FirstSlot = 16,
  BlockCount = 20,
  Bytes = 24,
}

export const enum Slot {
  Position = 0,
  Address = 8,
  Start = 12,
  End = 16,
  Count = 20,
  Bytes = 24,
}

/** Initializes `list` as a directory without blocks. */
export function initDirectory(list: Value): void {
  list.convertEncoding(ListEncoding.Blocks, Root.Bytes);
  list.buf.bytes.fill(0, list.start, list.start + Root.Bytes);
}

export function getTotalLength(list: Value): number {
  return list.buf.view.getFloat64(list.start + Root.Length, true);
}

/** Returns the total size of all elements. */
export function getPayloadBytes(list: Value): number {
  return list.buf.view.getFloat64(list.start + Root.PayloadBytes, true);
}

export function addToTotals(list: Value, count: number, sizeBytes: number): void {
  const { view } = list.buf;
  view.setFloat64(list.start + Root.Length, getTotalLength(list) + count, true);
  view.setFloat64(list.start + Root.PayloadBytes, getPayloadBytes(list) + sizeBytes, true);
}

export function getBlockCount(list: Value): number {
  return list.buf.view.getInt32(list.start + Root.BlockCount, true);
}

export function getSlot(list: Value, block: number): number {
  return list.start + Root.Bytes + (getFirstSlot(list) + block) * Slot.Bytes;
}

export function getField(list: Value, slot: number, field: Slot): number {
  return list.buf.view.getInt32(slot + field, true);
}

export function setField(list: Value, slot: number, field: Slot, value: number): void {
  list.buf.view.setInt32(slot + field, value, true);
}

export function getBlockAddress(list: Value, slot: number): Address {
  return getField(list, slot, Slot.Address) as Address;
}

export function getBlockBytes(list: Value, slot: number): number {
  return getField(list, slot, Slot.End) - getField(list, slot, Slot.Start);
}

export function getPosition(list: Value, slot: number): number {
  return list.buf.view.getFloat64(slot + Slot.Position, true);
}

export function setPosition(list: Value, slot: number, position: number): void {
  list.buf.view.setFloat64(slot + Slot.Position, position, true);
}

/** Returns the list index of the first element of `block`. */
export function getFirstIndex(list: Value, block: number): number {
  return getPosition(list, getSlot(list, block)) - getPosition(list, getSlot(list, 0));
}

/** Returns the block that contains `index`. */
export function findBlock(list: Value, index: number): number {
  const first = getSlot(list, 0);
  const position = getPosition(list, first) + index;
  let low = 0;
  let high = getBlockCount(list) - 1;
  while (low < high) {
    const middle = (low + high + 1) >>> 1;
    if (getPosition(list, first + middle * Slot.Bytes) <= position) low = middle;
    else high = middle - 1;
  }
  return low;
}

/**
 * Records that the blocks before `block` have gained `count` elements. Updates their positions or those of the others,
 * whichever are fewer.
 */
export function shiftPositions(list: Value, block: number, count: number): void {
  if (count === 0) return;
  const shiftsFront = 2 * block < getBlockCount(list);
  const end = getSlot(list, shiftsFront ? block : getBlockCount(list));
  for (let slot = getSlot(list, shiftsFront ? 0 : block); slot < end; slot += Slot.Bytes) {
    setPosition(list, slot, getPosition(list, slot) + (shiftsFront ? -count : count));
  }
}

/** Inserts an uninitialized slot before `block`, and returns it. */
export function insertSlot(list: Value, block: number): number {
  const count = getBlockCount(list);
  const movesFront = 2 * block < count;
  const isFull = movesFront ? getFirstSlot(list) === 0 : getSlot(list, count) === list.start + list.size;
  if (isFull) recenterSlots(list);
  if (movesFront) moveSlots(list, 0, block, -1);
  else moveSlots(list, block, count, 1);
  setSlotRange(list, getFirstSlot(list) - (movesFront ? 1 : 0), count + 1);
  return getSlot(list, block);
}

/** Removes `removedCount` slots from `block` on. The caller must free their blocks. */
export function removeSlots(list: Value, block: number, removedCount: number): void {
  if (removedCount === 0) return;
  const count = getBlockCount(list);
  const movesFront = 2 * block < count - removedCount;
  if (movesFront) moveSlots(list, 0, block, removedCount);
  else moveSlots(list, block + removedCount, count, -removedCount);
  setSlotRange(list, getFirstSlot(list) + (movesFront ? removedCount : 0), count - removedCount);
  if (list.size > 4 * (count - removedCount + 4) * Slot.Bytes) recenterSlots(list);
}

function getFirstSlot(list: Value): number {
  return list.buf.view.getInt32(list.start + Root.FirstSlot, true);
}

function setSlotRange(list: Value, first: number, count: number): void {
  list.buf.view.setInt32(list.start + Root.FirstSlot, first, true);
  list.buf.view.setInt32(list.start + Root.BlockCount, count, true);
}

function moveSlots(list: Value, from: number, to: number, distance: number): void {
  moveBytes(list.buf, getSlot(list, from), getSlot(list, from + distance), (to - from) * Slot.Bytes);
}

/** Resizes the directory so that each end has free slots for a quarter more blocks. */
function recenterSlots(list: Value): void {
  assert(getBlockCount(list) >= 0, 'more slots were removed than the directory has');
  const count = getBlockCount(list);
  const freeSlotCount = (count >> 2) + 2;
  const size = Root.Bytes + (count + 2 * freeSlotCount) * Slot.Bytes;
  if (size > list.size) list.resize(size);
  moveSlots(list, 0, count, freeSlotCount - getFirstSlot(list));
  setSlotRange(list, freeSlotCount, count);
  list.resize(size);
}
