/** Reads, overwrites and compare-and-sets a few keys. */
import { checkRegister } from '../check/register.ts';
import type { Workload } from './workload.ts';

export const listRegisterKeys = (tag: string) => ['a', 'b', 'c', 'd'].map((name) => `${tag}:register:${name}`);

export const registers: Workload = {
  intervalMs: 80,
  async step({ client, tag, random, createUniqueValue, record }) {
    const [key, value] = [random.pick(listRegisterKeys(tag)), createUniqueValue()];
    if (random.between(1, 3) === 1) return record({ key, op: 'write', argument: value }, () => client.set(key, value));
    const { outcome, result } = await record({ key, op: 'read' }, () => client.get(key));
    if (outcome !== 'done' || result === null) return;
    const swap = () => client.call('SET', key, value, 'IFEQ', result, 'GET');
    return record({ key, op: 'swap', argument: `${result} ${value}` }, swap);
  },
  async checkHistory({ client, tag, record }, calls) {
    const check = async (key: string) => {
      const last = await record({ key, op: 'read' }, () => client.get(key));
      if (last.outcome !== 'done') throw new Error(String(last.result));
      return checkRegister(key, [...calls.filter((call) => call.key === key), last]);
    };
    return (await Promise.all(listRegisterKeys(tag).map(check))).flat();
  },
};
