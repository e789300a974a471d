/**
 * Random faults break no guarantee of real nodes, a seed replays exactly, and the checks catch planted bugs.
 * Each run is a process of its own, from a bundle.
 */
import { execFile } from 'node:child_process';
import { mkdtempDisposable } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { bundleSimulator, V8_FLAGS } from './bundle.ts';
import type { SeedReport } from './cluster/cli.ts';
import { PLANTED_BUGS } from './cluster/planted-bugs.ts';
import { FAULTS } from './cluster/simulation.ts';

const SEEDS_PER_BATCH = 50;
const MAX_SEED_COUNT = 600;
const MAX_SEEDS_PER_BUG = 50;
const TIMEOUT_MS = 600_000;
const REQUIRED_COUNTERS = [
  'acknowledged read',
  'acknowledged write',
  'failover',
  'full sync',
  'partial sync',
  'atomic migration',
  'key-by-key migration',
  'chunked key',
  'AOF rewrite',
  'torn write',
  'quarantine',
  'backpressure',
  'waived seed',
  ...['MOVED', 'ASK', 'TRYAGAIN', 'CLUSTERDOWN', 'MISCONF'].map((code) => `${code} reply`),
  ...Object.keys(FAULTS).map((name) => `fault ${name}`),
];

const directory = await mkdtempDisposable(join(tmpdir(), 'slotkeep-simulator-'));
const bundlePath = await bundleSimulator(directory.path);
afterAll(() => directory.remove());

/** Exit code 1 only means that a seed has failed, which its report shows. */
function runSeeds(firstSeed: number, seedCount: number, ...options: string[]): Promise<SeedReport[]> {
  const args = [...V8_FLAGS, bundlePath, '--json', `--first=${firstSeed}`, `--count=${seedCount}`, ...options];
  return new Promise((resolve, reject) => {
    execFile(process.execPath, args, { timeout: TIMEOUT_MS }, (error, stdout, stderr) => {
      if (stderr !== '' || (error && error.code !== 1)) reject(error ?? new Error(stderr));
      else
        resolve(
          stdout
            .trim()
            .split('\n')
            .map((line) => JSON.parse(line)),
        );
    });
  });
}

function listMissingCounters(reports: readonly SeedReport[]): string[] {
  return REQUIRED_COUNTERS.filter((name) => !reports.some(({ counters }) => name in counters));
}

/** Any change to a node changes what each seed reaches, so a fixed number of seeds would have to be much larger. */
async function runUntilCovered(): Promise<SeedReport[]> {
  const reports: SeedReport[] = [];
  while (reports.length < MAX_SEED_COUNT && listMissingCounters(reports).length > 0) {
    reports.push(...(await runSeeds(reports.length + 1, SEEDS_PER_BATCH)));
  }
  return reports;
}

let sharedReports: Promise<SeedReport[]> | undefined;

function getSharedReports(): Promise<SeedReport[]> {
  return (sharedReports ??= runUntilCovered());
}

test('the seeds break no guarantee, and reach every fault and mechanism', { timeout: TIMEOUT_MS }, async () => {
  const reports = await getSharedReports();

  const failures = reports.flatMap(({ seed, failure }) => (failure ? [{ seed, ...failure }] : []));
  expect(failures, 'see the timeline of a seed with: npm run simulate -- --first SEED').toEqual([]);
  expect(listMissingCounters(reports)).toEqual([]);
  // Such a seed does not check its final data against the history.
  expect(reports.filter(({ counters }) => 'waived seed' in counters).length).toBeLessThan(reports.length / 5);
});

test('a seed replays exactly in a new process, after other seeds than before', { timeout: TIMEOUT_MS }, async () => {
  const reports = await getSharedReports();

  const replayed = await runSeeds(reports.length - 4, 5);

  expect(replayed).toEqual(reports.slice(-5));
  expect(new Set(reports.map(({ traceHash }) => traceHash)).size).toBe(reports.length);
});

test.for(Object.entries(PLANTED_BUGS))('the bug %s is caught', { timeout: TIMEOUT_MS }, async ([name, { codes }]) => {
  const reports = await runSeeds(1, MAX_SEEDS_PER_BUG, `--bug=${name}`, '--max-failures=1');

  expect(reports.at(-1)?.failure).toMatchObject({ code: expect.toBeOneOf([...codes]) });
});
