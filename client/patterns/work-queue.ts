/** A queue of jobs that run as soon as a consumer is free, at least once. It is partitioned across the shards. */
import { randomInt } from 'node:crypto';
import { createArgumentError } from '../errors.ts';
import { validateOptions } from '../options.ts';
import { type DeadLetter, RETRY_DEFAULTS, RETRY_VALIDATORS, type RetryOptions, type RetryPolicy } from './job.ts';
import { JobStream } from './job-stream.ts';
import { type Jsonified, toJson } from './json.ts';
import { type AnyClient, PatternStore, STORE_VALIDATORS, type StoreOptions } from './store.ts';
import * as validate from './validators.ts';
import { type Handler, Worker, type WorkerOptions } from './worker.ts';

export interface WorkQueueOptions extends StoreOptions, RetryOptions {
  /** The number of streams. The first use of a name fixes it. */
  partitions?: number;
}

const VALIDATORS = { ...STORE_VALIDATORS, ...RETRY_VALIDATORS, partitions: validate.partitions };

export class WorkQueue<Data> {
  private readonly policy: RetryPolicy;
  private readonly streams: JobStream[];
  private partitionIndex: number;

  constructor(client: AnyClient, name: string, options: WorkQueueOptions) {
    const { partitions = 8, ...retryOptions } = validateOptions(options, VALIDATORS);
    const store = new PatternStore(client, 'work', name, options, partitions);
    this.policy = { ...RETRY_DEFAULTS, ...retryOptions };
    this.streams = Array.from({ length: partitions }, (_, partition) => new JobStream(store, this.policy, partition));
    this.partitionIndex = randomInt(partitions);
  }

  /** Resolves to the job's id. */
  async add(data: Data, options: { signal?: AbortSignal } = {}): Promise<string> {
    const { signal } = validateOptions(options, { signal: validate.signal });
    this.partitionIndex = (this.partitionIndex + 1) % this.streams.length;
    return this.streams[this.partitionIndex].add(toJson(data), signal);
  }

  process(handler: Handler<Jsonified<Data>>, options: WorkerOptions = {}): Worker<Jsonified<Data>> {
    return new Worker(this.streams, this.policy, handler, options);
  }

  /** Lists the dead letters by partition, oldest first. A dead letter's id differs from that of its job. */
  async deadLetters(options: { count?: number } = {}): Promise<DeadLetter<Jsonified<Data>>[]> {
    const { count = 100 } = validateOptions(options, { count: validate.batchSize });
    const letters: DeadLetter<Jsonified<Data>>[] = [];
    for (const stream of this.streams) {
      if (letters.length < count)
        letters.push(...(await stream.listDeadLetters<Jsonified<Data>>(count - letters.length)));
    }
    return letters;
  }

  /** Adds a dead letter to the queue as a new job. Resolves to true if it existed. */
  revive(id: string): Promise<boolean> {
    return this.removeDeadLetter(id, 'revive');
  }

  /** Removes a dead letter. Resolves to true if it existed. */
  discard(id: string): Promise<boolean> {
    return this.removeDeadLetter(id, 'discard');
  }

  /** A job that waits for a retry counts as claimed. */
  async counts(): Promise<{ waiting: number; claimed: number; dead: number }> {
    const countsByPartition = await Promise.all(this.streams.map((stream) => stream.getCounts()));
    const [waiting, claimed, dead] = countsByPartition.reduce((sums, partitionCounts) =>
      sums.map((sum, i) => sum + partitionCounts[i]),
    );
    return { waiting, claimed, dead };
  }

  private async removeDeadLetter(id: string, action: 'revive' | 'discard'): Promise<boolean> {
    const [, entryId, partition] = /^(\d+-\d+)@(\d+)$/.exec(id) ?? [];
    const stream = this.streams[Number(partition)];
    if (!stream) throw createArgumentError('The id must be one that deadLetters returned.');
    return stream.removeDeadLetter(entryId, action);
  }
}

export function createWorkQueue<Data = unknown>(
  client: AnyClient,
  name: string,
  options: WorkQueueOptions = {},
): WorkQueue<Data> {
  return new WorkQueue(client, name, options);
}
