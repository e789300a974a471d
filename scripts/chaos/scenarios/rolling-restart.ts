import type { Scenario } from '../scenario.ts';

export default {
  description: 'Each node in turn gets SIGTERM and is started again.',
  async run({ cluster, dice }) {
    for (const node of dice.shuffle(cluster.nodes)) {
      await node.stop();
      await node.start();
      await cluster.settle();
    }
  },
} satisfies Scenario;
