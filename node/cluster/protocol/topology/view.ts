/**
 * One node's view of the cluster: the newest known record of each node and shard, with indexes so that handling a
 * message does not scan them all.
 *
 * Records are grouped into buckets by the first byte of their id. A bucket's digest is the XOR of its records'
 * fingerprints, so it is updated in constant time, and two nodes find their differences by comparing digests.
 */
import assert from 'node:assert';
import { SLOT_COUNT } from '../../../protocol/slot.ts';
import {
  type ClusterRecord,
  computeFingerprint,
  type NodeId,
  type NodeRecord,
  type ShardId,
  type ShardRecord,
  supersedes,
  type UnknownRecord,
} from './records.ts';
import { SlotMap } from './slot-map.ts';

export const BUCKET_COUNT = 256;

type ReadonlyCollection<T> =
  T extends Map<infer Key, infer Value>
    ? ReadonlyMap<Key, Value>
    : T extends Set<infer Item>
      ? ReadonlySet<Item>
      : T extends Int32Array
        ? Iterable<number>
        : T;

/** The type of the view for code outside the state machine. */
export type ReadonlyClusterView = {
  readonly [Key in Exclude<keyof ClusterView, 'merge'>]: ReadonlyCollection<ClusterView[Key]>;
};

export class ClusterView {
  readonly myId: NodeId;
  readonly nodes = new Map<NodeId, NodeRecord>();
  /**
   * Tombstones, kept so that gossip cannot add the nodes again. They are not in `nodes`, except for this node itself.
   */
  readonly forgotten = new Map<NodeId, NodeRecord>();
  readonly retiring = new Set<NodeId>();
  readonly shards = new Map<ShardId, ShardRecord>();
  /** The shards whose record has migrations. */
  readonly migratingShards = new Map<ShardId, ShardRecord>();
  readonly bucketDigests = new Int32Array(BUCKET_COUNT);
  digest = 0;
  /** The highest epoch of any shard. */
  currentEpoch = 0;
  /** Incremented for each merged record, so that derived state can detect that it is stale. */
  revision = 0;

  private readonly buckets = Array.from({ length: BUCKET_COUNT }, (): ClusterRecord[] => []);
  /** Node ids in ascending order, treated as circular. */
  private readonly ring: NodeId[] = [];
  private myRingIndex = 0;
  private readonly members = new Map<ShardId, Set<NodeId>>();
  private readonly unknownRecords = new Map<string, UnknownRecord>();
  /** Kept apart from the records, since release 0.1.0 strips the field from those that it forwards. */
  private readonly capabilities = new Map<NodeId, readonly string[]>();
  private cachedSlotMap: SlotMap | undefined;

  constructor(myId: NodeId, records: readonly ClusterRecord[]) {
    this.myId = myId;
    for (const record of records) this.merge(record);
  }

  get myself(): NodeRecord {
    const node = this.nodes.get(this.myId);
    assert(node, 'the view must contain the record of its own node');
    return node;
  }

  get myShard(): ShardRecord {
    const shard = this.shards.get(this.myself.shardId);
    assert(shard, 'the view must contain the record of its own shard');
    return shard;
  }

  get isPrimary(): boolean {
    return this.myShard.primary === this.myId;
  }

  /** Built lazily after a change, so that gossip does not pay for it. */
  get slotMap(): SlotMap {
    // A shard's record can arrive before its primary's, and then there is no address to redirect clients to.
    this.cachedSlotMap ??= new SlotMap([...this.shards.values()].filter((shard) => this.nodes.has(shard.primary)));
    return this.cachedSlotMap;
  }

  /** The shard that owns every slot, if one does. */
  get soleShard(): ShardRecord | undefined {
    const { ranges, assignedCount } = this.slotMap;
    return ranges.length === 1 && assignedCount === SLOT_COUNT ? this.getOwner(0) : undefined;
  }

  getOwner(slot: number): ShardRecord | undefined {
    const shardId = this.slotMap.getOwnerId(slot);
    return shardId === undefined ? undefined : this.shards.get(shardId);
  }

  /** Returns the shard that the record of node `id` names. */
  getNodeShard(id: NodeId): ShardRecord | undefined {
    const node = this.nodes.get(id);
    return node && this.shards.get(node.shardId);
  }

  getPrimary(shardId: ShardId): NodeRecord | undefined {
    const shard = this.shards.get(shardId);
    return shard && this.nodes.get(shard.primary);
  }

