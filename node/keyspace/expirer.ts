/** Active expiry: deletes expired keys and members without waiting for a command to access them. */
import type { ExpiryHeap } from '../memory/expiry-heap.ts';
import { BackgroundTask, type Job } from './background.ts';
import type { Database } from './database.ts';
import { Entry } from './entry.ts';
import type { KeyStore } from './key-store.ts';
import type { Keyspace } from './keyspace.ts';
import { expireEarliestMembers } from './member-expiry.ts';

const KEYS_PER_STEP = 16;
const MEMBERS_PER_STEP = 128;

export class Expirer {
  /** False after DEBUG SET-ACTIVE-EXPIRE 0. */
  isEnabled = true;
  private readonly keyspace: Keyspace;
  private readonly task: BackgroundTask;

  constructor(keyspace: Keyspace) {
    this.keyspace = keyspace;
    this.task = new BackgroundTask(keyspace.background, () => this.expireAll());
  }

  /** Starts the background task if anything has expired. */
  tick(): void {
    if (this.keyspace.databases.some((db) => this.hasExpiredData(db))) this.task.start();
  }

  private hasExpiredData({ store }: Database): boolean {
    return this.hasExpired(store.expiryHeap) || this.hasExpiredMembers(store);
  }

  /** A key that a snapshot has frozen is left for a later tick. Readers skip its expired members meanwhile. */
  private hasExpiredMembers(store: KeyStore): boolean {
    const { heap } = store.memberExpiryIndex;
    return (
      this.hasExpired(heap) && (store.snapshotIterator?.canWrite(store.open(heap.getAddress(0), new Entry())) ?? true)
    );
  }

  private hasExpired(heap: ExpiryHeap): boolean {
    return heap.earliestMs < this.keyspace.unit.nowMs && this.isEnabled && this.keyspace.expiryMode === 'remove';
  }

  /** Visits the databases round-robin, so that a mass expiry in one does not delay expiry in another. */
  private *expireAll(): Job {
    const { keyspace } = this;
    for (
      let databases = keyspace.databases;
      databases.length > 0;
      databases = keyspace.databases.filter((db) => this.hasExpiredData(db))
    ) {
      for (const db of databases) {
        for (let i = 0; i < KEYS_PER_STEP && this.hasExpired(db.store.expiryHeap); i++) {
          keyspace.executor.runUnit(() => {
            const entry = openEarliestExpiring(keyspace, db.store, keyspace.acquireEntry());
            if (entry !== undefined) db.expire(entry);
          });
        }
        for (let remainingCount = MEMBERS_PER_STEP; remainingCount > 0 && this.hasExpiredMembers(db.store);) {
          remainingCount -= keyspace.executor.runUnit(() => expireEarliestMembers(keyspace, db, remainingCount));
        }
        yield;
      }
    }
  }
}

/**
 * Opens the key that expires first. If the heap's first entry is out of date or in a hidden slot, reschedules it and
 * returns undefined; the caller should then retry.
 */
export function openEarliestExpiring(
  { hiddenSlots, unit }: Keyspace,
  store: KeyStore,
  entry: Entry,
): Entry | undefined {
  const { expiryHeap } = store;
  const { slot, expiresAtMs } = store.open(expiryHeap.getAddress(0), entry);
  if (hiddenSlots.postponeIfHidden(expiryHeap, slot, unit.nowMs)) return undefined;
  if (expiresAtMs === expiryHeap.earliestMs) return entry;
  expiryHeap.reschedule(0, expiresAtMs);
  return undefined;
}
