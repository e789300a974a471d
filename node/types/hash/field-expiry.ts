/**
 * The expiry times of a hash's fields, ordered by time.
 *
 * Only a hash with at least one expiry time has an encoding with expiry. A small one stays packed (packed-expiry.ts).
 * A table extends its root:
 *
 *   | index | index in its database's MemberExpiryIndex | expiry heap |
 *     12      4                                           12
 *
 * Only a field that expires has an expiry header (member-table.ts). Both encodings store the index at the same
 * offset, so that it survives the conversion from one to the other.
 */

import assert from 'node:assert';
import { NOT_IN_HEAP } from '../../keyspace/data-type.ts';
import { EXPIRY_ROOT_BYTES, ExpiryHeap } from '../../memory/expiry-heap.ts';
import { HASH_LIMIT } from '../../memory/hash.ts';
import { compactIndex, INDEX_ROOT_BYTES, replaceInIndex, scanIndex } from '../../memory/hash-index.ts';
import { type Address, getBuffer, getOffset, NO_ADDRESS, relocate } from '../../memory/heap.ts';
import { copyBytes } from '../../protocol/bytes.ts';
import { type Int64, loadInt64, storeInt64 } from '../../protocol/numbers.ts';
import { copyMember, ExpiryField, forEachInTable, initTable, tableMemory } from '../../structures/member-table.ts';
import type { MemoryMethods, Value } from '../../structures/value.ts';
import { countPackedExpired, findPackedEarliest, getPackedEarliestMs } from './packed-expiry.ts';

export const enum HashEncoding {
  Packed = 0,
  Table = 1,
  TableWithExpiry = 2,
  PackedWithExpiry = 3,
}

const HEAP_INDEX_OFFSET = INDEX_ROOT_BYTES;
const HEAP_OFFSET = HEAP_INDEX_OFFSET + 4;
const EXPIRING_ROOT_BYTES = HEAP_OFFSET + EXPIRY_ROOT_BYTES;
const HEAP_ITEM_BYTES = 12;

const expiryHeap = new ExpiryHeap((field, heapIndex) =>
  getBuffer(field).view.setInt32(getOffset(field) + ExpiryField.HeapIndexOffset, heapIndex, true),
);

function loadHeap(hash: Value): ExpiryHeap {
  return expiryHeap.load(hash.buf, hash.start + HEAP_OFFSET);
}

function storeHeap(hash: Value): void {
  expiryHeap.store(hash.buf, hash.start + HEAP_OFFSET);
}

function getFieldHeapIndex(field: Address): number {
  return getBuffer(field).view.getInt32(getOffset(field) + ExpiryField.HeapIndexOffset, true);
}

export function hasFieldExpiry({ encoding }: Value): boolean {
  return encoding >= HashEncoding.TableWithExpiry;
}

export function isPacked({ encoding }: Value): boolean {
  return encoding === HashEncoding.Packed || encoding === HashEncoding.PackedWithExpiry;
}

export function getHeapIndex(hash: Value): number {
  return hash.buf.view.getInt32(hash.start + HEAP_INDEX_OFFSET, true);
}

export function setHeapIndex(hash: Value, heapIndex: number): void {
  hash.buf.view.setInt32(hash.start + HEAP_INDEX_OFFSET, heapIndex, true);
}

/**
 * `hash` must already have the layout of `encoding`. The heap index is set first, because it is read if the record
 * moves.
 */
export function setExpiringEncoding(
  hash: Value,
  encoding: HashEncoding.TableWithExpiry | HashEncoding.PackedWithExpiry,
): void {
  assert(!hasFieldExpiry(hash), 'the hash would lose its index in the MemberExpiryIndex');
  setHeapIndex(hash, NOT_IN_HEAP);
  hash.convertEncoding(encoding, hash.size);
}

export function addExpiryHeap(hash: Value): void {
  hash.resize(EXPIRING_ROOT_BYTES);
  hash.buf.bytes.fill(0, hash.start + HEAP_OFFSET, hash.start + EXPIRING_ROOT_BYTES);
  setExpiringEncoding(hash, HashEncoding.TableWithExpiry);
}

/** Converts a packed hash with expiry to an empty table with expiry, keeping its heap index. */
export function initExpiringTable(hash: Value): void {
  const heapIndex = getHeapIndex(hash);
  initTable(hash, HashEncoding.TableWithExpiry, EXPIRING_ROOT_BYTES);
  setHeapIndex(hash, heapIndex);
}

