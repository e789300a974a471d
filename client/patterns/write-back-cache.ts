/**
 * A cache that accepts writes immediately and flushes them to the source later.
 *
 * A dirty key is a job in its partition's schedule, with the payload `[version, value]`, or `[version]` for a deletion.
 * Its entry is in the same slot, so both change atomically. A read checks the payload first.
 */
import { createIntegerValidator, validateOptions } from '../options.ts';
import {
  CacheEntries,
  ENTRY_PRELUDE,
  ENTRY_VALIDATORS,
  type EntryOptions,
  encodeValue,
  type Loader,
} from './cache-entries.ts';
import { RETRY_DEFAULTS, RETRY_VALIDATORS, type RetryPolicy } from './job.ts';
import type { Jsonified } from './json.ts';
import { REQUIRE_CLAIM, SCHEDULE_PRELUDE, Schedule } from './schedule.ts';
import {
  type AnyClient,
  defineDeduplicatedScript,
  defineIdempotentScript,
  getKeySlot,
  PatternStore,
  STORE_VALIDATORS,
  type StoreOptions,
} from './store.ts';
import * as validate from './validators.ts';
import { Worker, type WorkerOptions } from './worker.ts';

export interface WriteBackOptions<T> extends EntryOptions, StoreOptions {
  load: Loader<T>;
  /**
   * Updates the source, and is retried until it succeeds. Undefined means deletion. `version` increases with each
   * `set`.
   */
  write: (key: string, value: Jsonified<T> | undefined, context: { version: number; signal: AbortSignal }) => unknown;
  /** How long a key stays dirty, so that the writes in that interval are coalesced. */
  flushDelayMs?: number;
  /** The delay after the first failed write. It doubles with each further failure, up to an hour. */
  retryDelayMs?: number;
  /** The number of slots that the keys are spread over. The first use of a name fixes it. */
  partitions?: number;
}

type DirtyValue<T> = [version: number, value?: Jsonified<T>];

const VALIDATORS = {
  ...ENTRY_VALIDATORS,
  ...STORE_VALIDATORS,
  load: validate.callback,
  write: validate.callback,
  flushDelayMs: createIntegerValidator(0, validate.DAY_MS),
  retryDelayMs: RETRY_VALIDATORS.retryDelayMs,
  partitions: validate.partitions,
};

const SET = defineDeduplicatedScript<number>(`${SCHEDULE_PRELUDE} ${ENTRY_PRELUDE}
local versions, entry = KEYS[7], KEYS[8]
local key, delayMs, value = unpack(ARGV)
local version = redis.call('INCR', versions)
redis.call('HSET', payloads, key, string.format('[%d', version) .. (value == '' and '' or ',') .. value .. ']')
redis.call('ZADD', scheduled, 'NX', now + delayMs, key)
putEntry(entry, unpack(ARGV, 3))
return version`);

/** A key that was set again during its write stays dirty. */
const ACK = defineIdempotentScript<number>(`${REQUIRE_CLAIM}
if redis.call('HGET', payloads, id) == ARGV[3] then return deleteJob(id) end
redis.call('HDEL', claims, id)
redis.call('HDEL', attempts, id)
scheduleJob(id, now + ARGV[4])
return 1`);

const DIRTY_COUNT = defineIdempotentScript<number>(`${SCHEDULE_PRELUDE} return redis.call('HLEN', payloads)`);

class DirtyKeys extends Schedule {
  private readonly flushDelayMs: number;

  constructor(store: PatternStore, policy: RetryPolicy, partition: number, flushDelayMs: number) {
    super(store, policy, partition);
    this.flushDelayMs = flushDelayMs;
  }

  protected override ack(id: string, token: string, payload: string): Promise<number> {
    return this.run(ACK, [id, token, payload, this.flushDelayMs]);
  }
}

export class WriteBackCache<T> {
  private readonly options: WriteBackOptions<T>;
  private readonly store: PatternStore;
  private readonly entries: CacheEntries;
  private readonly policy: RetryPolicy;
  private readonly flushDelayMs: number;
  private readonly partitions: DirtyKeys[];

  constructor(client: AnyClient, name: string, options: WriteBackOptions<T>) {
    this.options = validateOptions(options, VALIDATORS);
    const { partitions = 8, flushDelayMs = 1000 } = this.options;
    validate.requireValid(options.load, 'option load', validate.callback);
    validate.requireValid(options.write, 'option write', validate.callback);
    this.store = new PatternStore(client, 'write-back', name, options, partitions);
    this.entries = new CacheEntries(this.store, this.options);
    this.policy = { ...RETRY_DEFAULTS, ...this.options, maxAttempts: Number.MAX_SAFE_INTEGER };
    this.flushDelayMs = flushDelayMs;
    this.partitions = Array.from(
      { length: partitions },
      (_, i) => new DirtyKeys(this.store, this.policy, i, flushDelayMs),
    );
  }

  async get(key: string, options: { signal?: AbortSignal } = {}): Promise<Jsonified<T> | undefined> {
    const { signal } = validateOptions(options, { signal: validate.signal });
    const { entryKey, dirtyKeys } = this.locateKey(key);
    return this.entries.get({ key, keys: [entryKey, dirtyKeys.payloadsKey], load: this.options.load }, signal);
  }

  /** Resolves once the server has the value. Undefined deletes the key. */
  async set(key: string, value: T | undefined): Promise<void> {
    const { entryKey, dirtyKeys, versionKey } = this.locateKey(key);
    const args = [key, this.flushDelayMs, ...this.entries.buildPutArgs(encodeValue(value))];
    await this.store.runNonEvictable(SET, [...dirtyKeys.keys, versionKey, entryKey], args);
  }

  /** Deletes the cached value. An unflushed value is kept. */
  async invalidate(key: string): Promise<void> {
    await this.entries.deleteEntry(this.locateKey(key).entryKey);
  }

  /** Starts a worker that writes dirty keys to the source until it is closed. Any number of processes may run one. */
  startFlusher(options: WorkerOptions = {}): Worker<DirtyValue<T>> {
    const { write } = this.options;
    return new Worker<DirtyValue<T>>(
      this.partitions,
      this.policy,
      ({ id, data: [version, value], signal }) => write(id, value, { version, signal }),
      options,
    );
  }

  async dirtyCount(): Promise<number> {
    const counts = await Promise.all(this.partitions.map((dirtyKeys) => dirtyKeys.run(DIRTY_COUNT)));
    return counts.reduce((sum, count) => sum + count);
  }

  private locateKey(key: string): { entryKey: string; versionKey: string; dirtyKeys: DirtyKeys } {
    const partition = getKeySlot(validate.requireText(key, 'key')) % this.partitions.length;
    return {
      entryKey: this.store.getKey(`entry:${key}`, partition),
      versionKey: this.store.getKey('version', partition),
      dirtyKeys: this.partitions[partition],
    };
  }
}

export function createWriteBackCache<T = unknown>(
  client: AnyClient,
  name: string,
  options: WriteBackOptions<T>,
): WriteBackCache<T> {
  return new WriteBackCache(client, name, options);
}
