/**
 * Subscriptions that survive failovers and slot migrations.
 *
 * A cluster broadcasts ordinary messages to every node, so they are delivered from one node only, `deliveryNode`. The
 * nodes of the PubSubRoute are subscribed to as well, so that PUBLISH and PUBSUB count the subscriber. A shard channel
 * is subscribed to at the owner of its slot.
 *
 * Keyspace events stay on the node that generated them, and replicas repeat those of their primary. So every node is
 * subscribed to, and an event is delivered only if its node is a primary. A promoted replica's events are then
 * delivered from the first one on, before any slot map reports the promotion.
 */

import { Args } from '../../node/protocol/args.ts';
import { ReplyError } from '../../node/protocol/errors.ts';
import { performance, sleep } from '../../node/protocol/real-timers.ts';
import type { Backend, BackendWatcher } from './backend.ts';
import { createClosedError, createUnavailableError, PARTIAL_MAP_ERROR, RouterError } from './errors.ts';
import { PubSubConnection, type PubSubListener } from './pubsub-connection.ts';
import type { ServerNode } from './slot-map.ts';
import type { TransportOptions } from './transport.ts';

export type SubscriptionKind = 'channel' | 'pattern' | 'shard';

export interface Message {
  readonly kind: SubscriptionKind;
  /** The channel or pattern that was subscribed to, as a latin1 string. */
  readonly name: string;
  readonly channel: Buffer;
  readonly payload: Buffer;
}

/** Neither method may throw. */
export interface SubscriberListener {
  onMessage(message: Message): void;
  /** Called after a subscription has ended because the user lost the permission for it. */
  onRevoked(kind: SubscriptionKind, name: string, cause: Error): void;
}

interface Subscription {
  readonly id: string;
  readonly kind: SubscriptionKind;
  readonly name: string;
}

/** The prefix of each kind's command and message names, as in PSUBSCRIBE and `pmessage`. */
export const KIND_PREFIXES = { channel: '', pattern: 'p', shard: 's' } as const;
const MESSAGE_KINDS = new Map<string, SubscriptionKind>([
  ['message', 'channel'],
  ['pmessage', 'pattern'],
  ['smessage', 'shard'],
]);
const EVENT_PREFIXES = ['__keyspace@', '__keyevent@'];
const RETRY_DELAY_MS = 50;

function isEventChannel(name: string): boolean {
  return EVENT_PREFIXES.some((prefix) => name.startsWith(prefix));
}

