/** CLUSTER MIGRATESLOTS between real processes. */
import { describe, expect, test } from 'vitest';
import { waitUntil } from '../../../../scripts/system/wait-until.ts';
import type { TestClient } from '../../../support/client.ts';
import { type ClusterOptions, startCluster } from '../../../support/cluster.ts';
import {
  listMigrations,
  migrateAtomically,
  readNodeId,
  startMigration,
  waitForMigrationEnd,
} from '../../../support/migration.ts';

/** The slot of `{b}`, which the first of two shards owns. `{a}` is the second's. */
const SLOT = 3300;

async function startTwoShards(options: ClusterOptions = {}) {
  const cluster = await startCluster({ shards: 2, ...options });
  const [source, target] = await Promise.all(cluster.primaries.map((node) => node.connect()));
  return { ...cluster, source, target, moved: `-MOVED ${SLOT} 127.0.0.1:${cluster.primaries[1].port}\r\n` };
}

async function runLuaLoop(client: TestClient, count: number, body: string): Promise<void> {
  const step = 20_000;
  for (let from = 1; from <= count; from += step) {
    await client.call('EVAL', `for i = ${from}, ${Math.min(count, from + step - 1)} do ${body} end`, 1, '{b}');
  }
}

function countSlotKeys(client: TestClient): Promise<number> {
  return client.call<number>('CLUSTER', 'COUNTKEYSINSLOT', SLOT);
}

/** Starts a migration and stalls it with keys on both sides, until the target's writes are resumed. */
async function startStalledMigration(options: ClusterOptions = {}) {
  const shards = await startTwoShards(options);
  const { source, target } = shards;
  await runLuaLoop(source, 10_000, "redis.call('SET', '{b}' .. i, string.rep('x', 2000), 'EX', 3600)");
  const pause = () => target.call('CLIENT', 'PAUSE', 60_000, 'WRITE');
  await pause();
  await startMigration(source, target, SLOT);
  // The target itself times each unpaused interval, so that a slow test cannot miss the middle of the migration.
  do await Promise.all([target.call('CLIENT', 'UNPAUSE'), target.call('BLPOP', '{a}none', 0.002), pause()]);
  while ((await countSlotKeys(target)) === 0);
  return shards;
}

test('a migration transfers keys of every type, expiry times and libraries, and leaves no keys on the source', async () => {
  const { source, target, replicas, moved } = await startTwoShards({ replicas: 1, args: ['--cluster-databases', '2'] });
  for (const line of [
    'SET {b}string text PXAT 4102444800000',
    'RPUSH {b}list 1 two',
    'HSET {b}hash a 1 b 2',
    'HPEXPIREAT {b}hash 4102444800000 FIELDS 1 a',
    'XADD {b}stream 1-1 f v',
    'XGROUP CREATE {b}stream group 0',
    'XREADGROUP GROUP group reader STREAMS {b}stream >',
    'BF.ADD {b}bloom item',
    'SET stays{c} here',
    'SELECT 1',
    'ZADD {b}zset 1.5 m',
    'SELECT 0',
  ]) {
    await source.call(...line.split(' '));
  }
  await source.call('FUNCTION', 'LOAD', "#!lua name=lib\nredis.register_function('seven', function() return 7 end)");

  await migrateAtomically(source, target, SLOT);

  expect(await source.send('GET', '{b}string')).toBe(moved);
  expect(await countSlotKeys(source)).toBe(0);
  expect(await source.call('KEYS', '*')).toEqual(['stays{c}']);
  expect(await target.call('PEXPIRETIME', '{b}string')).toBe(4102444800000);
  expect(await target.call('LRANGE', '{b}list', 0, -1)).toEqual(['1', 'two']);
  expect(await target.call('HPEXPIRETIME', '{b}hash', 'FIELDS', 2, 'a', 'b')).toEqual([4102444800000, -1]);
  expect(await target.call('XPENDING', '{b}stream', 'group')).toEqual([1, '1-1', '1-1', [['reader', '1']]]);
  expect(await target.call('BF.EXISTS', '{b}bloom', 'item')).toBe(1);
  expect(await target.call('FCALL', 'seven', 1, '{b}')).toBe(7);
  await target.call('SELECT', 1);
  expect(await target.call('ZSCORE', '{b}zset', 'm')).toBe('1.5');
  const report = {
    slot_ranges: '3300-3300',
    source_node: await readNodeId(source),
    target_node: await readNodeId(target),
    state: 'success',
  };
  expect(await listMigrations(source)).toMatchObject([{ ...report, operation: 'EXPORT' }]);
  await expect.poll(() => listMigrations(target)).toMatchObject([{ ...report, operation: 'IMPORT' }]);
  const replica = await replicas[1].connect();
  await waitUntil(async () => (await replica.call('DBSIZE')) === 5, {
    description: "the target's replica to show the keys",
  });
});

