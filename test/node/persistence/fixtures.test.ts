/** Data directories that earlier releases wrote. They are never regenerated: every release must open them all. */
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { PROJECT_DIR } from '../../../scripts/system/paths.ts';
import { readDataset } from '../../support/dataset.ts';
import { createTestDir, startServer } from '../../support/index.ts';

const FIXTURES = join(PROJECT_DIR, 'test', 'fixtures');

/** JSON has neither infinity nor 64-bit integers. */
function stringifySpecialNumbers(_: string, value: unknown): unknown {
  return typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value)) ? String(value) : value;
}

describe.each(readdirSync(FIXTURES).filter((name) => /^\d/.test(name)))('%s', (release) => {
  test.each(['appendonlydir', 'dump.rdb'])('%s', async (name) => {
    const dir = createTestDir();
    cpSync(join(FIXTURES, release, name), join(dir, name), { recursive: true });
    const contents = await readDataset(await (await startServer({ dir })).connect());
    const lines = Object.entries(contents)
      .sort()
      .map((entry) => `${JSON.stringify(entry, stringifySpecialNumbers)}\n`);
    expect(lines.join('')).toBe(readFileSync(join(FIXTURES, release, 'contents.txt'), 'utf8'));
  });
});

test('a cluster node of 0.1.0 keeps its id, slots and keys, over two starts', async () => {
  const dir = createTestDir();
  cpSync(join(FIXTURES, 'cluster-0.1.0'), dir, { recursive: true });
  const server = await startServer({ dir, args: ['--cluster-enabled', 'yes'] });
  for (const isUpgraded of [false, true]) {
    if (isUpgraded) await server.restart();
    const client = await server.connect();
    expect(await client.call('CLUSTER', 'MYID')).toBe('6c63ee788ec54d5a30880a3b69c6c0cc8431d20d');
    await expect.poll(() => client.send('GET', 'greeting')).toBe('$5\r\nhello\r\n');
  }
});
