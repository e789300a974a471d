/** Sentinel emulation: one shard on three nodes, as seen by clients that do not support slots. */

import { Redis } from 'ioredis';
import { createSentinel } from 'redis';
import { describe, expect, onTestFinished, test } from 'vitest';
import { openClient } from '../../client/support.ts';
import { SENTINEL_CLUSTER } from '../../support/cluster.ts';
import { startCluster, useCluster, waitUntil } from '../../support/index.ts';

const CROSS_SLOT = "-CROSSSLOT Keys in request don't hash to the same slot\r\n";
const READ_ONLY = "-READONLY You can't write against a read only replica.\r\n";

describe('in a healthy cluster', () => {
  const cluster = useCluster(SENTINEL_CLUSTER);

  test('every node names the primary, the replicas and the other sentinels', async () => {
    const ports = cluster.nodes.map(({ port }) => String(port));
    for (const node of cluster.nodes) {
      const client = await node.connect();
      const readEntries = async (...args: string[]) =>
        (await client.call<string[][]>('SENTINEL', ...args)).map((flat) =>
          Object.fromEntries(flat.flatMap((name, index) => (index % 2 === 0 ? [[name, flat[index + 1]]] : []))),
        );
      const listPortsAndFlags = async (kind: string) =>
        (await readEntries(kind, 'main')).map((entry) => `${entry.port} ${entry.flags}`).sort();
      expect(await client.call('SENTINEL', 'get-master-addr-by-name', 'main')).toEqual(['127.0.0.1', ports[0]]);
      await expect
        .poll(() => readEntries('MASTERS'))
        .toMatchObject([
          { name: 'main', port: ports[0], flags: 'master', 'num-slaves': '2', 'num-other-sentinels': '2' },
        ]);
      const formatExpected = (selectedPorts: string[], flag: string) =>
        selectedPorts.map((port) => `${port} ${flag}`).sort();
      await expect.poll(() => listPortsAndFlags('SLAVES')).toEqual(formatExpected(ports.slice(1), 'slave'));
      const others = ports.filter((port) => port !== String(node.port));
      await expect.poll(() => listPortsAndFlags('SENTINELS')).toEqual(formatExpected(others, 'sentinel'));
      await expect
        .poll(() => client.send('SENTINEL', 'CKQUORUM', 'main'))
        .toBe('+OK 3 usable Sentinels. A failover needs 2\r\n');
      expect(await client.send('SENTINEL', 'get-master-addr-by-name', 'other')).toBe('*-1\r\n');
      expect(await client.send('SENTINEL', 'MASTER', 'other')).toBe('-ERR No such master with that name\r\n');
    }
  });

  test('the handshakes of StackExchange.Redis find a sentinel and a standalone server on one port', async () => {
    const [sentinel, data, other] = await Promise.all([0, 1, 2].map(() => cluster.nodes[0].connect()));
    await sentinel.call('HELLO', 2);
    await data.call('CLIENT', 'SETNAME', 'application');
    for (const name of ['slave-read-only', 'databases']) await data.call('CONFIG', 'GET', name);
    for (const client of [sentinel, data]) await client.call('SENTINEL', 'MASTERS');

    expect(await sentinel.call('INFO', 'server')).toContain('redis_mode:sentinel\r\nserver_mode:sentinel\r\n');
    expect(await data.call('INFO', 'server')).toContain('redis_mode:standalone\r\nserver_mode:standalone\r\n');
    expect(await data.call('HELLO', 2)).toContain('standalone');
    for (const name of ['NODES', 'SLOTS']) expect(await data.send('CLUSTER', name)).toMatch(/^-ERR .* shown no slots/);
    expect(await other.call('INFO', 'server')).toContain('redis_mode:cluster');
    await data.call('RESET');
    expect(await data.call('CLUSTER', 'NODES')).toContain('myself');
  });

  test('slots cannot migrate away from a node with cluster-allow-cross-slot', async () => {
    const client = await cluster.nodes[0].connect();
    const crossSlotError = /^-ERR Slots cannot leave a node that has cluster-allow-cross-slot/;
    expect(await client.send('CLUSTER', 'MIGRATESLOTS', 'SLOTSRANGE', 0, 1, 'NODE', 'any')).toMatch(crossSlotError);
    expect(await client.send('CLUSTER', 'SETSLOT', 0, 'MIGRATING', 'any')).toMatch(crossSlotError);
  });

  test('keys of any slots and databases work together, and a replica reads them without a redirect', async () => {
    const [primary, replica] = await Promise.all(cluster.nodes.map((node) => node.connect()));
    for (const client of [primary, replica]) expect(await client.send('SELECT', 15)).toBe('+OK\r\n');
    expect(await primary.send('MSET', 'w1', 20, 'w2', 10)).toBe('+OK\r\n');
    await Promise.all([primary.send('MULTI'), primary.send('RPUSH', 'ids', 1, 2), primary.send('INCR', 'count')]);
    expect(await primary.send('EXEC')).toBe('*2\r\n:2\r\n:1\r\n');
    const script =
      "#!lua\nreturn redis.call('GET', KEYS[1]) + redis.call('GET', KEYS[2]) + redis.call('INCR', 'count')";
    expect(await primary.send('EVAL', script, 2, 'w1', 'w2')).toBe(':32\r\n');
    expect(await primary.send('SORT', 'ids', 'BY', 'w*', 'GET', 'w*', 'STORE', 'sorted')).toBe(':2\r\n');
    expect(await primary.send('COPY', 'w1', 'copy', 'DB', 3)).toBe(':1\r\n');

    await expect.poll(() => replica.call('LRANGE', 'sorted', 0, -1)).toEqual(['10', '20']);
    expect(await replica.call('MGET', 'w1', 'w2', 'copy')).toEqual(['20', '10', null]);
    expect(await replica.send('SET', 'w1', 0)).toBe(READ_ONLY);
    expect(await replica.send('SELECT', 16)).toBe('-ERR DB index is out of range\r\n');
  });
});

