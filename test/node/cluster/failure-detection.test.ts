/** The PFAIL and FAIL flags, in the protocol-only simulation. Its node timeout is 2 s. */
import { expect, test } from 'vitest';
import { formCluster, listRange, RELIABLE } from '../../simulation/protocol/protocol-cluster.ts';

test.each([3, 6, 30])('a killed node has the FAIL flag everywhere within 200 ms, among %i', (nodeCount) => {
  for (const seed of listRange(1, 10)) {
    const cluster = formCluster(seed, nodeCount);
    cluster.run(600);
    cluster.nodes[1].kill();
    cluster.run(200);

    for (const node of cluster.runningNodes) expect(cluster.listFailedIndexes(node), `seed ${seed}`).toEqual([1]);
  }
});

test('a paused node gets the FAIL flag after the node timeout, and clears it when it resumes', () => {
  const cluster = formCluster(1, 6);
  cluster.run(600);
  cluster.nodes[2].pause(5000);

  cluster.run(1990);
  expect(cluster.listSuspectedIndexes(cluster.nodes[0])).toEqual([]);
  cluster.run(610);
  expect(cluster.listFailedIndexes(cluster.nodes[0])).toEqual([2]);
  cluster.run(2500);
  expect(cluster.isHealthy()).toBe(true);
});

test('a node that stalls with pings in flight suspects no peer when it resumes', () => {
  const cluster = formCluster(1, 6);
  const [stalled] = cluster.nodes;
  cluster.run(600);
  while (stalled.stateMachine.getPeerStatus(cluster.nodes[1].id)?.pingSentAtMs === undefined) cluster.run(1);
  let suspicionCount = 0;
  cluster.onSend = (from, message) => {
    if (from === stalled && message.type === 'ping') suspicionCount += message.suspects.length;
  };

  stalled.pause(10_000);
  cluster.run(12_000);

  expect(suspicionCount).toBe(0);
});

test('one broken link causes PFAIL but not FAIL', () => {
  const cluster = formCluster(1, 6);
  cluster.isPartitioned = (from, to) => from.index === 0 && to.index === 1;
  cluster.run(10_000);

  expect(cluster.listSuspectedIndexes(cluster.nodes[0])).toEqual([1]);
  expect(cluster.nodes[2].stateMachine.countFailureReports(cluster.nodes[1].stateMachine.view.myself)).toBe(1);
  expect(cluster.isHealthy()).toBe(true);
});

test.each([
  [6, 2],
  [10, 4],
])('of %i nodes, the %i on the minority side of a partition set no FAIL flag', (nodeCount, minoritySize) => {
  for (const seed of listRange(1, 20)) {
    const cluster = formCluster(seed, nodeCount);
    cluster.run(600);
    cluster.isPartitioned = (from, to) => from.index < minoritySize !== to.index < minoritySize;
    cluster.run(10_000);

    expect(cluster.listFailedIndexes(cluster.nodes[0]), `seed ${seed}`).toEqual([]);
    expect(cluster.listFailedIndexes(cluster.nodes[minoritySize]), `seed ${seed}`).toEqual(
      listRange(0, minoritySize - 1),
    );

    cluster.isPartitioned = () => false;
    expect(cluster.runUntil(() => cluster.isHealthy(), 2000)).toBe(true);
  }
});

test('10% message loss causes no FAIL flag', () => {
  const cluster = formCluster(1, 6);
  const listVersions = () => cluster.nodes.map((node) => node.stateMachine.view.myself.version);
  const before = listVersions();
  cluster.conditions = { ...RELIABLE, lossProbability: 0.1, maxLatencyMs: 200 };
  cluster.run(300_000);

  expect(listVersions()).toEqual(before);
});
