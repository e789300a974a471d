import type { Scenario } from '../scenario.ts';

export default {
  description: 'A primary is cut from its peers while clients still reach it, until its replica has taken over.',
  async run({ cluster, network, clients, dice, pickShard }) {
    const { primary, replica } = await pickShard();
    await network.isolate(primary, dice.pick(['stall', 'drop']));
    await cluster.takeover(replica);
    await clients.progress();
    await network.heal();
  },
} satisfies Scenario;
