/** Channels, patterns, shard channels and keyspace notifications. */
import { describe, expect, test } from 'vitest';
import { startCluster, startServer, type TestClient, type TestServer, useServer } from '../../support/index.ts';

const server = useServer();

async function connectSubscriber(target: TestServer, command: string, name: string): Promise<TestClient> {
  const client = await target.connect();
  await client.call(command, name);
  return client;
}

test('a message reaches the subscribers of its channel and of each matching pattern', async () => {
  const direct = await connectSubscriber(server, 'SUBSCRIBE', 'news.\xff');
  const matching = await connectSubscriber(server, 'PSUBSCRIBE', 'news.*');
  await connectSubscriber(server, 'PSUBSCRIBE', 'sport.*');
  await connectSubscriber(server, 'SSUBSCRIBE', 'news.\xff');
  expect(await server.client.send('PUBLISH', 'news.\xff', 'a\r\n')).toBe(':2\r\n');
  expect(await direct.next()).toBe('*3\r\n$7\r\nmessage\r\n$6\r\nnews.\xff\r\n$3\r\na\r\n\r\n');
  expect(await matching.nextDecoded()).toEqual(['pmessage', 'news.*', 'news.\xff', 'a\r\n']);
  expect(await server.client.call('PUBSUB', 'CHANNELS', 'n*')).toEqual(['news.\xff']);
  expect(await server.client.call('PUBSUB', 'SHARDNUMSUB', 'news.\xff', 'x')).toEqual(['news.\xff', 1, 'x', 0]);
  expect(await server.client.call('PUBSUB', 'NUMPAT')).toBe(2);

  await matching.close();
  await expect.poll(() => server.client.call('PUBSUB', 'NUMPAT')).toBe(1);
});

test('in RESP2 a subscriber may only subscribe and ping, until its last subscription ends', async () => {
  const client = await connectSubscriber(server, 'SUBSCRIBE', 'a');
  expect(await client.call('PSUBSCRIBE', 'b*')).toEqual(['psubscribe', 'b*', 2]);
  expect(await client.call('SSUBSCRIBE', 'c')).toEqual(['ssubscribe', 'c', 1]);
  expect(await client.call('PING')).toEqual(['pong', '']);
  expect(await client.call('UNSUBSCRIBE')).toEqual(['unsubscribe', 'a', 1]);
  expect(await client.call('UNSUBSCRIBE')).toEqual(['unsubscribe', null, 1]);
  expect(await client.call('PUNSUBSCRIBE', 'b*')).toEqual(['punsubscribe', 'b*', 0]);
  await expect(client.call('GET', 'k')).rejects.toThrow("ERR Can't execute 'get'");
  await client.call('SUNSUBSCRIBE');
  expect(await client.send('GET', 'k')).toBe('$-1\r\n');
});

test('in RESP3 a message to the publisher itself follows the complete reply to EXEC', async () => {
  const { client } = server;
  await client.call('HELLO', 3);
  expect(await client.send('SUBSCRIBE', 'me')).toBe('>3\r\n$9\r\nsubscribe\r\n$2\r\nme\r\n:1\r\n');
  for (const command of ['MULTI', 'PUBLISH me hi', 'PING']) await client.call(...command.split(' '));
  expect(await client.send('EXEC')).toBe('*2\r\n:1\r\n+PONG\r\n');
  expect(await client.next()).toBe('>3\r\n$7\r\nmessage\r\n$2\r\nme\r\n$2\r\nhi\r\n');
  expect(await client.send('RESET')).toBe('+RESET\r\n');
  expect(await client.send('PUBLISH', 'me', 'hi')).toBe(':0\r\n');
});

test('a subscriber that does not read is disconnected at its output buffer limit', async () => {
  const dedicatedServer = await startServer({ args: ['--client-output-buffer-limit', 'pubsub 1mb 0 0'] });
  (await connectSubscriber(dedicatedServer, 'SUBSCRIBE', 'c')).socket.pause();
  const publisher = await dedicatedServer.connect();
  let receivers = 1;
  for (let i = 0; i < 300 && receivers === 1; i++)
    receivers = await publisher.call('PUBLISH', 'c', 'x'.repeat(200_000));
  expect(receivers).toBe(0);
  expect(await publisher.call('INFO', 'stats')).toContain('client_output_buffer_limit_disconnections:1\r\n');
});

