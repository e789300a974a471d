/**
 * Sentinel emulation: a cluster of one shard is shown as one service in which every node is also a sentinel.
 *
 * A Sentinel client does not handle MOVED. It rediscovers the primary when its connection closes, when it gets a
 * READONLY error, or when it receives `+switch-master`, so a demoted primary does all three.
 */

import type { Client } from '../execution/client.ts';
import { ArgsBuilder } from '../protocol/args.ts';
import { ReplyError } from '../protocol/errors.ts';
import type { PubSub } from '../pubsub/pubsub.ts';
import type { ClusterNode } from './cluster-node.ts';
import { getEndpoint, getPort } from './endpoints.ts';
import { hasInSyncCopy, type NodeAddress, type NodeRecord, type ShardRecord } from './protocol/topology/records.ts';

export const NOT_THE_PRIMARY = new ReplyError("READONLY You can't write against a read only replica.");

const SLOTS_HIDDEN = new ReplyError(
  'ERR This connection has sent SENTINEL MASTERS, so it is shown no slots. Use another connection.',
);
/** A sentinel connection sends only HELLO and AUTH before SENTINEL MASTERS. */
const MAX_SENTINEL_HANDSHAKE_COMMANDS = 2;

/** Returns undefined if no service name is set, or if no single shard owns all slots. */
export function getServiceShard({ settings, view }: ClusterNode): ShardRecord | undefined {
  return settings.serviceName === '' ? undefined : view.soleShard;
}

export interface Service {
  readonly shard: ShardRecord;
  readonly primary: NodeRecord;
  readonly replicas: NodeRecord[];
}

export function findService(cluster: ClusterNode, name = cluster.settings.serviceName): Service | undefined {
  const shard = name === cluster.settings.serviceName ? getServiceShard(cluster) : undefined;
  const primary = shard && cluster.view.nodes.get(shard.primary);
  return primary && { shard, primary, replicas: cluster.view.listMembers(shard.id).filter((node) => node !== primary) };
}

/** A partitioned primary reports itself as down, which makes clients try the next sentinel. */
export function isOutOfService({ stateMachine, status, view }: ClusterNode, node: NodeRecord): boolean {
  if (node.id !== view.myId) return stateMachine.getHealth(node) !== 'ok';
  return view.isPrimary && !status.primary;
}

export function isUsableReplica(cluster: ClusterNode, shard: ShardRecord, node: NodeRecord): boolean {
  return hasInSyncCopy(shard, node.id) && !isOutOfService(cluster, node);
}

function clearReportedMode(client: Client): void {
  client.reportedMode = undefined;
}

/**
 * StackExchange.Redis requires INFO to say `sentinel` on its connections to sentinels and `standalone` on those for
 * data, and here both reach one port. It sends SENTINEL MASTERS before INFO on both. Only on those for data do CLIENT
 * and CONFIG commands come first.
 */
export function markSentinelClient(client: Client): void {
  client.reportedMode ??= client.commandCount <= MAX_SENTINEL_HANDSHAKE_COMMANDS ? 'sentinel' : 'standalone';
  client.onReset(clearReportedMode);
}

/**
 * StackExchange.Redis treats any server that supports CLUSTER NODES as a cluster, and then rejects cross-slot commands.
 */
export function rejectSentinelClient({ reportedMode }: Client): void {
  if (reportedMode !== undefined) throw SLOTS_HIDDEN;
}

/**
 * Call this before blocked clients are failed at a demotion. A Sentinel client retries its command after a closed
 * connection, but not after an error. The router and the SDK follow MOVED.
 */
export function closeBlockedClients(cluster: ClusterNode, clients: Client[]): void {
  if (getServiceShard(cluster) === undefined) return;
  for (const { suspension, isRouting, connection } of clients)
    if (suspension?.isOpenEnded && !isRouting) connection?.destroy();
}

export function getServiceHost({ settings }: ClusterNode, address: NodeAddress): string {
  return getEndpoint(address, settings.endpointType) ?? address.host;
}

/**
 * Returns true if the client must be disconnected at a demotion. Subscribers stay, since messages reach every node and
 * some wait for the event, and so do administrative tools. The router and the SDK are redirected instead.
 */
function reliesOnPrimary({ outputClass, isPrimary, isMonitor, isRouting, lastCommand }: Client): boolean {
  if (isRouting) return false;
  const family = lastCommand?.parent?.name;
  return outputClass === 'normal' && !isPrimary && !isMonitor && family !== 'cluster' && family !== 'sentinel';
}

function getEventAddress(cluster: ClusterNode, { address }: NodeRecord): [host: string, port: number] {
  return [getServiceHost(cluster, address), getPort(address, cluster.settings.replicatesOverTls)];
}

function publishEvent(pubsub: PubSub, channel: string, fields: (string | number)[]): void {
  const event = new ArgsBuilder();
  event.addText(channel);
  event.addText(fields.join(' '));
  pubsub.deliver(event.args, 0, false);
}

/** Lettuce reads the list of replicas again only after an event. */
export function announceReplicaChanges(cluster: ClusterNode, pubsub: PubSub): void {
  let usableIds = new Set<string>();
  cluster.events.on('change', () => {
    const { settings } = cluster;
    const service = findService(cluster);
    if (!service) return;
    const { shard, primary, replicas } = service;
    const previousIds = usableIds;
    usableIds = new Set(replicas.filter((node) => isUsableReplica(cluster, shard, node)).map(({ id }) => id));
    for (const node of replicas.filter(({ id }) => usableIds.has(id) !== previousIds.has(id))) {
      const address = getEventAddress(cluster, node);
      const fields = ['slave', address.join(':'), ...address, '@', settings.serviceName];
      publishEvent(pubsub, usableIds.has(node.id) ? '-sdown' : '+sdown', [
        ...fields,
        ...getEventAddress(cluster, primary),
      ]);
    }
  });
}

/** Each node notifies only its own subscribers, as each sentinel does. */
export function announceSwitches(cluster: ClusterNode, pubsub: PubSub, listClients: () => Client[]): void {
  let primary: NodeRecord | undefined;
  let wasPrimary = false;
  cluster.events.on('change', () => {
    const { view, status, settings } = cluster;
    const previousPrimary = primary;
    primary = findService(cluster)?.primary;
    const isSwitch = previousPrimary?.id !== primary?.id;
    const wasDemoted = (wasPrimary && !status.primary) || (isSwitch && previousPrimary?.id === view.myId);
    wasPrimary = status.primary !== undefined;
    if (!previousPrimary || !primary) return;

    if (wasDemoted) for (const client of listClients().filter(reliesOnPrimary)) client.connection?.end();
    if (!isSwitch) return;
    const addresses = [previousPrimary, primary].flatMap((node) => getEventAddress(cluster, node));
    publishEvent(pubsub, '+switch-master', [settings.serviceName, ...addresses]);
  });
}
