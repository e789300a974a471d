/** The memory that a node holds on the JavaScript heap while keys migrate. */
import { expect, onTestFinished, test, vi } from 'vitest';
import { readInfoNumber, startCluster, startServer } from '../../support/index.ts';
import { openSlot } from '../../support/migration.ts';

function limitHeapSize(): void {
  vi.stubEnv('NODE_OPTIONS', '--max-old-space-size=96 --max-semi-space-size=2');
  onTestFinished(() => void vi.unstubAllEnvs());
}

test('many unfinished RESTORE-PIECE keys take bounded memory, and the oldest can still be completed', async () => {
  limitHeapSize();
  const client = await (await startServer()).connect();
  const keys = Array.from({ length: 30_000 }, (_, index) => `key:${index}`);
  // An RDB header, the type of a string, and the key.
  const createFirstChunk = (key: string) => `REDIS0011\0${String.fromCharCode(key.length)}${key}`;

  await Promise.all(keys.map((key) => client.call('RESTORE-PIECE', key, 0, createFirstChunk(key))));

  expect(await readInfoNumber(client, 'used_memory')).toBeLessThan(64 * 2 ** 20);
  const lastChunk = Buffer.from(`\x05value\xff${'\0'.repeat(8)}`, 'latin1');
  expect(await client.call('RESTORE-PIECE', keys[0], 1, lastChunk)).toBe('OK');
  expect(await client.call('GET', keys[0])).toBe('value');
});

test('a request with too many keys in a migrating slot gets an OOM error, and the next one is served', async () => {
  limitHeapSize();
  const { primaries } = await startCluster({ shards: 2 });
  const [source, target] = await Promise.all(primaries.map((node) => node.connect()));
  await source.call('SET', '{b}key', 'value');
  await openSlot(source, target, 3300);
  const keys = Array.from({ length: 50_000 }, (_, index) => `{b}${index}`);

  expect(await source.send('EXISTS', ...keys)).toMatch(/^-OOM the key names of a request in a migrating slot/);
  expect(await source.call('GET', '{b}key')).toBe('value');
});
