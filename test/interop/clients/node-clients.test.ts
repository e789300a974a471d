/** The three main clients on npm, unmodified, against a node and a cluster. */
import { Batch, ClusterBatch, GlideClient, GlideClusterClient } from '@valkey/valkey-glide';
import { Cluster, Redis } from 'ioredis';
import { createClient, createCluster } from 'redis';
import { describe, expect, onTestFinished, test } from 'vitest';
import { useCluster, useServer, waitUntil } from '../../support/index.ts';

const server = useServer();
const cluster = useCluster();
const BYTES = Buffer.from([0, 13, 10, 255]);
/** Returns enough keys to reach every shard. */
const listKeys = (client: string) => Array.from({ length: 30 }, (_, i) => `${client}:${i}`);

describe.each(['a node', 'a cluster'])('against %s', (target) => {
  const isCluster = target === 'a cluster';
  const getAddress = () => {
    const { host, port } = isCluster ? cluster.nodes[0] : server;
    return { host, port };
  };

  test('ioredis', async () => {
    const connect = () => {
      const client = isCluster ? new Cluster([getAddress()]) : new Redis(getAddress());
      onTestFinished(() => client.disconnect());
      return client;
    };
    const [client, other] = [connect(), connect()];
    const keys = listKeys('ioredis');
    await Promise.all(keys.map((key) => client.set(key, key, 'EX', 100)));
    expect(await Promise.all(keys.map((key) => client.get(key)))).toEqual(keys);
    await client.set('bytes', BYTES);
    expect(await client.getBuffer('bytes')).toEqual(BYTES);
    expect(await client.multi().hset('{io}h', { a: 1 }).hgetall('{io}h').incr('{io}n').exec()).toEqual([
      [null, 1],
      [null, { a: '1' }],
      [null, 1],
    ]);
    await expect(client.lpop('{io}h')).rejects.toThrow('WRONGTYPE');

    const popped = other.blpop('{io}jobs', 0);
    await client.rpush('{io}jobs', 'job');
    expect(await popped).toEqual(['{io}jobs', 'job']);

    const received = new Promise((resolve) => other.on('message', (_channel, message) => resolve(message)));
    await other.subscribe('io-news');
    await client.publish('io-news', 'hello');
    expect(await received).toBe('hello');
  });

  test('node-redis, with its client-side cache', async () => {
    const connect = async () => {
      const options = { RESP: 3, clientSideCache: { ttl: 0, maxEntries: 100 } } as const;
      const client = isCluster
        ? createCluster({ ...options, rootNodes: [{ socket: getAddress() }] })
        : createClient({ ...options, socket: getAddress() });
      await client.connect();
      onTestFinished(() => client.destroy());
      return client;
    };
    const [client, other] = [await connect(), await connect()];
    const keys = listKeys('node-redis');
    await Promise.all(keys.map((key) => client.set(key, key)));
    expect(await Promise.all(keys.map((key) => client.get(key)))).toEqual(keys);
    await client.zAdd('scores', [{ value: 'a', score: 1.5 }]);
    expect(await client.zRangeWithScores('scores', 0, -1)).toEqual([{ value: 'a', score: 1.5 }]);
    expect(await client.multi().incr('{nr}n').incr('{nr}n').exec()).toEqual([1, 2]);

    expect(await client.get(keys[0])).toBe(keys[0]);
    expect(client.clientSideCache?.stats().hitCount).toBe(1);
    await other.set(keys[0], 'changed');
    await waitUntil(async () => (await client.get(keys[0])) === 'changed');

    const messages: string[] = [];
    await other.sSubscribe('nr-news', (message) => void messages.push(message));
    await client.sPublish('nr-news', 'hello');
    await waitUntil(() => messages.length > 0);
    expect(messages).toEqual(['hello']);
  });

  test('Valkey GLIDE', async () => {
    const options = {
      addresses: [getAddress()],
      requestTimeout: 10_000,
      advancedConfiguration: { connectionTimeout: 10_000 },
    };
    const client = await (isCluster ? GlideClusterClient.createClient(options) : GlideClient.createClient(options));
    onTestFinished(() => client.close());
    const keys = listKeys('glide');
    await client.mset(Object.fromEntries(keys.map((key) => [key, key])));
    expect(await client.mget(keys)).toEqual(keys);
    await client.sadd('tags', ['a', 'b']);
    expect(await client.smembers('tags')).toEqual(new Set(['a', 'b']));
    await client.xadd('events', [['kind', 'click']], { id: '1-1' });
    expect(await client.xread({ events: '0' })).toEqual([{ key: 'events', value: { '1-1': [['kind', 'click']] } }]);
    const replies =
      client instanceof GlideClusterClient
        ? client.exec(new ClusterBatch(true).incr('{g}n').get('{g}n'), true)
        : client.exec(new Batch(true).incr('{g}n').get('{g}n'), true);
    expect(await replies).toEqual([1, '1']);
    expect(await client.del(keys)).toBe(30);
  });
});
