/**
 * The entries of a cache, and the protocol by which only one process at a time loads each.
 *
 * An entry is a hash with a TTL: `value` (JSON, or empty for a cached miss) with `freshUntil` and `keptUntil`, and
 * while it is being loaded or written, `claim` with `claimedUntil`. A value is stored only under the claim that was
 * taken before the source was queried. Invalidation deletes the hash, including the claim, so a slow loader stores
 * nothing.
 */

import { randomUUID } from 'node:crypto';
import { performance } from '../../node/protocol/real-timers.ts';
import type { Validator } from '../options.ts';
import { withTimeout } from '../timeout.ts';
import { type Jsonified, toJson } from './json.ts';
import { Lease } from './lease.ts';
import { backOff, defineIdempotentScript, type PatternStore, PREFIX_VALIDATORS, type StoreOptions } from './store.ts';
import * as validate from './validators.ts';
import { emitWarning } from './worker.ts';

/** Returns undefined if the source has no such key. `signal` is aborted once the result can no longer be cached. */
export type Loader<T> = (key: string, context: { signal: AbortSignal }) => T | undefined | Promise<T | undefined>;

export interface EntryOptions extends Pick<StoreOptions, 'prefix'> {
  /** How long a value is fresh. */
  ttlMs?: number;
  /** Each TTL is reduced by a random fraction up to this, so that entries created together do not expire together. */
  jitter?: number;
  /** How long after `ttlMs` a stale value is still served, while one process refreshes it in the background. */
  staleMs?: number;
  /** How long a miss is cached. 0 disables negative caching. */
  missTtlMs?: number;
  /** How long other processes wait for a loader whose process has died. */
  leaseMs?: number;
  /** Receives the errors of background refreshes. By default they become process warnings. */
  onError?: (error: unknown) => void;
}

export const ENTRY_VALIDATORS: Record<keyof EntryOptions, Validator> = {
  ...PREFIX_VALIDATORS,
  ttlMs: validate.durationMs(1),
  jitter: validate.numberInRange(0, 0.9),
  staleMs: validate.durationMs(0),
  missTtlMs: validate.durationMs(0),
  leaseMs: validate.leaseMs,
  onError: validate.callback,
};

const DEFAULTS = { ttlMs: 300_000, jitter: 0.1, staleMs: 0, missTtlMs: 30_000, leaseMs: 10_000, onError: emitWarning };
const MAX_POLL_MS = 50;

/** The prelude of every script that changes an entry. */
export const ENTRY_PRELUDE = `
local function takeClaim(entry, token, leaseMs)
  redis.call('HSET', entry, 'claim', token, 'claimedUntil', now + leaseMs)
  if redis.call('PTTL', entry) < tonumber(leaseMs) then redis.call('PEXPIRE', entry, leaseMs) end
end
local function putEntry(entry, value, freshMs, keptMs)
  redis.call('DEL', entry)
  if tonumber(keptMs) == 0 then return end
  redis.call('HSET', entry, 'value', value, 'freshUntil', now + freshMs, 'keptUntil', now + keptMs)
  redis.call('PEXPIRE', entry, keptMs)
end
`;

const REQUIRE_CLAIM = `if redis.call('HGET', KEYS[1], 'claim') ~= ARGV[1] then return 0 end`;

/**
 * Returns the value if it may be served, and the claim of the current loader. With an empty token it takes no claim.
 */
const READ = defineIdempotentScript<[value: string | null, claim: string | null]>(`${ENTRY_PRELUDE}
local token, leaseMs, key = unpack(ARGV)
local dirtyPayload = KEYS[2] and redis.call('HGET', KEYS[2], key)
if dirtyPayload then return {string.match(dirtyPayload, '^%[%d+,?(.*)%]$'), false} end
local value, freshUntil, keptUntil, holder, claimedUntil =
  unpack(redis.call('HMGET', KEYS[1], 'value', 'freshUntil', 'keptUntil', 'claim', 'claimedUntil'))
if value and tonumber(freshUntil) > now then return {value, false} end
if value and tonumber(keptUntil) <= now then value = false end
if holder and holder ~= token and tonumber(claimedUntil) > now then return {value, holder} end
if token == '' then return {false, false} end
takeClaim(KEYS[1], token, leaseMs)
return {value, token}`);

const RENEW = defineIdempotentScript<number>(`${ENTRY_PRELUDE} ${REQUIRE_CLAIM}
takeClaim(KEYS[1], ARGV[1], ARGV[2])
return 1`);

const FINISH_LOAD = defineIdempotentScript<number>(
  `${ENTRY_PRELUDE} ${REQUIRE_CLAIM} putEntry(KEYS[1], unpack(ARGV, 2))`,
);

const RELEASE_CLAIM = defineIdempotentScript<number>(
  `${REQUIRE_CLAIM} return redis.call('HDEL', KEYS[1], 'claim', 'claimedUntil')`,
);

const BEGIN_WRITE = defineIdempotentScript<number>(`${ENTRY_PRELUDE}
local wasCached = redis.call('HEXISTS', KEYS[1], 'value')
redis.call('DEL', KEYS[1])
takeClaim(KEYS[1], ARGV[1], ARGV[2])
return wasCached`);

/** If the claim was lost, the order in which the source applied the writes is unknown, so the entry is deleted. */
const FINISH_WRITE = defineIdempotentScript<number>(`${ENTRY_PRELUDE}
if redis.call('HGET', KEYS[1], 'claim') ~= ARGV[1] then return redis.call('DEL', KEYS[1]) end
putEntry(KEYS[1], unpack(ARGV, 2))`);

