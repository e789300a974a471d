/**
 * The keys of one database: a hash index for each slot, and the expiry heap.
 *
 * Outside a cluster there is one slot. In a cluster, a slot's keys can be counted in constant time and listed without
 * scanning other slots. This class only stores records; Database notifies listeners.
 */
import { ExpiryHeap } from '../memory/expiry-heap.ts';
import { HASH_LIMIT, hashArg, hashBytes } from '../memory/hash.ts';
import {
  findInIndex,
  getIndexSize,
  INDEX_ROOT_BYTES,
  insertIntoIndex,
  pickFromIndex,
  removeFromIndex,
  replaceInIndex,
  scanIndex,
} from '../memory/hash-index.ts';
import { type Address, NO_ADDRESS } from '../memory/heap.ts';
import type { Random } from '../platform/random.ts';
import { pickRandomIndex } from '../platform/random.ts';
import type { Args } from '../protocol/args.ts';
import { Buf, equalBytes } from '../protocol/bytes.ts';
import type { Int64 } from '../protocol/numbers.ts';
import { computeSlot, SLOT_COUNT } from '../protocol/slot.ts';
import { Entry, NO_HEAP_INDEX, type RecordOwner, setExpiryHeapIndex } from './entry.ts';
import { MemberExpiryIndex } from './member-expiry.ts';
import type { SnapshotIterator } from './snapshot.ts';

/** Slots are also counted in groups, to skip empty ones quickly and to pick one by its weight. */
const GROUP_SLOTS = 128;

const enum Hints {
  /** Masks a hash to the index of its pair in `hints`. */
  Mask = 2046,
  Words = 2048,
}

/** Shared by all stores that have never prefetched. Always zero. */
const NO_HINTS = new Int32Array(Hints.Words);

/** A scan position: slot x HASH_LIMIT + hash. A scan starts and ends at 0. */
export type ScanCursor = number;

export class KeyStore implements RecordOwner {
  size = 0;
  /** Set while a snapshot of this store is running. */
  snapshotIterator: SnapshotIterator | undefined = undefined;
  readonly hasSlots: boolean;
  readonly slotCount: number;
  /** The index root of slot s is at s x INDEX_ROOT_BYTES. */
  readonly roots: Buf;
  /**
   * A key's time in the heap may be earlier than its expiry time. Extending a TTL, as session stores do on every
   * access, therefore does not update the heap until the old time is reached.
   */
  readonly expiryHeap = new ExpiryHeap(setExpiryHeapIndex);
  readonly memberExpiryIndex = new MemberExpiryIndex();
  /** Pairs of a hash and a record with that hash, written by `prefetchKeys`. A hit saves a second index probe. */
  private hints = NO_HINTS;
  private readonly groupSizes: Float64Array;

  constructor(hasSlots: boolean) {
    this.hasSlots = hasSlots;
    this.slotCount = hasSlots ? SLOT_COUNT : 1;
    this.roots = new Buf(Buffer.alloc(this.slotCount * INDEX_ROOT_BYTES));
    this.groupSizes = new Float64Array(Math.ceil(this.slotCount / GROUP_SLOTS));
  }

  getSlotSize(slot: number): number {
    return getIndexSize(this.roots, slot * INDEX_ROOT_BYTES);
  }

  /** Opens the key's record in `entry` and returns true, if it exists. Always sets `entry.hash` and `entry.slot`. */
  lookup(args: Args, index: number, entry: Entry): boolean {
    const hash = hashArg(args, index);
    const slot = this.hasSlots ? args.getSlot(index) : 0;
    entry.hash = hash;
    entry.slot = slot;
    entry.owner = this;
    const hintIndex = hash & Hints.Mask;
    const hintedRecord = (this.hints[hintIndex] === hash ? this.hints[hintIndex + 1] : 0) as Address;
    let record = hintedRecord === 0 ? findInIndex(this.roots, slot * INDEX_ROOT_BYTES, hash) : hintedRecord;
    let isHint = hintedRecord !== 0;
    while (record !== 0) {
      entry.open(record);
      if (args.equals(index, entry.buf, entry.keyStart, entry.keySize)) return true;
      // A wrong hint may be a record of another slot, so the search restarts.
      record = findInIndex(this.roots, slot * INDEX_ROOT_BYTES, hash, isHint ? NO_ADDRESS : record);
      isHint = false;
    }
    return false;
  }

