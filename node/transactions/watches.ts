/** The keys that clients WATCH, and whether any of them has changed since. */

import type { Client } from '../execution/client.ts';
import { KeyRegistry, type RegisteredKey } from '../execution/key-registry.ts';
import type { Database } from '../keyspace/database.ts';
import { Entry } from '../keyspace/entry.ts';
import { DEL_EVENT, EXPIRED_EVENT, type KeyEvent, type KeyListener } from '../keyspace/events.ts';
import type { Keyspace } from '../keyspace/keyspace.ts';
import type { Args } from '../protocol/args.ts';

class Watcher {
  readonly client: Client;
  /** Empty once the watcher is dirty, so that a contended key does not notify the same clients repeatedly. */
  readonly keys: RegisteredKey<Watcher>[] = [];
  isDirty = false;
  /** The earliest expiry time of its keys. Passing it counts as a change, even before the key is deleted. */
  expiresAtMs = Number.POSITIVE_INFINITY;

  constructor(client: Client) {
    this.client = client;
  }
}

export class Watches implements KeyListener {
  private readonly keyspace: Keyspace;
  private readonly registry = new KeyRegistry<Watcher>(({ client }) => client);
  /** A client keeps its watcher between transactions. */
  private readonly watchers = new Map<Client, Watcher>();

  constructor(keyspace: Keyspace) {
    this.keyspace = keyspace;
  }

  get keyCount(): number {
    return this.registry.size;
  }

  get clientCount(): number {
    return [...this.watchers.values()].filter(({ keys }) => keys.length > 0).length;
  }

  getKeyCount(client: Client): number {
    return this.watchers.get(client)?.keys.length ?? 0;
  }

  /** Returns true if a key that `client` watches has changed. */
  isDirty(client: Client): boolean {
    const watcher = this.watchers.size === 0 ? undefined : this.watchers.get(client);
    return watcher !== undefined && (watcher.isDirty || watcher.expiresAtMs < this.keyspace.unit.nowMs);
  }

  /** Watches the arguments from index 1 on. If they exceed the memory budget it throws, and the next EXEC fails. */
  watch(client: Client, args: Args): void {
    const watcher = this.watchers.get(client) ?? this.createWatcher(client);
    try {
      client.checkStateCapacity(this.registry.estimateBytes(args, 1, args.count - 1));
    } catch (error) {
      // The client may have pipelined its transaction, which must not run without the WATCH.
      this.markDirty(watcher);
      throw error;
    }
    for (let index = 1; index < args.count; index++) this.watchKey(watcher, args, index);
  }

  unwatch(client: Client): void {
    const watcher = this.watchers.size === 0 ? undefined : this.watchers.get(client);
    if (watcher === undefined) return;
    this.markDirty(watcher);
    watcher.isDirty = false;
    watcher.expiresAtMs = Number.POSITIVE_INFINITY;
  }

  /** Marks the watched keys of the slots that match `isLost` as changed, since this node may miss writes to them. */
  markSlotsDirty(isLost: (slot: number) => boolean): void {
    for (const key of this.registry.listKeys()) {
      if (isLost(key.args.getSlot(0))) for (const watcher of key.waiters) this.markDirty(watcher);
    }
  }

  /** Stops listening to writes if no key is watched. Doing that after each transaction would cost more than it saves. */
  stopListeningIfIdle(): void {
    if (this.registry.size === 0) this.keyspace.removeListener(this);
  }

  onKeyChanged(db: Database, entry: Entry, event: KeyEvent): void {
    const key = this.registry.find(db.index, entry);
    if (key === undefined) return;
    // Deleting an expired key is no change for a client that started watching it after it expired.
    const isExpiryRemoval = (event === EXPIRED_EVENT || event === DEL_EVENT) && this.isExpired(entry);
    for (const watcher of key.waiters) {
      if (!isExpiryRemoval || watcher.expiresAtMs < this.keyspace.unit.nowMs) this.markDirty(watcher);
    }
  }

  onKeysReplaced(db: Database, replacement: Database | undefined): void {
    if (db === replacement) return;
    const entry = new Entry();
    const hasLiveKey = ({ store }: Database, { args }: RegisteredKey<Watcher>) =>
      store.lookup(args, 0, entry) && !this.isExpired(entry);
    for (const key of this.registry.listKeys(db.index)) {
      if (!hasLiveKey(db, key) && !(replacement && hasLiveKey(replacement, key))) continue;
      for (const watcher of key.waiters) this.markDirty(watcher);
    }
  }

  private watchKey(watcher: Watcher, args: Args, index: number): void {
    const { db } = watcher.client;
    const entry = db.peek(args, index);
    if (watcher.isDirty) return;
    if (this.registry.size === 0) this.keyspace.addListener(this);
    const isNew = this.registry.addToList(watcher.keys, db.index, args, index, watcher);
    if (isNew && entry?.isExpiring) watcher.expiresAtMs = Math.min(watcher.expiresAtMs, entry.expiresAtMs);
  }

  private isExpired(entry: Entry): boolean {
    return entry.isExpiring && entry.expiresAtMs < this.keyspace.unit.nowMs;
  }

  private createWatcher(client: Client): Watcher {
    const watcher = new Watcher(client);
    this.watchers.set(client, watcher);
    client.onReset(() => {
      this.markDirty(watcher);
      this.watchers.delete(client);
    });
    return watcher;
  }

  private markDirty(watcher: Watcher): void {
    watcher.isDirty = true;
    this.registry.removeFromAll(watcher.keys, watcher);
  }
}
