/**
 * The proposer of single-decree Paxos. It gets changes to one shard's record decided, one at a time.
 *
 * Record n+1 is chosen by a majority of the voters that record n lists. Once a change has been sent to them it cannot
 * be withdrawn, since any later proposer may find it and complete it. So it stays pending, without a timeout, until
 * record n+1 is known.
 */
import assert from 'node:assert';
import { isDeepStrictEqual } from 'node:util';
import type { Proposal, ShardChange } from '../shard-changes.ts';
import type { StepEffects } from '../step.ts';
import type { Ballot, Vote } from '../stored-state.ts';
import { createNonce, type NodeId, type Random, type ShardRecord } from '../topology/records.ts';
import { compareBallots, isVoteOn } from './voter.ts';

const RESEND_MS = 150;
/** A preempted proposer waits a random time up to this, doubled each time, so that dueling proposers finish. */
const FIRST_BACKOFF_MS = 60;
const MAX_BACKOFF_MS = 1000;

interface QueuedProposal extends Proposal {
  readonly change: ShardChange;
  isSettled: boolean;
  rejectionReason: string | undefined;
}

interface Attempt {
  readonly ballot: Ballot;
  /** Set in the accept phase. */
  value: ShardRecord | undefined;
  readonly agreedVoterIds: Set<NodeId>;
  latestAccepted: Vote['accepted'];
}

export class Proposer {
  private readonly name: string;
  private readonly random: Random;
  private readonly queue: QueuedProposal[] = [];
  private base: ShardRecord | undefined;
  /** The record that the first proposal derives from `base`, set once voters may have seen it. */
  private proposedRecord: ShardRecord | undefined;
  private attempt: Attempt | undefined;
  private backoffMs = FIRST_BACKOFF_MS;
  private round = 0;
  private sendAtMs = 0;

  /** `name` is unique to this proposer. */
  constructor(name: string, random: Random) {
    this.name = name;
    this.random = random;
  }

  get wakeAtMs(): number {
    return this.queue.length > 0 ? this.sendAtMs : Number.POSITIVE_INFINITY;
  }

  add(change: ShardChange): Proposal {
    const proposal: QueuedProposal = { change, isSettled: false, rejectionReason: undefined };
    this.queue.push(proposal);
    return proposal;
  }

  /** `shard` is the newest known record. Returns true if a proposal has been settled. */
  step(shard: ShardRecord, nowMs: number, output: StepEffects): boolean {
    const { queue } = this;
    const lengthBefore = queue.length;
    if (shard !== this.base) {
      if (shard.stamp === this.proposedRecord?.stamp) this.settle(undefined);
      this.base = shard;
      this.proposedRecord = this.attempt = undefined;
      this.round = 0;
      this.backoffMs = FIRST_BACKOFF_MS;
      this.sendAtMs = nowMs;
    }
    if (queue.length > 0 && nowMs >= this.sendAtMs) {
      if (this.proposedRecord ?? this.buildNextRecord(shard)) this.sendBallots(shard, nowMs, output);
      else this.attempt = undefined;
    }
    return queue.length !== lengthBefore;
  }

  /** Returns the decided record, if `vote` completes a majority in the accept phase. */
  countVote(from: NodeId, vote: Vote, nowMs: number): ShardRecord | undefined {
    const { attempt, base } = this;
    if (!attempt || !base || !isVoteOn(vote, base) || !base.voters.includes(from)) return undefined;
    const order = compareBallots(vote.promised, attempt.ballot);
    if (order > 0) this.backOff(vote.promised, nowMs);
    if (order !== 0) return undefined;

    const { accepted } = vote;
    if (attempt.value) {
      if (!accepted || compareBallots(accepted.ballot, attempt.ballot) !== 0) return undefined;
    } else if (accepted && compareBallots(accepted.ballot, attempt.latestAccepted?.ballot ?? accepted.ballot) >= 0) {
      attempt.latestAccepted = accepted;
    }
    if (attempt.agreedVoterIds.add(from).size * 2 <= base.voters.length) return undefined;
    if (attempt.value) return attempt.value;

    attempt.value = attempt.latestAccepted?.value ?? (this.proposedRecord ??= this.buildNextRecord(base));
    attempt.agreedVoterIds.clear();
    if (!attempt.value) this.attempt = undefined;
    this.sendAtMs = nowMs;
    return undefined;
  }

  /**
   * Resends the same ballot until it is preempted. A new ballot for each retry would never complete with slow disks.
   */
  private sendBallots(base: ShardRecord, nowMs: number, output: StepEffects): void {
    this.attempt ??= {
      ballot: { round: ++this.round, proposer: this.name },
      value: undefined,
      agreedVoterIds: new Set(),
      latestAccepted: undefined,
    };
    const { ballot, value, agreedVoterIds } = this.attempt;
    for (const to of base.voters) {
      if (!agreedVoterIds.has(to))
        output.send.push({ route: 'node', to, message: { type: 'ballot', base, ballot, value } });
    }
    this.sendAtMs = nowMs + RESEND_MS;
  }

  private backOff(higherBallot: Ballot, nowMs: number): void {
    this.round = Math.max(this.round, higherBallot.round);
    this.attempt = undefined;
    this.sendAtMs = nowMs + 1 + Math.floor(this.random() * this.backoffMs);
    this.backoffMs = Math.min(this.backoffMs * 2, MAX_BACKOFF_MS);
  }

  /** Returns the record for the first queued proposal, after settling those that need no vote. */
  private buildNextRecord(base: ShardRecord): ShardRecord | undefined {
    while (this.queue.length > 0) {
      const fields = this.queue[0].change(base);
      if (typeof fields === 'string') this.settle(fields);
      else if (isDeepStrictEqual({ ...base, ...fields }, base)) this.settle(undefined);
      else return { ...base, ...fields, version: base.version + 1, stamp: createNonce(this.random) };
    }
    return undefined;
  }

  private settle(rejectionReason: string | undefined): void {
    const proposal = this.queue.shift();
    assert(proposal, 'only a queued proposal can be settled');
    proposal.isSettled = true;
    proposal.rejectionReason = rejectionReason;
  }
}
