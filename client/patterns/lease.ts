/**
 * Renews a claim on the server, and signals when it is lost.
 *
 * The server times a lease from the arrival of the request. The client times it from before the request was sent, and
 * ends it slightly early to allow for clock drift, so the holder stops before another process can acquire it.
 */
import { clearTimeout, performance, setTimeout } from '../../node/protocol/real-timers.ts';
import { SlotkeepError } from '../errors.ts';

export interface LeaseOptions {
  leaseMs: number;
  /** The value of `performance.now()` before the claim was sent. */
  sentAtMs: number;
  /** Resolves to true if the claim was still valid. */
  renew(signal?: AbortSignal): Promise<boolean>;
  autoRenew?: boolean;
}

const CLOCK_DRIFT_FACTOR = 0.98;
const RENEWALS_PER_LEASE = 3;

export class Lease {
  private readonly options: LeaseOptions;
  private readonly lossController = new AbortController();
  private expiresAtMs = 0;
  private isEnded = false;
  private expiryTimer: NodeJS.Timeout | undefined;
  private renewalTimer: NodeJS.Timeout | undefined;

  /**
   * A claim whose reply was delayed, as by a failover, is renewed first. Resolves to undefined if the claim is lost.
   */
  static async begin(options: LeaseOptions, signal?: AbortSignal): Promise<Lease | undefined> {
    let { sentAtMs } = options;
    if (performance.now() - sentAtMs > options.leaseMs / 2) {
      sentAtMs = performance.now();
      if (!(await options.renew(signal))) return undefined;
    }
    const lease = new Lease({ ...options, sentAtMs });
    return lease.isHeld ? lease : undefined;
  }

  constructor(options: LeaseOptions) {
    this.options = options;
    this.extendFrom(options.sentAtMs);
  }

  get signal(): AbortSignal {
    return this.lossController.signal;
  }

  /** Reads the clock, so the result is correct even if a blocked event loop has delayed the expiry timer. */
  get isHeld(): boolean {
    if (performance.now() >= this.expiresAtMs) this.markLost();
    return !this.isEnded;
  }

  async renew(): Promise<boolean> {
    if (!this.isHeld) return false;
    const sentAtMs = performance.now();
    try {
      if (!(await this.options.renew(this.signal))) this.markLost();
    } catch (error) {
      if (this.isHeld) throw error;
    }
    if (this.isHeld) this.extendFrom(sentAtMs);
    return this.isHeld;
  }

  /** Stops renewing. Returns true if the lease was still held. */
  end(): boolean {
    const wasHeld = this.isHeld;
    this.stop();
    return wasHeld;
  }

  private stop(): void {
    this.isEnded = true;
    clearTimeout(this.expiryTimer);
    clearTimeout(this.renewalTimer);
  }

  private markLost(): void {
    if (this.isEnded) return;
    this.stop();
    this.lossController.abort(
      new SlotkeepError('LEASE_LOST', 'The lease expired or was revoked. Another process may hold it.'),
    );
  }

  private extendFrom(sentAtMs: number): void {
    const { leaseMs } = this.options;
    this.expiresAtMs = Math.max(this.expiresAtMs, sentAtMs + leaseMs * CLOCK_DRIFT_FACTOR);
    clearTimeout(this.expiryTimer);
    this.expiryTimer = setTimeout(() => this.markLost(), Math.max(0, this.expiresAtMs - performance.now())).unref();
    this.scheduleRenewal(sentAtMs);
  }

  private scheduleRenewal(fromMs: number): void {
    const { leaseMs, autoRenew = true } = this.options;
    if (!autoRenew) return;
    const delayMs = Math.max(0, fromMs + leaseMs / RENEWALS_PER_LEASE - performance.now());
    clearTimeout(this.renewalTimer);
    // If every renewal fails, the signal is aborted when the lease expires.
    this.renewalTimer = setTimeout(
      () => this.renew().catch(() => this.scheduleRenewal(performance.now())),
      delayMs,
    ).unref();
  }
}
