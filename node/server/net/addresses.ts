/** Formats the remote and local addresses of a client's socket. */
import type { Config } from '../../execution/settings/config.ts';
import type { Socket } from '../../platform/network.ts';
import { formatHostPort, isLoopback } from '../../protocol/addresses.ts';
import { UNIXSOCKET } from './settings.ts';

export interface SocketAddresses {
  address: string;
  localAddress: string;
  isLocal: boolean;
}

export function describeAddresses(socket: Socket, config: Config): SocketAddresses {
  const { remoteAddress = '?', localAddress } = socket;
  if (localAddress === undefined) {
    const path = `${config.get(UNIXSOCKET).value}:0`;
    return { address: path, localAddress: path, isLocal: true };
  }
  return {
    address: formatHostPort(remoteAddress, socket.remotePort),
    localAddress: formatHostPort(localAddress, socket.localPort),
    isLocal: isLoopback(remoteAddress),
  };
}
