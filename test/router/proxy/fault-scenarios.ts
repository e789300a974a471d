/** The router's behavior during failovers and slot migrations. Key b, in slot 3300, starts on the first shard. */
import { Queue, Worker } from 'bullmq';
import { Redis } from 'ioredis';
import { createClient } from 'redis';
import { expect, onTestFinished, test } from 'vitest';
import { type ClusterOptions, killPrimary, startCluster, type TestCluster } from '../../support/cluster.ts';
import { type TestServer, waitUntil } from '../../support/index.ts';
import { migrateKeyByKey } from '../../support/migration.ts';
import { startRouter } from '../../support/router.ts';

const SLOT_OF_B = 3300;
const CONNECTION_LOST = /connection close|Socket closed|ECONNRESET|EPIPE/;
const WAIT_OPTIONS = { timeoutMs: 40_000 };

async function startRoutedCluster(options: ClusterOptions) {
  const cluster = await startCluster({ ...options, replicas: 1 });
  for (const replica of cluster.replicas) {
    const client = await replica.connect();
    await waitUntil(async () => (await client.call<string>('INFO')).includes('master_link_status:up'), WAIT_OPTIONS);
  }
  const router = await startRouter(cluster.primaries[0]);
  const client = await router.connect();
  await client.call('MSET', 'a', 0, 'b', 0, 'c', 0);
  await client.call('WAIT', 1, 0);
  return { cluster, router, client };
}

/** A fault after which another node serves key b. */
export type Fault = (cluster: TestCluster) => Promise<void>;

const createSignalFault = (name: NodeJS.Signals) => (cluster: { primaries: TestServer[] }) =>
  killPrimary(cluster.primaries[0], name);

export const FAULTS = {
  'a primary is killed': createSignalFault('SIGKILL'),
  'a primary freezes': createSignalFault('SIGSTOP'),
  'a slot migrates': async ({ primaries }) =>
    migrateKeyByKey(await primaries[0].connect(), await primaries[1].connect(), SLOT_OF_B),
} satisfies Record<string, Fault>;

/** Keeps 50 appends in flight. Each number must be in the list once and in order, unless its connection was lost. */
function startAppending(key: string, append: (key: string, value: string) => Promise<unknown>) {
  const acknowledged: number[] = [];
  const errors: string[] = [];
  let next = 0;
  let isStopped = false;
  const loops = Array.from({ length: 50 }, async () => {
    while (!isStopped && next < 1_000_000) {
      const value = next++;
      await append(key, String(value)).then(
        () => acknowledged.push(value),
        (error) => errors.push(error.message),
      );
    }
  });
  const stop = () => {
    isStopped = true;
    return Promise.all(loops);
  };
  onTestFinished(() => void stop());
  return { key, acknowledged, errors, stop };
}

/** `keepsWrites` is false for a cluster that may lose acknowledged writes in a failover. */
export function describeFaults(options: ClusterOptions, names: (keyof typeof FAULTS)[], keepsWrites: boolean): void {
  test.each(names)('ioredis, node-redis and BullMQ keep working when %s', { timeout: 120_000 }, async (name) => {
    const { cluster, router, client } = await startRoutedCluster(options);
    const connection = { host: router.host, port: router.port };
    const ioredis = new Redis({ ...connection, autoResendUnfulfilledCommands: false });
    const nodeRedis = await createClient({ socket: connection, commandOptions: { timeout: 0 } }).connect();
    for (const emitter of [ioredis, nodeRedis]) emitter.on('error', () => {});
    const queue = new Queue('jobs', { connection, prefix: '{b}' }).on('error', () => {});
    const completedJobs = new Set<string>();
    const timing = { lockDuration: 2000, stalledInterval: 500, maxStalledCount: 10, runRetryDelay: 100, drainDelay: 1 };
    const worker = new Worker('jobs', async (job) => void completedJobs.add(job.name), {
      connection,
      prefix: '{b}',
      ...timing,
    });
    worker.on('error', () => {});
    onTestFinished(async () => {
      ioredis.disconnect();
      nodeRedis.destroy();
      await Promise.all([worker.close(true), queue.close()]);
    });
    await queue.add('before', {});
    await waitUntil(() => completedJobs.has('before'), WAIT_OPTIONS);
    const writers = [
      startAppending('{b}ioredis', (key, value) => ioredis.rpush(key, value)),
      startAppending('{b}node-redis', (key, value) => nodeRedis.rPush(key, value)),
    ];
    const waitForProgress = () => {
      const targetCounts = writers.map(({ acknowledged }) => acknowledged.length + 500);
      return waitUntil(
        () => writers.every(({ acknowledged }, i) => acknowledged.length > targetCounts[i]),
        WAIT_OPTIONS,
      );
    };
    await waitForProgress();

    await FAULTS[name](cluster);
    expect(await client.send('GET', 'b')).toBe('$1\r\n0\r\n');
    await waitForProgress();
    await queue.add('after', {});
    await waitUntil(() => completedJobs.has('after'), WAIT_OPTIONS);

    for (const { key, acknowledged, errors, stop } of writers) {
      await stop();
      const stored = (await client.call<string[]>('LRANGE', key, 0, -1)).map(Number);
      expect(stored).toEqual([...new Set(stored)].sort((x, y) => x - y));
      expect(errors.filter((message) => name === 'a slot migrates' || !CONNECTION_LOST.test(message))).toEqual([]);
      const storedValues = new Set(stored);
      if (keepsWrites || name === 'a slot migrates')
        expect(acknowledged.filter((value) => !storedValues.has(value))).toEqual([]);
    }
  });

  test.each(names)(
    'subscriptions and scripts survive, and a watch is broken, when %s',
    { timeout: 120_000 },
    async (name) => {
      const { cluster, router, client } = await startRoutedCluster(options);
      const [events, messages, watcher] = [await router.connect(), await router.connect(), await router.connect()];
      await client.call('CONFIG', 'SET', 'notify-keyspace-events', 'El');
      await events.call('SUBSCRIBE', '__keyevent@0__:rpush');
      await messages.call('SUBSCRIBE', 'news');
      await messages.call('SSUBSCRIBE', 'b');
      await client.call('EVAL', 'return 1', 1, 'b');
      await client.call('RPUSH', '{b}before', 1);
      await client.call('WAIT', 1, 0);
      expect((await events.nextDecoded<string[]>())[2]).toBe('{b}before');
      await watcher.call('WATCH', 'b');

      await FAULTS[name](cluster);
      await client.call('GET', 'b');

      for (const key of ['{b}after', '{a}after', '{c}after']) {
        await client.call('RPUSH', key, 1);
        expect((await events.nextDecoded<string[]>())[2]).toBe(key);
      }
      expect(await client.call('EVALSHA', 'e0e1f9fabfc9d4800c877a703b823ac0578ff8db', 1, 'b')).toBe(1);
      await waitUntil(async () => (await client.call('SPUBLISH', 'b', 'shard')) === 1, WAIT_OPTIONS);
      expect(await messages.nextDecoded()).toEqual(['smessage', 'b', 'shard']);
      await client.call('PUBLISH', 'news', 'all');
      expect(await messages.nextDecoded()).toEqual(['message', 'news', 'all']);
      await Promise.all([watcher.call('MULTI'), watcher.call('INCR', 'b')]);
      expect(await watcher.send('EXEC')).toBe('*-1\r\n');
    },
  );
}
