/** Appends unique values to a list, so that each lost or duplicated write is identifiable. */
import { checkAppends } from '../check/appends.ts';
import type { Workload } from './workload.ts';

export const getListKey = (tag: string) => `${tag}:list`;

export const appends: Workload = {
  intervalMs: 25,
  step({ client, tag, random, createUniqueValue, record }) {
    const [key, argument] = [getListKey(tag), createUniqueValue()];
    if (random.between(1, 5) === 1) return record({ key, op: 'length' }, () => client.call('LLEN', key));
    return record({ key, op: 'append', argument }, () => client.call('RPUSH', key, argument));
  },
  async checkHistory({ client, tag }, calls) {
    return checkAppends(getListKey(tag), calls, await client.lrange(getListKey(tag), 0, -1));
  },
};
