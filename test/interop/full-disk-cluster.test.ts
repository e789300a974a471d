/** A cluster node whose disk fills. */
import { expect, test } from 'vitest';
import { startServer, type TestServer, waitUntil } from '../support/index.ts';
import { callNode, expectKeys, waitForClusterField, waitForHealthyShard, writeKeys } from '../support/shard.ts';
import { startOnSmallDisk } from '../support/small-disk.ts';

const CLUSTER_MODE = ['--cluster-enabled', 'yes'];

async function formShard(primary: TestServer, replicaCount: number): Promise<TestServer[]> {
  const replicas = await Promise.all(Array.from({ length: replicaCount }, () => startServer({ args: CLUSTER_MODE })));
  const primaryId = await callNode(primary, 'CLUSTER', 'MYID');
  await callNode(primary, 'CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
  for (const replica of replicas) {
    await callNode(replica, 'CLUSTER', 'MEET', primary.host, primary.port);
    await waitUntil(() => callNode(replica, 'CLUSTER', 'REPLICATE', primaryId).catch(() => false));
  }
  await waitForHealthyShard([primary, ...replicas]);
  await writeKeys(primary, 0, 10);
  return replicas;
}

test.each([1, 2])(
  'a primary whose disk is full fails over to one of %i replicas, and rejoins later',
  async (replicaCount) => {
    const { server, fill, removeFiller } = await startOnSmallDisk(CLUSTER_MODE);
    const replicas = await formShard(server, replicaCount);

    fill();

    const successor = await waitForHealthyShard(replicas);
    await writeKeys(successor, 10, 20);
    removeFiller();
    await expectKeys(await waitForHealthyShard([server, ...replicas]), 20);
    await expect.poll(() => callNode(server, 'DBSIZE')).toBe(20);
  },
);

test('a node that cannot write nodes.conf stays up, rejects changes, and recovers automatically', async () => {
  const { server, fill, removeFiller } = await startOnSmallDisk(CLUSTER_MODE);
  await formShard(server, 0);

  // Each iteration fills the space that the node has released from its reservation.
  await waitUntil(async () => {
    removeFiller();
    fill();
    return callNode(server, 'CLUSTER', 'SAVECONFIG').then(
      () => false,
      ({ message }) => message.startsWith('MISCONF'),
    );
  });

  await waitForClusterField(server, 'shard_problem', 'is full');
  await expectKeys(server, 10);
  removeFiller();
  await waitForClusterField(server, 'shard_problem', /^$/);
  await callNode(server, 'CLUSTER', 'SAVECONFIG');
  await waitUntil(() => callNode(server, 'SET', 'recovered', 1).catch(() => false));
});

test('a primary whose snapshot does not fit fails over', async () => {
  const { server } = await startOnSmallDisk([...CLUSTER_MODE, '--rdbcompression', 'no']);
  const replicas = await formShard(server, 1);
  for (let index = 0; index < 16; index++) await callNode(server, 'SET', `large:${index}`, 'x'.repeat(1024 * 1024));
  await waitForHealthyShard([server, ...replicas]);

  await expect(callNode(server, 'SAVE')).rejects.toThrow();

  await writeKeys(await waitForHealthyShard(replicas), 10, 20);
});
