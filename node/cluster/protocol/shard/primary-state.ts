/**
 * State of the primary for one term: the replicas required for commit, the read lease, and the conditions for stepping
 * down.
 *
 * A replica is required from before its addition is proposed until its removal is decided. So every copy that any
 * record of this term may list as in sync holds every committed write, and has granted the lease.
 */

import assert from 'node:assert';
import { getLogPosition, SHARD_TAG_LENGTH } from '../../../log/terms.ts';
import type { ReplicaStatus, WriteState } from '../../../replication/control.ts';
import { MAX_BUSY_MS } from '../failure-detector.ts';
import type { MessageOfType } from '../messages.ts';
import type { Proposal, ShardChange, ShardFields } from '../shard-changes.ts';
import type { Handover, PrimaryStatus, StepDown } from '../shard-status.ts';
import { HANDOVER_TIMEOUT_MS, LEASE_MS, POLL_MS, TICK_MS } from '../timing.ts';
import {
  hasInSyncCopy,
  isInSync,
  isPromotable,
  isSameReplica,
  type NodeId,
  type ReplicaId,
  type ShardRecord,
} from '../topology/records.ts';
import { chooseVoters } from '../voting/choose-voters.ts';
import { buildCopyFields, getCommitFloor, mayCommit } from './commit-floor.ts';
import type { ShardContext } from './context.ts';
import { MajorityLease } from './majority-lease.ts';

/** A replica that delays commits for this long is removed from the in-sync set. */
const MAX_LAG_MS = 1000;
/** How long a failed voter is kept, in node timeouts: long enough that a restart changes no voters. */
const VOTER_GRACE_TIMEOUTS = 5;
/** While too few copies are in sync, writes wait this long for one to join, and are then rejected. */
const MAX_WRITE_PAUSE_MS = 2000;
/** A smaller difference between two clocks may be a measurement error. */
const MIN_CLOCK_SKEW_MS = 20;

interface ReplicaProgress {
  leaseUntilMs: number;
  acceptsFailover: boolean;
  ackPendingSinceMs: number | undefined;
  /** Counted in ticks, so that a stall of this node does not count against the replica. */
  stalledMs: number;
  /** The time deducted from `stalledMs` while the replica was making progress on one large write. */
  replicatingMs: number;
  clockSkewMs: number | undefined;
  /** The round trip time of the lease request that measured `clockSkewMs`. */
  roundTripMs: number;
  isClockSet: boolean;
}

/** A replica that is required for commit, but is not yet in the record's in-sync set. */
interface JoiningReplica {
  readonly copy: ReplicaId;
  /** No write past this offset was committed without the replica. */
  readonly fromOffset: number;
  proposal: Proposal | undefined;
}

export class PrimaryState {
  readonly term: string;
  stepDown: StepDown | undefined;
  wakeAtMs = 0;

  private readonly context: ShardContext;
  private readonly termStart: PrimaryStatus['termStart'];
  private writeState: WriteState = 'open';
  /** The replicas that are in sync, or whose addition may yet be decided. The array is replaced when they change. */
  private requiredReplicas: readonly ReplicaId[] = [];
  private leaseUntilMs = Number.POSITIVE_INFINITY;
  private handover: Handover | undefined;
  private readonly progressByReplica = new Map<NodeId, ReplicaProgress>();
  private readonly votersFailedAtMs = new Map<NodeId, number>();
  private readonly majorityLease: MajorityLease;
  private readonly isInterim: boolean;
  private lastOpenAtMs: number | undefined;
  private joiningReplicas: JoiningReplica[] = [];
  private replicas: NodeId[] = [];
  private voters: NodeId[] = [];
  private reconciliation: Proposal | undefined;
  private seenRevision = -1;
  /** Suspicions are not in any record, so the end of one must be polled for. */
  private hasSuspectedCandidate = false;
  private tickAtMs = 0;
  private diskOffset = 0;
  private transferredBytes = 0;
  private diskStalledMs = 0;
  /** The time since a voter last sent a `busy` message. Counted in ticks. */
  private sinceVoterBusyMs = Number.POSITIVE_INFINITY;

