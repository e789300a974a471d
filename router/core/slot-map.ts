/** The owner of each slot, as reported by CLUSTER SHARDS and by redirects. */

import { createHash } from 'node:crypto';
import { MAX_PORT } from '../../node/protocol/addresses.ts';
import { performance } from '../../node/protocol/real-timers.ts';
import type { Reply } from '../../node/protocol/reply-parser.ts';
import { SLOT_COUNT } from '../../node/protocol/slot.ts';
import { parseFields } from './codec.ts';
import type { RouterError } from './errors.ts';
import { describeEndpoint, type Endpoint } from './transport.ts';

const INITIAL_BACKOFF_MS = 20;
const MAX_BACKOFF_MS = 500;

export class ServerNode {
  /** Small and never reused, so that it can index an array. */
  readonly index: number;
  readonly endpoint: Endpoint;
  /** True if the cluster has marked the node as failed, or no longer lists it. */
  isFailed = false;
  isPrimary = true;
  replicas: ServerNode[] = [];
  /** The error of the last connection attempt, until one succeeds. */
  connectError: RouterError | undefined = undefined;
  private backoffMs = 0;
  private retryAtMs = 0;

  constructor(index: number, endpoint: Endpoint) {
    this.index = index;
    this.endpoint = endpoint;
  }

  get isBackingOff(): boolean {
    return this.connectError !== undefined && performance.now() < this.retryAtMs;
  }

  get isUsable(): boolean {
    return !this.isFailed && this.connectError === undefined;
  }

  markConnected(): void {
    this.connectError = undefined;
    this.backoffMs = 0;
  }

  markUnreachable(error: RouterError): void {
    if (this.isBackingOff) return;
    this.connectError = error;
    this.backoffMs = Math.min(this.backoffMs * 2 || INITIAL_BACKOFF_MS, MAX_BACKOFF_MS);
    this.retryAtMs = performance.now() + this.backoffMs * (0.5 + Math.random() / 2);
  }
}

export interface Shard {
  readonly primary: ServerNode;
  /** The shard's lowest slot. A command for the entire shard is routed by this slot, and so follows a failover. */
  readonly slot: number;
}

export class SlotMap {
  readonly owners: (ServerNode | undefined)[] = new Array(SLOT_COUNT).fill(undefined);
  /** Every node in the last CLUSTER SHARDS reply, with or without slots. */
  nodes: ServerNode[] = [];
  /** Incremented on each change of slot owners, roles or health. */
  version = 0;
  private readonly byAddress = new Map<string, ServerNode>();
  private topologyText = '';
  private keylessSlot = 0;
  private summary: { shards: Shard[]; fingerprint: number } | undefined;

  /** The shards that own slots, in slot order. */
  get shards(): readonly Shard[] {
    return this.summarize().shards;
  }

  /** A hash of the slot assignment, equal in every process that has the same map. */
  get fingerprint(): number {
    return this.summarize().fingerprint;
  }

  /**
   * The slot that routes commands without keys. It changes only when its owner fails, which keeps those commands in
   * order.
   */
  get defaultSlot(): number {
    if (!this.owners[this.keylessSlot]?.isUsable) {
      this.keylessSlot = this.shards.find(({ primary }) => primary.isUsable)?.slot ?? this.keylessSlot;
    }
    return this.keylessSlot;
  }

  getNode(endpoint: Endpoint): ServerNode {
    const address = describeEndpoint(endpoint);
    const node = this.byAddress.get(address) ?? new ServerNode(this.byAddress.size, endpoint);
    this.byAddress.set(address, node);
    return node;
  }

  /** Assigns every slot to `node`, for a server that is not a cluster. */
  assignAll(node: ServerNode): void {
    this.owners.fill(node);
    this.nodes = [node];
    this.markChanged();
  }

  assign(slot: number, node: ServerNode): void {
    if (this.owners[slot] === node) return;
    this.owners[slot] = node;
    this.topologyText = '';
    this.markChanged();
  }

