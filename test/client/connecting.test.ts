/** The SDK's URLs and options, connecting and reconnecting, and its queue limits. */

import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createClient } from '../../client/index.ts';
import { resolveSettings } from '../../client/options.ts';
import { buildTlsFlags, createAuthority, issueCertificate } from '../support/certificates.ts';
import { createTestDir, reservePort, startServer, useServer, waitUntil } from '../support/index.ts';
import { expectErrorCode, openClient } from './support.ts';

const server = useServer();

test.each([
  ['redis://example', { seeds: [{ host: 'example', port: 6379 }] }],
  [
    'redis://me:p%40ss@[::1]:7001/2',
    { seeds: [{ host: '::1', port: 7001 }], username: 'me', password: 'p@ss', database: 2 },
  ],
  ['rediss://:secret@example/', { tls: {}, password: 'secret' }],
  ['redis://me@example', { username: 'me', password: '' }],
  ['unix:///run/my%20store.sock?db=3', { seeds: [{ path: '/run/my store.sock' }], database: 3 }],
])('the URL %s is parsed', (url, expected) => {
  expect(resolveSettings({ url })).toMatchObject(expected);
});

test.each<[unknown, string]>([
  ['127.0.0.1:6379', 'redis://'],
  [new URL('http://127.0.0.1'), 'redis://'],
  ['redis://:secret@127.0.0.1:99999', 'redis://'],
  ['redis://', 'host'],
  ['unix://relative.sock', 'unix:///'],
  ['redis://127.0.0.1/first', 'database'],
  ['redis://127.0.0.1?password=secret', '?db='],
  ['redis://:secret%@127.0.0.1', '%25'],
  [['redis://127.0.0.1', 'rediss://127.0.0.1'], 'scheme'],
  [[], 'url'],
  [6379, 'URL'],
  [null, 'URL'],
  [{ host: '127.0.0.1' }, '"host"'],
  [{ timeoutMs: 2 ** 31 }, 'timeoutMs'],
  [{ protocol: 4 }, 'protocol'],
])('createClient(%j) throws synchronously, and does not reveal the password', (target, cause) => {
  const message = expect.toSatisfy((text: string) => text.includes(cause) && !text.includes('secret'));
  expect(() => createClient(target as string)).toThrow(expect.objectContaining({ code: 'INVALID_ARGUMENT', message }));
});

test('an invalid argument fails only its own command', async () => {
  const client = openClient(server.url);
  await Promise.all([
    expectErrorCode(client.get(undefined as never), 'INVALID_ARGUMENT', 'undefined'),
    expectErrorCode(client.set('k', ['v', 'NX'] as never), 'INVALID_ARGUMENT', 'object'),
    expectErrorCode(client.set('k', 'v', { EX: 5 } as never), 'INVALID_ARGUMENT', '"EX"'),
    expectErrorCode(client.hset('k', ['f', 'v'] as never), 'INVALID_ARGUMENT', 'pairs'),
    expectErrorCode(client.call('CLIENT', 'REPLY', 'OFF'), 'INVALID_ARGUMENT', 'CLIENT REPLY'),
    expectErrorCode(client.call('multi'), 'INVALID_ARGUMENT', 'multi()'),
    expectErrorCode(client.subscribe([]), 'INVALID_ARGUMENT'),
    expectErrorCode(
      client.watch([{} as never], async () => {}),
      'INVALID_ARGUMENT',
    ),
  ]);
  expect(await client.dbsize()).toBe(0);
});

test('a command fails with UNREACHABLE while no seed is up, and succeeds once one is', async () => {
  const node = await startServer();
  await node.kill();
  const client = openClient([node.url, `redis://127.0.0.1:${await reservePort()}`]);
  await expectErrorCode(client.get('k'), 'UNREACHABLE', 'ECONNREFUSED');
  await node.restart();
  expect(await client.get('k')).toBeNull();
});

test('connecting to an unresponsive server times out', async () => {
  const port = await reservePort();
  const unresponsiveServer = createServer((socket) => socket.resume()).listen(port, '127.0.0.1');
  onTestFinished(() => void unresponsiveServer.close());
  await once(unresponsiveServer, 'listening');
  await expectErrorCode(
    openClient(`redis://127.0.0.1:${port}`, { connectTimeoutMs: 50 }).connect(),
    'UNREACHABLE',
    '50 ms',
  );
});

