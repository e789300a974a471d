/** A user who may run neither COMMAND nor CLUSTER SHARDS. */

import { expect, test } from 'vitest';
import type { Client } from '../../client/index.ts';
import { killPrimary } from '../support/cluster.ts';
import { startCluster, startServer } from '../support/index.ts';
import { startRouter } from '../support/router.ts';
import { expectErrorCode, openClient } from './support.ts';

const conf = 'user worker on >secret ~jobs:* +@read +@write';
const credentials = { username: 'worker', password: 'secret' };
const keys = Array.from({ length: 20 }, (_, index) => `jobs:${index}`);

async function expectCommandsToWork(client: Client): Promise<void> {
  const popped = client.blpop('jobs:queue', 0);
  await client.mset(Object.fromEntries(keys.map((key) => [key, key])));
  await client.rpush('jobs:queue', 'job');
  expect(await popped).toEqual({ key: 'jobs:queue', element: 'job' });
  expect(await client.mget(keys)).toEqual(keys);
  expect(new Set(await Array.fromAsync(client.scanIterator()))).toEqual(new Set(keys));
  expect(await client.dbsize()).toBe(keys.length);
  await expectErrorCode(client.get('other'), 'REPLY', 'NOPERM');
}

test('works on a node', async () => {
  const client = openClient((await startServer({ conf })).url, credentials);
  expect(await client.connect()).toBe('node');
  await expectCommandsToWork(client);
});

test('works through a router', async () => {
  const { port } = await startRouter((await startCluster({ shards: 2, conf })).nodes[0]);
  await expectCommandsToWork(openClient(`redis://127.0.0.1:${port}`, credentials));
});

test('works in a cluster, across a failover, and rejects commands that must reach every shard', async () => {
  const cluster = await startCluster({ shards: 2, replicas: 1, conf });
  const client = openClient(cluster.url, credentials);
  expect(await client.connect()).toBe('cluster');
  await expectCommandsToWork(client);
  await expectErrorCode(client.call('FLUSHALL'), 'REPLY', 'cluster|shards');

  await killPrimary(cluster.primaries[0]);

  expect(await client.mget(keys)).toEqual(keys);
});
