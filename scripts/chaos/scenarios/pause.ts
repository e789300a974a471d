import type { Scenario } from '../scenario.ts';

export default {
  description: 'A primary is frozen until its replica has taken over, and wakes up with requests waiting.',
  async run({ cluster, clients, pickShard }) {
    const { primary, replica } = await pickShard();
    primary.pause();
    await cluster.takeover(replica);
    await clients.progress();
    primary.resume();
  },
} satisfies Scenario;
