/** A node's votes on the next records of shards: the acceptor of single-decree Paxos. */

import assert from 'node:assert';
import type { MessageOfType } from '../messages.ts';
import type { Ballot, Vote } from '../stored-state.ts';
import type { ShardId, ShardRecord } from '../topology/records.ts';

export function compareBallots(one: Ballot, other: Ballot): number {
  if (one.round !== other.round) return one.round - other.round;
  return one.proposer === other.proposer ? 0 : one.proposer < other.proposer ? -1 : 1;
}

export function isVoteOn(vote: Vote, base: ShardRecord): boolean {
  return vote.baseVersion === base.version && vote.baseStamp === base.stamp;
}

export class Voter {
  /**
   * This node's vote on the newest known record of each shard. A request about an older record gets the newest in
   * reply.
   */
  readonly votes: Map<ShardId, Vote>;

  constructor(storedVotes: readonly Vote[]) {
    this.votes = new Map(storedVotes.map((vote) => [vote.shardId, vote]));
  }

  /** If `isNew`, the vote must be stored before it is sent. */
  handleBallot({ base, ballot, value }: MessageOfType<'ballot'>): { vote: Vote; isNew: boolean } {
    const previous = this.votes.get(base.id);
    if (previous) {
      const order = compareBallots(ballot, previous.promised);
      const hasAccepted = previous.accepted !== undefined && compareBallots(ballot, previous.accepted.ballot) === 0;
      if (order < 0 || (order === 0 && (!value || hasAccepted))) return { vote: previous, isNew: false };
    }
    const vote: Vote = {
      shardId: base.id,
      baseVersion: base.version,
      baseStamp: base.stamp,
      promised: ballot,
      accepted: value ? { ballot, value } : previous?.accepted,
    };
    this.setVote(vote);
    return { vote, isNew: true };
  }

  /** Takes the highest promise and the latest accepted value among `votes` and this node's own. All are on one record. */
  adoptVotes(shardId: ShardId, votes: readonly Vote[]): void {
    for (const vote of votes) {
      const ownVote = this.votes.get(shardId) ?? vote;
      const promised = compareBallots(vote.promised, ownVote.promised) > 0 ? vote.promised : ownVote.promised;
      const isLater =
        vote.accepted && (!ownVote.accepted || compareBallots(vote.accepted.ballot, ownVote.accepted.ballot) > 0);
      this.setVote({ ...ownVote, promised, accepted: isLater ? vote.accepted : ownVote.accepted });
    }
  }

  /** Call this when a newer record of the shard is known, which makes the vote obsolete. */
  discardVote(shardId: ShardId): void {
    this.votes.delete(shardId);
  }

  private setVote(vote: Vote): void {
    const previous = this.votes.get(vote.shardId);
    assert(!previous || compareBallots(vote.promised, previous.promised) >= 0, 'a promise must never decrease');
    assert(!previous?.accepted || vote.accepted, 'an accepted value must be kept until the next record is known');
    this.votes.set(vote.shardId, vote);
  }
}
