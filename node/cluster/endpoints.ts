/** Formats node addresses and redirects for clients. */

import type { Client } from '../execution/client.ts';
import { ReplyError } from '../protocol/errors.ts';
import type { NodeAddress } from './protocol/topology/records.ts';

export type EndpointType = 'ip' | 'hostname' | 'unknown-endpoint';

export const SLOT_NOT_SERVED = new ReplyError('CLUSTERDOWN Hash slot not served');

/** Undefined means that the client should use the host that it is connected to. */
export function getEndpoint(address: NodeAddress, type: EndpointType): string | undefined {
  if (type === 'ip') return address.host;
  return type === 'hostname' ? address.hostname || '?' : undefined;
}

/** Returns the TLS port if `prefersTls`, otherwise the plain port. Falls back to the only port that the node has. */
export function getPort({ port, tlsPort }: NodeAddress, prefersTls: boolean): number {
  return prefersTls || port === 0 ? (tlsPort ?? port) : port;
}

/** Returns the TLS port for a TLS client, otherwise the plain port. */
export function getClientPort(address: NodeAddress, { connection }: Client): number {
  return getPort(address, connection?.isEncrypted === true);
}

export function createRedirectError(
  code: 'MOVED' | 'ASK',
  address: NodeAddress,
  slot: number,
  type: EndpointType,
  client: Client,
): ReplyError {
  return new ReplyError(`${code} ${slot} ${getEndpoint(address, type) ?? ''}:${getClientPort(address, client)}`);
}

export function createMovedError(address: NodeAddress, slot: number, type: EndpointType, client: Client): ReplyError {
  return createRedirectError('MOVED', address, slot, type, client);
}

/** Returns `host:port`, for log lines and error messages. */
export function formatAddress(address: NodeAddress): string {
  return `${address.host}:${getPort(address, false)}`;
}