  /** If `isInterim`, the primary fails over as soon as a replica can take over. */
  constructor(context: ShardContext, shard: ShardRecord, isVerified: boolean, isInterim: boolean) {
    assert(isPromotable(shard, context.myReplicaId), 'only a promotable copy may serve as primary');
    const { id, generation, version } = shard;
    this.context = context;
    this.term = shard.term;
    this.termStart = { shardTag: id.slice(0, SHARD_TAG_LENGTH), generation, version, isVerified };
    this.isInterim = isInterim;
    this.majorityLease = new MajorityLease(context);
  }

  getStatus(): PrimaryStatus {
    const { term, termStart, writeState, requiredReplicas, leaseUntilMs, handover } = this;
    const hasFailoverTarget = this.replicas.some(
      (id) => this.progressByReplica.get(id)?.acceptsFailover && this.isResponsiveReplica(id),
    );
    return { term, termStart, writeState, requiredReplicas, leaseUntilMs, handover, hasFailoverTarget };
  }

  onGrant(
    from: NodeId,
    { askedAtMs, isWilling, hostTimeMs, isClockSet = true, isReplicating }: MessageOfType<'lease-grant'>,
    nowMs: number,
  ): void {
    const progress = this.progressByReplica.get(from);
    if (!progress) return;
    progress.leaseUntilMs = Math.max(progress.leaseUntilMs, askedAtMs + LEASE_MS);
    if (isReplicating) this.extendLagTimeout(progress, nowMs);
    progress.acceptsFailover = isWilling;
    progress.isClockSet ||= isClockSet;
    const roundTripMs = nowMs - askedAtMs;
    if (hostTimeMs === undefined || roundTripMs > Math.min(LEASE_MS, Math.max(TICK_MS, progress.roundTripMs))) return;
    // The replica read its clock earlier, so this underestimates the skew by the grant's transit time.
    const skewMs = hostTimeMs - this.context.data.clock.readMs();
    const isFirstMeasurement = progress.clockSkewMs === undefined;
    progress.roundTripMs = roundTripMs;
    progress.clockSkewMs = skewMs < MIN_CLOCK_SKEW_MS ? 0 : skewMs;
    if (isFirstMeasurement) this.requestLease(from, nowMs);
  }

  onVoterGrant(from: NodeId, { askedAtMs }: MessageOfType<'voter-lease-grant'>): void {
    this.majorityLease.onGrant(from, askedAtMs);
  }

  /** A replica that is busy with a client's read gets no extension: writes need not wait for that. */
  onBusy(from: NodeId, { isReplicating }: MessageOfType<'busy'>, nowMs: number): void {
    const progress = this.progressByReplica.get(from);
    if (progress && isReplicating) this.extendLagTimeout(progress, nowMs);
    if (this.context.view.myShard.voters.includes(from)) this.sinceVoterBusyMs = 0;
  }

  /** Starts a planned failover to replica `to`, if it is in sync. */
  startHandover(to: NodeId, nowMs: number): void {
    if (hasInSyncCopy(this.context.view.myShard, to)) {
      this.handover ??= { to, untilMs: nowMs + HANDOVER_TIMEOUT_MS };
    }
  }

  step(shard: ShardRecord, nowMs: number): void {
    assert(shard.term === this.term && !this.stepDown, 'a primary must not act after its term has ended');
    const { view, data } = this.context;
    const links = data.replicas;
    const isTick = nowMs >= this.tickAtMs;
    const hasUnhealthyCandidate = this.votersFailedAtMs.size > 0 || this.hasSuspectedCandidate;
    if (this.seenRevision !== view.revision || (isTick && hasUnhealthyCandidate)) this.computeMembership(shard, nowMs);
    if (isTick) this.tick(links, nowMs);

    this.admitReplicas(shard, links, nowMs);
    if (this.reconciliation?.isSettled !== false && this.needsReconciliation(shard))
      this.reconciliation = this.propose((latest) => this.reconcileMembership(latest));
    this.majorityLease.step(shard, isTick, nowMs);
    this.updateRequiredReplicas(shard);
    this.updateWriteState(shard, nowMs);

    const successor = this.shouldHandOver(shard) ? this.chooseSuccessor(shard) : undefined;
    if (successor) this.startHandover(successor, nowMs);
    this.checkStepDown(shard, links, nowMs);

    const isPolling = this.handover !== undefined || this.joiningReplicas.some(({ proposal }) => !proposal);
    if (isPolling) this.wakeAtMs = Math.min(this.tickAtMs, nowMs + POLL_MS);
    else
      this.wakeAtMs =
        this.progressByReplica.size > 0 || this.writeState === 'paused' || shard.eligible.length > 0
          ? this.tickAtMs
          : Number.POSITIVE_INFINITY;
  }

