/** The patterns on a Slotkeep cluster, with those that need its Bloom filters and CL.THROTTLE. */

import { expect, test, vi } from 'vitest';
import { createCache, createGcraLimiter, createWorkQueue } from '../../../client/patterns/index.ts';
import { useCluster, waitUntil } from '../../support/index.ts';
import { createRange, openClient } from '../support.ts';
import { describePatterns } from './scenarios.ts';
import { createSpecialName } from './support.ts';

const cluster = useCluster();
describePatterns(cluster);

test('GCRA allows a burst, then reports retryAfterMs', async () => {
  const limiter = createGcraLimiter(openClient(cluster.url), createSpecialName(), {
    limit: 1,
    periodSeconds: 3600,
    burst: 3,
  });
  expect(await limiter.consume('a', { cost: 2 })).toEqual({ isAllowed: true, remaining: 1, retryAfterMs: 0 });
  const rejection = { isAllowed: false, remaining: 1, retryAfterMs: expect.closeTo(3_600_000, -5) };
  expect(await limiter.consume('a', { cost: 2 })).toEqual(rejection);
});

test('a filter prevents loads of unknown keys, but only while it is complete', async () => {
  const client = openClient(cluster.url);
  const load = vi.fn((key: string) => key);
  const cache = createCache(client, 'users', { load, filter: { capacity: 2000, errorRate: 1e-6 } });
  await cache.invalidate('new');
  expect(await cache.get('before')).toBe('before');
  await cache.fillFilter(createRange(1200).map(String));
  const found = await Promise.all(['0', '1199', 'new', 'unknown'].map((key) => cache.get(key)));
  expect([found, load.mock.calls.length]).toEqual([['0', '1199', 'new', undefined], 4]);
  expect(await client.keys('*unknown*')).toEqual([]);
  await client.del('slotkeep:cache:{users}:filter');
  expect(await cache.get('1')).toBe('1');
  await cache.invalidate('newer');
  expect(await cache.get('2')).toBe('2');
});

test('a work queue has partitions on every shard', async () => {
  const queue = createWorkQueue(openClient(cluster.url), 'spread', { partitions: 16 });
  await Promise.all(createRange(16).map((i) => queue.add(i)));
  for (const node of cluster.primaries) {
    expect(await (await node.connect()).call('KEYS', '*{spread/*:jobs')).not.toEqual([]);
  }
  await waitUntil(async () => (await openClient(cluster.url).keys('*{spread/*:receipt:*')).length === 0);
});
