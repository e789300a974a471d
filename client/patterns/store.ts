/**
 * A pattern's access to the server: its key names, and scripts that are retried across a failover.
 *
 * The SDK never retries a write whose outcome is unknown. A pattern's scripts are safe to run twice, so they are
 * retried here. A script that is not idempotent stores its result in a receipt key, which a second run returns instead.
 */

import { randomUUID } from 'node:crypto';
import { Buf } from '../../node/protocol/bytes.ts';
import { performance, sleep } from '../../node/protocol/real-timers.ts';
import { getSlotTag } from '../../node/protocol/scan-routing.ts';
import { computeSlot } from '../../node/protocol/slot.ts';
import type { Client } from '../client.ts';
import type { Value } from '../commands/define.ts';
import { createAbortedError, createArgumentError, SlotkeepError } from '../errors.ts';
import type { Validator } from '../options.ts';
import { defineScript, type Script } from '../script.ts';
import { withTimeout } from '../timeout.ts';
import { boolean, requireText } from './validators.ts';

/** An explicit union, since Client is invariant in its reply types. */
export type AnyClient = Client | Client<Buffer> | Client<string, bigint> | Client<Buffer, bigint>;

export interface StoreOptions {
  /** The prefix of every key. */
  prefix?: string;
  /** If false, skips the check of `maxmemory-policy`, for a user who may not run INFO. */
  checkEviction?: boolean;
}

export const PREFIX_VALIDATORS: Record<'prefix', Validator> = {
  prefix: (value) => (typeof value === 'string' && !/[{}]/.test(value) ? undefined : 'a string without braces'),
};
export const STORE_VALIDATORS = { ...PREFIX_VALIDATORS, checkEviction: boolean };

export interface RetryableScript<Result> {
  readonly script: Script<Result>;
  readonly hasReceipt: boolean;
}

const RETRY_TIMEOUT_MS = 30_000;
const RECEIPT_TTL_MS = 600_000;
const POLICY_CACHE_TTL_MS = 60_000;
const TRANSIENT_CODES = new Set(['OUTCOME_UNKNOWN', 'UNAVAILABLE', 'OVERTAKEN', 'CONNECTION_CLOSED', 'TIMEOUT']);
const TRANSIENT_REPLY_CODES = new Set(['TRYAGAIN', 'CLUSTERDOWN', 'LOADING', 'READONLY', 'MASTERDOWN', 'BUSY']);

const CLOCK_PRELUDE = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
`;

/** `lua` must be safe to run twice. It can read the server's clock as `now`, in milliseconds. */
export function defineIdempotentScript<Result>(lua: string): RetryableScript<Result> {
  return { script: defineScript(CLOCK_PRELUDE + lua), hasReceipt: false };
}

/** `lua` takes effect once, even if it is retried. If it changed nothing, it returns `result, UNCHANGED`. */
export function defineDeduplicatedScript<Result>(lua: string): RetryableScript<Result> {
  const source = `