  /** Computes the replicas and voters that the shard's record should list, from the node records. */
  private computeMembership(shard: ShardRecord, nowMs: number): void {
    const { view, settings } = this.context;
    const { progressByReplica, votersFailedAtMs } = this;
    this.seenRevision = view.revision;
    const members = view.listMembers(shard.id).filter(({ id, standing }) => id !== view.myId && standing === 'member');
    this.replicas = members.map(({ id }) => id).sort();
    for (const id of this.replicas) {
      if (progressByReplica.has(id)) continue;
      progressByReplica.set(id, {
        leaseUntilMs: 0,
        acceptsFailover: false,
        ackPendingSinceMs: undefined,
        stalledMs: 0,
        replicatingMs: 0,
        clockSkewMs: undefined,
        roundTripMs: Number.POSITIVE_INFINITY,
        isClockSet: false,
      });
      this.requestLease(id, nowMs);
    }

    const failedVoterIds = shard.voters.filter((id) => view.nodes.get(id)?.failed);
    for (const id of votersFailedAtMs.keys()) if (!failedVoterIds.includes(id)) votersFailedAtMs.delete(id);
    for (const id of failedVoterIds) if (!votersFailedAtMs.has(id)) votersFailedAtMs.set(id, nowMs);
    const isLongFailed = (id: NodeId) =>
      nowMs - (votersFailedAtMs.get(id) ?? nowMs) > VOTER_GRACE_TIMEOUTS * settings.nodeTimeoutMs;
    this.hasSuspectedCandidate = false;
    const checkSuspected = (id: NodeId) => {
      const isSuspected = this.context.detector.isSuspected(id);
      this.hasSuspectedCandidate ||= isSuspected;
      return isSuspected;
    };
    this.voters = chooseVoters(view, shard, this.replicas, isLongFailed, checkSuspected);
  }

  private extendLagTimeout(progress: ReplicaProgress, nowMs: number): void {
    if (progress.replicatingMs >= MAX_BUSY_MS) return;
    progress.replicatingMs += progress.stalledMs;
    progress.stalledMs = 0;
    // Writes are paused until this replica has caught up.
    if (this.writeState === 'paused') this.lastOpenAtMs = nowMs;
  }

  private tick(links: readonly ReplicaStatus[], nowMs: number): void {
    this.tickAtMs = nowMs + TICK_MS;
    this.sinceVoterBusyMs += TICK_MS;
    for (const [id, progress] of this.progressByReplica) {
      if (!this.replicas.includes(id) && !this.requiredReplicas.some(({ nodeId }) => nodeId === id)) {
        this.progressByReplica.delete(id);
        continue;
      }
      const copy = this.requiredReplicas.find(({ nodeId }) => nodeId === id);
      const link = links.find((other) => (copy ? isSameReplica(other, copy) : other.nodeId === id));
      const isAckOverdue =
        link?.ackPendingSinceMs !== undefined && link.ackPendingSinceMs === progress.ackPendingSinceMs;
      const isStalled = link?.state !== 'online' || isAckOverdue || progress.leaseUntilMs <= nowMs;
      progress.stalledMs = isStalled ? progress.stalledMs + TICK_MS : 0;
      if (!isStalled) progress.replicatingMs = 0;
      progress.ackPendingSinceMs = link?.ackPendingSinceMs;
      this.requestLease(id, nowMs);
    }

    const { diskOffset, offset, transferredBytes } = this.context.data;
    const isDiskIdle = diskOffset === this.diskOffset && transferredBytes === this.transferredBytes;
    this.diskStalledMs = diskOffset < offset && isDiskIdle ? this.diskStalledMs + TICK_MS : 0;
    this.transferredBytes = transferredBytes;
    this.diskOffset = diskOffset;
  }

  private requestLease(id: NodeId, nowMs: number): void {
    const { terms, committedOffset } = this.context.data;
    const committed = getLogPosition(terms, committedOffset);
    const clockSkewMs = this.progressByReplica.get(id)?.clockSkewMs;
    this.context.send(id, { type: 'lease-ask', term: this.term, askedAtMs: nowMs, committed, clockSkewMs });
  }

