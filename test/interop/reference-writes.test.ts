/**
 * Writes and encodings that only Valkey or Redis has are replicated to Slotkeep intact. A reference server rejects
 * commands that its release does not have, so setting VALKEY_BIN and REDIS_BIN to the newest releases covers the most.
 */

import { cpSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { readDataset } from '../support/dataset.ts';
import { createTestDir, startServer, type TestClient, waitUntil } from '../support/index.ts';
import {
  type ConnectedServer,
  replicateFrom,
  restartAndReconnect,
  startConnectedServer,
  startPair,
  waitUntilCaughtUp,
} from '../support/replication.ts';
import type { ArgGenerator } from '../support/workloads/arg-generator.ts';
import { type CommandArgs, generateSteps, LOW_THRESHOLDS, type Workload } from '../support/workloads/workload.ts';

const ARGS = [...LOW_THRESHOLDS, '--repl-diskless-sync-delay', '0'];
const GROUPS = ['g', 'h'];

const drawKey = (random: ArgGenerator, type: string) => `${type}${random.nextInt(0, 2)}`;
const drawKeys = (random: ArgGenerator, type: string) => [drawKey(random, type), drawKey(random, type)];
const drawEnd = (random: ArgGenerator) => random.pick(['LEFT', 'RIGHT']);
const drawScore = (random: ArgGenerator) =>
  random.nextBoolean(0.1) ? random.pick(['0x10', '-0x1.8p1']) : random.nextInt(-9, 9);
const drawBound = (random: ArgGenerator) =>
  random.pick(['', '(']) + random.pick(['', drawScore(random), drawScore(random)]);
const drawPolicy = (random: ArgGenerator) => random.optionally(0.8, random.pick(['KEEPREF', 'DELREF', 'ACKED']));
const drawTrim = (random: ArgGenerator) =>
  random.nextBoolean(0.5) ? ['MAXLEN', random.nextInt(5, 25)] : ['MINID', `1-${random.nextInt(0, 20)}`];
const drawIds = (random: ArgGenerator) => ['IDS', 3, ...random.repeat(3, 3, () => `1-${random.nextInt(0, 20)}`)];
const generateGroupArgs = (random: ArgGenerator) => [drawKey(random, 'stream'), random.pick(GROUPS)];

/**
 * `isOldRedis` leaves out two bugs of Redis 8.8: it ends MAXLEN with ACKED at the block that has the threshold, and does
 * not propagate an XDELEX DELREF that only removes pending entries.
 */
function createWorkload(isOldRedis: boolean): Workload {
  const drawTrimming = (random: ArgGenerator): CommandArgs => {
    const [trim, policy] = [drawTrim(random), drawPolicy(random)];
    return [...trim, ...(trim[0] === 'MAXLEN' && policy[0] === 'ACKED' && isOldRedis ? [] : policy)];
  };
  return {
    steps: [
      (random) => [
        'SET',
        drawKey(random, 'string'),
        random.nextValue(),
        random.pick(['IFNE', 'IFEQ']),
        'x',
        ...random.optionally(0.3, 'GET'),
      ],
      (random) => ['SET', drawKey(random, 'string'), random.nextInt(0, 9), 'IFDNE', '0000000000000000'],
      (random) => ['DELEX', drawKey(random, 'string'), ...random.optionally(0.5, 'IFNE', 'x')],
      (random) => ['INCREX', drawKey(random, 'string'), 'BYINT', 2, ...random.optionally(0.5, 'EX', 1000)],
      (random) => ['MSETEX', 1, drawKey(random, 'string'), 'v', 'EX', 1000, ...random.optionally(0.5, 'EX', 2000)],
      (random) => ['MOVE', drawKey(random, 'string'), 1, 'REPLACE'],
      (random) => [
        'BITOP',
        random.pick(['DIFF', 'DIFF1', 'ANDOR', 'ONE']),
        ...drawKeys(random, 'string'),
        ...drawKeys(random, 'string'),
      ],
      (random) => [
        'HSETEX',
        drawKey(random, 'hash'),
        'FIELDS',
        1,
        random.nextMember(),
        'v',
        ...random.pick([['EX', 1000], ['FNX']]),
      ],
      (random) => [
        'HEXPIRE',
        drawKey(random, 'hash'),
        2000,
        'FIELDS',
        2,
        random.nextMember(),
        random.nextMember(),
        random.pick(['NX', 'GT']),
      ],
      (random) => [
        ['HIMPORT', 'PREPARE', 'fieldset', 'b', 'a'],
        ['HIMPORT', 'SET', drawKey(random, 'hash'), 'fieldset', random.nextValue(), random.nextValue()],
      ],
      (random) => [
        'SADDEX',
        drawKey(random, 'set'),
        ...random.optionally(0.5, 'MNX'),
        'MEMBERS',
        2,
        random.nextMember(),
        random.nextMember(),
      ],
      (random) => ['RPUSH', drawKey(random, 'list'), ...random.repeat(1, 6, () => random.nextValue())],
      (random) => [
        ...['LMOVEM', ...drawKeys(random, 'list'), drawEnd(random), drawEnd(random)],
        ...random.optionally(
          0.9,
          random.pick(['COUNT', 'EXACTLY']),
          random.nextInt(1, 9),
          random.pick(['OBO', 'BULK']),
        ),
      ],
      (random) => [
        'ZADD',
        drawKey(random, 'zset'),
        ...random.repeat(1, 8, () => [drawScore(random), random.nextMember()]),
      ],
      (random) => ['ZREMRANGEBYSCORE', drawKey(random, 'zset'), drawBound(random), drawBound(random)],
      (random) => [
        ...[
          'ZMOVE',
          ...drawKeys(random, 'zset'),
          ...random.pick([['MIN'], ['MAX'], ['BYSCORE', drawBound(random), drawBound(random)]]),
        ],
        ...random.optionally(0.5, 'COUNT', random.nextInt(1, 9)),
      ],
      (random) => [
        ...[
          'ZMOVEMEMBER',
          ...drawKeys(random, 'zset'),
          'MEMBERS',
          3,
          ...random.repeat(3, 3, () => random.nextMember()),
        ],
        ...random.optionally(0.5, random.pick(['NX', 'XX'])),
      ],
      (random) => [
        ...[
          random.pick(['ZUNIONSTORE', 'ZINTERSTORE']),
          'counts',
          2,
          drawKey(random, 'zset'),
          drawKey(random, random.pick(['zset', 'set'])),
        ],
        ...['WEIGHTS', random.nextInt(-3, 3), 0.5, 'AGGREGATE', 'COUNT'],
      ],
      (random) => {
        const key = drawKey(random, 'stream');
        const additions = Array.from({ length: 20 }, () => ['XADD', key, '1-*', 'f', 'v']);
        return [
          ...(random.nextBoolean(0.3) ? [['DEL', key]] : []),
          ...additions,
          ...GROUPS.map((group) => ['XGROUP', 'CREATE', key, group, 0]),
        ];
      },
      (random) => [
        'XREADGROUP',
        'GROUP',
        random.pick(GROUPS),
        'c',
        'COUNT',
        15,
        'STREAMS',
        drawKey(random, 'stream'),
        '>',
      ],
      (random) => ['XACK', ...generateGroupArgs(random), ...random.repeat(9, 9, () => `1-${random.nextInt(0, 20)}`)],
      (random) => ['XADD', drawKey(random, 'stream'), ...drawTrimming(random), '1-*', 'f', 'v'],
      (random) => ['XTRIM', drawKey(random, 'stream'), ...drawTrimming(random)],
      (random) => [
        'XDELEX',
        drawKey(random, 'stream'),
        ...drawPolicy(random).filter((policy) => !isOldRedis || policy !== 'DELREF'),
        ...drawIds(random),
      ],
      (random) => ['XACKDEL', ...generateGroupArgs(random), ...drawPolicy(random), ...drawIds(random)],
      (random) => [
        ...['XNACK', ...generateGroupArgs(random), random.pick(['SILENT', 'FAIL', 'FATAL']), ...drawIds(random)],
        ...random.optionally(0.3, 'FORCE'),
        ...random.optionally(0.3, 'RETRYCOUNT', 7),
      ],
      (random) => ['XAUTOCLAIM', ...generateGroupArgs(random), 'd', 0, 0, 'COUNT', 2],
      (random) => [
        'XADD',
        'idempotent',
        ...random.pick([
          ['IDMP', 'p', random.nextInt(0, 9)],
          ['IDMPAUTO', 'p'],
        ]),
        '*',
        'f',
        random.nextInt(0, 9),
      ],
    ],
  };
}

/** `readDataset` without stream consumers, whose timestamps differ between servers, and without `entries-read`. */
async function readReplicatedContents({ client }: ConnectedServer): Promise<unknown> {
  const contents = await readDataset(client);
  for (const item of Object.values(contents).filter(([type]) => type === 'stream')) {
    const [info, groups] = item[2] as [unknown, unknown[][][]];
    item[2] = [info, groups.map(([group]) => group.toSpliced(2, 1))];
  }
  return contents;
}

async function hasCommand(client: TestClient, name: string): Promise<boolean> {
  return (await client.call<unknown[]>('COMMAND', 'INFO', name))[0] !== null;
}

async function trySetConfig(client: TestClient, name: string, value: string | number): Promise<boolean> {
  return (await client.send('CONFIG', 'SET', name, value)) === '+OK\r\n';
}

describe.each(['valkey', 'redis'] as const)('%s', (reference) => {
  test('its own writes leave the same data on a replica, after a restart, and after a full sync', async () => {
    const [primary, replica] = await startPair({ reference, args: ARGS }, { args: ARGS });
    await trySetConfig(primary.client, 'hash-min-template-entries', 2);
    const isOldRedis = reference === 'redis' && !(await hasCommand(primary.client, 'ZMOVE'));
    const workloads = new Map([['keys', createWorkload(isOldRedis)]]);
    for (let seed = 1; seed <= 30; seed++) {
      await Promise.all(
        generateSteps(workloads, seed, 150)
          .flat()
          .map((args) => primary.client.send(...args)),
      );
      expect(await primary.client.call('WAIT', 1, 10_000), replica.server.log).toBe(1);
      expect(await readReplicatedContents(replica), `seed ${seed}`).toEqual(await readReplicatedContents(primary));
    }
    const expected = await readReplicatedContents(primary);
    await replica.client.call('REPLICAOF', 'NO', 'ONE');
    await restartAndReconnect(replica);
    expect(await readReplicatedContents(replica)).toEqual(expected);

    // Slotkeep announces no codec, so a Valkey that compresses must fall back to plain bytes.
    await trySetConfig(primary.client, 'rdbcompression', 'lz4');
    await trySetConfig(primary.client, 'repl-compression', 'lz4');
    const second = await startConnectedServer();
    await replicateFrom(second, primary);
    expect(await readReplicatedContents(second)).toEqual(expected);
  });

  test('MIGRATE moves its keys to Slotkeep, including values of 16,378 bytes, and RESTORE copies a list back', async () => {
    const [source, target] = await Promise.all([startConnectedServer({ reference }), startConnectedServer()]);
    const value = 'v'.repeat(16_378);
    await trySetConfig(source.client, 'hash-min-template-entries', 2);
    await trySetConfig(source.client, 'list-max-listpack-size', -5);
    await source.client.call('RPUSH', 'list', 'a', value, 'b');
    await source.client.call('XADD', 'stream', 1, 'f', value);
    await source.client.call('HSET', 'small', 'a', 1, 'b', 2);
    await source.client.call('HSET', 'large', value, 1, 'b', value);
    const keys = ['list', 'stream', 'small', 'large'];
    await source.client.call('MIGRATE', target.server.host, target.server.port, '', 0, 10_000, 'COPY', 'KEYS', ...keys);
    expect(await readDataset(target.client)).toEqual(await readDataset(source.client));
    await source.client.call('RESTORE', 'copy', 0, await target.client.call<string>('DUMP', 'list'));
    expect(await source.client.call('RPOP', 'copy', 3)).toEqual(['b', value, 'a']);
  });

  test('restores a stream whose only block was emptied, or whose group reports more entries read than added', async () => {
    const [actual, referenceServer] = await Promise.all([startConnectedServer(), startConnectedServer({ reference })]);
    const script = 'XADD s 1 n 1; XADD s 2 n 2; XDEL s 2; XTRIM s MINID 2; XGROUP CREATE s g 0 ENTRIESREAD 9';
    for (const line of script.split('; ')) await actual.client.call(...line.split(' '));
    expect(await referenceServer.client.send('RESTORE', 's', 0, await actual.client.call<string>('DUMP', 's'))).toBe(
      '+OK\r\n',
    );
  });
});

test.for(['lz4', 'zstd'])("Valkey's snapshot and AOF under rdbcompression %s load", async (codec, { skip }) => {
  const { server, client } = await startConnectedServer({ reference: 'valkey' });
  skip(!(await trySetConfig(client, 'rdbcompression', codec)), 'this Valkey does not have the codec');
  await Promise.all(Array.from({ length: 300 }, (_, i) => client.call('SET', `key${i}`, `${i ** 3} `.repeat(i))));
  await client.call('SAVE');
  const load = async () => {
    const dir = createTestDir();
    cpSync(server.dir, dir, { recursive: true });
    return readDataset(await (await startServer({ dir })).connect());
  };
  expect(await load()).toEqual(await readDataset(client));
  await client.call('CONFIG', 'SET', 'appendfsync', 'always', 'appendonly', 'yes');
  await waitUntil(async () => !/aof_rewrite_(in_progress|scheduled):1/.test(await client.call<string>('INFO')));
  await client.call('SET', 'after', 'the base');
  expect(await load()).toEqual(await readDataset(client));
});

test('a sync to a Valkey that would abort on a stream value of 16,378 bytes is rejected, naming the key', async ({
  skip,
}) => {
  const [primary, replica] = await Promise.all([startConnectedServer(), startConnectedServer({ reference: 'valkey' })]);
  skip(
    !/^valkey_version:9\.1\.[012]\r/m.test(await replica.client.call<string>('INFO')),
    'this Valkey reads the value',
  );
  await primary.client.call('XADD', 'events', '*', 'f', 'v'.repeat(16_378));
  await replica.client.call('REPLICAOF', primary.server.host, primary.server.port);
  await waitUntil(async () => replica.server.log.includes('key "events" in database 0 needs long listpack backlens'));
  expect(await replica.client.call('DBSIZE')).toBe(0);
});

test("Redis's compressed bitmaps arrive as strings, by full sync and by stream", async ({ skip }) => {
  const [primary, streamed] = await startPair({ reference: 'redis', args: ARGS });
  skip(!(await trySetConfig(primary.client, 'bitmap-default-roaring', 'yes')), 'this Redis has no compressed bitmaps');
  const writes: CommandArgs[] = [
    ...Array.from({ length: 6000 }, (_, i) => ['SETBIT', 'dense', 70_000 + ((i * i) % 60_001), 1]),
    ...Array.from({ length: 6 }, (_, i) => ['SETBIT', 'sparse', 66_001 * i, 1]),
    ['BITFIELD', 'sparse', 'SET', 'u8', 400_000, 0],
    ['BITOP', 'NOT', 'runs', 'sparse'],
    ['BITOP', 'DIFF', 'difference', 'runs', 'dense'],
  ];
  await Promise.all(writes.map((args) => primary.client.call(...args)));
  const synced = await startConnectedServer();
  await replicateFrom(synced, primary);
  await waitUntilCaughtUp(streamed, primary);
  const reads = Array.from({ length: 6300 }, (_, i) => ['GET', 'i64', `#${i}`]).flat();
  for (const key of ['dense', 'sparse', 'runs', 'difference']) {
    const [expected, ...actual] = await Promise.all(
      [primary, streamed, synced].map(({ client }) => client.send('BITFIELD_RO', key, ...reads)),
    );
    expect(actual, key).toEqual([expected, expected]);
  }
  expect(await readDataset(synced.client)).toEqual(await readDataset(streamed.client));
});