test('a subscriber that floods itself from a transaction is disconnected, and the transaction still completes', async () => {
  const dedicatedServer = await startServer({ args: ['--client-output-buffer-limit', 'pubsub 1mb 0 0'] });
  const client = await dedicatedServer.connect();
  for (const command of ['HELLO 3', 'SUBSCRIBE c', 'MULTI']) await client.call(...command.split(' '));
  for (let i = 0; i < 3; i++) await client.call('PUBLISH', 'c', 'x'.repeat(600_000));
  for (const command of ['SUBSCRIBE d', 'SET k 1']) await client.call(...command.split(' '));
  await expect(client.send('EXEC')).rejects.toThrow('closed');
  const other = await dedicatedServer.connect();
  expect(await other.send('GET', 'k')).toBe('$1\r\n1\r\n');
  expect(await other.send('PUBSUB', 'CHANNELS')).toBe('*0\r\n');
  expect(await other.call('INFO', 'commandstats')).toContain('cmdstat_publish:calls=3');
});

describe('keyspace notifications', () => {
  test('Ex publishes an active expiry, to a client that sent no handshake', async () => {
    await server.client.call('CONFIG', 'SET', 'notify-keyspace-events', 'Ex');
    const listener = await connectSubscriber(server, 'PSUBSCRIBE', '__keyevent@0__:expired');
    await server.client.call('SET', 'timer', 1, 'PX', 5);
    expect(await listener.next()).toBe(
      '*4\r\n$8\r\npmessage\r\n$22\r\n__keyevent@0__:expired\r\n$22\r\n__keyevent@0__:expired\r\n$5\r\ntimer\r\n',
    );
  });

  test.each([
    ['KA', ['__keyspace@3__:k set', '__keyspace@3__:k del']],
    ['KEg', ['__keyspace@3__:k del', '__keyevent@3__:del k']],
    ['E$nm', ['__keyevent@3__:keymiss k', '__keyevent@3__:new k', '__keyevent@3__:set k']],
    ['A', []],
  ])('%s publishes %j', async (letters, expected) => {
    await server.client.call('CONFIG', 'SET', 'notify-keyspace-events', letters);
    const listener = await connectSubscriber(server, 'PSUBSCRIBE', '*');
    for (const command of ['SELECT 3', 'GET k', 'SET k 1', 'DEL k', 'PUBLISH the end']) {
      await server.client.call(...command.split(' '));
    }
    for (const line of [...expected, 'the end']) {
      expect((await listener.nextDecoded<string[]>()).slice(2).join(' ')).toBe(line);
    }
  });
});

test('in a cluster PUBLISH reaches every node in order, and SPUBLISH the nodes of its shard', async () => {
  const { nodes, primaries, replicas } = await startCluster({ shards: 2, replicas: 1 });
  const listeners = await Promise.all(nodes.map((node) => connectSubscriber(node, 'SUBSCRIBE', 'all')));
  const publisher = await primaries[0].connect();
  const messages = Array.from({ length: 300 }, (_, i) => String(i).repeat(i % 100 === 0 ? 100_000 : 1));
  await Promise.all(messages.map((message) => publisher.call('PUBLISH', 'all', message)));
  for (const listener of listeners) {
    for (const message of messages) expect(await listener.nextDecoded()).toEqual(['message', 'all', message]);
  }

  // The slot of "b" is 3300, in the first shard.
  const onReplica = await connectSubscriber(replicas[0], 'SSUBSCRIBE', 'b');
  await expect(connectSubscriber(primaries[1], 'SSUBSCRIBE', 'b')).rejects.toThrow('MOVED 3300');
  expect(await publisher.send('SPUBLISH', 'b', 'hi')).toBe(':0\r\n');
  expect(await onReplica.nextDecoded()).toEqual(['smessage', 'b', 'hi']);

  const otherPrimaryId = await (await primaries[1].connect()).call<string>('CLUSTER', 'MYID');
  await (await replicas[0].connect()).call('CLUSTER', 'REPLICATE', otherPrimaryId);
  expect(await onReplica.nextDecoded()).toEqual(['sunsubscribe', 'b', 0]);
});