local receipt = redis.call('GET', KEYS[#KEYS])
if receipt then return cjson.decode(receipt)[1] end
local UNCHANGED = true
local result, isUnchanged = (function() ${lua} end)()
if not isUnchanged then redis.call('SET', KEYS[#KEYS], cjson.encode({result}), 'PX', ${RECEIPT_TTL_MS}) end
return result`;
  return { ...defineIdempotentScript<Result>(source), hasReceipt: true };
}

const GET_POLICY = defineIdempotentScript<string>(
  `return string.match(redis.call('INFO', 'memory'), 'maxmemory_policy:([%w-]+)')`,
);
const GET_OR_SET = defineIdempotentScript<string>(`return redis.call('SET', KEYS[1], ARGV[1], 'NX', 'GET') or ARGV[1]`);

/**
 * The cached checks by client and slot, since shards can have different policies, and a shard that is down must not
 * block the others.
 */
const policyChecks = new WeakMap<AnyClient, Map<number, { result: Promise<void>; expiresAtMs: number }>>();

/** A brace would end the hash tag early, or make it empty. */
function escapeBraces(text: string): string {
  return text.replace(/[%{}]/g, encodeURIComponent);
}

export function getKeySlot(key: string): number {
  const buf = new Buf(Buffer.from(key));
  return computeSlot(buf, 0, buf.size);
}

/** Sleeps with exponential backoff and jitter, so that competing clients do not retry together. */
export function backOff(attempt: number, maxMs: number, signal?: AbortSignal): Promise<void> {
  return sleepOrAbort(Math.min(4 * 2 ** attempt, maxMs) * (0.5 + Math.random() / 2), signal);
}

export function sleepOrAbort(delayMs: number, signal?: AbortSignal): Promise<void> {
  return sleep(delayMs, undefined, { signal }).catch(() => Promise.reject(createAbortedError(signal as AbortSignal)));
}

function isTransientError(error: unknown): boolean {
  return (
    error instanceof SlotkeepError &&
    (TRANSIENT_CODES.has(error.code) || TRANSIENT_REPLY_CODES.has(error.replyCode ?? ''))
  );
}

export class PatternStore {
  private readonly originalClient: AnyClient;
  private readonly client: Client;
  private readonly keyPrefix: string;
  private readonly name: string;
  private readonly checksEviction: boolean;
  private readonly partitionCount: number | undefined;
  private partitionCheck: Promise<void> | undefined;

  constructor(client: AnyClient, kind: string, name: string, options: StoreOptions, partitionCount?: number) {
    if (typeof client?.with !== 'function')
      throw createArgumentError('The first argument must be a client from createClient.');
    this.originalClient = client;
    this.client = client.with({ buffers: false, bigints: false, readFromReplicas: false });
    this.name = requireText(name, 'name');
    this.keyPrefix = `${options.prefix ?? 'slotkeep:'}${kind}:`;
    this.checksEviction = options.checkEviction ?? true;
    this.partitionCount = partitionCount;
  }

  /** Keys with the same `tagPart` share a slot. Without `tagPart`, the key is in the slot of the pattern's name. */
  getKey(suffix: string, tagPart?: string | number): string {
    const name = escapeBraces(this.name).replaceAll('/', '%2F');
    return `${this.keyPrefix}{${tagPart === undefined ? name : `${name}/${escapeBraces(String(tagPart))}`}}:${suffix}`;
  }

  /** Returns a key in the slot of `key` that all patterns of this kind and prefix share. */
  getSlotKey(suffix: string, key: string): string {
    return `${this.keyPrefix}{${getSlotTag(getKeySlot(key))}}:${suffix}`;
  }

  async run<Result>(
    retryable: RetryableScript<Result>,
    keys: string[],
    args: Value[] = [],
    signal?: AbortSignal,
  ): Promise<Result> {
    if (this.partitionCount !== undefined) {
      this.partitionCheck ??= this.checkPartitionCount(this.partitionCount).catch((error) => {
        this.partitionCheck = undefined;
        throw error;
      });
      await withTimeout({ timeoutMs: 0, signal }, this.partitionCheck);
    }
    return this.send(retryable, keys, args, signal);
  }

  /** Like `run`, for a script whose keys must not be evicted. It first checks `maxmemory-policy`. */
  async runNonEvictable<Result>(
    retryable: RetryableScript<Result>,
    keys: string[],
    args: Value[] = [],
    signal?: AbortSignal,
  ): Promise<Result> {
    if (this.checksEviction) await withTimeout({ timeoutMs: 0, signal }, this.checkEvictionPolicy(keys[0]));
    return this.run(retryable, keys, args, signal);
  }

  private async send<Result>(
    retryable: RetryableScript<Result>,
    keys: string[],
    args: Value[] = [],
    signal?: AbortSignal,
  ): Promise<Result> {
    const client = signal ? this.client.with({ signal }) : this.client;
    const receiptKeys = retryable.hasReceipt ? [`${keys[0]}:receipt:${randomUUID()}`] : [];
    const deadlineMs = performance.now() + RETRY_TIMEOUT_MS;
    let unknownOutcome: unknown;
    for (let attempt = 0; ; attempt++) {
      try {
        const result = await client.run(retryable.script, [...keys, ...receiptKeys], args);
        // After a retry the receipt is left to expire, because the first attempt may still be in flight.
        if (retryable.hasReceipt && attempt === 0) this.client.del(receiptKeys).catch(() => {});
        return result;
      } catch (error) {
        if (!isTransientError(error)) throw error;
        if (['OUTCOME_UNKNOWN', 'TIMEOUT'].includes((error as SlotkeepError).code)) unknownOutcome = error;
        // A later error that means "did not run" must not hide that an earlier attempt may have run.
        if (performance.now() >= deadlineMs) throw unknownOutcome ?? error;
      }
      await backOff(attempt, 250, signal);
    }
  }

  /** With a different partition count, jobs would be added to partitions that no consumer reads. */
  private async checkPartitionCount(count: number): Promise<void> {
    const keys = [this.getKey('partitions')];
    if (this.checksEviction) await this.checkEvictionPolicy(keys[0]);
    const storedCount = await this.send(GET_OR_SET, keys, [count]);
    if (Number(storedCount) === count) return;
    const fix = `Pass partitions: ${storedCount}, or use another name.`;
    throw new SlotkeepError('PARTITIONS_DIFFER', `${JSON.stringify(this.name)} has ${storedCount} partitions. ${fix}`);
  }

  private checkEvictionPolicy(key: string): Promise<void> {
    const checks = policyChecks.getOrInsertComputed(this.originalClient, () => new Map());
    const slot = getKeySlot(key);
    const cached = checks.get(slot);
    if (cached && performance.now() < cached.expiresAtMs) return cached.result;
    const result = this.send(GET_POLICY, [key]).then(rejectAllKeysPolicy, throwInfoDenied);
    checks.set(slot, { result, expiresAtMs: performance.now() + POLICY_CACHE_TTL_MS });
    result.catch(() => checks.delete(slot));
    return result;
  }
}

function rejectAllKeysPolicy(policy: string): void {
  if (!policy.startsWith('allkeys-')) return;
  throw new SlotkeepError(
    'EVICTION_POLICY',
    `The server's maxmemory-policy is ${policy}, which may evict keys that this pattern requires. ` +
      'Set it to noeviction or to a volatile-* policy.',
  );
}

function throwInfoDenied(cause: SlotkeepError): never {
  if (cause.code !== 'REPLY' || !/'info'/i.test(cause.message)) throw cause;
  const message = "The server's maxmemory-policy could not be read. Allow INFO, or pass checkEviction: false.";
  throw new SlotkeepError('EVICTION_POLICY', message, { cause });
}
