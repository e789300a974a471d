/**
 * The timers and the clock of the SDK and the router, which a test's fake timers do not replace.
 *
 * Vitest, Jest and node:test replace the globals and the exports of `node:timers`. A flush that waited for a fake
 * timer would never be written, and a lease must follow real time because the server's clock does. So the
 * originals are captured at load.
 */
import timers from 'node:timers';
import timerPromises from 'node:timers/promises';

export { performance } from 'node:perf_hooks';
export const { setTimeout, clearTimeout, setInterval, clearInterval, setImmediate } = timers;
export const sleep = timerPromises.setTimeout;

export function queueMicrotask(callback: () => void): void {
  void Promise.resolve().then(callback);
}
