/** Key-by-key migration between real processes: SETSLOT, MIGRATE and ASK. */
import { describe, expect, test } from 'vitest';
import { Args } from '../../../../node/protocol/args.ts';
import { getSlotTag } from '../../../../node/protocol/scan-routing.ts';
import { waitUntil } from '../../../../scripts/system/wait-until.ts';
import type { TestClient } from '../../../support/client.ts';
import { type ClusterOptions, startCluster } from '../../../support/cluster.ts';
import { migrateAtomically, openSlot, readNodeId } from '../../../support/migration.ts';
import { startServer } from '../../../support/server.ts';

/** The slot of `{b}`, which the first of two shards owns. */
const SLOT = 3300;
const KEYS_SPLIT = '-TRYAGAIN Multiple keys request during rehashing of slot\r\n';

/** Starts a migration in which `{b}gone` has migrated and `{b}here` has not. */
async function startHalfMigrated(options: ClusterOptions = {}) {
  const cluster = await startCluster({ shards: 2, ...options });
  const [source, target] = await Promise.all(cluster.primaries.map((node) => node.connect()));
  const [sourceEndpoint, targetEndpoint] = cluster.primaries.map(({ port }) => `${SLOT} 127.0.0.1:${port}\r\n`);
  const migrate = (key: string) => source.call('MIGRATE', '127.0.0.1', cluster.primaries[1].port, key, 0, 30_000);
  await source.call('MSET', '{b}here', 1, '{b}gone', 2);
  await openSlot(source, target, SLOT);
  await migrate('{b}gone');
  return { ...cluster, source, target, from: sourceEndpoint, to: targetEndpoint, migrate };
}

async function sendLines(client: TestClient, ...lines: string[]): Promise<string> {
  let reply = '';
  for (const line of lines) reply = await client.send(...line.split(' '));
  return reply;
}

test('a migrating slot routes each command to the node that has its keys, until the handover', async () => {
  const { source, target, from: sourceEndpoint, to: targetEndpoint, migrate } = await startHalfMigrated();
  const [sourceId, targetId] = [await readNodeId(source), await readNodeId(target)];
  expect(await source.call('CLUSTER', 'NODES')).toContain(`[${SLOT}->-${targetId}]`);
  expect(await target.call('CLUSTER', 'NODES')).toContain(`[${SLOT}-<-${sourceId}]`);

  expect(await source.call('GET', '{b}here')).toBe('1');
  expect(await source.send('SET', '{b}gone', 3)).toBe(`-ASK ${targetEndpoint}`);
  expect(await source.send('MGET', '{b}here', '{b}gone')).toBe(KEYS_SPLIT);
  expect(await source.call('SPUBLISH', '{b}news', 'text')).toBe(0);
  const recreate = "redis.call('DEL', KEYS[1]) return redis.call('INCR', KEYS[1])";
  expect(await source.call('EVAL', recreate, 1, '{b}here')).toBe(1);
  expect(await source.send('EVAL', "return redis.call('INCR', '{b}gone')", 0)).toMatch(/^-/);

  expect(await target.send('GET', '{b}gone')).toBe(`-MOVED ${sourceEndpoint}`);
  expect(await sendLines(target, 'ASKING', 'GET {b}gone')).toBe('$1\r\n2\r\n');
  expect(await target.send('GET', '{b}gone')).toBe(`-MOVED ${sourceEndpoint}`);
  expect(await sendLines(target, 'ASKING', 'MGET {b}gone {b}here')).toBe(KEYS_SPLIT);
  // The rejected command has used up ASKING.
  expect(await target.send('GET', '{b}gone')).toBe(`-MOVED ${sourceEndpoint}`);
  expect(await sendLines(target, 'ASKING', 'MULTI', 'INCR {b}gone', 'INCR {b}gone', 'EXEC')).toBe('*2\r\n:3\r\n:4\r\n');
  expect(await sendLines(target, 'ASKING', 'MULTI', 'INCR {b}gone', 'INCR {b}here', 'EXEC')).toMatch(
    /^-(TRYAGAIN|EXECABORT)/,
  );
  await target.call('ASKING');
  expect(await target.call('EVAL', "return redis.call('INCR', KEYS[1])", 1, '{b}gone')).toBe(5);

  expect(await source.send('CLUSTER', 'SETSLOT', SLOT, 'NODE', targetId)).toContain('while I still hold keys');
  expect(await target.send('CLUSTER', 'SETSLOT', SLOT, 'NODE', targetId, 'TIMEOUT', 200)).toContain(
    'has not changed owner',
  );
  await migrate('{b}here');
  expect(await target.call('CLUSTER', 'SETSLOT', SLOT, 'NODE', targetId)).toBe('OK');
  expect(await source.call('CLUSTER', 'SETSLOT', SLOT, 'NODE', targetId)).toBe('OK');

  expect(await source.send('GET', '{b}here')).toBe(`-MOVED ${targetEndpoint}`);
  expect(await target.call('MGET', '{b}here', '{b}gone')).toEqual(['1', '5']);
  for (const client of [source, target]) await expect.poll(() => client.call('CLUSTER', 'NODES')).not.toContain('[');

  await source.call('CLUSTER', 'SETSLOT', 0, 'NODE', targetId);
  expect(await target.call('SET', `{${getSlotTag(0)}}`, 'an empty slot needs SETSLOT NODE on its owner only')).toBe(
    'OK',
  );
});

