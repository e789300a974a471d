/**
 * Maps keys to the clients that wait on them. WATCH, blocking and subscriptions each have one registry.
 *
 * Every write looks up a key that is usually absent, so the registry is indexed by the hash that the write has already
 * computed, and a lookup allocates nothing.
 */
import type { Entry } from '../keyspace/entry.ts';
import { hashArg } from '../memory/hash.ts';
import { type Args, acquireScratchArgs } from '../protocol/args.ts';
import type { Buf } from '../protocol/bytes.ts';
import type { Client } from './client.ts';

export class RegisteredKey<Waiter> {
  readonly dbIndex: number;
  /** A byte string. */
  readonly name: string;
  readonly hash: number;
  /** In arrival order. Only the registry may modify it. */
  readonly waiters = new Set<Waiter>();
  /** The registry's owner sets this while the key is in one of its lists. */
  isMarked = false;
  /** The next key in its bucket. */
  next: RegisteredKey<Waiter> | undefined = undefined;

  constructor(dbIndex: number, name: string, hash: number) {
    this.dbIndex = dbIndex;
    this.name = name;
    this.hash = hash;
  }

  /** The key as argument 0, in scratch memory that is valid until the next `acquireScratchArgs` call. */
  get args(): Args {
    return acquireScratchArgs(this.name.length).addText(this.name).args;
  }

  hasName({ bytes }: Buf, start: number, size: number): boolean {
    const { name } = this;
    if (size !== name.length) return false;
    for (let i = 0; i < size; i++) if (bytes[start + i] !== name.charCodeAt(i)) return false;
    return true;
  }
}

const MIN_BUCKETS = 64;
/** Heap sizes: a RegisteredKey with its Set and string header, and the entries that link one waiter to it. */
const KEY_OVERHEAD_BYTES = 280;
const WAITER_BYTES = 56;
const MAX_RETAINED_LIST_LENGTH = 64;

type Account = Pick<Client, 'stateBytes' | 'stateBudget'>;

/** Returns the additional heap size that the registry's owner uses for a key of `nameBytes`. */
type GetExtraBytes = (nameBytes: number) => number;

export class KeyRegistry<Waiter> {
  /** The number of keys that have a waiter. */
  size = 0;
  /**
   * Hash chains, indexed by the low bits of the hash. A Map would rehash whenever its only key was added and removed.
   */
  private buckets = new Array<RegisteredKey<Waiter> | undefined>(MIN_BUCKETS).fill(undefined);
  private readonly getAccount: (waiter: Waiter) => Account;
  private readonly getExtraBytes: GetExtraBytes;

  /** A key counts once in the node's budget, and in full in the account of each of its waiters. */
  constructor(getAccount: (waiter: Waiter) => Account, getExtraBytes: GetExtraBytes = () => 0) {
    this.getAccount = getAccount;
    this.getExtraBytes = getExtraBytes;
  }

  /** Returns an upper bound of the memory needed to add a waiter to `count` keys, starting at argument `firstIndex`. */
  estimateBytes(args: Args, firstIndex: number, count: number): number {
    let sizeBytes = count * WAITER_BYTES;
    for (let index = firstIndex; index < firstIndex + count; index++)
      sizeBytes += this.getKeyBytes(args.getSize(index));
    return sizeBytes;
  }

  /** Adds `waiter` to the key in argument `index`, unless it is already there. */
  add(dbIndex: number, args: Args, index: number, waiter: Waiter): RegisteredKey<Waiter> {
    let key = this.findArg(dbIndex, args, index);
    if (key === undefined) {
      key = new RegisteredKey(dbIndex, args.getText(index), hashArg(args, index));
      if (++this.size > this.buckets.length) this.resize(this.buckets.length * 4);
      this.link(key);
    }
    const { size } = key.waiters;
    if (key.waiters.add(waiter).size > size) this.countWaiter(key, waiter, 1, size === 0);
    return key;
  }

