/** A replica stays equal to its primary through disconnects, restarts and promotions. */
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readInfoNumber, waitUntil } from '../../support/index.ts';
import {
  expectSameData,
  readSyncCounts,
  replicateFrom,
  restartAndReconnect,
  startConnectedServer,
  startPair,
  waitForReplicationInfo,
  waitUntilCaughtUp,
} from '../../support/replication.ts';
import { ArgGenerator } from '../../support/workloads/arg-generator.ts';
import { generateSteps, LOW_THRESHOLDS, loadWorkloads } from '../../support/workloads/workload.ts';

const MIB = 1024 * 1024;
const IN_MEMORY = ['--appendonly', 'no', '--save', ''];
const workloads = await loadWorkloads();

test.each([
  { seed: 1, args: ['--repl-backlog-size', '16kb'] },
  { seed: 2, args: ['--repl-backlog-size', '1', '--repl-diskless-sync', 'no', ...IN_MEMORY] },
])('a chain ends equal after a random workload with disconnects, seed $seed', async ({ seed, args }) => {
  const options = { args: [...LOW_THRESHOLDS, ...args] };
  const [primary, replica] = await startPair(options, options);
  const last = await startConnectedServer(options);
  await replicateFrom(last, replica);
  const draw = new ArgGenerator(seed, []);
  for (let round = 0; round < 12; round++) {
    const commands = generateSteps(workloads, seed * 100 + round, 600).flat();
    const replies = commands.map((args) => primary.client.send(...args));
    await replies[draw.nextInt(0, replies.length - 1)];
    await draw.pick([primary, replica, last]).client.call('CLIENT', 'KILL', 'TYPE', draw.pick(['replica', 'master']));
    await Promise.all(replies);
    await expectSameData(replica, primary, workloads);
  }
  await expectSameData(last, replica, workloads);
  const { full, resumed } = await readSyncCounts(primary);
  expect(full + resumed).toBeGreaterThan(1);
});

test('a crash of either side needs only a partial resync, which keeps the selected database', async () => {
  const primary = await startConnectedServer();
  const replica = await startConnectedServer({ args: ['--replicaof', 'localhost', String(primary.server.port)] });
  await waitUntilCaughtUp(replica, primary);
  await primary.client.call('SELECT', 3);
  await primary.client.call('INCR', 'count');
  expect(await primary.client.send('WAITAOF', 1, 1, 0)).toBe('*2\r\n:1\r\n:1\r\n');

  await replica.server.kill();
  await primary.client.call('INCR', 'count');
  await restartAndReconnect(replica);
  await waitUntilCaughtUp(replica, primary);
  expect(await readSyncCounts(primary)).toEqual({ full: 1, resumed: 1 });

  await replica.server.kill();
  await primary.client.call('INCR', 'count');
  await restartAndReconnect(primary);
  await restartAndReconnect(replica);
  await waitUntilCaughtUp(replica, primary);
  expect(await readSyncCounts(primary)).toEqual({ full: 0, resumed: 1 });
  await replica.client.call('SELECT', 3);
  expect(await replica.client.call('GET', 'count')).toBe('3');
});

test('after a promotion the old primary resumes, unless it has written since', async () => {
  const [first, second] = await startPair();
  await first.client.call('SET', 'a', '1');
  await waitUntilCaughtUp(second, first);
  await second.client.call('REPLICAOF', 'NO', 'ONE');
  await second.client.call('SET', 'b', '2');
  await replicateFrom(first, second);
  expect(await readSyncCounts(second)).toEqual({ full: 0, resumed: 1 });

  await first.client.call('REPLICAOF', 'NO', 'ONE');
  await first.client.call('SET', 'stray', '3');
  await replicateFrom(first, second);
  expect(await readSyncCounts(second)).toEqual({ full: 1, resumed: 1 });
  expect(await first.client.call('MGET', 'a', 'b', 'stray')).toEqual(['1', '2', null]);
});

