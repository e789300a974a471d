/** Runs a handler on the jobs of a queue, with limited concurrency. */
import assert from 'node:assert';
import { setMaxListeners } from 'node:events';
import { SlotkeepError } from '../errors.ts';
import { createIntegerValidator, validateOptions } from '../options.ts';
import { claimJobs, type Job, type JobSource, type RetryPolicy } from './job.ts';
import { sleepOrAbort } from './store.ts';
import * as validate from './validators.ts';

/** Returning acknowledges the job, and throwing retries it. */
export type Handler<Data> = (job: Job<Data>) => unknown;

export interface WorkerOptions {
  /** The maximum number of handlers that run concurrently. */
  concurrency?: number;
  /** The interval at which an idle worker polls for jobs. */
  pollMs?: number;
  /** Receives the errors of handlers and of the server. By default they become process warnings. */
  onError?: (error: unknown) => void;
  /** Aborting it closes the worker. */
  signal?: AbortSignal;
}

const VALIDATORS = {
  concurrency: validate.batchSize,
  pollMs: createIntegerValidator(1, validate.DAY_MS),
  onError: validate.callback,
  signal: validate.signal,
};
const ERROR_DELAY_MS = 1000;

export function emitWarning(error: unknown): void {
  process.emitWarning(error instanceof Error ? error : String(error));
}

export class Worker<Data = unknown> {
  private readonly policy: RetryPolicy;
  private readonly handler: Handler<Data>;
  private readonly onError: (error: unknown) => void;
  private readonly pollMs: number;
  private readonly closeController = new AbortController();
  private readonly loops: Promise<unknown>;
  private readonly running = new Set<Promise<void>>();
  /** The polling loops that wait for a permit, in FIFO order. */
  private readonly permitWaiters: (() => void)[] = [];
  private permitCount: number;

  constructor(sources: JobSource[], policy: RetryPolicy, handler: Handler<Data>, options: WorkerOptions) {
    const { concurrency = 1, pollMs = 100, onError = emitWarning, signal } = validateOptions(options, VALIDATORS);
    this.policy = policy;
    this.handler = validate.requireValid(handler, 'handler', validate.callback);
    this.onError = onError;
    this.pollMs = pollMs;
    this.permitCount = concurrency;
    setMaxListeners(0, this.closeController.signal);
    if (signal?.aborted) this.closeController.abort();
    else signal?.addEventListener('abort', () => this.closeController.abort(), { signal: this.closeController.signal });
    this.loops = Promise.all(sources.map((source) => this.pollSource(source)));
  }

  /** Stops claiming jobs, and waits for the running handlers. */
  async close(): Promise<void> {
    this.closeController.abort();
    await this.loops;
    await Promise.all(this.running);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Polling needs no permit, so a partition whose shard is down does not block the others. */
  private async pollSource(source: JobSource): Promise<void> {
    const { signal } = this.closeController;
    while (!signal.aborted) {
      try {
        if (!(await source.mayHaveJobs(signal)) || !(await this.startJobs(source)))
          await sleepOrAbort(this.pollMs, signal);
      } catch (error) {
        if (signal.aborted) return;
        if (error instanceof SlotkeepError && error.code === 'CLOSED') return this.closeController.abort();
        this.onError(error);
        await sleepOrAbort(ERROR_DELAY_MS, signal).catch(() => {});
      }
    }
  }

  /** Resolves to true if it started any job. */
  private async startJobs(source: JobSource): Promise<boolean> {
    while (this.permitCount === 0) await new Promise<void>((resolve) => this.permitWaiters.push(resolve));
    const count = this.permitCount;
    this.permitCount = 0;
    let jobs: Job<Data>[] = [];
    try {
      if (!this.closeController.signal.aborted) jobs = await claimJobs(source, count, this.policy);
    } finally {
      this.releasePermits(count - jobs.length);
    }
    for (const job of jobs) {
      const handling = this.handleJob(job).finally(() => {
        this.running.delete(handling);
        this.releasePermits(1);
      });
      this.running.add(handling);
    }
    return jobs.length > 0;
  }

  private releasePermits(count: number): void {
    assert(count >= 0, 'a source returned more jobs than were claimed');
    this.permitCount += count;
    if (this.permitCount > 0) this.permitWaiters.shift()?.();
  }

  private async handleJob(job: Job<Data>): Promise<void> {
    try {
      await this.handler(job);
    } catch (error) {
      await job.retry({ error }).catch(this.onError);
      return this.onError(error);
    }
    await job.ack().catch(this.onError);
  }
}
