/** A blocking pop whose client disconnects while the reply waits for the commit is undone. */

import { beforeEach, expect, test } from 'vitest';
import { expectErrorCode, openClient } from '../../client/support.ts';
import { waitUntilBlocked } from '../../router/support.ts';
import { readInfoNumber, type TestClient, useCluster, waitUntil } from '../../support/index.ts';
import { startRouter } from '../../support/router.ts';

// With both replicas frozen the primary lacks the votes to drop them, so nothing commits.
const cluster = useCluster({ shards: 1, replicas: 2, args: ['--cluster-node-timeout', '60000'] });
let node: TestClient;
let observer: TestClient;

const signalReplicas = (signal: NodeJS.Signals) => Promise.all(cluster.replicas.map((replica) => replica.kill(signal)));

function waitUntilRun(commandName: string): Promise<unknown> {
  const hasRun = async () =>
    (await observer.call<string>('INFO', 'commandstats')).includes(`cmdstat_${commandName}:calls=1`);
  return waitUntil(hasRun, { description: commandName });
}

beforeEach(async () => {
  [node, observer] = [await cluster.primaries[0].connect(), await cluster.primaries[0].connect()];
  await node.call('FLUSHALL');
  await node.call('CONFIG', 'RESETSTAT');
  return () => signalReplicas('SIGCONT');
});

test.each([
  ['blpop b 0', 'RPUSH b x y', 'LRANGE b 0 -1', ['x', 'y']],
  ['brpop b 0', 'RPUSH b x y', 'LRANGE b 0 -1', ['x', 'y']],
  ['blmpop 0 1 b RIGHT COUNT 2', 'RPUSH b x y z', 'LRANGE b 0 -1', ['x', 'y', 'z']],
  ['bzpopmin b 0', 'ZADD b -inf x', 'ZRANGE b 0 -1 WITHSCORES', ['x', '-inf']],
  ['bzmpop 0 1 b MAX COUNT 2', 'ZADD b 0.1 x 2 y', 'ZRANGE b 0 -1 WITHSCORES', ['x', '0.1', 'y', '2']],
])('%s restores its elements when the blocked client disconnects', async (pop, push, read, expected) => {
  const client = await cluster.primaries[0].connect();
  await client.call('HELLO', 3);
  client.write(`${pop}\r\n`);
  await waitUntilBlocked(observer);
  await signalReplicas('SIGSTOP');
  const pushed = node.call(...push.split(' '));
  await waitUntilBlocked(observer, 0);

  await client.close();
  await observer.call('PING');
  await signalReplicas('SIGCONT');

  await pushed;
  expect(await node.call(...read.split(' '))).toEqual(expected);
  const replica = await cluster.replicas[0].connect();
  await replica.call('READONLY');
  await expect.poll(() => replica.call(...read.split(' '))).toEqual(expected);
});

test('pipelined pops that did not block are undone in order, with the expiry time, for a user who may not push', async () => {
  await node.call('RPUSH', 'b', 'x', 'y');
  await node.call('PEXPIREAT', 'b', 9_000_000_000_000);
  await node.call('ACL', 'SETUSER', 'consumer', 'on', 'nopass', '~*', '+blpop', '+brpop');
  const client = await cluster.primaries[0].connect();
  await client.call('AUTH', 'consumer', 'any');
  await signalReplicas('SIGSTOP');
  client.write('BLPOP b 0\r\nBRPOP b 0\r\n');
  await waitUntilRun('brpop');

  await client.close();
  await observer.call('PING');
  await signalReplicas('SIGCONT');

  await expect.poll(() => node.call('LRANGE', 'b', 0, -1)).toEqual(['x', 'y']);
  expect(await node.call('PEXPIRETIME', 'b')).toBe(9_000_000_000_000);
});

test('a client that half-closed gets the element of a pop that did not block', async () => {
  await node.call('RPUSH', 'b', 'x');
  const client = await cluster.primaries[0].connect();
  await signalReplicas('SIGSTOP');
  client.socket.end('BLPOP b 0\r\n');
  await waitUntilRun('blpop');
  await signalReplicas('SIGCONT');

  expect(await client.nextDecoded()).toEqual(['b', 'x']);
  await client.closed;
  expect(await node.call('EXISTS', 'b')).toBe(0);
});

test('the element goes to the next blocked client', async () => {
  const [first, second] = [await cluster.primaries[0].connect(), await cluster.primaries[0].connect()];
  first.write('BLPOP b 0\r\n');
  await waitUntilBlocked(observer);
  const popped = second.call('BLPOP', 'b', 0);
  await waitUntilBlocked(observer, 2);
  await signalReplicas('SIGSTOP');
  node.write('RPUSH b x\r\n');
  await waitUntilBlocked(observer);

  first.socket.resetAndDestroy();
  await waitUntilBlocked(observer, 0);
  await signalReplicas('SIGCONT');

  expect(await popped).toEqual(['b', 'x']);
  expect(await readInfoNumber(observer, 'total_error_replies')).toBe(0);
});

test.each(['cluster', 'router'])('a pop that the SDK aborts before the commit is undone, in a %s', async (kind) => {
  const url = kind === 'router' ? `redis://127.0.0.1:${(await startRouter(cluster.nodes[0])).port}` : cluster.url;
  const client = openClient(url);
  await client.rpush('b', 'x');
  await signalReplicas('SIGSTOP');
  const controller = new AbortController();
  const aborted = expectErrorCode(client.with({ signal: controller.signal }).blpop('b', 0), 'ABORTED');
  await waitUntilRun('blpop');

  controller.abort();
  await aborted;
  await client.close();
  await signalReplicas('SIGCONT');

  await expect.poll(() => node.call('LRANGE', 'b', 0, -1)).toEqual(['x']);
});
