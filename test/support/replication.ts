/** Primary and replica pairs for replication tests. Either can be a reference server. */
import { expect } from 'vitest';
import { waitUntil } from '../../scripts/system/wait-until.ts';
import type { TestClient } from './client.ts';
import { readInfoNumber } from './info.ts';
import { type ServerOptions, startServer, type TestServer } from './server.ts';
import { listKeys } from './workloads/arg-generator.ts';
import { sortReply } from './workloads/reply-comparators.ts';
import type { Workloads } from './workloads/workload.ts';

export interface ConnectedServer {
  server: TestServer;
  client: TestClient;
}

export async function startConnectedServer(options: ServerOptions = {}): Promise<ConnectedServer> {
  const server = await startServer(options);
  return { server, client: await server.connect() };
}

/** Kills the server if it is running, restarts it and reconnects. */
export async function restartAndReconnect(connected: ConnectedServer): Promise<void> {
  await connected.server.kill();
  await connected.server.restart();
  connected.client = await connected.server.connect();
}

export function waitForReplicationInfo({ client }: ConnectedServer, text: string): Promise<unknown> {
  const containsText = async () => (await client.call<string>('INFO', 'replication')).includes(text);
  return waitUntil(containsText, { description: `INFO replication to contain ${text}` });
}

export async function replicateFrom(replica: ConnectedServer, primary: ConnectedServer): Promise<void> {
  await replica.client.call('REPLICAOF', primary.server.host, primary.server.port);
  await waitUntilCaughtUp(replica, primary);
}

export async function startPair(
  primaryOptions?: ServerOptions,
  replicaOptions?: ServerOptions,
): Promise<[ConnectedServer, ConnectedServer]> {
  const [primary, replica] = await Promise.all([
    startConnectedServer(primaryOptions),
    startConnectedServer(replicaOptions),
  ]);
  await replicateFrom(replica, primary);
  return [primary, replica];
}

export async function waitUntilCaughtUp(replica: ConnectedServer, primary: ConnectedServer): Promise<void> {
  const readPosition = async ({ client }: ConnectedServer) => {
    const info = await client.call<string>('INFO', 'replication');
    return info.includes('link_status:down') ? undefined : info.match(/^master_(replid|repl_offset):.*/gm)?.join();
  };
  const isCaughtUp = async () => {
    const replicaPosition = await readPosition(replica);
    return replicaPosition !== undefined && replicaPosition === (await readPosition(primary));
  };
  await waitUntil(isCaughtUp, { description: 'the replica to catch up' });
  await waitForReplicationInfo(primary, 'state=online');
}

export async function readSyncCounts({ client }: ConnectedServer): Promise<{ full: number; resumed: number }> {
  return { full: await readInfoNumber(client, 'sync_full'), resumed: await readInfoNumber(client, 'sync_partial_ok') };
}

/** Maps each command whose reply is unordered to the number of elements per entry. */
const UNORDERED: Record<string, number> = { SMEMBERS: 1, HGETALL: 2 };

/** Returns the replies to each family's inspection commands for the keys that `workloads` use. */
async function inspectKeys(
  { client }: ConnectedServer,
  workloads: Workloads,
  isSkipped: (name: string) => boolean,
): Promise<string[]> {
  const commands = listKeys([...workloads.keys()]).flatMap((key) => [
    ['TYPE', key],
    ['PEXPIRETIME', key],
    ['XRANGE', key, '-', '+'],
    ['XPENDING', key, 'g'],
    ...[...workloads.values()].flatMap(({ inspect }) => inspect?.(key) ?? []),
  ]);
  const describeReply = async (args: (string | number)[]): Promise<string> => {
    const raw = await client.send(...args);
    const groupSize = UNORDERED[args[0]];
    // Consumer timestamps and radix tree statistics differ between servers, and Valkey 9.1.0 miscalculates the lag.
    const normalized = raw.replace(/(seen-time|active-time|radix-tree-\w+|lag)\r\n:-?\d+/g, '$1');
    return `${args.join(' ')}: ${groupSize ? sortReply(normalized, groupSize) : normalized}`;
  };
  return Promise.all([['DBSIZE'], ...commands].filter(([name]) => !isSkipped(String(name))).map(describeReply));
}

export async function expectSameData(
  replica: ConnectedServer,
  primary: ConnectedServer,
  workloads: Workloads,
  skipped: string[] = [],
) {
  await waitUntilCaughtUp(replica, primary);
  const isSkipped = (name: string) => skipped.includes(name);
  expect(await inspectKeys(replica, workloads, isSkipped)).toEqual(await inspectKeys(primary, workloads, isSkipped));
}
