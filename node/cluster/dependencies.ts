/** The other features and the sockets that cluster mode uses. */
import type { AccessControl } from '../acl/access-control.ts';
import type { SettingDefinition } from '../execution/settings/setting.ts';
import type { Persistence } from '../persistence/persistence.ts';
import type { Listener, Socket } from '../platform/network.ts';
import type { PubSub } from '../pubsub/pubsub.ts';
import type { Replication } from '../replication/replication.ts';
import type { LibraryStore } from '../scripting/libraries.ts';
import type { Watches } from '../transactions/watches.ts';
import type { TlsConnectOptions } from './bus/tls-heartbeat-sender.ts';

export interface ClusterTransport {
  /** Connects with TLS if `tlsSetting` is enabled. */
  connect(tlsSetting: SettingDefinition<boolean>, host: string, port: number): Socket;
  getTlsConnectOptions(): TlsConnectOptions;
  /** Accepts bus links on `port` at every address of `bind`, with TLS if `tls-cluster` is enabled. */
  listenForBus(port: number, bind: readonly string[], accept: (socket: Socket) => void): Promise<Listener[]>;
}

export interface ClusterDependencies {
  readonly access: AccessControl;
  readonly libraries: LibraryStore;
  readonly pubsub: PubSub;
  readonly replication: Replication;
  readonly storage: Persistence;
  readonly transport: ClusterTransport;
  readonly watches: Watches;
}
