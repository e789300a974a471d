/**
 * Runs long jobs in slices of a millisecond, one slice in each event loop iteration.
 *
 * A job is a generator that yields after each small step. Commands can run at any yield, so a job must not keep the
 * address or the Entry of a live key across one. A step that modifies keys does so in `executor.runUnit`.
 */

import type { Platform } from '../platform/platform.ts';
import type { UnitRunner } from './execution-unit.ts';

export type Job = Generator<void>;

function* runOnce(task: () => void): Job {
  yield task();
}

export class Background {
  /** A slice runs at least one step, so 0 makes it exactly one. */
  sliceMs = 1;
  onSlice: ((durationMs: number) => void) | undefined = undefined;
  /** Calls `runSlice` once no more urgent work is pending. */
  runWhenIdle = (runSlice: () => void): void => runSlice();
  private readonly jobs: Job[] = [];
  private readonly owner: { readonly executor: UnitRunner; activate(): void };
  private readonly platform: Platform;

  constructor(platform: Platform, owner: Background['owner']) {
    this.platform = platform;
    this.owner = owner;
  }

  /** Runs `job` for up to `sliceMs`. Returns true if it finished. */
  runSlice(job: Job, sliceMs = this.sliceMs): boolean {
    const { clock } = this.platform;
    this.owner.activate();
    const endMs = clock.readMonotonicMs() + sliceMs;
    do {
      if (job.next().done) return true;
    } while (clock.readMonotonicMs() < endMs);
    return false;
  }

  /** Jobs are scheduled round-robin. */
  start(job: Job): void {
    if (this.jobs.push(job) === 1) this.platform.timers.setImmediate(this.requestSlice);
  }

  /** Resolves when the caller may run one slice. For jobs that also wait for I/O, and so run their own slices. */
  async waitForSlice(): Promise<void> {
    do await new Promise<void>((resolve) => this.start(runOnce(resolve)));
    while (this.owner.executor.isDeferring);
  }

  private readonly requestSlice = (): void => this.runWhenIdle(this.runNextSlice);

  private readonly runNextSlice = (): void => {
    const { executor } = this.owner;
    if (executor.isDeferring) return executor.runOrDefer(() => this.platform.timers.setImmediate(this.requestSlice));
    executor.refreshTime();
    const [job] = this.jobs;
    const startMs = this.platform.clock.readMonotonicMs();
    const isFinished = this.runSlice(job);
    this.onSlice?.(this.platform.clock.readMonotonicMs() - startMs);
    this.jobs.shift();
    if (!isFinished) this.jobs.push(job);
    if (this.jobs.length > 0) this.platform.timers.setImmediate(this.requestSlice);
  };
}

/** A restartable background job, of which at most one instance runs at a time. */
export class BackgroundTask {
  /** The number of steps of the current or last run. */
  stepCount = 0;
  private job: Job | undefined = undefined;
  private readonly background: Background;
  private readonly createJob: () => Job;

  constructor(background: Background, createJob: () => Job) {
    this.background = background;
    this.createJob = createJob;
  }

  get isRunning(): boolean {
    return this.job !== undefined;
  }

  start(): void {
    if (this.isRunning) return;
    this.stepCount = 0;
    this.job = this.run();
    this.background.start(this.job);
  }

  /** Runs the job synchronously until it has taken `stepCount` steps, for at most one slice. */
  advanceTo(stepCount: number): void {
    if (this.stepCount < stepCount) this.background.runSlice(this.stepTo(stepCount));
  }

  private *stepTo(stepCount: number): Job {
    while (this.stepCount < stepCount && this.job?.next().done === false) yield;
  }

  private *run(): Job {
    for (const _ of this.createJob()) {
      this.stepCount++;
      yield;
    }
    this.job = undefined;
  }
}
