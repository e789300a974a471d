import type { Scenario } from '../scenario.ts';

export default {
  description: 'Every node is killed at once, and they come back in any order.',
  async run({ cluster, dice, wait }) {
    await Promise.all(cluster.nodes.map((node) => node.kill()));
    await Promise.all(dice.shuffle(cluster.nodes).map((node) => wait(0, 1500).then(() => node.start())));
  },
} satisfies Scenario;
