/**
 * Determines a node's role in its shard: primary, unconfirmed primary, replica, or none.
 *
 * The node drops a role as soon as it learns of a new term, and takes a role only once that term's record is on its
 * disk. So after a restart it never returns to a former primary, or to a term that it has served.
 */
import assert from 'node:assert';
import { getLogPosition } from '../../../log/terms.ts';
import type { Message } from '../messages.ts';
import { POLL_MS, PROMISE_MS } from '../timing.ts';
import {
  hasPromotableCopy,
  holdsData,
  isInSync,
  isPromotable,
  type NodeId,
  type ShardId,
  type ShardRecord,
  supersedes,
} from '../topology/records.ts';
import type { ShardContext } from './context.ts';
import { PrimaryState } from './primary-state.ts';
import { ReplicaState } from './replica-state.ts';
import { UnconfirmedPrimaryState } from './unconfirmed-primary-state.ts';

export class ShardRole {
  /** At most one of these three is set. */
  primaryState: PrimaryState | undefined;
  unconfirmedState: UnconfirmedPrimaryState | undefined;
  followedPrimaryId: NodeId | undefined;

  readonly replicaState: ReplicaState;
  /** The shard whose data this node holds. Undefined while the node changes shards. */
  homeShardId: ShardId | undefined;
  /** The record of this node's shard in the state file. */
  storedShard: ShardRecord | undefined;
  wakeAtMs = Number.POSITIVE_INFINITY;

  /**
   * The terms that this process has proposed for itself and not served yet, each with whether its copy was verified.
   * An earlier process may have served any other, even one that a rolled-back state file does not show.
   */
  readonly proposedTerms = new Map<string, boolean>();

  private readonly context: ShardContext;
  private renewedForShardId: ShardId | undefined;
  /** The record under which this process last became primary. */
  private lastServedShard: ShardRecord | undefined;

  constructor(context: ShardContext, homeShardId: ShardId | undefined, isRestart: boolean) {
    const shard = context.view.myShard;
    this.context = context;
    this.homeShardId = homeShardId;
    if (!isRestart) this.proposedTerms.set(shard.term, true);
    // The previous process may have granted a lease just before it ended.
    const isAlone = context.view.isPrimary && shard.replicas.length === 0 && homeShardId === shard.id;
    this.replicaState = new ReplicaState(context, isRestart && !isAlone ? context.startedAtMs + PROMISE_MS : 0);
  }

  /** The shard that this node has left, while that shard still depends on this node's copy. */
  get formerShard(): ShardRecord | undefined {
    const { view, myReplicaId } = this.context;
    if (this.homeShardId === undefined || this.homeShardId === view.myself.shardId) return undefined;
    const homeShard = view.shards.get(this.homeShardId);
    return homeShard &&
      holdsData(homeShard) &&
      isPromotable(homeShard, myReplicaId) &&
      view.nodes.has(homeShard.primary)
      ? homeShard
      : undefined;
  }

  receive(from: NodeId, message: Extract<Message, { term: string }>, nowMs: number): void {
    const shard = this.context.view.myShard;
    const { term } = message;
    if (message.type === 'poll') return this.reportPosition(from, term);
    if (term !== shard.term) return;
    if (message.type === 'lease-grant') this.primaryState?.onGrant(from, message, nowMs);
    else if (message.type === 'voter-lease-grant') this.primaryState?.onVoterGrant(from, message);
    else if (message.type === 'hand-over') this.primaryState?.startHandover(from, nowMs);
    else if (message.type === 'loading') this.onPeerLoading(from, shard, nowMs);
    else if (message.type === 'holding')
      (this.unconfirmedState ?? this.replicaState).comparison?.onReport(from, message, shard);
    else if (from !== this.followedPrimaryId || term !== this.storedShard?.term) return;
    else if (message.type === 'lease-ask') this.replicaState.grantLease(from, message, nowMs);
    else this.replicaState.onPrimarySteppedDown(message);
  }

