/** Calls `onBusy` periodically during a long event loop iteration that makes progress. See protocol/progress.ts. */
import type { Platform } from '../platform/platform.ts';

const INTERVAL_MS = 100;

export class BusyMonitor {
  private readonly onBusy: (durationMs: number) => void;
  /** Undefined if no progress has been reported in this event loop iteration. */
  private intervalStartMs: number | undefined;
  private readonly platform: Platform;

  /** `durationMs` is the time since the previous call of `onBusy`, or since the iteration's first progress report. */
  constructor(platform: Platform, onBusy: BusyMonitor['onBusy']) {
    this.platform = platform;
    this.onBusy = onBusy;
  }

  readonly onProgress = (): void => {
    const nowMs = Math.floor(this.platform.clock.readMonotonicMs());
    if (this.intervalStartMs === undefined) {
      this.intervalStartMs = nowMs;
      this.platform.timers.setImmediate(() => (this.intervalStartMs = undefined));
    }
    const durationMs = nowMs - this.intervalStartMs;
    if (durationMs < INTERVAL_MS) return;
    this.intervalStartMs = nowMs;
    this.onBusy(durationMs);
  };
}
