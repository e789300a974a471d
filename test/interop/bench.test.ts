import { describe, expect, test } from 'vitest';
import { LONG_ROW_NAMES, ROW_NAMES, type RowName } from '../../scripts/bench/catalog.ts';
import { fillPlaceholders } from '../../scripts/bench/distributions.ts';
import { loadFamilies } from '../../scripts/bench/load-families.ts';
import type { RowResult } from '../../scripts/bench/report.ts';
import { SERVER_NAMES } from '../../scripts/bench/server-names.ts';
import { runCli } from '../support/cli.ts';
import { createTestDir, useServer } from '../support/index.ts';

/**
 * Each fault takes a reference server half a minute at any scale. test/node/cluster/faults.test.ts runs them on
 * Slotkeep.
 */
const QUICK_ROWS = ROW_NAMES.filter((name) => name !== 'faults' && !LONG_ROW_NAMES.includes(name));
/**
 * One or two cases exercise a row's code. The commands of the long tables are tested below, without starting processes.
 */
const ONLY: Partial<Record<RowName, string>> = {
  strings: 'GET, pipeline 128',
  'ways-in': 'TLS: GET, pipeline',
  values: '5 KB',
  connections: '100 connections, pipeline',
  defaults: 'no pipeline',
  durable: 'pipeline 128',
  commands: 'BLPOP',
  'collection-memory': 'list: 10',
  router: 'MGET',
};
const COMPETITORS: Partial<Record<RowName, string[]>> = {
  router: ['twemproxy'],
  sdk: ['node-redis', 'ioredis', 'glide'],
};
/** At this scale a row mostly waits, for example for a reference cluster to settle. */
const CONCURRENCY = 4;

async function runRow(row: RowName, only = ''): Promise<RowResult> {
  const options = ['--scale', '0.002', '--rounds', '1', '--json', ...(only ? ['--only', only] : [])];
  const { code, stdout, stderr } = await runCli(['bench', row, ...options]);
  expect(code, stderr).toBe(0);
  return JSON.parse(stdout).rows[0];
}

const expectMedians = (servers: string[]) => servers.map((server) => ({ server, median: expect.any(Number) }));

test('the rows of the benchmark run, on Slotkeep and on both reference servers', { timeout: 600_000 }, async () => {
  const rows = [...QUICK_ROWS];
  const runWorker = async () => {
    for (let row = rows.shift(); row; row = rows.shift()) {
      const { name, cases } = await runRow(row, ONLY[row]);
      expect(name).toBe(row);
      for (const { servers } of cases) {
        expect(servers, name).toMatchObject(expectMedians(['slotkeep', ...(COMPETITORS[row] ?? ['valkey', 'redis'])]));
      }
      if (row === 'strings') expect(cases[0].ratio).toBeGreaterThan(0);
    }
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, runWorker));
});

test('the long rows run on Slotkeep', { timeout: 300_000 }, async () => {
  const options = ['--servers', 'slotkeep', '--scale', '0.0002', '--rounds', '1', '--json'];
  const { code, stdout, stderr } = await runCli(['bench', ...LONG_ROW_NAMES, ...options]);
  expect(code, stderr).toBe(0);

  const rows: RowResult[] = JSON.parse(stdout).rows;
  expect(rows.map(({ name }) => name)).toEqual(LONG_ROW_NAMES);
  for (const { servers } of rows.flatMap(({ cases }) => cases)) expect(servers[0].median).toBeGreaterThan(0);
});

test('a command that no reference server has is timed without a ratio', async () => {
  const { cases } = await runRow('commands', 'BF.ADD, large');
  expect(cases).toMatchObject([{ servers: expectMedians(['slotkeep']) }]);
  expect(cases[0].ratio).toBeUndefined();
});

describe.each(SERVER_NAMES)('on %s', (name) => {
  const reference = name === 'slotkeep' ? undefined : name;
  const server = useServer({ reference });

  test('no command of a family is rejected', async () => {
    const families = (await loadFamilies()).filter(({ isSlotkeepOnly }) => !(isSlotkeepOnly && reference));
    const cases = families.flatMap(({ commands, memory }) => [
      ...commands.flatMap((benchmarkCase) =>
        'timed' in benchmarkCase
          ? [[benchmarkCase.prepare ?? 'PING', ...benchmarkCase.setup, benchmarkCase.timed]]
          : [],
      ),
      ...memory.map(({ command }) => [command]),
    ]);
    expect(cases.length).toBeGreaterThan(100);
    for (const sequences of cases) {
      for (const command of fillPlaceholders(['FLUSHALL', ...sequences].join(' ; '), () => 1).split(' ; ')) {
        expect(await server.client.send(...command.split(' ')), command).not.toMatch(/^-/);
      }
    }
  });
});

test('a missing reference server is reported before anything is measured', async () => {
  const dir = createTestDir();
  expect(await runCli(['bench'], undefined, { VALKEY_BIN: dir })).toEqual({
    code: 1,
    stdout: '',
    stderr: expect.stringMatching(`^slotkeep: valkey-server .*${dir}.*VALKEY_BIN.*\n$`),
  });
});
