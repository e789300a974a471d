/**
 * Disseminates records, in two ways.
 *
 * Push, for speed: a new record is sent at once to the nodes at ring distances 1, 3, 9, 27..., which forward it if it
 * is new to them. It reaches n nodes in O(log n) hops, over O(log n) persistent links per node.
 *
 * Pull (anti-entropy), for completeness: heartbeats carry a digest of all records, and a node whose digest differs
 * requests the buckets that differ. Digests are compared as soon as the pushes stop, since a push can miss a node
 * while views of the ring differ. An idle cluster exchanges digests only.
 */

import type { Message } from './messages.ts';
import type { StepEffects } from './step.ts';
import type { ClusterRecord, NodeId, Random } from './topology/records.ts';
import { BUCKET_COUNT, type ClusterView } from './topology/view.ts';

const PUSH_DISTANCE_FACTOR = 3;
/** Together with `RECORDS_PER_MESSAGE`, this bounds a node's push traffic. */
const PUSH_INTERVAL_MS = 20;
const RECORDS_PER_MESSAGE = 256;
/** A burst of updates is considered over this long after the last push. */
const QUIET_AFTER_MS = 30;
const PULLS_PER_ROUND = 8;

export class Gossip {
  private readonly view: ClusterView;
  private readonly random: Random;
  /** Keyed by id, so a record that changes again while it is queued is sent once. */
  private readonly pendingRecords = new Map<string, ClusterRecord>();
  private pushAtMs = Number.NEGATIVE_INFINITY;
  private quietAtMs: number | undefined;
  private pullCount = 0;

  constructor(view: ClusterView, random: Random) {
    this.view = view;
    this.random = random;
  }

  get wakeAtMs(): number {
    return this.pendingRecords.size > 0 ? this.pushAtMs : (this.quietAtMs ?? Number.POSITIVE_INFINITY);
  }

  startRound(): void {
    this.pullCount = 0;
  }

  /** Returns true once after each burst of updates has ended. */
  consumeBurstEnd(nowMs: number): boolean {
    if (this.pendingRecords.size > 0 || nowMs < this.wakeAtMs) return false;
    this.quietAtMs = undefined;
    return true;
  }

  enqueueRecord(record: ClusterRecord): void {
    this.pendingRecords.set(record.id, record);
  }

  pushRecords(nowMs: number, output: StepEffects): void {
    if (this.pendingRecords.size === 0 || nowMs < this.pushAtMs) return;
    this.quietAtMs = nowMs + QUIET_AFTER_MS;
    this.pushAtMs = nowMs + PUSH_INTERVAL_MS;
    const records: ClusterRecord[] = [];
    for (const [id, record] of this.pendingRecords) {
      this.pendingRecords.delete(id);
      if (records.push(record) === RECORDS_PER_MESSAGE) break;
    }
    const message: Message = { type: 'records', records, hasMore: false };
    for (const to of this.choosePushTargets()) output.send.push({ route: 'node', to, message });
  }

  /**
   * Returns true if this node should pull from a peer with `digest`. Digests differ during a burst, so pulls are rarer.
   */
  shouldPull(digest: number): boolean {
    const limit = this.quietAtMs === undefined ? PULLS_PER_ROUND : 1;
    if (digest === this.view.digest || this.pullCount >= limit) return false;
    this.pullCount++;
    return true;
  }

  buildPullRequest(): Message {
    return { type: 'pull', bucketDigests: [...this.view.bucketDigests] };
  }

  buildPullReply(bucketDigests: readonly number[]): Message {
    const records: ClusterRecord[] = [];
    // Starts at a random bucket, or a truncated reply might never include the bucket that the peer needs.
    const start = Math.floor(this.random() * BUCKET_COUNT);
    for (let offset = 0; offset < BUCKET_COUNT; offset++) {
      const bucket = (start + offset) % BUCKET_COUNT;
      if (bucketDigests[bucket] === this.view.bucketDigests[bucket]) continue;
      if (records.length >= RECORDS_PER_MESSAGE) return { type: 'records', records, hasMore: true };
      records.push(...this.view.getBucketRecords(bucket));
    }
    return { type: 'records', records, hasMore: false };
  }

  private choosePushTargets(): NodeId[] {
    const { view } = this;
    const targets: NodeId[] = [];
    for (let distance = 1; distance < view.nodes.size; distance *= PUSH_DISTANCE_FACTOR) {
      const end = Math.min(distance * PUSH_DISTANCE_FACTOR, view.nodes.size);
      let liveDistance = distance;
      while (liveDistance < end && view.nodes.get(view.getSuccessor(liveDistance))?.failed) liveDistance++;
      if (liveDistance < end) targets.push(view.getSuccessor(liveDistance));
    }
    return targets;
  }
}
