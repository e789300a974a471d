/** Membership and shard records converge, in the protocol-only simulation. */
import { pack } from 'msgpackr/pack';
import { expect, test } from 'vitest';
import { claimSlots, releaseSlots, setEpoch } from '../../../node/cluster/protocol/shard-changes.ts';
import type { ShardRecord } from '../../../node/cluster/protocol/topology/records.ts';
import {
  formCluster,
  listRange,
  ProtocolCluster,
  RELIABLE,
  UNRELIABLE,
} from '../../simulation/protocol/protocol-cluster.ts';
import type { ProtocolNode } from '../../simulation/protocol/protocol-node.ts';

function claimSlotsAndWait(cluster: ProtocolCluster, node: ProtocolNode, slots: number[]): void {
  node.applyInput((stateMachine) => stateMachine.changeShard(claimSlots(slots)));
  cluster.run(100);
}

test('six nodes agree on nodes, slots and in-sync replicas within 300 ms', () => {
  for (const seed of listRange(1, 50)) {
    const cluster = formCluster(seed, 6);

    expect(cluster.scheduler.nowMs, `seed ${seed}`).toBeLessThanOrEqual(300);
    const { view } = cluster.nodes[5].stateMachine;
    expect(view.slotMap.assignedCount).toBe(16384);
    expect(view.shards.get(cluster.nodes[0].stateMachine.view.myShard.id)?.replicas).toEqual([cluster.nodes[3].id]);
  }
});

test('six nodes agree within 200 ms, in any order of MEETs', () => {
  for (const seed of listRange(1, 200)) {
    const cluster = new ProtocolCluster(seed, 6);
    for (const node of cluster.nodes.slice(1)) {
      const other = cluster.nodes[cluster.random.nextInteger(node.index)];
      if (cluster.random.nextBoolean(0.5)) node.meet(other);
      else other.meet(node);
    }

    expect(
      cluster.runUntil(() => cluster.hasConverged(), 200),
      `seed ${seed}`,
    ).toBe(true);
  }
});

test('one MEET joins two clusters', () => {
  const cluster = new ProtocolCluster(1, 40);
  for (const node of cluster.nodes.slice(2)) node.meet(cluster.nodes[node.index % 2]);
  cluster.run(3000);
  expect(cluster.nodes.map((node) => node.stateMachine.view.nodes.size)).toEqual(Array(40).fill(20));

  cluster.nodes[10].meet(cluster.nodes[11]);

  expect(cluster.runUntil(() => cluster.hasConverged(), 2000)).toBe(true);
});

test('a MEET without a reply times out', () => {
  const cluster = new ProtocolCluster(1, 2);
  cluster.nodes[1].kill();
  cluster.nodes[0].meet(cluster.nodes[1]);
  cluster.run(1900);
  expect(cluster.nodes[0].stateMachine.listHandshakes().length).toBe(1);
  cluster.run(300);
  expect(cluster.nodes[0].stateMachine.listHandshakes().length).toBe(0);
});

test('colliding claims go to the higher epoch, then to the lower shard id, and the loser releases them', () => {
  const cluster = new ProtocolCluster(1, 3);
  const getShard = (node: ProtocolNode) => node.stateMachine.view.myShard;
  const [low, middle, high] = cluster.nodes.toSorted((a, b) => (getShard(a).id < getShard(b).id ? -1 : 1));
  high.applyInput((stateMachine) => stateMachine.changeShard(setEpoch(1)));
  claimSlotsAndWait(cluster, low, listRange(0, 9));
  claimSlotsAndWait(cluster, middle, listRange(5, 19));
  claimSlotsAndWait(cluster, high, [0]);

  low.meet(middle);
  middle.meet(high);
  cluster.run(200);

  expect(cluster.hasConverged()).toBe(true);
  expect([high, low, middle].map((node) => getShard(node).slots)).toEqual([
    [{ first: 0, last: 0, epoch: 1 }],
    [{ first: 1, last: 9, epoch: 0 }],
    [{ first: 10, last: 19, epoch: 0 }],
  ]);
});

