/**
 * The node, cluster or router that commands are sent to: its kind, its commands, and a periodically refreshed slot map.
 */

import { ReplyError } from '../../node/protocol/errors.ts';
import { clearInterval, performance, setInterval, sleep } from '../../node/protocol/real-timers.ts';
import { DEFAULT_MAX_PAUSE_MS } from '../defaults.ts';
import { Catalog } from './catalog.ts';
import { summarizeCommands } from './command-summary.ts';
import { Connection } from './connection.ts';
import { RouterError } from './errors.ts';
import { PubSubRoute } from './pubsub-route.ts';
import { ScriptCache } from './script-cache.ts';
import { type ServerNode, SlotMap } from './slot-map.ts';
import { describeEndpoint, type Endpoint, type TransportOptions } from './transport.ts';

export interface BackendOptions extends Pick<TransportOptions, 'tls' | 'username' | 'password' | 'connectTimeoutMs'> {
  /** One reachable seed is enough. */
  seeds: readonly Endpoint[];
  /** How long a command waits for a shard that is down or unresponsive. */
  maxPauseMs?: number;
  /** `TransportOptions.maxReplyBytes` for the connections that carry routed commands. */
  maxRoutedReplyBytes?: number;
  /** Works without COMMAND and CLUSTER SHARDS if the user may not run them. */
  allowsRestrictedUser?: boolean;
}

export type BackendKind = 'node' | 'cluster' | 'router';

export interface BackendWatcher {
  /** Called every `MAINTENANCE_INTERVAL_MS`, and after each refresh of the slot map. */
  runMaintenance(nowMs: number): void;
}

const MAINTENANCE_INTERVAL_MS = 250;
const IDLE_REFRESH_INTERVAL_MS = 2000;
const MIN_REFRESH_INTERVAL_MS = 25;
/** After this timeout a refresh stops waiting for its node, and the next refresh queries another node. */
const REFRESH_TIMEOUT_MS = 250;
const SEED_TIMEOUT_MS = 10_000;

export class Backend {
  readonly kind: BackendKind;
  readonly isCluster: boolean;
  /** True for a Slotkeep node, and for a Slotkeep router in front of any server. */
  readonly isSlotkeep: boolean;
  /**
   * True if the user may not run CLUSTER SHARDS. The slot map then starts at the seed, and only redirects correct it.
   */
  readonly isMapPartial: boolean;
  readonly options: BackendOptions;
  readonly maxPauseMs: number;
  readonly catalog: Catalog;
  /** The HELLO reply of the first seed that responded. */
  readonly hello: Connection['hello'];
  readonly map = new SlotMap();
  readonly scripts = new ScriptCache();
  readonly pubSubRoute = new PubSubRoute(this.map);
  readonly watchers = new Set<BackendWatcher>([this.pubSubRoute]);
  private readonly connections = new Map<ServerNode, Promise<Connection>>();
  /** Nodes with a CLUSTER SHARDS in flight, so that an unresponsive node is queried only once. */
  private readonly queriedNodes = new Set<ServerNode>();
  private readonly closeController = new AbortController();
  private readonly timer: NodeJS.Timeout;
  private nextRefresh: Promise<void> | undefined;
  private lastRefresh: Promise<void> = Promise.resolve();
  private refreshedAtMs = performance.now();
  private nextNodeIndex = 0;

  /** Queries all seeds in parallel. Rejects with a RouterError if none can be used. */
  static async discover(options: BackendOptions, cancelSignal?: AbortSignal): Promise<Backend> {
    if (options.seeds.length === 0) throw new TypeError('options.seeds must contain at least one address.');
    const discovery = new AbortController();
    const signal = cancelSignal ? AbortSignal.any([discovery.signal, cancelSignal]) : discovery.signal;
    try {
      const seedInfo = await Promise.any(options.seeds.map((seed) => querySeed(seed, options, signal)));
      return new Backend(options, seedInfo);
    } catch (error) {
      if (!(error instanceof AggregateError)) throw error;
      const errors: RouterError[] = error.errors;
      const specificError = errors.length === 1 ? errors[0] : errors.find(({ isPermanent }) => isPermanent);
      throw specificError ?? new RouterError('UNREACHABLE', errors.map(({ message }) => message).join(' '), error);
    } finally {
      discovery.abort();
    }
  }

  private constructor(
    options: BackendOptions,
    { seed, hello, commands, shards }: Awaited<ReturnType<typeof querySeed>>,
  ) {
    this.options = options;
    this.maxPauseMs = options.maxPauseMs ?? DEFAULT_MAX_PAUSE_MS;
    this.hello = hello;
    this.catalog = new Catalog(commands);
    this.isCluster = hello.mode === 'cluster';
    this.isMapPartial = this.isCluster && shards === undefined;
    this.kind = this.isCluster ? 'cluster' : hello.router ? 'router' : 'node';
    this.isSlotkeep = this.kind === 'router' || hello.server === 'slotkeep';
    if (shards === undefined) this.map.assignAll(this.map.getNode(seed));
    else this.map.update(shards, seed, options.tls !== undefined);
    this.timer = setInterval(() => this.onTick(), MAINTENANCE_INTERVAL_MS).unref();
  }

