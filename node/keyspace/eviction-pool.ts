/**
 * Approximates LRU and LFU order by sampling, as Valkey's eviction pool does.
 *
 * Each eviction samples a few keys, and a small pool keeps the best candidates so far. The samples of several evictions
 * are taken in one batch, so that their cache misses overlap. Sampling scans the index, whose order is effectively
 * random and covers every key.
 */
import { type Address, getOffset } from '../memory/heap.ts';
import { prefetch } from '../memory/prefetch.ts';
import type { Random } from '../platform/random.ts';
import { pickRandomIndex } from '../platform/random.ts';
import type { AccessClock } from './access-clock.ts';
import type { Database } from './database.ts';
import type { Entry } from './entry.ts';
import type { KeyStore, ScanCursor } from './key-store.ts';

interface Candidate {
  db: Database;
  record: Address;
  slot: number;
  hash: number;
  clock: number;
  score: number;
}

const POOL_SIZE = 16;
const EVICTIONS_PER_BATCH = 4;
/** The size of a batch at the highest `maxmemory-samples`. */
const MAX_BATCH_KEYS = 64 * EVICTIONS_PER_BATCH;

const records = new Int32Array(MAX_BATCH_KEYS);
const offsets = new Int32Array(MAX_BATCH_KEYS);

/** Returns a random key that has an expiry time. The store must have one. */
export function getRandomExpiringRecord({ expiryHeap }: KeyStore, random: Random): Address {
  return expiryHeap.getAddress(pickRandomIndex(random, expiryHeap.size));
}

export class EvictionPool {
  private readonly clock: AccessClock;
  private readonly volatileOnly: boolean;
  /** Sorted by ascending score. */
  private readonly pool: Candidate[] = [];
  /** The sampling cursor of each database. */
  private readonly cursors: ScanCursor[] = [];
  private batchSize = 0;
  private evictionsUntilSampling = 0;

  constructor(clock: AccessClock, volatileOnly: boolean) {
    this.clock = clock;
    this.volatileOnly = volatileOnly;
  }

  /**
   * Opens the best candidate in `entry` and returns its database. Returns undefined if all candidates are stale; the
   * caller should then retry. New samples come from `db`, which must have an evictable key.
   */
  take(db: Database, sampleCount: number, entry: Entry): Database | undefined {
    const { pool } = this;
    if (this.evictionsUntilSampling === 0 || pool.length === 0) {
      this.sample(db, sampleCount * EVICTIONS_PER_BATCH, entry);
      this.evictionsUntilSampling = EVICTIONS_PER_BATCH;
    }
    this.evictionsUntilSampling--;
    for (let candidate = pool.pop(); candidate !== undefined; candidate = pool.pop()) {
      const { record, slot, hash, clock } = candidate;
      const { store } = candidate.db;
      if (!store.hasRecord(record, slot, hash)) continue;
      store.openAt(record, slot, hash, entry);
      // Since it was sampled, the key may have been accessed or persisted.
      if (entry.clock === clock && (entry.isExpiring || !this.volatileOnly)) return candidate.db;
    }
    return undefined;
  }

  private sample(db: Database, count: number, entry: Entry): void {
    const { store } = db;
    this.batchSize = 0;
    while (this.batchSize < count) {
      if (this.volatileOnly) this.addToBatch(getRandomExpiringRecord(store, db.random));
      else this.cursors[db.index] = store.scan(this.cursors[db.index] ?? 0, count - this.batchSize, this.addToBatch);
    }
    prefetch(records, offsets, this.batchSize);
    for (let i = 0; i < this.batchSize; i++) this.addCandidate(db, entry.open(records[i] as Address));
  }

  private readonly addToBatch = (record: Address): void => {
    // Keys with equal hashes can make a scan exceed its limit.
    if (this.batchSize === MAX_BATCH_KEYS) return;
    records[this.batchSize] = record;
    offsets[this.batchSize++] = getOffset(record);
  };

  private addCandidate(db: Database, entry: Entry): void {
    const { pool } = this;
    const score = this.clock.getEvictionScore(entry);
    if (pool.length === POOL_SIZE) {
      if (score <= pool[0].score) return;
      pool.shift();
    }
    const { record, slot, hash, clock } = db.store.open(entry.record, entry);
    let index = pool.length;
    for (; index > 0 && pool[index - 1].score >= score; index--) pool[index] = pool[index - 1];
    pool[index] = { db, record, slot, hash, clock, score };
  }
}
