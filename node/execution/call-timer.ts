/**
 * Decides which calls are timed.
 *
 * Reading the clock twice costs a quarter of a pipelined GET, so only one call in 64 of a command is timed.
 * Every call is timed where the cost is negligible, or where the call may be slow:
 * - a command whose last timed call was slow, or a large request;
 * - a command that is not quick, inside a transaction or a script;
 * - a short read, whose cost is nearly all the kernel's;
 * - the batches that follow a slow one;
 * - everything, under a threshold so low that the batch clock, which counts milliseconds, could miss it.
 * An untimed call that has a large reply, or whose command is not quick, is followed by one clock read. If the clock
 * has advanced past the threshold, the call is charged the time since the previous read.
 */
import type { ShardClock } from '../keyspace/shard-clock.ts';
import type { Call } from './call.ts';
import type { Command } from './command.ts';
import { Histogram } from './histogram.ts';

const SAMPLING_INTERVAL = 64;
/** Above this duration, the cost of reading the clock is negligible. */
const LONG_MICROS = 10;
const MAX_SHORT_BATCH = 4;
const DEFAULT_LARGE_BYTES = 16 * 1024;
const MIN_SAMPLED_THRESHOLD_MICROS = 2000;
/** Timing this many calls costs less than the slow batch that triggered it. */
const CALLS_TIMED_AFTER_SLOW_BATCH = 16_384;

/** Receives every call that reached a threshold, and possibly some that did not. */
export type OutlierListener = (call: Call, command: Command, micros: number, replyBytes: number) => void;

export class CallTimer {
  /** A call is timed when `calls & skipMask` is 0 for its command. */
  skipMask = SAMPLING_INTERVAL - 1;
  /** A request above this size is always timed, and a reply above it is followed by a clock read. */
  largeBytes = DEFAULT_LARGE_BYTES;
  keepsHistograms = false;
  /** True if the last call was slow enough that the cached time must be refreshed before the next request. */
  hasTimePassed = false;
  onOutlier: OutlierListener | undefined = undefined;
  private slowMicros = Number.POSITIVE_INFINITY;
  private defaultSkipMask = SAMPLING_INTERVAL - 1;
  private forcedTimingCount = 0;
  private batchStartMs = 0;

  /** Sets the lowest thresholds among all command logs and monitors. Infinity disables a threshold. */
  setThresholds(slowMicros: number, largeBytes: number): void {
    this.slowMicros = slowMicros;
    this.largeBytes = Math.min(largeBytes, DEFAULT_LARGE_BYTES);
    this.skipMask = this.defaultSkipMask = slowMicros < MIN_SAMPLED_THRESHOLD_MICROS ? 0 : SAMPLING_INTERVAL - 1;
  }

  /** `isLast` is true if no further request has been read from the connection. */
  beginBatch(requestCount: number, isLast: boolean, nowMs: number): void {
    this.batchStartMs = nowMs;
    if ((isLast && requestCount <= MAX_SHORT_BATCH) || this.forcedTimingCount > 0) this.skipMask = 0;
    if (this.forcedTimingCount > 0) this.forcedTimingCount -= requestCount;
  }

  endBatch(clock: ShardClock): void {
    if (this.skipMask !== 0 && (clock.readMs() - this.batchStartMs) * 1000 >= this.slowMicros) {
      this.forcedTimingCount = CALLS_TIMED_AFTER_SLOW_BATCH;
    }
    this.skipMask = this.defaultSkipMask;
  }

  /** Returns true if the call must be timed regardless of sampling. */
  mustTime(call: Call, command: Command): boolean {
    return command.stats.wasSlow || call.args.rawSize > this.largeBytes || !(command.isQuick || call.canSuspend);
  }

  /** Records a timed call. Must run before `stats.calls` is incremented. */
  record(call: Call, command: Command, micros: number, replyBytes: number): void {
    const { stats } = command;
    const isLarge = call.args.rawSize > this.largeBytes;
    const weight = this.mustTime(call, command) ? 1 : this.skipMask + 1;
    stats.wasSlow = micros > LONG_MICROS;
    this.hasTimePassed ||= stats.wasSlow;
    // A blocked command runs again when it is unblocked, and is recorded then.
    if (call.client.suspension?.isOpenEnded) return;
    stats.micros += micros * weight;
    if (this.keepsHistograms) {
      stats.histogram ??= new Histogram();
      stats.histogram.record(micros, weight);
    }
    if (micros >= this.slowMicros || isLarge || replyBytes > this.largeBytes) {
      this.onOutlier?.(call, command, micros, replyBytes);
    }
  }

  /** Checks whether a call that was not timed was slow or had a large reply. */
  checkUntimed(call: Call, command: Command, replyBytes: number): void {
    const elapsedMicros = (call.keyspace.clock.readMs() - call.unit.nowMs) * 1000;
    if (elapsedMicros >= this.slowMicros || replyBytes > this.largeBytes) {
      this.onOutlier?.(call, command, elapsedMicros, replyBytes);
      this.skipMask = 0;
    }
    this.hasTimePassed ||= elapsedMicros !== 0;
  }
}
