/** One delivery of a job, from its claim until it is acknowledged or retried. */

import { inspect } from 'node:util';
import { performance } from '../../node/protocol/real-timers.ts';
import { createIntegerValidator, validateOptions } from '../options.ts';
import { Lease } from './lease.ts';
import * as validate from './validators.ts';

export interface RetryOptions {
  /** How long a job stays claimed by a consumer that has died. */
  leaseMs?: number;
  /** The number of deliveries after which a job becomes a dead letter. */
  maxAttempts?: number;
  /** The delay after the first failure. It doubles with each further failure, up to an hour. */
  retryDelayMs?: number;
}

export type RetryPolicy = Required<RetryOptions>;

export const RETRY_DEFAULTS: RetryPolicy = { leaseMs: 30_000, maxAttempts: 5, retryDelayMs: 1000 };
const MAX_BACKOFF_MS = 3_600_000;
const validateRetryDelay = createIntegerValidator(0, validate.DAY_MS);
export const RETRY_VALIDATORS = {
  leaseMs: validate.leaseMs,
  maxAttempts: createIntegerValidator(1),
  retryDelayMs: validateRetryDelay,
};
/** The stored error of a dead letter whose last consumer neither acknowledged nor retried it. */
export const LEASE_EXPIRED_ERROR = 'The lease of its last attempt ran out.';

/** A claimed job in a queue's storage. Each method resolves to 1 if the claim was still valid. */
export interface Claim {
  id: string;
  payload: string;
  attempt: number;
  renew(signal?: AbortSignal): Promise<number>;
  ack(): Promise<number>;
  retry(delayMs: number, error: string): Promise<number>;
}

/** One partition of a queue, whose keys share a slot. */
export interface JobSource {
  /** A cheap, read-only check. */
  mayHaveJobs(signal?: AbortSignal): Promise<boolean>;
  claim(count: number): Promise<Claim[]>;
}

export interface DeadLetter<Data> {
  id: string;
  data: Data;
  attempts: number;
  error: string;
}

export class Job<Data> {
  readonly id: string;
  readonly data: Data;
  /** 1 for the first delivery. */
  readonly attempt: number;
  private readonly claim: Claim;
  private readonly lease: Lease;
  private readonly backoffMs: number;
  private settlement: Promise<boolean> | undefined;

  constructor(claim: Claim, lease: Lease, policy: RetryPolicy) {
    this.id = claim.id;
    this.data = JSON.parse(claim.payload);
    this.attempt = claim.attempt;
    this.claim = claim;
    this.lease = lease;
    const doubledMs = policy.retryDelayMs * 2 ** Math.min(claim.attempt - 1, 32);
    this.backoffMs = Math.max(policy.retryDelayMs, Math.min(doubledMs, MAX_BACKOFF_MS));
  }

  /** Aborted, with LEASE_LOST, when the job is cancelled or may have been claimed by another consumer. */
  get signal(): AbortSignal {
    return this.lease.signal;
  }

  /** Removes the job. Resolves to false if this consumer's claim is no longer valid. */
  ack(): Promise<boolean> {
    return this.settle(() => this.claim.ack());
  }

  /** Requeues the job after a delay, or makes it a dead letter after its last attempt. */
  async retry(options: { delayMs?: number; error?: unknown } = {}): Promise<boolean> {
    const validators = { delayMs: validateRetryDelay, error: () => undefined };
    const { delayMs = this.backoffMs, error = 'It was not acknowledged.' } = validateOptions(options, validators);
    const cause = error instanceof Error ? error.message : error;
    return this.settle(() => this.claim.retry(delayMs, typeof cause === 'string' ? cause : inspect(cause)));
  }

  /** Retries the job unless it was acknowledged. */
  async [Symbol.asyncDispose](): Promise<void> {
    await this.retry();
  }

  /** Only the first `ack` or `retry` takes effect. */
  private settle(operation: () => Promise<number>): Promise<boolean> {
    this.lease.end();
    this.settlement ??= operation().then((result) => result === 1);
    return this.settlement;
  }
}

/** Takes no signal, since a job that is claimed and then not delivered would use up an attempt. */
export async function claimJobs<Data>(source: JobSource, count: number, policy: RetryPolicy): Promise<Job<Data>[]> {
  const sentAtMs = performance.now();
  const jobs = (await source.claim(count)).map(async (claim) => {
    const renew = async (signal?: AbortSignal) => (await claim.renew(signal)) === 1;
    // An unconfirmed claim is redelivered when its lease ends. The other leases are being renewed, so their jobs must
    // be returned.
    const lease = await Lease.begin({ leaseMs: policy.leaseMs, sentAtMs, renew }).catch(() => undefined);
    return lease ? [new Job<Data>(claim, lease, policy)] : [];
  });
  return (await Promise.all(jobs)).flat();
}
