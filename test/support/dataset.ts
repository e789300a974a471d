/** Reads a server's dataset through commands, in a form that is identical for Slotkeep, Valkey and Redis. */
import type { Reply } from '../../node/protocol/reply-parser.ts';
import type { CommandArgs } from './workloads/workload.ts';

export interface Caller {
  call<T>(...args: CommandArgs): T | Promise<T>;
}

/** Maps `database/key` to the type, the expiry time and the value. */
export type Dataset = Record<string, [string, Reply, unknown]>;

const STREAM_FIELDS = ['length', 'last-generated-id', 'max-deleted-entry-id', 'entries-added', 'entries'];

function toPairs<T>(flat: T[]): [string, T][] {
  return Array.from({ length: flat.length / 2 }, (_, i) => [flat[2 * i] as string, flat[2 * i + 1]]);
}

function pickFields(flat: Reply, names: string[]): Reply[] {
  const fields = new Map(toPairs(flat as Reply[]));
  return names.map((name) => fields.get(name) as Reply);
}

const READERS: Record<string, (server: Caller, key: string) => unknown> = {
  string: (server, key) => server.call('GET', key),
  list: (server, key) => server.call('LRANGE', key, 0, -1),
  set: async (server, key) => (await server.call<string[]>('SMEMBERS', key)).sort(),
  async zset(server, key) {
    const pairs = toPairs(await server.call<string[]>('ZRANGE', key, 0, -1, 'WITHSCORES'));
    // Adding 0 normalizes -0, which none of the three servers preserves in the listpack encoding.
    return pairs.map(([member, score]) => [member, Number(score.replace('inf', 'Infinity')) + 0]);
  },
  async hash(server, key) {
    const pairs = toPairs(await server.call<string[]>('HGETALL', key)).sort(([a], [b]) => (a < b ? -1 : 1));
    const expiryTimes = await server.call<Reply[]>(
      'HPEXPIRETIME',
      key,
      'FIELDS',
      pairs.length,
      ...pairs.map(([f]) => f),
    );
    return pairs.map((pair, i) => [...pair, expiryTimes[i]]);
  },
  async stream(server, key) {
    const info = await server.call<Reply>('XINFO', 'STREAM', key, 'FULL', 'COUNT', 0);
    const groups = (pickFields(info, ['groups'])[0] as Reply[]).map((group) => [
      pickFields(group, ['name', 'last-delivered-id', 'entries-read', 'pending']),
      (pickFields(group, ['consumers'])[0] as Reply[]).map((consumer) =>
        pickFields(consumer, ['name', 'seen-time', 'active-time', 'pending']),
      ),
    ]);
    return [pickFields(info, STREAM_FIELDS), groups];
  },
  async 'MBbloom--'(server, key) {
    const chunks: string[] = [];
    let cursor = 0;
    do [cursor, chunks[chunks.length]] = await server.call<[number, string]>('BF.SCANDUMP', key, cursor);
    while (cursor !== 0);
    return chunks;
  },
};

export async function readValue(server: Caller, key: string): Promise<unknown> {
  return READERS[await server.call<string>('TYPE', key)](server, key);
}

/** Reads every key of all 16 databases. Leaves database 0 selected. */
export async function readDataset(server: Caller): Promise<Dataset> {
  const dataset: Dataset = {};
  for (let db = 15; db >= 0; db--) {
    await server.call('SELECT', db);
    for (const key of await server.call<string[]>('KEYS', '*')) {
      const type = await server.call<string>('TYPE', key);
      dataset[`${db}/${key}`] = [type, await server.call('PEXPIRETIME', key), await readValue(server, key)];
    }
  }
  return dataset;
}
