/** How a write that may have run, or ran in part, is reported. Key b is on the first shard, and a on the last. */

import { Queue, Worker } from 'bullmq';
import { expect, onTestFinished, test } from 'vitest';
import { expectErrorCode, openClient } from '../../client/support.ts';
import { killPrimary } from '../../support/cluster.ts';
import { startCluster, waitUntil } from '../../support/index.ts';
import { startRouter } from '../../support/router.ts';
import { startRoutedNode, waitUntilBlocked } from '../support.ts';

test('the router sends the earlier replies and closes the connection, but sends the SDK OUTCOME_UNKNOWN', async () => {
  const { primaries } = await startCluster({ shards: 2 });
  const router = await startRouter(primaries[0]);
  const [first, second] = await Promise.all(primaries.map((node) => node.connect()));
  const client = await router.connect();
  const sdk = openClient(`redis://127.0.0.1:${router.port}`);
  await sdk.connect();
  for (const node of [first, second]) await node.call('CLIENT', 'PAUSE', 60_000, 'WRITE');
  const replies = Promise.allSettled(['{a}1', 'b', '{a}2'].map((key) => client.send('INCR', key)));
  const [sdkLost, sdkKept] = [sdk.incr('{b}sdk'), sdk.incr('{a}sdk')];
  for (const node of [first, second]) await waitUntilBlocked(node, 2);

  await Promise.all([first.call('CLIENT', 'KILL', 'TYPE', 'normal'), expectErrorCode(sdkLost, 'OUTCOME_UNKNOWN')]);
  await second.call('CLIENT', 'UNPAUSE');

  expect(await replies).toMatchObject([{ value: ':1\r\n' }, { status: 'rejected' }, { status: 'rejected' }]);
  expect(await sdkKept).toBe(1);
});

test('BullMQ completes a job whose primary is killed while the result is being stored', async () => {
  const cluster = await startCluster({ shards: 1, replicas: 2 });
  const { host, port } = await startRouter(cluster.primaries[0]);
  const options = { connection: { host, port }, prefix: '{b}' };
  const node = await cluster.primaries[0].connect();
  const queue = new Queue('jobs', options).on('error', () => {});
  const job = await queue.add('job', {});
  const { promise: isProcessed, resolve } = Promise.withResolvers<void>();
  const processJob = async () => {
    await node.call('CLIENT', 'PAUSE', 60_000, 'WRITE');
    resolve();
    return 'result';
  };
  const worker = new Worker('jobs', processJob, { ...options, skipStalledCheck: true, lockDuration: 120_000 });
  worker.on('error', () => {});
  onTestFinished(async () => void (await Promise.all([worker.close(true), queue.close()])));
  await isProcessed;
  await waitUntilBlocked(node);

  await killPrimary(cluster.primaries[0]);

  await waitUntil(async () => (await job.getState()) !== 'active', { timeoutMs: 40_000 });
  expect(await job.getState()).toBe('completed');
});

test('a split write that one shard rejects fails with PARTLY_FAILED', async () => {
  const { primaries, url } = await startCluster({ shards: 2 });
  const router = await startRouter(primaries[0]);
  const client = await router.connect();
  await client.call('SET', 'a', 'old');
  await (await primaries[1].connect()).call('CONFIG', 'SET', 'maxmemory', 1);

  expect(await client.send('MSET', 'a', 1, 'b', 1)).toMatch(/^-PARTLY_FAILED .*OOM/);
  for (const target of [url, `redis://127.0.0.1:${router.port}`]) {
    const sdk = openClient(target);
    await expectErrorCode(sdk.mset({ a: target, b: target }), 'PARTLY_FAILED', 'OOM');
    expect(await sdk.mget(['a', 'b'])).toEqual(['old', target]);
    await expect(sdk.mset({ a: 1, d: 1 })).rejects.toMatchObject({ code: 'REPLY', replyCode: 'OOM' });
  }
});

test('an EXEC with an unknown outcome ends the watch, as any EXEC does', async () => {
  const { node, client } = await startRoutedNode();
  // Routing mode, as in the SDK. Any other client's connection would be closed.
  await client.call('HELLO', 2, 'ROUTING');
  await client.call('WATCH', 'a');
  await client.call('MULTI');
  await client.call('INCR', 'a');
  await node.call('CLIENT', 'PAUSE', 60_000, 'WRITE');
  const execReply = client.send('EXEC');
  await waitUntilBlocked(node);
  await node.call('CLIENT', 'KILL', 'TYPE', 'normal');
  await node.call('CLIENT', 'UNPAUSE');
  expect(await execReply).toMatch(/^-OUTCOME_UNKNOWN/);

  await client.call('MULTI');
  await client.call('INCR', 'b');
  expect(await client.send('EXEC')).toBe('*1\r\n:1\r\n');
});

test('a transaction of a user who may not run MULTI fails with OUTCOME_UNKNOWN', async () => {
  const { node, client } = await startRoutedNode();
  await node.call('ACL', 'SETUSER', 'ann', 'on', '>pw', '~*', '+incr');
  await client.call('AUTH', 'ann', 'pw');
  await client.call('MULTI');
  await client.call('INCR', 'a');

  expect(await client.send('EXEC')).toMatch(/^-OUTCOME_UNKNOWN .*NOPERM/);
});

test('the parts of a split write that timed out are not sent later', async () => {
  const { nodes, url } = await startCluster({ shards: 2 });
  const client = openClient(url);
  await client.mset({ a: 'old', b: 'old' });
  await nodes[1].kill();
  await expectErrorCode(client.with({ timeoutMs: 200 }).get('a'), 'TIMEOUT');
  await expectErrorCode(client.with({ timeoutMs: 200 }).mset({ a: 'late', b: 'late' }), 'TIMEOUT');

  await nodes[1].restart();

  expect(await client.get('a')).toBe('old');
});
