/** An old state file and a copied directory, on real processes. */
import { cpSync } from 'node:fs';
import { expect, test } from 'vitest';
import { createTestDir, startCluster, startServer, type TestServer, waitUntil } from '../../support/index.ts';
import {
  backUp,
  callNode,
  expectKeys,
  killAll,
  readClusterInfo,
  runStatus,
  waitForClusterField,
  waitForHealthyShard,
  writeKeys,
} from '../../support/shard.ts';

const CLUSTER_MODE = ['--cluster-enabled', 'yes'];

/** Starts a shard of two nodes, and a third voter that holds none of its data. */
async function startShardWithVoter(): Promise<TestServer[]> {
  const [{ nodes }, voter] = await Promise.all([
    startCluster({ shards: 1, replicas: 1 }),
    startServer({ args: CLUSTER_MODE }),
  ]);
  const voterId = await callNode(voter, 'CLUSTER', 'MYID');
  await callNode(voter, 'CLUSTER', 'MEET', nodes[0].host, nodes[0].port);
  for (const node of nodes) await waitForClusterField(node, 'shard_voters', voterId);
  await waitForHealthyShard(nodes);
  await callNode(voter, 'CLUSTER', 'SAVECONFIG');
  return [...nodes, voter];
}

test('an older nodes.conf on a voter does not let an out-of-sync replica be promoted', async () => {
  const [primary, replica, voter] = await startShardWithVoter();
  await writeKeys(primary, 0, 60);
  const restore = backUp(voter, 'nodes.conf');
  // While paused, the replica keeps its verified copy and does not learn that it left the in-sync set.
  await replica.kill('SIGSTOP');
  await writeKeys(primary, 60, 160);
  await primary.kill();
  await voter.stop();
  restore();
  await voter.restart();

  await waitForClusterField(voter, 'shard_problem_code', 'state-file-rolled-back');
  await replica.kill('SIGCONT');
  await waitForClusterField(replica, 'shard_state', /electing|down/);
  await expect(callNode(replica, 'GET', '{b}:159')).rejects.toThrow(/CLUSTERDOWN|MOVED/);
  await primary.restart();

  await expectKeys(await waitForHealthyShard([primary, replica]), 160);
  expect((await runStatus(primary)).stdout).toContain('The cluster state file was rolled back');
  await primary.kill();
  await waitForClusterField(replica, 'shard_state', 'serving');
});

test('peers detect that a complete directory was restored from a backup', async () => {
  const [primary, , voter] = await startShardWithVoter();
  const restores = ['nodes.conf', 'appendonlydir'].map((name) => backUp(voter, name));
  await callNode(primary, 'CLUSTER', 'BUMPEPOCH');
  await voter.restart();
  await waitForClusterField(voter, 'shard_state', 'serving');
  await voter.restart();
  await waitForClusterField(voter, 'shard_state', 'serving');
  await voter.stop();
  for (const restore of restores) restore();

  await voter.restart();

  await expect.poll(() => voter.log).toMatch(/was rolled back: node [0-9a-f]{40} has recorded/);
});

test('a primary whose nodes.conf predates its cluster rejoins its shard with its data', async () => {
  const [primary, replica] = await Promise.all([
    startServer({ args: CLUSTER_MODE }),
    startServer({ args: CLUSTER_MODE }),
  ]);
  const restore = backUp(replica, 'nodes.conf');
  await callNode(primary, 'CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
  await callNode(replica, 'CLUSTER', 'MEET', primary.host, primary.port);
  const primaryId = await callNode(primary, 'CLUSTER', 'MYID');
  await waitUntil(() => callNode(replica, 'CLUSTER', 'REPLICATE', primaryId).catch(() => false));
  await waitForHealthyShard([primary, replica]);
  await callNode(replica, 'CLUSTER', 'FAILOVER');
  await waitForClusterField(primary, 'shard_state', 'in-sync');
  await writeKeys(replica, 0, 50);
  await killAll([replica]);
  restore();

  await replica.restart();

  await expectKeys(await waitForHealthyShard([primary, replica]), 50);
});

test.each([
  ['alone', { shards: 1 }],
  ['with replicas', { shards: 1, replicas: 2 }],
])(
  'a process started on a copy of the directory of a primary %s exits, and the original keeps serving',
  async (_, shape) => {
    const { nodes } = await startCluster(shape);
    const [original] = nodes;
    await writeKeys(original, 0, 10);
    const epoch = (await readClusterInfo(original)).cluster_my_epoch;
    const dir = createTestDir();
    cpSync(original.dir, dir, { recursive: true });

    const clone = await startServer({ dir, args: CLUSTER_MODE });
    const write = callNode(clone, 'SET', '{b}:0', 'from the clone');

    await expect(write).rejects.toThrow();
    expect(await clone.exited).toBe(1);
    expect(clone.log).toContain(`another process runs as cluster node ${await callNode(original, 'CLUSTER', 'MYID')}`);
    await expect(clone.restart().then(() => clone.exited)).resolves.toBe(1);
    expect(await waitForHealthyShard(nodes)).toBe(original);
    expect((await readClusterInfo(original)).cluster_my_epoch).toBe(epoch);
    await expectKeys(original, 10);
  },
);

test('a directory that has moved to another address serves there', async () => {
  const { nodes } = await startCluster({ shards: 2 });
  await writeKeys(nodes[0], 0, 10);
  await nodes[0].stop();

  const moved = await startServer({ dir: nodes[0].dir, args: CLUSTER_MODE });

  await waitForClusterField(moved, 'shard_state', 'serving');
  await expectKeys(moved, 10);
  await expect
    .poll(() => callNode(nodes[1], 'GET', '{b}:0').catch(String))
    .toContain(`MOVED 3300 127.0.0.1:${moved.port}`);
});

test('a sole copy whose directory is known to be restored serves nothing until the operator accepts the loss', async () => {
  const [node] = (await startCluster({ shards: 2, args: ['--save', ''] })).nodes;
  await writeKeys(node, 0, 10);
  // The backup must list the peer, or the node has no peer to contact.
  await callNode(node, 'CLUSTER', 'SAVECONFIG');
  const restores = ['nodes.conf', 'appendonlydir'].map((name) => backUp(node, name));
  for (const end of [20, 30]) {
    await node.restart();
    await waitForClusterField(node, 'shard_state', 'serving');
    await writeKeys(node, end - 10, end);
  }
  await node.kill();
  for (const restore of restores) restore();

  await node.restart();

  await waitForClusterField(node, 'shard_problem_code', 'data-stale');
  await callNode(node, 'CLUSTER', 'FAILOVER', 'TAKEOVER');
  await expectKeys(node, 10);
});

test('a node whose nodes.conf is older than its data reports that, and serves after TAKEOVER', async () => {
  const [node] = (await startCluster({ shards: 1 })).nodes;
  const restore = backUp(node, 'nodes.conf');
  await node.restart();
  await waitForClusterField(node, 'shard_state', 'serving');
  await writeKeys(node, 0, 10);
  await node.stop();
  restore();

  await node.restart();

  await waitForClusterField(node, 'shard_problem_code', 'state-file-outdated');
  await callNode(node, 'CLUSTER', 'FAILOVER', 'TAKEOVER');
  await expectKeys(node, 10);
});