  /**
   * For a partial map: assigns the slots of unreachable nodes to another node, whose redirects then correct the map.
   */
  reassignUnreachable(): void {
    const fallbackNode = this.byAddress.values().find(({ isUsable }) => isUsable) ?? this.pickNodeToRetry();
    for (const [slot, owner] of this.owners.entries())
      if (fallbackNode && !owner?.isUsable) this.assign(slot, fallbackNode);
  }

  /** Applies a CLUSTER SHARDS reply from `source`. Slots that it does not list keep their owner. */
  update(reply: Reply, source: Endpoint, usesTls: boolean): void {
    const shards = (reply as Reply[]).map(parseFields).map(({ slots, nodes }) => ({
      ranges: (slots as Reply[]).map(Number),
      members: (nodes as Reply[]).flatMap((member) => this.parseMember(member, source, usesTls)),
    }));
    // A node that was just reset lists no slots, and must not cause the other nodes to be marked as failed.
    if (this.shards.length > 0 && shards.every(({ ranges }) => ranges.length === 0)) return;
    const topologyText = shards
      .flatMap(({ ranges, members }) =>
        members.map((member) => `${member.node.index} ${member.isPrimary} ${member.health} ${ranges}`),
      )
      .sort()
      .join();
    if (topologyText === this.topologyText) return;
    this.topologyText = topologyText;
    for (const node of this.byAddress.values()) node.isFailed = true;
    for (const { ranges, members } of shards) {
      for (const { node, isPrimary, health } of members) {
        // A failed node can still be listed at an address that a new node now uses.
        if (node.isFailed) Object.assign(node, { isPrimary, isFailed: health.startsWith('fail'), replicas: [] });
      }
      const primaries = members.filter(({ isPrimary }) => isPrimary).map(({ node }) => node);
      const primary = primaries.find(({ isFailed }) => !isFailed) ?? primaries[0];
      if (primary === undefined) continue;
      primary.replicas = members
        .filter((member) => !member.isPrimary && member.health === 'online')
        .map(({ node }) => node);
      for (let i = 0; i < ranges.length; i += 2) this.owners.fill(primary, ranges[i], ranges[i + 1] + 1);
    }
    this.nodes = [...new Set(shards.flatMap(({ members }) => members.map(({ node }) => node)))];
    this.markChanged();
  }

  private pickNodeToRetry(): ServerNode | undefined {
    const nodes = [...this.byAddress.values()].filter(({ isBackingOff }) => !isBackingOff);
    return nodes[Math.floor(Math.random() * nodes.length)];
  }

  private parseMember(member: Reply, source: Endpoint, usesTls: boolean) {
    const { endpoint, ip, port, 'tls-port': tlsPort, role, health } = parseFields(member);
    const host = resolveAnnouncedHost(String((endpoint === '?' ? ip : endpoint) ?? ''), source);
    const selectedPort = Number(usesTls ? (tlsPort ?? port) : (port ?? tlsPort));
    if (!isValidPort(selectedPort)) return [];
    return [
      { node: this.getNode({ host, port: selectedPort }), isPrimary: role !== 'replica', health: String(health) },
    ];
  }

  private markChanged(): void {
    this.version++;
    this.summary = undefined;
  }

  private summarize(): { shards: Shard[]; fingerprint: number } {
    if (this.summary) return this.summary;
    const shards = new Map<ServerNode, Shard>();
    const hash = createHash('sha1');
    this.owners.forEach((primary, slot) => {
      if (primary === undefined || (slot > 0 && primary === this.owners[slot - 1])) return;
      hash.update(`${slot} ${describeEndpoint(primary.endpoint)} `);
      if (!shards.has(primary)) shards.set(primary, { primary, slot });
    });
    this.summary = { shards: [...shards.values()], fingerprint: hash.digest().readUInt32BE() };
    return this.summary;
  }
}

/**
 * Redis and Valkey list a node without a port, and redirect to port 0, once a different node responds at its address.
 */
export function isValidPort(port: number): boolean {
  return Number.isInteger(port) && port > 0 && port <= MAX_PORT;
}

/** An empty announced `host` means the host at which `source` was reached. */
export function resolveAnnouncedHost(host: string, source: Endpoint): string {
  return host || ('host' in source ? source.host : '127.0.0.1');
}
