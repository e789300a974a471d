/** Gives cluster mode access to the server's sockets. */
import type { ClusterTransport } from '../cluster/dependencies.ts';
import { CLUSTER_PORT } from '../cluster/settings.ts';
import type { FeatureContext } from '../execution/feature-context.ts';
import { listenOnAll } from './net/listeners.ts';
import type { Transport } from './tls/transport.ts';

export function createClusterTransport(context: FeatureContext, transport: Transport): ClusterTransport {
  return {
    connect: (tlsSetting, host, port) => transport.connect(tlsSetting, host, port),
    getTlsConnectOptions: () => transport.getTlsConnectOptions(),
    listenForBus: (port, bind, accept) =>
      listenOnAll(context, port, CLUSTER_PORT.name, transport.createBusAcceptOptions(accept), bind),
  };
}
