import type { Scenario } from '../scenario.ts';
import { restartWithoutData } from '../unlisted-scenarios.ts';

export default {
  description: 'A primary restarts at once without its data files. Then one loses its id too, and is added again.',
  async run(context) {
    const { cluster, clients, pickShard } = context;
    await restartWithoutData.run(context);
    await clients.progress();

    const { primary, replica } = await pickShard();
    const formerId = await primary.readId();
    await primary.kill();
    primary.wipe({ keepId: false });
    await primary.start();
    await cluster.takeover(replica);
    await cluster.adopt(primary, formerId, replica);
  },
} satisfies Scenario;
