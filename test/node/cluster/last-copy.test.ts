/** CLUSTER RESET and FORGET never destroy the last copy of a shard, on real processes. */
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { startCluster } from '../../support/index.ts';
import {
  callNode,
  expectKeys,
  killAll,
  listQuarantines,
  waitForClusterField,
  waitForHealthyShard,
  writeKeys,
} from '../../support/shard.ts';

test.each(['SOFT', 'HARD'])('CLUSTER RESET %s is rejected on the last in-sync copy', async (mode) => {
  const [primary, replica] = (await startCluster({ shards: 1, replicas: 1 })).nodes;
  await writeKeys(primary, 0, 10);
  await primary.kill();
  await waitForClusterField(replica, 'shard_state', 'down');
  rmSync(join(primary.dir, 'appendonlydir'), { recursive: true });

  await expect(callNode(replica, 'CLUSTER', 'RESET', mode)).rejects.toThrow(/last copy|still depends on its copy/);

  await primary.restart();
  await waitForClusterField(replica, 'shard_state', 'serving');
  await expectKeys(replica, 10);
});

test('CLUSTER FORGET is rejected for the last in-sync copy', async () => {
  const { nodes } = await startCluster({ shards: 2, replicas: 1 });
  const [primary, otherPrimary, replica] = nodes;
  const replicaId = await callNode(replica, 'CLUSTER', 'MYID');
  await writeKeys(primary, 0, 10);
  await killAll([primary, replica]);
  rmSync(join(primary.dir, 'appendonlydir'), { recursive: true });
  await primary.restart();
  await waitForClusterField(otherPrimary, 'nodes_fail', '1');

  await expect(callNode(otherPrimary, 'CLUSTER', 'FORGET', replicaId)).rejects.toThrow('still depends on that node');

  await replica.restart();
  await waitForClusterField(replica, 'shard_state', 'removed');
  await expectKeys(await waitForHealthyShard([primary]), 10);
});

test('a replica that was forgotten while it was down quarantines its data at CLUSTER RESET', async () => {
  const [primary, replica, other] = (await startCluster({ shards: 1, replicas: 2 })).nodes;
  const replicaId = await callNode(replica, 'CLUSTER', 'MYID');
  await writeKeys(primary, 0, 10);
  await waitForHealthyShard([primary, replica, other]);
  await callNode(replica, 'CLUSTER', 'SAVECONFIG');
  await replica.kill();
  await callNode(other, 'CLUSTER', 'FORGET', replicaId);
  await replica.restart();
  await waitForClusterField(replica, 'shard_state', 'removed');

  await callNode(replica, 'CLUSTER', 'RESET');

  expect(await callNode(replica, 'DBSIZE')).toBe(0);
  expect(listQuarantines(replica)).toHaveLength(1);
});
