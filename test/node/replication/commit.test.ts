/** In a cluster, no client observes a write before the in-sync replicas have acknowledged it. */

import { expect, test } from 'vitest';
import { readInfoNumber, startCluster, waitUntil } from '../../support/index.ts';
import { type ConnectedServer, readSyncCounts, restartAndReconnect } from '../../support/replication.ts';

/** With both replicas frozen the primary has no quorum to remove them from the in-sync set, so it keeps waiting. */
async function startShard(args: string[] = []): Promise<ConnectedServer[]> {
  const { nodes } = await startCluster({ shards: 1, replicas: 2, args: ['--cluster-node-timeout', '60000', ...args] });
  return Promise.all(nodes.map(async (server) => ({ server, client: await server.connect() })));
}

test('a write, and a read of it, wait for frozen replicas', async () => {
  const [primary, replica, other] = await startShard();
  const [writer, reader] = await Promise.all([primary.server.connect(), primary.server.connect()]);
  const hasRun = (name: string) =>
    waitUntil(async () => (await primary.client.call<string>('INFO', 'commandstats')).includes(`cmdstat_${name}:`), {
      description: name,
    });
  const completed: string[] = [];
  for (const { server } of [replica, other]) await server.kill('SIGSTOP');

  const written = writer.send('APPEND', 'fresh', 'new').finally(() => completed.push('write'));
  await hasRun('append');
  const read = reader.send('STRLEN', 'fresh').finally(() => completed.push('read'));
  await hasRun('strlen');
  await primary.client.call('WAITAOF', 1, 0, 0);
  expect(completed).toEqual([]);

  for (const { server } of [replica, other]) await server.kill('SIGCONT');
  expect([await written, await read]).toEqual([':3\r\n', ':3\r\n']);
  expect(await replica.client.send('GET', 'fresh')).toMatch(/^-MOVED /);
  await replica.client.call('READONLY');
  await expect.poll(() => replica.client.call('GET', 'fresh')).toBe('new');
});

test('with cluster-replica-ack async, a write does not wait', async () => {
  const [primary, ...replicas] = await startShard(['--cluster-replica-ack', 'async']);
  for (const { server } of replicas) await server.kill('SIGSTOP');
  expect(await primary.client.send('SET', 'fresh', 'new')).toBe('+OK\r\n');
  expect(await readInfoNumber(primary.client, 'connected_slaves')).toBe(2);
});

test('a shard whose nodes are all killed recovers with partial resyncs', async () => {
  const sides = await startShard();
  await sides[0].client.call('SET', 'kept', 'yes');
  await Promise.all(sides.map(({ server }) => server.kill()));
  await Promise.all(sides.map(restartAndReconnect));
  const counts = () => Promise.all(sides.map(readSyncCounts));
  await waitUntil(async () => (await counts()).some(({ full, resumed }) => full + resumed > 0), {
    description: 'a sync',
  });
  expect((await counts()).map(({ full }) => full)).toEqual([0, 0, 0]);
});

test("a deferred reply that contains no data does not wait for the commit of another client's write", async () => {
  const [primary, ...replicas] = await startShard();
  for (const { server } of replicas) await server.kill('SIGSTOP');
  const writer = await primary.server.connect();
  writer.send('APPEND', 'fresh', 'new').catch(() => {});
  await waitUntil(async () => (await primary.client.call<string>('INFO', 'commandstats')).includes('cmdstat_append:'));

  expect(await primary.client.call('WAIT', 1, 10)).toBe(0);
  expect(await primary.client.call('WAITAOF', 1, 1, 10)).toEqual([expect.any(Number), 0]);
  expect(await primary.client.call('SAVE')).toBe('OK');
});
