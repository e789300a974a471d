/** Each script takes effect once although its reply is lost, as in a failover. */

import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import * as patterns from '../../../client/patterns/index.ts';
import { useServer, waitUntil } from '../../support/index.ts';
import { openClient } from '../support.ts';

const server = useServer();

/** Returns a client whose connection breaks after the server has run a script, on the first attempt of each. */
async function openLossyClient() {
  const seen = new Set<string>();
  const proxy = createServer((downstream) => {
    const upstream = connect(server.port, server.host);
    let shouldDropReply = false;
    downstream.on('data', (bytes) => {
      // The keys and arguments identify an operation, since a retry may name the script by its SHA-1.
      const operation = /\r\n\$\d+\r\nslotkeep:.*/s.exec(bytes.includes('EVAL') ? bytes.toString() : '')?.[0];
      shouldDropReply ||= operation !== undefined && !seen.has(operation);
      if (operation) seen.add(operation);
      upstream.write(bytes);
    });
    upstream.on('data', (bytes) => (shouldDropReply ? downstream.destroy() : downstream.write(bytes)));
    downstream.on('close', () => upstream.destroy()).on('error', () => {});
    upstream.on('close', () => downstream.destroy()).on('error', () => {});
  }).listen(0, server.host);
  await once(proxy, 'listening');
  onTestFinished(() => void proxy.close());
  const client = openClient(`redis://${server.host}:${(proxy.address() as AddressInfo).port}`);
  await client.connect();
  await expect(client.call('EVAL', 'return 1', 1, 'slotkeep:probe')).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
  return client;
}

test('a lock is granted once, and released', async () => {
  const lock = patterns.createLock(await openLossyClient(), 'x');
  expect([await lock.withLock(({ token }) => token), (await lock.tryAcquire())?.token]).toEqual([1, 2]);
});

test('a delayed job is claimed, acknowledged and cancelled once', async () => {
  const queue = patterns.createDelayQueue(await openLossyClient(), 'x');
  await queue.add('a');
  const job = await queue.take();
  expect([job?.attempt, await job?.ack(), await queue.cancel(await queue.add('b'))]).toEqual([1, true, true]);
});

test('a job of a work queue is added and delivered once', async () => {
  const queue = patterns.createWorkQueue(await openLossyClient(), 'x', { partitions: 1 });
  await queue.add('a');
  expect((await queue.counts()).waiting).toBe(1);
  const outcomes: unknown[] = [];
  const worker = queue.process(async (job) => outcomes.push([job.attempt, await job.ack()]));
  await waitUntil(() => outcomes.length > 0);
  await worker.close();
  expect(outcomes).toEqual([[1, true]]);
});

test('counters are incremented once, and a loader does not wait for its own claim', async () => {
  const client = await openLossyClient();
  const window = patterns.createSlidingWindowLimiter(client, 'x', { limit: 5, windowMs: 600_000 });
  const gcra = patterns.createGcraLimiter(client, 'x', { limit: 5, periodSeconds: 6000 });
  expect([(await window.consume('a')).remaining, (await gcra.consume('a')).remaining]).toEqual([4, 4]);
  expect((await patterns.createLeaderboard(client, 'x').increment('a', 2)).score).toBe(2);
  expect(await patterns.createCache(client, 'x', { leaseMs: 600_000 }).get('k', { load: () => 1 })).toBe(1);
});