test('an open slot stays open through a failover', async () => {
  const { source, replicas, to: targetEndpoint } = await startHalfMigrated({ replicas: 1 });
  const promoted = await replicas[0].connect();

  await promoted.call('CLUSTER', 'FAILOVER');
  await waitUntil(async () => (await promoted.send('GET', '{b}here')) === '$1\r\n1\r\n', {
    description: 'the replica to serve',
  });

  expect(await promoted.send('GET', '{b}gone')).toBe(`-ASK ${targetEndpoint}`);
  await expect.poll(() => source.call('ROLE')).toContain('slave');
  expect(await source.send('CLUSTER', 'SETSLOT', SLOT, 'STABLE')).toBe(
    '-ERR Please use SETSLOT only with masters.\r\n',
  );
});

describe('halfway through a migration', () => {
  const setSlot = (client: TestClient, ...args: string[]) => client.send('CLUSTER', 'SETSLOT', SLOT, ...args);

  test.each([
    ['source', 'target'],
    ['target', 'source'],
  ] as const)('STABLE on the %s and the %s keeps the slot open until the keys are back', async (...order) => {
    const { primaries, source, target, from: sourceEndpoint, to: targetEndpoint } = await startHalfMigrated();
    for (const side of order) {
      expect(await setSlot({ source, target }[side], 'STABLE')).toMatch(/^\+OK Slot 3300 stays open, because/);
    }
    expect(await source.send('GET', '{b}gone')).toBe(`-ASK ${targetEndpoint}`);
    expect(await sendLines(target, 'ASKING', 'GET {b}gone')).toBe('$1\r\n2\r\n');

    await target.call('MIGRATE', primaries[0].host, primaries[0].port, '{b}gone', 0, 30_000);
    expect(await sendLines(target, 'ASKING', 'GET {b}gone')).toBe(`-MOVED ${sourceEndpoint}`);
    expect(await setSlot(target, 'STABLE')).toBe('+OK\r\n');

    for (const client of [source, target]) await expect.poll(() => client.call('CLUSTER', 'NODES')).not.toContain('[');
    expect(await source.call('MGET', '{b}here', '{b}gone', '{b}new')).toEqual(['1', '2', null]);
  });

  test('no other SETSLOT, DELSLOTS or MIGRATE makes a key unreachable', async () => {
    const { primaries, source, target, to: targetEndpoint, migrate } = await startHalfMigrated({ shards: 3 });
    const third = await primaries[2].connect();
    const [sourceId, targetId, thirdId] = await Promise.all([source, target, third].map(readNodeId));

    expect(await setSlot(source, 'NODE', sourceId)).toContain('stays open');
    expect(await setSlot(target, 'NODE', sourceId)).toContain('stays open');
    expect(await setSlot(third, 'IMPORTING', sourceId)).toBe('+OK\r\n');
    expect(await setSlot(source, 'MIGRATING', thirdId)).toMatch(/^-ERR Slot 3300 is migrating to/);
    expect(await source.send('CLUSTER', 'DELSLOTS', SLOT)).toMatch(/^-ERR Slot 3300 is migrating/);
    const toThird = [primaries[2].host, primaries[2].port];
    expect(await source.send('MIGRATE', ...toThird, '{b}here', 0, 30_000)).toMatch(/^-ERR Slot 3300 is not migrating/);
    expect(await target.send('MIGRATE', ...toThird, '{b}gone', 0, 30_000)).toContain('is not its owner');
    await migrate('{b}here');
    expect(await setSlot(source, 'NODE', thirdId)).toMatch(/^-ERR Slot 3300 is migrating to/);
    expect(await source.send('GET', '{b}gone')).toBe(`-ASK ${targetEndpoint}`);

    expect(await setSlot(target, 'NODE', targetId)).toBe('+OK\r\n');
    expect(await target.call('MGET', '{b}here', '{b}gone')).toEqual(['1', '2']);
  });

  test('STABLE on the source is rejected while the target is down', async () => {
    const { primaries, source, to: targetEndpoint } = await startHalfMigrated();
    await primaries[1].kill();

    expect(await setSlot(source, 'STABLE')).toMatch(/^-ERR The primary .* is unreachable/);
    expect(await source.send('GET', '{b}gone')).toBe(`-ASK ${targetEndpoint}`);
  });
});

