/** Opens listening sockets at the addresses that the settings name. */
import type { FeatureContext } from '../../execution/feature-context.ts';
import { BIND, PORT, TLS_PORT } from '../../execution/shared-settings.ts';
import type { AcceptOptions, Listener, ListenOptions } from '../../platform/network.ts';
import { StartError } from '../../platform/start-error.ts';
import { formatHostPort } from '../../protocol/addresses.ts';
import { TCP_BACKLOG, UNIXSOCKET, UNIXSOCKETPERM } from './settings.ts';

type ListenContext = Pick<FeatureContext, 'config' | 'logger' | 'platform'>;

const WILDCARDS: Record<string, string> = { '*': '0.0.0.0', '::*': '::' };
const MISSING_ADDRESS_CODES = ['EADDRNOTAVAIL', 'EAFNOSUPPORT', 'EPROTONOSUPPORT'];

function listen(
  { config, logger, platform }: ListenContext,
  address: ListenOptions['address'],
  acceptOptions: AcceptOptions,
): Promise<Listener> {
  const onError = (error: Error) => logger.warn(error.message);
  return platform.network.listen({ ...acceptOptions, address, backlog: config.get(TCP_BACKLOG).value, onError });
}

/** Listens on `port` at every address of `bind`. `portSetting` names the setting of the port, for error messages. */
export async function listenOnAll(
  context: ListenContext,
  port: number,
  portSetting: string,
  acceptOptions: AcceptOptions,
  bind: readonly string[] = context.config.get(BIND).value,
): Promise<Listener[]> {
  const listeners: Listener[] = [];
  for (const entry of bind) {
    const isOptional = entry.startsWith('-');
    const address = isOptional ? entry.slice(1) : entry;
    const host = WILDCARDS[address] ?? address;
    try {
      listeners.push(await listen(context, { host, port }, acceptOptions));
    } catch (error) {
      const { code = '', message } = error as NodeJS.ErrnoException;
      if (isOptional && MISSING_ADDRESS_CODES.includes(code)) continue;
      for (const listener of listeners) listener.close();
      throw new StartError(
        code === 'EADDRINUSE'
          ? `Port ${port} is in use on ${host}. Stop its owner or pass --${portSetting}.`
          : `Cannot listen on ${formatHostPort(host, port)} (${message}). Change --bind or --${portSetting}.`,
      );
    }
  }
  return listeners;
}

function listenOnUnixSocket(context: ListenContext, path: string, acceptOptions: AcceptOptions): Promise<Listener> {
  const mode = context.config.get(UNIXSOCKETPERM).value;
  return listen(context, { path, mode }, acceptOptions).catch((error: Error) => {
    throw new StartError(
      `Cannot listen on the socket ${path} (${error.message}). Stop its owner or change --unixsocket.`,
    );
  });
}

export async function listenForClients(
  context: ListenContext,
  plainOptions: AcceptOptions,
  tlsOptions: AcceptOptions,
): Promise<Listener[]> {
  const { config } = context;
  const port = config.get(PORT).value;
  const tlsPort = config.get(TLS_PORT).value;
  const path = config.get(UNIXSOCKET).value;
  const listeners: Listener[] = [];
  try {
    if (port !== 0) listeners.push(...(await listenOnAll(context, port, PORT.name, plainOptions)));
    if (path !== '') listeners.push(await listenOnUnixSocket(context, path, plainOptions));
    if (tlsPort !== 0) listeners.push(...(await listenOnAll(context, tlsPort, TLS_PORT.name, tlsOptions)));
  } catch (error) {
    for (const listener of listeners) listener.close();
    throw error;
  }
  if (listeners.length > 0) return listeners;
  throw new StartError('The node has no address to listen on. Set --port and --bind, or --unixsocket.');
}
