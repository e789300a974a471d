/**
 * Random commands get the same replies from Slotkeep as from Valkey, for each family alone and for all mixed.
 *
 *     npm run test:interop -- differential -t 'family string'     one family
 *     SEEDS=200 npm run test:interop -- differential              a longer search
 *     FIRST_SEED=17 SEEDS=1 npm run test:interop -- differential  one failure again
 */
import { describe, expect, test } from 'vitest';
import { useServer } from '../../support/index.ts';
import { generateSteps, LOW_THRESHOLDS, loadWorkloads, type Workloads } from '../../support/workloads/workload.ts';
import { Comparison } from './comparison.ts';
import { getReleaseDifferences } from './releases.ts';

const FIRST_SEED = Number(process.env.FIRST_SEED ?? 1);
const SEEDS = Number(process.env.SEEDS ?? 5);
const STEPS_PER_FAMILY = 1000;

const all = await loadWorkloads();
const runs: [string, Workloads][] = [...all].map((item) => [`family ${item[0]}`, new Map([item])]);
runs.push(['mixed', all]);

const slotkeep = useServer({ args: [...LOW_THRESHOLDS, '--appendonly', 'no'] });
const referenceServer = useServer({ args: LOW_THRESHOLDS, reference: 'valkey' });

describe.each(runs)('%s', (_name, running) => {
  test.each([2, 3])('agrees with Valkey in RESP%i', { timeout: 60_000 + SEEDS * 2000 }, async (protocol) => {
    const release = getReleaseDifferences(await referenceServer.client.call<string>('INFO', 'server'));
    const comparison = new Comparison(slotkeep, referenceServer, protocol, all, running, release);
    for (let seed = FIRST_SEED; seed < FIRST_SEED + SEEDS; seed++) {
      const difference = await comparison.check(generateSteps(running, seed, STEPS_PER_FAMILY * running.size));
      if (difference !== undefined) expect.fail(`Seed ${seed}:\n${difference}`);
    }
  });
});
