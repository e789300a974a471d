/** The replies that are text: CLUSTER NODES and CLUSTER INFO. */

import type { Client } from '../../execution/client.ts';
import { toRanges } from '../../protocol/slot-ranges.ts';
import type { ClusterNode } from '../cluster-node.ts';
import { getClientPort } from '../endpoints.ts';
import { isDown, isStarting, listSlotOwners } from '../health.ts';
import { isUndecided } from '../migration/record-queries.ts';
import type { Health } from '../protocol/failure-detector.ts';
import type { NodeRecord } from '../protocol/topology/records.ts';
import type { ReadonlyClusterView } from '../protocol/topology/view.ts';
import { describeProblem } from '../status-text.ts';
import { listUnownedKeySlots } from '../unowned-keys.ts';

const HEALTH_FLAGS: Record<Health, string> = { ok: '', pfail: ',fail?', fail: ',fail' };

/** Formats the slots of key-by-key migrations. CLUSTER NODES shows them only on the `myself` line. */
function formatOpenSlots(view: ReadonlyClusterView): string[] {
  return view.myShard.moves
    .filter((migration) => migration.kind === 'keys' && isUndecided(migration))
    .map(
      ({ ranges, side, peer }) =>
        `[${ranges[0].first}${side === 'source' ? '->-' : '-<-'}${view.shards.get(peer)?.primary}]`,
    );
}

export function formatNodeLine(cluster: ClusterNode, node: NodeRecord, client: Client): string {
  const { view, stateMachine } = cluster;
  const { host, hostname, busPort } = node.address;
  const primaryId = view.getFollowedPrimaryId(node);
  const peer = stateMachine.getPeerStatus(node.id);
  const health = stateMachine.getHealth(node);
  const ranges = primaryId ? [] : view.slotMap.getRanges(node.shardId);
  return [
    node.id,
    `${host}:${getClientPort(node.address, client)}@${busPort}${hostname && `,${hostname}`}`,
    `${node.id === view.myId ? 'myself,' : ''}${primaryId ? 'slave' : 'master'}${HEALTH_FLAGS[health]}`,
    primaryId ?? '-',
    cluster.toUnixMs(peer?.pingSentAtMs),
    cluster.toUnixMs(peer?.pongAtMs),
    view.shards.get(node.shardId)?.epoch ?? 0,
    health === 'ok' ? 'connected' : 'disconnected',
    ...ranges.map(({ first, last }) => (first === last ? first : `${first}-${last}`)),
    ...(node.id === view.myId && !primaryId ? formatOpenSlots(view) : []),
  ].join(' ');
}

export function formatClusterNodes(cluster: ClusterNode, client: Client): string {
  const nodeLines = [...cluster.view.nodes.values()].map((node) => `${formatNodeLine(cluster, node, client)}\n`);
  const handshakeLines = cluster.stateMachine
    .listHandshakes()
    .map(
      ({ token, address }) =>
        `${token} ${address.host}:${address.port}@${address.busPort} handshake - 0 0 0 disconnected\n`,
    );
  return [...nodeLines, ...handshakeLines].join('');
}

export function formatClusterInfo(cluster: ClusterNode): string {
  const { view, stateMachine, bus, settings } = cluster;
  const primaries = listSlotOwners(view);
  const filterByHealth = (health: Health, nodes: Iterable<NodeRecord>) =>
    [...nodes].filter((node) => stateMachine.getHealth(node) === health);
  const countSlots = (health: Health) =>
    filterByHealth(health, primaries)
      .flatMap(({ shardId }) => view.slotMap.getRanges(shardId))
      .reduce((count, { first, last }) => count + last - first + 1, 0);

  const status = stateMachine.getStatus();
  const { data } = cluster.options;
  const fields = {
    state:
      (view.isPrimary && status.state === 'down') ||
      isDown(view, settings.requireFullCoverage) ||
      isStarting(cluster, cluster.readNowMs())
        ? 'fail'
        : 'ok',
    slots_assigned: view.slotMap.assignedCount,
    slots_ok: countSlots('ok'),
    slots_pfail: countSlots('pfail'),
    slots_fail: countSlots('fail'),
    nodes_pfail: filterByHealth('pfail', view.nodes.values()).length,
    nodes_fail: filterByHealth('fail', view.nodes.values()).length,
    known_nodes: view.nodes.size + stateMachine.listHandshakes().length,
    size: primaries.length,
    current_epoch: view.currentEpoch,
    my_epoch: view.myShard.epoch,
    shard_state: status.state,
    shard_problem_code: status.problem?.code ?? '',
    shard_problem: describeProblem(view, status),
    shard_in_sync: view.myShard.inSync.map(({ nodeId }) => nodeId).join(),
    shard_eligible: view.myShard.eligible.map(({ nodeId }) => nodeId).join(),
    shard_copy_stale: Number(status.isCopyStale),
    shard_min_copies: status.commitFloor,
    shard_committed_offset: data.committedOffset,
    shard_voters: view.myShard.voters.join(),
    unowned_key_slots: toRanges(listUnownedKeySlots(cluster))
      .map((range) => range.join('-'))
      .join(),
    last_meet_error: cluster.lastMeetError,
    clock_lag_ms: data.clock.lagMs,
    stats_messages_sent: bus.stats.messagesSent,
    stats_messages_received: bus.stats.messagesReceived,
  };
  return Object.entries(fields)
    .map(([name, value]) => `cluster_${name}:${value}\r\n`)
    .join('');
}
