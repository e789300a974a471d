/** Handles the requests to this node as a voter, unless a granted lease or a rollback forbids that. */

import type { MessageOfType } from '../messages.ts';
import type { StepEffects } from '../step.ts';
import type { StoredState } from '../stored-state.ts';
import type { ShardRecord } from '../topology/records.ts';
import type { ClusterView } from '../topology/view.ts';
import { VoteRecovery } from './vote-recovery.ts';
import { Voter } from './voter.ts';
import { VoterLeases } from './voter-leases.ts';

type StoredVotes = Pick<StoredState, 'votes' | 'recoveredShardIds'>;

/** In each method, `shard` is the newest known record of its shard, and lists this node as a voter. */
export class Acceptor {
  readonly voter: Voter;
  /** Set permanently once the state file is found to have been rolled back. */
  recovery: VoteRecovery | undefined;
  private readonly view: ClusterView;
  private readonly leases: VoterLeases;

  /** Until `inheritedUntilMs`, a lease that an earlier process granted may be valid. */
  constructor(view: ClusterView, { votes, recoveredShardIds }: StoredVotes, inheritedUntilMs: number) {
    this.view = view;
    this.voter = new Voter(votes);
    this.leases = new VoterLeases(inheritedUntilMs);
    if (recoveredShardIds) this.recovery = new VoteRecovery(view, this.voter, recoveredShardIds);
  }

  toStored(): StoredVotes {
    const { voter, recovery } = this;
    return { votes: [...voter.votes.values()], recoveredShardIds: recovery && [...recovery.recoveredShardIds] };
  }

  onRolledBack(): void {
    this.recovery = new VoteRecovery(this.view, this.voter, []);
  }

  castVote(
    shard: ShardRecord,
    ballot: MessageOfType<'ballot'>,
    nowMs: number,
    output: StepEffects,
  ): MessageOfType<'vote'> | undefined {
    if (!this.leases.checkProposal(shard, ballot.value, nowMs)) return undefined;
    const isRecovering = this.isRecovering(shard);
    if (isRecovering && !ballot.isRecovery) return undefined;
    const { vote, isNew } = this.voter.handleBallot(ballot);
    if (isNew) output.persist = 'first';
    return { type: 'vote', vote, ...(isRecovering && { isRecovering }) };
  }

  grantLease(shard: ShardRecord, askedAtMs: number, nowMs: number): MessageOfType<'voter-lease-grant'> | undefined {
    if (this.isRecovering(shard) || !this.leases.grant(shard, this.voter.votes.get(shard.id), nowMs)) return undefined;
    return { type: 'voter-lease-grant', term: shard.term, askedAtMs };
  }

  isRecovering(shard: ShardRecord): boolean {
    return this.recovery?.mayVoteOn(shard) === false;
  }
}
