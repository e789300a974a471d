/** The result of a run, shared by the terminal, JSON and HTML reports. */
import type { Call, Finding, FindingKind, Outcome } from '../check/history.ts';
import type { Fault } from '../harness/fault-log.ts';
import type { RoleHistory } from '../harness/roles.ts';

const MAX_STEPS = 400;
const MIN_STEP_MS = 200;
const NOTABLE_STALL_MS = 500;

/** Statistics of the calls that ended in one time bucket. Latencies cover only calls with the outcome `done`. */
export interface Step {
  readonly doneCount: number;
  readonly otherCount: number;
  readonly medianMs?: number;
  readonly slowestMs?: number;
}

export interface Run {
  readonly scenario: string;
  readonly description: string;
  readonly seed: number;
  /** `error` means that the run itself failed, so the guarantees were not evaluated. */
  verdict: 'held' | 'broken' | 'error';
  error?: string;
  durationMs: number;
  calls: Record<Outcome, number>;
  /** The longest interval in which some shard retained no write. */
  longestGapMs?: number;
  /**
   * The longest event loop delay of this process, which runs the clients and proxies. It acts as an additional fault.
   */
  longestStallMs: number;
  findings: Finding[];
  faults: readonly Fault[];
  roles: readonly RoleHistory[];
  stepMs: number;
  steps: readonly Step[];
}

export interface Report {
  readonly server: string;
  readonly proxy: string;
  readonly runs: Run[];
}

export function summarizeCalls(
  history: readonly Call[],
  durationMs: number,
): Pick<Run, 'durationMs' | 'calls' | 'stepMs' | 'steps'> {
  const stepMs = Math.max(MIN_STEP_MS, Math.ceil(durationMs / MAX_STEPS));
  const buckets = Array.from({ length: Math.floor(durationMs / stepMs) }, (): Call[] => []);
  const calls = { done: 0, failed: 0, unknown: 0 };
  for (const call of history) {
    calls[call.outcome]++;
    buckets[Math.floor(call.endedAtMs / stepMs)]?.push(call);
  }
  const steps = buckets.map((bucket) => {
    const latenciesMs = bucket
      .filter(({ outcome }) => outcome === 'done')
      .map(({ startedAtMs, endedAtMs }) => endedAtMs - startedAtMs)
      .sort((a, b) => a - b);
    const doneCount = latenciesMs.length;
    return {
      doneCount,
      otherCount: bucket.length - doneCount,
      medianMs: latenciesMs[doneCount >> 1],
      slowestMs: latenciesMs.at(-1),
    };
  });
  return { durationMs, calls, stepMs, steps };
}

export function createEmptyRun({ name, description }: { name: string; description: string }, seed: number): Run {
  return {
    scenario: name,
    description,
    seed,
    verdict: 'error',
    longestStallMs: 0,
    findings: [],
    faults: [],
    roles: [],
    ...summarizeCalls([], 0),
  };
}

function countFindings({ findings }: Run, ...kinds: FindingKind[]): number {
  return findings.reduce((sum, { kind, count }) => sum + (kinds.includes(kind) ? count : 0), 0);
}

export function formatSeconds(timeMs: number, digits = 1): string {
  return `${(timeMs / 1000).toFixed(digits)} s`;
}

/** The first row is the header. */
export function buildSummaryRows(runs: readonly Run[]): string[][] {
  const rows = runs.map((run) => {
    const { scenario, seed, calls, longestGapMs, verdict } = run;
    const counts = [
      countFindings(run, 'lost'),
      countFindings(run, 'extra'),
      countFindings(run, 'stale'),
      countFindings(run, 'total', 'lock', 'early', 'diverged', 'crash', 'stuck'),
    ];
    // `longestGapMs` is undefined if the history was never checked.
    const checkedCells =
      longestGapMs === undefined ? ['-', '-', '-', counts[3], '-'] : [...counts, formatSeconds(longestGapMs)];
    return [scenario, seed, calls.done, calls.failed, calls.unknown, ...checkedCells, verdict].map(String);
  });
  return [
    ['scenario', 'seed', 'done', 'failed', 'unknown', 'lost', 'extra', 'stale', 'other', 'no service', 'verdict'],
    ...rows,
  ];
}

/** Returns a warning if event loop delays distorted the measured times. */
export function describeStall({ longestStallMs }: Run): string | undefined {
  if (longestStallMs < NOTABLE_STALL_MS) return undefined;
  return `A busy machine stalled the clients and every link for up to ${formatSeconds(longestStallMs)}, which adds to the times.`;
}

export function formatConclusion(runs: readonly Run[]): string {
  const countRuns = (verdict: Run['verdict']) => runs.filter((run) => run.verdict === verdict).length;
  const lostCount = runs.reduce((sum, run) => sum + countFindings(run, 'lost'), 0);
  const ofRunCountText = `of ${runs.length} ${runs.length === 1 ? 'run' : 'runs'}`;
  const sentences = [
    countRuns('broken') &&
      `A guarantee was violated in ${countRuns('broken')} ${ofRunCountText}. Acknowledged writes lost: ${lostCount}.`,
    countRuns('error') && `${countRuns('error')} ${ofRunCountText} could not be carried out.`,
  ];
  return sentences.filter(Boolean).join(' ') || `The guarantees held in ${runs.length} ${ofRunCountText}.`;
}
