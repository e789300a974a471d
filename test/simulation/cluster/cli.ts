/** Runs a range of seeds and prints the result. ../sweep.ts bundles and starts this module. */
import { parseArgs } from 'node:util';
import { PLANTED_BUGS } from './planted-bugs.ts';
import { runSimulation } from './simulation.ts';
import { Violation } from './violation.ts';

export interface SeedReport {
  readonly seed: number;
  readonly traceHash: number;
  readonly counters: Record<string, number>;
  readonly failure?: { readonly code: string; readonly message: string };
}

const { values } = parseArgs({
  options: {
    first: { type: 'string', default: '1' },
    count: { type: 'string', default: '1' },
    bug: { type: 'string' },
    'max-failures': { type: 'string', default: '10' },
    timeline: { type: 'boolean', default: false },
    json: { type: 'boolean', default: false },
  },
});
const [firstSeed, seedCount, maxFailureCount] = [values.first, values.count, values['max-failures']].map(Number);
const bug = values.bug === undefined ? undefined : PLANTED_BUGS[values.bug];
if (![firstSeed, seedCount, maxFailureCount].every(Number.isSafeInteger) || (values.bug !== undefined && !bug)) {
  console.error(
    `--first, --count and --max-failures take integers, and --bug one of: ${Object.keys(PLANTED_BUGS).join(', ')}`,
  );
  process.exit(2);
}
bug?.plant();

const totals: Record<string, number> = {};
const failedSeeds: number[] = [];
let seed = firstSeed;
for (; seed < firstSeed + seedCount && failedSeeds.length < maxFailureCount; seed++) {
  const { error, trace } = await runSimulation(seed, bug);
  const failure =
    error instanceof Violation
      ? { code: error.code, message: error.message }
      : error && { code: 'exception', message: `${error.stack}` };
  if (failure) failedSeeds.push(seed);
  for (const [name, count] of Object.entries(trace.counters)) totals[name] = (totals[name] ?? 0) + count;
  if (values.json) {
    const report: SeedReport = { seed, traceHash: trace.hash, counters: trace.counters, failure };
    console.log(JSON.stringify(report));
    continue;
  }
  if (values.timeline || (failure && failedSeeds.length === 1)) console.log(trace.formatTimeline());
  if (failure) console.log(`Seed ${seed} failed (${failure.code}): ${failure.message}`);
}

if (!values.json) {
  const { user, system } = process.cpuUsage();
  const cpuSeconds = Math.round((user + system) / 1e6);
  for (const name of Object.keys(totals).sort()) console.log(`${String(totals[name]).padStart(9)}  ${name}`);
  console.log(
    `${seed - firstSeed} seeds from ${firstSeed} in ${cpuSeconds} CPU seconds; failed: ${failedSeeds.join(' ') || 'none'}`,
  );
}
process.exitCode = failedSeeds.length > 0 ? 1 : 0;
