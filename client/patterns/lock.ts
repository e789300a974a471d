/**
 * A lock with a lease and a fencing token.
 *
 * The lock is one hash: `token`, `owner`, and for each of the owner's acquisitions a field `hold:<id>` with the expiry
 * time of its lease. The lease is a field, not a TTL, because a key with a TTL may be evicted while it is held. The id
 * makes every script idempotent, and ensures that only the acquirer can release an acquisition.
 *
 * With `deleteOnRelease`, the last release atomically deletes the hash and raises the token floor of its slot to the
 * token. A new hash continues from that floor, so tokens increase without a clock. This is not the default because the
 * SDK of version 0.1.0 ignores the floor: it treats a deleted name as new, and grants token 1.
 */

import { AsyncLocalStorage } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import { performance } from '../../node/protocol/real-timers.ts';
import { createAbortedError, SlotkeepError } from '../errors.ts';
import { CALL_VALIDATORS, validateOptions } from '../options.ts';
import { startTimeout } from '../timeout.ts';
import { Lease } from './lease.ts';
import {
  type AnyClient,
  backOff,
  defineIdempotentScript,
  PatternStore,
  STORE_VALIDATORS,
  type StoreOptions,
} from './store.ts';
import * as validate from './validators.ts';

export interface LockOptions extends StoreOptions {
  /** How long the lock stays held after its holder has died. */
  leaseMs?: number;
  /** If false, the caller must call `renew` on the handle. */
  autoRenew?: boolean;
  /** Deletes the lock's key at release. Safe only if no SDK of version 0.1.0 will use this name again. */
  deleteOnRelease?: boolean;
}

export interface TryAcquireOptions {
  /** Acquisitions with the same owner share the lock, in any process. */
  owner?: string;
  signal?: AbortSignal;
}

export interface AcquireOptions extends TryAcquireOptions {
  /** The timeout for acquiring the lock. 0 means no limit. */
  timeoutMs?: number;
}

const MAX_POLL_MS = 100;
const TRY_VALIDATORS = { owner: validate.nonEmptyText, signal: validate.signal };

/** Deletes the expired `hold:` fields, and sets `isHeld` if any remains. */
const EXPIRE_HOLDS = `
local fields = redis.call('HGETALL', KEYS[1])
local isHeld = false
for i = 1, #fields, 2 do
  if string.sub(fields[i], 1, 5) == 'hold:' then
    if tonumber(fields[i + 1]) > now then isHeld = true else redis.call('HDEL', KEYS[1], fields[i]) end
  end
end`;

const ACQUIRE = defineIdempotentScript<number | null>(`${EXPIRE_HOLDS}
local holdField, owner, leaseMs = ARGV[1], ARGV[2], ARGV[3]
if isHeld and redis.call('HGET', KEYS[1], 'owner') ~= owner then return false end
if #fields == 0 then redis.call('HSET', KEYS[1], 'token', redis.call('GET', KEYS[2]) or 0) end
redis.call('HSET', KEYS[1], 'owner', owner, holdField, now + leaseMs)
return redis.call('HINCRBY', KEYS[1], 'token', isHeld and 0 or 1)`);

const RENEW = defineIdempotentScript<number>(`
if tonumber(redis.call('HGET', KEYS[1], ARGV[1]) or 0) <= now then return 0 end
redis.call('HSET', KEYS[1], ARGV[1], now + ARGV[2])
return 1`);

const RELEASE = defineIdempotentScript<number>(`return redis.call('HDEL', KEYS[1], ARGV[1])`);

const RELEASE_AND_DELETE = defineIdempotentScript<null>(`
redis.call('HDEL', KEYS[1], ARGV[1]) ${EXPIRE_HOLDS}
local token = redis.call('HGET', KEYS[1], 'token')
if isHeld or not token then return end
if tonumber(token) > tonumber(redis.call('GET', KEYS[2]) or 0) then redis.call('SET', KEYS[2], token) end
redis.call('DEL', KEYS[1])`);

/** The handles of the `withLock` calls that enclose the running code, by key. */
const enclosingHandles = new AsyncLocalStorage<ReadonlyMap<string, LockHandle>>();

export class LockHandle {
  /** The fencing token, greater than that of every earlier holder. A reentrant acquisition gets the same token. */
  readonly token: number;
  readonly owner: string;
  private readonly lease: Lease;
  private readonly sendRelease: () => Promise<unknown>;

  constructor(token: number, owner: string, lease: Lease, sendRelease: () => Promise<unknown>) {
    this.token = token;
    this.owner = owner;
    this.lease = lease;
    this.sendRelease = sendRelease;
  }

  /** Aborted, with LEASE_LOST, when the lock is lost. A release does not abort it. */
  get signal(): AbortSignal {
    return this.lease.signal;
  }

  get isHeld(): boolean {
    return this.lease.isHeld;
  }

  /** Restarts the lease. Resolves to false if the lock was lost. */
  renew(): Promise<boolean> {
    return this.lease.renew();
  }

