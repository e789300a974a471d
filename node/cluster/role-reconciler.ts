/** Applies the role that the state machine has assigned to this node to replication and the commit tracker. */

import assert from 'node:assert';
import type { Waiter } from '../execution/waiter.ts';
import type { CommitTracker } from '../log/commit-tracker.ts';
import type { ReplyError } from '../protocol/errors.ts';
import type { ReplicationControl, WritePause } from '../replication/control.ts';
import type { LocalData } from './protocol/local-node.ts';
import type { PrimaryStatus, ShardStatus } from './protocol/shard-status.ts';
import {
  isInSync,
  isSameReplica,
  type NodeAddress,
  type NodeRecord,
  type ReplicaId,
} from './protocol/topology/records.ts';
import type { ReadonlyClusterView } from './protocol/topology/view.ts';

export type RoleReplication = Pick<
  ReplicationControl,
  'attachCluster' | 'follow' | 'promote' | 'setRequiredReplicas' | 'pauseWrites' | 'setWriteState'
>;

export interface RoleReconcilerOptions {
  readonly view: ReadonlyClusterView;
  readonly data: LocalData;
  readonly replication: RoleReplication;
  readonly commitTracker: Pick<CommitTracker, 'setLease' | 'committedOffset'>;
  /** Returns the error for a client that was blocked on a slot when this node stopped being primary. */
  readonly createRedirect: (waiter: Waiter) => ReplyError | undefined;
  readonly getReplicationPort: (address: NodeAddress) => number;
}

const NO_REPLICAS: readonly ReplicaId[] = [];

export class RoleReconciler {
  private readonly options: RoleReconcilerOptions;
  /** The status that replication reflects, while this node is primary. */
  private primary: PrimaryStatus | undefined;
  private requiredReplicas = NO_REPLICAS;
  private upstream: NodeRecord | undefined;
  private upstreamPort = 0;
  private shardId: string | undefined;
  private isCommitting = false;
  /** The latest `apply`, while it waits for a script to end. */
  private deferredApply: (() => void) | undefined;
  private pause: WritePause | undefined;

  constructor(options: RoleReconcilerOptions) {
    const { view, data, replication } = options;
    this.options = options;
    replication.attachCluster(view.myId, {
      checkServe: (replica) => {
        if (!this.primary) return 'this node is not a confirmed primary';
        return this.primary.requiredReplicas.some((copy) => isSameReplica(copy, replica))
          ? 'the replica is still in sync'
          : undefined;
      },
      checkLoad: () =>
        isInSync(view.myShard, { nodeId: view.myId, incarnation: data.incarnation })
          ? 'this replica is still in sync'
          : undefined,
    });
    replication.follow(undefined);
  }

  /** Must run right after each step, before any command runs or any message is sent. */
  apply(status: ShardStatus, waitsForReplicas: boolean): void {
    const { view, data, replication, commitTracker } = this.options;
    const { primary, followedPrimaryId } = status;
    assert(!primary || followedPrimaryId === undefined, 'a primary must not follow another node');
    const upstream = followedPrimaryId === undefined ? undefined : view.nodes.get(followedPrimaryId);

    // The commit tracker still reflects the previous step, under which these writes were committed.
    if (this.isCommitting) data.recordCommitted(commitTracker.committedOffset);
    if (this.primary && this.primary.term !== primary?.term) {
      if (data.executor.isDeferring) return this.deferDemotion(() => this.apply(status, waitsForReplicas));
      replication.follow(undefined, this.options.createRedirect);
      this.requiredReplicas = NO_REPLICAS;
    }
    // A status that was deferred is obsolete now.
    this.deferredApply = undefined;
    const port = upstream ? this.options.getReplicationPort(upstream.address) : 0;
    const { shardId } = view.myself;
    if (upstream !== this.upstream || port !== this.upstreamPort || shardId !== this.shardId) {
      replication.follow(upstream && { host: upstream.address.host, port, nodeId: upstream.id, shardId });
    }
    if (primary && primary.term !== this.primary?.term) replication.promote(primary.termStart);
    this.primary = primary;
    this.upstream = upstream;
    this.upstreamPort = port;
    this.shardId = shardId;

    // The lease is set first: removing a replica releases replies, which must not be sent under an older, longer lease.
    commitTracker.setLease(primary?.leaseUntilMs ?? Number.POSITIVE_INFINITY);
    this.isCommitting = primary?.writeState === 'open' && waitsForReplicas;
    replication.setWriteState(primary?.writeState ?? 'open');
    const requiredReplicas = primary && waitsForReplicas ? primary.requiredReplicas : NO_REPLICAS;
    if (requiredReplicas !== this.requiredReplicas) replication.setRequiredReplicas(requiredReplicas);
    this.requiredReplicas = requiredReplicas;

    if (primary?.handover || primary?.writeState === 'paused') this.pause ??= replication.pauseWrites();
    else {
      this.pause?.resume();
      this.pause = undefined;
    }
  }

  /** A script that began on a primary must end on one, or its writes would be neither logged nor replicated. */
  private deferDemotion(apply: () => void): void {
    const isScheduled = this.deferredApply !== undefined;
    this.deferredApply = apply;
    this.options.commitTracker.setLease(0);
    if (isScheduled) return;
    this.options.data.executor.runOrDefer(() => {
      const { deferredApply } = this;
      this.deferredApply = undefined;
      deferredApply?.();
    });
  }
}
