import { expect, test } from 'vitest';
import {
  createFractionGenerator,
  createWeighted,
  createZipf,
  fillPlaceholders,
} from '../../../scripts/bench/distributions.ts';
import { runSampleCommands, SAMPLE_COMMANDS } from '../../../scripts/bench/sample-commands.ts';
import { openNode } from '../../support/in-process-node.ts';
import { useServer } from '../../support/index.ts';

const node = useServer();

const NOT_DATA = ['connection', 'server', 'cluster'];
/** The KILL commands need a running script, and PFSELFTEST takes a reference server seconds. */
const EXCLUDED = ['PFSELFTEST', 'SCRIPT KILL', 'FUNCTION KILL'];

test('the sample commands include every data command', async () => {
  const { commands } = await openNode();
  const names = [...commands.groups]
    .filter(([, group]) => !NOT_DATA.includes(group))
    .flatMap(([{ spec }]) => spec.subcommands?.map((sub) => `${spec.name} ${sub.name}`) ?? [spec.name]);
  const called = new Set(SAMPLE_COMMANDS.flatMap(([first, second]) => [first, `${first} ${second}`]));

  expect(names).toEqual(expect.arrayContaining(['GET', 'XGROUP CREATE']));
  expect(names.filter((name) => !called.has(name) && !name.endsWith(' HELP')).sort()).toEqual(EXCLUDED.toSorted());
});

test('every sample command is valid, and they leave no key behind', async () => {
  await runSampleCommands(node.port, true);
  await runSampleCommands(node.port, true);
  expect(await node.client.call('DBSIZE')).toBe(0);
});

test('the probability of an index is proportional to its weight', () => {
  expect([0, 0.24, 0.25, 0.999].map(createWeighted([1, 0, 3]))).toEqual([0, 0, 2, 2]);
});

test("by Zipf's law the first of 1,000 keys gets 13% of the draws, and the second half as many", () => {
  const [nextRandom, drawKeyIndex] = [createFractionGenerator(), createZipf(1000)];
  const counts = Array<number>(1000).fill(0);
  for (let draw = 0; draw < 200_000; draw++) counts[drawKeyIndex(nextRandom())]++;
  counts.sort((a, b) => b - a);

  expect(counts[0] / 200_000).toBeCloseTo(0.129, 2);
  expect(counts[1] / 200_000).toBeCloseTo(0.065, 2);
  expect(counts[999]).toBeGreaterThan(0);
});

test('__rand_1st__ is one number throughout a sequence', () => {
  let next = 1;
  expect(fillPlaceholders('SET a:__rand_1st__ __rand_int__ ; DEL a:__rand_1st__', () => next++)).toBe(
    'SET a:000000000001 000000000002 ; DEL a:000000000001',
  );
});