const DELETE = defineIdempotentScript<number>(`return redis.call('DEL', KEYS[1])`);

export function encodeValue(value: unknown): string {
  return value === undefined ? '' : toJson(value);
}

export interface Lookup<T> {
  key: string;
  /** The key of the entry, and that of the hash of unflushed values if the cache has one. */
  keys: string[];
  load: Loader<T>;
  /** Called before a claim is taken, so that a key which cannot exist causes no write. */
  mayExist?: () => Promise<boolean>;
}

export class CacheEntries {
  private readonly store: PatternStore;
  private readonly settings: typeof DEFAULTS;
  /**
   * The loads in progress, by claim and not by key: a read after an invalidation must not share a load from before it.
   */
  private readonly loadsByClaim = new Map<string, Promise<string>>();

  constructor(store: PatternStore, options: EntryOptions) {
    this.store = store;
    this.settings = { ...DEFAULTS, ...options };
  }

  async get<T>(lookup: Lookup<T>, signal?: AbortSignal): Promise<Jsonified<T> | undefined> {
    // The load is shared, so a signal ends only this caller's wait for it.
    const json = await withTimeout({ timeoutMs: 0, signal }, this.findJson(lookup));
    return json === '' ? undefined : JSON.parse(json);
  }

  /** Keeps the entry empty and claimed while `write` updates the source, so that a crash leaves no stale value. */
  async writeThrough(entryKey: string, json: string, isWriteAllocate: boolean, write: () => unknown): Promise<void> {
    const token = randomUUID();
    const sentAtMs = performance.now();
    const wasCached = await this.store.run(BEGIN_WRITE, [entryKey], [token, this.settings.leaseMs]);
    const lease = this.startLease(entryKey, token, sentAtMs);
    try {
      await write();
    } catch (error) {
      // The source may have applied the write despite the error.
      await this.deleteEntry(entryKey).catch(this.settings.onError);
      throw error;
    } finally {
      lease.end();
    }
    if (isWriteAllocate || wasCached)
      await this.store.run(FINISH_WRITE, [entryKey], [token, ...this.buildPutArgs(json)]);
    else await this.deleteEntry(entryKey);
  }

  async deleteEntry(entryKey: string): Promise<void> {
    await this.store.run(DELETE, [entryKey]);
  }

  /** Returns the arguments of the Lua function `putEntry`. */
  buildPutArgs(json: string): [value: string, freshMs: number, keptMs: number] {
    const { ttlMs, missTtlMs, staleMs, jitter } = this.settings;
    const freshMs = Math.ceil((json === '' ? missTtlMs : ttlMs) * (1 - jitter * Math.random()));
    return [json, freshMs, json === '' ? freshMs : freshMs + staleMs];
  }

  private async findJson<T>(lookup: Lookup<T>): Promise<string> {
    if (lookup.mayExist) {
      const [cachedJson] = await this.read(lookup, '');
      if (cachedJson !== null) return cachedJson;
      if (!(await lookup.mayExist())) return '';
    }
    return this.readOrLoad(
      lookup,
      (claim) => this.loadsByClaim.get(claim) ?? this.shareLoad(claim, this.waitForLoad(lookup)),
    );
  }

  private async readOrLoad<T, Fallback>(
    lookup: Lookup<T>,
    onClaimed: (claim: string) => Fallback,
  ): Promise<string | Awaited<Fallback>> {
    const token = randomUUID();
    const sentAtMs = performance.now();
    const [value, claim] = await this.read(lookup, token);
    if (claim !== token) return value ?? (await onClaimed(claim as string));
    const loading = this.shareLoad(token, this.load(lookup, token, sentAtMs));
    if (value === null) return loading;
    loading.catch(this.settings.onError);
    return value;
  }

  /** Waits for another process's load, and takes over if that fails. */
  private async waitForLoad<T>(lookup: Lookup<T>): Promise<string> {
    for (let attempt = 0; ; attempt++) {
      await backOff(attempt, MAX_POLL_MS);
      const json = await this.readOrLoad(lookup, () => undefined);
      if (json !== undefined) return json;
    }
  }

  private read<T>({ key, keys }: Lookup<T>, token: string): Promise<[string | null, string | null]> {
    return this.store.run(READ, keys, [token, this.settings.leaseMs, key]);
  }

  private async load<T>({ key, keys: [entryKey], load }: Lookup<T>, token: string, sentAtMs: number): Promise<string> {
    const lease = this.startLease(entryKey, token, sentAtMs);
    try {
      const json = encodeValue(await load(key, { signal: lease.signal }));
      // The caller gets the value even if it cannot be cached.
      await this.store.run(FINISH_LOAD, [entryKey], [token, ...this.buildPutArgs(json)]).catch(this.settings.onError);
      return json;
    } catch (error) {
      await this.store.run(RELEASE_CLAIM, [entryKey], [token]).catch(this.settings.onError);
      throw error;
    } finally {
      lease.end();
    }
  }

  private startLease(entryKey: string, token: string, sentAtMs: number): Lease {
    const { leaseMs } = this.settings;
    const renew = async (signal?: AbortSignal) =>
      (await this.store.run(RENEW, [entryKey], [token, leaseMs], signal)) === 1;
    return new Lease({ leaseMs, sentAtMs, renew });
  }

  private shareLoad(claim: string, promise: Promise<string>): Promise<string> {
    const sharedLoad = promise.finally(() => this.loadsByClaim.delete(claim));
    this.loadsByClaim.set(claim, sharedLoad);
    return sharedLoad;
  }
}