test('MIGRATE to a node that imports the slot is rejected until the source has MIGRATING', async () => {
  const { primaries } = await startCluster({ shards: 2 });
  const [source, target] = await Promise.all(primaries.map((node) => node.connect()));
  await source.call('SET', '{b}', 'value');
  await target.call('CLUSTER', 'SETSLOT', SLOT, 'IMPORTING', await readNodeId(source));

  const reply = await source.send('MIGRATE', primaries[1].host, primaries[1].port, '{b}', 0, 30_000);

  expect(reply).toMatch(/^-ERR Slot 3300 is not migrating/);
  expect(await source.call('GET', '{b}')).toBe('value');
});

test('a write to a key in flight waits for the MIGRATE, and other keys are served', async () => {
  const { primaries, source, target, to: targetEndpoint, migrate } = await startHalfMigrated();
  const [writer, other] = await Promise.all([primaries[0].connect(), primaries[0].connect()]);
  await target.call('CLIENT', 'PAUSE', 60_000, 'WRITE');
  const migrated = migrate('{b}here');
  await waitUntil(async () => /blocked_clients:1/.test(await target.call<string>('INFO', 'clients')), {
    description: 'the RESTORE',
  });

  const written = writer.send('INCR', '{b}here');
  expect(await other.call('SET', '{c}', 1)).toBe('OK');
  await target.call('CLIENT', 'UNPAUSE');

  expect(await migrated).toBe('OK');
  expect(await written).toBe(`-ASK ${targetEndpoint}`);
  expect(await source.call('CLUSTER', 'COUNTKEYSINSLOT', SLOT)).toBe(0);
});

