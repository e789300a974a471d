/**
 * Detects that a node's state file was replaced by an older one.
 *
 * The file's generation rises with each decision that the node stores. Its data files record it, and so do the peers
 * that receive its heartbeats. A node that starts with a lower generation than one of them has recorded was rolled
 * back.
 */
import assert from 'node:assert';
import type { StateFileVersion } from '../../persistence/storage.ts';
import type { Heartbeat } from './messages.ts';
import type { ProcessId } from './process-registry.ts';
import type { PeerGeneration } from './stored-state.ts';
import type { NodeId } from './topology/records.ts';

export interface Rollback {
  /** The generation that was lost. */
  readonly generation: number;
  /** The peer that recorded the generation. Undefined if the data files recorded it. */
  readonly reporterId: NodeId | undefined;
  /** True if the data files did not record the generation, so that they were rolled back too. */
  readonly includesData: boolean;
}

export class StateGenerations {
  /** The generation of this node's state in memory. */
  current: number;
  readonly peers: Map<NodeId, PeerGeneration>;
  /** The highest generation that an earlier process of this node is known to have stored. */
  private baseline: number;
  /** The value for heartbeats. Neither part is ahead of the disk, or a crash would look like a rollback. */
  private announced: NonNullable<Heartbeat['generation']>;
  private readonly onRollback: (rollback: Rollback) => void;
  private isDataVersionChecked = false;
  private isDataNewer = false;

  constructor(loadedGeneration: number, peers: readonly PeerGeneration[], onRollback: StateGenerations['onRollback']) {
    this.onRollback = onRollback;
    this.current = this.baseline = loadedGeneration;
    this.announced = [loadedGeneration, loadedGeneration];
    this.peers = new Map(peers.map((peer) => [peer.nodeId, peer]));
  }

  /** The `generation` field of a heartbeat. */
  get report(): NonNullable<Heartbeat['generation']> {
    return this.announced;
  }

  onStored(generation: number): void {
    assert(generation <= this.current, 'the state file must not be ahead of the state in memory');
    assert(generation >= this.announced[1], 'writes of the state file must complete in order');
    this.announced = [generation > this.baseline ? this.baseline : this.announced[0], generation];
  }

  /** Only the first call counts: `version` is then the loaded one, and afterwards it is this process's own. */
  checkDataVersion(version: StateFileVersion | undefined, myId: NodeId): void {
    if (!this.isDataVersionChecked && version?.nodeId === myId)
      this.checkEarlierGeneration(version.generation, undefined);
    this.isDataVersionChecked = true;
  }

  /** Detects a rollback, given that an earlier process of this node stored `generation`. */
  checkEarlierGeneration(generation: number, reporterId: NodeId | undefined): void {
    if (generation <= this.baseline) return;
    this.baseline = generation;
    this.current = Math.max(this.current, generation);
    this.isDataNewer ||= reporterId === undefined;
    this.onRollback({ generation, reporterId, includesData: !this.isDataNewer });
  }

  /** Returns the generation that a peer has lost, if its heartbeat shows a rollback. */
  findRollback(nodeId: NodeId, processId: ProcessId, { generation }: Heartbeat): number | undefined {
    const recordedPeer = this.peers.get(nodeId);
    const isRolledBack =
      recordedPeer && generation && recordedPeer.processId !== processId && generation[0] < recordedPeer.generation;
    return isRolledBack ? recordedPeer.generation : undefined;
  }

  /** Returns true if the peer's generation rose, so that the state file must be saved. */
  recordPeer(nodeId: NodeId, processId: ProcessId, { generation }: Heartbeat): boolean {
    if (generation === undefined || generation[1] <= (this.peers.get(nodeId)?.generation ?? 0)) return false;
    this.peers.set(nodeId, { nodeId, processId, generation: generation[1] });
    return true;
  }
}
