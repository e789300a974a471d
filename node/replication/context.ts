/** The dependencies of replication. */
import type { Client } from '../execution/client.ts';
import type { FeatureContext } from '../execution/feature-context.ts';
import type { Dataset } from '../persistence/rdb/dataset.ts';
import type { Storage } from '../persistence/storage.ts';
import type { Socket, SocketReader } from '../platform/network.ts';
import type { PrimaryAddress } from './control.ts';

/** The socket operations that node/server supplies. */
export interface ReplicationTransport {
  /** Uses TLS if `tls-replication` is set. A host name is resolved at each call. */
  connect(target: PrimaryAddress, reader: SocketReader): Socket;
  getSocket(client: Client): Socket;
  /** Registers the connection to the primary as a client, so that CLIENT LIST and CLIENT KILL find it. */
  registerPrimaryClient(socket: Socket): Client;
}

export interface ReplicationContext extends FeatureContext, Dataset {
  readonly storage: Storage;
  readonly transport: ReplicationTransport;
}
