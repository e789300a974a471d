import { CORRUPTIONS } from '../harness/disk.ts';
import type { Scenario } from '../scenario.ts';

export default {
  description: "A shard is killed three times, and its primary's AOF gets a flipped bit, a zeroed end or a truncation.",
  async run({ clients, dice, pickShard }) {
    for (const corruption of dice.shuffle(CORRUPTIONS)) {
      const { primary, replica } = await pickShard();
      await Promise.all([primary.kill(), replica.kill()]);
      primary.disk.corrupt(corruption, dice);
      await Promise.all([primary.start(), replica.start()]);
      await clients.progress();
    }
  },
} satisfies Scenario;
