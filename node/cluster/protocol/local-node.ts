/** The data and settings that the state machine reads from the node that runs it. */
import type { TaskDeferrer } from '../../keyspace/execution-unit.ts';
import type { ShardClock } from '../../keyspace/shard-clock.ts';
import type { TermStart } from '../../log/terms.ts';
import type { StateFileVersion } from '../../persistence/storage.ts';
import type { ReplicaStatus } from '../../replication/control.ts';

/** The protocol's interface to this node's data. */
export interface LocalData {
  readonly incarnation: string;
  /** True if acknowledged writes are configured to survive a crash. */
  readonly isDurable: boolean;
  /** The head of the change log. */
  readonly offset: number;
  /** The log offset up to which writes are as durable on this node as the settings require. */
  readonly diskOffset: number;
  /**
   * Grows with each part of a write that is received or stored, whereas the offsets advance by complete writes only.
   */
  readonly transferredBytes: number;
  /** The highest offset that this node knows to be committed. */
  readonly committedOffset: number;
  readonly terms: readonly TermStart[];
  /** True if this copy has caught up with a primary since the process started. */
  readonly hasCaughtUp: boolean;
  /** True while writes are rejected for lack of disk space for the AOF or a snapshot. */
  readonly isDiskFull: boolean;
  /** The version of the state file that the data files last recorded. */
  readonly stateFileVersion: StateFileVersion | undefined;
  readonly clock: ShardClock;
  /** Deferred while a script has yielded, because its writes are not in the log yet. */
  readonly executor: TaskDeferrer;
  /** The connected replicas. */
  readonly replicas: readonly ReplicaStatus[];
  /** Starts a new incarnation, which reaches the disk no later than any further change to the data. */
  renewIncarnation(): void;
  /** Raises `committedOffset` to `offset`, or to the head of the log if that is lower. */
  recordCommitted(offset: number): void;
}

export interface ProtocolSettings {
  readonly nodeTimeoutMs: number;
  /** False with `cluster-replica-ack async`. */
  readonly waitsForReplicas: boolean;
  /** False with `cluster-replica-no-failover`. */
  readonly mayFailOver: boolean;
  /** The value of `min-replicas-to-write`. */
  readonly minReplicas: number;
  readonly maxClockSkewMs: number;
}