test('large keys of each type arrive complete, with concurrent writes, also on a replica and after a crash', async () => {
  const { source, target, primaries, replicas } = await startTwoShards({
    replicas: 1,
  });
  await runLuaLoop(source, 100_000, "redis.call('ZADD', '{b}zset', i, 'member' .. i)");
  await runLuaLoop(
    source,
    20_000,
    `redis.call('HSETEX', '{b}hash', 'PXAT', 4102444800000 + i, 'FIELDS', 1, 'field' .. i, i)
     redis.call('XADD', '{b}stream', i .. '-1', 'field', 'value' .. i)
     redis.call('SADD', '{b}set', 'member' .. i)
     redis.call('RPUSH', '{b}list', 'element' .. i)
     redis.call('APPEND', '{b}string', redis.sha1hex(i))`,
  );
  await source.call('XGROUP', 'CREATE', '{b}stream', 'group', 0);
  await source.call('XREADGROUP', 'GROUP', 'group', 'reader', 'COUNT', 5000, 'STREAMS', '{b}stream', '>');
  await source.call('BF.RESERVE', '{b}bloom', 0.001, 500_000);
  await source.call('BF.ADD', '{b}bloom', 'item');
  await source.call('PEXPIREAT', '{b}set', 4102444800000);
  const readSummary = async (client: TestClient) => [
    await client.call('HLEN', '{b}hash'),
    await client.call('HPEXPIRETIME', '{b}hash', 'FIELDS', 2, 'field1', 'field20000'),
    await client.call('SCARD', '{b}set'),
    await client.call('PEXPIRETIME', '{b}set'),
    await client.call('XPENDING', '{b}stream', 'group'),
    await client.call('BF.EXISTS', '{b}bloom', 'item'),
    await client.call('EVAL_RO', "return redis.sha1hex(redis.call('GET', KEYS[1]))", 1, '{b}string'),
    await client.call(
      'EVAL_RO',
      "return redis.sha1hex(table.concat(redis.call('LRANGE', KEYS[1], 0, -1)))",
      1,
      '{b}list',
    ),
  ];
  const summary = await readSummary(source);

  await startMigration(source, target, SLOT);
  let addedCount = 0;
  while ((await source.send('ZADD', '{b}zset', 0, `late${addedCount}`)) === ':1\r\n') {
    // A rewrite in the middle of a key leaves an AOF that starts with its first chunks.
    if (++addedCount % 4 === 0) await target.send('BGREWRITEAOF');
  }
  expect(await waitForMigrationEnd(source)).toMatchObject({ state: 'success' });

  const replica = await replicas[1].connect();
  await replica.call('READONLY');
  await expect.poll(() => readSummary(replica)).toEqual(summary);
  await replicas[1].kill();
  await primaries[1].kill();
  await Promise.all([primaries[1].restart(), replicas[1].restart()]);
  const restarted = await primaries[1].connect();
  await restarted.call('READONLY');
  await waitUntil(async () => (await restarted.send('ZCARD', '{b}zset')).startsWith(':'), {
    description: 'the target to serve',
  });
  expect(await restarted.call('ZCARD', '{b}zset')).toBe(100_000 + addedCount);
  expect(await readSummary(restarted)).toEqual(summary);
  expect(await restarted.call('XPENDING', '{b}stream', 'group')).toEqual([5000, '1-1', '5000-1', [['reader', '5000']]]);
}, 90_000);

