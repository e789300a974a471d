/** Replies that reveal a write without looking up its key also wait for its commit. */
import { once } from 'node:events';
import { type AddressInfo, createConnection, createServer } from 'node:net';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { Client } from '../../../node/execution/client.ts';
import { Args } from '../../../node/protocol/args.ts';
import { Buf } from '../../../node/protocol/bytes.ts';
import { openNode } from '../../support/in-process-node.ts';
import { suiteScope } from '../../support/scope.ts';

const LIBRARY = "#!lua name=lib\nredis.register_function('one', function() return 1 end)";
const LOAD = ['FUNCTION', 'LOAD', LIBRARY];

const server = await openNode([], { scope: suiteScope() });
/** An ack source that acknowledges nothing during a test. */
const disk = { safeOffset: 0 };
server.keyspace.log.keepBacklog();

beforeEach(() => {
  connect().send('FUNCTION', 'FLUSH');
  disk.safeOffset = server.keyspace.log.head;
  server.commitTracker.addAckSource(disk);
});

function connect() {
  const client = new Client(server.keyspace, server.stats);
  client.setUser(server.access.initialUser);
  const send = (...argv: string[]): void => {
    client.call.args = Args.from(argv);
    server.executor.dispatch(client, server.commands.find(client.call.args));
  };
  return { client, send, isDeferred: () => !server.commitTracker.canSend(client.requiredOffset, false) };
}

test.each([
  { argv: LOAD, isDeferred: true },
  { argv: ['FUNCTION', 'LIST'], isDeferred: true },
  { argv: ['FUNCTION', 'DUMP'], isDeferred: true },
  { argv: ['FUNCTION', 'DELETE', 'other'], isDeferred: true },
  { argv: ['FCALL', 'one', '0'], isDeferred: true },
  { argv: ['PING'], isDeferred: false },
])('after an uncommitted FUNCTION LOAD, $argv.0 $argv.1 is deferred: $isDeferred', ({ argv, isDeferred }) => {
  connect().send(...LOAD);
  const reader = connect();
  reader.send(...argv);
  expect(reader.isDeferred()).toBe(isDeferred);
});

test('an EXEC that an uncommitted write has aborted waits for the commit', () => {
  const watcher = connect();
  watcher.send('WATCH', 'k');
  connect().send('SET', 'k', '1');
  watcher.send('MULTI');
  expect(watcher.isDeferred()).toBe(false);
  watcher.send('EXEC');
  expect(watcher.isDeferred()).toBe(true);
});

test('a woken client that must wait for a snapshot stays blocked until it is served', async () => {
  const [mover, pusher] = [connect(), connect()];
  pusher.send('RPUSH', 'large', ...Array.from({ length: 300 }, () => 'x'.repeat(1000)));
  mover.send('BLMOVE', 'jobs', 'large', 'LEFT', 'LEFT', '0');
  server.keyspace.snapshots.once('start', () => pusher.send('RPUSH', 'jobs', 'job'));
  const sink = { save() {}, *saveLarge() {}, isFull: false, async waitForDrain() {} };
  const { reply } = mover.client;
  await server.keyspace.snapshots.take(() => sink);
  expect(mover.client.suspension === undefined).toBe(reply.size > 0);
  await expect.poll(() => reply.buf.getText(0, reply.size)).toBe('$3\r\njob\r\n');
});

test('a demoted primary closes a subscriber whose message follows a write that no replica has', async () => {
  const { connections, replication } = server;
  const listener = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => void listener.close());
  await once(listener, 'listening');
  const socket = createConnection((listener.address() as AddressInfo).port, '127.0.0.1');
  await once(socket, 'connect');
  const request = Buf.of('SUBSCRIBE news\r\n');
  connections.accept(socket)?.(request, request.size);
  replication.setRequiredReplicas([{ nodeId: 'replica', incarnation: 'copy' }]);
  const writer = connect();
  writer.send('SET', 'k', '2');
  writer.send('PUBLISH', 'news', 'written');
  expect([writer.client.reply.buf.getText(0, 9), socket.destroyed]).toEqual(['+OK\r\n:1\r\n', false]);
  onTestFinished(() => replication.promote());
  replication.follow(undefined);
  expect(socket.destroyed).toBe(true);
});
