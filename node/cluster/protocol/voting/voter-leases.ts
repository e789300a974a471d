/**
 * The read leases that a voter grants.
 *
 * A primary normally gets its lease from the replicas that could replace it. While a shard record lists `eligible`
 * replicas (out of the in-sync set, but still promotable), some of those are unreachable, so it gets one from a
 * majority of the voters too: each promises to accept no promotion for `PROMISE_MS`.
 */

import type { Vote } from '../stored-state.ts';
import { PROMISE_MS } from '../timing.ts';
import type { ShardId, ShardRecord } from '../topology/records.ts';

export class VoterLeases {
  private readonly promisedUntilMs = new Map<ShardId, number>();
  /** Records for which a promotion was proposed. Their lease is not renewed, so that the proposal is only delayed. */
  private readonly contestedRecords = new WeakSet<ShardRecord>();
  /** The previous process may have granted a lease just before it ended. */
  private readonly inheritedUntilMs: number;

  constructor(inheritedUntilMs: number) {
    this.inheritedUntilMs = inheritedUntilMs;
  }

  /** `shard` is the newest known record, and `vote` this node's vote on it. Returns true if the lease is granted. */
  grant(shard: ShardRecord, vote: Vote | undefined, nowMs: number): boolean {
    if (this.contestedRecords.has(shard) || (vote?.accepted?.value.term ?? shard.term) !== shard.term) return false;
    this.promisedUntilMs.set(shard.id, nowMs + PROMISE_MS);
    return true;
  }

  /** Returns true if `value` may be accepted now as the successor of `shard`. */
  checkProposal(shard: ShardRecord, value: ShardRecord | undefined, nowMs: number): boolean {
    if (value === undefined || value.term === shard.term || shard.eligible.length === 0) return true;
    this.contestedRecords.add(shard);
    return nowMs >= (this.promisedUntilMs.get(shard.id) ?? this.inheritedUntilMs);
  }
}
