/** The replicas whose acknowledgement each commit requires, as one `AckSource`. */
import type { AckSource, CommitTracker } from '../log/commit-tracker.ts';
import type { ReplicaId, ReplicaStatus } from './control.ts';

interface RequiredReplica extends ReplicaId {
  /** Kept when the replica disconnects. */
  ackedOffset: number;
}

export function isSameReplica(a: ReplicaId, b: ReplicaId): boolean {
  return a.incarnation === b.incarnation && a.nodeId === b.nodeId;
}

export class RequiredReplicas implements AckSource {
  safeOffset = Number.POSITIVE_INFINITY;
  private readonly commitTracker: CommitTracker;
  private replicas: RequiredReplica[] = [];

  constructor(commitTracker: CommitTracker) {
    this.commitTracker = commitTracker;
  }

  set(replicaIds: readonly ReplicaId[], connectedReplicas: readonly ReplicaStatus[]): void {
    const trackedReplicas = [...this.replicas, ...connectedReplicas];
    this.replicas = replicaIds.map((replicaId) => ({
      nodeId: replicaId.nodeId,
      incarnation: replicaId.incarnation,
      ackedOffset: trackedReplicas.find((other) => isSameReplica(replicaId, other))?.ackedOffset ?? 0,
    }));
    this.safeOffset = Math.min(...this.replicas.map(({ ackedOffset }) => ackedOffset));
    if (replicaIds.length > 0) this.commitTracker.addAckSource(this);
    else this.commitTracker.removeAckSource(this);
  }

  recordAck(replica: ReplicaStatus): void {
    let safeOffset = Number.POSITIVE_INFINITY;
    for (const requiredReplica of this.replicas) {
      if (isSameReplica(requiredReplica, replica)) requiredReplica.ackedOffset = replica.ackedOffset;
      safeOffset = Math.min(safeOffset, requiredReplica.ackedOffset);
    }
    if (safeOffset === this.safeOffset) return;
    this.safeOffset = safeOffset;
    this.commitTracker.advance();
  }
}
