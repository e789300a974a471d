/** Lazy and active expiry. */
import { describe, expect, test } from 'vitest';
import { readInfoNumber, type TestClient, useServer, waitUntil } from '../../support/index.ts';

const DEBUG = ['--enable-debug-command', 'yes'];

function setMany(client: TestClient, prefix: string, count: number, ...options: (string | number)[]): Promise<unknown> {
  const pairs = Array.from({ length: count }, (_, i) => [`${prefix}${i}`, 'v']);
  return client.call('MSETEX', count, ...pairs.flat(), ...options);
}

function waitForDbSize(client: TestClient, size: number): Promise<boolean> {
  return waitUntil(async () => (await client.call('DBSIZE')) === size, { description: `${size} keys to remain` });
}

describe('without active expiry', () => {
  const server = useServer({ args: DEBUG });

  async function createExpiredKey(): Promise<void> {
    await server.client.call('DEBUG', 'SET-ACTIVE-EXPIRE', 0);
    await server.client.call('SET', 'k', '41', 'PX', 1);
    const setAtMs = Date.now();
    await waitUntil(() => Date.now() > setAtMs + 2);
    expect(await server.client.call('DBSIZE')).toBe(1);
  }

  test.each([
    ['GET k', '$-1\r\n'],
    ['EXISTS k', ':0\r\n'],
    ['TTL k', ':-2\r\n'],
    ['DEL k', ':0\r\n'],
    ['PERSIST k', ':0\r\n'],
    ['EXPIRE k 100', ':0\r\n'],
    ['SET k v XX', '$-1\r\n'],
    ['RENAME k other', '-ERR no such key\r\n'],
    ['COPY k other', ':0\r\n'],
    ['RANDOMKEY', '$-1\r\n'],
    ['SCAN 0', '*2\r\n$1\r\n0\r\n*0\r\n'],
  ])('%s treats an expired key as missing, and deletes it', async (command, reply) => {
    const { client } = server;
    const expiredBefore = await readInfoNumber(client, 'expired_keys');
    await createExpiredKey();
    expect(await client.send(...command.split(' '))).toBe(reply);
    expect(await client.call('DBSIZE')).toBe(0);
    expect(await readInfoNumber(client, 'expired_keys')).toBe(expiredBefore + 1);
  });

  test('SCAN deletes an expired key only if the key matches its filters', async () => {
    await createExpiredKey();
    await server.client.call('SCAN', 0, 'TYPE', 'set');
    await server.client.call('SCAN', 0, 'MATCH', 'other');
    expect(await server.client.call('DBSIZE')).toBe(1);
  });

  test('a write inherits neither the value nor the expiry time of an expired key', async () => {
    await createExpiredKey();
    expect(await server.client.call('KEYS', '*')).toEqual([]);
    expect(await server.client.call('INCR', 'k')).toBe(1);
    expect(await server.client.call('TTL', 'k')).toBe(-1);
  });
});

describe('with active expiry', () => {
  const server = useServer({ args: [...DEBUG, '--notify-keyspace-events', 'Ex'] });

  test('a few expiring keys among many are published without being accessed, in the order of their expiry times', async () => {
    const { client } = server;
    await setMany(client, 'later:', 30_000, 'EX', 3600);
    const subscriber = await server.connect();
    await subscriber.send('SUBSCRIBE', '__keyevent@0__:expired');
    await client.call('MULTI');
    for (const [key, ttlMs] of [
      ['later:7', 90],
      ['later:20000', 30],
      ['later:300', 60],
    ])
      await client.call('PEXPIRE', key, ttlMs);
    await client.call('EXEC');
    for (const key of ['later:20000', 'later:300', 'later:7'])
      expect((await subscriber.nextDecoded<string[]>())[2]).toBe(key);
    expect(await client.call('DBSIZE')).toBe(29_997);
  });

  test('a mass expiry frees all memory, in every database', async () => {
    const { client } = server;
    await waitUntil(async () => (await readInfoNumber(client, 'lazyfree_pending_objects')) === 0);
    const emptyBytes = await readInfoNumber(client, 'used_memory');
    for (const index of [3, 0]) {
      await client.call('SELECT', index);
      await setMany(client, 'k', 30_000, 'PX', 50);
    }
    await waitUntil(async () => !(await client.call<string>('INFO', 'keyspace')).includes('keys='));
    expect(await readInfoNumber(client, 'used_memory')).toBeLessThan(emptyBytes + 10_000);
  });

  test('the expiry time stays correct through every kind of change to its key', async () => {
    const { client } = server;
    const remainingKeys = ['extended', 'overwritten', 'persisted', 'replaced'];
    await client.call('MULTI');
    for (const key of [...remainingKeys, 'grown', 'renamed', 'moved', 'kept'])
      await client.call('SET', key, 'v', 'PX', 30);
    for (const command of [
      ...['EXPIRE extended 3600', 'SET overwritten w', 'PERSIST persisted', 'SET new v', 'RENAME new replaced'],
      ...[
        'SETRANGE grown 100000 w',
        'RENAME renamed longer-name',
        'COPY moved copied',
        'MOVE moved 1',
        'SET kept ww KEEPTTL',
      ],
    ]) {
      await client.call(...command.split(' '));
    }
    await client.call('EXEC');
    await waitForDbSize(client, remainingKeys.length);
    expect((await client.call<string[]>('KEYS', '*')).sort()).toEqual(remainingKeys);
    await client.call('SELECT', 1);
    await waitForDbSize(client, 0);
  });
});