test('with slots in two shards there is no service, and cross-slot commands are rejected', async () => {
  const cluster = await startCluster({ ...SENTINEL_CLUSTER, shards: 2, replicas: 0 });
  const client = await cluster.nodes[0].connect();
  expect(await client.send('SENTINEL', 'MASTERS')).toBe('*0\r\n');
  expect(await client.send('MSET', 'b', 1, 'a', 2)).toBe(CROSS_SLOT);
  expect(await client.send('GET', 'a')).toBe(`-MOVED 15495 127.0.0.1:${cluster.nodes[1].port}\r\n`);
});

test('a demoted primary closes its clients, and every node publishes the switch', async () => {
  const { nodes } = await startCluster(SENTINEL_CLUSTER);
  const subscribers = await Promise.all(nodes.map((node) => node.connect()));
  for (const subscriber of subscribers) await subscriber.send('SUBSCRIBE', '+switch-master');
  const writer = await nodes[0].connect();
  await writer.send('SET', 'k', 'v');

  await (await nodes[1].connect()).send('CLUSTER', 'FAILOVER');

  await writer.closed;
  const event = ['message', '+switch-master', `main 127.0.0.1 ${nodes[0].port} 127.0.0.1 ${nodes[1].port}`];
  for (const subscriber of subscribers) expect(await subscriber.nextDecoded()).toEqual(event);
  expect(await (await nodes[0].connect()).send('SET', 'k', 'w')).toBe(READ_ONLY);
});

test('blocked pops of ioredis and of the SDK continue at the next primary', async () => {
  const { nodes, url } = await startCluster(SENTINEL_CLUSTER);
  const sentinels = nodes.map(({ host, port }) => ({ host, port }));
  const ioredis = new Redis({ sentinels, name: 'main' }).on('error', () => {});
  onTestFinished(() => ioredis.disconnect());
  const pops = Promise.all([ioredis.brpop('first', 0), openClient(url).brpop('second', 0)]);
  const [primary, replica] = await Promise.all(nodes.map((node) => node.connect()));
  await waitUntil(async () => (await primary.call<string>('INFO', 'clients')).includes('blocked_clients:2'));

  await replica.call('CLUSTER', 'FAILOVER');
  await waitUntil(async () => (await replica.send('LPUSH', 'first', 'a')) === ':1\r\n');
  await replica.call('LPUSH', 'second', 'b');

  expect(await pops).toEqual([['first', 'a'], { key: 'second', element: 'b' }]);
});

