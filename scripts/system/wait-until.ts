/** Waits with a timeout, for a polled condition or for a promise. Fake timers in a user's tests do not affect it. */
import { clearTimeout, performance, setTimeout, sleep } from '../../node/protocol/real-timers.ts';
import { UserError } from '../terminal/user-error.ts';

export interface WaitOptions {
  /** Completes "waiting for ..." in the timeout error. The default is the condition's source code. */
  description?: string;
  timeoutMs?: number;
  intervalMs?: number;
}

type Falsy = false | undefined | null | 0 | '';
export type Condition<T> = () => T | Falsy | Promise<T | Falsy>;

export class TimeoutError extends UserError {}

function createTimeoutError(timeoutMs: number, description: string): TimeoutError {
  return new TimeoutError(`Timed out after ${timeoutMs / 1000} s waiting for ${description}.`);
}

/** Resolves to the first truthy result of `condition`. Rejects if `condition` throws, or with a TimeoutError. */
export async function waitUntil<T>(condition: Condition<T>, options: WaitOptions = {}): Promise<T> {
  const { description = String(condition), timeoutMs = 20_000, intervalMs = 15 } = options;
  const deadlineMs = performance.now() + timeoutMs;
  for (;;) {
    const value = await condition();
    if (value) return value;
    if (performance.now() > deadlineMs) throw createTimeoutError(timeoutMs, description);
    await sleep(intervalMs);
  }
}

/** Settles as `promise` does, or rejects with a TimeoutError after `timeoutMs`. The work itself is not cancelled. */
export async function withTimeout<T>(promise: Promise<T>, timeoutMs: number, description = 'a reply'): Promise<T> {
  const { promise: timeout, reject } = Promise.withResolvers<never>();
  const timer = setTimeout(() => reject(createTimeoutError(timeoutMs, description)), timeoutMs).unref();
  return Promise.race([promise, timeout]).finally(() => clearTimeout(timer));
}
