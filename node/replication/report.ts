/** The replies of ROLE and INFO replication. */

import type { Clock } from '../platform/platform.ts';
import type { RespWriter } from '../protocol/resp-writer.ts';
import type { Replication } from './replication.ts';
import { MIN_REPLICAS_TO_WRITE, REPLICA_PRIORITY, REPLICA_READ_ONLY } from './settings.ts';
import type { Upstream } from './upstream.ts';

type Fields = Record<string, string | number>;

export function replyRole({ context, isReplica, replicas, upstream }: Replication, reply: RespWriter): void {
  const { head } = context.keyspace.log;
  if (isReplica) {
    reply.array(5);
    reply.bulkText('slave');
    reply.bulkText(upstream?.target.host ?? '?');
    reply.integer(upstream?.target.port ?? 0);
    reply.bulkText(upstream?.state ?? 'none');
    return reply.integer(upstream?.state === 'connected' ? head : -1);
  }
  const onlineReplicas = replicas.filter(({ state }) => state !== 'syncing');
  reply.array(3);
  reply.bulkText('master');
  reply.integer(head);
  reply.array(onlineReplicas.length);
  for (const { ip, handshake, ackedOffset } of onlineReplicas)
    reply.bulkTexts([ip, String(handshake.port), String(ackedOffset)]);
}

export function buildReplicationInfo(replication: Replication, failoverState: string): Fields {
  const { context, isReplica, replicas } = replication;
  const { history, log } = context.keyspace;
  const { keepsBacklog } = log;
  const { id, previousId, previousEndOffset } = history.current;
  const lines = replicas.map(({ ip, handshake, state, ackedOffset, idleSeconds }, index) => [
    `slave${index}`,
    `ip=${ip},port=${handshake.port},state=${state === 'syncing' ? 'send_bulk' : 'online'},offset=${ackedOffset},` +
      `lag=${Math.max(0, idleSeconds - 1)},type=replica`,
  ]);
  return {
    role: isReplica ? 'slave' : 'master',
    ...(isReplica && buildReplicaInfo(replication)),
    connected_slaves: replicas.length,
    ...(context.config.get(MIN_REPLICAS_TO_WRITE).value > 0 && {
      min_slaves_good_slaves: replication.goodReplicaCount,
    }),
    ...Object.fromEntries(lines),
    master_failover_state: failoverState,
    master_replid: id,
    master_replid2: previousId,
    master_repl_offset: log.head,
    second_repl_offset: previousEndOffset < 0 ? -1 : previousEndOffset + 1,
    repl_backlog_active: Number(keepsBacklog),
    repl_backlog_size: log.backlogBytes,
    repl_backlog_first_byte_offset: keepsBacklog ? log.tail + 1 : 0,
    repl_backlog_histlen: keepsBacklog ? log.head - log.tail : 0,
    repl_spilled_bytes: replicas.reduce((sum, { spilledBytes }) => sum + spilledBytes, 0),
  };
}

function buildReplicaInfo({ context, upstream }: Replication): Fields {
  const { head } = context.keyspace.log;
  const isUp = upstream?.state === 'connected';
  return {
    master_host: upstream?.target.host ?? '?',
    master_port: upstream?.target.port ?? 0,
    master_link_status: isUp ? 'up' : 'down',
    master_last_io_seconds_ago: isUp ? upstream.idleSeconds : -1,
    master_sync_in_progress: Number(upstream?.state === 'sync'),
    slave_read_repl_offset: head,
    slave_repl_offset: head,
    ...(upstream !== undefined && !isUp && buildLinkDownInfo(upstream, context.platform.clock)),
    slave_priority: context.config.get(REPLICA_PRIORITY).value,
    slave_read_only: Number(context.config.get(REPLICA_READ_ONLY).value),
    replica_announced: 1,
  };
}

function buildLinkDownInfo(
  { state, syncTotalBytes, syncReadBytes, downSinceMs, lastError }: Upstream,
  clock: Clock,
): Fields {
  return {
    ...(state === 'sync' && { master_sync_total_bytes: syncTotalBytes ?? 0, master_sync_read_bytes: syncReadBytes }),
    master_link_down_since_seconds:
      downSinceMs === undefined ? -1 : Math.floor((clock.readMonotonicMs() - downSinceMs) / 1000),
    ...(lastError !== undefined && { master_link_down_reason: lastError.replace(/[\r\n]/g, ' ') }),
  };
}