  step(nowMs: number): void {
    const { context, replicaState } = this;
    const { myShard: shard, myself } = context.view;
    const isSettled = myself.standing !== 'forgotten' && this.updateHomeShard(shard);
    const mayAct = isSettled && shard.term === this.storedShard?.term;
    const isPrimary = mayAct && shard.primary === myself.id;
    if (!isPrimary || this.primaryState?.term !== shard.term) this.primaryState = undefined;
    if (!isPrimary || this.unconfirmedState?.term !== shard.term) this.unconfirmedState = undefined;
    this.followedPrimaryId = mayAct && !isPrimary ? shard.primary : undefined;
    this.wakeAtMs = Number.POSITIVE_INFINITY;
    if (!mayAct) return;

    if (this.followedPrimaryId) {
      if (shard !== this.storedShard) return;
      replicaState.step(shard, nowMs);
      this.wakeAtMs = replicaState.wakeAtMs;
    } else if (nowMs < replicaState.promisedUntilMs) this.wakeAtMs = replicaState.promisedUntilMs;
    // Writes that the node received as a replica must be durable here before any client reads them.
    else if (this.proposedTerms.has(shard.term) && context.data.diskOffset < context.data.offset)
      this.wakeAtMs = nowMs + POLL_MS;
    else this.stepAsPrimary(shard, nowMs);
  }

  private stepAsPrimary(shard: ShardRecord, nowMs: number): void {
    const { context } = this;
    const isVerified = this.proposedTerms.get(shard.term);
    if (isVerified !== undefined && this.replicaState.isEligible(shard)) this.beginTerm(shard, isVerified, nowMs);
    this.proposedTerms.delete(shard.term);

    const { primaryState } = this;
    primaryState?.step(shard, nowMs);
    if (primaryState && !primaryState.stepDown) {
      this.wakeAtMs = primaryState.wakeAtMs;
      return;
    }
    this.primaryState = undefined;
    this.unconfirmedState ??= new UnconfirmedPrimaryState(context, shard.term, primaryState?.stepDown, nowMs);
    this.unconfirmedState.step(shard, nowMs);
    this.wakeAtMs = this.unconfirmedState.wakeAtMs;
  }

  private beginTerm(shard: ShardRecord, isVerified: boolean, nowMs: number): void {
    const { context, replicaState, lastServedShard } = this;
    assert(!this.primaryState && !this.unconfirmedState, 'a term must be served at most once');
    assert(lastServedShard?.id !== shard.id || supersedes(shard, lastServedShard), 'terms must be served in order');
    assert(nowMs >= replicaState.promisedUntilMs, 'a lease that this node granted must expire before it serves');
    this.lastServedShard = shard;
    this.primaryState = new PrimaryState(context, shard, isVerified, replicaState.isInterim);
    replicaState.isInterim = false;
    context.verification.onServing();
  }

  /** Restarts the comparison timeout: a promotable copy is awaited for as long as it takes to load. */
  private onPeerLoading(id: NodeId, shard: ShardRecord, nowMs: number): void {
    if (hasPromotableCopy(shard, id)) this.context.verification.waitingSinceMs = nowMs;
  }

  /** The requester stores the position, so it is reported only once it is on disk. */
  private reportPosition(to: NodeId, term: string): void {
    const { data, verification } = this.context;
    const { incarnation, offset, terms } = data;
    const holdsOtherShard = this.formerShard && term === this.context.view.myShard.term;
    if (holdsOtherShard || data.diskOffset < offset) return;
    this.context.send(to, {
      type: 'holding',
      term,
      incarnation,
      offset,
      logTerm: terms.at(-1),
      committed: getLogPosition(terms, data.committedOffset),
      isVerified: verification.isVerified,
      isWilling: this.replicaState.acceptsFailover && this.followedPrimaryId !== undefined,
    });
  }

  /** Moves `homeShardId` towards `shard`. Returns false while the former shard still depends on this node's data. */
  private updateHomeShard(shard: ShardRecord): boolean {
    const { context } = this;
    if (this.homeShardId === shard.id) return true;
    if (this.formerShard) return false;
    if (this.homeShardId !== undefined || this.renewedForShardId !== shard.id) {
      // An undecided vote in any former shard of this node may still list the old incarnation as in sync.
      context.data.renewIncarnation();
      this.renewedForShardId = shard.id;
    }
    this.homeShardId = isInSync(shard, context.myReplicaId) ? shard.id : undefined;
    return true;
  }
}
