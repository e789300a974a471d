/** Elections and voters, in the protocol-only simulation. Node 0 starts as a primary, and the node timeout is 2 s. */
import { expect, test } from 'vitest';
import { claimSlots } from '../../../node/cluster/protocol/shard-changes.ts';
import { formCluster, listRange } from '../../simulation/protocol/protocol-cluster.ts';
import type { ProtocolNode } from '../../simulation/protocol/protocol-node.ts';

/** The replica of the first node is the node after the last primary. */
function setUp(nodeCount: number, shardCount: number, { seed = 1, firstSlot = 0 } = {}) {
  const cluster = formCluster(seed, nodeCount, { shardCount, firstSlot });
  cluster.run(600 + cluster.random.nextInteger(500));
  return { cluster, primary: cluster.nodes[0], replica: cluster.nodes[shardCount] };
}

function isPrimary(node: ProtocolNode): boolean {
  return node.stateMachine.getStatus().primary !== undefined;
}

test.each<[string, (primary: ProtocolNode) => void, number]>([
  ['killed', (primary) => primary.kill(), 550],
  ['paused', (primary) => primary.pause(9000), 2600],
  ['stopping', (primary) => primary.applyInput((stateMachine) => stateMachine.beginShutdown()), 60],
])('a primary that is %s is replaced in time', (_, injectFault, timeoutMs) => {
  for (const seed of listRange(1, 20)) {
    const { cluster, primary, replica } = setUp(6, 3, { seed });
    injectFault(primary);

    expect(
      cluster.runUntil(() => isPrimary(replica), timeoutMs),
      `seed ${seed}`,
    ).toBe(true);
  }
});

test('voters are spread over the zones, and one that stays down is replaced', () => {
  const { cluster, primary } = setUp(12, 6);
  const listVoters = () => cluster.nodes.filter(({ id }) => primary.stateMachine.view.myShard.voters.includes(id));
  const perZone = listRange(0, 2).map((zone) => listVoters().filter(({ index }) => index % 3 === zone).length);
  expect(perZone.sort()).toEqual([1, 2, 2]);

  const killedVoter = listVoters().find(({ index }) => index % 3 === 1) as ProtocolNode;
  killedVoter.kill();
  cluster.run(9000);
  expect(listVoters()).toContain(killedVoter);
  cluster.run(2000);
  expect(listVoters()).toHaveLength(5);
  expect(listVoters()).not.toContain(killedVoter);
});

test('a change that cannot reach the voters stays pending, and is decided when it can', () => {
  const { cluster, primary } = setUp(6, 3, { firstSlot: 1 });
  cluster.isPartitioned = (from, to) => from.index % 3 !== to.index % 3;
  const proposal = primary.stateMachine.changeShard(claimSlots([0]));
  cluster.run(10_000);
  expect(proposal.isSettled).toBe(false);

  cluster.isPartitioned = () => false;
  cluster.run(500);

  expect(proposal).toMatchObject({ isSettled: true, rejectionReason: undefined });
  expect(cluster.nodes[1].stateMachine.view.slotMap.assignedCount).toBe(16384);
});

test('a node is forgotten only after every record has released it, and cannot rejoin', () => {
  const { cluster, replica } = setUp(6, 3);
  cluster.nodes[1].applyInput((stateMachine) => stateMachine.retireNode(replica.id));
  cluster.runUntil(() => cluster.nodes[1].stateMachine.view.forgotten.has(replica.id), 1000);
  for (const node of cluster.nodes.slice(0, 3)) expect(node.stateMachine.view.myShard.voters).not.toContain(replica.id);

  replica.kill();
  replica.start();
  cluster.run(5000);

  expect(cluster.nodes.map(({ stateMachine }) => stateMachine.view.nodes.has(replica.id))).toEqual([
    false,
    false,
    false,
    true,
    false,
    false,
  ]);
  expect(replica.stateMachine.getStatus().state).toBe('removed');
});

test('a restarted primary waits a minute for an unreachable copy, and longer while that loads its files', () => {
  const { cluster, primary, replica } = setUp(6, 3);
  for (const node of [primary, replica]) node.kill();
  primary.start();
  cluster.run(50_000);
  const { term } = primary.stateMachine.view.myShard;
  primary.applyInput((stateMachine, nowMs) =>
    stateMachine.receive(replica.id, 'loading process', { type: 'loading', term }, nowMs),
  );

  expect(cluster.runUntil(() => isPrimary(primary), 59_000)).toBe(false);
  expect(cluster.runUntil(() => isPrimary(primary), 2000)).toBe(true);
  expect(primary.data.terms.at(-1)?.isVerified).toBe(false);
});

test('a node of release 0.1.0, which sends no process id, cannot join once a shard commits on two copies', () => {
  const sendMeet = ({ primary }: ReturnType<typeof setUp>) =>
    primary.stateMachine.receive('ab'.repeat(20), '', { type: 'meet', token: 'cd'.repeat(20) }, 0);

  expect([sendMeet(setUp(2, 1)), sendMeet(setUp(3, 1))]).toEqual(['accept', 'drop']);
});