test('the log for a frozen replica spills to disk, so no second full sync is needed', async () => {
  const [primary, replica] = await startPair(
    { args: ['--repl-backlog-size', '1kb', ...IN_MEMORY] },
    { args: IN_MEMORY },
  );
  await replica.server.kill('SIGSTOP');
  for (let i = 0; i < 90; i++) await primary.client.call('SET', `key:${i % 7}`, Buffer.alloc(MIB, i));
  await waitUntil(async () => (await readInfoNumber(primary.client, 'repl_spilled_bytes')) > 70 * MIB, {
    description: 'the spill',
  });
  await waitUntil(async () => (await readInfoNumber(primary.client, 'mem_replication_backlog')) < 8 * MIB, {
    description: 'the ring buffer to shrink',
  });
  await replica.server.kill('SIGCONT');
  await waitUntilCaughtUp(replica, primary);
  expect(await replica.client.call('GETRANGE', 'key:5', -2, -1)).toBe('YY');
  expect(await readSyncCounts(primary)).toEqual({ full: 1, resumed: 0 });
});

test('a full sync to a stalled replica blocks no writer, and completes', async () => {
  const primary = await startConnectedServer({
    args: ['--repl-backlog-size', '1kb', '--rdbcompression', 'no', ...IN_MEMORY],
  });
  const replica = await startConnectedServer({ args: IN_MEMORY });
  const fillKeys = async (byte: string) => {
    const value = byte.repeat(64 * 1024);
    await Promise.all(Array.from({ length: 800 }, (_, i) => primary.client.call('SET', `key:${i}`, value)));
  };
  await fillKeys('a');
  await replica.client.call('REPLICAOF', primary.server.host, primary.server.port);
  await waitForReplicationInfo(primary, 'connected_slaves:1');
  await replica.server.kill('SIGSTOP');
  await fillKeys('b');
  await replica.server.kill('SIGCONT');
  await waitUntilCaughtUp(replica, primary);
  expect(await replica.client.call('GETRANGE', 'key:799', 0, 1)).toBe('bb');
  expect(await readSyncCounts(primary)).toEqual({ full: 1, resumed: 0 });
});

test('a replica whose lag keeps growing is disconnected', async () => {
  const args = ['--client-output-buffer-limit', 'replica 1mb 0 0', ...IN_MEMORY];
  const [primary, replica] = await startPair({ args }, { args: IN_MEMORY });
  await replica.server.kill('SIGSTOP');
  const writeAndCheckLog = async () => {
    await primary.client.call('SET', 'key', Buffer.alloc(MIB / 4));
    return primary.server.log.includes('client-output-buffer-limit');
  };
  await waitUntil(writeAndCheckLog, { description: 'the drop' });
  await waitForReplicationInfo(primary, 'connected_slaves:0');
});

test('a durable replica keeps its data if the primary restarts empty, until REPLICAOF is repeated', async () => {
  const primary = await startConnectedServer();
  const replica = await startConnectedServer({
    args: ['--replicaof', primary.server.host, String(primary.server.port)],
  });
  await primary.client.call('SET', 'precious', 'yes');
  await primary.client.call('WAITAOF', 1, 1, 0);
  await primary.server.kill();
  rmSync(join(primary.server.dir, 'appendonlydir'), { recursive: true });
  await restartAndReconnect(primary);
  await primary.client.call('SET', 'other', '1');

  await waitForReplicationInfo(replica, 'REPLICAOF NO ONE');
  await restartAndReconnect(replica);
  await waitForReplicationInfo(replica, 'REPLICAOF NO ONE');
  expect(await replica.client.call('KEYS', '*')).toEqual(['precious']);

  await replicateFrom(replica, primary);
  expect(await replica.client.call('KEYS', '*')).toEqual(['other']);
});

test('a durable replica keeps its data if the primary lost its AOF and restarts from an older snapshot', async () => {
  const [primary, replica] = await startPair();
  await primary.client.call('SET', 'old', '1');
  await primary.client.call('SAVE');
  await primary.client.call('SET', 'precious', 'yes');
  await waitUntilCaughtUp(replica, primary);
  await primary.server.kill();
  rmSync(join(primary.server.dir, 'appendonlydir'), { recursive: true });
  await restartAndReconnect(primary);

  await waitForReplicationInfo(replica, 'REPLICAOF NO ONE');
  expect(await replica.client.call('GET', 'precious')).toBe('yes');
  await replicateFrom(replica, primary);
  expect(await replica.client.call('KEYS', '*')).toEqual(['old']);
});
