/**
 * A point-in-time view of the keyspace, serialized incrementally while writes continue. There is no fork.
 *
 * A cursor scans each database in index order. A write to a key ahead of the cursor first passes the old value to the
 * sink and marks the record as saved; a key created ahead of the cursor is marked at once. The cursor skips marked
 * records and clears the mark, so none is marked when the scan ends.
 *
 * A large value cannot be serialized in one step. It is frozen instead: it is neither modified nor moved until the sink
 * has read it. Its writers should be postponed until then (`canWrite`). A writer that cannot be postponed completes the
 * serialization synchronously.
 */
import assert from 'node:assert';
import { HASH_LIMIT } from '../memory/hash.ts';
import { type Address, getOffset } from '../memory/heap.ts';
import { prefetch } from '../memory/prefetch.ts';
import type { Job } from './background.ts';
import { Entry } from './entry.ts';
import type { KeyStore, ScanCursor } from './key-store.ts';
import type { Keyspace } from './keyspace.ts';

/** Receives the keys of a snapshot. `dbIndex` is as of the snapshot's start. No method may throw or modify a key. */
export interface SnapshotSink {
  /** Serializes a key synchronously. May be called between two steps of `saveLarge`. */
  save(dbIndex: number, entry: Entry): void;
  /** Serializes a key incrementally. `entry` stays valid and unchanged throughout. One such job runs at a time. */
  saveLarge(dbIndex: number, entry: Entry): Job;
  /** True while the output buffer is full, so writers should be postponed. */
  readonly isFull: boolean;
  /** Resolves when the sink can accept more keys. A rejection aborts the snapshot. */
  waitForDrain(): Promise<void>;
}

interface FrozenValue {
  dbIndex: number;
  entry: Entry;
  job: Job | undefined;
  /** True if the key has been deleted, so the snapshot must free the value. */
  isOrphan: boolean;
}

const LARGE_BYTES = 128 * 1024;
const RECORDS_PER_STEP = 128;

/** A snapshot's scan of one store. It stays attached to the store through SWAPDB and FLUSHDB. */
export class SnapshotIterator {
  cursor: ScanCursor = 0;
  /** True if the store has been flushed, so the snapshot must free it. */
  isOrphan = false;
  readonly snapshot: Snapshot;
  readonly store: KeyStore;
  readonly dbIndex: number;

  constructor(snapshot: Snapshot, store: KeyStore, dbIndex: number) {
    this.snapshot = snapshot;
    this.store = store;
    this.dbIndex = dbIndex;
  }

  isAhead({ slot, hash }: Entry): boolean {
    return slot * HASH_LIMIT + hash >= this.cursor && this.snapshot.covers(slot);
  }

  /** Returns true if `entry` can be modified now without a stall and without overfilling the sink. */
  canWrite(entry: Entry): boolean {
    const { snapshot } = this;
    if (this.isPending(entry) && !isLarge(entry)) return !snapshot.isFull;
    this.saveIfPending(entry);
    return !snapshot.isFrozen(entry.record);
  }

  beforeWrite(entry: Entry): void {
    this.saveIfPending(entry);
    this.snapshot.finishFrozen(entry.record);
  }

  /** Returns true if the snapshot takes ownership of the record, and frees it later. */
  beforeRemove(entry: Entry): boolean {
    this.saveIfPending(entry);
    return this.snapshot.adopt(entry.record);
  }

  private isPending(entry: Entry): boolean {
    return !entry.isSaved && this.isAhead(entry);
  }

  private saveIfPending(entry: Entry): void {
    if (!this.isPending(entry)) return;
    entry.isSaved = true;
    this.snapshot.saveEntry(this.dbIndex, entry);
  }
}

export class Snapshot {
  private readonly keyspace: Keyspace;
  private readonly slots: Uint8Array | undefined;
  private readonly iterators: SnapshotIterator[];
  /** In serialization order. */
  private readonly frozen = new Map<Address, FrozenValue>();
  /** Undefined after `abort`. */
  private sink: SnapshotSink | undefined;

