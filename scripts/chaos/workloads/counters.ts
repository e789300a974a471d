/** Increments a counter, and reads it. */
import { checkCounter } from '../check/counter.ts';
import type { Workload } from './workload.ts';

const getCounterKey = (tag: string) => `${tag}:counter`;

export const counters: Workload = {
  intervalMs: 60,
  step({ client, tag, random, record }) {
    const key = getCounterKey(tag);
    if (random.between(1, 3) === 1) return record({ key, op: 'read' }, async () => Number(await client.get(key)));
    return record({ key, op: 'increment' }, () => client.incr(key));
  },
  async checkHistory({ client, tag }, calls) {
    return checkCounter(getCounterKey(tag), calls, Number(await client.get(getCounterKey(tag))));
  },
};
