/**
 * State of a node that the record names as primary, but that may not serve the record's term: it has restarted,
 * stepped down, or lost its data. The voters may have decided records that it has not seen, so the shard needs a new
 * election, of this node or another.
 */

import type { Proposal } from '../shard-changes.ts';
import type { StepDown } from '../shard-status.ts';
import { TICK_MS } from '../timing.ts';
import { getPromotableCopies, holdsData, isPromotable, type ReplicaId, type ShardRecord } from '../topology/records.ts';
import type { ShardContext } from './context.ts';
import { type ComparisonResult, CopyComparison } from './copy-comparison.ts';

/** How long the failover target has to win its election, before the former primary becomes a candidate again. */
const SUCCESSOR_TIMEOUT_MS = 2000;

export class UnconfirmedPrimaryState {
  readonly term: string;
  /** Undefined after a restart. */
  readonly stepDown: StepDown | undefined;
  readonly comparison: CopyComparison;
  /** The result at the last step. Undefined if this node has lost its copy. */
  comparisonResult: ComparisonResult | undefined;
  wakeAtMs = 0;

  private readonly context: ShardContext;
  private readonly electionAtMs: number;
  private hasRequestedElection = false;
  private proposal: Proposal | undefined;

  constructor(context: ShardContext, term: string, stepDown: StepDown | undefined, nowMs: number) {
    this.context = context;
    this.term = term;
    this.stepDown = stepDown;
    this.comparison = new CopyComparison(context, nowMs);
    this.electionAtMs = stepDown?.successor ? nowMs + SUCCESSOR_TIMEOUT_MS : nowMs;
  }

  /** Returns true if, according to `shard`, this node holds every committed write. */
  isIntact(shard: ShardRecord): boolean {
    return isPromotable(shard, this.context.myReplicaId) || !holdsData(shard);
  }

  /** Returns true if every promotable copy is known to be lost. A node that does not reply may still have its copy. */
  isEveryCopyLost(shard: ShardRecord): boolean {
    const { myReplicaId, view } = this.context;
    return getPromotableCopies(shard).every(({ nodeId, incarnation }) => {
      const currentCopy = nodeId === shard.primary ? myReplicaId : this.comparison.reports.get(nodeId);
      return currentCopy ? currentCopy.incarnation !== incarnation : view.forgotten.has(nodeId);
    });
  }

  step(shard: ShardRecord, nowMs: number): void {
    const { context, term, comparison } = this;
    const successor = this.stepDown?.successor;
    const result = this.isIntact(shard) ? comparison.getResult(shard, nowMs) : undefined;
    const needsOtherCandidate = result === undefined || result === 'stale' || context.isStateUnwritable;
    this.comparisonResult = result;
    if (result !== 'current') comparison.requestPositions(shard, nowMs);
    if (nowMs >= this.wakeAtMs || needsOtherCandidate !== this.hasRequestedElection) {
      this.wakeAtMs = nowMs + TICK_MS;
      this.hasRequestedElection = needsOtherCandidate;
      if (successor && nowMs < this.electionAtMs) context.send(successor, { type: 'stand', term });
      else if (needsOtherCandidate)
        for (const id of shard.replicas) context.send(id, { type: 'stand', term, isBehind: result === 'stale' });
    }

    // Only this node may have known the next record. Any proposal recovers it from the voters that accepted it.
    if (result === 'old-record' && shard.voters.length > 1 && !this.proposal) {
      this.proposal = context.propose((latest) =>
        latest === shard ? { epoch: shard.epoch + 1 } : 'A newer record is known',
      );
    }
    if (nowMs < this.electionAtMs || this.proposal?.isSettled === false || !this.chooseCandidate(shard)) return;
    this.proposal = context.propose((latest) => {
      const candidate = latest.term === term && this.chooseCandidate(latest);
      if (!candidate) return 'The term has ended';
      return context.buildPromotion(latest, candidate, this.comparisonResult !== 'unconfirmed');
    });
  }

  private chooseCandidate(shard: ShardRecord): ReplicaId | undefined {
    const { data, myReplicaId, view, detector, isStateUnwritable } = this.context;
    if (isStateUnwritable) return undefined;
    if (this.isIntact(shard)) {
      return this.comparisonResult === 'current' || this.comparisonResult === 'unconfirmed' ? myReplicaId : undefined;
    }
    // With durable settings, only the operator may declare the data permanently lost.
    if (data.isDurable || !this.isEveryCopyLost(shard)) return undefined;

    let bestCopy = { ...myReplicaId, offset: data.offset };
    for (const nodeId of shard.replicas) {
      if (view.nodes.get(nodeId)?.shardId !== shard.id || detector.isSuspected(nodeId)) continue;
      const report = this.comparison.reports.get(nodeId);
      if (!report) return undefined;
      if (report.offset > bestCopy.offset) bestCopy = { nodeId, ...report };
    }
    return { nodeId: bestCopy.nodeId, incarnation: bestCopy.incarnation };
  }
}
