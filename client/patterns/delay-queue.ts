/** A queue of jobs that run after a delay, at least once. */
import { randomUUID } from 'node:crypto';
import { createArgumentError } from '../errors.ts';
import { createIntegerValidator, validateOptions } from '../options.ts';
import {
  claimJobs,
  type DeadLetter,
  type Job,
  RETRY_DEFAULTS,
  RETRY_VALIDATORS,
  type RetryOptions,
  type RetryPolicy,
} from './job.ts';
import { type Jsonified, toJson } from './json.ts';
import { SCHEDULE_PRELUDE, Schedule } from './schedule.ts';
import {
  type AnyClient,
  defineDeduplicatedScript,
  defineIdempotentScript,
  PatternStore,
  STORE_VALIDATORS,
  type StoreOptions,
} from './store.ts';
import * as validate from './validators.ts';
import { type Handler, Worker, type WorkerOptions } from './worker.ts';

export interface DelayQueueOptions extends StoreOptions, RetryOptions {}

export interface AddOptions {
  /** Relative to the current time on the server's clock. */
  delayMs?: number;
  at?: Date;
  /** While a job with this id exists, adding another does nothing. */
  id?: string;
  signal?: AbortSignal;
}

const ADD_VALIDATORS = {
  delayMs: validate.durationMs(0),
  at: (value: unknown) => (value instanceof Date && !Number.isNaN(value.getTime()) ? undefined : 'a valid Date'),
  id: validate.nonEmptyText,
  signal: validate.signal,
};

const ADD = defineDeduplicatedScript<number>(`${SCHEDULE_PRELUDE}
local id, payload, delayMs, atMs = unpack(ARGV)
if redis.call('HSETNX', payloads, id, payload) == 0 then return 0 end
scheduleJob(id, tonumber(atMs) or now + delayMs)
return 1`);

const CANCEL = defineDeduplicatedScript<number>(`${SCHEDULE_PRELUDE} return deleteJob(ARGV[1])`);

const REVIVE = defineDeduplicatedScript<number>(`${SCHEDULE_PRELUDE}
local id = ARGV[1]
if redis.call('ZREM', dead, id) == 0 then return 0, UNCHANGED end
redis.call('HDEL', attempts, id)
redis.call('HDEL', errors, id)
scheduleJob(id, now)
return 1`);

const DEAD_LETTERS = defineIdempotentScript<
  [id: string, payload: string, attempts: string, error: string][]
>(`${SCHEDULE_PRELUDE}
local letters = {}
for i, id in ipairs(redis.call('ZRANGE', dead, ARGV[1], ARGV[2])) do
  letters[i] = {id, redis.call('HGET', payloads, id), redis.call('HGET', attempts, id), redis.call('HGET', errors, id)}
end
return letters`);

const COUNTS = defineIdempotentScript<number[]>(`${SCHEDULE_PRELUDE}
return {redis.call('ZCARD', scheduled), redis.call('HLEN', claims), redis.call('ZCARD', dead)}`);

export class DelayQueue<Data> {
  private readonly store: PatternStore;
  private readonly policy: RetryPolicy;
  private readonly schedule: Schedule;

  constructor(client: AnyClient, name: string, options: DelayQueueOptions) {
    this.policy = { ...RETRY_DEFAULTS, ...validateOptions(options, { ...STORE_VALIDATORS, ...RETRY_VALIDATORS }) };
    this.store = new PatternStore(client, 'delay', name, options);
    this.schedule = new Schedule(this.store, this.policy);
  }

  /** Resolves to the job's id. */
  async add(data: Data, options: AddOptions = {}): Promise<string> {
    const { delayMs, at, id = randomUUID(), signal } = validateOptions(options, ADD_VALIDATORS);
    if (at && delayMs !== undefined) throw createArgumentError('The options delayMs and at are mutually exclusive.');
    await this.store.runNonEvictable(
      ADD,
      this.schedule.keys,
      [id, toJson(data), delayMs ?? 0, at?.getTime() ?? ''],
      signal,
    );
    return id;
  }

  /** Removes a waiting, claimed or dead job. Resolves to true if it existed. */
  async cancel(id: string): Promise<boolean> {
    return (await this.schedule.run(CANCEL, [validate.requireText(id, 'id')])) === 1;
  }

  /** Claims a job whose delay has elapsed, if any. The claim lasts until `ack` or `retry` is called. */
  async take(): Promise<Job<Jsonified<Data>> | undefined> {
    return (await claimJobs<Jsonified<Data>>(this.schedule, 1, this.policy))[0];
  }

  process(handler: Handler<Jsonified<Data>>, options: WorkerOptions = {}): Worker<Jsonified<Data>> {
    return new Worker([this.schedule], this.policy, handler, options);
  }

  /** Lists the dead letters, oldest first. */
  async deadLetters(options: { offset?: number; count?: number } = {}): Promise<DeadLetter<Jsonified<Data>>[]> {
    const { offset = 0, count = 100 } = validateOptions(options, {
      offset: createIntegerValidator(0),
      count: validate.batchSize,
    });
    const letters = await this.schedule.run(DEAD_LETTERS, [offset, offset + count - 1]);
    return letters.map(([id, payload, attempts, error]) => ({
      id,
      data: JSON.parse(payload),
      attempts: Number(attempts),
      error,
    }));
  }

  /** Requeues a dead letter for immediate delivery, and resets its attempts. Resolves to true if it existed. */
  async revive(id: string): Promise<boolean> {
    return (await this.schedule.run(REVIVE, [validate.requireText(id, 'id')])) === 1;
  }

  async counts(): Promise<{ waiting: number; claimed: number; dead: number }> {
    const [scheduled, claimed, dead] = await this.schedule.run(COUNTS);
    return { waiting: scheduled - claimed, claimed, dead };
  }
}

export function createDelayQueue<Data = unknown>(
  client: AnyClient,
  name: string,
  options: DelayQueueOptions = {},
): DelayQueue<Data> {
  return new DelayQueue(client, name, options);
}
