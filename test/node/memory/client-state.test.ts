/** The memory that clients make a node hold outside the keyspace: its accounting and its limits. */
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import {
  readInfoNumber,
  startServer,
  type TestClient,
  type TestServer,
  useServer,
  waitUntil,
} from '../../support/index.ts';

const MIB = 2 ** 20;
/** Longer than the 16,383 characters that V8 hashes. */
const NAME_BYTES = 16_400;

/** Names of one length that differ only at the end. */
function createNames(firstIndex: number, count: number): string[] {
  return Array.from({ length: count }, (_, index) => String(firstIndex + index).padStart(NAME_BYTES, 'n'));
}

/** Starts a node with an old generation of 96 MB, so that a test exhausts the heap quickly. */
function startSmallHeapServer(args: string[] = []): Promise<TestServer> {
  vi.stubEnv('NODE_OPTIONS', '--max-old-space-size=96 --max-semi-space-size=2');
  onTestFinished(() => void vi.unstubAllEnvs());
  return startServer({ args });
}

async function getClientMemory(admin: TestClient, clientId: number): Promise<number> {
  return Number(/tot-mem=(\d+)/.exec(await admin.call<string>('CLIENT', 'LIST', 'ID', clientId))?.[1]);
}

/** Each function builds a command that makes a node retain `names`. */
const STATE_COMMANDS: Record<string, (names: string[]) => string[]> = {
  WATCH: (names) => ['WATCH', ...names],
  SUBSCRIBE: (names) => ['SUBSCRIBE', ...names],
  PSUBSCRIBE: (names) => ['PSUBSCRIBE', ...names],
  SSUBSCRIBE: (names) => ['SSUBSCRIBE', ...names],
  BLPOP: (names) => ['BLPOP', ...names, '0'],
  'CLIENT TRACKING': (names) => ['CLIENT', 'TRACKING', 'ON', 'BCAST', ...names.flatMap((name) => ['PREFIX', name])],
};

describe.each(Object.entries(STATE_COMMANDS))('%s', (_, buildCommand) => {
  const server = useServer();

  test('counts in used_memory and tot-mem until the client closes', async () => {
    const { client: admin } = server;
    const client = await server.connect();
    const clientId = await client.call<number>('CLIENT', 'ID');
    const initialBytes = await readInfoNumber(admin, 'used_memory');
    client.send(...buildCommand(createNames(0, 50))).catch(() => {});

    const getCountedBytes = async () =>
      (await readInfoNumber(admin, 'used_memory')) - (await readInfoNumber(admin, 'mem_not_counted_for_evict'));
    await waitUntil(async () => (await getCountedBytes()) > initialBytes + 50 * NAME_BYTES);
    expect(await getClientMemory(admin, clientId)).toBeGreaterThan(50 * NAME_BYTES);

    await client.close();
    await waitUntil(async () => (await getCountedBytes()) < initialBytes + NAME_BYTES);
  });

  test('counts toward maxmemory-clients', async () => {
    await server.client.call('CONFIG', 'SET', 'maxmemory-clients', '3mb');
    const client = await server.connect();
    // Each request is small, and the blocking one stays below the limit until its keys count.
    const batchCount = buildCommand === STATE_COMMANDS.BLPOP ? 1 : 2;
    for (let batch = 0; batch < batchCount; batch++) {
      const pending = client.send(...buildCommand(createNames(batch * 100, 100))).catch(() => {});
      if (batchCount > 1) await pending;
    }
    await client.closed;
    expect(await readInfoNumber(server.client, 'evicted_clients')).toBe(1);
  });

  test('is rejected before the heap is exhausted, and small commands still run', async () => {
    const node = await startSmallHeapServer(['--client-output-buffer-limit', 'pubsub 0 0 0']);
    const admin = await node.connect();
    let error: string | undefined;
    for (let batch = 0; batch < 30 && error === undefined; batch++) {
      const client = await node.connect();
      let reply: string | undefined;
      client.send(...buildCommand(createNames(batch * 300, 300))).then(
        (raw) => (reply = raw),
        () => {},
      );
      await waitUntil(async () => reply !== undefined || (await readInfoNumber(admin, 'blocked_clients')) > batch);
      if (reply?.startsWith('-')) error = reply;
    }
    expect(error).toMatch(/^-OOM subscriptions, .* would exceed their limit of \d+ bytes/);
    expect(await admin.send('WATCH', 'key')).toBe('+OK\r\n');
  });
});

