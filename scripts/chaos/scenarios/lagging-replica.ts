import type { Scenario } from '../scenario.ts';

export default {
  description: 'A replica falls behind, and then its primary is killed and stays down for a while.',
  async run({ cluster, network, pickShard, wait }) {
    const { primary, replica } = await pickShard();
    await network.poison({ from: primary, to: replica, oneWay: true, only: 'replication' }, { bandwidth: { rate: 0 } });
    // The range spans the one-second timeout after which a primary stops waiting for a replica.
    await wait(300, 3000);
    await primary.kill();
    await cluster.chanceToTakeOver(replica);
    await primary.start();
    await network.heal();
  },
} satisfies Scenario;
