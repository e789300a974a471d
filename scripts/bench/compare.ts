/** Computes a case's medians, its ratio to the best reference server, and whether it meets its target. */
import type { Measurement, Target } from './row.ts';

export interface ServerResult {
  server: string;
  median: number;
  rounds: number[];
  details: Record<string, number>;
}

export interface CaseResult {
  name: string;
  servers: ServerResult[];
  target: Target;
  /**
   * The best reference median divided by Slotkeep's: above 1, Slotkeep is better. Undefined unless both were measured.
   */
  ratio?: number;
  /** Undefined if a server that the target needs was not measured. */
  isMet?: boolean;
}

function computeMedian(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

function summarizeRounds(server: string, measurements: Measurement[]): ServerResult {
  const rounds = measurements.map(({ value }) => value);
  const details = Object.keys(measurements[0].details ?? {}).map((heading) => [
    heading,
    computeMedian(measurements.map((measurement) => measurement.details?.[heading] ?? Number.NaN)),
  ]);
  return { server, median: computeMedian(rounds), rounds, details: Object.fromEntries(details) };
}

export function compareServers(roundsByServer: Map<string, Measurement[]>): CaseResult {
  const [[{ name, target }]] = roundsByServer.values();
  const servers = [...roundsByServer].map(([server, measurements]) => summarizeRounds(server, measurements));
  const slotkeepMedian = servers.find(({ server }) => server === 'slotkeep')?.median;
  if (slotkeepMedian === undefined) return { name, servers, target };
  const referenceMedians = servers.filter(({ server }) => server !== 'slotkeep').map((reference) => reference.median);
  const ratio =
    referenceMedians.length > 0 && slotkeepMedian > 0 ? Math.min(...referenceMedians) / slotkeepMedian : undefined;
  if ('atMost' in target) return { name, servers, target, ratio, isMet: slotkeepMedian <= target.atMost };
  return { name, servers, target, ratio, isMet: ratio === undefined ? undefined : ratio >= target.ratio };
}

export function computeMeanRatio(cases: CaseResult[]): number | undefined {
  const logs = cases.flatMap(({ ratio }) => (ratio === undefined ? [] : [Math.log(ratio)]));
  return logs.length === 0 ? undefined : Math.exp(logs.reduce((sum, log) => sum + log) / logs.length);
}
