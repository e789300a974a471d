/**
 * One partition of a work queue: a stream with one consumer group, and a stream of dead letters.
 *
 * A pending entry may be claimed again once it has been idle for a day. A lease or a retry delay is therefore set by
 * making the entry's idle time that much less than a day, and consumers need not agree on a timeout. An entry's
 * delivery count identifies the current claim, so all consumers share one name, and dead consumers leave no state.
 */

import { type Claim, type DeadLetter, type JobSource, LEASE_EXPIRED_ERROR, type RetryPolicy } from './job.ts';
import { defineDeduplicatedScript, defineIdempotentScript, type PatternStore } from './store.ts';
import { DAY_MS } from './validators.ts';

/** The number of pending entries that one claim scans. The next claim continues from its cursor. */
const PENDING_WINDOW = 200;

const STREAM_PRELUDE = `
local stream, dead = KEYS[1], KEYS[2]
local function addEntry(payload)
  redis.pcall('XGROUP', 'CREATE', stream, 'workers', '0', 'MKSTREAM')
  return redis.call('XADD', stream, '*', 'data', payload)
end
local function claimEntry(id, attempt, durationMs)
  return redis.call('XCLAIM', stream, 'workers', 'worker', 0, id, 'IDLE', ${DAY_MS} - durationMs, 'RETRYCOUNT', attempt)[1]
end
local function removeEntry(id)
  redis.call('XACK', stream, 'workers', id)
  return redis.call('XDEL', stream, id)
end
local function moveToDeadLetters(id, attempts, cause)
  local entry = redis.call('XRANGE', stream, id, id)[1]
  removeEntry(id)
  if entry then redis.call('XADD', dead, '*', 'data', entry[2][2], 'attempts', attempts, 'error', cause) end
end
`;

const REQUIRE_CLAIM = `${STREAM_PRELUDE}
local id, attempt = ARGV[1], tonumber(ARGV[2])
local pending = redis.call('EXISTS', stream) == 1 and redis.call('XPENDING', stream, 'workers', id, id, 1)[1]
if not pending or pending[4] ~= attempt then return 0, true end
`;

const ADD = defineDeduplicatedScript<string>(`${STREAM_PRELUDE} return addEntry(ARGV[1])`);

const LENGTH = defineIdempotentScript<number>(`return redis.call('XLEN', KEYS[1])`);

const CLAIM = defineDeduplicatedScript<
  [cursor: string, jobs: [id: string, payload: string, attempt: number][]]
>(`${STREAM_PRELUDE}
local cursor, count, leaseMs, maxAttempts, leaseExpiredError = ARGV[1], tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4]), ARGV[5]
local jobs = {}
local function deliverJob(id, attempt)
  local entry = claimEntry(id, attempt, leaseMs)
  if entry then jobs[#jobs + 1] = {id, entry[2][2], attempt} end
end
local window = redis.call('XPENDING', stream, 'workers', cursor, '+', ${PENDING_WINDOW})
for _, pending in ipairs(window) do
  local id, _, idleMs, attempts = unpack(pending)
  cursor = '(' .. id
  if idleMs >= ${DAY_MS} then
    if attempts >= maxAttempts then moveToDeadLetters(id, attempts, leaseExpiredError) else deliverJob(id, attempts + 1) end
    if #jobs == count then return {cursor, jobs} end
  end
end
local newEntries = redis.call('XREADGROUP', 'GROUP', 'workers', 'worker', 'COUNT', count - #jobs, 'STREAMS', stream, '>')
for _, entry in ipairs(newEntries and newEntries[1][2] or {}) do deliverJob(entry[1], 1) end
return {#window < ${PENDING_WINDOW} and '-' or cursor, jobs}, #jobs == 0`);

const RENEW = defineIdempotentScript<number>(`${REQUIRE_CLAIM}
claimEntry(id, attempt, ARGV[3])
return 1`);

const ACK = defineDeduplicatedScript<number>(`${REQUIRE_CLAIM} return removeEntry(id)`);

const RETRY = defineDeduplicatedScript<number>(`${REQUIRE_CLAIM}
local delayMs, cause, maxAttempts = unpack(ARGV, 3)
if attempt >= tonumber(maxAttempts) then moveToDeadLetters(id, attempt, cause) else claimEntry(id, attempt, delayMs) end
return 1`);

const DEAD_LETTERS = defineIdempotentScript<[string, string[]][]>(
  `return redis.call('XRANGE', KEYS[2], '-', '+', 'COUNT', ARGV[1])`,
);

const REMOVE_DEAD_LETTER = defineDeduplicatedScript<number>(`${STREAM_PRELUDE}
local id, isRevived = ARGV[1], ARGV[2] == 'revive'
local letter = redis.call('XRANGE', dead, id, id)[1]
if not letter then return 0, UNCHANGED end
if isRevived then addEntry(letter[2][2]) end
return redis.call('XDEL', dead, id)`);

const COUNTS = defineIdempotentScript<number[]>(`${STREAM_PRELUDE}
local length = redis.call('XLEN', stream)
local claimed = length > 0 and redis.call('XPENDING', stream, 'workers')[1] or 0
return {length - claimed, claimed, redis.call('XLEN', dead)}`);

export class JobStream implements JobSource {
  private readonly store: PatternStore;
  private readonly policy: RetryPolicy;
  private readonly partition: number;
  private readonly keys: string[];
  private cursor = '-';

  constructor(store: PatternStore, policy: RetryPolicy, partition: number) {
    this.store = store;
    this.policy = policy;
    this.partition = partition;
    this.keys = [store.getKey('jobs', partition), store.getKey('dead', partition)];
  }

  async add(payload: string, signal?: AbortSignal): Promise<string> {
    return this.toJobId(await this.store.runNonEvictable(ADD, this.keys, [payload], signal));
  }

  async mayHaveJobs(signal?: AbortSignal): Promise<boolean> {
    return (await this.store.runNonEvictable(LENGTH, this.keys, [], signal)) > 0;
  }

  async claim(count: number): Promise<Claim[]> {
    const { store, keys } = this;
    const { leaseMs, maxAttempts } = this.policy;
    const [cursor, jobs] = await store.runNonEvictable(CLAIM, keys, [
      this.cursor,
      count,
      leaseMs,
      maxAttempts,
      LEASE_EXPIRED_ERROR,
    ]);
    this.cursor = cursor;
    return jobs.map(([entryId, payload, attempt]) => ({
      id: this.toJobId(entryId),
      payload,
      attempt,
      renew: (signal) => store.run(RENEW, keys, [entryId, attempt, leaseMs], signal),
      ack: () => store.run(ACK, keys, [entryId, attempt]),
      retry: (delayMs, error) => store.run(RETRY, keys, [entryId, attempt, delayMs, error, maxAttempts]),
    }));
  }

  async listDeadLetters<Data>(count: number): Promise<DeadLetter<Data>[]> {
    const letters = await this.store.run(DEAD_LETTERS, this.keys, [count]);
    return letters.map(([entryId, [, payload, , attempts, , error]]) => ({
      id: this.toJobId(entryId),
      data: JSON.parse(payload),
      attempts: Number(attempts),
      error,
    }));
  }

  async removeDeadLetter(entryId: string, action: 'revive' | 'discard'): Promise<boolean> {
    return (await this.store.run(REMOVE_DEAD_LETTER, this.keys, [entryId, action])) === 1;
  }

  getCounts(): Promise<number[]> {
    return this.store.run(COUNTS, this.keys);
  }

  private toJobId(entryId: string): string {
    return `${entryId}@${this.partition}`;
  }
}
