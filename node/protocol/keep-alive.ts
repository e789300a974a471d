/** TCP keepalive for the connection of a client. */
import type { Socket } from '../platform/network.ts';

const PROBE_COUNT = 3;

/**
 * Sends probes after `idleSeconds` without traffic, and closes the connection after as long again, as Valkey does. With
 * Node's default interval and count, a network outage of 10 s would close it.
 */
export function enableKeepAlive(socket: Socket, idleSeconds: number): void {
  const intervalSeconds = Math.max(1, Math.floor(idleSeconds / PROBE_COUNT));
  socket.setKeepAlive(true, idleSeconds * 1000, intervalSeconds * 1000, PROBE_COUNT);
}
