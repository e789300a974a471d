/** No part of an open transaction or yielded script reaches files or clients before the unit is complete. */

import { expect, test } from 'vitest';
import { createReplicationIds } from '../../../node/log/history.ts';
import { systemRandom } from '../../../node/platform/system/platform.ts';
import { SimulatedDisk } from '../../simulation/platform/disk.ts';
import { loadNode } from '../../support/in-process-node.ts';
import { startCluster, startServer, type TestServer, waitUntil } from '../../support/index.ts';
import { startYieldedUnit } from '../../support/yielded-unit.ts';

const LOW_BUSY_THRESHOLD = ['--busy-reply-threshold', '1'];

/** Starts a script that loops endlessly after `start`. Resolves to another client once it is running. */
async function startEndlessScript(server: TestServer, start: string, before = '') {
  const [runner, other] = await Promise.all([server.connect(), server.connect()]);
  runner.write(`${before}EVAL "${start} while true do end" 0\r\n`);
  await waitUntil(async () => (await other.send('PING')).startsWith('-BUSY'), { description: 'the script to run' });
  return other;
}

async function runTransaction(server: TestServer, ...commands: string[]): Promise<void> {
  const client = await server.connect();
  for (const line of ['MULTI', ...commands, 'EXEC']) await client.call(...line.split(' '));
}

test('an annotation that is written during a unit leaves its writes in their databases', async () => {
  const disk = new SimulatedDisk();
  const node = await loadNode(disk);
  node.call('SET', 'first', 1);
  const finishUnit = startYieldedUnit(node);
  node.call('SET', 'a', 1);
  node.call('SELECT', 3);
  node.call('SET', 'b', 2);
  // As a snapshot does when it ends.
  await node.storage.aof.annotate();
  await finishUnit();
  await node.waitUntilCommitted();
  expect((await loadNode(new SimulatedDisk(disk.files))).call('MGET', 'a', 'b')).toEqual(['1', null]);
});

test('a write that runs during a pause and reads an expired key replays to the same result', async () => {
  const server = await startServer({ args: ['--enable-debug-command', 'yes'] });
  await runTransaction(
    server,
    'DEBUG SET-ACTIVE-EXPIRE 0',
    'SADD old x',
    'SADD new y',
    'PEXPIRE old 1',
    'DEBUG SLEEP 0.01',
  );
  await runTransaction(server, 'CLIENT PAUSE 1 WRITE', 'SUNIONSTORE both old new');
  await server.kill();
  await server.restart();
  expect(await (await server.connect()).call('SMEMBERS', 'both')).toEqual(['y']);
});

test('a message from a slow script that has written waits for the commit', async () => {
  const server = await startServer({ args: LOW_BUSY_THRESHOLD });
  const [listener, client] = await Promise.all([server.connect(), server.connect()]);
  const announce = "redis.call('INCR', 'n') redis.call('PUBLISH', 'news', 'counted')";
  await listener.call('SUBSCRIBE', 'news');
  await client.call('EVAL', `${announce} for i = 1, 3e7 do end`, 0);
  expect(await listener.nextDecoded()).toEqual(['message', 'news', 'counted']);

  (await startEndlessScript(server, announce)).write('SHUTDOWN NOSAVE\r\n');
  await expect(listener.next()).rejects.toThrow('The connection closed');
});

test('a message from a yielded script does not reach another cluster node before the commit', async () => {
  const { nodes } = await startCluster({ shards: 2, args: LOW_BUSY_THRESHOLD });
  const [listener, publisher] = await Promise.all([nodes[1].connect(), nodes[1].connect()]);
  await listener.call('SUBSCRIBE', 'news');

  // The key `b` is in slot 3300, on the first node.
  const other = await startEndlessScript(nodes[0], "redis.call('INCR', 'b') redis.call('PUBLISH', 'news', 'counted')");
  other.write('SHUTDOWN NOSAVE\r\n');
  await nodes[0].exited;

  await publisher.call('PUBLISH', 'news', 'later');
  expect(await listener.nextDecoded()).toEqual(['message', 'news', 'later']);
});

test.each(['BGSAVE', 'BGREWRITEAOF'])('SHUTDOWN NOSAVE ends a script that delays %s', async (job) => {
  const server = await startServer({ args: LOW_BUSY_THRESHOLD });
  const other = await startEndlessScript(server, "redis.call('INCR', 'n')", `INCR n\r\n${job}\r\n`);
  other.write('SHUTDOWN NOSAVE\r\n');
  expect(await server.exited).toBe(0);
  await server.restart();
  expect(await (await server.connect()).call('GET', 'n')).toBe('1');
});

test('a signal waits for a script no longer than shutdown-timeout, if the AOF has the data', async () => {
  const server = await startServer({ args: [...LOW_BUSY_THRESHOLD, '--shutdown-timeout', '0'] });
  await startEndlessScript(server, "redis.call('INCR', 'n')", 'INCR n\r\n');
  await server.restart();
  expect(await (await server.connect()).call('GET', 'n')).toBe('1');
});

test('without an AOF, a signal waits for the script and then saves', async () => {
  const server = await startServer({ args: [...LOW_BUSY_THRESHOLD, '--shutdown-timeout', '0', '--appendonly', 'no'] });
  const other = await startEndlessScript(server, '', 'INCR n\r\n');
  const stopped = server.stop();
  await waitUntil(() => server.log.includes('The stop waits for a script'));
  await other.send('SCRIPT', 'KILL');
  await stopped;
  await server.restart();
  expect(await (await server.connect()).call('GET', 'n')).toBe('1');
});

test.each(['yes', 'no'])('a full sync is swapped in only between units, with appendonly %s', async (isOn) => {
  const disk = new SimulatedDisk();
  const node = await loadNode(disk, ['--appendonly', isOn]);
  const { executor, storage } = node;
  const incoming = await storage.receiveSync();
  const openAtSwap: boolean[] = [];
  const position = { replicationIds: createReplicationIds(systemRandom), offset: 5, dbIndex: 0 };
  const committed = incoming.commit(position, () => openAtSwap.push(executor.isDeferring));
  const finishUnit = startYieldedUnit(node);
  // Each operation of the simulated disk takes one event loop iteration.
  for (let iteration = 0; iteration < 200; iteration++) await new Promise(setImmediate);
  await finishUnit();
  await committed;
  expect(openAtSwap).toEqual([false]);
});