test('user, password, database and name are applied, or rejected with the cause', async () => {
  const path = join(createTestDir(), 'node.sock');
  const { url } = await startServer({ args: ['--requirepass', 'secret', '--unixsocket', path] });
  await expectErrorCode(openClient(url).get('k'), 'AUTH_FAILED', 'NOAUTH');
  await expectErrorCode(openClient(url, { password: 'wrong' }).get('k'), 'AUTH_FAILED', 'WRONGPASS');
  await expectErrorCode(openClient(`${url}/99`, { password: 'secret' }).connect(), 'HANDSHAKE_FAILED', 'DB index');
  const client = openClient(`unix://${path}?db=2`, { password: 'secret', name: 'shop' });
  await client.call('ACL', 'SETUSER', 'me', 'on', '>mine', '+@all', '~*');
  expect(await client.call('CLIENT', 'INFO')).toMatch(/name=shop .*db=2 /);
  expect(await openClient(url.replace('//', '//me:mine@')).call('ACL', 'WHOAMI')).toBe('me');
});

test('TLS checks the certificate', async () => {
  const ca = await createAuthority();
  const port = await reservePort();
  await startServer({
    args: [
      '--tls-port',
      `${port}`,
      '--tls-auth-clients',
      'no',
      ...buildTlsFlags(ca, await issueCertificate(ca, 'node')),
    ],
  });
  const url = `rediss://127.0.0.1:${port}`;
  await expectErrorCode(openClient(url).ping(), 'TLS_FAILED', 'certificate');
  expect(await openClient(url, { tls: { ca: ca.cert } }).ping()).toBe('PONG');
});

test('after a restart a read is retried, a write with an unknown outcome is not, and subscriptions resume', async () => {
  const node = await startServer();
  const client = openClient(node.url);
  const subscription = await client.subscribe('c');
  await client.set('k', 1);
  await node.kill('SIGSTOP');
  const write = expectErrorCode(client.incr('k'), 'OUTCOME_UNKNOWN');
  const read = client.get('k');
  await expectErrorCode(client.with({ timeoutMs: 30 }).ping(), 'TIMEOUT');
  await node.kill();
  await write;
  await node.restart();
  expect(await read).toBe('1');
  await waitUntil(() => client.publish('c', 'again'));
  expect((await subscription.next()).value.message).toBe('again');
});

test('a command that timed out while it waited for a server is never sent', async () => {
  const node = await startServer();
  const client = openClient(node.url, { maxPauseMs: 50_000 });
  const shortPauseClient = openClient(node.url, { maxPauseMs: 50 });
  await Promise.all([client.connect(), shortPauseClient.connect()]);
  await node.kill();
  await expectErrorCode(shortPauseClient.get('k'), 'UNAVAILABLE');
  await expectErrorCode(client.with({ timeoutMs: 100 }).set('k', 1), 'TIMEOUT');
  await node.restart();
  expect(await client.get('k')).toBeNull();
});

test('close does not wait for a command that timed out', async () => {
  const node = await startServer();
  const client = openClient(node.url, { maxPauseMs: 600_000 });
  await client.connect();
  await node.kill('SIGSTOP');
  await expectErrorCode(client.with({ timeoutMs: 10 }).ping(), 'TIMEOUT');
  await expect(client.close()).resolves.toBeUndefined();
});

test('the queue is bounded, in commands and in bytes', async () => {
  const countLimited = openClient(server.url, { maxQueuedCommands: 2 });
  const admitted = Promise.all([countLimited.incr('n'), countLimited.incr('n')]);
  await expectErrorCode(countLimited.incr('n'), 'QUEUE_FULL', 'maxQueuedCommands');
  await admitted;
  expect(await countLimited.incr('n')).toBe(3);

  const sizeLimited = openClient(server.url, { maxQueuedBytes: 100 });
  const large = sizeLimited.set('k', 'v'.repeat(200));
  await expectErrorCode(sizeLimited.get('k'), 'QUEUE_FULL', 'maxQueuedBytes');
  await large;
  expect(await sizeLimited.strlen('k')).toBe(200);
});

test('an argument above maxArgumentBytes is rejected, and other commands still get their replies', async () => {
  const limit = 2 ** 20;
  const { url } = await startServer({ args: ['--proto-max-bulk-len', `${limit}`] });
  const client = openClient(url, { maxArgumentBytes: limit });
  const oversized = Buffer.alloc(limit + 1);
  const before = client.incr('n');
  await expectErrorCode(client.set('k', oversized), 'INVALID_ARGUMENT', 'maxArgumentBytes');
  await expectErrorCode(client.multi().incr('n').set('k', oversized).exec(), 'INVALID_ARGUMENT', 'maxArgumentBytes');
  expect([await before, await client.incr('n')]).toEqual([1, 2]);
  expect(await client.append('k', oversized.subarray(1))).toBe(limit);
});

test('a signal ends a subscription, and destroy rejects pending commands', async () => {
  const client = openClient(server.url);
  const controller = new AbortController();
  const subscription = await client.with({ signal: controller.signal }).subscribe('c');
  const ended = expectErrorCode(Array.fromAsync(subscription), 'ABORTED');
  controller.abort();
  await ended;
  await waitUntil(async () => (await client.pubsubChannels()).length === 0);
  const pending = client.get('k');
  client.destroy();
  await expectErrorCode(pending, 'CLOSED');
});
