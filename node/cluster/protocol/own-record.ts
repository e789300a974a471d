/**
 * Writes this node's own record. Other nodes may hold a version that supersedes it: one with the FAIL flag, or one
 * that a rolled-back state file lacks. The node refutes such a version by writing a newer one.
 */
import { isDeepStrictEqual } from 'node:util';
import type { StoredState } from './stored-state.ts';
import { CAPABILITIES } from './topology/capabilities.ts';
import {
  createId,
  createNonce,
  createShard,
  type NodeAddress,
  type NodeRecord,
  type Random,
  type ShardRecord,
  supersedes,
} from './topology/records.ts';
import type { ReadonlyClusterView } from './topology/view.ts';

/** The fields of a node's record that come from its settings. */
export interface NodeProfile {
  readonly address: NodeAddress;
  readonly name: string;
  readonly zone: string;
  readonly release: string;
}

export class OwnRecord {
  private readonly view: ReadonlyClusterView;
  private readonly random: Random;
  private readonly publish: (record: NodeRecord) => void;
  private profile: NodeProfile;
  /** The newest version that other nodes hold, while it supersedes this node's own. */
  private remoteRecord: NodeRecord | undefined;
  private mayRefute = true;

  /** `publish` must merge a new version into `view`, and have it stored and gossiped. */
  constructor(view: ReadonlyClusterView, profile: NodeProfile, random: Random, publish: OwnRecord['publish']) {
    this.view = view;
    this.profile = profile;
    this.random = random;
    this.publish = publish;
  }

  /** Sets the profile for later versions. Returns true if it has changed. */
  setProfile(profile: NodeProfile): boolean {
    const isChanged = !isDeepStrictEqual(profile, this.profile);
    this.profile = profile;
    return isChanged;
  }

  /** Publishes the next version, with the current profile and `fields`. */
  rewrite(fields: Partial<Pick<NodeRecord, 'version' | 'shardId'>> = {}): void {
    const { myself } = this.view;
    const identity = { ...this.profile, capabilities: [...CAPABILITIES] };
    this.publish({ ...myself, ...identity, version: myself.version + 1, stamp: createNonce(this.random), ...fields });
  }

  startRound(): void {
    this.mayRefute = true;
  }

  /** `record` is a version of this node's record that another node has sent. */
  onRemoteRecord(record: NodeRecord): void {
    const { myself } = this.view;
    if (supersedes(record, myself) && supersedes(record, this.remoteRecord ?? myself)) this.remoteRecord = record;
  }

  /** Makes the next `refute` write a new version, which clears any FAIL flag that was set while this node was down. */
  onStartupEnded(): void {
    this.remoteRecord ??= this.view.myself;
  }

  /**
   * Publishes a version that supersedes the remote one, if there is one. If the remote version is later than any that
   * the state file has, this node adopts its shard, and returns that shard.
   */
  refute(): ShardRecord | undefined {
    const { remoteRecord, view } = this;
    // At most once per round, or two nodes started from one state file would supersede each other in a tight loop.
    if (!remoteRecord || !this.mayRefute) return undefined;
    const { version, shardId } = view.myself;
    const isRolledBack = remoteRecord.version > version;
    const shard = view.shards.get(isRolledBack ? remoteRecord.shardId : shardId);
    if (!shard) return undefined;
    this.mayRefute = remoteRecord === view.myself;
    this.remoteRecord = undefined;
    if (remoteRecord.version >= version) this.rewrite({ version: remoteRecord.version + 1, shardId: shard.id });
    return isRolledBack ? shard : undefined;
  }
}

/** Returns the state of a node on its first start: the primary of a new shard without slots. */
export function createInitialState(profile: NodeProfile, incarnation: string, random: Random): StoredState {
  const id = createId(random);
  const shard = createShard({ nodeId: id, incarnation }, random);
  const node: NodeRecord = {
    kind: 'node',
    id,
    version: 0,
    stamp: 0,
    failed: false,
    standing: 'member',
    shardId: shard.id,
    ...profile,
  };
  return {
    myId: id,
    homeShardId: shard.id,
    records: [node, shard],
    votes: [],
    generation: 0,
    peerGenerations: [],
    clockLagMs: 0,
  };
}
