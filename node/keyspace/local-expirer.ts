/**
 * Expires the keys that clients wrote on a writable replica. Other keys of a replica are deleted by the primary's DEL,
 * which these never get.
 */
import type { MemoryBudget } from '../memory/budget.ts';
import { ByteStringMap } from '../memory/strings.ts';
import { Args } from '../protocol/args.ts';
import { BackgroundTask, type Job } from './background.ts';
import type { Database } from './database.ts';
import { Entry } from './entry.ts';
import type { KeyListener } from './events.ts';
import type { KeyStore } from './key-store.ts';
import type { Keyspace } from './keyspace.ts';

/** The heap size of a Map entry with its string header. */
const NAME_OVERHEAD_BYTES = 72;

/** The names of keys in one store, counted in `budget`. */
class KeyNames {
  readonly names = new ByteStringMap<true>();
  private readonly budget: MemoryBudget;
  private sizeBytes = 0;

  constructor(budget: MemoryBudget) {
    this.budget = budget;
  }

  add(name: string): void {
    if (!this.names.has(name)) this.addBytes(name.length + NAME_OVERHEAD_BYTES);
    this.names.set(name, true);
  }

  delete(name: string): void {
    if (this.names.delete(name)) this.addBytes(-name.length - NAME_OVERHEAD_BYTES);
  }

  clear(): void {
    this.names.clear();
    this.addBytes(-this.sizeBytes);
  }

  private addBytes(deltaBytes: number): void {
    this.sizeBytes += deltaBytes;
    this.budget.addBytes(deltaBytes);
  }
}

export class LocalExpirer implements KeyListener {
  private readonly keyspace: Keyspace;
  private readonly task: BackgroundTask;
  /** Keyed by store, so that the names follow a SWAPDB and are dropped after a flush or a full sync. */
  private readonly keysByStore = new Map<KeyStore, KeyNames>();
  /** Returns true if nothing but the replica role disables expiry. */
  private readonly canRemove: () => boolean;

  constructor(keyspace: Keyspace, canRemove: () => boolean) {
    this.keyspace = keyspace;
    this.canRemove = canRemove;
    this.task = new BackgroundTask(keyspace.background, () => this.expireAll());
  }

  /** Called before a client's write on the replica. Throws a ReplyError if the budget cannot hold another name. */
  start(): void {
    this.keyspace.budgets.localExpiry.checkCapacity(NAME_OVERHEAD_BYTES);
    this.keyspace.addListener(this);
  }

  /** Called on promotion, since a primary expires all keys itself. */
  stop(): void {
    this.keyspace.removeListener(this);
    for (const keys of this.keysByStore.values()) keys.clear();
    this.keysByStore.clear();
  }

  /** Starts one pass over the tracked keys. */
  sweep(): void {
    for (const [store, keys] of this.keysByStore) {
      if (!this.keyspace.databases.some((db) => db.store === store)) keys.clear();
      if (keys.names.size > 0) this.task.start();
      else this.keysByStore.delete(store);
    }
  }

  onKeyChanged({ store }: Database, entry: Entry): void {
    const isLocal = entry.isExpiring && !this.keyspace.isReplaying;
    if (!isLocal && !this.keysByStore.has(store)) return;
    const keys = this.keysByStore.getOrInsertComputed(store, () => new KeyNames(this.keyspace.budgets.localExpiry));
    const name = entry.buf.getText(entry.keyStart, entry.keySize);
    if (isLocal) keys.add(name);
    else keys.delete(name);
  }

  onKeysReplaced(): void {}

  private *expireAll(): Job {
    const { keyspace } = this;
    const entry = new Entry();
    for (const db of keyspace.databases) {
      const { store } = db;
      const keys = this.keysByStore.get(store);
      for (const name of keys?.names.keys() ?? []) {
        if (db.store !== store || !this.canRemove()) break;
        const exists = store.lookup(Args.of(name), 0, entry);
        const isExpired = exists && keyspace.isExpired(entry);
        keyspace.executor.runUnit(() => {
          if (isExpired) db.expire(entry);
          if (isExpired || !exists) keys?.delete(name);
        });
        yield;
      }
    }
  }
}
