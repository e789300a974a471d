/** Pub/sub and tracking through the router, where a cluster could differ from one server. */

import { expect, test } from 'vitest';
import { openClient } from '../../client/support.ts';
import { killPrimary } from '../../support/cluster.ts';
import { startCluster, type TestClient, waitUntil } from '../../support/index.ts';
import { startRouter } from '../../support/router.ts';
import { startRoutedNode } from '../support.ts';

test('NUMSUB and PUBLISH count the subscribers of every router across failovers', { timeout: 120_000 }, async () => {
  const cluster = await startCluster({ shards: 2, replicas: 1 });
  const routers = await Promise.all(cluster.primaries.map((seed) => startRouter(seed)));
  const subscribers: TestClient[] = [];
  const publishers = await Promise.all(routers.map((router) => router.connect()));
  const addSubscriber = async (index: number) => {
    const subscriber = await routers[index].connect();
    await subscriber.call('SUBSCRIBE', 'news');
    subscribers.push(subscriber);
  };
  let messageCount = 0;
  const expectCounts = async () => {
    for (const publisher of publishers) {
      const message = String(messageCount++);
      expect(await publisher.call('PUBSUB', 'NUMSUB', 'news')).toEqual(['news', subscribers.length]);
      expect(await publisher.call('PUBLISH', 'news', message)).toBe(subscribers.length);
      for (const subscriber of subscribers)
        expect(await subscriber.nextDecoded()).toEqual(['message', 'news', message]);
    }
  };
  const replica = await cluster.replicas[0].connect();
  await addSubscriber(0);
  await addSubscriber(1);
  await expectCounts();

  await waitUntil(async () => {
    await replica.send('CLUSTER', 'FAILOVER');
    return (await replica.call<string[]>('ROLE'))[0] === 'master';
  });
  await publishers[0].call('SET', 'b', 1);
  await expectCounts();
  await addSubscriber(0);
  // After the PubSubRoute has switched, only the clients that subscribed before the failover remain at the old primary.
  const oldPrimary = await cluster.primaries[0].connect();
  await waitUntil(async () => {
    await expectCounts();
    return (await oldPrimary.call<[string, number]>('PUBSUB', 'NUMSUB', 'news'))[1] === 2;
  });

  await killPrimary(cluster.replicas[0]);
  await publishers[1].call('GET', 'b');
  await expectCounts();
});

test.each(['the router', 'the SDK'])('through %s, a message follows the write before it', async (name) => {
  const cluster = await startCluster({ shards: 2 });
  const [first, second] = await Promise.all(cluster.primaries.map((node) => node.connect()));
  const subscriber = await cluster.primaries[0].connect();
  await subscriber.call('SUBSCRIBE', 'news');
  await subscriber.call('SSUBSCRIBE', 'b');
  const sdk = openClient(cluster.url);
  const router = await (await startRouter(cluster.primaries[0])).connect();
  const call = (command: string, ...args: string[]) =>
    name === 'the SDK' ? sdk.call(command, ...args) : router.call(command, ...args);
  await call('MSET', 'a', 'old', 'b', 'old');

  // Key a is on the second shard; key b and both channels are on the first.
  await second.call('CLIENT', 'PAUSE', 60_000, 'WRITE');
  const write = call('SET', 'a', 'new');
  const marker = call('SET', 'b', 'new');
  const publishes = [call('PUBLISH', 'news', 'written'), call('SPUBLISH', 'b', 'written')];
  await waitUntil(async () => (await first.call('GET', 'b')) === 'new');
  await first.call('PUBLISH', 'news', 'paused');
  expect(await subscriber.nextDecoded()).toEqual(['message', 'news', 'paused']);
  await second.call('CLIENT', 'UNPAUSE');

  expect(await Promise.all([write, marker, ...publishes])).toEqual(['OK', 'OK', 1, 1]);
  expect(await subscriber.nextDecoded()).toEqual(['message', 'news', 'written']);
});

test('a tracking client is notified that its REDIRECT client has disconnected', async () => {
  const router = await startRouter((await startCluster({ shards: 1 })).nodes[0]);
  const [client, receiver, writer] = await Promise.all([0, 1, 2].map(() => router.connect()));
  const receiverId = await receiver.call<number>('CLIENT', 'ID');
  await client.send('HELLO', 3);
  await client.call('CLIENT', 'TRACKING', 'ON', 'REDIRECT', receiverId);
  await client.call('GET', 'key');
  await receiver.call('QUIT');
  await waitUntil(async () => !(await writer.call<string>('CLIENT', 'LIST')).includes(`id=${receiverId} `));

  await writer.call('SET', 'key', 1);

  expect(await client.next()).toBe(`>2\r\n$21\r\ntracking-redir-broken\r\n:${receiverId}\r\n`);
  expect(await client.send('CLIENT', 'TRACKINGINFO')).toContain('broken_redirect');
});

test('a subscription is created as the current user, and earlier ones continue', async () => {
  const { node, client } = await startRoutedNode();
  await node.call('ACL', 'SETUSER', 'ann', 'on', '>pw', '&open', '+@all');
  await client.call('HELLO', 3);
  await client.send('SUBSCRIBE', 'first');
  await client.call('AUTH', 'ann', 'pw');

  expect(await client.send('SUBSCRIBE', 'secret')).toMatch(/^-NOPERM/);
  await client.call('AUTH', 'default', 'any');
  expect(await client.send('SUBSCRIBE', 'secret')).toBe('>3\r\n$9\r\nsubscribe\r\n$6\r\nsecret\r\n:2\r\n');
  await node.call('PUBLISH', 'first', 'x');
  expect(await client.next()).toBe('>3\r\n$7\r\nmessage\r\n$5\r\nfirst\r\n$1\r\nx\r\n');
  await client.send('UNSUBSCRIBE', 'first');
  expect(await node.call('PUBSUB', 'CHANNELS')).toEqual(['secret']);
});

test('a subscription ends when its user loses the permission, through the router and in the SDK', async () => {
  const { server, node, client } = await startRoutedNode();
  await node.call('ACL', 'SETUSER', 'ann', 'on', '>pw', '&news', '+@all');
  await client.call('AUTH', 'ann', 'pw');
  await client.send('SUBSCRIBE', 'news');
  const news = await openClient(server.url, { username: 'ann', password: 'pw' }).subscribe('news');

  await node.call('ACL', 'SETUSER', 'ann', 'resetchannels');

  await expect(client.next()).rejects.toThrow();
  await expect(news.next()).rejects.toMatchObject({ code: 'REPLY', replyCode: 'NOPERM' });
});
