/**
 * The read lease that a primary gets from its voters while the record has eligible copies. See voting/voter-leases.ts.
 */

import { LEASE_MS, TICK_MS } from '../timing.ts';
import type { NodeId, ShardRecord } from '../topology/records.ts';
import type { ShardContext } from './context.ts';

export class MajorityLease {
  /** How long the lease has been required but not held. Counted in ticks, so that a stall of this node is excluded. */
  expiredMs = 0;
  private readonly context: ShardContext;
  private readonly grantedUntilMs = new Map<NodeId, number>();
  private requestedRecord: ShardRecord | undefined;

  constructor(context: ShardContext) {
    this.context = context;
  }

  onGrant(from: NodeId, askedAtMs: number): void {
    this.grantedUntilMs.set(from, Math.max(this.grantedUntilMs.get(from) ?? 0, askedAtMs + LEASE_MS));
  }

  getUntilMs({ eligible, voters }: ShardRecord): number {
    if (eligible.length === 0) return Number.POSITIVE_INFINITY;
    const descendingExpiriesMs = voters.map((id) => this.grantedUntilMs.get(id) ?? 0).sort((a, b) => b - a);
    return descendingExpiriesMs[voters.length >> 1] ?? 0;
  }

  step(shard: ShardRecord, isTick: boolean, nowMs: number): void {
    if (isTick) this.expiredMs = nowMs < this.getUntilMs(shard) ? 0 : this.expiredMs + TICK_MS;
    if (shard.eligible.length === 0 || (!isTick && shard === this.requestedRecord)) return;
    this.requestedRecord = shard;
    for (const id of shard.voters) this.context.send(id, { type: 'voter-lease-ask', base: shard, askedAtMs: nowMs });
  }
}
