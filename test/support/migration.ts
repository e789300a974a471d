/** Slot migration steps shared by tests. */
import { waitUntil } from '../../scripts/system/wait-until.ts';
import type { TestClient } from './client.ts';
import { startServer, type TestServer } from './server.ts';

export type Migration = Record<string, string | number>;

export function readNodeId(client: TestClient): Promise<string> {
  return client.call<string>('CLUSTER', 'MYID');
}

export async function listMigrations(client: TestClient): Promise<Migration[]> {
  const entries = await client.call<(string | number)[][]>('CLUSTER', 'GETSLOTMIGRATIONS');
  return entries.map((fields) =>
    Object.fromEntries(fields.flatMap((field, index) => (index % 2 ? [] : [[field, fields[index + 1]]]))),
  );
}

export async function startMigration(
  source: TestClient,
  target: TestClient,
  first: number,
  last = first,
): Promise<void> {
  await source.call('CLUSTER', 'MIGRATESLOTS', 'SLOTSRANGE', first, last, 'NODE', await readNodeId(target));
}

/** Waits until the most recent migration has finished, and returns it. */
export async function waitForMigrationEnd(client: TestClient): Promise<Migration> {
  const hasEnded = async () => /^(success|failed|cancelled)$/.test(String((await listMigrations(client))[0]?.state));
  await waitUntil(hasEnded, { description: 'the migration to finish', timeoutMs: 45_000 });
  return (await listMigrations(client))[0];
}

export async function migrateAtomically(
  source: TestClient,
  target: TestClient,
  first: number,
  last = first,
): Promise<void> {
  await startMigration(source, target, first, last);
  const { state, message } = await waitForMigrationEnd(source);
  if (state !== 'success') throw new Error(`The migration finished in state ${state}: ${message}`);
}

export async function openSlot(source: TestClient, target: TestClient, slot: number): Promise<void> {
  await target.call('CLUSTER', 'SETSLOT', slot, 'IMPORTING', await readNodeId(source));
  await source.call('CLUSTER', 'SETSLOT', slot, 'MIGRATING', await readNodeId(target));
}

/** Migrates `slot` with the command sequence of `valkey-cli --cluster reshard`. */
export async function migrateKeyByKey(source: TestClient, target: TestClient, slot: number): Promise<void> {
  await openSlot(source, target, slot);
  const { remoteAddress = '', remotePort = 0 } = target.socket;
  for (;;) {
    const keys = await source.call<string[]>('CLUSTER', 'GETKEYSINSLOT', slot, 3);
    if (keys.length === 0) break;
    await source.call('MIGRATE', remoteAddress, remotePort, '', 0, 60_000, 'KEYS', ...keys);
  }
  for (const node of [target, source]) await node.call('CLUSTER', 'SETSLOT', slot, 'NODE', await readNodeId(target));
}

/** Adds a primary without slots, and waits until all of `members` know it. */
export async function addPrimary(existingNodes: readonly TestServer[]): Promise<TestServer> {
  const server = await startServer({ args: ['--cluster-enabled', 'yes'] });
  const clients = await Promise.all([...existingNodes, server].map((node) => node.connect()));
  await clients[existingNodes.length].call('CLUSTER', 'MEET', existingNodes[0].host, existingNodes[0].port);
  const hasAllShards = async (client: TestClient) =>
    (await client.call<unknown[]>('CLUSTER', 'SHARDS')).length >= clients.length;
  await waitUntil(async () => (await Promise.all(clients.map(hasAllShards))).every(Boolean), {
    description: 'the nodes to meet',
  });
  return server;
}
