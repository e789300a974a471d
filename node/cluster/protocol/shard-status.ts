/** The immutable summary of a node's role in its shard, which each step of the state machine returns. */
import type { TermStart } from '../../log/terms.ts';
import type { WriteState } from '../../replication/control.ts';
import type { NodeId, ReplicaId, ShardRecord } from './topology/records.ts';

/** Shown as `cluster_shard_problem_code` in CLUSTER INFO. Tools depend on the spellings. */
export type ShardProblemCode =
  /** This node was removed from the cluster. */
  | 'node-removed'
  /** The shard that this node has left still depends on its copy. `nodeIds` is that shard's primary. */
  | 'former-shard-not-released'
  /** Half of the voters or more are unreachable. `nodeIds` lists them. */
  | 'no-voter-quorum'
  /** Writes are rejected, because the in-sync set is smaller than the commit floor. */
  | 'too-few-copies'
  /** The shard has replicas, but only the primary is in sync. */
  | 'no-replica-in-sync'
  /** The disk of the state file is full, so this node does not vote. */
  | 'state-disk-full'
  /** The state file was rolled back. Vote recovery needs the unreachable voters in `nodeIds`. */
  | 'state-file-rolled-back'
  /** The state file is older than the data, and no peer has sent a newer record. */
  | 'state-file-outdated'
  /** This node has restarted, and is in its startup phase. */
  | 'awaiting-peers'
  /** The shard has no primary, and nothing is known to block the election. */
  | 'election-in-progress'
  /** This node has restarted, and waits to compare its copy with one of `nodeIds`. */
  | 'awaiting-comparison'
  /** This node's copy lacks writes that it acknowledged. `nodeIds` have the other promotable copies. */
  | 'data-stale'
  /** This primary has lost its data, and the other promotable copies, on `nodeIds`, are unreachable. */
  | 'primary-data-lost'
  /** Every promotable copy has lost its data. */
  | 'all-copies-lost'
  /** The primary is unreachable, and this replica has `cluster-replica-no-failover`. `nodeIds` is the primary. */
  | 'failover-disabled'
  /** The primary is unreachable, and no reachable replica is promotable. `nodeIds` is the primary. */
  | 'no-promotable-replica';

export interface ShardProblem {
  readonly code: ShardProblemCode;
  /** The nodes that the problem involves. See each code. */
  readonly nodeIds: readonly NodeId[];
}

/**
 * `serving`: a confirmed primary. `in-sync`: a replica that can take over. `syncing`: a replica that cannot yet.
 * `electing`: no primary, but no operator action is needed. `down`: no primary until something is repaired.
 */
export type ShardState = 'serving' | 'in-sync' | 'syncing' | 'electing' | 'down' | 'removed';

export interface StepDown {
  /** Undefined if the primary stepped down because it is partitioned. */
  readonly successor: NodeId | undefined;
  readonly reason: 'planned-failover' | 'disk-full' | 'disk-stalled' | 'partitioned' | 'no-voter-lease';
}

/** A planned failover to the replica `to`, which is cancelled at `untilMs`. */
export interface Handover {
  readonly to: NodeId;
  readonly untilMs: number;
}

export interface PrimaryStatus {
  /** A process serves each term at most once, so this identifies one period as primary. */
  readonly term: string;
  /** The fields of the marker that starts this term in the log. */
  readonly termStart: Omit<TermStart, 'offset'>;
  readonly writeState: WriteState;
  /** The replicas whose acknowledgement a commit needs. It is the same array for as long as they do not change. */
  readonly requiredReplicas: readonly ReplicaId[];
  /** Replies that expose data may be sent until this time. */
  readonly leaseUntilMs: number;
  /** While this is set, commands must be postponed, so that all that ran are acknowledged before the failover. */
  readonly handover: Handover | undefined;
  /** True if some replica could take over, now or once it has caught up. */
  readonly hasFailoverTarget: boolean;
}

/** At most one of `primary`, `unconfirmedPrimary` and `followedPrimaryId` is set. */
export interface ShardStatus {
  readonly state: ShardState;
  readonly problem: ShardProblem | undefined;
  /** Set while this node is the confirmed primary. */
  readonly primary: PrimaryStatus | undefined;
  /** Set while the record names this node as primary, but it needs an election. After a restart it has no `stepDown`. */
  readonly unconfirmedPrimary: { readonly stepDown: StepDown | undefined } | undefined;
  /** Set while this node is a replica. */
  readonly followedPrimaryId: NodeId | undefined;
  /** The shard that this node has left, while that shard still depends on this node's copy. */
  readonly formerShard: ShardRecord | undefined;
  /** When the latest lease that this process has granted to a primary expires. */
  readonly leaseGrantedUntilMs: number;
  /** The number of copies that a commit needs. */
  readonly commitFloor: number;
  /** True if this node's copy is known to lack acknowledged writes, or is from an older directory. */
  readonly isCopyStale: boolean;
  /** True until a restarted node has checked its identity and its state file with its peers. */
  readonly isStartingUp: boolean;
}