test('the target hides the keys that it is importing, and deletes them when the migration is cancelled', async () => {
  const { source, target } = await startStalledMigration();
  const keyCount = await countSlotKeys(target);
  expect(await target.call('DBSIZE')).toBe(0);
  expect(await target.call('KEYS', '*')).toEqual([]);
  expect(await target.call('SCAN', 0)).toEqual(['0', []]);
  expect(await target.call('RANDOMKEY')).toBe(null);
  expect(await target.call('INFO', 'keyspace')).not.toContain('db0');
  expect(keyCount).toBeGreaterThan(0);

  expect(await source.call('CLUSTER', 'CANCELSLOTMIGRATIONS')).toBe('OK');
  await target.call('CLIENT', 'UNPAUSE');

  expect(await waitForMigrationEnd(source)).toMatchObject({ state: 'cancelled' });
  expect(await waitForMigrationEnd(target)).toMatchObject({ state: 'failed' });
  expect(await countSlotKeys(target)).toBe(0);
  expect(await source.call('DBSIZE')).toBe(10_000);
  expect(await source.send('CLUSTER', 'CANCELSLOTMIGRATIONS')).toBe('-ERR No migrations ongoing\r\n');
});

test.each(['allkeys-lru', 'volatile-ttl'])(
  'a target that runs out of memory under %s fails the migration',
  async (policy) => {
    const { source, target } = await startTwoShards();
    await runLuaLoop(source, 50_000, "redis.call('SET', '{b}' .. i, string.rep('x', 100), 'EX', 3600)");
    const usedBytes = Number(/used_memory:(\d+)/.exec(await target.call<string>('INFO', 'memory'))?.[1]);
    await target.call('CONFIG', 'SET', 'maxmemory', usedBytes + 1_000_000, 'maxmemory-policy', policy);

    await startMigration(source, target, SLOT);

    expect(await waitForMigrationEnd(source)).toMatchObject({
      state: 'failed',
      message: expect.stringContaining('OOM'),
    });
    expect(await target.call('INFO', 'stats')).toContain('evicted_keys:0');
    expect(await source.call('DBSIZE')).toBe(50_000);
  },
);

test.each([
  ['source', 0],
  ['target', 10_000],
] as const)('FLUSHALL on the %s aborts the migration first', async (side, remainingKeyCount) => {
  const { primaries, source, target } = await startStalledMigration();
  const flushed = (await primaries[side === 'source' ? 0 : 1].connect()).call('FLUSHALL');
  await waitUntil(async () => side === 'target' || (await listMigrations(source))[0].state === 'failed', {
    description: 'the flush',
  });
  await target.call('CLIENT', 'UNPAUSE');

  expect(await flushed).toBe('OK');
  expect(await waitForMigrationEnd(source)).toMatchObject({
    state: 'failed',
    message: expect.stringContaining('flushed'),
  });
  expect(await source.call('DBSIZE')).toBe(remainingKeyCount);
  await waitForMigrationEnd(target);
  expect(await countSlotKeys(target)).toBe(0);
});

test('a script cannot flush during a migration, even after it has written', async () => {
  const { source, target } = await startStalledMigration();
  const script = "redis.call('SET', KEYS[1], 1) redis.call('FLUSHALL')";
  // Pipelined, so that the script runs before the migration can end.
  const [, flushed] = await Promise.all([target.call('CLIENT', 'UNPAUSE'), target.send('EVAL', script, 1, '{a}')]);

  const { state } = await waitForMigrationEnd(source);

  expect(await countSlotKeys(state === 'success' ? target : source)).toBe(10_000);
  expect(flushed).toMatch(/^-ERR Script attempted to access keys that are being moved/);
}, 60_000);

