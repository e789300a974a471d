/**
 * The links between nodes, and from clients to nodes. Each link is a Toxiproxy proxy, and each fault a set of toxics.
 */
import { randomUUID } from 'node:crypto';
import { type Proxy as ProxyHandle, type Toxic, type ToxicType, Toxiproxy } from 'toxiproxy-node-client';
import { BUS_PORT_OFFSET } from '../../../node/protocol/addresses.ts';
import { LOOPBACK } from '../../system/ports.ts';
import { UserError } from '../../terminal/user-error.ts';
import { EmbeddedToxiproxy } from '../proxy/embedded-toxiproxy.ts';
import { splitAddress } from '../proxy/tcp-proxy.ts';
import type { FaultLog } from './fault-log.ts';
import type { ChaosNode } from './node.ts';
import { registerCleanupTask } from './reaper.ts';

/** `clients` includes the router. */
export type TrafficEndpoint = ChaosNode | 'clients';
export type LinkKind = 'client' | 'replication' | 'bus';

/** Selects the bytes sent between two sets of endpoints, regardless of which side opened the connection. */
export interface Traffic {
  readonly from: TrafficEndpoint | readonly TrafficEndpoint[];
  readonly to: TrafficEndpoint | readonly TrafficEndpoint[];
  /** If true, bytes from `to` to `from` are not affected. */
  readonly oneWay?: boolean;
  readonly only?: LinkKind;
}

/** Attributes by the type of toxic, such as `{ latency: { latency: 20, jitter: 10 } }`. */
export type Toxics = Partial<Record<ToxicType, Record<string, number>>>;

/** `stall` buffers bytes until the cut is healed. `drop` discards them, and healing closes the connection. */
const CUTS = { stall: { bandwidth: { rate: 0 } }, drop: { timeout: { timeout: 0 } } };
export type Cut = keyof typeof CUTS;

interface ProxyRoute {
  readonly source: TrafficEndpoint;
  readonly target: ChaosNode;
  readonly kind: LinkKind;
  readonly proxy: ProxyHandle;
  readonly cancelCleanup: () => void;
}

export class Network {
  private readonly nodes: readonly ChaosNode[];
  private readonly faultLog: FaultLog;
  private readonly routes: ProxyRoute[] = [];
  private readonly healFunctions = new Set<() => Promise<void>>();
  private embeddedProxy: EmbeddedToxiproxy | undefined;
  private toxicCount = 0;

  constructor(nodes: readonly ChaosNode[], faultLog: FaultLog) {
    this.nodes = nodes;
    this.faultLog = faultLog;
  }

  /**
   * Starts the embedded proxy if `toxiproxyUrl` is undefined. The existing proxies of an external Toxiproxy are not
   * changed.
   */
  async open(toxiproxyUrl?: string): Promise<void> {
    if (toxiproxyUrl === undefined) this.embeddedProxy = await EmbeddedToxiproxy.start();
    const toxiproxy = new Toxiproxy(this.embeddedProxy?.url ?? String(toxiproxyUrl));
    await toxiproxy.getVersion().catch((error: Error) => {
      throw new UserError(`No Toxiproxy is reachable at ${toxiproxy.host}: ${error.message}`);
    });
    for (const target of this.nodes) {
      await this.addRoute(toxiproxy, 'clients', target, 'client');
      for (const source of this.nodes) {
        await this.addRoute(toxiproxy, source, target, 'replication');
        await this.addRoute(toxiproxy, source, target, 'bus');
      }
    }
  }

  /** Partitions `nodes` from the other nodes. Clients still reach them. */
  isolate(nodes: ChaosNode | readonly ChaosNode[], mode?: Cut): Promise<() => Promise<void>> {
    const from = [nodes].flat();
    return this.cut({ from, to: this.nodes.filter((node) => !from.includes(node)) }, mode);
  }

  cut(traffic: Traffic, mode: Cut = 'stall'): Promise<() => Promise<void>> {
    return this.poison(traffic, CUTS[mode], `cut (${mode})`);
  }

