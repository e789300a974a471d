/** A repeatable job, such as a snapshot or an AOF rewrite, with at most one run at a time and statistics for INFO. */
import type { Logger } from 'pino';
import type { Clock } from '../platform/platform.ts';

export class RepeatableJob {
  successCount = 0;
  /** Consecutive failures since the last success. */
  failureCount = 0;
  lastDurationSeconds = -1;
  /** On the monotonic clock. */
  startedAtMs = 0;
  private readonly title: string;
  private readonly logger: Logger;
  private readonly onEnd: () => void;
  private current: { controller: AbortController; ended: Promise<boolean> } | undefined;
  private readonly clock: Clock;

  constructor(clock: Clock, title: string, logger: Logger, onEnd: () => void) {
    this.clock = clock;
    this.title = title;
    this.logger = logger;
    this.onEnd = onEnd;
  }

  get isRunning(): boolean {
    return this.current !== undefined;
  }

  get currentDurationSeconds(): number {
    return this.isRunning ? Math.floor((this.clock.readMonotonicMs() - this.startedAtMs) / 1000) : -1;
  }

  /** Cancels any run in progress, and runs `work`. Resolves to true on success; a failure is logged. */
  run(work: (signal: AbortSignal) => Promise<void>): Promise<boolean> {
    const controller = new AbortController();
    const ended = this.cancel().then(async () => {
      const succeeded = await this.runAndRecord(work, controller.signal);
      if (this.current?.controller === controller) this.current = undefined;
      this.onEnd();
      return succeeded;
    });
    this.startedAtMs = this.clock.readMonotonicMs();
    this.current = { controller, ended };
    return ended;
  }

  async cancel(): Promise<void> {
    this.current?.controller.abort();
    await this.current?.ended;
  }

  private async runAndRecord(work: (signal: AbortSignal) => Promise<void>, signal: AbortSignal): Promise<boolean> {
    try {
      await work(signal);
    } catch (error) {
      if (signal.aborted) this.logger.info(`${this.title} was cancelled`);
      else {
        this.failureCount++;
        this.logger.error(`${this.title} failed: ${(error as Error).message}`);
      }
      return false;
    }
    this.successCount++;
    this.failureCount = 0;
    this.lastDurationSeconds = this.currentDurationSeconds;
    this.logger.info(`${this.title} completed`);
    return true;
  }
}
