/** State of a replica: the lease that it grants to its primary, and the conditions for starting an election. */
import assert from 'node:assert';
import { compareTerms } from '../../../log/terms.ts';
import type { MessageOfType } from '../messages.ts';
import type { Proposal } from '../shard-changes.ts';
import { HANDOVER_TIMEOUT_MS, PROMISE_MS, TICK_MS } from '../timing.ts';
import { isPromotable, type NodeId, type ShardRecord } from '../topology/records.ts';
import type { ShardContext } from './context.ts';
import { type ComparisonResult, CopyComparison } from './copy-comparison.ts';

export class ReplicaState {
  /** Until this time, another node may serve reads under a lease from this node. */
  promisedUntilMs: number;
  /** As `promisedUntilMs`, but only for leases that this process has granted. */
  grantedUntilMs = 0;
  /** Set while this replica is a candidate for election. */
  comparison: CopyComparison | undefined;
  comparisonResult: ComparisonResult | undefined;
  /**
   * True if the replica is promoted despite `cluster-replica-no-failover`, and serves only until another catches up.
   */
  isInterim = false;
  wakeAtMs = Number.POSITIVE_INFINITY;

  private readonly context: ShardContext;
  private promisedTerm: string | undefined;
  /** The term whose primary has stepped down. */
  private steppedDownTerm: string | undefined;
  private isPrimaryBehind = false;
  private comparedTerm: string | undefined;
  private failoverRequest: { readonly term: string; readonly isForced: boolean; readonly untilMs: number } | undefined;
  private requestAtMs = 0;
  private progressAtLastGrant = { diskOffset: 0, transferredBytes: 0 };
  private suspectedAtMs: number | undefined;
  private shouldStartElection = false;
  private election: Proposal | undefined;

  constructor(context: ShardContext, promisedUntilMs: number) {
    this.context = context;
    this.promisedUntilMs = promisedUntilMs;
  }

  /** Handles CLUSTER FAILOVER. If `isForced`, the election starts without the primary's cooperation. */
  requestFailover(isForced: boolean, nowMs: number): void {
    this.failoverRequest = { term: this.context.view.myShard.term, isForced, untilMs: nowMs + HANDOVER_TIMEOUT_MS };
    this.requestAtMs = nowMs;
  }

  grantLease(to: NodeId, { term, askedAtMs, committed, clockSkewMs }: MessageOfType<'lease-ask'>, nowMs: number): void {
    if (term === this.steppedDownTerm) return;
    const { settings, data } = this.context;
    const lastTerm = data.terms.at(-1);
    // In another term, this copy may have other bytes at that offset.
    if (committed?.term && lastTerm && compareTerms(committed.term, lastTerm) === 0)
      data.recordCommitted(committed.offset);
    if (clockSkewMs !== undefined) data.clock.setLag(Math.min(clockSkewMs, settings.maxClockSkewMs));
    assert(nowMs + PROMISE_MS >= this.promisedUntilMs, 'a new lease must not shorten an earlier one');
    this.promisedTerm = term;
    this.promisedUntilMs = this.grantedUntilMs = nowMs + PROMISE_MS;
    const { diskOffset, transferredBytes } = data;
    const isReplicating =
      diskOffset === this.progressAtLastGrant.diskOffset &&
      transferredBytes > this.progressAtLastGrant.transferredBytes;
    this.progressAtLastGrant = { diskOffset, transferredBytes };
    const hostTimeMs = data.clock.host.readWallMs();
    this.context.send(to, {
      type: 'lease-grant',
      term,
      askedAtMs,
      isWilling: this.acceptsFailover,
      hostTimeMs,
      isClockSet: clockSkewMs !== undefined,
      ...(isReplicating && { isReplicating }),
    });
  }

  /** True if a primary may fail over to this replica. */
  get acceptsFailover(): boolean {
    const { settings, data, isLeaving, isStateUnwritable } = this.context;
    return settings.mayFailOver && !isLeaving && !data.isDiskFull && !isStateUnwritable;
  }

