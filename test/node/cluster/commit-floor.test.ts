/** How many copies a commit needs, on real processes. */
import { expect, test } from 'vitest';
import { startCluster, startServer, type TestServer, waitUntil } from '../../support/index.ts';
import {
  callNode,
  expectKeys,
  readClusterInfo,
  runStatus,
  waitForClusterField,
  waitForHealthyShard,
  writeKeys,
} from '../../support/shard.ts';

/** Starts a shard of three nodes and five voters, so that it keeps its quorum without two of the nodes. */
async function startShardWithVoters(): Promise<TestServer[]> {
  const startVoter = () => startServer({ args: ['--cluster-enabled', 'yes'] });
  const [{ nodes }, ...voters] = await Promise.all([
    startCluster({ shards: 1, replicas: 2 }),
    startVoter(),
    startVoter(),
  ]);
  for (const voter of voters) await callNode(voter, 'CLUSTER', 'MEET', nodes[0].host, nodes[0].port);
  for (const node of nodes) await waitForClusterField(node, 'shard_voters', /^(\w{40},){4}\w{40}$/);
  expect(await waitForHealthyShard(nodes)).toBe(nodes[0]);
  await writeKeys(nodes[0], 0, 10);
  return nodes;
}

test('with both replicas paused the primary acknowledges no write, and still serves reads', async () => {
  const [primary, ...replicas] = await startShardWithVoters();
  for (const replica of replicas) await replica.kill('SIGSTOP');

  await expect(callNode(primary, 'SET', 'bar', 'one copy')).rejects.toThrow(/closed/);

  await expect(callNode(primary, 'SET', 'baz', 'refused')).rejects.toThrow('NOREPLICAS');
  await expectKeys(primary, 10);
  expect(await readClusterInfo(primary)).toMatchObject({
    cluster_shard_problem_code: 'too-few-copies',
    cluster_shard_min_copies: '2',
  });
  await replicas[0].kill('SIGCONT');
  await waitForHealthyShard([primary, replicas[0]]);
  await writeKeys(primary, 10, 20);
});

test('a replica that left the in-sync set last is promoted when the only in-sync primary dies', async () => {
  const [primary, ...replicas] = await startShardWithVoters();
  for (const replica of replicas) await replica.kill('SIGSTOP');
  await waitForClusterField(primary, 'shard_in_sync', /^\w{40}$/);
  await primary.kill();

  for (const replica of replicas) await replica.kill('SIGCONT');

  await expectKeys(await waitForHealthyShard(replicas), 10);
});

test('a promoted replica commits only with a second copy, until the operator shrinks the shard', async () => {
  const nodes = await startShardWithVoters();
  const [primary, replica, deadReplica] = nodes;
  const deadIds = await Promise.all([primary, deadReplica].map((node) => callNode(node, 'CLUSTER', 'MYID')));
  await deadReplica.kill();
  await waitForClusterField(replica, 'shard_in_sync', /^\w{40},\w{40}$/);
  await primary.kill();
  await waitForClusterField(replica, 'shard_state', 'serving');

  await expect(callNode(replica, 'SET', 'bar', 'one copy')).rejects.toThrow('NOREPLICAS');

  for (const id of deadIds) await callNode(replica, 'CLUSTER', 'FORGET', id);
  await waitUntil(() => callNode(replica, 'SET', 'bar', 'one copy').catch(() => false));
  await expectKeys(replica, 10);
});

test('min-replicas-to-write 1 rejects writes while the only replica is paused', async () => {
  const { nodes } = await startCluster({ shards: 1, replicas: 1, args: ['--min-replicas-to-write', '1'] });
  const [primary, replica] = nodes;
  await writeKeys(primary, 0, 10);
  await replica.kill('SIGSTOP');

  await expect(callNode(primary, 'SET', 'bar', 'one copy')).rejects.toThrow(/closed/);

  await expect(callNode(primary, 'SET', 'baz', 'refused')).rejects.toThrow('NOREPLICAS');
  await expectKeys(primary, 10);
  await callNode(primary, 'CONFIG', 'SET', 'min-replicas-to-write', 0);
  await waitUntil(() => callNode(primary, 'SET', 'baz', 'allowed').catch(() => false));
});

test('a shard of two nodes continues with one copy, and reports that', async () => {
  const { nodes } = await startCluster({ shards: 1, replicas: 1 });
  await nodes[1].kill();

  await writeKeys(nodes[0], 0, 10);

  const { cluster_shard_problem_code: code, cluster_shard_problem: text } = await readClusterInfo(nodes[0]);
  expect(code).toBe('no-replica-in-sync');
  expect(await runStatus(nodes[0])).toMatchObject({ code: 2, stdout: expect.stringContaining(text) });
});

test('min-replicas-to-write does not block a node without slots', async () => {
  const node = await startServer({ args: ['--cluster-enabled', 'yes', '--min-replicas-to-write', '1'] });

  await callNode(node, 'CLUSTER', 'RESET');

  expect(await callNode(node, 'DBSIZE')).toBe(0);
});