describe.each([0, 1])('with %i replicas', (replicaCount) => {
  test.each([0, 1])(
    'SIGKILL of primary %i during a migration loses no key, and the slot can be migrated again',
    async (killedIndex) => {
      const { primaries, replicas, target } = await startStalledMigration({ replicas: replicaCount });
      await primaries[killedIndex].kill();
      if (killedIndex === 0) await target.call('CLIENT', 'UNPAUSE');
      if (replicaCount === 0) await primaries[killedIndex].restart();
      const currentPrimaries = primaries.map((node, index) =>
        index === killedIndex ? (replicas[index] ?? node) : node,
      );
      const [from, to] = await Promise.all(currentPrimaries.map((node) => node.connect()));

      expect(await waitForMigrationEnd(from)).toMatchObject({ state: 'failed' });
      expect(await waitForMigrationEnd(to)).toMatchObject({ state: 'failed' });
      expect([await countSlotKeys(from), await countSlotKeys(to)]).toEqual([10_000, 0]);

      await waitUntil(
        async () =>
          (await from.call<string>('CLUSTER', 'NODES')).includes(`${currentPrimaries[1].port + 10000} master`),
        {
          description: "the source to learn the target's primary",
        },
      );
      await migrateAtomically(from, to, SLOT);
      expect([await countSlotKeys(from), await to.call('DBSIZE')]).toEqual([0, 10_000]);
    },
    60_000,
  );
});

test('a migration redirects blocked clients and unsubscribes shard subscribers', async () => {
  const { source, target, primaries, moved } = await startTwoShards();
  const [blocked, subscriber] = await Promise.all([primaries[0].connect(), primaries[0].connect()]);
  const popped = blocked.send('BLPOP', '{b}queue', 0);
  await subscriber.send('SSUBSCRIBE', '{b}news');

  await migrateAtomically(source, target, SLOT);

  expect(await popped).toBe(moved);
  expect(await subscriber.nextDecoded()).toEqual(['sunsubscribe', '{b}news', 0]);
});

test('the source authenticates to the target with primaryauth', async () => {
  const { source, target } = await startTwoShards();
  await source.call('SET', '{b}key', 'value');
  await target.call('CONFIG', 'SET', 'requirepass', 'sesame');
  await startMigration(source, target, SLOT);
  expect(await waitForMigrationEnd(source)).toMatchObject({
    state: 'failed',
    message: expect.stringContaining('NOAUTH'),
  });

  await source.call('CONFIG', 'SET', 'primaryauth', 'sesame');
  await migrateAtomically(source, target, SLOT);

  expect(await target.call('GET', '{b}key')).toBe('value');
});

test('invalid requests are rejected with their cause', async () => {
  const { source, target } = await startTwoShards();
  const [sourceId, targetId] = [await readNodeId(source), await readNodeId(target)];
  for (const [line, error] of [
    [`MIGRATESLOTS SLOTSRANGE 0 1 NODE ${sourceId}`, 'Target node can not be this node.'],
    ['MIGRATESLOTS SLOTSRANGE 0 1 NODE abc', 'Invalid node name: abc'],
    [`MIGRATESLOTS SLOTSRANGE 0 1 NODE ${'a'.repeat(40)}`, `Unknown node name: ${'a'.repeat(40)}`],
    [`MIGRATESLOTS SLOTSRANGE 0 1 1 3 NODE ${targetId}`, 'Slot range 1-3 overlaps with previous range 0-1.'],
    [`MIGRATESLOTS SLOTSRANGE 5 1 NODE ${targetId}`, 'Start slot number 5 is greater than end slot number 1.'],
    [`MIGRATESLOTS SLOTSRANGE 0 16384 NODE ${targetId}`, 'Invalid or out of range slot'],
    [`MIGRATESLOTS SLOTSRANGE 9000 9001 NODE ${targetId}`, 'Slots are not served by myself.'],
    ['MIGRATESLOTS SLOTSRANGE 0 1', 'syntax error'],
    ['SYNCSLOTS APPLY anything', 'No such import is open on this connection'],
    [`SYNCSLOTS START ${sourceId}`, 'No such import is open on this connection'],
  ]) {
    expect(await source.send('CLUSTER', ...line.split(' '))).toBe(`-ERR ${error}\r\n`);
  }
});
