/**
 * Files that a release of Slotkeep has written stay readable. Add to released/ when the format changes; never
 * regenerate a file.
 */
import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { readDataset } from '../../support/dataset.ts';
import { openNode } from '../../support/in-process-node.ts';

const DIR = new URL('released/', import.meta.url);

function stringifySpecialNumbers(_: string, value: unknown): unknown {
  return typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value)) ? String(value) : value;
}

test.each(readdirSync(DIR).filter((name) => name.endsWith('.rdb')))('%s loads to its listing', async (name) => {
  const node = await openNode();
  node.load(readFileSync(new URL(name, DIR)));
  const lines = Object.entries(await readDataset(node)).map((key) => JSON.stringify(key, stringifySpecialNumbers));
  expect(lines.sort()).toEqual(
    readFileSync(new URL(name.replace('.rdb', '.txt'), DIR), 'utf8')
      .trimEnd()
      .split('\n'),
  );
});
