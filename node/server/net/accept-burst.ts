/**
 * Keeps event loop iterations short while connections are arriving.
 *
 * Node accepts one connection per iteration. On a busy node an iteration takes 1 or 2 ms, so the last of fifty clients
 * that connect together would wait 100 ms. Deferring background slices and replies, and so further requests, lets the
 * loop accept the connections in quick succession.
 */
import type { Platform } from '../../platform/platform.ts';

const MAX_DEFERRAL_MS = 3;

export class AcceptBurst {
  isActive = false;
  private hasAccepted = false;
  private endMs = 0;
  private readonly deferredTasks: (() => void)[] = [];
  private readonly platform: Platform;

  constructor(platform: Platform) {
    this.platform = platform;
  }

  recordAccept(): void {
    this.hasAccepted = true;
    if (this.isActive) return;
    this.isActive = true;
    this.endMs = this.platform.clock.readMonotonicMs() + MAX_DEFERRAL_MS;
    this.platform.timers.setImmediate(this.continueOrEndBurst);
  }

  /** Runs `task` now or, during a burst, after an iteration without a new connection or after MAX_DEFERRAL_MS. */
  runOrDefer(task: () => void): void {
    if (this.isActive) this.deferredTasks.push(task);
    else task();
  }

  private readonly continueOrEndBurst = (): void => {
    this.isActive = this.hasAccepted && this.platform.clock.readMonotonicMs() < this.endMs;
    this.hasAccepted = false;
    if (this.isActive) this.platform.timers.setImmediate(this.continueOrEndBurst);
    else for (const task of this.deferredTasks.splice(0)) task();
  };
}