test('a rejected WATCH fails the following transaction', async () => {
  const client = await (await startSmallHeapServer()).connect();
  const commands = [['WATCH', 'k'.repeat(30 * MIB)], ['MULTI'], ['SET', 'key', '1'], ['EXEC']];
  const replies = await Promise.all(commands.map((command) => client.send(...command)));
  expect(replies).toEqual([expect.stringMatching(/^-OOM /), '+OK\r\n', '+QUEUED\r\n', '*-1\r\n']);
});

test('a command that combines more keys than the heap holds is rejected', async () => {
  const client = await (await startSmallHeapServer()).connect();
  const keyCount = 1_000_000;
  await client.call('ZADD', 'z', 1, 'member');
  client.write(`*${keyCount + 2}\r\n$6\r\nZUNION\r\n$7\r\n${keyCount}\r\n${'$1\r\nz\r\n'.repeat(keyCount)}`);
  expect(await client.next()).toMatch(/^-ERR 'zunion' takes at most \d+ keys, but was given 1000000/);
});

test('watched keys count toward maxmemory, and may take at most half of it', async () => {
  const client = await (await startServer({ args: ['--maxmemory', '1mb'] })).connect();
  await client.call('WATCH', ...createNames(0, 100));
  expect(await client.send('SET', 'key', '1')).toMatch(/^-OOM command not allowed/);
  await client.call('UNWATCH');
  await client.call('CONFIG', 'SET', 'maxmemory', '128mb');
  expect(await client.send('WATCH', 'k'.repeat(64 * MIB))).toMatch(/^-OOM .* limit of 67108864 bytes/);
  expect(await client.send('SET', 'key', '1')).toBe('+OK\r\n');
});

describe('under default settings', () => {
  const server = useServer();

  test('queued commands count in used_memory, but not for eviction', async () => {
    const client = await server.connect();
    const initialBytes = await readInfoNumber(server.client, 'used_memory');
    await client.call('MULTI');
    await client.call('ECHO', 'x'.repeat(MIB));
    expect(await readInfoNumber(server.client, 'used_memory')).toBeGreaterThan(initialBytes + 0.9 * MIB);
    expect(await readInfoNumber(server.client, 'mem_not_counted_for_evict')).toBeGreaterThan(MIB);
  });

  test.each([
    ['CLIENT SETNAME', 'Client names'],
    ['HELLO 2 SETNAME', 'Client names'],
    ['CLIENT SETINFO LIB-NAME', 'LIB-NAME'],
    ['CLIENT SETINFO LIB-VER', 'LIB-VER'],
  ])('%s takes at most 4,096 bytes, which count in tot-mem', async (command, subject) => {
    const client = await server.connect();
    const reply = await client.send(...command.split(' '), 'x'.repeat(4097));
    expect(reply).toBe(`-ERR ${subject} cannot be longer than 4096 bytes.\r\n`);
    await client.call(...command.split(' '), 'x'.repeat(4096));
    expect(await getClientMemory(server.client, await client.call<number>('CLIENT', 'ID'))).toBeGreaterThan(4095);
  });

  test('the tracking table counts in used_memory, and drops the keys of a closed client', async () => {
    const { client: admin } = server;
    const client = await server.connect();
    for (const tracked of [admin, client]) {
      await tracked.call('HELLO', 3);
      await tracked.call('CLIENT', 'TRACKING', 'ON');
      await tracked.call('GET', 'shared');
    }
    const initialBytes = await readInfoNumber(admin, 'used_memory');
    await client.call('MGET', ...createNames(0, 50));
    expect(await readInfoNumber(admin, 'used_memory')).toBeGreaterThan(initialBytes + 49 * NAME_BYTES);

    await client.close();
    await waitUntil(async () => (await readInfoNumber(admin, 'tracking_total_items')) === 1);
    expect(await readInfoNumber(admin, 'mem_tracking_table')).toBe('shared'.length + 72);
    await (await server.connect()).call('SET', 'shared', '1');
    expect(await admin.next()).toBe('>2\r\n$10\r\ninvalidate\r\n*1\r\n$6\r\nshared\r\n');
  });
});

test('the tracking table invalidates its oldest keys before the heap is exhausted', async () => {
  const client = await (await startSmallHeapServer()).connect();
  await client.call('CLIENT', 'TRACKING', 'ON');
  for (let batch = 0; batch < 24; batch++) await client.call('MGET', ...createNames(batch * 300, 300));
  expect(await readInfoNumber(client, 'mem_tracking_table')).toBeLessThan(16 * MIB);
  expect(await readInfoNumber(client, 'tracking_total_keys')).toBeGreaterThan(300);
});

