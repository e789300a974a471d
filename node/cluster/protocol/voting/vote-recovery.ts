/**
 * Lets a node whose state file was rolled back vote again. It may have lost promises and accepted values, so for
 * each shard it first adopts the latest of both from a majority of the other voters, with no timeout.
 *
 * That takes two rounds. The first reads the highest ballot. The second has the others promise one far above it, so
 * that no proposer can complete a ballot with a vote that this node cast before the rollback.
 */

import type { MessageOfType } from '../messages.ts';
import type { StepEffects } from '../step.ts';
import type { Ballot, Vote } from '../stored-state.ts';
import type { NodeId, ShardId, ShardRecord } from '../topology/records.ts';
import type { ClusterView } from '../topology/view.ts';
import { compareBallots, isVoteOn, type Voter } from './voter.ts';

const RESEND_MS = 150;
/** More rounds than proposers ever use on one record. */
const FENCE_ROUNDS = 2 ** 20;

interface Attempt {
  readonly base: ShardRecord;
  ballot: Ballot;
  readonly replies: Map<NodeId, MessageOfType<'vote'>>;
  sendAtMs: number;
}

export class VoteRecovery {
  /** The shards in which no lost vote can affect a decision any more. */
  readonly recoveredShardIds: Set<ShardId>;
  /** Records on which a value was accepted: this node may have voted on their successors too, and recovers again. */
  private readonly recoveredRecords = new WeakSet<ShardRecord>();
  private readonly attempts = new Map<ShardId, Attempt>();
  private readonly view: ClusterView;
  private readonly voter: Voter;
  private seenRevision = -1;

  constructor(view: ClusterView, voter: Voter, recoveredShardIds: readonly ShardId[]) {
    this.view = view;
    this.voter = voter;
    this.recoveredShardIds = new Set(recoveredShardIds);
  }

  get wakeAtMs(): number {
    return Math.min(...this.attempts.values().map(({ sendAtMs }) => sendAtMs));
  }

  /** The voters that have not replied yet. */
  get awaitedVoters(): NodeId[] {
    const awaitedVoterIds = [...this.attempts.values()].flatMap(({ base, replies }) =>
      this.getOtherVoters(base).filter((id) => !replies.has(id)),
    );
    return [...new Set(awaitedVoterIds)];
  }

  mayVoteOn(shard: ShardRecord): boolean {
    return this.recoveredShardIds.has(shard.id) || this.recoveredRecords.has(shard);
  }

  step(nowMs: number, output: StepEffects): void {
    if (this.seenRevision !== this.view.revision) this.updateAttempts(nowMs);
    for (const attempt of this.attempts.values()) {
      if (nowMs < attempt.sendAtMs) continue;
      const { base, ballot, replies } = attempt;
      attempt.sendAtMs = nowMs + RESEND_MS;
      if (base.voters.length === 1) this.finish(attempt, output);
      for (const to of this.getOtherVoters(base)) {
        if (!replies.has(to))
          output.send.push({ route: 'node', to, message: { type: 'ballot', base, ballot, isRecovery: true } });
      }
    }
  }

  onVote(from: NodeId, reply: MessageOfType<'vote'>, output: StepEffects): void {
    const attempt = this.attempts.get(reply.vote.shardId);
    if (!attempt || attempt.base !== this.view.shards.get(attempt.base.id)) return;
    const { base, ballot, replies } = attempt;
    const otherVoterIds = this.getOtherVoters(base);
    if (!otherVoterIds.includes(from) || !isVoteOn(reply.vote, base) || compareBallots(reply.vote.promised, ballot) < 0)
      return;
    replies.set(from, reply);
    const trustedCount = [...replies.values()].filter(({ isRecovering }) => !isRecovering).length;
    // If too many were rolled back, as after restoring every node, the replies of all voters are the best evidence
    // left.
    if (trustedCount * 2 <= otherVoterIds.length && replies.size < otherVoterIds.length) return;
    if (ballot.round > 0) return this.finish(attempt, output);
    const highestRound = Math.max(...replies.values().map(({ vote }) => vote.promised.round));
    attempt.ballot = { ...ballot, round: highestRound + FENCE_ROUNDS };
    attempt.sendAtMs = 0;
    replies.clear();
  }

  private getOtherVoters({ voters }: ShardRecord): NodeId[] {
    return voters.filter((id) => id !== this.view.myId);
  }

  private updateAttempts(nowMs: number): void {
    const { view, attempts } = this;
    this.seenRevision = view.revision;
    for (const base of view.shards.values()) {
      if (attempts.get(base.id)?.base === base) continue;
      attempts.delete(base.id);
      if (!base.voters.includes(view.myId) || this.mayVoteOn(base)) continue;
      attempts.set(base.id, { base, ballot: { round: 0, proposer: view.myId }, replies: new Map(), sendAtMs: nowMs });
    }
  }

  private finish({ base, replies }: Attempt, output: StepEffects): void {
    const votes: Vote[] = [...replies.values()].map(({ vote }) => vote);
    this.voter.adoptVotes(base.id, votes);
    if (this.voter.votes.get(base.id)?.accepted) this.recoveredRecords.add(base);
    else this.recoveredShardIds.add(base.id);
    this.attempts.delete(base.id);
    output.persist = 'first';
  }
}
