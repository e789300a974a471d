/** How a cluster treats a node that is in a long command, with real nodes in virtual time. */
import { expect, test } from 'vitest';
import { MAX_BUSY_MS } from '../../node/cluster/protocol/failure-detector.ts';
import type { Command } from './cluster/connection.ts';
import type { Machine } from './cluster/machine.ts';
import { LIST_KEY, runScenario, type Scenario } from './cluster/scenario.ts';

const LAYOUT = { nodeCount: 3, shardCount: 2 };

/** Resolves to the reply, however long that takes. */
async function sendLongCommand({ cluster }: Scenario, machine: Machine, ...command: Command) {
  return (await cluster.connect(machine.address).sendBatch([command], 10 * MAX_BUSY_MS))?.[0];
}

test.each([
  [2, 1],
  [3, 1],
  [6, 3],
  [9, 3],
])('a write that takes 10 s on each copy changes no record, with %i nodes in %i shards', (nodeCount, shardCount) =>
  runScenario({ nodeCount, shardCount }, async (scenario) => {
    const { cluster, primary, record } = scenario;
    const startMs = cluster.scheduler.nowMs;

    expect(await sendLongCommand(scenario, primary, 'SLOW-WRITE', 10_000)).toBe('OK');
    expect(await sendLongCommand(scenario, primary, 'RPUSH', LIST_KEY, 'second')).toBe(2);

    expect(cluster.scheduler.nowMs - startMs).toBeGreaterThan(20_000);
    await scenario.sleep(1000);
    expect(scenario.record).toBe(record);
  }),
);

test.each([1, 2, 3])(
  'a primary that is partitioned in a long command is replaced as soon as an idle one, seed %i',
  (seed) =>
    runScenario({ ...LAYOUT, seed }, async (scenario) => {
      const { cluster, primary, replicas } = scenario;
      void sendLongCommand(scenario, primary, 'SLOW-READ', 20_000);
      await scenario.sleep(5000);

      cluster.setPartition((source) => source === primary);

      expect(await scenario.waitUntilServing(replicas[0], 2600)).toBe(true);
    }),
);

test('a primary that receives nothing is replaced although it is often busy', () =>
  runScenario(LAYOUT, async (scenario) => {
    const { cluster, primary, replicas } = scenario;
    cluster.setPartition((_, destination) => destination === primary);

    for (let count = 0; count < 8; count++) {
      await Promise.all([sendLongCommand(scenario, primary, 'SLOW-READ', 150), scenario.sleep(500)]);
    }

    expect(await scenario.readStatus(replicas[0])).toMatchObject({ state: 'serving' });
  }));

test('a primary whose command never ends is replaced after MAX_BUSY_MS', () =>
  runScenario(LAYOUT, async (scenario) => {
    const { primary, replicas, record } = scenario;
    void sendLongCommand(scenario, primary, 'SLOW-READ', 2 * MAX_BUSY_MS);

    await scenario.sleep(MAX_BUSY_MS);

    expect(scenario.record).toBe(record);
    expect(await scenario.waitUntilServing(replicas[0], 3100)).toBe(true);
  }));

test('a replica that is partitioned while it applies a long write is dropped after about a second', () =>
  runScenario(LAYOUT, async (scenario) => {
    const { cluster, primary, replicas, record } = scenario;
    void sendLongCommand(scenario, primary, 'SLOW-WRITE', 8000);
    await scenario.sleep(8000 + 5000);
    expect(scenario.record).toBe(record);

    cluster.setPartition((source) => source === replicas[0]);

    expect(await scenario.waitUntil(() => scenario.record.inSync.length === 1, 1300)).toBe(true);
  }));

test('a replica that is busy with a read is dropped after about a second', () =>
  runScenario(LAYOUT, async (scenario) => {
    void sendLongCommand(scenario, scenario.replicas[0], 'SLOW-READ', 20_000);
    await scenario.sleep(10);

    void sendLongCommand(scenario, scenario.primary, 'RPUSH', LIST_KEY, 'second');

    expect(await scenario.waitUntil(() => scenario.record.inSync.length === 1, 1300)).toBe(true);
  }));

test('a primary does not step down while its voters are busy with reads', () =>
  runScenario({ nodeCount: 3, shardCount: 1 }, async (scenario) => {
    for (const replica of scenario.replicas) void sendLongCommand(scenario, replica, 'SLOW-READ', 8000);

    const hasSteppedDown = async () => (await scenario.readStatus(scenario.primary)).state !== 'serving';

    expect(await scenario.waitUntil(hasSteppedDown, 10_000)).toBe(false);
  }));

test.each(['primary', 'replica'])('a %s whose disk takes 5 s for one large write keeps its role', (role) =>
  runScenario(LAYOUT, async (scenario) => {
    const { cluster, primary, replicas, record } = scenario;
    const machine = role === 'primary' ? primary : replicas[0];
    // Each part of the write then takes a sync of its own, of 100 ms on average.
    machine.disk.maxWriteBytes = 1000;
    machine.maxSyncLatencyMs = 200;
    const startMs = cluster.scheduler.nowMs;

    expect(await sendLongCommand(scenario, primary, 'RPUSH', LIST_KEY, 'x'.repeat(60_000))).toBe(2);

    expect(cluster.scheduler.nowMs - startMs).toBeGreaterThan(5000);
    await scenario.sleep(1000);
    expect(scenario.record).toBe(record);
  }),
);
