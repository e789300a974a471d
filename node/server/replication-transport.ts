/** Gives replication access to the server's sockets. */
import assert from 'node:assert';
import type { FeatureContext } from '../execution/feature-context.ts';
import type { ReplicationTransport } from '../replication/context.ts';
import { TLS_REPLICATION } from '../replication/settings.ts';
import { Connection } from './net/connection.ts';
import type { Connections } from './net/connections.ts';
import type { Transport } from './tls/transport.ts';

export function createReplicationTransport(
  context: FeatureContext,
  connections: Connections,
  transport: Transport,
): ReplicationTransport {
  return {
    connect: ({ host, port }, reader) => transport.connect(TLS_REPLICATION, host, port, reader).setNoDelay(true),
    getSocket({ id }) {
      const connection = connections.all.get(id);
      assert(connection, `client ${id} has no connection`);
      return connection.socket;
    },
    registerPrimaryClient(socket) {
      const connection = new Connection(context, connections, socket);
      connection.client.isPrimary = true;
      connections.add(connection);
      return connection.client;
    },
  };
}
