/** A node in a long command is not replaced, and a hung one is. With real processes. */
import { expect, test } from 'vitest';
import { buildTlsFlags, createAuthority, issueCertificate } from '../../support/certificates.ts';
import {
  reservePort,
  startCluster,
  startServer,
  type TestClient,
  type TestServer,
  waitUntil,
} from '../../support/index.ts';
import { readNodeId, startMigration, waitForMigrationEnd } from '../../support/migration.ts';

const NODE_TIMEOUT_MS = 1500;
const ARGS = ['--cluster-node-timeout', `${NODE_TIMEOUT_MS}`, '--enable-debug-command', 'yes'];
/** Longer than it takes to replace a hung primary, to drop a replica, and for a primary to step down. */
const BUSY_MS = 3500;
const MIGRATION_IDLE_TIMEOUT_MS = 5000;
/** The slot of `{a}`, which the second of two shards owns. The first owns that of `{b}`. */
const SLOT_OF_A = 15_495;
const MEMBER_COUNT = 20_000;
const UNION = ['ZUNIONSTORE', '{b}union', '2', '{b}set', '{b}set'];
const FAILURE_LOG_LINES = /has failed|has stepped down/;

async function createSortedSet(client: TestClient): Promise<void> {
  const pairs = Array.from({ length: MEMBER_COUNT }, (_, index) => [(index * 7919) % 10_007, `member:${index}`]);
  await client.call('ZADD', '{b}set', ...pairs.flat());
}

async function runTransaction(client: TestClient, commands: string[][]): Promise<unknown[]> {
  await client.call('MULTI');
  await Promise.all(commands.map((command) => client.call(...command)));
  return client.call<unknown[]>('EXEC');
}

/** Blocks only this node, for at least `durationMs` on any machine, and makes progress throughout. */
function runLongRead(client: TestClient, durationMs = BUSY_MS): Promise<unknown[]> {
  const step = [
    ['DEBUG', 'SLEEP', '0.1'],
    ['ZINTERCARD', '1', '{b}set'],
  ];
  return runTransaction(client, Array.from({ length: durationMs / 100 }, () => step).flat());
}

async function getInfoField(client: TestClient, command: string[], name: string): Promise<string | undefined> {
  return new RegExp(`${name}:(.*)`).exec(await client.call<string>(...command))?.[1];
}

/** Returns how many times `UNION` must run to take `BUSY_MS`, by the server's own measurement. */
async function calibrateUnionCount(client: TestClient): Promise<number> {
  const sampleCount = 20;
  for (const _ of ['warm-up', 'measurement']) {
    await client.call('CONFIG', 'RESETSTAT');
    await runTransaction(client, Array(sampleCount).fill(UNION));
  }
  const stats = await getInfoField(client, ['INFO', 'commandstats'], 'cmdstat_exec');
  return Math.ceil((BUSY_MS * 1000 * sampleCount) / Number(/usec=(\d+)/.exec(stats ?? '')?.[1]));
}

async function waitForInSyncCount(client: TestClient, count: number): Promise<void> {
  const getInSyncIds = () => getInfoField(client, ['CLUSTER', 'INFO'], 'cluster_shard_in_sync');
  await waitUntil(async () => (await getInSyncIds())?.split(',').length === count, {
    description: `${count} in-sync copies`,
  });
}

function getLogSince(nodes: TestServer[]): () => string {
  const offsets = nodes.map(({ log }) => log.length);
  return () => nodes.map(({ log }, index) => log.slice(offsets[index])).join('');
}

test.each([
  { shards: 1, replicas: 1 },
  { shards: 1, replicas: 2 },
  { shards: 2, replicas: 1 },
])('a long write is acknowledged with no change of roles, in %j', { timeout: 120_000 }, async (layout) => {
  const { nodes, primaries } = await startCluster({ ...layout, args: ARGS });
  const client = await primaries[0].connect();
  await createSortedSet(client);
  const unionCount = await calibrateUnionCount(client);
  await waitForInSyncCount(client, layout.replicas + 1);
  const readLog = getLogSince(nodes);

  const replies = await runTransaction(client, Array(unionCount).fill(UNION));

  expect(replies).toEqual(Array(unionCount).fill(MEMBER_COUNT));
  expect(await client.call('SET', '{b}after', 1)).toBe('OK');
  expect(readLog()).not.toMatch(/has failed|has stepped down|This node is the primary/);
});

