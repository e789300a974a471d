/** Which copy becomes primary, with real nodes in virtual time. */
import { expect, test } from 'vitest';
import { selectStateFiles } from './cluster/fault-context.ts';
import { STATE_FILE } from './cluster/machine.ts';
import { LIST_KEY, runScenario, type Scenario } from './cluster/scenario.ts';

/** The first shard has one replica, and three voters. */
const LAYOUT = { nodeCount: 3, shardCount: 2 };

/** Resolves once the primary has dropped its replica and committed `second` without it. */
async function writeWithoutReplica(scenario: Scenario): Promise<void> {
  const { cluster, primary, replicas } = scenario;
  cluster.isolate(replicas[0]);
  expect(await cluster.send(primary, 'RPUSH', LIST_KEY, 'second')).toBe(2);
  await scenario.sleep(100);
  expect(scenario.record.inSync.map(({ nodeId }) => nodeId)).toEqual([primary.nodeId]);
}

test('the former primary returns as a replica, without the write that it never acknowledged', () =>
  runScenario(LAYOUT, async ({ cluster, primary, replicas, readStatus, readList, sleep, waitUntilHealthy }) => {
    cluster.isolate(primary);
    const reply = cluster.send(primary, 'RPUSH', LIST_KEY, 'unacknowledged');
    await sleep(3200);
    expect(await reply).toBeUndefined();
    expect(await readStatus(replicas[0])).toMatchObject({ state: 'serving' });
    expect(await readStatus(primary)).toEqual({ state: 'down', problem: 'no-voter-quorum' });

    cluster.setPartition(undefined);

    expect(await waitUntilHealthy(5000)).toBe(true);
    expect([await readList(primary), await readList(replicas[0])]).toEqual([['first'], ['first']]);
  }));

test('a replica that was dropped never takes over, and reports why the shard waits', () =>
  runScenario(LAYOUT, async (scenario) => {
    const { cluster, primary, replicas } = scenario;
    await writeWithoutReplica(scenario);
    primary.kill();
    cluster.setPartition(undefined);
    await scenario.sleep(20_000);
    expect(await scenario.readStatus(replicas[0])).toEqual({ state: 'down', problem: 'no-promotable-replica' });

    primary.start();

    expect(await scenario.waitUntilServing(primary, 1000)).toBe(true);
    expect(await scenario.readList(primary)).toEqual(['first', 'second']);
  }));

test('a primary with a stalled disk hands over', () =>
  runScenario(LAYOUT, async ({ cluster, primary, replicas, waitUntilServing }) => {
    primary.diskStalledUntilMs = cluster.scheduler.nowMs + 60_000;
    void cluster.send(primary, 'RPUSH', LIST_KEY, 'second');

    expect(await waitUntilServing(replicas[0], 2400)).toBe(true);
  }));

test('when every copy is wiped, a durable shard waits for the operator', () =>
  runScenario(LAYOUT, async ({ cluster, primary, replicas, readStatus, sleep, waitUntilHealthy }) => {
    for (const machine of [primary, ...replicas]) machine.replaceFiles(selectStateFiles(machine.disk.files));
    for (const machine of [primary, ...replicas]) machine.start();
    await sleep(20_000);
    expect(await readStatus(primary)).toEqual({ state: 'down', problem: 'all-copies-lost' });

    await cluster.send(primary, 'CLUSTER', 'FAILOVER', 'TAKEOVER');

    expect(await waitUntilHealthy(1000)).toBe(true);
  }));

test('without persistence, a shard whose in-sync copies are lost continues from the best remaining copy', () =>
  runScenario({ ...LAYOUT, settings: { appendonly: 'no', save: '' } }, async (scenario) => {
    const { cluster, primary, replicas } = scenario;
    await writeWithoutReplica(scenario);
    cluster.waiveGuarantees('the only in-sync copy is in memory');
    primary.cutPower();
    cluster.setPartition(undefined);
    await scenario.sleep(1000);

    primary.start();

    expect(await scenario.waitUntilServing(replicas[0], 3000)).toBe(true);
    expect(await scenario.waitUntilHealthy(3000)).toBe(true);
    expect(await scenario.readList(primary)).toEqual(['first']);
  }));

test('a record that only a rolled-back primary knew is recovered from its voters', () =>
  runScenario({ nodeCount: 3, shardCount: 1 }, async (scenario) => {
    const { cluster, primary, record } = scenario;
    const stateFile = primary.disk.files.get(STATE_FILE) as Buffer;
    for (const machine of cluster.machines) machine.kill();
    for (const machine of cluster.machines) machine.start();
    // The partition begins when the primary stores its new term, before it can send that record.
    cluster.setPartition(() => scenario.record.term !== record.term);
    await scenario.sleep(1500);
    expect(scenario.record.term).not.toBe(record.term);
    primary.cutPower();
    primary.replaceFiles(primary.disk.files.set(STATE_FILE, stateFile));
    cluster.setPartition(undefined);

    primary.start();

    expect(await scenario.waitUntilHealthy(10_000)).toBe(true);
  }));

test('a replica that left with the last intact copy of its shard can rejoin, and takes over', () =>
  runScenario({ nodeCount: 3, shardCount: 2 }, async (scenario) => {
    const { cluster, primary, replicas } = scenario;
    primary.replaceFiles(selectStateFiles(primary.disk.files));
    // This gets no reply while the shard depends on the replica's copy.
    await cluster.send(replicas[0], 'CLUSTER', 'REPLICATE', 'NO', 'ONE');
    primary.start();
    await scenario.sleep(3000);

    expect(await cluster.send(replicas[0], 'CLUSTER', 'REPLICATE', primary.nodeId)).toBe('OK');

    expect(await scenario.waitUntilHealthy(10_000)).toBe(true);
    expect(await scenario.readList(primary)).toEqual(['first']);
  }));