test('a claim that loses to one already known is dropped', () => {
  const cluster = new ProtocolCluster(1, 2);
  const [winner, loser] = cluster.nodes;
  winner.applyInput((stateMachine) => stateMachine.changeShard(setEpoch(1)));
  claimSlotsAndWait(cluster, winner, [0]);
  winner.meet(loser);
  cluster.run(200);

  claimSlotsAndWait(cluster, loser, [0, 1]);

  expect(loser.stateMachine.view.myShard.slots).toEqual([{ first: 1, last: 1, epoch: 0 }]);
});

test('replicas follow their primary when it joins another shard', () => {
  const cluster = new ProtocolCluster(1, 3);
  const [first, second, third] = cluster.nodes;
  first.meet(second);
  first.meet(third);
  cluster.run(200);
  third.applyInput((stateMachine) => stateMachine.joinShard(second.stateMachine.view.myShard.id));
  cluster.run(200);
  second.applyInput((stateMachine) => stateMachine.joinShard(first.stateMachine.view.myShard.id));
  cluster.run(200);

  expect(first.stateMachine.view.myShard.replicas).toEqual([second.id, third.id].sort());
});

test('a node that restarts at another address is found there', () => {
  const cluster = formCluster(1, 20);
  cluster.nodes[7].kill();
  cluster.run(5000);
  cluster.nodes[7].start('elsewhere');

  // It first waits 2 s for a reply from its old address, where connections time out.
  expect(cluster.runUntil(() => cluster.isHealthy(), 3000)).toBe(true);
  expect(cluster.nodes[0].stateMachine.view.nodes.get(cluster.nodes[7].id)?.address.host).toBe('elsewhere');
});

test('a cluster whose addresses all changed at once reconnects through one node', () => {
  const cluster = formCluster(1, 20);
  for (const node of cluster.nodes) node.kill();
  for (const node of cluster.nodes) node.start(`new-${node.index}`);
  cluster.run(5000);
  for (const node of cluster.nodes.slice(1)) node.meet(cluster.nodes[0]);

  expect(cluster.runUntil(() => cluster.isHealthy() && isEveryShardServing(cluster), 5000)).toBe(true);
});

function isEveryShardServing(cluster: ProtocolCluster): boolean {
  return cluster.runningNodes.every(
    ({ stateMachine: { view } }) =>
      view.nodes.get(view.myShard.primary)?.failed === false && (!view.isPrimary || cluster.isServing(view.myShard)),
  );
}

function injectRandomEvent(cluster: ProtocolCluster): void {
  const node = cluster.random.pickItem(cluster.nodes);
  if (!node.isRunning) return node.start();
  const slots = listRange(0, cluster.random.nextInteger(20)).map(() => cluster.random.nextInteger(100));
  cluster.random.pickItem([
    () => node.kill(),
    () => node.pause(cluster.random.nextInteger(4000)),
    () => {
      const cuts = cluster.nodes.map(() => cluster.nodes.map(() => cluster.random.nextBoolean(0.4)));
      cluster.isPartitioned = (from, to) => cuts[from.index][to.index];
    },
    () => {
      const sides = cluster.nodes.map(() => cluster.random.nextInteger(2));
      cluster.isPartitioned = (from, to) => sides[from.index] !== sides[to.index];
    },
    () =>
      node.applyInput((stateMachine) => stateMachine.view.isPrimary && stateMachine.changeShard(releaseSlots(slots))),
    () =>
      node.applyInput((stateMachine) => {
        const { isPrimary, slotMap } = stateMachine.view;
        if (isPrimary) stateMachine.changeShard(claimSlots(slots.filter((slot) => !slotMap.getOwnerId(slot))));
      }),
    () =>
      node.applyInput((stateMachine) => {
        const { view } = stateMachine;
        if (view.isPrimary && view.myShard.slots.length > 0) return;
        const target = cluster.random.pickItem([...view.nodes.values()]);
        if (view.shards.get(target.shardId)?.primary === target.id) stateMachine.joinShard(target.shardId);
      }),
    () => node.applyInput((stateMachine) => stateMachine.view.isPrimary || stateMachine.createOwnShard()),
  ])();
}

