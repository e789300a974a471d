/** Ordering and retries, against mock nodes whose replies the test writes at exact points. */

import type { Socket } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { Backend } from '../../../router/core/backend.ts';
import { Router } from '../../../router/core/router.ts';
import { waitUntil } from '../../support/index.ts';
import { startMockServer } from '../support.ts';

const host = '127.0.0.1';
const FIRST_KEY = { begin_search: { spec: { index: 1 } }, find_keys: { spec: { lastkey: 0, keystep: 1, limit: 0 } } };
const COMMANDS = [
  ['get', 2, ['readonly'], 1, 1, 1, [], [], [FIRST_KEY], []],
  ['set', 3, ['write'], 1, 1, 1, [], [], [FIRST_KEY], []],
  ['eval', -3, [], 3, 3, 1, [], [], [{ ...FIRST_KEY, begin_search: { spec: { index: 3 } } }], []],
];

/**
 * Starts two mock nodes. They report a cluster in which `owner` has every slot, and leave other replies to the test.
 */
async function startMockCluster(maxRoutedReplyBytes?: number) {
  const cluster: { owner?: number } = {};
  const startMockNode = async () => {
    const node = { received: [] as string[], socket: undefined as Socket | undefined };
    const port = await startMockServer((args, socket) => {
      const nodes = [
        { endpoint: host, ...(cluster.owner && { port: cluster.owner }), role: 'master', health: 'online' },
      ];
      const replies = { HELLO: { mode: 'cluster' }, COMMAND: COMMANDS, CLUSTER: [{ slots: [0, 16383], nodes }] };
      const reply = replies[args[0] as keyof typeof replies];
      if (reply === undefined) Object.assign(node, { socket }).received.push(args.join(' '));
      return reply;
    });
    const expectReceived = async (...commands: string[]) => {
      await waitUntil(() => node.received.length >= commands.length);
      expect(node.received.splice(0)).toEqual(commands);
    };
    return Object.assign(node, { port, expectReceived });
  };
  const [first, second] = await Promise.all([startMockNode(), startMockNode()]);
  cluster.owner = first.port;
  const backend = await Backend.discover({ seeds: [{ host, port: first.port }], maxRoutedReplyBytes });
  const router = new Router(backend);
  onTestFinished(() => {
    router.close();
    backend.close();
  });
  const call = (line: string) => router.call(line.split(' ')).catch((error) => error.code);
  return { cluster, backend, first, second, call };
}

test('a new command does not overtake older ones whose redirects are still in flight', async () => {
  const { cluster, backend, first, second, call } = await startMockCluster();
  const replies = [call('SET b 1'), call('SET b 2')];
  await first.expectReceived('SET b 1', 'SET b 2');
  cluster.owner = second.port;
  first.socket?.write(`-MOVED 3300 ${host}:${second.port}\r\n`);
  await backend.refresh();
  replies.push(call('SET b 3'));
  await backend.refresh();
  first.socket?.write(`-MOVED 3300 ${host}:${second.port}\r\n`);

  await second.expectReceived('SET b 1', 'SET b 2', 'SET b 3');
  second.socket?.write(':1\r\n:2\r\n:3\r\n');
  expect(await Promise.all(replies)).toEqual([1, 2, 3]);
});

test.each([0, 70_000])('a command waits while its owner has no port, or a redirect names port %d', async (port) => {
  const { cluster, backend, first, second, call } = await startMockCluster();
  cluster.owner = undefined;
  await backend.refresh();
  const reply = call('SET b 1');
  await first.expectReceived('SET b 1');

  cluster.owner = second.port;
  await backend.refresh();
  first.socket?.write(`-MOVED 3300 :${port}\r\n`);

  await second.expectReceived('SET b 1');
  second.socket?.write(':1\r\n');
  expect(await reply).toBe(1);
});

test('ASK redirects one command, and does not change the slot map', async () => {
  const { first, second, call } = await startMockCluster();
  const reply = call('GET b');
  await first.expectReceived('GET b');
  first.socket?.write(`-ASK 3300 ${host}:${second.port}\r\n`);
  await second.expectReceived('ASKING', 'GET b');
  second.socket?.write('+OK\r\n:1\r\n');
  expect(await reply).toBe(1);
  void call('GET b');
  await first.expectReceived('GET b');
});

test.each(['CLUSTERDOWN', 'TRYAGAIN', 'LOADING'])(
  'after %s a command is retried, unless it was overtaken',
  async (code) => {
    const { first, call } = await startMockCluster();
    const replies = [call('SET b 1'), call('SET {b}other 1'), call('SET b 2')];
    await first.expectReceived('SET b 1', 'SET {b}other 1', 'SET b 2');
    first.socket?.write(`-${code} wait\r\n-${code} wait\r\n+OK\r\n`);
    await first.expectReceived('SET {b}other 1');
    first.socket?.write('+OK\r\n');
    expect(await Promise.all(replies)).toEqual(['OVERTAKEN', 'OK', 'OK']);
  },
);

test.each([
  ['a command whose oversized reply is discarded', 'SET b 2', `$1000000\r\n${'x'.repeat(1_000_000)}\r\n`],
  ['a script that fails', 'EVAL write_then_fail 1 b', '-ERR failed after its write\r\n'],
])('%s overtakes a rejected command on the same key', async (_, command, reply) => {
  const { first, call } = await startMockCluster(100_000);
  const replies = [call('SET b 1'), call(command)];
  await first.expectReceived('SET b 1', command);
  first.socket?.write(`-TRYAGAIN wait\r\n${reply}`);
  await replies[1];

  void call('GET b');
  await first.expectReceived('GET b');
  expect(await replies[0]).toBe('OVERTAKEN');
});

test('when a connection is lost, reads are retried and writes are not', async () => {
  const { first, call } = await startMockCluster();
  const replies = [call('SET b 1'), call('GET b')];
  await first.expectReceived('SET b 1', 'GET b');
  first.socket?.destroy();
  await first.expectReceived('GET b');
  first.socket?.write(':1\r\n');
  expect(await Promise.all(replies)).toEqual(['OUTCOME_UNKNOWN', 1]);
});
