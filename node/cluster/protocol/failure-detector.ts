/**
 * Detects failed nodes.
 *
 * A node monitors its shard and the next six responsive nodes on the ring, so its work does not grow with the
 * cluster, and in a cluster of up to seven every node monitors every other. It suspects (PFAIL) a peer that refuses
 * connections or does not reply to pings for the node timeout. Heartbeats carry the suspicions to the suspect's other
 * monitors, which are ring neighbours too. When a majority of them agrees, the FAIL flag is gossiped to all nodes.
 *
 * A peer in a long command replies to no ping, but reports how long it has been busy. That time is not counted.
 */

import type { Heartbeat, Suspicion } from './messages.ts';
import type { StepEffects } from './step.ts';
import type { NodeId, NodeRecord, ShardId } from './topology/records.ts';
import type { ClusterView } from './topology/view.ts';

const RESPONSIVE_SUCCESSORS = 6;
/** Bounds the search for responsive nodes when this node is the partitioned one. */
const MAX_SUCCESSORS = 32;
/**
 * A failure report's lifetime, in node timeouts. Only an unresponsive reporter's report gets that old: any other
 * reporter retracts it with its next heartbeat.
 */
const REPORT_LIFETIME_TIMEOUTS = 2;
/**
 * A dying process may accept one more connection before its listener closes, so one reconnect is too few.
 * A proxy without a backend accepts and drops every connection, so there must be a limit.
 */
const RECONNECTS_PER_ROUND = 3;

/** A node that has been busy for longer is treated as hung, since an endless loop may report progress too. */
export const MAX_BUSY_MS = 60_000;
/** A shard counts as busy for this long after a `busy` message, since its replicas run the same command next. */
const BUSY_REPORT_LIFETIME_MS = 2000;

export type Health = 'ok' | 'pfail' | 'fail';
export type PeerStatus = Readonly<Pick<PeerState, 'pingSentAtMs' | 'pongAtMs' | 'offset' | 'isSuspected'>>;

interface PeerState {
  /** The version of the peer's record. A newer one proves that the peer was alive, and resets this state. */
  readonly version: number;
  /** When the oldest ping without a pong was sent. */
  pingSentAtMs: number | undefined;
  pongAtMs: number | undefined;
  /** The peer's log offset, as of its latest pong. */
  offset: number;
  unresponsiveMs: number;
  isSuspected: boolean;
  /** Reset in each heartbeat round. */
  reconnectCount: number;
}

export class FailureDetector {
  private readonly view: ClusterView;
  private readonly getHeartbeatFields: () => Pick<Heartbeat, 'offset' | 'generation'>;
  private peers = new Map<NodeId, PeerState>();
  private readonly reports = new Map<NodeId, { readonly atMs: number; readonly suspects: readonly Suspicion[] }>();
  private readonly busyAtMsByShard = new Map<ShardId, number>();
  private readonly scheduledPings = new Set<NodeId>();
  private monitoredRevision = -1;
  private suspicionsChanged = false;

  constructor(view: ClusterView, getHeartbeatFields: FailureDetector['getHeartbeatFields']) {
    this.getHeartbeatFields = getHeartbeatFields;
    this.view = view;
  }

  getHealth(node: NodeRecord): Health {
    if (node.failed) return 'fail';
    return this.isSuspected(node.id) ? 'pfail' : 'ok';
  }

  isSuspected(id: NodeId): boolean {
    return this.peers.get(id)?.isSuspected === true;
  }

  getPeerState(id: NodeId): PeerStatus | undefined {
    return this.peers.get(id);
  }

  /** Returns the ids of the monitored nodes. */
  getNeighbourIds(): Iterable<NodeId> {
    return this.peers.keys();
  }

  /** Returns the number of other nodes that report `node` as PFAIL. */
  countReports(node: NodeRecord): number {
    let count = 0;
    for (const { suspects } of this.reports.values()) {
      if (suspects.some(({ id, version }) => id === node.id && version === node.version)) count++;
    }
    return count;
  }

  buildHeartbeat(type: Heartbeat['type']): Heartbeat {
    const suspects: Suspicion[] = [];
    for (const [id, { isSuspected, version }] of this.peers) if (isSuspected) suspects.push({ id, version });
    return { type, digest: this.view.digest, suspects, ...this.getHeartbeatFields() };
  }

  onHeartbeat(from: NodeId, { type, offset, suspects }: Heartbeat, nowMs: number): void {
    if (suspects.length > 0) this.reports.set(from, { atMs: nowMs, suspects });
    else this.reports.delete(from);

    // Only a pong shows that the path works both ways.
    const peer = type === 'pong' ? this.peers.get(from) : undefined;
    if (!peer) return;
    peer.pingSentAtMs = undefined;
    peer.pongAtMs = nowMs;
    peer.offset = offset;
    peer.unresponsiveMs = 0;
    this.setSuspected(peer, false);
  }

  onBusy(from: NodeId, durationMs: number, nowMs: number): void {
    const shardId = this.view.nodes.get(from)?.shardId;
    if (shardId !== undefined) this.busyAtMsByShard.set(shardId, nowMs);
    const peer = this.peers.get(from);
    if (peer?.pingSentAtMs === undefined || nowMs - peer.pingSentAtMs > MAX_BUSY_MS) return;
    peer.unresponsiveMs = Math.max(0, peer.unresponsiveMs - durationMs);
  }

