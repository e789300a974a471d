/** The replies that are nested arrays and maps: CLUSTER SLOTS, SHARDS and LINKS. */

import type { Client } from '../../execution/client.ts';
import { writeTree } from '../../protocol/reply-tree.ts';
import type { RespWriter } from '../../protocol/resp-writer.ts';
import type { ClusterNode } from '../cluster-node.ts';
import { getClientPort, getEndpoint } from '../endpoints.ts';
import { hasInSyncCopy, type NodeRecord, type ShardId } from '../protocol/topology/records.ts';
import type { ReadonlyClusterView } from '../protocol/topology/view.ts';

/** Lists the primary, even if failed, since clients reject a slot map with gaps; then the healthy in-sync replicas. */
function listRoutableNodes(view: ReadonlyClusterView, shardId: ShardId): NodeRecord[] {
  const shard = view.shards.get(shardId);
  if (!shard) return [];
  const replicas = shard.replicas.flatMap((id) => (hasInSyncCopy(shard, id) && view.nodes.get(id)) || []);
  return [view.getPrimary(shardId) ?? [], replicas.filter((node) => !node.failed && node.shardId === shardId)].flat();
}

export function writeSlots({ view, settings: { endpointType } }: ClusterNode, reply: RespWriter, client: Client): void {
  reply.array(view.slotMap.ranges.length);
  for (const { first, last, shardId } of view.slotMap.ranges) {
    const nodes = listRoutableNodes(view, shardId);
    reply.array(2 + nodes.length);
    reply.integer(first);
    reply.integer(last);
    for (const { id, address, zone } of nodes) {
      const endpoint = getEndpoint(address, endpointType);
      reply.array(4);
      if (endpoint === undefined) reply.null();
      else reply.bulkText(endpoint);
      reply.integer(getClientPort(address, client));
      reply.bulkText(id);
      writeTree(reply, {
        ip: endpointType === 'ip' ? undefined : address.host,
        hostname: (endpointType !== 'hostname' && address.hostname) || undefined,
        'availability-zone': zone || undefined,
      });
    }
  }
}

export function writeShards({ view, stateMachine, settings, options }: ClusterNode, reply: RespWriter): void {
  const shards = [...view.shards.values()]
    .map((shard) => ({ shard, members: view.listMembers(shard.id) }))
    .filter(({ members }) => members.length > 0);
  reply.array(shards.length);
  for (const { shard, members } of shards) {
    const ranges = view.slotMap.getRanges(shard.id);
    reply.map(3);
    reply.bulkText('slots');
    reply.array(ranges.length * 2);
    for (const { first, last } of ranges) {
      reply.integer(first);
      reply.integer(last);
    }
    reply.bulkText('nodes');
    reply.array(members.length);
    members.sort((a, b) => Number(b.id === shard.primary) - Number(a.id === shard.primary));
    for (const { id, address, failed, zone } of members) {
      writeTree(reply, {
        id,
        port: address.port || undefined,
        'tls-port': address.tlsPort,
        ip: address.host,
        endpoint: getEndpoint(address, settings.endpointType) ?? '',
        hostname: address.hostname || undefined,
        role: id === shard.primary ? 'master' : 'replica',
        'replication-offset': id === view.myId ? options.data.offset : (stateMachine.getPeerStatus(id)?.offset ?? 0),
        health: failed ? 'fail' : hasInSyncCopy(shard, id) ? 'online' : 'loading',
        'availability-zone': zone || undefined,
      });
    }
    reply.bulkText('id');
    reply.bulkText(shard.id);
  }
}

export function writeLinks({ bus }: ClusterNode, reply: RespWriter): void {
  const links = [...bus.links].filter((link) => link.isOpen && link.isAddressed);
  reply.array(links.length);
  for (const { direction, peerId, createdAtUnixMs, backlogBytes } of links) {
    writeTree(reply, {
      direction,
      node: peerId,
      'create-time': createdAtUnixMs,
      events: backlogBytes > 0 ? 'rw' : 'r',
      'send-buffer-allocated': backlogBytes,
      'send-buffer-used': backlogBytes,
    });
  }
}
