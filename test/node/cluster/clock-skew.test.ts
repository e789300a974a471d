/** A failover to a node whose wall clock is ahead expires nothing early. */
import { expect, test, vi } from 'vitest';
import { ShardClock } from '../../../node/keyspace/shard-clock.ts';
import { startCluster, type TestServer } from '../../support/index.ts';
import { callNode, readClusterInfo, waitForClusterField, waitForHealthyShard } from '../../support/shard.ts';

async function restartWithClockAhead(server: TestServer): Promise<void> {
  vi.stubEnv('NODE_OPTIONS', '--import=data:text/javascript,((now)=>{Date.now=()=>now()+40000})(Date.now)');
  await server.restart().finally(() => vi.unstubAllEnvs());
}

test('a lock survives the promotion, and a restart, of a replica whose clock is 40 s ahead', async () => {
  const { nodes } = await startCluster({ shards: 1, replicas: 2 });
  const [primary, replica] = nodes;
  await restartWithClockAhead(replica);
  await waitForHealthyShard(nodes);
  await callNode(primary, 'SET', 'lock', 'held', 'PX', 38_000);

  await callNode(replica, 'CLUSTER', 'FAILOVER');
  await waitForClusterField(replica, 'shard_state', 'serving');

  expect(await callNode(replica, 'SET', 'lock', 'stolen', 'NX')).toBeNull();
  const [seconds] = await callNode<string[]>(replica, 'TIME');
  expect(Number(seconds)).toBeLessThanOrEqual(Date.now() / 1000 + 1);

  for (const node of nodes) await callNode(node, 'CONFIG', 'SET', 'cluster-replica-no-failover', 'yes');
  await restartWithClockAhead(replica);
  await waitForClusterField(replica, 'shard_state', 'serving');
  expect(await callNode(replica, 'GET', 'lock')).toBe('held');

  await callNode(replica, 'CONFIG', 'SET', 'cluster-max-clock-skew', 0);
  expect((await readClusterInfo(replica)).cluster_clock_lag_ms).toBe('0');
  expect(await callNode(replica, 'GET', 'lock')).toBeNull();
});

test('a lagging clock gains a thousandth of the time that passes, and follows a correction of the host without a jump', () => {
  const host = {
    wallMs: 100_000,
    monotonicMs: 0,
    readWallMs: () => host.wallMs,
    readMonotonicMs: () => host.monotonicMs,
  };
  const clock = new ShardClock(host);
  clock.setLag(40_000);
  expect(clock.readMs()).toBe(60_000);

  Object.assign(host, { wallMs: 110_500, monotonicMs: 10_500 });
  expect(clock.readMs()).toBe(70_510);

  host.wallMs = 70_500;
  expect([clock.readMs(), clock.lagMs]).toEqual([70_500, 0]);
});
