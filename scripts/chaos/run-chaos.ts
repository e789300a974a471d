/** Runs the scenarios named on the command line, and reports their results. */
import { randomInt } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgsStringToArgv } from 'string-argv';
import { isLoopback } from '../../node/protocol/addresses.ts';
import { CLI_PATH } from '../system/paths.ts';
import { findReferenceProgram } from '../system/reference-programs.ts';
import { escapeControlCharacters } from '../terminal/escape.ts';
import { formatTable } from '../terminal/table.ts';
import { UserError } from '../terminal/user-error.ts';
import { loadScenario, SCENARIO_NAMES } from './load-scenario.ts';
import { renderPage } from './report/page.ts';
import type { Report } from './report/run.ts';
import { formatReport, Progress } from './report/terminal.ts';
import { runScenario } from './run-scenario.ts';

export interface ChaosOptions {
  scenarios: string[];
  seed: number | undefined;
  repeat: number;
  duration: number;
  report: string | undefined;
  server: string;
  toxiproxy: string | undefined;
  list: boolean;
  json: boolean;
}

function parseServerCommand(text: string): string[] {
  const [program, ...args] = parseArgsStringToArgv(text);
  if (!program) throw new UserError('--server takes a command, such as valkey-server.');
  if (program === 'slotkeep') return [process.execPath, CLI_PATH, ...args];
  return [program === 'valkey-server' || program === 'redis-server' ? findReferenceProgram(program) : program, ...args];
}

function parseToxiproxyUrl(text: string): string {
  const url = URL.parse(text);
  if (url?.protocol === 'http:' && isLoopback(url.hostname.replace(/^\[|\]$/g, ''))) return url.origin;
  throw new UserError(
    '--toxiproxy takes a URL such as http://127.0.0.1:8474. The nodes can be reached on loopback only.',
  );
}

function saveReport(dir: string, report: Report): void {
  try {
    mkdirSync(dir, { recursive: true });
    writeFileSync(join(dir, 'report.json'), JSON.stringify(report));
    writeFileSync(join(dir, 'report.html'), renderPage(report));
  } catch (error) {
    throw new UserError(`The report cannot be written: ${(error as Error).message}`);
  }
}

/** Resolves to the exit code. */
export async function runChaos(options: ChaosOptions): Promise<number> {
  const scenarios = await Promise.all(
    (options.scenarios.length > 0 ? options.scenarios : SCENARIO_NAMES).map(loadScenario),
  );
  if (options.list) {
    console.log(
      formatTable(scenarios.map(({ name, description }) => [name, description].map(escapeControlCharacters))),
    );
    return 0;
  }
  const server = parseServerCommand(options.server);
  const toxiproxyUrl = options.toxiproxy === undefined ? undefined : parseToxiproxyUrl(options.toxiproxy);
  const { report: dir, repeat, seed: firstSeed = randomInt(1_000_000) } = options;
  const report: Report = { server: options.server, proxy: toxiproxyUrl ?? 'embedded', runs: [] };
  // Saved before the first run and after each, so that a bad path fails early and an interruption keeps finished runs.
  const save = () => dir !== undefined && saveReport(dir, report);
  save();

  for (let seed = firstSeed; seed < firstSeed + repeat; seed++) {
    for (const scenario of scenarios) {
      const progress = new Progress(
        `[${report.runs.length + 1}/${repeat * scenarios.length}] ${scenario.name}, seed ${seed}`,
      );
      const run = await runScenario(scenario, {
        server,
        toxiproxyUrl,
        seed,
        durationMs: options.duration * 1000,
        logDir: dir === undefined ? undefined : join(dir, 'logs', `${scenario.name}-${seed}`),
        onStarted: (describe) => (progress.describe = describe),
      });
      progress.finish(run);
      report.runs.push(run);
      save();
    }
  }

  console.log(options.json ? JSON.stringify(report) : formatReport(report));
  if (dir !== undefined) console.error(escapeControlCharacters(`The timelines are in ${join(dir, 'report.html')}`));
  const verdicts = new Set(report.runs.map(({ verdict }) => verdict));
  if (verdicts.has('broken')) return 1;
  return verdicts.has('error') ? 2 : 0;
}
