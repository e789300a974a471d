import { expect, test } from 'vitest';
import { startServer, type TestClient, waitUntil } from '../../support/index.ts';

const KEY_COUNT = 60_000;
const PADDING = 'x'.repeat(2000);

async function readResidentBytes(client: TestClient): Promise<number> {
  return Number(/used_memory_rss:(\d+)/.exec(await client.call<string>('INFO', 'memory'))?.[1]);
}

const WRITES: ((key: string) => string[])[] = [
  (key) => ['SET', key, key + PADDING, 'EX', '1000'],
  (key) => ['HSET', key, key, PADDING],
  (key) => ['RPUSH', key, key, PADDING],
  (key) => ['SADD', key, key + PADDING],
  (key) => ['ZADD', key, '1', key + PADDING],
  (key) => ['XADD', key, '1-1', key, PADDING],
];
const READS = [['GET'], ['HGETALL'], ['LRANGE', '0', '-1'], ['SMEMBERS'], ['ZRANGE', '0', '-1'], ['XRANGE', '-', '+']];

test('after most keys are deleted, memory is returned to the OS and the remaining keys are intact', async () => {
  const server = await startServer({ args: ['--appendonly', 'no', '--save', ''] });
  const client = await server.connect();
  const sendInBatches = async (command: (index: number) => string[]) => {
    for (let first = 0; first < KEY_COUNT; first += 1000) {
      await Promise.all(Array.from({ length: 1000 }, (_, i) => client.call(...command(first + i))));
    }
  };
  const readRemaining = () =>
    Promise.all(
      Array.from({ length: Math.floor(KEY_COUNT / 49) }, (_, i) => {
        const [name, ...rest] = READS[(i * 49) % 6];
        return client.send(name, `k${i * 49}`, ...rest);
      }),
    );
  await sendInBatches((index) => WRITES[index % 6](`k${index}`));
  const fullBytes = await readResidentBytes(client);
  const before = await readRemaining();

  await sendInBatches((index) => [index % 49 === 0 ? 'EXISTS' : 'DEL', `k${index}`]);

  await waitUntil(async () => (await readResidentBytes(client)) < fullBytes - 90_000_000, {
    description: 'memory to be returned to the OS',
  });
  expect(before.every((reply) => reply.includes(PADDING))).toBe(true);
  expect(await readRemaining()).toEqual(before);
  expect(await client.call('TTL', 'k0')).toBeGreaterThan(900);
});

test('the buffers and the log that one huge write has grown are returned to the OS, even if the node stays idle', async () => {
  const server = await startServer({
    args: ['--appendfsync', 'no', '--auto-aof-rewrite-percentage', '0', '--save', ''],
  });
  const client = await server.connect();
  const valueBytes = 48 * 1024 * 1024;
  const emptyBytes = await readResidentBytes(client);

  expect(await client.call('SET', 'huge', 'x'.repeat(valueBytes))).toBe('OK');

  const isMemoryReturned = async () => (await readResidentBytes(client)) < emptyBytes + 1.8 * valueBytes;
  await waitUntil(isMemoryReturned, {
    description: 'memory to be returned to the OS',
    intervalMs: 500,
    timeoutMs: 40_000,
  });
  expect(await client.call('STRLEN', 'huge')).toBe(valueBytes);
});
