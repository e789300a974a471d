/** The addresses and credentials with which a tool connects to a cluster. */
import { MAX_PORT } from '../../node/protocol/addresses.ts';
import type { ConnectionOptions } from '../../router/core/index.ts';
import { UserError } from '../terminal/user-error.ts';

export interface ClusterAccess {
  /** Addresses as `host:port`. One reachable seed is enough. */
  seeds: string[];
  authOptions: Pick<ConnectionOptions, 'username' | 'password' | 'tls'>;
}

/** Accepts an IPv6 host in brackets, as users write it, or without, as CLUSTER NODES does. */
export function parseAddress(address: string): { host: string; port: number } {
  const [, bracketed, plain, port] = /^(?:\[(.+)\]|([^/]+)):(\d+)$/.exec(address) ?? [];
  if (Number(port) >= 1 && Number(port) <= MAX_PORT) return { host: bracketed ?? plain, port: Number(port) };
  throw new UserError(`"${address}" is not host:port, as in 127.0.0.1:7001.`);
}
