/** Runs benchmark rows. Rounds alternate between the servers, so that drift in machine speed affects them equally. */
import { execFileSync } from 'node:child_process';
import { cpus } from 'node:os';
import { UserError } from '../terminal/user-error.ts';
import { ROWS, type RowName } from './catalog.ts';
import { type CaseResult, compareServers, computeMeanRatio } from './compare.ts';
import { chooseCores } from './machine.ts';
import { formatRow, type RowResult } from './report.ts';
import { cleanUpOnSignals } from './resources.ts';
import type { Measurement, Row, Trial } from './row.ts';
import { getServerProgram } from './server.ts';
import type { ServerName } from './server-names.ts';

export interface BenchOptions {
  rows: RowName[];
  servers: ServerName[];
  rounds: number;
  scale: number;
  only?: string;
  json: boolean;
}

async function runTrial(trial: Trial<string>, label: string, servers: string[], rounds: number): Promise<CaseResult[]> {
  const results = servers.map((): Measurement[][] => []);
  for (let round = 0; round < rounds; round++) {
    for (let step = 0; step < servers.length; step++) {
      const index = (round + step) % servers.length;
      console.error(`${label}, round ${round + 1} of ${rounds}: ${servers[index]}`);
      results[index].push(await trial(servers[index]));
    }
  }
  const measuredServers = servers
    .map((server, index) => ({ server, runs: results[index] }))
    .filter(({ runs }) => runs[0][0]);
  return (measuredServers[0]?.runs[0] ?? []).map((_, position) =>
    compareServers(new Map(measuredServers.map(({ server, runs }) => [server, runs.map((run) => run[position])]))),
  );
}

async function runRow(name: RowName, options: BenchOptions): Promise<RowResult> {
  const row = (await ROWS[name]()).row as Row<string>;
  const hasReferenceServers = options.servers.some((server) => server !== 'slotkeep');
  const competitors = (hasReferenceServers && row.competitors) || options.servers;
  const trials = row.createTrials({
    // Round up to a multiple of 100, so that a fill divides into deep pipelines.
    scaleCount: (count) => (options.scale === 1 ? count : Math.ceil((count * options.scale) / 100) * 100),
    isSelected: (caseName) => caseName.toLowerCase().includes(options.only?.toLowerCase() ?? ''),
  });
  const cases: CaseResult[] = [];
  for (const [index, trial] of trials.entries()) {
    const label = trials.length > 1 ? `${name} ${index + 1}/${trials.length}` : name;
    cases.push(...(await runTrial(trial, label, competitors, options.rounds)));
  }
  const ratio = computeMeanRatio(cases);
  const target = row.meanRatio;
  const mean = ratio && target ? { ratio, target, isMet: ratio >= target } : undefined;
  return { name, title: row.title, unit: row.unit, cases, mean };
}

/** Returns the server's name and version. Throws if a reference server is not installed, so that a run fails early. */
function describeServer(server: ServerName): string {
  if (server === 'slotkeep') return `slotkeep on Node ${process.version}`;
  const version = execFileSync(getServerProgram(server)[0], ['--version'], { encoding: 'utf8' });
  return `${server} ${/v=(\S+)/.exec(version)?.[1]}`;
}

export async function runBench(options: BenchOptions): Promise<void> {
  const { rounds, scale, json } = options;
  const setup = {
    cpu: cpus()[0].model,
    cores: chooseCores(),
    servers: options.servers.map(describeServer),
    rounds,
    scale,
  };
  const print = (text: string) => json || console.log(text);
  print(`${setup.servers.join(', ')}; ${setup.cpu}; median of ${rounds}`);
  print(scale === 1 ? '' : `Sizes are ${scale} of those in the titles. The targets are meant for full size.\n`);

  cleanUpOnSignals();
  const rows: RowResult[] = [];
  for (const name of options.rows) {
    const result = await runRow(name, options);
    if (result.cases.length === 0) continue;
    rows.push(result);
    print(formatRow(result));
  }
  if (rows.length === 0) throw new UserError(`No case has "${options.only}" in its name. Try a command or a type.`);
  if (json) console.log(JSON.stringify({ ...setup, rows }, undefined, 2));
}