  /** Only nodes that have a bus link with this one send it `busy` messages. */
  isShardBusy(shardId: ShardId, nowMs: number): boolean {
    return nowMs - (this.busyAtMsByShard.get(shardId) ?? Number.NEGATIVE_INFINITY) < BUSY_REPORT_LIFETIME_MS;
  }

  /** Reconnects at once: if the process is gone, the refused connection shows that long before the timeout. */
  onLinkLost(id: NodeId): void {
    const peer = this.peers.get(id);
    if (peer && peer.reconnectCount++ < RECONNECTS_PER_ROUND) this.scheduledPings.add(id);
  }

  onConnectionRefused(id: NodeId): void {
    const peer = this.peers.get(id);
    if (peer) this.setSuspected(peer, true);
  }

  /**
   * `unresponsiveMs` grows by at most `roundMs`, not by the elapsed time. If this node's event loop stalled, the pongs
   * are waiting unread, and the stall must not count against the peers.
   */
  startRound(nowMs: number, roundMs: number, nodeTimeoutMs: number, output: StepEffects): void {
    for (const [id, peer] of this.peers) {
      peer.reconnectCount = 0;
      this.scheduledPings.add(id);
      if (peer.pingSentAtMs === undefined) continue;
      peer.unresponsiveMs += Math.min(roundMs, nowMs - peer.pingSentAtMs);
      if (peer.unresponsiveMs < nodeTimeoutMs) continue;
      peer.unresponsiveMs = 0;
      this.setSuspected(peer, true);
      output.disconnect.push(id);
    }
    for (const [id, { atMs }] of this.reports) {
      if (nowMs - atMs > REPORT_LIFETIME_TIMEOUTS * nodeTimeoutMs) this.reports.delete(id);
    }
  }

  /** Schedules pings ahead of the next round. */
  schedulePings(): void {
    for (const [id, peer] of this.peers) if (!peer.isSuspected) this.scheduledPings.add(id);
  }

  /** Updates the set of monitored nodes, and sends the scheduled pings. */
  sendPings(nowMs: number, output: StepEffects): void {
    if (this.suspicionsChanged || this.monitoredRevision !== this.view.revision) this.chooseMonitoredPeers();
    if (this.suspicionsChanged) {
      this.suspicionsChanged = false;
      this.schedulePings();
    }
    if (this.scheduledPings.size === 0) return;

    const message = this.buildHeartbeat('ping');
    for (const to of this.scheduledPings) {
      const peer = this.peers.get(to);
      if (!peer) continue;
      peer.pingSentAtMs ??= nowMs;
      output.send.push({ route: 'node', to, message });
    }
    this.scheduledPings.clear();
  }

  /** Returns the suspected nodes that a majority of their monitors reports. */
  findFailedNodes(): NodeRecord[] {
    if (this.reports.size === 0) return [];
    const suspects: NodeRecord[] = [];
    let reachableCount = 1;
    let presumedAliveCount = 1;
    for (const [id, peer] of this.peers) {
      const node = this.view.nodes.get(id);
      if (!node || node.failed) continue;
      presumedAliveCount++;
      if (peer.isSuspected) suspects.push(node);
      else if (peer.pongAtMs !== undefined) reachableCount++;
    }
    // The minority side of a partition agrees with itself too, but must not set FAIL flags.
    if (reachableCount * 2 <= presumedAliveCount) return [];

    const monitorCount = Math.min(this.view.nodes.size, RESPONSIVE_SUCCESSORS + 1);
    return suspects.filter((node) => (this.countReports(node) + 1) * 2 > monitorCount);
  }

  private setSuspected(peer: PeerState, isSuspected: boolean): void {
    this.suspicionsChanged ||= peer.isSuspected !== isSuspected;
    peer.isSuspected = isSuspected;
  }

  private chooseMonitoredPeers(): void {
    const { view } = this;
    this.monitoredRevision = view.revision;
    const previousPeers = this.peers;
    this.peers = new Map();

    // Failed nodes stay monitored, which is how the two sides of a partition reconnect.
    let responsiveCount = 0;
    const maxDistance = Math.min(view.nodes.size - 1, MAX_SUCCESSORS);
    for (let distance = 1; distance <= maxDistance && responsiveCount < RESPONSIVE_SUCCESSORS; distance++) {
      const node = view.nodes.get(view.getSuccessor(distance));
      if (node && !this.monitorPeer(node, previousPeers).isSuspected && !node.failed) responsiveCount++;
    }
    for (const node of view.listMembers(view.myself.shardId)) {
      if (node.id !== view.myId && !this.peers.has(node.id)) this.monitorPeer(node, previousPeers);
    }
  }

  private monitorPeer({ id, version }: NodeRecord, previousPeers: ReadonlyMap<NodeId, PeerState>): PeerState {
    let peer = previousPeers.get(id);
    if (peer?.version !== version) {
      const { pongAtMs, offset = 0 } = peer ?? {};
      peer = {
        version,
        pingSentAtMs: undefined,
        pongAtMs,
        offset,
        unresponsiveMs: 0,
        isSuspected: false,
        reconnectCount: 0,
      };
      this.scheduledPings.add(id);
    }
    this.peers.set(id, peer);
    return peer;
  }
}
