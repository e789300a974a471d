import type { Scenario } from '../scenario.ts';

export default {
  description: 'A busy slot moves four times, atomically and key by key, and its source or its target is killed.',
  async run({ cluster, network, clients, dice, moveSlot, wait }) {
    const order = dice.shuffle([0, 1, 2]).slice(0, 2);
    const { tag } = (await cluster.shards())[order[0]];
    await clients.fill(tag, 400);

    for (const kind of await cluster.listMigrationKinds()) {
      for (const side of ['source', 'target']) {
        const shards = await cluster.shards();
        const [from, to] = order.map((index) => shards[index]);
        const target = side === 'source' ? from : to;
        await network.poison({ from: from.primary, to: to.primary, only: 'replication' }, { bandwidth: { rate: 800 } });
        const crash = async () => {
          await wait(20, 700);
          await target.primary.kill();
          await cluster.takeover(target.replica);
          await target.primary.start();
        };
        await Promise.all([moveSlot({ tag, to, kind }), crash()]);
        await network.heal();
        await clients.progress();
        order.reverse();
      }
    }
  },
} satisfies Scenario;