test('the loss and the return of a replica are published', async () => {
  const { nodes } = await startCluster(SENTINEL_CLUSTER);
  const subscriber = await nodes[0].connect();
  await waitUntil(async () => !(await subscriber.send('SENTINEL', 'REPLICAS', 'main')).includes('s_down'));
  await subscriber.call('PSUBSCRIBE', '?sdown');
  const { port } = nodes[2];
  const message = `slave 127.0.0.1:${port} 127.0.0.1 ${port} @ main 127.0.0.1 ${nodes[0].port}`;
  const waitForEvent = (channel: string) =>
    waitUntil(async () => (await subscriber.nextDecoded<string[]>()).slice(2).join() === `${channel},${message}`);

  await nodes[2].kill();
  await waitForEvent('+sdown');
  expect(await (await nodes[0].connect()).send('SENTINEL', 'REPLICAS', 'main')).toContain('s_down');
  await nodes[2].restart();
  await waitForEvent('-sdown');
});

test('a partitioned primary reports no primary address and rejects writes', async () => {
  const { nodes } = await startCluster(SENTINEL_CLUSTER);
  const sentinel = await nodes[0].connect();
  await waitUntil(async () => (await sentinel.send('SENTINEL', 'CKQUORUM', 'main')).startsWith('+OK 3'));
  await Promise.all(nodes.slice(1).map((node) => node.kill('SIGSTOP')));
  await waitUntil(async () => (await sentinel.send('SENTINEL', 'get-master-addr-by-name', 'main')) === '*-1\r\n');
  await waitUntil(async () => (await sentinel.send('SENTINEL', 'CKQUORUM', 'main')).startsWith('-NOQUORUM 1 usable'));
  expect(await (await nodes[0].connect()).send('SET', 'k', 'v')).toBe(READ_ONLY);
});

test.each([false, true])('ioredis follows a handover and a crash (failoverDetector: %s)', async (failoverDetector) => {
  const { nodes } = await startCluster(SENTINEL_CLUSTER);
  const sentinels = nodes.map(({ host, port }) => ({ host, port }));
  const client = new Redis({ sentinels, name: 'main', db: 2, failoverDetector }).on('error', () => {});
  onTestFinished(() => client.disconnect());
  let addedCount = 0;
  const addUntil = (isDone: (port: number | undefined) => boolean) =>
    waitUntil(async () => {
      await client.sadd('seen', addedCount++);
      return isDone(client.stream.remotePort);
    });

  await addUntil((port) => port === nodes[0].port);
  await (await nodes[1].connect()).send('CLUSTER', 'FAILOVER');
  await addUntil((port) => port === nodes[1].port);
  const third = await nodes[2].connect();
  // The record from before the handover had three in sync too.
  await expect.poll(() => third.send('CLUSTER', 'INFO')).toMatch(/my_epoch:1\r.*shard_in_sync:\w+,\w+,\w+/s);
  await nodes[1].kill();
  await addUntil((port) => port !== nodes[1].port);

  expect(await client.scard('seen')).toBe(addedCount);
});

test('node-redis follows a crash', async () => {
  const { nodes } = await startCluster(SENTINEL_CLUSTER);
  const client = createSentinel({ name: 'main', sentinelRootNodes: nodes.map(({ host, port }) => ({ host, port })) });
  await client.on('error', () => {}).connect();
  onTestFinished(() => client.destroy());
  await client.set('k', 'before');
  await nodes[0].kill();
  await waitUntil(() => client.append('k', ' after').catch(() => false));
  expect(await client.get('k')).toBe('before after');
});
