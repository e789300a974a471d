/**
 * Settings of Redis and Valkey that request a safety or security feature which a node does not implement.
 *
 * Ignoring one would let its user rely on a protection that is absent, so only its default is accepted. A setting that
 * gets implemented is declared in the feature that uses it.
 */
import { anyText, integer, memorySize, portNumber, yesNo } from '../../../execution/settings/value-types.ts';
import type { ForeignSetting } from './ignored.ts';

export interface RefusedSetting {
  readonly reason: string;
  readonly entry: ForeignSetting;
}

const ONE_ADDRESS = 'clients are told the same address as other nodes, or `cluster-announce-hostname`';

const ONE_CERTIFICATE = 'a node shows clients one certificate';

export const REFUSED: Record<string, RefusedSetting> = {
  unixsocketgroup: {
    reason: "the Unix socket keeps the node's own group",
    entry: [anyText, '', { immutable: true }],
  },
  'socket-mark-id': {
    reason: 'sockets are not marked, so firewall rules for the mark would not apply',
    entry: [integer(), 0, { immutable: true }],
  },
  'cluster-link-sendbuf-limit': { reason: 'cluster links take no such limit', entry: [memorySize(), 0] },
  'cluster-announce-client-ipv4': { reason: ONE_ADDRESS, entry: [anyText, ''] },
  'cluster-announce-client-ipv6': { reason: ONE_ADDRESS, entry: [anyText, ''] },
  'cluster-announce-client-port': { reason: ONE_ADDRESS, entry: [portNumber, 0] },
  'cluster-announce-client-tls-port': { reason: ONE_ADDRESS, entry: [portNumber, 0] },
  'import-mode': { reason: 'keys would still expire and be evicted during an import', entry: [yesNo, 'no'] },
  'aof-timestamp-enabled': {
    reason: 'the AOF holds no timestamps, so it could not be cut back to a point in time',
    entry: [yesNo, 'no'],
  },
  'maxclients-reserved': { reason: 'no connections are reserved for `priority-subnets`', entry: [integer(), 0] },
  'preload-file': {
    reason: 'a node loads only the files in `dir`, so this data would be missing',
    entry: [anyText, '', { immutable: true }],
  },
  'tls-alt-cert-file': { reason: ONE_CERTIFICATE, entry: [anyText, ''] },
  'tls-alt-key-file': { reason: ONE_CERTIFICATE, entry: [anyText, ''] },
  'tls-alt-key-file-pass': { reason: ONE_CERTIFICATE, entry: [anyText, '', { secret: true }] },
  'tls-expected-peer-name': {
    reason: 'nodes accept any certificate from a trusted authority, whatever its names',
    entry: [anyText, ''],
  },
};

/** Directives that are not settings, and so are unknown to CONFIG. */
export const REFUSED_DIRECTIVES: ReadonlyMap<string, Pick<RefusedSetting, 'reason'>> = new Map([
  ['loadmodule', { reason: 'Slotkeep loads no modules, so their commands and data types would be missing' }],
]);
