/** A corrupt or restored copy never replaces an intact one, on real processes. */
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadState, StateFile } from '../../../node/cluster/state-file.ts';
import { systemDisk } from '../../../node/platform/system/disk.ts';
import { systemPlatform } from '../../../node/platform/system/platform.ts';
import { readInfoNumber, startCluster, startServer, type TestServer, waitUntil } from '../../support/index.ts';
import {
  backUp,
  callNode,
  expectKeys,
  findLastAofPart,
  killAll,
  listQuarantines,
  readClusterInfo,
  restartAll,
  runStatus,
  waitForClusterField,
  waitForHealthyShard,
  writeKeys,
} from '../../support/shard.ts';

const KEY_COUNT = 1000;

function editAof(server: TestServer, edit: (bytes: Buffer) => unknown): void {
  const path = findLastAofPart(server);
  const bytes = readFileSync(path);
  edit(bytes);
  writeFileSync(path, bytes);
}

function flipBit(server: TestServer, text: string, offsetInText: number): void {
  editAof(server, (bytes) => (bytes[bytes.indexOf(text) + offsetInText] ^= 8));
}

/** A state file that happened to be saved after the writes would reveal that they are missing. */
async function removeRequiredPosition(server: TestServer): Promise<void> {
  const path = join(server.dir, 'nodes.conf');
  const state = await loadState(systemDisk, path);
  await new StateFile(systemPlatform, path, () => ({ ...state, requiredPosition: undefined })).save();
}

/** Returns a stopped primary and replica that acknowledged 100 keys. The primary's data files predate those keys. */
async function createShardWithStalePrimary(): Promise<TestServer[]> {
  const { nodes } = await startCluster({ shards: 1, replicas: 1 });
  const restore = backUp(nodes[0], 'appendonlydir');
  await writeKeys(nodes[0], 0, 100);
  await killAll(nodes);
  restore();
  return nodes;
}

test.each<[string, (primary: TestServer, restore: () => void) => void, string]>([
  ['a flipped bit in a length', (primary) => flipBit(primary, '$14\r\nvalue of {b}:0', 1), 'quarantine-'],
  ['a flipped bit in a value', (primary) => flipBit(primary, 'value of {b}:500', 2), 'quarantine-'],
  [
    'a zeroed last 4 KiB',
    (primary) => editAof(primary, (bytes) => bytes.fill(0, bytes.length - 4096)),
    'appendonly.aof',
  ],
  ['an older appendonlydir', (_, restore) => restore(), 'has been resynchronized'],
])("after %s on the primary's disk, all three nodes have every key", async (_, corrupt, repairText) => {
  const { nodes } = await startCluster({ shards: 1, replicas: 2 });
  await writeKeys(nodes[0], 0, KEY_COUNT / 2);
  const restore = backUp(nodes[0], 'appendonlydir');
  await writeKeys(nodes[0], KEY_COUNT / 2, KEY_COUNT);
  await killAll(nodes);
  corrupt(nodes[0], restore);

  // A long timeout, so that the replicas wait for a primary that starts slowly.
  await Promise.all(
    nodes.map((node) => node.restart({ args: ['--cluster-enabled', 'yes', '--cluster-node-timeout', '20000'] })),
  );

  await expectKeys(await waitForHealthyShard(nodes), KEY_COUNT);
  for (const node of nodes) expect(await callNode(node, 'DBSIZE')).toBe(KEY_COUNT);
  const { code, stdout } = await runStatus(nodes[0]);
  expect(stdout).toContain(repairText);
  expect(nodes[0].log).toContain(repairText);
  expect(code).toBe(0);
});

test('a restarted primary waits for another copy before it serves', async () => {
  const [primary, replica] = await createShardWithStalePrimary();
  await removeRequiredPosition(primary);

  await primary.restart();
  await waitForClusterField(primary, 'shard_problem_code', 'awaiting-comparison');
  expect((await readClusterInfo(primary)).cluster_shard_problem).toContain(`127.0.0.1:${replica.port}`);
  await expect(callNode(primary, 'GET', '{b}:0')).rejects.toThrow('CLUSTERDOWN');
  await replica.restart();

  await expectKeys(await waitForHealthyShard([primary, replica]), 100);
});

test('a replica with cluster-replica-no-failover that has the best copy serves until the primary has caught up', async () => {
  const [primary, replica] = await createShardWithStalePrimary();

  await Promise.all([
    primary.restart(),
    replica.restart({ args: ['--cluster-enabled', 'yes', '--cluster-replica-no-failover', 'yes'] }),
  ]);

  await waitForClusterField(primary, 'shard_state', 'serving');
  await expectKeys(primary, 100);
});

test('a sole copy that is older than its state file serves nothing until the operator accepts the loss', async () => {
  const [node] = (await startCluster({ shards: 1, args: ['--save', ''] })).nodes;
  await writeKeys(node, 0, 10);
  const restore = backUp(node, 'appendonlydir');
  await writeKeys(node, 10, 20);
  await node.stop();
  restore();

  await node.restart();

  await waitForClusterField(node, 'shard_problem_code', 'data-stale');
  expect((await readClusterInfo(node)).cluster_shard_state).toBe('down');
  await callNode(node, 'CLUSTER', 'FAILOVER', 'TAKEOVER');
  await expectKeys(node, 10);
});

test('a copy with committed writes that its primary lacks is quarantined and reported', async () => {
  const { nodes } = await startCluster({ shards: 1, replicas: 2 });
  const [primary, staleReplica, intactReplica] = nodes;
  await writeKeys(primary, 0, 10);
  const restores = [primary, staleReplica].map((node) => backUp(node, 'appendonlydir'));
  await writeKeys(primary, 10, 100);
  // The replica learns the committed offset with a lease, and stores it with the next write.
  const offset = await readInfoNumber(await primary.connect(), 'master_repl_offset');
  await waitUntil(async () => Number((await readClusterInfo(intactReplica)).cluster_shard_committed_offset) >= offset);
  await writeKeys(primary, 99, 100);
  await waitForHealthyShard(nodes);
  await killAll(nodes);
  for (const restore of restores) restore();
  for (const node of [primary, staleReplica]) await removeRequiredPosition(node);
  await restartAll([primary, staleReplica]);
  await waitForHealthyShard([primary, staleReplica]);

  await intactReplica.restart();

  await waitForHealthyShard(nodes);
  const [quarantine] = listQuarantines(intactReplica);
  expect(await runStatus(primary)).toMatchObject({ code: 2, stdout: expect.stringContaining(quarantine) });
  const recovered = await startServer({ dir: quarantine });
  await expectKeys(recovered, 100);
  await recovered.kill();
  rmSync(quarantine, { recursive: true });
  await expect.poll(async () => (await runStatus(primary)).code).toBe(0);
});