  /** Resolves to true if the lock was still held. */
  async release(): Promise<boolean> {
    const wasHeld = this.lease.end();
    await this.sendRelease();
    return wasHeld;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.release();
  }
}

export class Lock {
  private readonly store: PatternStore;
  private readonly key: string;
  private readonly floorKey: string;
  private readonly deleteOnRelease: boolean;
  private readonly leaseMs: number;
  private readonly autoRenew: boolean;

  constructor(client: AnyClient, name: string, options: LockOptions) {
    const validators = {
      ...STORE_VALIDATORS,
      leaseMs: validate.leaseMs,
      autoRenew: validate.boolean,
      deleteOnRelease: validate.boolean,
    };
    const { leaseMs = 30_000, autoRenew = true, deleteOnRelease = false } = validateOptions(options, validators);
    this.store = new PatternStore(client, 'lock', name, options);
    this.key = this.store.getKey('state');
    this.floorKey = this.store.getSlotKey('token-floor', this.key);
    this.deleteOnRelease = deleteOnRelease;
    this.leaseMs = leaseMs;
    this.autoRenew = autoRenew;
  }

  /** Resolves to undefined if another owner holds the lock. */
  async tryAcquire(options: TryAcquireOptions = {}): Promise<LockHandle | undefined> {
    const { store, key, floorKey, leaseMs, autoRenew } = this;
    const enclosingHandle = enclosingHandles.getStore()?.get(key);
    const { signal, owner = enclosingHandle?.isHeld ? enclosingHandle.owner : randomUUID() } = validateOptions(
      options,
      TRY_VALIDATORS,
    );
    const holdField = `hold:${randomUUID()}`;
    const release = () =>
      this.deleteOnRelease
        ? store.run(RELEASE_AND_DELETE, [key, floorKey], [holdField])
        : store.run(RELEASE, [key], [holdField]);
    const renew = async (renewSignal?: AbortSignal) =>
      (await store.run(RENEW, [key], [holdField, leaseMs], renewSignal)) === 1;
    try {
      // Retries once if the lease expired before the reply arrived, which does not mean that another owner holds the
      // lock.
      for (let attempt = 0; attempt < 2; attempt++) {
        const sentAtMs = performance.now();
        const token = await store.runNonEvictable(ACQUIRE, [key, floorKey], [holdField, owner, leaseMs], signal);
        if (token === null) return undefined;
        const lease = await Lease.begin({ leaseMs, sentAtMs, renew, autoRenew }, signal);
        if (lease) return new LockHandle(token, owner, lease, release);
      }
      throw new SlotkeepError('LEASE_LOST', `The server's response time exceeds the lease of ${leaseMs} ms.`);
    } catch (error) {
      // The lock may have been granted. If the release fails too, the lease expires.
      release().catch(() => {});
      throw error;
    }
  }

  /** Waits for the lock. Rejects with LOCK_TIMEOUT or ABORTED. */
  async acquire(options: AcquireOptions = {}): Promise<LockHandle> {
    const validators = { ...TRY_VALIDATORS, timeoutMs: CALL_VALIDATORS.timeoutMs };
    const { owner, signal, timeoutMs = 0 } = validateOptions(options, validators);
    if (signal?.aborted) throw createAbortedError(signal);
    const waitController = new AbortController();
    const cancelTimeout = startTimeout({ timeoutMs, signal }, (error) => {
      const timeoutError = new SlotkeepError('LOCK_TIMEOUT', `The lock was not acquired within ${timeoutMs} ms.`);
      waitController.abort(error.code === 'TIMEOUT' ? timeoutError : error);
    });
    try {
      for (let attempt = 0; ; attempt++) {
        const handle = await this.tryAcquire({ owner, signal: waitController.signal });
        if (handle) return handle;
        await backOff(attempt, MAX_POLL_MS, waitController.signal);
      }
    } catch (error) {
      throw waitController.signal.reason ?? error;
    } finally {
      cancelTimeout();
    }
  }

  /**
   * Holds the lock while `callback` runs, which may acquire it again. Rejects with LEASE_LOST if the lock was lost
   * meanwhile.
   */
  async withLock<Result>(
    callback: (handle: LockHandle) => Result | Promise<Result>,
    options?: AcquireOptions,
  ): Promise<Result> {
    validate.requireValid(callback, 'callback', validate.callback);
    const handle = await this.acquire(options);
    try {
      const result = await enclosingHandles.run(
        new Map(enclosingHandles.getStore()).set(this.key, handle),
        callback,
        handle,
      );
      if (!handle.isHeld) handle.signal.throwIfAborted();
      return result;
    } finally {
      // A failed release must not replace the callback's outcome, and the lease expires anyway.
      await handle.release().catch(() => {});
    }
  }
}

export function createLock(client: AnyClient, name: string, options: LockOptions = {}): Lock {
  return new Lock(client, name, options);
}