test('after random faults and commands, all nodes hold the same records', () => {
  for (const seed of listRange(1, Number(process.env.SIM_SEEDS ?? 50))) {
    const cluster = formCluster(seed, 2 + (seed % 11));
    const nonces = new Map<string, number>();
    cluster.onSend = (_, message) => {
      if (message.type !== 'records') return;
      for (const { id, version, stamp } of message.records) {
        const key = `${id} ${version}`;
        if ((nonces.get(key) ?? stamp) !== stamp) expect.fail(`seed ${seed}: two records were sent as ${key}`);
        nonces.set(key, stamp);
      }
    };
    cluster.conditions = UNRELIABLE;
    for (let count = 0; count < 60; count++) {
      injectRandomEvent(cluster);
      cluster.run(cluster.random.nextInteger(cluster.random.pickItem([20, 600])));
    }

    cluster.conditions = RELIABLE;
    cluster.isPartitioned = () => false;
    for (const node of cluster.nodes) if (!node.isRunning) node.start();
    cluster.run(8000);

    expect(cluster.isHealthy(), `seed ${seed}`).toBe(true);
    const { view } = cluster.nodes[0].stateMachine;
    for (const { stateMachine } of cluster.nodes) {
      expect([stateMachine.view.nodes, stateMachine.view.shards], `seed ${seed}`).toEqual([view.nodes, view.shards]);
      const { myShard, myId, isPrimary } = stateMachine.view;
      expect(isPrimary || myShard.replicas.includes(myId), `seed ${seed}: admitted`).toBe(true);
    }
    const claims = [...view.shards.values()].flatMap((shard: ShardRecord) => shard.slots);
    const claimedCount = claims.reduce((count, { first, last }) => count + last - first + 1, 0);
    expect(claimedCount, `seed ${seed}: one claim for each slot`).toBe(view.slotMap.assignedCount);
  }
}, 600_000);

/** A frame's header and tag. */
const FRAME_OVERHEAD_BYTES = 24;
const SIZES = (process.env.SIM_NODES ?? '10,100').split(',').map(Number);

test.for(SIZES)(
  '%i nodes in three zones converge, and all shards survive the loss of a zone',
  { timeout: 3_600_000 },
  async (size, { annotate }) => {
    // With a number of shards that three does not divide, no replica shares a zone with its primary.
    const shardCount = size / 2 - (size % 6 === 0 ? 1 : 0);
    const cluster = formCluster(1, size, { shardCount });
    const formedMs = cluster.scheduler.nowMs;
    cluster.run(2000);
    let [sentBytes, sentCount] = [0, 0];
    cluster.onSend = (_, message) => {
      sentBytes += pack(message).length + FRAME_OVERHEAD_BYTES;
      sentCount++;
    };
    cluster.run(2000);
    cluster.onSend = () => {};
    const idleBytesPerSecond = Math.round(sentBytes / 2 / size);
    expect(idleBytesPerSecond).toBeLessThan(4000);

    const lost = cluster.nodes.filter(({ index }) => index % 3 === 1);
    cluster.isPartitioned = (from, to) => from.index % 3 === 1 || to.index % 3 === 1;
    for (const node of lost) node.kill();
    const lostAtMs = cluster.scheduler.nowMs;
    expect(
      cluster.runUntil(
        () => cluster.runningNodes.filter(({ stateMachine }) => stateMachine.getStatus().primary).length === shardCount,
        20_000,
      ),
    ).toBe(true);
    const isLossDetected = () => lost.every(({ id }) => cluster.nodes[0].stateMachine.view.nodes.get(id)?.failed);
    const servedMs = cluster.scheduler.nowMs - lostAtMs;
    expect(
      cluster.runUntil(() => cluster.hasConverged() && isLossDetected() && isEveryShardServing(cluster), 20_000),
    ).toBe(true);
    expect(cluster.listFailedIndexes(cluster.nodes[0])).toEqual(lost.map(({ index }) => index));

    cluster.isPartitioned = () => false;
    for (const node of lost) node.start();
    expect(cluster.runUntil(() => cluster.isHealthy() && isEveryShardServing(cluster), 10_000)).toBe(true);
    await annotate(
      `formed in ${formedMs} ms; each node sends ${Math.round(sentCount / 2 / size)} messages and ${idleBytesPerSecond} B a second when idle; ` +
        `every shard served ${servedMs} ms after the loss`,
    );
  },
);
