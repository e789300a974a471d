/** Input validation in the patterns, and their protection against eviction. */

import { expect, test } from 'vitest';
import type { Client } from '../../../client/index.ts';
import * as patterns from '../../../client/patterns/index.ts';
import { startServer, useServer, waitUntil } from '../../support/index.ts';
import { openClient } from '../support.ts';

const server = useServer();
const source = { load: () => 1, write: () => {} };
const NON_EVICTABLE_USES: ((client: Client) => Promise<unknown>)[] = [
  (client) => patterns.createLock(client, 'x').acquire(),
  (client) => patterns.createDelayQueue(client, 'x').add(1),
  (client) => patterns.createWorkQueue(client, 'x').add(1),
  (client) => patterns.createWriteBackCache(client, 'x', source).set('k', 'unwritten'),
  (client) => patterns.createIdGenerator(client, 'x').next(),
  (client) => patterns.createLeaderboard(client, 'x').set('a', 1),
];

test('patterns with non-evictable keys fail under allkeys-*, and a plain cache does not', async () => {
  const client = openClient((await startServer({ args: ['--maxmemory-policy', 'allkeys-lru'] })).url);
  for (const use of NON_EVICTABLE_USES) await expect(use(client)).rejects.toMatchObject({ code: 'EVICTION_POLICY' });
  expect(await client.dbsize()).toBe(0);
  expect(await patterns.createCache(client, 'x', source).get('k')).toBe(1);
  await client.configSet({ 'maxmemory-policy': 'volatile-lru' });
  for (const use of NON_EVICTABLE_USES) await use(client);
});

test('among the keys of those patterns, only the cache entry has a TTL', async () => {
  const client = openClient(server.url);
  for (const use of NON_EVICTABLE_USES) await use(client);
  const keys = await client.keys('*');
  const ttls = await Promise.all(keys.map((key) => client.pttl(key)));
  expect(keys.filter((_, i) => ttls[i] !== -1)).toEqual([expect.stringMatching(/:entry:k$/)]);
});

test('a user who may not run INFO gets an error that names checkEviction', async () => {
  await server.client.send('ACL', 'SETUSER', 'app', 'on', '>secret', '~app:*', '+@all', '-info');
  const client = openClient(server.url.replace('//', '//app:secret@'));
  const acquisition = patterns.createLock(client, 'x', { prefix: 'app:' }).acquire();
  await expect(acquisition).rejects.toMatchObject({
    code: 'EVICTION_POLICY',
    message: expect.stringContaining('checkEviction'),
  });
  expect((await patterns.createLock(client, 'x', { prefix: 'app:', checkEviction: false }).acquire()).token).toBe(1);
});

test('at maxmemory, new jobs are rejected and the queues still drain', async () => {
  const client = openClient((await startServer()).url);
  const queues = [patterns.createDelayQueue(client, 'x'), patterns.createWorkQueue(client, 'x', { partitions: 1 })];
  for (const queue of queues) await queue.add(1);
  await client.configSet({ maxmemory: 1 });
  for (const queue of queues) {
    await expect(queue.add(2)).rejects.toMatchObject({ replyCode: 'OOM' });
    const worker = queue.process(() => {});
    await waitUntil(async () => Object.values(await queue.counts()).every((count) => count === 0));
    await worker.close();
  }
});

test('a name does not collide with its escaped form', async () => {
  const client = openClient(server.url);
  const handles = await Promise.all(
    ['{', '%7B', '/', '%2F'].map((name) => patterns.createLock(client, name).tryAcquire()),
  );
  expect(handles.map((handle) => handle?.token)).toEqual([1, 1, 1, 1]);
});

test.each<[string, (client: Client) => unknown]>([
  ['name', (client) => patterns.createLock(client, '')],
  ['name', (client) => patterns.createLock(client, '\ud800')],
  ['prefix', (client) => patterns.createLock(client, 'x', { prefix: '{}' })],
  ['"ttl"', (client) => patterns.createCache(client, 'x', { ttl: 1 } as object)],
  ['load', (client) => patterns.createCache(client, 'x').get('k')],
  ['delayMs', (client) => patterns.createDelayQueue(client, 'x').add(1, { delayMs: Number.NaN })],
  ['delayMs', (client) => patterns.createDelayQueue(client, 'x').add(1, { delayMs: 1, at: new Date() })],
  ['JSON', (client) => patterns.createWorkQueue(client, 'x').add(undefined)],
  ['BigInt', (client) => patterns.createWorkQueue(client, 'x').add(1n)],
  [
    'cost',
    (client) => patterns.createGcraLimiter(client, 'x', { limit: 2, periodSeconds: 1 }).consume('a', { cost: 3 }),
  ],
  ['100000', (client) => patterns.createIdGenerator(client, 'x').nextMany(100_001)],
  ['100000', (client) => patterns.createSlidingWindowLimiter(client, 'x', { limit: 100_001, windowMs: 1 })],
  [' 1000.', (client) => patterns.createLeaderboard(client, 'x').page(1, 1001)],
  [' 1000.', (client) => patterns.createWorkQueue(client, 'x').process(() => {}, { concurrency: 1001 })],
  ['score', (client) => patterns.createLeaderboard(client, 'x').set('a', Number.NaN)],
])('invalid input is rejected with a message that names %s, and nothing is stored', async (expectedText, use) => {
  const client = openClient(server.url);
  await expect(async () => use(client)).rejects.toMatchObject({
    code: 'INVALID_ARGUMENT',
    message: expect.stringContaining(expectedText),
  });
  expect(await client.dbsize()).toBe(0);
});

test('a value that JSON would convert to null is rejected, with its key', async () => {
  const queue = patterns.createDelayQueue(openClient((await startServer()).url), 'q');
  await expect(queue.add({ price: Number.NaN })).rejects.toMatchObject({
    code: 'INVALID_ARGUMENT',
    message: expect.stringMatching(/NaN.*"price"/),
  });
  await expect(queue.add({ added: new Date('') })).rejects.toMatchObject({
    code: 'INVALID_ARGUMENT',
    message: expect.stringMatching(/Invalid Date.*"added"/),
  });
  await queue.add({ price: null, added: new Date(0) });
  await using job = await queue.take();
  expect(job?.data).toEqual({ price: null, added: '1970-01-01T00:00:00.000Z' });
});
