/** The SDK's behavior in a Slotkeep or Valkey cluster with replicas. */

import { expect, test } from 'vitest';
import { defineScript } from '../../client/index.ts';
import { type ClusterOptions, killPrimary } from '../support/cluster.ts';
import { startCluster, waitUntil } from '../support/index.ts';
import { openClient } from './support.ts';

export function describeFailover(options: ClusterOptions): void {
  test('replicas serve reads with readFromReplicas, and a failover only delays commands', async () => {
    const cluster = await startCluster({ shards: 3, replicas: 1, ...options });
    const client = openClient(cluster.url);
    // The key b is in the first shard, whose primary is also the only seed.
    const [primary, replica] = [cluster.primaries[0], await cluster.replicas[0].connect()];
    const hasServedGet = async () => (await replica.call<string>('INFO', 'commandstats')).includes('cmdstat_get:');
    const add = defineScript<number>("return redis.call('INCR', KEYS[1])");
    expect(await client.run(add, ['b'])).toBe(1);
    expect(await client.get('b')).toBe('1');
    expect(await hasServedGet()).toBe(false);
    await waitUntil(async () => (await client.with({ readFromReplicas: true }).get('b')) === '1' && hasServedGet());

    const subscription = await client.ssubscribe('b');
    const popped = client.xread({ key: '{b}stream', id: '0' }, { block: 0 });
    await killPrimary(primary);
    expect(await client.get('b')).toBe('1');
    expect(await client.run(add, ['b'])).toBe(2);
    await client.xadd('{b}stream', { f: 'v' });
    expect(await popped).toMatchObject([{ entries: [{ fields: { f: 'v' } }] }]);
    await waitUntil(() => client.spublish('b', 'again'));
    expect((await subscription.next()).value).toEqual({ channel: 'b', message: 'again' });
  });
}
