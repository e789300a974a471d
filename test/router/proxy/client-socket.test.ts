/** Flow control and size limits on a client's socket. */

import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { startServer } from '../../support/index.ts';
import { startRouter } from '../../support/router.ts';
import { startRoutedNode, waitUntilBlocked } from '../support.ts';

test('a client that sends faster than the nodes reply gets backpressure, and loses no command', async () => {
  const { node, client } = await startRoutedNode('--appendonly', 'no');
  const value = 'v'.repeat(100_000);
  await node.call('CLIENT', 'PAUSE', 60_000, 'WRITE');
  const replies = Array.from({ length: 1000 }, () => client.send('SET', 'a', value));
  await waitUntilBlocked(node);
  // Only elapsed time can show that nothing is read. A stalled machine makes this pass, never fail.
  await sleep(700);
  expect(client.socket.writableLength).toBeGreaterThan(0);

  await node.call('CLIENT', 'UNPAUSE');
  expect(new Set(await Promise.all(replies))).toEqual(new Set(['+OK\r\n']));
});

test('values of several megabytes keep their bytes and their order among small ones', async () => {
  const { client } = await startRoutedNode('--appendonly', 'no');
  const values = [3_000_000, 5, 70_000, 1_100_000, 0].map((size, i) => ''.padEnd(size, `value ${i}, `));
  const writes = values.map((value, i) => client.call('SET', i, value));
  const reads = [...values, ...values].map((_, i) => client.call<string>('GET', i % values.length));

  await Promise.all(writes);
  expect((await Promise.all(reads)).every((text, i) => text === values[i % values.length])).toBe(true);
});

test('a reply above --max-output-mb becomes an error, and the next reply is intact', async () => {
  const server = await startServer({ args: ['--appendonly', 'no'] });
  const client = await (await startRouter(server, ['--max-output-mb', '2'])).connect();
  await client.call('MSET', 'large', 'x'.repeat(900_000), 'small', 'y');

  expect(
    await Promise.all([client.send('MGET', 'large', 'small', 'large', 'large'), client.send('GET', 'small')]),
  ).toEqual([expect.stringMatching(/^-ERR .*--max-output-mb/), '$1\r\ny\r\n']);
});

test('an unauthenticated client that reads no replies is closed', async () => {
  const router = await startRouter(await startServer({ args: ['--requirepass', 'pw'] }), [], 'pw');
  const socket = connect(router).on('error', () => {});
  onTestFinished(() => void socket.destroy());

  // Within the input limit, and produces 17 MB of errors.
  socket.write('a\n'.repeat(500_000));

  await expect.poll(() => router.command.stderr).toContain('AUTH');
});
