import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { SETTINGS_BY_NAME } from '../../node/server/config/catalog.ts';
import { startServer, type TestClient, useServer } from '../support/index.ts';

/** Settings whose default differs deliberately, and settings that the test harness sets. */
const OTHER_DEFAULTS = [
  ...['appendfsync', 'appendonly', 'cluster-node-timeout', 'cluster-require-full-coverage'],
  ...['bind', 'dir', 'port', 'save'],
];

async function readAllSettings(client: TestClient): Promise<Map<string, string>> {
  const flat = await client.call<string[]>('CONFIG', 'GET', '*');
  return new Map(flat.flatMap((name, index) => (index % 2 === 0 ? [[name, flat[index + 1]]] : [])));
}

const slotkeep = useServer();
const valkey = useServer({ reference: 'valkey' });

test('every setting of Valkey exists, with the same default', async () => {
  const [actual, referenceServer] = await Promise.all([
    readAllSettings(slotkeep.client),
    readAllSettings(valkey.client),
  ]);
  const different = [...referenceServer.keys()].filter((name) => actual.get(name) !== referenceServer.get(name));
  expect(different.sort()).toEqual(OTHER_DEFAULTS.toSorted());
});

test.each(['valkey', 'redis'] as const)('an ACL rule may name any command or category of %s', async (reference) => {
  const client = await (await startServer({ reference })).connect();
  const categories = (await client.call<string[]>('ACL', 'CAT')).map((name) => `@${name}`);
  const rules = [...(await client.call<string[]>('COMMAND', 'LIST')), ...categories].map((name) => `-${name}`);
  expect(await slotkeep.client.send('ACL', 'SETUSER', reference, ...rules)).toBe('+OK\r\n');
});

test('every setting of Redis is known', async () => {
  const referenceServer = await readAllSettings(await (await startServer({ reference: 'redis' })).connect());
  expect([...referenceServer.keys()].filter((name) => !SETTINGS_BY_NAME.has(name))).toEqual([]);
});

test('every setting that Valkey can change at run time can be changed, except tls-cluster', async () => {
  const rejected = [];
  for (const [name, value] of await readAllSettings(valkey.client)) {
    if (OTHER_DEFAULTS.includes(name) || (await valkey.client.send('CONFIG', 'SET', name, value)) !== '+OK\r\n')
      continue;
    if ((await slotkeep.client.send('CONFIG', 'SET', name, value)) !== '+OK\r\n') rejected.push(name);
  }
  expect(rejected).toEqual(['tls-cluster']);
});

test.each([
  ['maxmemory', '1GB', '3k', '10b', '0', '-1', '1.5m', '10%', '1 kb'],
  ['maxmemory-policy', 'ALLKEYS-lfu', 'lru', ''],
  ['maxmemory-samples', '64', '65', '0', '+5', '05', ' 5', '1k', ''],
  ['maxmemory-clients', '200%', 'x', '0%'],
  ['slave-read-only', 'NO', 'true', ''],
  ['list-max-ziplist-size', '-5', '2147483648'],
  ['appendfsync', 'no', 'never'],
  ['save', '1 2 3 0', '', '1', '0 1', '1 -1', 'a b'],
  ['notify-keyspace-events', 'KEA', 'mKEndtg', 'Am', 'Q', ''],
  ['client-output-buffer-limit', 'Replica 1kb 2 3 normal 1gb 0 0', 'normal 0 0', 'master 0 0 0', 'pubsub x 0 0'],
  ['cluster-announce-hostname', 'db-1.example', 'a_b', 'a'.repeat(256)],
  ['shutdown-on-sigint', 'force NOSAVE', 'save safe', 'save nosave', 'default', 'x'],
  ['Databases', '1'],
  ['dir', '.'],
  ['unknown', '1'],
])('CONFIG SET %s replies as Valkey does', async (name, ...values) => {
  for (const value of values) {
    const reply = await valkey.client.send('CONFIG', 'SET', name, value);
    expect(await slotkeep.client.send('CONFIG', 'SET', name, value), value).toBe(reply);
    if (reply !== '+OK\r\n') continue;
    expect(await slotkeep.client.send('CONFIG', 'GET', name), value).toBe(
      await valkey.client.send('CONFIG', 'GET', name),
    );
  }
});

test.each(['valkey', 'redis'] as const)('a file that %s rewrote starts a node, and vice versa', async (reference) => {
  const change = ['CONFIG', 'SET', 'masterauth', 'a "b"\t\xc3\xa9', 'save', '5 6 7 8', 'maxmemory', '3mb'];
  for (const [writer, reader] of [
    [reference, undefined],
    [undefined, reference],
  ]) {
    const first = await startServer({ reference: writer, conf: '' });
    const client = await first.connect();
    await client.call(...change);
    await client.call('CONFIG', 'REWRITE');
    const second = await startServer({ reference: reader, conf: readFileSync(first.confPath, 'utf8') });
    const settings = await readAllSettings(await second.connect());
    expect([settings.get('masterauth'), settings.get('maxmemory')]).toEqual(['a "b"\t\xc3\xa9', '3145728']);
  }
});
