/** Postponed clients whose wait has a timeout, after which their commands get an error or a redirect. */
import { PostponedClients } from '../execution/postponed-clients.ts';
import type { Platform } from '../platform/platform.ts';

/** A timer may fire slightly early. */
const TIMER_SLACK_MS = 10;

export class TimedWaitQueue extends PostponedClients {
  private readonly platform: Platform;
  private readonly deadlines = new Map<string, { readonly cause: unknown; readonly atMs: number }>();

  constructor(platform: Platform) {
    super();
    this.platform = platform;
  }

  /**
   * Returns true until `timeoutMs` after the first call with this `key`, when all clients are retried. A call with
   * another `cause` restarts the timeout.
   */
  isWithinTimeout(key: string, timeoutMs: number, cause?: unknown): boolean {
    const { clock, timers } = this.platform;
    const deadline = this.deadlines.get(key);
    if (deadline && deadline.cause === cause) return clock.readMonotonicMs() < deadline.atMs;
    this.deadlines.set(key, { cause, atMs: clock.readMonotonicMs() + timeoutMs });
    timers.setTimeout(() => this.resumeAll(), timeoutMs + TIMER_SLACK_MS);
    return true;
  }

  clearTimeouts(isObsolete: (key: string) => boolean): void {
    for (const key of this.deadlines.keys()) if (isObsolete(key)) this.deadlines.delete(key);
  }
}
