/** The inputs from which a node's role in its shard is derived. */

import type { FailureDetector } from '../failure-detector.ts';
import type { LocalData, ProtocolSettings } from '../local-node.ts';
import type { Message } from '../messages.ts';
import type { Proposal, ShardChange, ShardFields } from '../shard-changes.ts';
import type { NodeId, ReplicaId, ShardRecord } from '../topology/records.ts';
import type { ClusterView } from '../topology/view.ts';
import type { CopyVerification } from './copy-verification.ts';

export interface ShardContext {
  readonly view: ClusterView;
  readonly detector: FailureDetector;
  readonly data: LocalData;
  readonly myReplicaId: ReplicaId;
  readonly verification: CopyVerification;
  readonly settings: ProtocolSettings;
  readonly startedAtMs: number;
  readonly contactedBy: ReadonlySet<NodeId>;
  /** True once shutdown has begun. */
  readonly isStopping: boolean;
  /** True while the node is stopping or being removed. A primary then fails over. */
  readonly isLeaving: boolean;
  /** True while the state file's disk is full. The node can then neither vote nor take a new role. */
  readonly isStateUnwritable: boolean;
  /**
   * Returns the fields that start a term for `copy`. `isVerified` is true if it is known to hold every committed write.
   */
  buildPromotion(shard: ShardRecord, copy: ReplicaId, isVerified: boolean): ShardFields;
  send(to: NodeId, message: Message): void;
  /** Proposes `change` to the record of this node's shard. */
  propose(change: ShardChange): Proposal;
}
