import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { drawChart } from '../../../scripts/bench/chart.ts';
import { runCli } from '../../support/cli.ts';
import { createTestDir } from '../../support/index.ts';

const createRow = (name: string, ratios: Record<string, number | undefined>) => ({
  name,
  cases: Object.entries(ratios).map(([caseName, ratio]) => ({ name: caseName, ratio })),
});

test('the axis is logarithmic with a solid line at 1x, and a case without a reference server has no dot', () => {
  const svg = drawChart([createRow('values', { a: 0.25, b: 1, c: 2, d: 4, alone: undefined })]);
  expect([...svg.matchAll(/cx="(\d+)"/g)].map(([, x]) => Number(x))).toEqual([170, 395, 508, 620]);
  expect([...svg.matchAll(/M(\d+)[^>]*stroke-opacity="1"/g)].map(([, x]) => x)).toEqual(['395']);
});

test('each family has a line that names its lowest case, and names are escaped', () => {
  const svg = drawChart([createRow('commands', { 'a: GET': 2, 'a: <b>&': 0.5, 'b: SET': 3 })]);
  expect(svg).toMatch(/>commands: a<.*>0\.50x &#60;b&#62;&#38;<\/text>.*>commands: b<.*>3\.00x SET<\/text>/s);
  expect(svg).not.toContain('<b>');
});

test('--chart draws the runs of several files, and names an invalid file', async () => {
  const dir = createTestDir();
  for (const name of ['one', 'two'])
    writeFileSync(join(dir, name), JSON.stringify({ rows: [createRow(name, { a: 2 })] }));
  writeFileSync(join(dir, 'other'), '{}');

  expect((await runCli(['bench', '--chart', 'one', 'two'], dir)).stdout).toMatch(/^<svg .*>one<.*>two<.*<\/svg>\n$/s);
  expect(await runCli(['bench', '--chart', 'other'], dir)).toEqual({
    code: 1,
    stdout: '',
    stderr: expect.stringMatching(/^slotkeep: other .*--json.*\n$/),
  });
});
