import type { Scenario } from '../scenario.ts';

export default {
  description: 'An emptied replica syncs over a slow link. One side is killed midway; later the new copy takes over.',
  async run({ cluster, network, clients, dice, pickShard, wait }) {
    const { primary, replica, tag } = await pickShard();
    await clients.fill(tag, 2000);
    await replica.kill();
    replica.wipe({ keepId: true });
    await network.poison({ from: primary, to: replica, only: 'replication' }, { bandwidth: { rate: 1000 } });
    await replica.start();
    await wait(200, 2200);

    const target = dice.pick([primary, replica]);
    await target.kill();
    await target.start();

    const synced = (await cluster.shards()).filter((shard) => shard.tag === tag)[0];
    await synced.primary.kill();
    await cluster.takeover(synced.replica);
  },
} satisfies Scenario;
