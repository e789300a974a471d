/** Finds and reserves free TCP ports for nodes. */
import { once } from 'node:events';
import { createServer, type Server } from 'node:net';
import { BUS_PORT_OFFSET } from '../../node/protocol/addresses.ts';
import { UserError } from '../terminal/user-error.ts';

export const LOOPBACK = '127.0.0.1';

// Client, bus and guard ports are all below 32768, outside the kernel's ephemeral port range.
const FIRST_SCRATCH_PORT = 14_000;
const SCRATCH_PORT_COUNT = 3000;
const RESERVE_ATTEMPTS = 200;

export interface PortReservation extends Disposable {
  /** The first of the consecutive ports. */
  port: number;
  release(): void;
}

async function tryListen(port: number, host = LOOPBACK): Promise<Server | undefined> {
  const server = createServer((socket) => socket.destroy()).listen(port, host);
  try {
    await once(server, 'listening');
    return server.unref();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EADDRINUSE') return undefined;
    throw error;
  }
}

export async function isPortFree(port: number, host = LOOPBACK): Promise<boolean> {
  const server = await tryListen(port, host);
  if (server) await once(server.close(), 'close');
  return server !== undefined;
}

/**
 * Reserves `count` consecutive free ports, and their cluster bus ports, for temporary servers.
 *
 * A port is reserved by listening on its guard port. The kernel grants that to one process at a time and releases it
 * however the process exits, and the reservation survives a restart of the server.
 */
export async function reservePorts(count = 1): Promise<PortReservation> {
  for (let attempt = 0; attempt < RESERVE_ATTEMPTS; attempt++) {
    const first = FIRST_SCRATCH_PORT + Math.floor(Math.random() * (SCRATCH_PORT_COUNT - count));
    const guards: Server[] = [];
    const release = () => {
      for (const guard of guards.splice(0)) guard.close();
    };
    for (let port = first; ; port++) {
      if (port === first + count) return { port: first, release, [Symbol.dispose]: release };
      const guard = await tryListen(port - SCRATCH_PORT_COUNT);
      if (guard) guards.push(guard);
      if (!guard || !(await isPortFree(port)) || !(await isPortFree(port + BUS_PORT_OFFSET))) break;
    }
    release();
  }
  throw new UserError(`No ${count} consecutive free ports from ${FIRST_SCRATCH_PORT} up. Stop some local servers.`);
}
