/** Compares each replica with its primary, key by key, once writes have stopped. */
import { createFindings, type Finding } from '../check/history.ts';
import type { Shard } from './cluster.ts';
import type { ChaosNode } from './node.ts';
import { retryUntil } from './retry-until.ts';

/** A replica acknowledges a write once it is stored, and applies it slightly later. */
const CATCH_UP_MS = 10_000;

const READERS: Record<string, (node: ChaosNode, key: string) => Promise<unknown>> = {
  string: (node, key) => node.call('GET', key),
  list: (node, key) => node.call('LRANGE', key, 0, -1),
  zset: (node, key) => node.call('ZRANGE', key, 0, -1, 'WITHSCORES'),
  stream: (node, key) => node.call('XRANGE', key, '-', '+'),
  set: async (node, key) => ((await node.call('SMEMBERS', key)) as string[]).sort(),
  async hash(node, key) {
    const fieldsAndValues = (await node.call('HGETALL', key)) as string[];
    return fieldsAndValues
      .flatMap((field, index) => (index % 2 ? [] : [JSON.stringify([field, fieldsAndValues[index + 1]])]))
      .sort();
  },
};

async function readDataset(node: ChaosNode): Promise<Map<string, string>> {
  await node.call('READONLY');
  const readKey = async (key: string) => {
    const type = String(await node.call('TYPE', key));
    return [key, JSON.stringify([type, await READERS[type]?.(node, key)])] as const;
  };
  return new Map(await Promise.all(((await node.call('KEYS', '*')) as string[]).map(readKey)));
}

export async function findDifferences({ primary, replica }: Shard): Promise<string[]> {
  const [primaryData, replicaData] = await Promise.all([readDataset(primary), readDataset(replica)]);
  return [...new Set([...primaryData.keys(), ...replicaData.keys()])].filter(
    (key) => primaryData.get(key) !== replicaData.get(key),
  );
}

export async function compareReplica(shard: Shard): Promise<Finding[]> {
  const { primary, replica } = shard;
  let differingKeys: string[] = [];
  const isEqual = async () => {
    differingKeys = await findDifferences(shard);
    return differingKeys.length === 0;
  };
  await retryUntil(`${replica.name} to be compared with ${primary.name}`, isEqual, CATCH_UP_MS).catch((error) => {
    if (differingKeys.length === 0) throw error;
  });
  const message = `${replica.name} differs from its primary ${primary.name} in keys such as ${differingKeys[0]}`;
  return createFindings('diverged', message, [], differingKeys.length);
}