  /** `slots`, if given, has a 1 for each slot to include. */
  constructor(keyspace: Keyspace, sink: SnapshotSink, slots: Uint8Array | undefined) {
    this.keyspace = keyspace;
    this.sink = sink;
    this.slots = slots;
    assert(
      keyspace.databases.every(({ store }) => store.snapshotIterator === undefined),
      'only one snapshot can run at a time',
    );
    this.iterators = keyspace.databases
      .filter(({ store }) => store.size > 0)
      .map(({ store, index }) => (store.snapshotIterator = new SnapshotIterator(this, store, index)));
  }

  get isFull(): boolean {
    return this.sink?.isFull === true;
  }

  covers(slot: number): boolean {
    return this.slots === undefined || this.slots[slot] === 1;
  }

  isFrozen(record: Address): boolean {
    return this.frozen.size > 0 && this.frozen.has(record);
  }

  saveEntry(dbIndex: number, entry: Entry): void {
    if (this.sink === undefined) return;
    if (!isLarge(entry)) return this.sink.save(dbIndex, entry);
    const copy = new Entry().open(entry.record);
    copy.slot = entry.slot;
    this.frozen.set(entry.record, { dbIndex, entry: copy, job: undefined, isOrphan: false });
  }

  finishFrozen(record: Address): void {
    while (this.isFrozen(record)) this.stepFrozen();
  }

  adopt(record: Address): boolean {
    const frozen = this.frozen.get(record);
    if (frozen !== undefined) frozen.isOrphan = true;
    return frozen !== undefined;
  }

  /** Stops writing to the sink. The scan must still finish, to clear the records' marks. */
  abort(): void {
    this.sink = undefined;
    while (this.frozen.size > 0) this.stepFrozen();
  }

  *run(): Job {
    for (const iterator of this.iterators) yield* this.scanStore(iterator);
    // All keys have been visited, so no further value can be frozen.
    for (; this.frozen.size > 0; yield) this.stepFrozen();
    for (const { store, isOrphan } of this.iterators) {
      store.snapshotIterator = undefined;
      if (isOrphan) this.keyspace.reclaimer.releaseStore(store);
    }
  }

  private stepFrozen(): void {
    const [frozen] = this.frozen.values();
    if (this.sink !== undefined) {
      frozen.job ??= this.sink.saveLarge(frozen.dbIndex, frozen.entry);
      if (!frozen.job.next().done) return;
    }
    this.frozen.delete(frozen.entry.record);
    if (frozen.isOrphan) this.keyspace.release(frozen.entry);
  }

  private *scanStore(iterator: SnapshotIterator): Job {
    const { store } = iterator;
    const entry = new Entry();
    // Keys with equal hashes can make a step exceed its limit.
    const records = new Int32Array(2 * RECORDS_PER_STEP);
    const offsets = new Int32Array(2 * RECORDS_PER_STEP);
    let count = 0;
    let limit = 4;
    const collectRecord = (record: Address, slot: number): void => {
      entry.slot = slot;
      records[count] = record;
      offsets[count++] = getOffset(record);
    };
    while (iterator.cursor !== Number.POSITIVE_INFINITY) {
      const slot = store.findNextUsedSlot(Math.floor(iterator.cursor / HASH_LIMIT));
      count = 0;
      if (slot < store.slotCount && !this.covers(slot)) iterator.cursor = (slot + 1) * HASH_LIMIT;
      else iterator.cursor = store.scan(iterator.cursor, limit, collectRecord) || Number.POSITIVE_INFINITY;
      prefetch(records, offsets, count);
      let stepBytes = 0;
      for (let i = 0; i < count; i++) {
        if (entry.open(records[i] as Address).isSaved) entry.isSaved = false;
        else this.saveEntry(iterator.dbIndex, entry);
        stepBytes += entry.encoding === 0 ? entry.size : Math.min(entry.totalBytes, LARGE_BYTES);
      }
      // The larger the values, the fewer records a step takes.
      if (count > 0) limit = Math.min(Math.ceil((count * LARGE_BYTES) / (stepBytes + 1)), limit * 2, RECORDS_PER_STEP);
      yield;
      for (; this.frozen.size > 0; yield) this.stepFrozen();
    }
  }
}

function isLarge(entry: Entry): boolean {
  return (entry.encoding === 0 ? entry.size : entry.totalBytes) > LARGE_BYTES;
}
