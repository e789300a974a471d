/** Destinations for the keys of an RDB file that is being loaded. */
import { checkFormat } from '../../codec/format.ts';
import type { Job } from '../../keyspace/background.ts';
import { Database } from '../../keyspace/database.ts';
import { Entry } from '../../keyspace/entry.ts';
import type { Keyspace } from '../../keyspace/keyspace.ts';
import { StoreBuilder } from '../../keyspace/store-builder.ts';

export interface Destination {
  /** Selects the database of the following keys. May throw a FormatError. */
  select(dbIndex: number): void;
  /** Takes ownership of a detached record. The caller reuses `entry` afterwards. */
  add(entry: Entry): void;
  /** Runs once the entire file has been read and verified. */
  finish(): Job;
  /** Called when the load fails or is aborted, possibly during `finish`. */
  abort(): void;
}

/** Passes each key to `visit` and frees it. Accepts any database index, and does not detect duplicate keys. */
export function createVisitingDestination(
  keyspace: Keyspace,
  visit: (dbIndex: number, entry: Entry) => void,
): Destination {
  let dbIndex = 0;
  return {
    select(index) {
      dbIndex = index;
    },
    add(entry) {
      visit(dbIndex, entry);
      keyspace.release(entry);
    },
    *finish() {},
    abort() {},
  };
}

export class DuplicateKeyError extends Error {
  readonly key: string;

  constructor(key: string) {
    super('duplicate key');
    this.key = key;
  }
}

/** Collects keys while the node keeps serving its current data. The caller must call `swapIn` or `discard`. */
export class DetachedDatabases implements Destination {
  protected readonly keyspace: Keyspace;
  /** By database index; only databases that have keys. */
  protected readonly builders = new Map<number, { builder: StoreBuilder; buildJob: Job }>();
  private dbIndex = 0;
  private builder: StoreBuilder | undefined = undefined;

  constructor(keyspace: Keyspace) {
    this.keyspace = keyspace;
  }

  select(dbIndex: number): void {
    const { length } = this.keyspace.databases;
    checkFormat(dbIndex < length, `the file selects database ${dbIndex}, and this node has only ${length}`);
    this.dbIndex = dbIndex;
    this.builder = this.builders.get(dbIndex)?.builder;
  }

  add(entry: Entry): void {
    if (this.builder === undefined) {
      this.builder = new StoreBuilder(this.keyspace.databases[0].store.hasSlots);
      this.builders.set(this.dbIndex, { builder: this.builder, buildJob: this.builder.build() });
    }
    this.builder.add(entry);
  }

  *finish(): Job {
    for (const { builder, buildJob } of this.builders.values()) {
      yield* buildJob;
      if (builder.duplicate !== undefined) throw new DuplicateKeyError(builder.duplicate);
    }
  }

  abort(): void {
    this.discard();
  }

  /** After the load: atomically replaces the keys of every database. The old keys are freed in the background. */
  swapIn(): void {
    const { keyspace } = this;
    for (const db of keyspace.databases) {
      const store = this.builders.get(db.index)?.builder.store;
      if (store === undefined) keyspace.flush(db);
      else {
        const detached = new Database(keyspace, db.index, store.hasSlots);
        detached.store = store;
        keyspace.swap(db, detached);
        keyspace.flush(detached);
      }
    }
    this.builders.clear();
  }

  /** The caller must also abort a loader that is still running. */
  discard(): void {
    for (const { builder, buildJob } of this.builders.values())
      this.keyspace.reclaimer.releaseUnfinished(builder.store, buildJob);
    this.builders.clear();
    this.builder = undefined;
  }
}

const KEYS_PER_STEP = 64;

/**
 * Adds the keys to the live databases once the file is verified, without notifications. A key that a database already
 * has fails the load; only in that case do some of the file's keys remain.
 */
export class LiveDatabases extends DetachedDatabases {
  override *finish(): Job {
    yield* super.finish();
    const entry = new Entry();
    for (const [dbIndex, { builder }] of this.builders) {
      const db = this.keyspace.databases[dbIndex];
      const { store } = builder;
      if (db.store.size === 0) db.store = store;
      while (db.store !== store && store.size > 0) {
        if (db.store.hasSameKey(store.open(store.getRandomRecord(db.random), entry)))
          throw new DuplicateKeyError(entry.getKeyText());
        store.unlink(entry);
        db.store.link(entry);
        if (store.size % KEYS_PER_STEP === 0) yield;
      }
      this.builders.delete(dbIndex);
    }
  }
}