  /**
   * Resolves after a slot map query that starts after this call. Concurrent calls share one query, and a failed query
   * leaves the map unchanged.
   */
  refresh(): Promise<void> {
    this.nextRefresh ??= this.lastRefresh.then(async () => {
      await sleep(Math.max(0, this.refreshedAtMs + MIN_REFRESH_INTERVAL_MS - performance.now()));
      this.nextRefresh = undefined;
      this.refreshedAtMs = performance.now();
      this.lastRefresh = Promise.race([this.queryNextNode(), sleep(REFRESH_TIMEOUT_MS, undefined, { ref: false })]);
      await this.lastRefresh;
    });
    return this.nextRefresh;
  }

  close(): void {
    clearInterval(this.timer);
    this.closeController.abort();
  }

  private onTick(): void {
    if (this.isCluster && performance.now() - this.refreshedAtMs > IDLE_REFRESH_INTERVAL_MS) void this.refresh();
    this.notifyWatchers();
  }

  private notifyWatchers(): void {
    const nowMs = performance.now();
    for (const watcher of this.watchers) watcher.runMaintenance(nowMs);
  }

  /** Queries nodes round-robin, so that a partitioned node cannot keep the slot map stale. */
  private async queryNextNode(): Promise<void> {
    const { map, options } = this;
    if (this.closeController.signal.aborted) return;
    const seeds = options.seeds.map((seed) => map.getNode(seed));
    if (!this.isCluster) return this.failOverToSeed(seeds);
    if (this.isMapPartial) return map.reassignUnreachable();
    const availableNodes = [...new Set([...map.nodes, ...seeds])].filter(
      (node) => !this.queriedNodes.has(node) && !node.isBackingOff,
    );
    const healthyNodes = availableNodes.filter(({ isFailed }) => !isFailed);
    const candidates = healthyNodes.some(({ isUsable }) => isUsable) ? healthyNodes : availableNodes;
    if (candidates.length === 0) return;
    const node = candidates[this.nextNodeIndex++ % candidates.length];
    this.queriedNodes.add(node);
    try {
      const connection = await this.getConnection(node);
      const shards = await connection.call('CLUSTER', 'SHARDS');
      node.markConnected();
      map.update(shards, node.endpoint, options.tls !== undefined);
      this.notifyWatchers();
    } catch (error) {
      if (error instanceof RouterError && error.code === 'UNREACHABLE') node.markUnreachable(error);
    } finally {
      this.queriedNodes.delete(node);
    }
  }

  /** Routers are interchangeable, so the next seed replaces one that is unreachable. */
  private failOverToSeed(seeds: ServerNode[]): void {
    if (this.kind === 'router' && !this.map.nodes[0].isUsable)
      this.map.assignAll(seeds[this.nextNodeIndex++ % seeds.length]);
  }

  private getConnection(node: ServerNode): Promise<Connection> {
    const connection =
      this.connections.get(node) ??
      Connection.open(node.endpoint, {
        ...this.options,
        signal: AbortSignal.any([this.closeController.signal]),
        onClose: () => this.connections.delete(node),
      });
    this.connections.set(node, connection);
    return connection;
  }
}

async function querySeed(seed: Endpoint, options: BackendOptions, discoverySignal: AbortSignal) {
  const signal = AbortSignal.any([
    discoverySignal,
    AbortSignal.timeout((options.connectTimeoutMs ?? 0) + SEED_TIMEOUT_MS),
  ]);
  const connection = await Connection.open(seed, { ...options, protocol: 2, signal });
  const { hello } = connection;
  const callIfPermitted = (...argv: string[]) =>
    connection.call(...argv).catch((error: Error) => {
      if (!options.allowsRestrictedUser || !error.message.startsWith('NOPERM')) throw error;
    });
  try {
    const [commandReply, shards] = await Promise.all([
      callIfPermitted('COMMAND'),
      hello.mode === 'cluster' ? callIfPermitted('CLUSTER', 'SHARDS') : undefined,
    ]);
    const commands = commandReply
      ? summarizeCommands(commandReply)
      : (await import('./default-commands.ts')).DEFAULT_COMMANDS;
    return { seed, hello, commands, shards: shards ?? undefined };
  } catch (error) {
    if (!(error instanceof ReplyError)) throw error;
    const message = `${describeEndpoint(seed)} rejected COMMAND or CLUSTER SHARDS, which routing needs: ${error.message}`;
    throw new RouterError('HANDSHAKE_FAILED', message, error);
  } finally {
    connection.close();
  }
}