/** Returns the expiry time of a field of a table, or undefined if it has none. */
export function getTableFieldExpiry(field: Address): Int64 | undefined {
  const buf = getBuffer(field);
  const offset = getOffset(field);
  return buf.bytes[offset] & ExpiryField.Flag ? loadInt64(buf, offset + ExpiryField.TimeOffset) : undefined;
}

/**
 * Sets the expiry time of `field`. `previous` is the allocation, possibly the same, that is in the heap so far, or
 * NO_ADDRESS.
 */
export function setTableFieldExpiry(hash: Value, field: Address, previous: Address, expiresAtMs: Int64): void {
  storeInt64(expiresAtMs, getBuffer(field), getOffset(field) + ExpiryField.TimeOffset);
  loadHeap(hash);
  if (previous === NO_ADDRESS) expiryHeap.add(field, Number(expiresAtMs));
  else {
    const heapIndex = getFieldHeapIndex(previous);
    expiryHeap.updateAddress(heapIndex, field);
    expiryHeap.reschedule(heapIndex, Number(expiresAtMs));
  }
  storeHeap(hash);
}

export function removeTableFieldExpiry(hash: Value, field: Address): void {
  loadHeap(hash).remove(getFieldHeapIndex(field));
  storeHeap(hash);
}

/** `hash` must have an encoding with expiry. Returns Infinity if no field has an expiry time any more. */
export function getEarliestExpiryMs(hash: Value): number {
  return hash.encoding === HashEncoding.TableWithExpiry ? loadHeap(hash).earliestMs : getPackedEarliestMs(hash);
}

export function findEarliestField(hash: Value): number {
  return hash.encoding === HashEncoding.TableWithExpiry ? loadHeap(hash).getAddress(0) : findPackedEarliest(hash);
}

export function countExpiredFields(hash: Value, cutoffMs: number): number {
  return hash.encoding === HashEncoding.TableWithExpiry
    ? loadHeap(hash).countBefore(cutoffMs)
    : countPackedExpired(hash, cutoffMs);
}

/** A cursor below HASH_LIMIT is a position in the table, and any other a position in the heap. */
function compactExpiringTable(hash: Value, cursor: number): number {
  const { buf, start } = hash;
  loadHeap(hash);
  if (cursor >= HASH_LIMIT) {
    const next = expiryHeap.compact(cursor - HASH_LIMIT);
    storeHeap(hash);
    return next && next + HASH_LIMIT;
  }
  compactIndex(buf, start, cursor);
  const next = scanIndex(buf, start, cursor, HASH_LIMIT, (field, nameHash) => {
    const moved = relocate(field);
    if (moved === field) return;
    replaceInIndex(buf, start, nameHash, field, moved);
    if (getTableFieldExpiry(moved) !== undefined) expiryHeap.updateAddress(getFieldHeapIndex(moved), moved);
  });
  return next || HASH_LIMIT;
}

export const plainTableMemory: MemoryMethods = {
  ...tableMemory,
  // The cursor may be from before the hash lost its last expiry time.
  compact: (hash, cursor) => (cursor < HASH_LIMIT ? tableMemory.compact(hash, cursor) : 0),
};

export const expiringTableMemory: MemoryMethods = {
  *release(hash) {
    loadHeap(hash).clear();
    yield* tableMemory.release(hash);
  },
  compact: compactExpiringTable,
  copy(source, target) {
    initTable(target, HashEncoding.Table);
    addExpiryHeap(target);
    forEachInTable(source, (field, nameHash) => {
      const copy = copyMember(target, field, nameHash);
      const expiresAtMs = getTableFieldExpiry(field);
      if (expiresAtMs !== undefined) setTableFieldExpiry(target, copy, NO_ADDRESS, expiresAtMs);
    });
  },
  getSizeBytes: (hash) => tableMemory.getSizeBytes(hash) + loadHeap(hash).size * HEAP_ITEM_BYTES,
};

/** This encoding owns no allocation, but a copy must not inherit the heap index. */
export const expiringPackedMemory: MemoryMethods = {
  *release() {},
  compact: () => 0,
  copy(source, target) {
    target.resize(source.size);
    copyBytes(source.buf, source.start, target.buf, target.start, source.size);
    setExpiringEncoding(target, HashEncoding.PackedWithExpiry);
  },
  getSizeBytes: () => 0,
};
