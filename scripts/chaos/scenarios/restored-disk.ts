import type { Scenario } from '../scenario.ts';

export default {
  description:
    'A shard is killed, and its primary restarts with an older AOF. Then one restarts with an older directory.',
  async run({ cluster, clients, dice }) {
    for (const scope of ['AOF', 'directory'] as const) {
      const { primary, replica, tag } = dice.pick(await cluster.shards());
      // Either node may be the primary after the restart.
      await Promise.all([primary.kill(), replica.kill()]);
      for (const node of [primary, replica]) node.disk.backUp();
      await Promise.all([primary.start(), replica.start()]);
      await clients.progress();

      for (const shard of (await cluster.shards()).filter((candidate) => candidate.tag === tag)) {
        await Promise.all([primary.kill(), replica.kill()]);
        shard.primary.disk.restore(scope);
      }
      await Promise.all([primary.start(), replica.start()]);
      await clients.progress();
    }
  },
} satisfies Scenario;
