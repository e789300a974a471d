import type { Scenario } from '../scenario.ts';

export default {
  description: 'The router gets SIGTERM and restarts. Then it is killed with a primary, and restarts in the failover.',
  async run({ cluster, clients, pickShard }) {
    const { router } = cluster;
    await router.stop();
    await router.start();
    await clients.progress();

    const { primary, replica } = await pickShard();
    await Promise.all([router.kill(), primary.kill()]);
    await router.start();
    await cluster.takeover(replica);
    await clients.progress();
  },
} satisfies Scenario;
