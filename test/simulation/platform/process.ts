/**
 * One run of a program: its clocks, timers and open resources.
 *
 * Computing takes virtual time by moving `blockedUntilMs` ahead of the scheduler. What the process sends meanwhile
 * leaves at that later time, and its next event waits for it. A pause is the same with no code running.
 */
import type { Clock, Timer, Timers } from '../../../node/platform/platform.ts';
import type { SeededRandom } from './random.ts';
import type { ScheduledEvent, Scheduler, Thread } from './scheduler.ts';

/** 2027-01-01T00:00:00Z. */
const WALL_CLOCK_ORIGIN_MS = 1_798_761_600_000;
const CLOCK_READ_MS = 0.001;
/** Longer than a background slice, so that a slow read of the clock ends the slice. */
const SLOW_CLOCK_READ_MS = 1.1;
const EVENT_LOOP_ITERATION_MS = 0.01;

export interface ClockOptions {
  /** The speed of the monotonic clock, relative to virtual time. */
  readonly rate: number;
  /** How far the wall clock is ahead of virtual time. */
  readonly wallSkewMs: number;
  /** The probability that a read of the monotonic clock takes `SLOW_CLOCK_READ_MS`. */
  readonly slowReadProbability: number;
}

export const EXACT_CLOCK: ClockOptions = { rate: 1, wallSkewMs: 0, slowReadProbability: 0 };

/** Something that the operating system closes when the process ends. */
export interface ProcessResource {
  readonly description: string;
  onProcessExit(isPowerLoss: boolean): void;
}

export class SimulatedProcess implements Thread, Clock, Timers {
  isAlive = true;
  blockedUntilMs = 0;
  readonly resources = new Set<ProcessResource>();
  readonly scheduler: Scheduler;
  readonly random: SeededRandom;
  private readonly clockOptions: ClockOptions;
  private readonly startedAtMs: number;

  constructor(scheduler: Scheduler, random: SeededRandom, clockOptions = EXACT_CLOCK) {
    this.scheduler = scheduler;
    this.random = random;
    this.clockOptions = clockOptions;
    this.startedAtMs = scheduler.nowMs;
  }

  /** The virtual time that this process has reached. */
  get nowMs(): number {
    return Math.max(this.scheduler.nowMs, this.blockedUntilMs);
  }

  block(durationMs: number): void {
    this.blockedUntilMs = this.nowMs + durationMs;
  }

  /** Runs `callback` after `delayMs` of virtual time, unless the process has ended. */
  schedule(delayMs: number, callback: () => void): ScheduledEvent {
    return this.scheduler.scheduleAt(this.nowMs + delayMs, callback, this);
  }

  exit(isPowerLoss: boolean): void {
    this.isAlive = false;
    for (const resource of this.resources) resource.onProcessExit(isPowerLoss);
    this.resources.clear();
  }

  readWallMs(): number {
    return WALL_CLOCK_ORIGIN_MS + Math.floor(this.nowMs + this.clockOptions.wallSkewMs);
  }

  readMonotonicMs(): number {
    const { rate, slowReadProbability } = this.clockOptions;
    const isSlow = slowReadProbability > 0 && this.random.nextBoolean(slowReadProbability);
    this.block(isSlow ? SLOW_CLOCK_READ_MS : CLOCK_READ_MS);
    return (this.blockedUntilMs - this.startedAtMs) * rate;
  }

  readonly setTimeout = (callback: () => void, delayMs: number): Timer => this.startTimer(callback, delayMs, false);

  readonly setInterval = (callback: () => void, delayMs: number): Timer => this.startTimer(callback, delayMs, true);

  readonly setImmediate = (callback: () => void): void => void this.schedule(EVENT_LOOP_ITERATION_MS, callback);

  readonly sleep = (delayMs: number): Promise<void> => new Promise((resolve) => this.setTimeout(resolve, delayMs));

  readonly yieldToEventLoop = (): Promise<void> => new Promise((resolve) => this.setImmediate(resolve));

  private startTimer(callback: () => void, delayMs: number, isRepeating: boolean): Timer {
    const virtualDelayMs = Math.max(1, delayMs) / this.clockOptions.rate;
    const onExpiry = () => {
      if (isRepeating) event = this.schedule(virtualDelayMs, onExpiry);
      else this.resources.delete(timer);
      callback();
    };
    let event = this.schedule(virtualDelayMs, onExpiry);
    const timer = {
      description: isRepeating ? 'interval' : 'timeout',
      onProcessExit() {},
      cancel: () => {
        event.callback = undefined;
        this.resources.delete(timer);
      },
    };
    this.resources.add(timer);
    return timer;
  }
}
