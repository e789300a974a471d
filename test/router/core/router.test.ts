/** Scripts and blocking commands, which need more than a shared connection to one node. */

import { expect, test } from 'vitest';
import { openClient } from '../../client/support.ts';
import { readInfoNumber, startServer, waitUntil } from '../../support/index.ts';
import { startRouter } from '../../support/router.ts';
import { startRoutedNode, waitUntilBlocked } from '../support.ts';

test.each(['TRYAGAIN later', 'LOADING the cart', 'CLUSTERDOWN for upkeep'])(
  'a script that returns the error %s is not retried',
  async (text) => {
    const server = await startServer();
    const client = await (await startRouter(server, ['--max-pause-ms', '5000'])).connect();
    const script = "redis.call('INCR', KEYS[1]) return redis.error_reply(ARGV[1])";

    expect(await client.send('EVAL', script, 1, 'runs', text)).toBe(`-${text}\r\n`);
    expect(await client.call('GET', 'runs')).toBe('1');
  },
);

test('SCRIPT KILL does not wait behind the script, through the router or in the SDK', async () => {
  const { server, router, node, client } = await startRoutedNode('--busy-reply-threshold', '10');
  const waitUntilBusy = () => waitUntil(async () => (await node.send('PING')).startsWith('-BUSY'));
  const routedReply = client.send('EVAL', 'while true do end', 0);
  await waitUntilBusy();
  expect(await (await router.connect()).send('SCRIPT', 'KILL')).toBe('+OK\r\n');
  expect(await routedReply).toMatch(/^-ERR Script killed/);

  const sdk = openClient(server.url, { name: 'named' });
  const sdkReply = sdk.eval('while true do end').catch((error: Error) => error.message);
  await waitUntilBusy();
  expect(await sdk.call('SCRIPT', 'KILL')).toBe('OK');
  expect(await sdkReply).toMatch(/^ERR Script killed/);
});

test('the dedicated connections of a burst of blocked clients are closed once idle', async () => {
  const { router, node } = await startRoutedNode('--appendonly', 'no');
  const clients = await Promise.all(Array.from({ length: 40 }, () => router.connect()));
  const pops = clients.map((client) => client.call('BLPOP', 'jobs', 0));
  await waitUntilBlocked(node, 40);
  const connectedCount = await readInfoNumber(node, 'connected_clients');

  await node.call('RPUSH', 'jobs', ...clients.keys());
  await Promise.all(pops);

  await expect.poll(() => readInfoNumber(node, 'connected_clients')).toBe(connectedCount - 24);
});
