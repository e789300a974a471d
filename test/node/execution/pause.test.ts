import { expect, test } from 'vitest';
import { readInfoNumber, startServer, useServer, waitUntil } from '../../support/index.ts';

const server = useServer();
const waitForBlockedCount = (count: number) =>
  waitUntil(async () => (await readInfoNumber(server.client, 'blocked_clients')) === count);

test('a write pause postpones writes and transactions that write, and serves reads', async () => {
  const { client } = server;
  const [writer, transactionClient] = [await server.connect(), await server.connect()];
  await transactionClient.send('MULTI');
  await transactionClient.send('INCR', 'n');
  await client.send('CLIENT', 'PAUSE', 60_000, 'WRITE');
  const replies = Promise.all([writer.send('SET', 'k', 'v'), writer.send('GET', 'k'), transactionClient.send('EXEC')]);
  await waitForBlockedCount(2);
  expect(await client.send('EXISTS', 'k', 'n')).toBe(':0\r\n');
  expect(await client.call('INFO', 'clients')).toContain('paused_reason:client_pause\r\npaused_actions:write');
  await client.send('CLIENT', 'UNPAUSE');
  expect(await replies).toEqual(['+OK\r\n', '$1\r\nv\r\n', '*1\r\n:1\r\n']);
});

test('a pause of all commands ends at its timeout', async () => {
  const { client } = server;
  await client.send('CLIENT', 'PAUSE', 50);
  expect(await client.call('INFO', 'clients')).toContain('paused_actions:none');
});

test('an expired key is hidden during a pause, and deleted after it', async () => {
  const { client } = server;
  for (const command of ['MULTI', 'SET k v PX 1', 'CLIENT PAUSE 60000 WRITE', 'EXEC']) {
    await client.call(...command.split(' '));
  }
  await waitUntil(async () => (await client.call('GET', 'k')) === null);
  expect(await client.send('DBSIZE')).toBe(':1\r\n');
  await client.send('CLIENT', 'UNPAUSE');
  await waitUntil(async () => (await client.call('DBSIZE')) === 0);
});

test('over the memory limit, a paused node neither evicts nor rejects a write', async () => {
  const node = await startServer({ args: ['--maxmemory-policy', 'allkeys-lru'] });
  const [admin, writer] = [await node.connect(), await node.connect()];
  await admin.send('SETRANGE', 'large', 8_000_000, 'x');
  await admin.send('CLIENT', 'PAUSE', 60_000, 'WRITE');
  await admin.send('CONFIG', 'SET', 'maxmemory', '4mb');
  const written = writer.send('SET', 'k', 'v');
  await waitUntil(async () => (await readInfoNumber(admin, 'blocked_clients')) === 1);
  expect(await admin.send('EXISTS', 'large')).toBe(':1\r\n');
  await admin.send('CLIENT', 'UNPAUSE');
  expect(await written).toBe('+OK\r\n');
  expect(await admin.send('EXISTS', 'large')).toBe(':0\r\n');
});

test('maxmemory-clients closes the largest client that is not exempt', async () => {
  const node = await startServer({ args: ['--maxmemory-clients', '1mb'] });
  const [exempt, large, small] = [await node.connect(), await node.connect(), await node.connect()];
  await exempt.send('CLIENT', 'NO-EVICT', 'ON');
  for (const [client, sizeBytes] of [
    [exempt, 3e6],
    [small, 1e5],
    [large, 2e6],
  ] as const) {
    await client.send('MULTI');
    await client.send('ECHO', 'x'.repeat(sizeBytes)).catch(() => {});
  }
  await large.closed;
  expect([await exempt.send('DISCARD'), await small.send('DISCARD')]).toEqual(['+OK\r\n', '+OK\r\n']);
  expect(await readInfoNumber(small, 'evicted_clients')).toBe(1);
});
