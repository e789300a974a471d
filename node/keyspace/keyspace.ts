/** The databases of a node, and what they share: the execution unit, the change log and the listeners. */

import assert from 'node:assert';
import { ChangeLog } from '../log/change-log.ts';
import { History } from '../log/history.ts';
import { LastWriteOffsets } from '../log/last-write-offsets.ts';
import { MemoryBudgets } from '../memory/budget.ts';
import { defaultAccount, type HeapAccount, hasAddressesFor, OUT_OF_ADDRESSES } from '../memory/heap.ts';
import type { Platform } from '../platform/platform.ts';
import { setProgressListener } from '../protocol/progress.ts';
import { AccessClock } from './access-clock.ts';
import { Background } from './background.ts';
import { Database } from './database.ts';
import { Entry } from './entry.ts';
import type { KeyListener, Notifier } from './events.ts';
import { ExecutionUnit, Origin, type UnitRunner } from './execution-unit.ts';
import { HiddenSlots } from './hidden-slots.ts';
import { KeyStore } from './key-store.ts';
import { Reclaimer } from './reclaimer.ts';
import { ShardClock } from './shard-clock.ts';
import { Snapshots } from './snapshots.ts';
import { TypeRegistry } from './type-registry.ts';

/**
 * How an expired key is treated. A primary deletes it. A replica or a paused primary hides it from readers. A replay
 * keeps it, since the log has its deletion.
 */
export type ExpiryMode = 'remove' | 'hide' | 'keep';

export class KeyspaceStats {
  hits = 0;
  misses = 0;
  expiredKeys = 0;
  expiredFields = 0;
  evictedKeys = 0;
}

/** A command that opens more entries than this allocates the rest. */
const POOLED_ENTRIES = 64;

export class Keyspace {
  readonly platform: Platform;
  readonly heap: HeapAccount;
  readonly budgets = new MemoryBudgets();
  /** Called at intervals during long work of this node. See protocol/progress.ts. */
  onProgress: (() => void) | undefined = undefined;
  readonly databases: Database[];
  readonly types = new TypeRegistry();
  /** For every RdbWriter of this node. */
  readonly rdbSettings = { compresses: true, hasChecksum: true, savesIdleTime: false, verifiesPayloadChecksum: true };
  readonly log = new ChangeLog();
  readonly history: History;
  readonly lastWriteOffsets = new LastWriteOffsets();
  readonly clock: ShardClock;
  readonly accessClock: AccessClock;
  readonly hiddenSlots = new HiddenSlots();
  readonly unit: ExecutionUnit;
  /** Set by the Executor's constructor. */
  executor!: UnitRunner;
  readonly background: Background;
  readonly reclaimer: Reclaimer;
  readonly snapshots = new Snapshots(this);
  stats = new KeyspaceStats();
  /** True while an AOF or RDB file is being loaded, including between its units. */
  isLoading = false;
  /** The Valkey version that wrote the last loaded RDB file, and so the commands after it; empty for another writer. */
  loadedValkeyVersion = '';
  /** The `redis-ver` field of that file; empty if it has none. */
  loadedRedisVersion = '';
  /** Called with the key of a replayed command whose result may differ from that on the server that logged it. */
  onAmbiguousTrim: ((key: string) => void) | undefined = undefined;
  /** True during a write command, which deletes the expired keys that it finds, because a replay would see them. */
  isWriting = false;
  /**
   * Expiry and eviction are disabled while this set is not empty. Each client pause and the replica role add one token.
   */
  readonly expiryInhibitors = new Set<object>();
  /** Incremented by every change to the data. A command that increments it is logged. */
  changeCount = 0;
  listeners: readonly KeyListener[] = [];
  notifier: Notifier | undefined = undefined;
  private readonly entries = Array.from({ length: POOLED_ENTRIES }, () => new Entry());
  private usedEntryCount = 0;
  private readonly createdEntries: Entry[] = [];
  private readonly createdEntryDatabases: Database[] = [];
  /** In a cluster: true if one command may use keys of different slots, because they cannot be on different nodes. */
  allowsCrossSlot = false;

  constructor(platform: Platform, databaseCount: number, hasSlots: boolean, heap = defaultAccount) {
    this.platform = platform;
    this.heap = heap;
    this.unit = new ExecutionUnit(this.log, this.lastWriteOffsets, heap);
    this.history = new History(platform.random);
    this.clock = new ShardClock(platform.clock);
    this.accessClock = new AccessClock(platform.random);
    this.background = new Background(platform, this);
    this.reclaimer = new Reclaimer(this.background);
    this.databases = Array.from({ length: databaseCount }, (_, index) => new Database(this, index, hasSlots));
  }

