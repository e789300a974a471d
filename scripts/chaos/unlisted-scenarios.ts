/** Scenarios that the benchmark reports, but that `slotkeep chaos` does not list by themselves. */
import type { Scenario } from './scenario.ts';

export const restartWithoutData: Scenario = {
  description: 'A primary restarts at once without its data files.',
  async run({ pickShard }) {
    const { primary } = await pickShard();
    await primary.kill();
    primary.wipe({ keepId: true });
    await primary.start();
  },
};

export const restartWithIsolatedReplica: Scenario = {
  description: 'A replica is partitioned and misses writes. Then its primary is killed and restarts at once.',
  async run({ network, clients, pickShard }) {
    const { primary, replica } = await pickShard();
    await network.isolate(replica);
    await clients.progress();
    await primary.kill();
    await network.heal();
    await primary.start();
  },
};