  private admitReplicas(shard: ShardRecord, links: readonly ReplicaStatus[], nowMs: number): void {
    if (this.joiningReplicas.length > 0) {
      this.joiningReplicas = this.joiningReplicas.filter(({ copy, proposal }) =>
        proposal ? !proposal.isSettled : this.isKeepingUp(copy),
      );
    }
    for (const link of links) {
      const { nodeId, incarnation, ackedOffset, ackPendingSinceMs } = link;
      const progress = this.progressByReplica.get(nodeId);
      if (!progress || link.state !== 'online' || hasInSyncCopy(shard, nodeId)) continue;

      const joining = this.joiningReplicas.find(({ copy }) => copy.nodeId === nodeId);
      if (joining) {
        const isReady = isSameReplica(joining.copy, link) && ackedOffset >= joining.fromOffset && progress.isClockSet;
        if (joining.proposal || !isReady) continue;
        joining.proposal = this.propose((latest) => this.buildAdmission(latest, joining.copy));
      } else if (
        progress.leaseUntilMs > nowMs &&
        nowMs - (ackPendingSinceMs ?? nowMs) < TICK_MS &&
        this.isResponsiveReplica(nodeId)
      ) {
        progress.stalledMs = 0;
        this.joiningReplicas.push({
          copy: { nodeId, incarnation },
          fromOffset: this.context.data.offset,
          proposal: undefined,
        });
      }
    }
  }

  private buildAdmission(shard: ShardRecord, copy: ReplicaId): ShardFields | string {
    if (isInSync(shard, copy)) return {};
    assert(
      this.joiningReplicas.some((joining) => joining.copy === copy),
      'a replica must be required for commit before it is proposed as in sync',
    );
    if (!this.isKeepingUp(copy)) return 'The replica has fallen behind';
    // An in-sync copy must be in `replicas` too, or a primary that lost its data would not poll it.
    const replicas = [...new Set([...shard.replicas, copy.nodeId])].sort();
    return { replicas, ...buildCopyFields(this.context, shard, [...shard.inSync, copy], [shard.primary, ...replicas]) };
  }

  private isResponsiveReplica(id: NodeId): boolean {
    return this.replicas.includes(id) && !this.context.detector.isSuspected(id);
  }

  private isKeepingUp({ nodeId }: ReplicaId): boolean {
    if (nodeId === this.context.view.myId) return true;
    return (
      this.isResponsiveReplica(nodeId) && (this.progressByReplica.get(nodeId)?.stalledMs ?? MAX_LAG_MS) < MAX_LAG_MS
    );
  }

  private needsReconciliation(shard: ShardRecord): boolean {
    const isDifferent = <Item>(items: Item[], otherItems: Item[]) =>
      items.length !== otherItems.length || items.some((item, index) => item !== otherItems[index]);
    const { replicas, voters, inSync, eligible, minCopies } = this.reconcileMembership(shard);
    return (
      isDifferent(replicas, shard.replicas) ||
      isDifferent(voters, shard.voters) ||
      isDifferent(inSync, shard.inSync) ||
      isDifferent(eligible, shard.eligible) ||
      minCopies !== shard.minCopies
    );
  }

  private reconcileMembership(
    shard: ShardRecord,
  ): Pick<ShardRecord, 'replicas' | 'voters' | 'inSync' | 'eligible' | 'minCopies'> {
    const { replicas } = this;
    const inSync = shard.inSync.filter((copy) => this.isKeepingUp(copy));
    const copyFields = buildCopyFields(this.context, shard, inSync, [shard.primary, ...replicas]);
    // Only the current voters have granted the lease, so no others may get to promote an eligible copy.
    const keepsVoters = shard.eligible.length > 0 && copyFields.eligible.length > 0;
    return { replicas, voters: keepsVoters ? shard.voters : this.voters, ...copyFields };
  }

