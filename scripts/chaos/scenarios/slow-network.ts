import type { Scenario } from '../scenario.ts';

export default {
  description: 'Every link gets latency, jitter, little bandwidth and sliced packets. Then a primary is killed.',
  async run({ cluster, network, clients, dice, pickShard, wait }) {
    const { primary, replica } = await pickShard();
    const latency = dice.between(10, 60);
    await network.poison(
      { from: ['clients', ...cluster.nodes], to: cluster.nodes },
      {
        latency: { latency, jitter: (latency / 2) | 0 },
        bandwidth: { rate: dice.between(100, 1000) },
        slicer: { average_size: dice.between(40, 120), size_variation: 8, delay: 100 },
      },
    );
    await wait(1500, 2500);
    await primary.kill();
    await cluster.chanceToTakeOver(replica);
    await primary.start();
    await clients.progress();
  },
} satisfies Scenario;