test('CLUSTERSCAN lists every key, also of a slot that migrates meanwhile, and FLUSHSLOT empties a slot', async () => {
  const { primaries } = await startCluster({ shards: 2 });
  const clients = await Promise.all(primaries.map((node) => node.connect()));
  const keys = ['a', 'b', 'c'].flatMap((tag) => Array.from({ length: 30 }, (_, index) => `{${tag}}${index}`));
  const callOnOwner = async <T>(...args: string[]) =>
    clients[0].call<T>(...args).catch(() => clients[1].call<T>(...args));
  for (const key of keys) await callOnOwner('SET', key, 'value');
  const scan = async (options: string[], afterFirstKeys = async () => {}) => {
    const found = new Set<string>();
    let [cursor] = await clients[1].call<[string]>('CLUSTERSCAN', 0, ...options);
    while (cursor !== '0') {
      const [next, pageKeys] = await callOnOwner<[string, string[]]>('CLUSTERSCAN', cursor, ...options);
      if (found.size === 0 && pageKeys.length > 0) await afterFirstKeys();
      for (const key of pageKeys) found.add(key);
      cursor = next;
    }
    return found;
  };

  expect(await scan([], () => migrateAtomically(clients[0], clients[1], SLOT))).toEqual(new Set(keys));
  expect(await scan(['SLOT', '3300', 'MATCH', '*29'])).toEqual(new Set(['{b}29']));
  expect(await scan(['MATCH', '{c}2?', 'TYPE', 'string'])).toEqual(new Set(keys.slice(80)));
  expect(await clients[0].send('CLUSTERSCAN', 'xx')).toBe('-ERR Invalid cursor\r\n');

  expect(await clients[1].call('CLUSTER', 'FLUSHSLOT', SLOT, 'ASYNC')).toBe('OK');
  expect(await clients[1].call('DBSIZE')).toBe(30);
});

test.each([0, 1, 3300, 16383])('the cursor tag of slot %i hashes to it', (slot) => {
  expect(Args.of(getSlotTag(slot)).getSlot(0)).toBe(slot);
});

describe('outside a cluster', () => {
  test('MIGRATE supports all its options, and keeps the keys that the other server has not accepted', async () => {
    const [sourceServer, targetServer] = await Promise.all([
      startServer(),
      startServer({ args: ['--requirepass', 'sesame'] }),
    ]);
    const [source, target] = await Promise.all([sourceServer.connect(), targetServer.connect()]);
    const migrate = (line: string) => source.send('MIGRATE', targetServer.host, targetServer.port, ...line.split(' '));
    await sendLines(source, 'SET a 1 EX 1000', 'RPUSH b x y', 'SET c 3');
    await sendLines(target, 'AUTH sesame', 'SELECT 2', 'SET c old');

    expect(await migrate('nothing 2 5000')).toBe('+NOKEY\r\n');
    expect(await migrate('a 2 5000')).toMatch(/^-ERR Target instance replied with error: NOAUTH/);
    expect(await migrate('a 99 5000 AUTH sesame')).toContain('DB index is out of range');
    expect(await migrate('a 2 5000 KEYS b')).toContain('the key argument must be set to the empty string');
    expect(await migrate('a 2 5000 AUTH')).toBe('-ERR syntax error\r\n');
    expect(await migrate('a 2 5000 COPY AUTH2 default sesame')).toBe('+OK\r\n');
    expect(await migrate(' 2 5000 AUTH sesame KEYS b c nothing')).toContain('BUSYKEY');
    expect(await source.call('EXISTS', 'b')).toBe(0);
    expect(await source.call('MGET', 'a', 'c')).toEqual(['1', '3']);
    expect(await migrate('c 2 5000 REPLACE AUTH sesame')).toBe('+OK\r\n');

    expect(await target.call('MGET', 'a', 'c')).toEqual(['1', '3']);
    expect(await target.call('LRANGE', 'b', 0, -1)).toEqual(['x', 'y']);
    expect(await target.call('TTL', 'a')).toBeGreaterThan(0);

    await target.call('CLIENT', 'PAUSE', 60_000, 'WRITE');
    expect(await migrate('a 2 300 REPLACE AUTH sesame')).toBe('-IOERR error or timeout reading to target instance\r\n');
    await Promise.all([targetServer.kill(), sourceServer.kill()]);
    await sourceServer.restart();
    const restarted = await sourceServer.connect();
    expect(await restarted.send('MIGRATE', targetServer.host, targetServer.port, 'a', 0, 5000)).toMatch(
      /^-IOERR .* connecting/,
    );
    expect(await restarted.call('KEYS', '*')).toEqual(['a']);
  });
});