  /** Adds `toxics` to the links that carry `traffic`. Resolves to a function that removes only these toxics. */
  async poison(
    traffic: Traffic,
    toxics: Toxics,
    description = Object.keys(toxics).join(', '),
  ): Promise<() => Promise<void>> {
    const [senders, receivers] = [[traffic.from].flat(), [traffic.to].flat()];
    const isSelected = (from: TrafficEndpoint, to: TrafficEndpoint) => senders.includes(from) && receivers.includes(to);
    const isAffected = (from: TrafficEndpoint, to: TrafficEndpoint) =>
      isSelected(from, to) || (!traffic.oneWay && isSelected(to, from));
    const pendingToxics: Promise<Toxic<unknown>>[] = [];
    for (const { source, target, kind, proxy } of this.routes) {
      if (source === target || (traffic.only && kind !== traffic.only)) continue;
      for (const stream of ['upstream', 'downstream'] as const) {
        if (!(stream === 'upstream' ? isAffected(source, target) : isAffected(target, source))) continue;
        for (const [type, attributes] of Object.entries(toxics) as [ToxicType, unknown][]) {
          pendingToxics.push(
            proxy.addToxic({ name: `toxic${this.toxicCount++}`, type, stream, toxicity: 1, attributes }),
          );
        }
      }
    }
    if (pendingToxics.length === 0) throw new Error(`The fault "${description}" matches no link.`);
    const route = `${this.describeEndpoints(senders)} ${traffic.oneWay ? '→' : '↔'} ${this.describeEndpoints(receivers)}`;
    const endFault = this.faultLog.begin(`${route}${traffic.only ? `, ${traffic.only}` : ''}: ${description}`);
    const addedToxics = await Promise.all(pendingToxics);
    const healFault = async () => {
      if (!this.healFunctions.delete(healFault)) return;
      await Promise.all(addedToxics.map((toxic) => toxic.remove()));
      endFault();
    };
    this.healFunctions.add(healFault);
    return healFault;
  }

  async heal(): Promise<void> {
    for (const healFault of this.healFunctions) await healFault();
  }

  async close(): Promise<void> {
    for (const listener of this.nodes.flatMap((node) => [node.listener, node.busListener])) listener.destroy();
    this.embeddedProxy?.close();
    if (!this.embeddedProxy)
      await Promise.allSettled(this.routes.map(({ proxy, cancelCleanup }) => proxy.remove().then(cancelCleanup)));
  }

  private async addRoute(
    toxiproxy: Toxiproxy,
    source: TrafficEndpoint,
    target: ChaosNode,
    kind: LinkKind,
  ): Promise<void> {
    const [listener, offset] = kind === 'bus' ? [target.busListener, BUS_PORT_OFFSET] : [target.listener, 0];
    const name = `slotkeep-${this.describeEndpoints([source])}-${target.name}-${kind}-${randomUUID()}`;
    const cancelCleanup = this.embeddedProxy
      ? () => {}
      : registerCleanupTask({ proxyUrl: `${toxiproxy.host}/proxies/${name}` });
    const upstream = `${LOOPBACK}:${target.realPort + offset}`;
    const proxy = await toxiproxy.createProxy({ name, listen: `${LOOPBACK}:0`, upstream });
    listener.routes.set(source === 'clients' ? LOOPBACK : source.sourceAddress, splitAddress(proxy.listen).port);
    this.routes.push({ source, target, kind, proxy, cancelCleanup });
  }

  private describeEndpoints(endpoints: readonly TrafficEndpoint[]): string {
    const names = endpoints.map((endpoint) => (endpoint === 'clients' ? endpoint : endpoint.name));
    const nodeCount = endpoints.filter((endpoint) => endpoint !== 'clients').length;
    if (nodeCount < this.nodes.length - 1) return names.join(', ');
    const nodes = nodeCount === this.nodes.length ? 'all nodes' : 'the other nodes';
    return endpoints.includes('clients') ? `clients and ${nodes}` : nodes;
  }
}