test('a script that changes more keys than the heap holds is broadcast in parts', async () => {
  const node = await startSmallHeapServer(['--appendonly', 'no']);
  const [tracked, writer] = [await node.connect(), await node.connect()];
  await tracked.call('CLIENT', 'TRACKING', 'ON', 'BCAST');
  const script = "for i = 1, 8000 do local key = ARGV[1] .. i; redis.call('SET', key, 1); redis.call('DEL', key) end";
  expect(await writer.send('EVAL', script, 0, 'k'.repeat(16_000))).toBe('$-1\r\n');
});

test('a client that does not read its invalidations is closed', async () => {
  const node = await startServer({ args: ['--appendonly', 'no'] });
  const [tracked, writer] = [await node.connect(), await node.connect()];
  await tracked.call('HELLO', 3);
  await tracked.call('CLIENT', 'TRACKING', 'ON', 'BCAST');
  tracked.socket.pause();
  const key = 'k'.repeat(4 * MIB);
  for (let count = 0; count < 80; count++) await writer.call('SET', key, count);
  expect(await readInfoNumber(writer, 'tracking_clients')).toBe(0);
  await waitUntil(() => node.log.includes('its unread invalidations exceeded 268435456 bytes'));
});

test('a writable replica rejects writes before the names of its expiring keys exhaust the heap', async () => {
  const primary = await startServer();
  const args = ['--replicaof', primary.host, String(primary.port), '--replica-read-only', 'no'];
  const client = await (await startSmallHeapServer(args)).connect();
  await waitUntil(async () => (await client.call<string>('INFO', 'replication')).includes('master_link_status:up'));
  const replies = await Promise.all(createNames(0, 500).map((name) => client.send('SET', name, 1, 'EX', 1000)));
  expect(replies[0]).toBe('+OK\r\n');
  expect(replies.at(-1)).toMatch(/^-OOM the names of expiring keys written on this replica would exceed/);

  await client.call('REPLICAOF', 'NO', 'ONE');
  await expect.poll(() => client.send('SET', 'key', 1)).toBe('+OK\r\n');
});

test('ACL users count in used_memory, and are rejected before the heap is exhausted', async () => {
  const client = await (await startSmallHeapServer()).connect();
  const initialBytes = await readInfoNumber(client, 'used_memory');
  const rules = createNames(0, 4).map((name) => `~${name}`);
  let reply = '+OK\r\n';
  let userCount = 0;
  while (reply === '+OK\r\n' && userCount < 2000) reply = await client.send('ACL', 'SETUSER', ++userCount, ...rules);
  expect(reply).toMatch(/^-OOM ACL users would exceed their limit of \d+ bytes/);
  expect(await readInfoNumber(client, 'used_memory')).toBeGreaterThan(initialBytes + 10 * MIB);
  expect(await client.send('ACL', 'GETUSER', userCount)).toBe('$-1\r\n');
  expect(await client.send('ACL', 'SETUSER', 1, 'off')).toBe('+OK\r\n');
  expect(await client.send('ACL', 'SETUSER', 1, `(${'~a '.repeat(MIB)})`)).toMatch(/^-ERR the username and rules have/);

  await client.call('ACL', 'DELUSER', ...Array.from({ length: userCount }, (_, index) => index));
  expect(await readInfoNumber(client, 'mem_acl_users')).toBeLessThan(4096);
});

test('the slow log counts in used_memory, and drops its oldest entries past its budget', async () => {
  const settings = { 'log-slower-than': '0', 'max-len': '1000000', 'entry-max-string-len': '64kb' };
  const args = Object.entries(settings).flatMap(([name, value]) => [`--slowlog-${name}`, value]);
  const client = await (await startSmallHeapServer(args)).connect();
  const initialBytes = await readInfoNumber(client, 'used_memory');
  for (let count = 0; count < 200; count++) await client.call('EXISTS', 'k'.repeat(60_000));
  expect(await client.call('SLOWLOG', 'LEN')).toBeLessThan(100);
  expect(await readInfoNumber(client, 'used_memory')).toBeGreaterThan(initialBytes + MIB);
});

test('the ACL log retains no more of a long username than it shows', async () => {
  const client = await (await startSmallHeapServer()).connect();
  // Below 1 MB, Node keeps a string on the heap.
  for (let index = 0; index < 128; index++) {
    expect(await client.send('AUTH', `${index}${'x'.repeat(900_000)}`, 'password')).toMatch(/^-WRONGPASS/);
  }
});
