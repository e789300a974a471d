import type { Scenario } from '../scenario.ts';

export default {
  description: 'First a primary is not heard by its peers, then one does not hear them.',
  async run({ cluster, network, clients, dice, pickShard }) {
    for (const isOutboundCut of [true, false]) {
      const { primary, replica } = await pickShard();
      const [from, to] = isOutboundCut ? [primary, cluster.nodes] : [cluster.nodes, primary];
      await network.cut({ from, to, oneWay: true }, dice.pick(['stall', 'drop']));
      await cluster.chanceToTakeOver(replica);
      await network.heal();
      await clients.progress();
    }
  },
} satisfies Scenario;
