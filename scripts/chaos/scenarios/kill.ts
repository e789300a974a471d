import type { Scenario } from '../scenario.ts';

export default {
  description: 'A primary is killed. Its replica takes over, and it comes back.',
  async run({ cluster, clients, pickShard }) {
    const { primary, replica } = await pickShard();
    await primary.kill();
    await cluster.takeover(replica);
    await clients.progress();
    await primary.start();
  },
} satisfies Scenario;