  /** Like `add`, and appends the key to the waiter's list `keys`. Returns false if it was there already. */
  addToList(keys: RegisteredKey<Waiter>[], dbIndex: number, args: Args, index: number, waiter: Waiter): boolean {
    if (this.findArg(dbIndex, args, index)?.waiters.has(waiter)) return false;
    keys.push(this.add(dbIndex, args, index, waiter));
    return true;
  }

  /** Removes `waiter` from `key`, if present. A key is deleted with its last waiter. */
  remove(key: RegisteredKey<Waiter>, waiter: Waiter): void {
    if (!key.waiters.delete(waiter)) return;
    this.countWaiter(key, waiter, -1, key.waiters.size === 0);
    if (key.waiters.size > 0) return;
    const { buckets } = this;
    const bucketIndex = key.hash & (buckets.length - 1);
    let previous = buckets[bucketIndex] as RegisteredKey<Waiter>;
    if (previous === key) buckets[bucketIndex] = key.next;
    else {
      while (previous.next !== key) previous = previous.next as RegisteredKey<Waiter>;
      previous.next = key.next;
    }
    if (--this.size * 16 < buckets.length && buckets.length > MIN_BUCKETS) this.resize(buckets.length / 4);
  }

  /** Removes `waiter` from each of `keys`, and empties that array. */
  removeFromAll(keys: RegisteredKey<Waiter>[], waiter: Waiter): void {
    const isLong = keys.length > MAX_RETAINED_LIST_LENGTH;
    for (let key = keys.pop(); key !== undefined; key = keys.pop()) this.remove(key, waiter);
    // `pop` may keep the array's capacity. Setting the length frees it, but is slow.
    if (isLong) keys.length = 0;
  }

  find(dbIndex: number, entry: Entry): RegisteredKey<Waiter> | undefined {
    return this.findBytes(dbIndex, entry.hash, entry.buf, entry.keyStart, entry.keySize);
  }

  findArg(dbIndex: number, args: Args, index: number): RegisteredKey<Waiter> | undefined {
    if (this.size === 0) return undefined;
    return this.findBytes(dbIndex, hashArg(args, index), args.buf, args.getStart(index), args.getSize(index));
  }

  /** Returns a new array of the keys of the database `dbIndex`, or of all databases. */
  listKeys(dbIndex?: number): RegisteredKey<Waiter>[] {
    const result: RegisteredKey<Waiter>[] = [];
    for (const first of this.buckets) {
      for (let key = first; key !== undefined; key = key.next) {
        if (dbIndex === undefined || key.dbIndex === dbIndex) result.push(key);
      }
    }
    return result;
  }

  private getKeyBytes(nameBytes: number): number {
    return nameBytes + KEY_OVERHEAD_BYTES + this.getExtraBytes(nameBytes);
  }

  private countWaiter(key: RegisteredKey<Waiter>, waiter: Waiter, sign: 1 | -1, isOnlyWaiter: boolean): void {
    const keyBytes = this.getKeyBytes(key.name.length);
    const account = this.getAccount(waiter);
    account.stateBytes += sign * (WAITER_BYTES + keyBytes);
    account.stateBudget.addBytes(sign * (WAITER_BYTES + (isOnlyWaiter ? keyBytes : 0)));
  }

  private link(key: RegisteredKey<Waiter>): void {
    const bucketIndex = key.hash & (this.buckets.length - 1);
    key.next = this.buckets[bucketIndex];
    this.buckets[bucketIndex] = key;
  }

  private resize(bucketCount: number): void {
    const keys = this.listKeys();
    this.buckets = new Array(bucketCount).fill(undefined);
    for (const key of keys) this.link(key);
  }

  private findBytes(dbIndex: number, hash: number, buf: Buf, start: number, size: number) {
    let key = this.buckets[hash & (this.buckets.length - 1)];
    while (key !== undefined && !(key.hash === hash && key.dbIndex === dbIndex && key.hasName(buf, start, size)))
      key = key.next;
    return key;
  }
}
