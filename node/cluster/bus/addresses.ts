/** Derives the bus's listen addresses and the node's advertised host from the `bind` setting. */
import { isLoopback } from '../../protocol/addresses.ts';

const LOOPBACK_OF_WILDCARD = new Map([
  ['*', '127.0.0.1'],
  ['0.0.0.0', '127.0.0.1'],
  ['::*', '::1'],
  ['::', '::1'],
]);

/** Strips the leading `-` that marks an optional `bind` address. */
function parseBindHost(bindAddress: string): string {
  return bindAddress.replace(/^-/, '');
}

/**
 * Returns the `bind` list for the bus. Without a secret it is loopback only, since any peer can rewrite the cluster.
 */
export function getBusBindAddresses(bind: readonly string[], hasSecret: boolean): readonly string[] {
  if (hasSecret) return bind;
  const addresses = bind.map((address) => {
    const host = parseBindHost(address);
    const loopbackHost = LOOPBACK_OF_WILDCARD.get(host) ?? host;
    if (isLoopback(loopbackHost)) return address.replace(host, loopbackHost);
    throw new Error(
      `The cluster bus does not listen on ${host} without a secret. Give every node the same cluster-secret.`,
    );
  });
  return [...new Set(addresses)];
}

/** Returns the host to advertise, or undefined if `bind` has a wildcard and the host must be learned from peers. */
export function getBoundHost(bind: readonly string[]): string | undefined {
  const hosts = bind.map(parseBindHost);
  if (hosts.some((host) => LOOPBACK_OF_WILDCARD.has(host))) return undefined;
  return hosts.find((host) => !isLoopback(host)) ?? hosts[0];
}
