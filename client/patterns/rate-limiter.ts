/** Rate limiters with a separate quota for each subject. A rejected request consumes no quota. */
import { randomUUID } from 'node:crypto';
import type { Value } from '../commands/define.ts';
import { createIntegerValidator, validateOptions } from '../options.ts';
import {
  type AnyClient,
  defineDeduplicatedScript,
  PatternStore,
  PREFIX_VALIDATORS,
  type RetryableScript,
  type StoreOptions,
} from './store.ts';
import * as validate from './validators.ts';

export interface SlidingWindowOptions extends Pick<StoreOptions, 'prefix'> {
  /** The maximum number of units in any interval of `windowMs`. */
  limit: number;
  windowMs: number;
}

export interface GcraOptions extends Pick<StoreOptions, 'prefix'> {
  /** The sustained rate, in units per `periodSeconds`. */
  limit: number;
  periodSeconds: number;
  /** The maximum number of units in a burst. Defaults to `limit`. */
  burst?: number;
}

export interface RateLimitResult {
  isAllowed: boolean;
  /** The number of units that can be consumed immediately. */
  remaining: number;
  /** The delay after which the same request can succeed, or 0 if it was allowed. */
  retryAfterMs: number;
}

type LimiterScript = RetryableScript<[isAllowed: number, remaining: number, retryAfterMs: number]>;

/** The window stores one element for each unit, so these bound the work of one request. */
const MAX_WINDOW_LIMIT = 100_000;
const MAX_WINDOW_COST = 1000;

const SLIDING_WINDOW: LimiterScript = defineDeduplicatedScript(`
local cost, id, limit, windowMs = tonumber(ARGV[1]), ARGV[2], tonumber(ARGV[3]), ARGV[4]
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - windowMs)
local available = limit - redis.call('ZCARD', KEYS[1])
if cost > available then
  local lastToExpire = redis.call('ZRANGE', KEYS[1], cost - available - 1, cost - available - 1, 'WITHSCORES')
  return {0, math.max(available, 0), lastToExpire[2] + windowMs - now}, UNCHANGED
end
for unit = 1, cost do redis.call('ZADD', KEYS[1], now, id .. unit) end
redis.call('PEXPIRE', KEYS[1], windowMs)
return {1, available - cost, 0}`);

const GCRA: LimiterScript = defineDeduplicatedScript(`
local cost, burst, limit, periodSeconds = unpack(ARGV)
local reply = redis.call('CL.THROTTLE', KEYS[1], burst - 1, limit, periodSeconds, cost)
if reply[1] == 1 then return {0, reply[3], math.max(reply[4], 1) * 1000}, UNCHANGED end
return {1, reply[3], 0}`);

export class RateLimiter {
  private readonly store: PatternStore;
  private readonly script: LimiterScript;
  private readonly maxCost: number;
  private readonly buildArgs: () => Value[];

  constructor(store: PatternStore, script: LimiterScript, maxCost: number, buildArgs: () => Value[]) {
    this.store = store;
    this.script = script;
    this.maxCost = maxCost;
    this.buildArgs = buildArgs;
  }

  /** Consumes `cost` units of the subject's quota, or none if the request is rejected. */
  async consume(subject: string, options: { cost?: number; signal?: AbortSignal } = {}): Promise<RateLimitResult> {
    const { cost = 1, signal } = validateOptions(options, {
      cost: createIntegerValidator(1, this.maxCost),
      signal: validate.signal,
    });
    const keys = [this.store.getKey('used', validate.requireText(subject, 'subject'))];
    const [allowed, remaining, retryAfterMs] = await this.store.run(
      this.script,
      keys,
      [cost, ...this.buildArgs()],
      signal,
    );
    return { isAllowed: allowed === 1, remaining, retryAfterMs };
  }
}

export function createSlidingWindowLimiter(
  client: AnyClient,
  name: string,
  options: SlidingWindowOptions,
): RateLimiter {
  const validators = {
    ...PREFIX_VALIDATORS,
    limit: createIntegerValidator(1, MAX_WINDOW_LIMIT),
    windowMs: validate.durationMs(1),
  };
  const { limit, windowMs } = validateOptions(options, validators);
  validate.requireValid(limit, 'option limit', validators.limit);
  validate.requireValid(windowMs, 'option windowMs', validators.windowMs);
  const store = new PatternStore(client, 'window', name, options);
  return new RateLimiter(store, SLIDING_WINDOW, Math.min(limit, MAX_WINDOW_COST), () => [
    randomUUID(),
    limit,
    windowMs,
  ]);
}

/** Needs CL.THROTTLE. */
export function createGcraLimiter(client: AnyClient, name: string, options: GcraOptions): RateLimiter {
  const validateCount = createIntegerValidator(1, 1e9);
  const validators = { ...PREFIX_VALIDATORS, limit: validateCount, periodSeconds: validateCount, burst: validateCount };
  const { limit, periodSeconds, burst = limit } = validateOptions(options, validators);
  validate.requireValid(limit, 'option limit', validateCount);
  validate.requireValid(periodSeconds, 'option periodSeconds', validateCount);
  return new RateLimiter(new PatternStore(client, 'gcra', name, options), GCRA, burst, () => [
    burst,
    limit,
    periodSeconds,
  ]);
}
