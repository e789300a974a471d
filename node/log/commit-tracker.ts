/**
 * Tracks the commit offset, and defers each reply until the writes that it depends on are committed.
 *
 * A write is committed once every `AckSource` has acknowledged it: the local AOF and each in-sync replica. With no
 * source, a write is committed as soon as it has run.
 *
 * A primary that can be replaced also needs a lease for any reply that contains data, since a new primary may have
 * changed that data. The lease is checked when the reply is sent, not when it is built.
 */

import type { Clock } from '../platform/platform.ts';
import type { ChangeLog } from './change-log.ts';
import type { LastWriteOffsets } from './last-write-offsets.ts';

export interface AckSource {
  /** The log is durable at this source up to this offset. The source calls `CommitTracker.advance` when it grows. */
  readonly safeOffset: number;
}

export interface CommitWaiter {
  /** Called when the committed offset or the lease has advanced. Returns true to keep waiting. */
  onCommit(): boolean;
}

/** Above this backlog of uncommitted bytes, writing clients are not read, which bounds the memory in use. */
const MAX_UNCOMMITTED_BYTES = 32 * 1024 * 1024;

type MonotonicClock = Pick<Clock, 'readMonotonicMs'>;

export class CommitTracker {
  /** Infinity while there is no ack source. */
  committedOffset = Number.POSITIVE_INFINITY;
  /** Called with the time for which each batch of output was deferred. */
  onReplyDelay: ((durationMs: number) => void) | undefined = undefined;
  private leaseUntilMs = Number.POSITIVE_INFINITY;
  private readonly clock: MonotonicClock;
  private readonly log: ChangeLog;
  private readonly lastWriteOffsets: LastWriteOffsets;
  private readonly ackSources = new Set<AckSource>();
  private readonly waiters = new Set<CommitWaiter>();

  constructor(log: ChangeLog, lastWriteOffsets: LastWriteOffsets, clock: MonotonicClock) {
    this.clock = clock;
    this.log = log;
    this.lastWriteOffsets = lastWriteOffsets;
  }

  get isCongested(): boolean {
    return this.log.head - this.committedOffset > MAX_UNCOMMITTED_BYTES;
  }

  get hasLease(): boolean {
    return this.leaseUntilMs === Number.POSITIVE_INFINITY || this.clock.readMonotonicMs() < this.leaseUntilMs;
  }

  /** Returns true if a reply that needs `requiredOffset` committed, and possibly a lease, may be sent now. */
  canSend(requiredOffset: number, requiresLease: boolean): boolean {
    return requiredOffset <= this.committedOffset && (!requiresLease || this.hasLease);
  }

  /** `untilMs` is Infinity if no other node can replace this one. */
  setLease(untilMs: number): void {
    const hasAdvanced = untilMs > this.leaseUntilMs;
    this.leaseUntilMs = untilMs;
    if (hasAdvanced) this.wakeWaiters();
  }

  addAckSource(source: AckSource): void {
    this.ackSources.add(source);
    this.advance();
  }

  removeAckSource(source: AckSource): void {
    this.ackSources.delete(source);
    this.advance();
  }

  addWaiter(waiter: CommitWaiter): void {
    this.waiters.add(waiter);
  }

  /** Resolves once the log is committed up to `offset`. */
  waitForCommit(offset: number): Promise<void> {
    return new Promise((resolve) => {
      const onCommit = (): boolean => {
        if (this.committedOffset >= offset) resolve();
        return this.committedOffset < offset;
      };
      if (onCommit()) this.addWaiter({ onCommit });
    });
  }

  /** Recomputes the committed offset and wakes the waiters. */
  advance(): void {
    let committedOffset = Number.POSITIVE_INFINITY;
    for (const source of this.ackSources) committedOffset = Math.min(committedOffset, source.safeOffset);
    const hasAdvanced = committedOffset > this.committedOffset;
    this.committedOffset = committedOffset;
    this.lastWriteOffsets.isEnabled = this.ackSources.size > 0;
    if (hasAdvanced) this.wakeWaiters();
  }

  private wakeWaiters(): void {
    for (const waiter of this.waiters) if (!waiter.onCommit()) this.waiters.delete(waiter);
  }
}