  private updateWriteState(shard: ShardRecord, nowMs: number): void {
    const isOpen = mayCommit(this.context, shard);
    assert(
      !isOpen || this.countAcknowledgingCopies(shard) >= getCommitFloor(this.context, shard),
      'a commit must wait for at least as many copies as the commit floor',
    );
    if (isOpen || this.writeState === 'open') this.lastOpenAtMs = nowMs;
    this.writeState = isOpen
      ? 'open'
      : nowMs - (this.lastOpenAtMs ?? nowMs) < MAX_WRITE_PAUSE_MS
        ? 'paused'
        : 'refused';
  }

  private countAcknowledgingCopies({ inSync, primary }: ShardRecord): number {
    const isRequired = (copy: ReplicaId) => this.requiredReplicas.some((other) => isSameReplica(other, copy));
    return inSync.filter((copy) => copy.nodeId === primary || isRequired(copy)).length;
  }

  private shouldHandOver({ voters }: ShardRecord): boolean {
    const { isLeaving, isStateUnwritable, data } = this.context;
    // A sole voter that cannot store its vote would leave the shard without a primary.
    if (isStateUnwritable) return voters.length > 1;
    return isLeaving || this.isInterim || data.isDiskFull;
  }

  private propose(change: ShardChange): Proposal {
    return this.context.propose((shard) =>
      shard.term === this.term && !this.stepDown ? change(shard) : 'The term has ended',
    );
  }

  private updateRequiredReplicas(shard: ShardRecord): void {
    const requiredReplicas = shard.inSync.filter(({ nodeId }) => nodeId !== shard.primary);
    for (const { copy } of this.joiningReplicas) if (!isInSync(shard, copy)) requiredReplicas.push(copy);
    if (
      requiredReplicas.length !== this.requiredReplicas.length ||
      requiredReplicas.some((copy, index) => !isSameReplica(copy, this.requiredReplicas[index]))
    ) {
      this.requiredReplicas = requiredReplicas;
    }
    this.leaseUntilMs = Number.POSITIVE_INFINITY;
    if (!this.context.settings.waitsForReplicas) return;
    this.leaseUntilMs = this.majorityLease.getUntilMs(shard);
    for (const { nodeId } of requiredReplicas) {
      this.leaseUntilMs = Math.min(this.leaseUntilMs, this.progressByReplica.get(nodeId)?.leaseUntilMs ?? 0);
    }
  }

  private chooseSuccessor(shard: ShardRecord): NodeId | undefined {
    const isSuitable = (copy: ReplicaId) =>
      this.progressByReplica.get(copy.nodeId)?.acceptsFailover && this.isKeepingUp(copy);
    return shard.inSync.find(isSuitable)?.nodeId;
  }

  private checkStepDown(shard: ShardRecord, links: readonly ReplicaStatus[], nowMs: number): void {
    const { data, settings } = this.context;
    const timeoutMs = Math.max(settings.nodeTimeoutMs, 2 * MAX_LAG_MS);
    const successor = this.diskStalledMs >= timeoutMs ? this.chooseSuccessor(shard) : undefined;
    // A busy voter is reachable, and will reply.
    const hasTimedOut = (waitedMs: number) => Math.min(waitedMs, this.sinceVoterBusyMs) >= timeoutMs;
    if (successor) this.stepDown = { successor, reason: 'disk-stalled' };
    // Stepping down lets the clients look for another primary instead of waiting here.
    else if (
      this.requiredReplicas.some(({ nodeId }) => hasTimedOut(this.progressByReplica.get(nodeId)?.stalledMs ?? 0))
    ) {
      this.stepDown = { successor, reason: 'partitioned' };
    } else if (hasTimedOut(this.majorityLease.expiredMs)) {
      this.stepDown = { successor, reason: 'no-voter-lease' };
    }

    const { handover } = this;
    if (!handover) return;
    const hasAckedAllWrites = (copy: ReplicaId) =>
      links.some((link) => isSameReplica(link, copy) && link.ackedOffset >= data.offset);
    const isQuiescent = data.diskOffset >= data.offset && !data.executor.isDeferring;
    if (nowMs >= handover.untilMs || !hasInSyncCopy(shard, handover.to)) {
      this.handover = undefined;
    } else if (this.requiredReplicas.every(hasAckedAllWrites) && isQuiescent && nowMs < this.leaseUntilMs) {
      this.stepDown = {
        successor: handover.to,
        reason: data.isDiskFull ? 'disk-full' : 'planned-failover',
      };
    }
  }
}
