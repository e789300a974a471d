/** A key that exists throughout a scan is returned, regardless of what happens to its slot between two pages. */

import { describe, expect, test } from 'vitest';
import { openClient } from '../../client/support.ts';
import { startCluster, startServer, type TestClient, waitUntil } from '../../support/index.ts';
import { addPrimary, migrateAtomically, openSlot, readNodeId } from '../../support/migration.ts';
import { startRouter } from '../../support/router.ts';
import { createNames } from '../support.ts';

/** The slot of the hash tag `b`, which starts on the first shard. */
const SLOT = 3300;
const MAX_PAGES = 1000;

type Page = [cursor: string, elements: string[]];

async function setKeys(client: TestClient, keys: string[]): Promise<void> {
  await client.call('MSET', ...keys.flatMap((key) => [key, 1]));
}

/** Runs `faults[n]` after page n, counted from 1, and returns the elements of all pages. */
async function scanAll(
  readPage: (cursor: string) => Promise<Page>,
  faults: Record<number, () => Promise<unknown>> = {},
): Promise<string[]> {
  const elements: string[] = [];
  let cursor = '0';
  let pageCount = 0;
  do {
    const page = await readPage(cursor);
    cursor = page[0];
    elements.push(...page[1]);
    await faults[++pageCount]?.();
    expect(pageCount).toBeLessThan(MAX_PAGES);
  } while (cursor !== '0');
  expect(pageCount).toBeGreaterThan(Math.max(0, ...Object.keys(faults).map(Number)));
  return elements;
}

function findMissing(expected: string[], actual: Iterable<string>): string[] {
  return [...new Set(expected).difference(new Set(actual))];
}

async function migrateKeys(source: TestClient, target: TestClient, count: number): Promise<void> {
  const keys = await source.call<string[]>('CLUSTER', 'GETKEYSINSLOT', SLOT, count);
  if (keys.length === 0) return;
  await source.call('MIGRATE', '127.0.0.1', target.socket.remotePort ?? 0, '', 0, 30_000, 'KEYS', ...keys);
}

async function finishMigration(source: TestClient, target: TestClient): Promise<void> {
  await migrateKeys(source, target, 10_000);
  for (const node of [target, source]) await node.call('CLUSTER', 'SETSLOT', SLOT, 'NODE', await readNodeId(target));
}

async function promoteReplica(replica: TestClient): Promise<void> {
  const isPrimary = async () => (await replica.call<string[]>('ROLE'))[0] === 'master';
  await waitUntil(async () => (await replica.send('CLUSTER', 'FAILOVER')) && isPrimary(), { timeoutMs: 30_000 });
}

/** Follows MOVED and ASK, as a cluster client does. */
async function callWithRedirects(nodes: TestClient[], ...args: (string | number)[]): Promise<Page> {
  let node = nodes[0];
  for (let redirectCount = 0; ; redirectCount++) {
    try {
      return await node.call<Page>(...args);
    } catch (error) {
      const [, kind, port] = /^(MOVED|ASK) .*:(\d+)$/.exec((error as Error).message) ?? [];
      if (kind === undefined || redirectCount === 100) throw error;
      node = nodes.find(({ socket }) => socket.remotePort === Number(port)) as TestClient;
      if (kind === 'ASK') await node.call('ASKING');
    }
  }
}

test('SCAN through the router returns every key across a failover and back', { timeout: 120_000 }, async () => {
  const cluster = await startCluster({ shards: 1, replicas: 2 });
  const second = await cluster.nodes[1].connect();
  const client = await (await startRouter(cluster.nodes[0])).connect();
  const keys = createNames('{b}', 2000);
  await setKeys(client, keys);
  const readPage = async (cursor: string) => {
    expect(Number(cursor)).toBeLessThanOrEqual(Number.MAX_SAFE_INTEGER);
    return client.call<Page>('SCAN', cursor, 'COUNT', 200);
  };

  // The slot map ends as it began, but the primary is a new process.
  const failOverAndBack = async () => {
    await promoteReplica(second);
    await cluster.nodes[0].kill();
    await cluster.nodes[0].restart();
    await promoteReplica(await cluster.nodes[0].connect());
    await client.call('GET', keys[0]);
  };

  const found = await scanAll(readPage, { 5: failOverAndBack });

  expect(findMissing(keys, found)).toEqual([]);
  expect((await scanAll(readPage)).sort()).toEqual(keys.sort());
});

describe.each(['SCAN through the router', 'CLUSTERSCAN'])('%s', (name) => {
  test('returns every key across migrations of both kinds', async () => {
    const { nodes } = await startCluster({ shards: 2 });
    const clients = await Promise.all(nodes.map((node) => node.connect()));
    const [first, second] = clients;
    const router = await (await startRouter(nodes[0])).connect();
    const keys = [...createNames('{b}', 1000), ...createNames('key', 100)];
    await setKeys(router, keys);
    const readPage = (cursor: string) =>
      name === 'CLUSTERSCAN'
        ? callWithRedirects(clients, 'CLUSTERSCAN', cursor, 'COUNT', 100)
        : router.call<Page>('SCAN', cursor, 'COUNT', 100);
    const expectAllKeys = async (faults: Parameters<typeof scanAll>[1]) =>
      expect(findMissing(keys, await scanAll(readPage, faults))).toEqual([]);

    await expectAllKeys({
      3: () => migrateAtomically(first, second, SLOT),
      5: () => migrateAtomically(second, first, SLOT),
    });
    await openSlot(first, second, SLOT);
    await migrateKeys(first, second, 500);
    await expectAllKeys({ 4: () => migrateKeys(first, second, 100) });
    // Page 8 is at the target. The next one is requested during the reverse migration.
    await expectAllKeys({
      async 8() {
        await finishMigration(first, second);
        await openSlot(second, first, SLOT);
        await migrateKeys(second, first, 300);
      },
    });
    // The source serves a page while some keys have migrated, and has them all again before the next page.
    await expectAllKeys({
      async 5() {
        await finishMigration(second, first);
        await migrateAtomically(first, second, SLOT);
      },
    });
  });
});