  /** Returns the id of the primary of `node`, or undefined if `node` is a primary. */
  getFollowedPrimaryId(node: NodeRecord): NodeId | undefined {
    const primary = this.shards.get(node.shardId)?.primary;
    return primary === node.id ? undefined : primary;
  }

  /** Returns the nodes whose own record names `shardId`, including the primary. */
  listMembers(shardId: ShardId): NodeRecord[] {
    return [...(this.members.get(shardId) ?? [])].flatMap((id) => this.nodes.get(id) ?? []);
  }

  /** Returns the node that is `distance` positions after this one on the ring. */
  getSuccessor(distance: number): NodeId {
    return this.ring[(this.myRingIndex + distance) % this.ring.length];
  }

  getBucketRecords(bucket: number): readonly ClusterRecord[] {
    return this.buckets[bucket];
  }

  /** Stores `record` if it supersedes the known one, and returns true if it did. */
  merge(record: ClusterRecord): boolean {
    const previousRecord = this.findRecord(record);
    if (previousRecord && !supersedes(record, previousRecord)) return false;

    const bucket = Number.parseInt(record.id.slice(0, 2), 16);
    const bucketRecords = this.buckets[bucket];
    bucketRecords[previousRecord ? bucketRecords.indexOf(previousRecord) : bucketRecords.length] = record;
    const difference = computeFingerprint(record) ^ (previousRecord ? computeFingerprint(previousRecord) : 0);
    this.bucketDigests[bucket] ^= difference;
    this.digest ^= difference;
    this.revision++;

    if (record.kind === 'node') this.putNode(record);
    else if (record.kind === 'shard') this.putShard(record);
    else this.unknownRecords.set(`${record.kind} ${record.id}`, record);
    assert.equal(this.ring.length, this.nodes.size, 'the ring must list each known node once');
    return true;
  }

  listRecords(): ClusterRecord[] {
    return [
      ...this.nodes.values(),
      ...this.forgotten.values(),
      ...this.shards.values(),
      ...this.unknownRecords.values(),
    ];
  }

  /** Returns undefined for a node that has announced no capabilities. */
  getCapabilities(id: NodeId): readonly string[] | undefined {
    return this.capabilities.get(id);
  }

  isSupportedByAll(capability: string): boolean {
    return this.nodes.keys().every((id) => this.capabilities.get(id)?.includes(capability));
  }

  private findRecord({ kind, id }: ClusterRecord): ClusterRecord | undefined {
    if (kind === 'node') return this.nodes.get(id) ?? this.forgotten.get(id);
    return kind === 'shard' ? this.shards.get(id) : this.unknownRecords.get(`${kind} ${id}`);
  }

  private putNode(node: NodeRecord): void {
    if (node.standing === 'retiring') this.retiring.add(node.id);
    else this.retiring.delete(node.id);
    if (node.standing === 'forgotten' && node.id !== this.myId) return this.forgetNode(node);
    const previousRecord = this.nodes.get(node.id);
    this.nodes.set(node.id, node);
    if (node.capabilities) this.capabilities.set(node.id, node.capabilities);
    if (!previousRecord) {
      this.ring.splice(this.findRingIndex(node.id), 0, node.id);
      if (node.id < this.myId) this.myRingIndex++;
      this.cachedSlotMap = undefined;
    }
    if (previousRecord?.shardId === node.shardId) return;
    if (previousRecord) this.members.get(previousRecord.shardId)?.delete(node.id);
    this.members.set(node.shardId, (this.members.get(node.shardId) ?? new Set<NodeId>()).add(node.id));
  }

  private forgetNode(node: NodeRecord): void {
    this.forgotten.set(node.id, node);
    const previousRecord = this.nodes.get(node.id);
    if (!previousRecord) return;
    this.nodes.delete(node.id);
    this.members.get(previousRecord.shardId)?.delete(node.id);
    this.ring.splice(this.findRingIndex(node.id), 1);
    if (node.id < this.myId) this.myRingIndex--;
    this.cachedSlotMap = undefined;
  }

  private putShard(shard: ShardRecord): void {
    this.shards.set(shard.id, shard);
    if (shard.moves.length > 0) this.migratingShards.set(shard.id, shard);
    else this.migratingShards.delete(shard.id);
    this.currentEpoch = Math.max(this.currentEpoch, shard.epoch);
    this.cachedSlotMap = undefined;
  }

  private findRingIndex(id: NodeId): number {
    let low = 0;
    let high = this.ring.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.ring[middle] < id) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