test('writes do not wait for a replica that is busy with a read, and it is not declared failed', async () => {
  const { nodes, primaries, replicas } = await startCluster({ shards: 1, replicas: 2, args: ARGS });
  const [client, reader] = await Promise.all([primaries[0].connect(), replicas[0].connect()]);
  await createSortedSet(client);
  await reader.call('READONLY');
  const readLog = getLogSince(nodes);

  const read = runLongRead(reader);

  await waitForInSyncCount(client, 2);
  expect(await client.call('SET', '{b}key', 1)).toBe('OK');
  await read;
  expect(readLog()).not.toMatch(FAILURE_LOG_LINES);
});

test('a primary that hangs in the middle of a long command is replaced', async () => {
  const { primaries, replicas } = await startCluster({ shards: 1, replicas: 2, args: ARGS });
  const client = await primaries[0].connect();
  await createSortedSet(client);
  await waitForInSyncCount(client, 3);

  const readLog = getLogSince(replicas);

  const commands = [UNION, ['DEBUG', 'SLEEP', '0.2'], UNION, ['DEBUG', 'SLEEP', '600']];
  runTransaction(client, commands).catch(() => {});

  await waitUntil(() => readLog().includes('This node is the primary'), { description: 'a failover' });
});

test('an atomic migration survives a long command on its target', async () => {
  const { primaries } = await startCluster({ shards: 2, args: ARGS });
  const [target, source] = await Promise.all(primaries.map((node) => node.connect()));
  await createSortedSet(target);
  await source.call('DEBUG', 'POPULATE', 50_000, '{a}');
  await startMigration(source, target, SLOT_OF_A);
  await waitUntil(async () => (await target.call<number>('CLUSTER', 'COUNTKEYSINSLOT', SLOT_OF_A)) > 0);

  await runLongRead(target, MIGRATION_IDLE_TIMEOUT_MS + 1000);

  expect(await waitForMigrationEnd(source)).toMatchObject({ state: 'success' });
  expect(await target.call('CLUSTER', 'COUNTKEYSINSLOT', SLOT_OF_A)).toBe(50_000);
});

test('a long command causes no suspicion over a bus with TLS, and a hang after it does', async () => {
  const authority = await createAuthority();
  const tlsArgs = ['--tls-cluster', 'yes', ...buildTlsFlags(authority, await issueCertificate(authority, 'node'))];
  const startNode = async () => {
    const tlsPort = await reservePort();
    const args = ['--cluster-enabled', 'yes', '--enable-debug-command', 'yes', '--tls-port', `${tlsPort}`, ...tlsArgs];
    const server = await startServer({ args });
    return { server, tlsPort, client: await server.connect() };
  };
  const [busy, ...observers] = await Promise.all([startNode(), startNode(), startNode()]);
  await busy.client.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
  for (const { client } of observers) await client.call('CLUSTER', 'MEET', '127.0.0.1', busy.tlsPort);
  for (const { client } of [busy, ...observers])
    await waitUntil(async () => (await client.call<unknown[]>('CLUSTER', 'SHARDS')).length === 3);
  await createSortedSet(busy.client);
  const busyId = await readNodeId(busy.client);
  const failureLine = `${busyId} at 127.0.0.1:${busy.server.port} has failed`;
  // On a loaded machine the heartbeat thread may take longer than the node timeout to start, so it is started first.
  await runLongRead(busy.client, 400);
  for (const { client } of observers) {
    // One link in each direction, and that of the heartbeat thread.
    await waitUntil(async () => JSON.stringify(await client.call('CLUSTER', 'LINKS')).split(busyId).length > 3, {
      description: 'the heartbeat thread to connect',
    });
  }
  const readLog = getLogSince([busy.server, observers[0].server]);

  await runLongRead(busy.client);
  expect(readLog()).not.toMatch(/has failed|thread failed/);

  busy.client.call('DEBUG', 'SLEEP', 600).catch(() => {});
  await waitUntil(() => readLog().includes(failureLine), { description: 'the hung node to be declared failed' });
});