  setHint(hash: number, record: Address): void {
    if (this.hints === NO_HINTS) this.hints = new Int32Array(Hints.Words);
    this.hints[hash & Hints.Mask] = hash;
    this.hints[(hash & Hints.Mask) + 1] = record;
  }

  /** Opens a record whose `slot` and `hash` are known. */
  openAt(record: Address, slot: number, hash: number, entry: Entry): Entry {
    entry.hash = hash;
    entry.slot = slot;
    entry.owner = this;
    return entry.open(record);
  }

  /** Opens a record, and computes its slot and hash. */
  open(record: Address, entry: Entry): Entry {
    const { buf, keyStart, keySize } = entry.open(record);
    const slot = this.hasSlots ? computeSlot(buf, keyStart, keySize) : 0;
    return this.openAt(record, slot, hashBytes(buf, keyStart, keySize), entry);
  }

  /** Returns true if `record`, an address saved earlier, is currently a key with this `slot` and `hash`. */
  hasRecord(record: Address, slot: number, hash: number): boolean {
    let candidateRecord = NO_ADDRESS;
    do candidateRecord = findInIndex(this.roots, slot * INDEX_ROOT_BYTES, hash, candidateRecord);
    while (candidateRecord !== NO_ADDRESS && candidateRecord !== record);
    return candidateRecord !== NO_ADDRESS;
  }

  /** Inserts a record whose key is not in the store. */
  link(entry: Entry): void {
    entry.owner = this;
    entry.isSaved = this.snapshotIterator?.isAhead(entry) === true;
    this.insertIntoIndex(entry.slot, entry.hash, entry.record);
    this.scheduleExpiry(entry);
  }

  /** The step of `link` that inserts the record into the index. */
  insertIntoIndex(slot: number, hash: number, record: Address): void {
    insertIntoIndex(this.roots, slot * INDEX_ROOT_BYTES, hash, record);
    this.size++;
    this.groupSizes[slot >> 7]++;
  }

  /** The step of `link` that inserts the record into the expiry heaps. */
  scheduleExpiry(entry: Entry): void {
    if (entry.isExpiring) this.expiryHeap.add(entry.record, entry.expiresAtMs);
    if (entry.memberExpiry !== undefined) this.memberExpiryIndex.add(entry);
  }

  hasHash(slot: number, hash: number): boolean {
    return findInIndex(this.roots, slot * INDEX_ROOT_BYTES, hash) !== NO_ADDRESS;
  }

  /** Returns true if the store has a key equal to that of the given entry. */
  hasSameKey({ slot, hash, buf, keyStart, keySize }: Entry): boolean {
    const candidateEntry = new Entry();
    for (let record = NO_ADDRESS; ;) {
      record = findInIndex(this.roots, slot * INDEX_ROOT_BYTES, hash, record);
      if (record === NO_ADDRESS) return false;
      if (
        candidateEntry.open(record).keySize === keySize &&
        equalBytes(candidateEntry.buf, candidateEntry.keyStart, buf, keyStart, keySize)
      )
        return true;
    }
  }

  /** Removes a record from the store without freeing it. */
  unlink(entry: Entry): void {
    entry.owner = undefined;
    this.hints[(entry.hash & Hints.Mask) + 1] = NO_ADDRESS;
    removeFromIndex(this.roots, entry.slot * INDEX_ROOT_BYTES, entry.hash, entry.record);
    if (entry.isExpiring) this.expiryHeap.remove(entry.expiryHeapIndex);
    if (entry.memberExpiry !== undefined) this.memberExpiryIndex.remove(entry);
    this.size--;
    this.groupSizes[entry.slot >> 7]--;
  }

