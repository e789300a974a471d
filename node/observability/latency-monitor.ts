/** The recent latency spikes that reached `latency-monitor-threshold`, by event. */
import type { Clock } from '../platform/platform.ts';

/** The advice of LATENCY DOCTOR, by event. */
const ADVICE = {
  command: 'A command was slow. SLOWLOG GET names it; read large values incrementally, with commands such as SCAN.',
  'fast-command':
    'An O(1) or O(log N) command was slow. If SLOWLOG GET shows no large value, the process was not scheduled.',
  housekeeping: 'A slice of expiry, eviction, compaction or saving exceeded its 1 ms budget. Look for very large keys.',
  'event-loop':
    'A timer ran late. If no other event explains it, the host is short of CPU or is swapping, or the garbage collector ran.',
  'commit-wait':
    'A reply waited for its write to be committed. Check the disk, and the disks and links of the replicas.',
};

export type LatencyEvent = keyof typeof ADVICE;

const MAX_SAMPLES = 160;
const GRAPH_ROWS = 4;

export interface LatencySeries {
  /** The maximum duration of each second that had a spike, oldest first. */
  readonly samples: { timestampSeconds: number; durationMs: number }[];
  /** These three fields cover the time since the last reset. */
  maxMs: number;
  totalMs: number;
  count: number;
}

export class LatencyMonitor {
  /** Infinity disables the monitor. */
  thresholdMs = Number.POSITIVE_INFINITY;
  readonly series = new Map<string, LatencySeries>();

  private readonly clock: Clock;

  constructor(clock: Clock) {
    this.clock = clock;
  }

  record(event: LatencyEvent, exactMs: number): void {
    if (exactMs < this.thresholdMs) return;
    const durationMs = Math.floor(exactMs);
    const timestampSeconds = Math.floor(this.clock.readWallMs() / 1000);
    const series = this.series.get(event) ?? { samples: [], maxMs: 0, totalMs: 0, count: 0 };
    this.series.set(event, series);
    series.maxMs = Math.max(series.maxMs, durationMs);
    series.totalMs += durationMs;
    series.count++;
    const last = series.samples.at(-1);
    if (last?.timestampSeconds === timestampSeconds) last.durationMs = Math.max(last.durationMs, durationMs);
    else if (series.samples.push({ timestampSeconds, durationMs }) > MAX_SAMPLES) series.samples.shift();
  }

  diagnose(): string {
    const findings = [...this.series].map(
      ([event, { count, totalMs, maxMs }]) =>
        `${event}: ${count} ${count === 1 ? 'delay' : 'delays'}, ${Math.round(totalMs / count)} ms on average, ` +
        `${maxMs} ms at worst.\n  ${ADVICE[event as LatencyEvent]}\n`,
    );
    if (findings.length > 0) return findings.join('\n');
    return Number.isFinite(this.thresholdMs)
      ? `No delay has reached ${this.thresholdMs} ms.\n`
      : 'The latency monitor is off. Turn it on with CONFIG SET latency-monitor-threshold <milliseconds>.\n';
  }
}

/** Renders a bar chart with one column for each sample. */
export function renderGraph(event: string, { samples, maxMs }: LatencySeries, nowMs: number): string {
  const durationsMs = samples.map(({ durationMs }) => durationMs);
  const highMs = Math.max(...durationsMs);
  const rows = Array.from({ length: GRAPH_ROWS }, (_, row) =>
    durationsMs.map((ms) => (ms * GRAPH_ROWS > highMs * (GRAPH_ROWS - 1 - row) ? '#' : ' ')).join(''),
  );
  return [
    `${event} - high ${highMs} ms, low ${Math.min(...durationsMs)} ms (all time high ${maxMs} ms)`,
    ...rows,
    `The first column is from ${Math.floor(nowMs / 1000) - samples[0].timestampSeconds} s ago.\n`,
  ].join('\n');
}
