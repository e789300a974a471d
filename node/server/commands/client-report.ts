/** The fields of a connection in CLIENT LIST. Client filters read the same fields. */

import { DEFAULT_USER } from '../../acl/user.ts';
import type { Keyspace } from '../../keyspace/keyspace.ts';
import { getDescriptor } from '../../platform/system/socket-handles.ts';
import { formatReport } from '../../protocol/client-filters.ts';
import type { PubSub } from '../../pubsub/pubsub.ts';
import type { Tracker, Tracking } from '../../tracking/tracking.ts';
import { getTransaction } from '../../transactions/transaction.ts';
import type { Watches } from '../../transactions/watches.ts';
import type { Connection } from '../net/connection.ts';

/** The features that keep state for each client. */
export interface ClientStateSources {
  readonly keyspace: Keyspace;
  readonly pubsub: PubSub;
  readonly tracking: Tracking;
  readonly watches: Watches;
}

export function buildClientReport({ keyspace, pubsub, tracking, watches }: ClientStateSources, connection: Connection) {
  const { client, queryBuffer, outputBuffer, pendingInputBytes, pendingOutputBytes } = connection;
  const queue = getTransaction(client)?.queue;
  const tracker = tracking.trackers.get(client.id);
  const getSecondsSince = (sinceMs: number) => Math.max(0, Math.floor((keyspace.unit.nowMs - sinceMs) / 1000));
  return {
    id: client.id,
    addr: connection.address,
    laddr: connection.localAddress,
    fd: getDescriptor(connection.socket),
    name: client.name,
    age: getSecondsSince(client.createdAtMs),
    idle: getSecondsSince(client.activeAtMs),
    flags: formatFlags(connection, watches.isDirty(client), tracker),
    capa: client.supportsRedirect ? 'r' : '',
    db: client.db.index,
    sub: pubsub.channels.getClientCount(client),
    psub: pubsub.patterns.getClientCount(client),
    ssub: pubsub.shardChannels.getClientCount(client),
    multi: queue?.count ?? -1,
    watch: watches.getKeyCount(client),
    qbuf: pendingInputBytes,
    'qbuf-free': queryBuffer.buf.size - queryBuffer.end,
    'argv-mem': client.isRunning ? client.call.args.rawSize : 0,
    'multi-mem': queue?.sizeBytes ?? 0,
    rbs: client.reply.buf.size,
    rbp: outputBuffer.largestChunkBytes,
    obl: client.reply.size,
    oll: outputBuffer.deferredChunkCount,
    omem: pendingOutputBytes - client.reply.size,
    'tot-mem': getClientMemoryBytes(connection),
    events: connection.socket.writableLength > 0 ? 'rw' : 'r',
    cmd: client.lastCommand?.name ?? 'NULL',
    user: client.user?.name ?? DEFAULT_USER,
    redir: tracker?.redirectId ?? -1,
    resp: client.reply.resp3 ? 3 : 2,
    'lib-name': client.libraryName,
    'lib-ver': client.libraryVersion,
    'tot-net-in': connection.receivedBytes,
    'tot-net-out': outputBuffer.sentBytes,
    'tot-cmds': client.commandCount,
  };
}

/** Returns the line of `connection` in CLIENT LIST, or an empty string if `connection` is undefined. */
export function describeConnection(sources: ClientStateSources, connection: Connection | undefined): string {
  return connection === undefined ? '' : formatReport(buildClientReport(sources, connection));
}

/** Returns the bytes of the client's buffers, its queued or blocked commands, and its name and library information. */
export function getBufferBytes({ client, pendingInputBytes, pendingOutputBytes }: Connection): number {
  const commandBytes = (getTransaction(client)?.queue.sizeBytes ?? 0) + (client.suspension?.sizeBytes ?? 0);
  const labelBytes = client.name.length + client.libraryName.length + client.libraryVersion.length;
  return pendingInputBytes + pendingOutputBytes + commandBytes + labelBytes;
}

export function getClientMemoryBytes(connection: Connection): number {
  return getBufferBytes(connection) + connection.client.stateBytes;
}

function formatFlags({ client, socket }: Connection, isWatchBroken: boolean, tracker: Tracker | undefined): string {
  const letters = [
    client.isMonitor && 'O',
    client.outputClass === 'replica' && 'S',
    client.isPrimary && 'M',
    client.outputClass === 'pubsub' && 'P',
    getTransaction(client) && 'x',
    client.suspension && 'b',
    tracker && 't',
    tracker?.isRedirectBroken && 'R',
    tracker?.mode === 'bcast' && 'B',
    isWatchBroken && 'd',
    socket.remoteAddress === undefined && 'U',
    !client.isEvictable && 'e',
    !client.touchesKeys && 'T',
  ];
  return letters.filter(Boolean).join('') || 'N';
}
