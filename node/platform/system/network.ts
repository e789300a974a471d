/** The network over Node's sockets. */
import { once } from 'node:events';
import { chmodSync, closeSync, lstatSync, openSync, rmSync } from 'node:fs';
import { connect, createServer, type Server } from 'node:net';
import { basename, dirname } from 'node:path';
import type { Network } from '../network.ts';
import { acceptIntoBuffer } from './socket-handles.ts';

/** The size of `sun_path` on Linux, less its terminator. A longer path would be rejected or truncated. */
const MAX_SOCKET_PATH_BYTES = 107;

/** Returns a path to the same file that fits a socket address. It is valid until `server` closes. */
function shortenSocketPath(path: string, server: Server): string {
  if (Buffer.byteLength(path) <= MAX_SOCKET_PATH_BYTES || process.platform !== 'linux') return path;
  const descriptor = openSync(dirname(path), 'r');
  const release = () => {
    server.off('close', release).off('error', releaseUnlessListening);
    closeSync(descriptor);
  };
  const releaseUnlessListening = () => server.listening || release();
  server.on('close', release).on('error', releaseUnlessListening);
  return `/proc/self/fd/${descriptor}/${basename(path)}`;
}

/** Removes the socket file that a crashed process left at `path`. */
async function removeStaleSocket(path: string): Promise<void> {
  if (!lstatSync(path, { throwIfNoEntry: false })?.isSocket()) return;
  const probe = connect(path);
  const isInUse = await once(probe, 'connect').then(
    () => true,
    () => false,
  );
  probe.destroy();
  if (!isInUse) rmSync(path);
}

export const systemNetwork: Network = {
  async listen({ address, backlog, allowHalfOpen, readBuffer, onAccept, onError }) {
    const server = createServer({ allowHalfOpen }, onAccept);
    if ('path' in address) {
      const path = shortenSocketPath(address.path, server);
      await removeStaleSocket(path);
      await once(server.listen({ path, backlog }), 'listening');
      if (address.mode !== 0) chmodSync(path, address.mode);
    } else {
      await once(server.listen({ ...address, ipv6Only: address.host.includes(':'), backlog }), 'listening');
    }
    if (readBuffer !== undefined) acceptIntoBuffer(server, readBuffer, onAccept);
    return server.on('error', onError);
  },

  connect({ host, port, localAddress, reader, tls }) {
    const options = { host, port, localAddress, onread: reader };
    // `node:tls` is loaded on demand, to keep it out of the start time.
    return tls === undefined ? connect(options) : process.getBuiltinModule('node:tls').connect({ ...options, ...tls });
  },
};
