import type { Scenario } from '../scenario.ts';

export default {
  description: "A primary's disk is full until its replica has had time to take over. Then both disks of a shard are.",
  async run({ cluster, clients, pickShard, wait }) {
    const first = await pickShard();
    await first.primary.disk.fill();
    await cluster.chanceToTakeOver(first.replica);
    await clients.progress();
    first.primary.disk.free();

    const { primary, replica } = await pickShard();
    await Promise.all([primary.disk.fill(), replica.disk.fill()]);
    await wait(500, 4000);
    for (const node of [primary, replica]) node.disk.free();
  },
} satisfies Scenario;