  onRecordMoved(entry: Entry, from: Address): void {
    this.hints[(entry.hash & Hints.Mask) + 1] = NO_ADDRESS;
    replaceInIndex(this.roots, entry.slot * INDEX_ROOT_BYTES, entry.hash, from, entry.record);
    if (entry.memberExpiry !== undefined) this.memberExpiryIndex.onRecordMoved(entry);
    if (entry.isExpiring && entry.expiryHeapIndex !== NO_HEAP_INDEX) {
      this.expiryHeap.updateAddress(entry.expiryHeapIndex, entry.record);
    }
  }

  /** Reshapes a linked or detached record, and sets or clears its expiry time in the same reallocation. */
  reshape(entry: Entry, encoding: number, size: number, keepBytes: number, expiry: Int64 | undefined): void {
    const isLinked = entry.owner !== undefined;
    const wasExpiring = entry.isExpiring;
    if (isLinked && wasExpiring && expiry === undefined) this.expiryHeap.remove(entry.expiryHeapIndex);
    entry.reshape(encoding, size, expiry !== undefined, keepBytes);
    if (expiry === undefined) return;
    const expiresEarlier = wasExpiring && expiry < entry.expiresAtMs;
    entry.writeExpiry(expiry);
    if (isLinked && !wasExpiring) this.expiryHeap.add(entry.record, entry.expiresAtMs);
    else if (isLinked && expiresEarlier) this.expiryHeap.reschedule(entry.expiryHeapIndex, entry.expiresAtMs);
  }

  /** Returns the first non-empty slot at or after `slot`, or `slotCount` if there is none. */
  findNextUsedSlot(slot: number): number {
    let next = slot;
    while (next < this.slotCount && this.getSlotSize(next) === 0) {
      next = this.groupSizes[next >> 7] === 0 ? (next | (GROUP_SLOTS - 1)) + 1 : next + 1;
    }
    return Math.min(next, this.slotCount);
  }

  /**
   * Visits about `limit` records of one slot from `cursor` on, or fewer, and returns the next cursor.
   * `visit` must not add, remove or move a key.
   */
  scan(cursor: ScanCursor, limit: number, visit: (record: Address, slot: number, hash: number) => void): ScanCursor {
    const cursorSlot = Math.floor(cursor / HASH_LIMIT);
    const slot = this.findNextUsedSlot(cursorSlot);
    if (slot === this.slotCount) return 0;
    const fromHash = slot === cursorSlot ? cursor % HASH_LIMIT : 0;
    const nextHash = this.scanSlot(slot, fromHash, limit, (record, hash) => visit(record, slot, hash));
    if (nextHash !== 0) return slot * HASH_LIMIT + nextHash;
    return (this.findNextUsedSlot(slot + 1) % this.slotCount) * HASH_LIMIT;
  }

  /** Like `scan` within one slot. Its cursor is a hash, and starts and ends at 0. */
  scanSlot(slot: number, cursor: number, limit: number, visit: (record: Address, hash: number) => void): number {
    return scanIndex(this.roots, slot * INDEX_ROOT_BYTES, cursor, limit, visit);
  }

  /** Returns a random slot, weighted by key count. The store must not be empty. */
  getRandomSlot(random: Random): number {
    let rank = pickRandomIndex(random, this.size);
    let group = 0;
    while (rank >= this.groupSizes[group]) rank -= this.groupSizes[group++];
    let slot = group * GROUP_SLOTS;
    while (rank >= this.getSlotSize(slot)) rank -= this.getSlotSize(slot++);
    return slot;
  }

  getRandomRecord(random: Random, slot = this.getRandomSlot(random)): Address {
    return pickFromIndex(this.roots, slot * INDEX_ROOT_BYTES, random);
  }
}
