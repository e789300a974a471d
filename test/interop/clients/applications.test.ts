/** Unmodified libraries that rely on Lua scripts, against a node and a cluster. */
import { Queue, Worker } from 'bullmq';
import { Cluster, Redis } from 'ioredis';
import { RateLimiterRedis } from 'rate-limiter-flexible';
import { describe, expect, onTestFinished, test } from 'vitest';
import { killPrimary } from '../../support/cluster.ts';
import { startCluster, useCluster, useServer, waitUntil } from '../../support/index.ts';

const server = useServer();
const cluster = useCluster();

describe.each(['a node', 'a cluster'])('against %s', (target) => {
  function connect(): Redis | Cluster {
    const { host, port } = target === 'a node' ? server : cluster.nodes[0];
    const client =
      target === 'a node' ? new Redis({ host, port, maxRetriesPerRequest: null }) : new Cluster([{ host, port }]);
    onTestFinished(() => client.disconnect());
    return client;
  }

  test('rate-limiter-flexible allows exactly the limit of each key', async () => {
    const limiter = new RateLimiterRedis({ storeClient: connect(), points: 5, duration: 600 });
    for (const user of ['ada', 'bo', 'cy']) {
      const outcomes = await Promise.allSettled(Array.from({ length: 8 }, () => limiter.consume(user)));
      expect(outcomes.filter(({ status }) => status === 'fulfilled')).toHaveLength(5);
      expect(await limiter.get(user)).toMatchObject({ consumedPoints: 8, remainingPoints: 0 });
    }
  });

  test('BullMQ runs plain, delayed and retried jobs', async () => {
    const connection = connect();
    const queue = new Queue('{mail}', { connection });
    const backoff = { type: 'fixed', delay: 20 };
    await queue.addBulk([
      { name: 'plain', data: { failures: 0, to: 'zoë' } },
      { name: 'delayed', data: { failures: 0 }, opts: { delay: 300 } },
      { name: 'flaky', data: { failures: 2 }, opts: { attempts: 3, backoff } },
      { name: 'failing', data: { failures: 9 }, opts: { attempts: 2, backoff } },
    ]);
    expect(await queue.getJobCounts('waiting', 'delayed')).toMatchObject({ waiting: 3, delayed: 1 });

    const worker = new Worker(
      '{mail}',
      async ({ attemptsMade, data }) => {
        if (attemptsMade < data.failures) throw new Error('try again');
        return data.to ?? 'done';
      },
      { connection },
    );
    onTestFinished(async () => void (await Promise.all([worker.close(), queue.close()])));
    await waitUntil(async () => (await queue.getJobCountByTypes('completed', 'failed')) === 4);

    const jobs = await queue.getJobs(['completed', 'failed']);
    expect(Object.fromEntries(jobs.map((job) => [job.name, [job.attemptsMade, job.returnvalue]]))).toEqual({
      plain: [1, 'zoë'],
      delayed: [1, 'done'],
      flaky: [3, 'done'],
      failing: [2, null],
    });
    expect((await queue.getFailed()).map(({ failedReason }) => failedReason)).toEqual(['try again']);
  });
});

test('BullMQ finishes every job although the primary of its queue is killed during the run', async () => {
  const { nodes } = await startCluster({ shards: 3, replicas: 1 });
  const connection = new Cluster(nodes.map(({ host, port }) => ({ host, port }))).on('error', () => {});
  // The hash tag is in slot 3300, on the first shard.
  const queue = new Queue('{b}', { connection }).on('error', () => {});
  const numbers = Array.from({ length: 200 }, (_, number) => number);
  await queue.addBulk(numbers.map((number) => ({ name: 'square', data: number })));

  let startedCount = 0;
  const computeSquare = async ({ data }: { data: number }) => {
    if (++startedCount === numbers.length / 2) await killPrimary(nodes[0]);
    return data * data;
  };
  // A job whose reply was lost in the crash is redelivered as stalled.
  const options = { connection, concurrency: 8, lockDuration: 4000, stalledInterval: 1000, maxStalledCount: 10 };
  const worker = new Worker('{b}', computeSquare, options).on('error', () => {});
  onTestFinished(async () => {
    await Promise.all([worker.close(true), queue.close()]);
    connection.disconnect();
  });
  await waitUntil(async () => (await queue.getCompletedCount().catch(() => 0)) === numbers.length, {
    timeoutMs: 40_000,
  });

  expect(await (await nodes[3].connect()).call('ROLE')).toContain('master');
  const results = (await queue.getCompleted()).map(({ returnvalue }) => returnvalue).sort((a, b) => a - b);
  expect(results).toEqual(numbers.map((number) => number * number));
});