  /** The memory that `maxmemory` limits. */
  get usedBytes(): number {
    return this.heap.usedBytes + this.budgets.usedBytes + this.databases.length * this.databases[0].store.roots.size;
  }

  get keyCount(): number {
    return this.databases.reduce((sum, db) => sum + db.store.size, 0);
  }

  /** True if the running commands were already executed once, on this node or on another. */
  get isReplaying(): boolean {
    const { origin } = this.unit;
    return origin === Origin.Replay || origin === Origin.Primary || this.isLoading;
  }

  get expiryMode(): ExpiryMode {
    if (this.isReplaying) return 'keep';
    return this.expiryInhibitors.size > 0 ? 'hide' : 'remove';
  }

  /** A member whose expiry time is before this is expired. */
  get expiryCutoffMs(): number {
    return this.expiryMode === 'keep' ? Number.NEGATIVE_INFINITY : this.unit.nowMs;
  }

  isExpired(entry: Entry): boolean {
    return entry.isExpiring && entry.expiresAtMs < this.unit.nowMs && this.expiryMode !== 'keep';
  }

  /** Points the process-wide allocator and progress hook at this node. Must precede work that may use either. */
  activate(): void {
    this.heap.activate();
    setProgressListener(this.onProgress);
  }

  addListener(listener: KeyListener): void {
    if (!this.listeners.includes(listener)) this.listeners = [...this.listeners, listener];
  }

  removeListener(listener: KeyListener): void {
    this.listeners = this.listeners.filter((other) => other !== listener);
  }

  /** Returns a pooled Entry that is valid until the command ends. */
  acquireEntry(): Entry {
    if (this.usedEntryCount >= POOLED_ENTRIES) return new Entry();
    const entry = this.entries[this.usedEntryCount++];
    entry.isNew = false;
    return entry;
  }

  /** Returns the most recently acquired entry to the pool, so that a loop over many keys allocates nothing. */
  returnEntry(entry: Entry): void {
    if (this.usedEntryCount > 0 && this.entries[this.usedEntryCount - 1] === entry && !entry.isNew)
      this.usedEntryCount--;
  }

  /**
   * Returns true if a value of about `sizeBytes` can be allocated. A replayed command passed this check when it first
   * ran.
   */
  canStore(sizeBytes: number): boolean {
    return this.isReplaying || hasAddressesFor(sizeBytes);
  }

  /** Throws a ReplyError unless there are addresses for a copy of `fraction` of the values in `sources`. */
  checkCopyCapacity(sources: readonly (Entry | undefined)[], fraction = 1): void {
    // This avoids the sampling in `totalBytes` unless the address space is nearly full.
    if (this.canStore(this.heap.usedBytes)) return;
    const sizeBytes = sources.reduce((sum, source) => sum + (source?.totalBytes ?? 0), 0);
    if (!this.canStore(sizeBytes * fraction)) throw OUT_OF_ADDRESSES;
  }

  /** Frees a detached record and its value; incrementally, if the value is large. */
  release(entry: Entry): void {
    entry.isNew = false;
    this.reclaimer.releaseRecord(entry);
  }

  removeUnlessChanged(db: Database, entry: Entry): void {
    this.createdEntries.push(entry);
    this.createdEntryDatabases.push(db);
  }

  /** Empties `db` immediately. Its memory is freed incrementally. */
  flush(db: Database): void {
    this.assertUnitIsOpen();
    const { store } = db;
    for (const listener of this.listeners) listener.onKeysReplaced(db, undefined);
    this.lastWriteOffsets.recordWriteToAll();
    this.changeCount += store.size;
    if (store.size === 0) return;
    db.store = new KeyStore(store.hasSlots);
    if (store.snapshotIterator === undefined) this.reclaimer.releaseStore(store);
    else store.snapshotIterator.isOrphan = true;
  }

  swap(a: Database, b: Database): void {
    this.assertUnitIsOpen();
    for (const listener of this.listeners) {
      listener.onKeysReplaced(a, b);
      listener.onKeysReplaced(b, a);
    }
    this.lastWriteOffsets.recordWriteToAll();
    this.changeCount++;
    [a.store, b.store] = [b.store, a.store];
  }

  /** Ends one command of a unit. The entries that it acquired become invalid. */
  finishCommand(): void {
    while (this.createdEntries.length > 0) {
      const entry = this.createdEntries.pop() as Entry;
      const db = this.createdEntryDatabases.pop() as Database;
      if (entry.isNew) db.remove(entry);
    }
    this.isWriting = false;
    this.usedEntryCount = 0;
  }

  assertUnitIsOpen(): void {
    if (!this.unit.isOpen) assert.fail('keys may be modified only inside an execution unit');
  }
}