test('KEYS and DBSIZE are exact while a slot migrates to a primary without slots', async () => {
  const { nodes } = await startCluster({ shards: 1 });
  const [source, target] = await Promise.all([nodes[0].connect(), (await addPrimary(nodes)).connect()]);
  const client = await (await startRouter(nodes[0])).connect();
  const keys = [...createNames('{b}', 1000), ...createNames('key', 100)].sort();
  await setKeys(client, keys);
  const expectAllKeys = async () => {
    expect(await client.call('DBSIZE')).toBe(keys.length);
    expect((await client.call<string[]>('KEYS', '*')).sort()).toEqual(keys);
  };

  await openSlot(source, target, SLOT);
  for (let round = 0; round < 10; round++) await Promise.all([migrateKeys(source, target, 50), expectAllKeys()]);
  await expectAllKeys();
  await Promise.all([finishMigration(source, target), expectAllKeys()]);
  await Promise.all([migrateAtomically(target, source, SLOT), expectAllKeys()]);
  await expectAllKeys();
});

test('SCAN, KEYS and DBSIZE each need their own permission and no other', async () => {
  const { nodes } = await startCluster({ shards: 2 });
  const client = await (await startRouter(nodes[0])).connect();
  await setKeys(client, ['a', 'b']);
  const commands = ['scan', 'keys', 'dbsize'];
  for (const name of commands) await client.call('ACL', 'SETUSER', name, 'on', '>secret', '~*', `+${name}`);
  const countKeys: Record<string, () => Promise<number>> = {
    scan: async () => (await scanAll((cursor) => client.call<Page>('SCAN', cursor))).length,
    keys: async () => (await client.call<string[]>('KEYS', '*')).length,
    dbsize: () => client.call<number>('DBSIZE'),
  };

  for (const user of commands) {
    await client.call('AUTH', user, 'secret');
    for (const name of commands) {
      if (name === user) expect(await countKeys[name]()).toBe(2);
      else await expect(countKeys[name]()).rejects.toThrow(/^NOPERM/);
    }
  }
});

test("the SDK's iterators return every element across a restart", async () => {
  const server = await startServer();
  const client = openClient(server.url);
  const names = createNames('name', 1000);
  await client.mset(Object.fromEntries(names.map((name) => [name, 1])));
  await client.hset('hash', Object.fromEntries(names.map((name) => [name, 1])));
  await client.sadd('set', names);
  await (await server.connect()).call('ZADD', 'zset', ...names.flatMap((name) => [1, name]));
  const options = { count: 300 };
  const iterators = [
    client.scanIterator(options),
    client.hscanIterator('hash', options),
    client.sscanIterator('set', options),
    client.zscanIterator('zset', options),
  ];
  const firstResults = await Promise.all(iterators.map((iterator) => iterator.next()));

  await server.kill();
  await server.restart();

  for (const [index, iterator] of iterators.entries()) {
    const elements = [firstResults[index].value, ...(await Array.fromAsync<unknown>(iterator))];
    expect(findMissing(names, JSON.stringify(elements).match(/name\d+/g) ?? [])).toEqual([]);
  }
});

test('a scan that alternates between two nodes with the same data ends, and returns every element', async () => {
  const clients = await Promise.all([0, 1].map(async () => (await startServer()).connect()));
  const names = createNames('name', 1000);
  for (const client of clients) {
    await setKeys(client, names);
    await client.call('SADD', 'set', ...names);
  }
  let requestCount = 0;

  for (const command of [['SCAN'], ['SSCAN', 'set']]) {
    const found = await scanAll((cursor) => clients[requestCount++ % 2].call<Page>(...command, cursor));
    expect(findMissing(names, found)).toEqual([]);
  }
});

test('a script may convert a cursor to a number and back', async () => {
  const client = await (await startServer()).connect();
  await client.call('SADD', 'set', ...createNames('name', 1000));
  const script = `
    local cursor, count = 0, 0
    repeat
      local page = redis.call('SSCAN', KEYS[1], tostring(cursor))
      cursor, count = tonumber(page[1]), count + #page[2]
    until cursor == 0
    return count`;
  expect(await client.call('EVAL', script, 1, 'set')).toBe(1000);
});

test('a SCAN cursor is exact as a double', async () => {
  const { nodes } = await startCluster();
  const client = await (await startRouter(nodes[0])).connect();
  await client.call('MSET', ...Array.from({ length: 100 }, (_, i) => [`key${i}`, i]).flat());
  let cursor = '0';
  do {
    [cursor] = await client.call<[string]>('SCAN', cursor, 'COUNT', 5);
    expect(Number(cursor)).toBeLessThanOrEqual(Number.MAX_SAFE_INTEGER);
  } while (cursor !== '0');
});