  onPrimarySteppedDown({ term, isBehind = false }: MessageOfType<'stand'>): void {
    this.steppedDownTerm = term;
    this.isPrimaryBehind = isBehind;
    if (term === this.promisedTerm) this.promisedUntilMs = 0;
  }

  /** Only a copy that holds every committed write may become primary. */
  isEligible(shard: ShardRecord): boolean {
    return isPromotable(shard, this.context.myReplicaId);
  }

  /** `shard` must be on disk, and name another node as primary. */
  step(shard: ShardRecord, nowMs: number): void {
    const { context } = this;
    if (this.failoverRequest && (this.failoverRequest.term !== shard.term || nowMs >= this.failoverRequest.untilMs))
      this.failoverRequest = undefined;
    const { failoverRequest } = this;
    if (failoverRequest && !failoverRequest.isForced && nowMs >= this.requestAtMs) {
      this.requestAtMs = nowMs + TICK_MS;
      context.send(shard.primary, { type: 'hand-over', term: shard.term });
    }
    this.wakeAtMs = failoverRequest && !failoverRequest.isForced ? this.requestAtMs : Number.POSITIVE_INFINITY;

    const hasNoPrimary = this.isPrimaryDown(shard, nowMs) || this.steppedDownTerm === shard.term;
    const isPrimaryStale = this.steppedDownTerm === shard.term && this.isPrimaryBehind;
    const isElectionNeeded = failoverRequest
      ? failoverRequest.isForced || hasNoPrimary
      : isPrimaryStale || (hasNoPrimary && context.settings.mayFailOver);
    const isCandidate = isElectionNeeded && !context.isStopping && !context.isStateUnwritable && this.isEligible(shard);
    if (!isCandidate || this.comparedTerm !== shard.term) this.comparison = this.comparisonResult = undefined;
    this.shouldStartElection = isCandidate && this.compareCopies(shard, failoverRequest !== undefined, nowMs);
    if (!this.shouldStartElection || this.election?.isSettled === false) return;
    this.isInterim = !failoverRequest && !context.settings.mayFailOver;
    this.election = context.propose((latest) =>
      latest.term === shard.term && this.shouldStartElection && this.isEligible(latest)
        ? context.buildPromotion(latest, context.myReplicaId, this.comparisonResult === 'current')
        : 'Election aborted: the term has ended, or this replica is no longer a candidate',
    );
  }

  /** Returns true if this copy should be promoted. If `isRequested` by an operator, it defers to no other candidate. */
  private compareCopies(shard: ShardRecord, isRequested: boolean, nowMs: number): boolean {
    const comparison = (this.comparison ??= new CopyComparison(this.context, nowMs));
    const result = comparison.getResult(shard, nowMs);
    this.comparedTerm = shard.term;
    this.comparisonResult = result;
    comparison.requestPositions(shard, nowMs);
    this.wakeAtMs = Math.min(this.wakeAtMs, comparison.wakeAtMs);
    if (result !== 'current' && result !== 'unconfirmed') return false;
    return isRequested || !comparison.shouldDefer(shard, nowMs);
  }

  private isPrimaryDown({ id, primary }: ShardRecord, nowMs: number): boolean {
    const { view, detector, settings, contactedBy, startedAtMs } = this.context;
    if (view.forgotten.has(primary)) return true;
    // A node that was promoted just as it left for another shard rejoins, unless it has discarded its copy.
    const isAbsent = detector.isSuspected(primary) || (view.nodes.get(primary)?.shardId ?? id) !== id;
    this.suspectedAtMs = isAbsent ? (this.suspectedAtMs ?? nowMs) : undefined;
    if (this.suspectedAtMs === undefined) return false;
    // When all nodes start together, the primary may only be starting later.
    if (!contactedBy.has(primary) && nowMs - startedAtMs < settings.nodeTimeoutMs) return false;
    // Too few nodes may be left to set FAIL, yet enough voters. A live primary would have dropped this replica by now.
    return view.nodes.get(primary)?.failed || nowMs - this.suspectedAtMs >= settings.nodeTimeoutMs;
  }
}
