/** The limits on the memory that clients use in a router or in the SDK. */

import { expect, test } from 'vitest';
import { openClient } from '../../client/support.ts';
import { readInfoNumber, type TestClient, useServer, waitUntil } from '../../support/index.ts';
import { startRouter } from '../../support/router.ts';
import { createNames } from '../support.ts';

const server = useServer({ args: ['--appendonly', 'no'] });

/** 8 MB allow 2 MB of state, and 1 MB for one client: slightly fewer than 1,000 short names. */
const startSmallRouter = () => startRouter(server, ['--max-memory-mb', '8']);

/** Resolves to the first reply, after all confirmations have been read. */
async function sendNames(client: TestClient, command: string, names: string[]): Promise<string> {
  const reply = await client.send(command, ...names);
  if (!reply.startsWith('-')) await Promise.all(names.slice(1).map(() => client.next()));
  return reply;
}

test('subscriptions have a per-client and a total limit, and their memory is released', async () => {
  const router = await startSmallRouter();
  const [first, second, third] = await Promise.all([router.connect(), router.connect(), router.connect()]);
  const names = createNames('a', 800);
  expect(await sendNames(first, 'SUBSCRIBE', names)).toContain('subscribe');
  expect(await sendNames(first, 'SUBSCRIBE', names)).toContain('subscribe');
  expect(await sendNames(first, 'PSUBSCRIBE', names)).toMatch(/^-OOM .*subscriptions.* 1048576 /);
  expect(await sendNames(second, 'SUBSCRIBE', names)).toContain('subscribe');
  expect(await sendNames(third, 'SUBSCRIBE', names)).toMatch(/^-OOM .*subscriptions.* 2097152 /);

  await sendNames(first, 'UNSUBSCRIBE', names.slice(1));
  expect(await sendNames(third, 'SUBSCRIBE', names)).toContain('subscribe');
  await second.close();
  await expect.poll(() => sendNames(first, 'SUBSCRIBE', names)).toContain('subscribe');
  expect(await first.send('SUBSCRIBE', 'x'.repeat(16_001))).toMatch(/^-ERR .*\b16000\b/);
});

test('tracking prefixes, blocking keys and labels have limits', async () => {
  const client = await (await startSmallRouter()).connect();
  await client.call('HELLO', 3);
  const track = (prefix: string) =>
    client.send(
      'CLIENT',
      'TRACKING',
      'ON',
      'BCAST',
      ...createNames(prefix, 300).flatMap((name) => ['PREFIX', `${name}:`]),
    );
  expect(await track('a')).toBe('+OK\r\n');
  expect(await track('b')).toMatch(/^-OOM .*tracking prefixes/);
  await client.call('CLIENT', 'TRACKING', 'OFF');
  expect(await track('b')).toBe('+OK\r\n');
  await client.call('RESET');

  expect(await client.send('BLPOP', ...createNames('k', 2000), 0.01)).toMatch(/^-OOM .*blocking keys/);
  for (const _ of [1, 2]) expect(await client.send('BLPOP', ...createNames('k', 800), 0.01)).toBe('*-1\r\n');
  for (const command of ['CLIENT SETNAME', 'CLIENT SETINFO LIB-NAME', 'HELLO 2 SETNAME']) {
    expect(await client.send(...command.split(' '), 'x'.repeat(4097))).toMatch(/^-ERR .*\b4096\b/);
  }
});

test('above --max-memory-mb, the client with the largest buffers is closed', async () => {
  const router = await startSmallRouter();
  const [small, large] = [await router.connect(), await router.connect()];
  await Promise.all([small.call('MULTI'), small.call('SET', 'small', 'x'.repeat(3_000_000))]);
  await large.call('MULTI');
  large.send('SET', 'large', 'x'.repeat(6_000_000)).catch(() => {});

  await expect.poll(() => router.command.stderr).toContain('--max-memory-mb');
  await large.closed;
  expect(await small.call('EXEC')).toEqual(['OK']);
});

test('the number of unused identities, and of identities for one subscriber, is limited', async () => {
  const client = await (await startRouter(server)).connect();
  await client.call('HELLO', 3);
  for (const password of createNames('p', 200))
    await Promise.all([client.call('AUTH', 'default', password), client.call('PING')]);
  await expect.poll(() => readInfoNumber(server.client, 'connected_clients')).toBeLessThan(140);

  const replies: string[] = [];
  for (const name of createNames('s', 17)) {
    await client.call('AUTH', 'default', name);
    replies.push(await client.send('SUBSCRIBE', name));
  }
  expect(replies.filter((reply) => reply.startsWith('-'))).toEqual([expect.stringMatching(/^-ERR .*\b16\b/)]);
});

test("an unread message of the SDK keeps no slab of Node's buffer pool alive", async () => {
  const client = openClient(server.url).with({ buffers: true });
  const [unread, marker] = [await client.subscribe('news'), await client.subscribe('news')];
  await waitUntil(() => client.publish('news', 'rain'));
  await marker.next();

  const { message } = (await unread.next()).value;
  expect([String(message), message.buffer.byteLength]).toEqual(['rain', 'newsrain'.length]);
});
