/** Keys spread across the slots, to verify that an operation preserves them. */
import { Cluster } from 'ioredis';
import { expect } from 'vitest';

const KEYS = Array.from({ length: 300 }, (_, number) => `key:${number}`);

async function withClient<T>(port: number, work: (client: Cluster, key: string) => Promise<T>): Promise<T[]> {
  const client = new Cluster([{ host: '127.0.0.1', port }]);
  return Promise.all(KEYS.map((key) => work(client, key))).finally(() => client.disconnect());
}

export async function writeKeys(port: number): Promise<void> {
  await withClient(port, (client, key) => client.set(key, key));
}

export async function expectKeys(port: number): Promise<void> {
  expect(await withClient(port, (client, key) => client.get(key))).toEqual(KEYS);
}
