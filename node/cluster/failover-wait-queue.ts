/** Postpones the commands for a shard that has no primary, so that a quick failover fails none of them. */

import type { Client } from '../execution/client.ts';
import type { ClusterNode } from './cluster-node.ts';
import { HANDOVER_TIMEOUT_MS } from './protocol/timing.ts';
import { getPromotableCopies, type ShardRecord } from './protocol/topology/records.ts';
import { TimedWaitQueue } from './timed-wait-queue.ts';

/** Counted from the first postponed command. After this time, clients get an error or a redirect. */
const MAX_WAIT_MS = 2000;

export class FailoverWaitQueue {
  private readonly cluster: ClusterNode;
  private readonly queue: TimedWaitQueue;

  constructor(cluster: ClusterNode) {
    this.cluster = cluster;
    this.queue = new TimedWaitQueue(cluster.platform);
    cluster.events.on('change', () => this.queue.resumeAll());
  }

  /** Postpones `client` and returns true if `shard` is likely to have a primary again soon. */
  postpone(client: Client, shard: ShardRecord): boolean {
    const cause = this.getFailoverCause(shard);
    if (cause === undefined) return false;
    const timeoutMs = MAX_WAIT_MS + (cause === this.cluster.status.primary?.handover ? HANDOVER_TIMEOUT_MS : 0);
    if (!this.queue.isWithinTimeout(shard.id, timeoutMs, cause)) return false;
    this.queue.add(client);
    return true;
  }

  /** Returns a value that distinguishes this failover of `shard` from the next, or undefined if none is expected. */
  private getFailoverCause(shard: ShardRecord): NonNullable<unknown> | undefined {
    const { view, status } = this.cluster;
    if (shard.primary !== view.myId) {
      const primary = view.nodes.get(shard.primary);
      return primary?.failed && getPromotableCopies(shard).length > 1 ? primary : undefined;
    }
    if (status.primary?.term === shard.term) return status.primary.handover;
    // A partitioned primary will not learn of its successor. Its clients can discover that faster by themselves.
    const stepDown = status.unconfirmedPrimary?.stepDown;
    return stepDown && !stepDown.successor ? undefined : shard.term;
  }
}
