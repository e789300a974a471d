/** The listening sockets for clients, which are reopened when CONFIG SET changes `port`, `tls-port` or `bind`. */
import type { TLSSocket } from 'node:tls';
import type { AccessControl } from '../acl/access-control.ts';
import type { FeatureContext } from '../execution/feature-context.ts';
import { BIND, CLUSTER_ENABLED, PORT, TLS_PORT } from '../execution/shared-settings.ts';
import type { Listener } from '../platform/network.ts';
import { createAcceptOptions, receiveDecrypted } from '../protocol/direct-socket.ts';
import type { Connections } from './net/connections.ts';
import { listenForClients } from './net/listeners.ts';
import { authenticateByCertificate } from './tls/clients.ts';
import type { Transport } from './tls/transport.ts';

interface ListenerDependencies {
  readonly access: AccessControl;
  readonly connections: Connections;
  readonly transport: Transport;
}

/** Returns a function that replaces the listeners with those that the settings specify. Open connections remain. */
export function registerClientListeners(
  context: FeatureContext,
  { access, connections, transport }: ListenerDependencies,
): () => Promise<void> {
  let listeners: Listener[] = [];

  function acceptTlsClient(socket: TLSSocket): void {
    const receive = connections.accept(socket, (client) =>
      authenticateByCertificate(context.config, access, client, socket),
    );
    receiveDecrypted(socket, (buf, size) => receive?.(buf, size));
  }

  async function listen(): Promise<void> {
    for (const listener of listeners.splice(0)) listener.close();
    listeners = await listenForClients(
      context,
      createAcceptOptions((socket) => connections.acceptPlain(socket)),
      transport.createTlsAcceptOptions('clients', acceptTlsClient, (socket) => connections.reserveDescriptor(socket)),
    );
  }

  rebindOnChange(context, listen);
  context.events.on('second', () => connections.closeTimedOut());
  return listen;
}

function rebindOnChange({ config, logger }: FeatureContext, listen: () => Promise<void>): void {
  const getConfiguredAddress = () =>
    [config.get(PORT).value, config.get(TLS_PORT).value, ...config.get(BIND).value].join(' ');
  let boundAddress: string | undefined = getConfiguredAddress();

  async function rebind(errorMessage: string): Promise<void> {
    if (boundAddress === getConfiguredAddress()) return;
    if (config.get(CLUSTER_ENABLED).value) throw new Error('a node of a cluster changes its address only by a restart');
    // Assigned before the await: in the rollback of a change to two settings, the second call must do nothing.
    boundAddress = getConfiguredAddress();
    try {
      await listen();
    } catch (error) {
      boundAddress = undefined;
      logger.warn((error as Error).message);
      throw new Error(errorMessage);
    }
  }

  for (const setting of [PORT, TLS_PORT]) {
    config.get(setting).onChangeAsync(() => rebind('Unable to listen on this port. Check server logs.'));
  }
  config.get(BIND).onChangeAsync(() => rebind('Failed to bind to specified addresses.'));
}
