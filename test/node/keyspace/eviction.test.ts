/** `maxmemory` under each policy. */
import { describe, expect, test } from 'vitest';
import { readInfoNumber, useServer, waitUntil } from '../../support/index.ts';

const VALUE = 'v'.repeat(1000);
const FREE_BYTES = 2_000_000;
const OUT_OF_MEMORY = "-OOM command not allowed when used memory > 'maxmemory'.\r\n";
const VOLATILE = ['volatile-lru', 'volatile-lfu', 'volatile-random', 'volatile-ttl'];
const ALL_KEYS = ['allkeys-lru', 'allkeys-lfu', 'allkeys-random'];

const server = useServer();

/** Sets `maxmemory` so that about 1,900 values fit, and resolves to that limit. */
async function limitMemory(policy: string): Promise<number> {
  const { client } = server;
  await waitUntil(async () => (await readInfoNumber(client, 'lazyfree_pending_objects')) === 0);
  const maxBytes = (await readInfoNumber(client, 'used_memory')) + FREE_BYTES;
  await client.call('CONFIG', 'SET', 'maxmemory-policy', policy, 'maxmemory', maxBytes);
  await client.call('CONFIG', 'RESETSTAT');
  return maxBytes;
}

function createNames(prefix: string, count: number): string[] {
  return Array.from({ length: count }, (_, i) => `${prefix}:${i}`);
}

/** Resolves to the distinct replies. */
async function fill(keys: string[], ...options: (string | number)[]): Promise<string[]> {
  return [...new Set(await Promise.all(keys.map((key) => server.client.send('SET', key, VALUE, ...options))))];
}

function countExisting(keys: string[]): Promise<number> {
  return server.client.call<number>('EXISTS', ...keys);
}

test.each(['noeviction', ...VOLATILE])(
  '%s rejects writes rather than evict a key without an expiry time',
  async (policy) => {
    const { client } = server;
    await limitMemory(policy);
    expect(await fill(createNames('k', 2500))).toEqual(['+OK\r\n', OUT_OF_MEMORY]);
    expect(await readInfoNumber(client, 'evicted_keys')).toBe(0);
    expect(await client.call('GET', 'k:0')).toBe(VALUE);
    expect(await client.call('DEL', ...createNames('k', 10))).toBe(10);
    expect(await client.call('SET', 'k:0', VALUE)).toBe('OK');
  },
);

test.each([...ALL_KEYS, ...VOLATILE])('%s accepts every write and evicts no more than necessary', async (policy) => {
  const { client } = server;
  const maxBytes = await limitMemory(policy);
  const permanent = createNames('permanent', 500);
  await fill(permanent);
  expect(await fill(createNames('k', 8000), 'EX', 3600)).toEqual(['+OK\r\n']);
  await waitUntil(async () => (await readInfoNumber(client, 'used_memory')) <= maxBytes);
  expect(await readInfoNumber(client, 'used_memory')).toBeGreaterThan(maxBytes - 50_000);
  expect((await client.call<number>('DBSIZE')) + (await readInfoNumber(client, 'evicted_keys'))).toBe(8500);
  expect((await countExisting(permanent)) === 500).toBe(VOLATILE.includes(policy));
});

describe('each policy retains the keys that it prioritizes', () => {
  // Random eviction would delete about a third of the preferred keys.
  const preferred = createNames('valued', 300);
  const others = createNames('other', 1500);
  const newKeys = createNames('new', 800);

  test.each(['allkeys-lru', 'volatile-lru'])('%s: the recently used', async (policy) => {
    await limitMemory(policy);
    await fill([...preferred, ...others], 'EX', 3600);
    await waitUntil(async () => (await server.client.call<number>('OBJECT', 'IDLETIME', 'other:1499')) > 0);
    await server.client.call('TOUCH', ...preferred);
    await fill(newKeys, 'EX', 3600);
    expect(await countExisting(preferred)).toBeGreaterThan(290);
    expect(await countExisting(others)).toBeLessThan(1000);
  });

  test.each(['allkeys-lfu', 'volatile-lfu'])('%s: the frequently used', async (policy) => {
    await limitMemory(policy);
    await fill([...preferred, ...others], 'EX', 3600);
    for (let i = 0; i < 100; i++) await server.client.call('TOUCH', ...preferred);
    await fill(newKeys, 'EX', 3600);
    expect(await countExisting(preferred)).toBeGreaterThan(290);
    expect(await readInfoNumber(server.client, 'evicted_keys')).toBeGreaterThan(500);
  });

  test('volatile-ttl: those that expire last, including by an extended TTL', async () => {
    await limitMemory('volatile-ttl');
    await fill(preferred, 'EX', 1000);
    await fill(others, 'EX', 2000);
    await fill(preferred, 'EX', 4000);
    await fill(newKeys, 'EX', 3000);
    expect(await countExisting([...preferred, ...newKeys])).toBe(1100);
    expect(await countExisting(others)).toBeLessThan(1000);
  });
});

test('lowering the limit evicts from other databases too, without a write to trigger it', async () => {
  const { client } = server;
  const maxBytes = (await limitMemory('allkeys-lru')) - FREE_BYTES / 2;
  await client.call('SELECT', 5);
  await fill(createNames('k', 1800));
  await client.call('SELECT', 0);
  await client.call('CONFIG', 'SET', 'maxmemory', maxBytes);
  await waitUntil(async () => (await readInfoNumber(client, 'used_memory')) <= maxBytes);
  expect(await readInfoNumber(client, 'evicted_keys')).toBeGreaterThan(700);
});

test('an evicted collection is freed before any further key is evicted', async () => {
  const { client } = server;
  await limitMemory('volatile-ttl');
  const members = createNames('a-member-of-the-large-set', 20_000);
  await client.call('SADD', 'large', ...members);
  await client.call('EXPIRE', 'large', 1000);
  const small = createNames('k', 1600);
  expect(await fill(small, 'EX', 3600)).toEqual(['+OK\r\n']);
  expect(await client.call('EXISTS', 'large')).toBe(0);
  expect(await countExisting(small)).toBe(1600);
});
