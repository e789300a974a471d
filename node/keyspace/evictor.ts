/**
 * Keeps memory under `maxmemory` by evicting keys according to `maxmemory-policy`.
 *
 * LRU and LFU are approximate: see EvictionPool. `volatile-ttl` is exact, since expiry times are in a heap.
 */
import { isNearlyFull } from '../memory/heap.ts';
import { BackgroundTask, type Job } from './background.ts';
import type { Compactor } from './compactor.ts';
import type { Database } from './database.ts';
import { EVICTED_EVENT } from './events.ts';
import { EvictionPool, getRandomExpiringRecord } from './eviction-pool.ts';
import { openEarliestExpiring } from './expirer.ts';
import type { Keyspace } from './keyspace.ts';

export type EvictionPolicy = 'noeviction' | `${'volatile' | 'allkeys'}-${'lru' | 'lfu' | 'random'}` | 'volatile-ttl';

/** Most writes need one or two evictions, too few to justify a clock read for each. */
const EVICTIONS_PER_STEP = 8;
/** After this many consecutive candidates in hidden slots, no evictable key is assumed to remain. */
const MAX_HIDDEN_CANDIDATES = 1024;

export class Evictor {
  /** 0 means no limit. */
  maxBytes = 0;
  samples = 5;
  private isEnabled = false;
  private volatileOnly = false;
  private order = '';
  private hiddenCandidateCount = 0;
  private readonly keyspace: Keyspace;
  private readonly compactor: Compactor;
  private readonly task: BackgroundTask;
  /** Set under an LRU or LFU policy. */
  private evictionPool: EvictionPool | undefined = undefined;

  constructor(keyspace: Keyspace, compactor: Compactor) {
    this.compactor = compactor;
    this.keyspace = keyspace;
    this.task = new BackgroundTask(keyspace.background, () => this.evictUntilUnderLimit());
  }

  setPolicy(policy: EvictionPolicy): void {
    const [scope, order = ''] = policy.split('-');
    this.isEnabled = policy !== 'noeviction';
    this.volatileOnly = scope === 'volatile';
    this.order = order;
    this.evictionPool =
      order === 'lru' || order === 'lfu' ? new EvictionPool(this.keyspace.accessClock, this.volatileOnly) : undefined;
    this.keyspace.accessClock.isLfu = order === 'lfu';
  }

  get isOverLimit(): boolean {
    return (this.maxBytes > 0 && this.keyspace.usedBytes > this.maxBytes) || isNearlyFull();
  }

  /**
   * Called between units. Evicts for at most one slice, and continues in the background if needed. Returns false if
   * memory is over the limit and nothing more can be freed.
   */
  performEvictions(): boolean {
    if (!this.isOverLimit || this.keyspace.executor.isDeferring) return true;
    const usedBytesBefore = this.keyspace.heap.usedBytes;
    this.evictBatch();
    const isUnfinished = this.isOverLimit && !this.keyspace.background.runSlice(this.evictUntilUnderLimit());
    if (isUnfinished) this.task.start();
    const hasFreeMemory = isUnfinished || !this.isOverLimit;
    this.compactor.compactAfterEviction(usedBytesBefore - this.keyspace.heap.usedBytes);
    return hasFreeMemory;
  }

  private *evictUntilUnderLimit(): Job {
    while (this.isOverLimit && this.evictBatch()) yield;
  }

  /** Returns false when there is nothing left to free. */
  private evictBatch(): boolean {
    const { keyspace } = this;
    for (let i = 0; i < EVICTIONS_PER_STEP && this.isOverLimit; i++) {
      if (keyspace.reclaimer.isBusy) return !keyspace.reclaimer.freePending().next().done;
      // A replica or a paused node does not expire keys, and does not evict them either.
      const db = this.isEnabled && keyspace.expiryMode === 'remove' ? this.pickDatabase() : undefined;
      if (db === undefined) return false;
      keyspace.executor.runUnit(() => this.evictOne(db));
      if (this.hiddenCandidateCount < MAX_HIDDEN_CANDIDATES) continue;
      this.hiddenCandidateCount = 0;
      return false;
    }
    return true;
  }

  /** Evicts nothing if the candidate turns out to be stale or hidden. */
  private evictOne(db: Database): void {
    const { store, random } = db;
    const entry = this.keyspace.acquireEntry();
    let victimDb: Database | undefined = db;
    if (this.evictionPool !== undefined) victimDb = this.evictionPool.take(db, this.samples, entry);
    else if (this.order === 'random')
      store.open(this.volatileOnly ? getRandomExpiringRecord(store, random) : store.getRandomRecord(random), entry);
    else if (openEarliestExpiring(this.keyspace, store, entry) === undefined) victimDb = undefined;
    this.hiddenCandidateCount = this.keyspace.hiddenSlots.has(entry.slot) ? this.hiddenCandidateCount + 1 : 0;
    if (victimDb === undefined || this.hiddenCandidateCount > 0) return;
    this.keyspace.stats.evictedKeys++;
    victimDb.deleteAndPropagate(entry, EVICTED_EVENT);
  }

  private countEvictableKeys({ store }: Database): number {
    return this.volatileOnly ? store.expiryHeap.size : store.size;
  }

  /** Picks the database with the earliest expiry under `volatile-ttl`; otherwise one weighted by its evictable keys. */
  private pickDatabase(): Database | undefined {
    let pickedDb: Database | undefined;
    let totalKeyCount = 0;
    for (const db of this.keyspace.databases) {
      const keyCount = this.countEvictableKeys(db);
      if (keyCount === 0) continue;
      totalKeyCount += keyCount;
      if (pickedDb === undefined) pickedDb = db;
      else if (this.order !== 'ttl') pickedDb = db.random.nextFraction() * totalKeyCount < keyCount ? db : pickedDb;
      else if (db.store.expiryHeap.earliestMs < pickedDb.store.expiryHeap.earliestMs) pickedDb = db;
    }
    return pickedDb;
  }
}
