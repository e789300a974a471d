import type { Shard } from '../harness/cluster.ts';
import type { ChaosNode } from '../harness/node.ts';
import type { Scenario, ScenarioContext } from '../scenario.ts';

/** These faults may overlap arbitrarily, since none of them destroys data. */
const FAULTS: ((node: ChaosNode, context: ScenarioContext) => unknown)[] = [
  (node) => node.kill(),
  (node) => node.stop(),
  (node) => node.pause(),
  (node) => node.kill().then(() => node.start()),
  (node, { network, dice }) => network.isolate(node, dice.pick(['stall', 'drop'])),
  (_, { network, cluster, dice }) => network.isolate(dice.shuffle(cluster.nodes).slice(0, dice.between(2, 3))),
  (node, { network, cluster }) => network.cut({ from: node, to: cluster.nodes, oneWay: true }),
  (node, { network, cluster }) => network.cut({ from: cluster.nodes, to: node, oneWay: true }),
  (node, { network, cluster, dice }) =>
    network.cut({ from: node, to: cluster.nodes, only: dice.pick(['bus', 'replication']) }),
  (node, { network, dice }) => network.cut({ from: node, to: 'clients', oneWay: true }, dice.pick(['stall', 'drop'])),
  (node, { network, cluster }) =>
    network.poison({ from: node, to: cluster.nodes }, { latency: { latency: 400, jitter: 350 } }),
  (node, { network, cluster }) =>
    network.poison({ from: node, to: ['clients', ...cluster.nodes] }, { limit_data: { bytes: 5000 } }),
  (_, { cluster }) => cluster.router.kill().then(() => cluster.router.start()),
];

async function wipeOneNode({ primary, replica }: Shard, { dice }: ScenarioContext): Promise<void> {
  const node = dice.pick([primary, replica]);
  await node.kill();
  node.wipe({ keepId: true });
  await node.start();
}

async function injectAndHeal(shard: Shard, context: ScenarioContext): Promise<void> {
  const { cluster, dice, wait } = context;
  for (let count = dice.between(1, 3); count > 0; count--) {
    await dice.pick(FAULTS)(dice.pick([shard.primary, shard.replica, dice.pick(cluster.nodes)]), context);
    await wait(100, 3000);
  }
  await cluster.heal();
}

export default {
  description:
    'Rounds of up to three overlapping faults and a slot move, which the seed chooses, for --duration seconds.',
  async run(context) {
    const { cluster, clients, dice, durationMs, moveSlot } = context;
    const endMs = cluster.faultLog.nowMs + durationMs;
    do {
      const shards = await cluster.shards();
      const [shard, otherShard] = dice.shuffle(shards);
      const migration = {
        tag: dice.pick(shards).tag,
        to: dice.pick([shard, otherShard]),
        kind: dice.pick(await cluster.listMigrationKinds()),
      };
      // The shard is guaranteed to have a second full copy only here, right after settling.
      if (dice.between(1, 6) === 1) await wipeOneNode(shard, context);
      await Promise.all([dice.between(1, 3) === 1 && moveSlot(migration), injectAndHeal(shard, context)]);
      await clients.progress();
    } while (cluster.faultLog.nowMs < endMs);
  },
} satisfies Scenario;