function mayMatchEvents({ kind, name }: Subscription): boolean {
  if (kind !== 'pattern') return kind === 'channel' && isEventChannel(name);
  const [literal] = name.split(/[*?[\\]/, 1);
  return isEventChannel(literal) || EVENT_PREFIXES.some((prefix) => prefix.startsWith(literal));
}

function isPermanentError(error: Error): boolean {
  if (error instanceof ReplyError) return !/^(MOVED|ASK|TRYAGAIN|CLUSTERDOWN|LOADING) /.test(error.message);
  return error instanceof RouterError && error.isPermanent;
}

function isPermissionError(error: Error): boolean {
  return error instanceof RouterError ? error.code === 'AUTH_FAILED' : error.message.startsWith('NOPERM');
}

export class Subscriber implements BackendWatcher, PubSubListener {
  private readonly backend: Backend;
  private readonly options: TransportOptions;
  private readonly listener: SubscriberListener;
  private readonly subscriptions = new Map<string, Subscription>();
  private readonly connections = new Map<ServerNode, PubSubConnection>();
  private deliveryNode: ServerNode | undefined;
  /** The sum of the slot map and route versions that the subscriptions match, or -1 if they need reconciliation. */
  private reconciledVersion = -1;
  private isClosed = false;

  constructor(backend: Backend, options: TransportOptions, listener: SubscriberListener) {
    const { tls, connectTimeoutMs } = backend.options;
    this.backend = backend;
    this.options = { tls, connectTimeoutMs, ...options };
    this.listener = listener;
    backend.watchers.add(this);
  }

  /**
   * `name` is a latin1 string. Resolves once the subscription is active; rejects with a ReplyError or a RouterError.
   */
  async subscribe(kind: SubscriptionKind, name: string): Promise<void> {
    const id = `${kind} ${name}`;
    const subscription = this.subscriptions.get(id) ?? { id, kind, name };
    if (this.backend.isMapPartial && mayMatchEvents(subscription)) throw new ReplyError(PARTIAL_MAP_ERROR);
    const deadlineMs = performance.now() + this.backend.maxPauseMs;
    this.subscriptions.set(id, subscription);
    while (this.subscriptions.has(id) && !this.isClosed) {
      const error = await this.reconcileSubscription(subscription);
      if (error === undefined) return;
      if (isPermanentError(error) || performance.now() > deadlineMs) {
        void this.unsubscribe(kind, name);
        throw isPermanentError(error) ? error : createUnavailableError(error.message);
      }
      await Promise.all([this.backend.refresh(), sleep(RETRY_DELAY_MS)]);
    }
    if (this.isClosed) throw createClosedError();
  }

  /** No message of the subscription is delivered after this call. Resolves once the servers have confirmed it. */
  async unsubscribe(kind: SubscriptionKind, name: string): Promise<void> {
    const subscription = this.subscriptions.get(`${kind} ${name}`);
    if (subscription === undefined) return;
    this.subscriptions.delete(subscription.id);
    await Promise.all([...this.connections.values()].map((connection) => this.unsubscribeAt(subscription, connection)));
  }

  close(): void {
    this.isClosed = true;
    this.subscriptions.clear();
    this.backend.watchers.delete(this);
    for (const { transport } of this.connections.values()) transport.close(createClosedError());
  }

  runMaintenance(): void {
    const version = this.backend.map.version + this.backend.pubSubRoute.version;
    if (this.reconciledVersion === version) return;
    this.reconciledVersion = version;
    for (const { node, transport } of this.connections.values())
      if (node.isFailed) transport.drop('the cluster marked the node as failed');
    for (const subscription of this.subscriptions.values()) void this.resubscribe(subscription);
  }

  onPush(connection: PubSubConnection, items: Buffer[]): void {
    const type = String(items[0]);
    const kind = MESSAGE_KINDS.get(type);
    if (kind === undefined && type !== 'sunsubscribe') return;
    const name = items[1].toString('latin1');
    if (kind === undefined) {
      // An unsolicited `sunsubscribe` means that the channel's slot has migrated from the node.
      if (connection.subscriptions.delete(`shard ${name}`)) this.scheduleReconciliation();
      return;
    }
    const [channel, payload] = items.slice(-2);
    const deliver = (): void => {
      if (this.subscriptions.has(`${kind} ${name}`)) this.listener.onMessage({ kind, name, channel, payload });
    };
    if (kind === 'shard' || !this.backend.isCluster) deliver();
    else if (isEventChannel(channel.toString('latin1', 0, EVENT_PREFIXES[0].length)))
      connection.deliverIfPrimary(deliver);
    else if (connection.node === this.deliveryNode) deliver();
  }

  onClose(connection: PubSubConnection): void {
    this.connections.delete(connection.node);
    if (connection.node === this.deliveryNode) this.deliveryNode = undefined;
    if (!this.isClosed && connection.subscriptions.size > 0) this.scheduleReconciliation();
  }

  private scheduleReconciliation(): void {
    this.reconciledVersion = -1;
    void this.backend.refresh();
  }

  private async resubscribe(subscription: Subscription): Promise<void> {
    const { id, kind, name } = subscription;
    const error = await this.reconcileSubscription(subscription);
    if (error === undefined || !isPermissionError(error) || this.subscriptions.get(id) !== subscription) return;
    void this.unsubscribe(kind, name);
    this.listener.onRevoked(kind, name, error);
  }

  /**
   * Subscribes at the nodes that `subscription` needs, and unsubscribes elsewhere. Resolves to the error of its main
   * node, if any.
   */
  private async reconcileSubscription(subscription: Subscription): Promise<Error | undefined> {
    const { map, isCluster, pubSubRoute } = this.backend;
    const countingNodes = isCluster && subscription.kind !== 'shard' ? pubSubRoute.nodes : [];
    // A connected `deliveryNode` is kept even if it accepts no new connections, because the other subscriptions are
    // there.
    if (this.deliveryNode === undefined || this.deliveryNode.isFailed || !this.connections.has(this.deliveryNode))
      this.deliveryNode = countingNodes[0] ?? map.owners[map.defaultSlot];
    const mainNode =
      subscription.kind === 'shard' ? map.owners[Args.of(subscription.name).getSlot(0)] : this.deliveryNode;
    if (mainNode === undefined) {
      this.reconciledVersion = -1;
      return new Error('No node serves the slot of the channel.');
    }
    const otherNodes =
      isCluster && mayMatchEvents(subscription) ? map.nodes.filter(({ isFailed }) => !isFailed) : countingNodes;
    for (const connection of this.connections.values()) {
      if (connection.node !== mainNode && !otherNodes.includes(connection.node))
        void this.unsubscribeAt(subscription, connection);
    }
    const [error] = await Promise.all([mainNode, ...otherNodes].map((node) => this.subscribeAt(subscription, node)));
    return error;
  }

  private async subscribeAt({ id, kind, name }: Subscription, node: ServerNode): Promise<Error | undefined> {
    if (!this.connections.has(node) && !node.isBackingOff)
      this.connections.set(node, new PubSubConnection(node, this.options, this));
    const connection = this.connections.get(node);
    const result = connection?.subscriptions.get(id) ?? connection?.request([`${KIND_PREFIXES[kind]}subscribe`, name]);
    if (result) connection?.subscriptions.set(id, result);
    const error = result ? await result : node.connectError;
    if (error !== undefined) {
      connection?.subscriptions.delete(id);
      this.reconciledVersion = -1;
    }
    return error;
  }

  private async unsubscribeAt({ id, kind, name }: Subscription, connection: PubSubConnection): Promise<void> {
    if (connection.subscriptions.delete(id)) await connection.request([`${KIND_PREFIXES[kind]}unsubscribe`, name]);
  }
}
