/**
 * Jobs with a scheduled time, in one slot. The delay queue and the write-back cache are built on it.
 *
 *   due       sorted set   id -> when it may be claimed; for a claimed job, the end of its lease
 *   payloads  hash         id -> JSON
 *   attempts  hash         id -> deliveries so far
 *   claims    hash         id -> token of its latest claim
 *   dead      sorted set   id -> when it became a dead letter
 *   errors    hash         id -> error of its last attempt
 *
 * A claim only postpones a job's scheduled time, so a job whose consumer dies is redelivered without a recovery step.
 */
import { randomUUID } from 'node:crypto';
import type { Value } from '../commands/define.ts';
import { type Claim, type JobSource, LEASE_EXPIRED_ERROR, type RetryPolicy } from './job.ts';
import { defineDeduplicatedScript, defineIdempotentScript, type PatternStore, type RetryableScript } from './store.ts';

/** The stored suffixes of the keys, in the order in which `SCHEDULE_PRELUDE` unpacks them. */
const KEY_SUFFIXES = ['due', 'payloads', 'attempts', 'claims', 'dead', 'errors'];

/**
 * The prelude of every script on a schedule. At `maxmemory`, a server lets a script continue once it has removed
 * something, so the scripts that drain the queue begin with a removal.
 */
export const SCHEDULE_PRELUDE = `
local scheduled, payloads, attempts, claims, dead, errors = unpack(KEYS)
local function scheduleJob(id, atMs)
  redis.call('ZREM', scheduled, id)
  redis.call('ZADD', scheduled, atMs, id)
end
local function deleteJob(id)
  for _, set in ipairs({scheduled, dead}) do redis.call('ZREM', set, id) end
  for _, hash in ipairs({attempts, claims, errors}) do redis.call('HDEL', hash, id) end
  return redis.call('HDEL', payloads, id)
end
local function moveToDeadLetters(id, cause)
  redis.call('ZREM', scheduled, id)
  redis.call('HDEL', claims, id)
  redis.call('ZADD', dead, now, id)
  redis.call('HSET', errors, id, cause)
end
`;

/**
 * The prelude of a script whose first arguments are a job's id and a claim token. It returns 0 if the claim is not
 * current.
 */
export const REQUIRE_CLAIM = `${SCHEDULE_PRELUDE}
local id = ARGV[1]
if redis.call('HGET', claims, id) ~= ARGV[2] then return 0, true end
`;

const HAS_READY_JOB = defineIdempotentScript<number>(
  `return #redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', now, 'LIMIT', 0, 1)`,
);

const CLAIM = defineDeduplicatedScript<[id: string, payload: string, attempt: number][]>(`${SCHEDULE_PRELUDE}
local token, count, leaseMs, maxAttempts, leaseExpiredError = unpack(ARGV)
local jobs = {}
for _, id in ipairs(redis.call('ZRANGEBYSCORE', scheduled, '-inf', now, 'LIMIT', 0, count)) do
  if tonumber(redis.call('HGET', attempts, id) or 0) >= tonumber(maxAttempts) then
    moveToDeadLetters(id, leaseExpiredError)
  else
    scheduleJob(id, now + leaseMs)
    redis.call('HSET', claims, id, token)
    jobs[#jobs + 1] = {id, redis.call('HGET', payloads, id), redis.call('HINCRBY', attempts, id, 1)}
  end
end
return jobs, #jobs == 0`);

const RENEW = defineIdempotentScript<number>(`${REQUIRE_CLAIM}
scheduleJob(id, now + ARGV[3])
return 1`);

const ACK = defineDeduplicatedScript<number>(`${REQUIRE_CLAIM} return deleteJob(id)`);

const RETRY = defineDeduplicatedScript<number>(`${REQUIRE_CLAIM}
local delayMs, cause, maxAttempts = unpack(ARGV, 3)
redis.call('HDEL', claims, id)
if tonumber(redis.call('HGET', attempts, id)) >= tonumber(maxAttempts) then moveToDeadLetters(id, cause) else scheduleJob(id, now + delayMs) end
return 1`);

export class Schedule implements JobSource {
  readonly keys: string[];
  readonly payloadsKey: string;
  private readonly store: PatternStore;
  private readonly policy: RetryPolicy;

  constructor(store: PatternStore, policy: RetryPolicy, partition?: number) {
    this.store = store;
    this.policy = policy;
    this.keys = KEY_SUFFIXES.map((suffix) => store.getKey(suffix, partition));
    this.payloadsKey = store.getKey('payloads', partition);
  }

  async mayHaveJobs(signal?: AbortSignal): Promise<boolean> {
    return (await this.store.runNonEvictable(HAS_READY_JOB, [this.keys[0]], [], signal)) > 0;
  }

  async claim(count: number): Promise<Claim[]> {
    const { leaseMs, maxAttempts } = this.policy;
    const token = randomUUID();
    const jobs = await this.store.runNonEvictable(CLAIM, this.keys, [
      token,
      count,
      leaseMs,
      maxAttempts,
      LEASE_EXPIRED_ERROR,
    ]);
    return jobs.map(([id, payload, attempt]) => ({
      id,
      payload,
      attempt,
      renew: (signal) => this.run(RENEW, [id, token, leaseMs], signal),
      ack: () => this.ack(id, token, payload),
      retry: (delayMs, error) => this.run(RETRY, [id, token, delayMs, error, maxAttempts]),
    }));
  }

  run<Result>(script: RetryableScript<Result>, args?: Value[], signal?: AbortSignal): Promise<Result> {
    return this.store.run(script, this.keys, args, signal);
  }

  protected ack(id: string, token: string, _payload: string): Promise<number> {
    return this.run(ACK, [id, token]);
  }
}
