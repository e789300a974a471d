/** The platform of a server process: real time, the operating system's disk and network, and exit on a fatal error. */
import { randomBytes } from 'node:crypto';
import type { Clock, Platform, Timers } from '../platform.ts';
import type { Random } from '../random.ts';
import { systemDisk } from './disk.ts';
import { systemHost } from './host.ts';
import { systemNetwork } from './network.ts';

export const systemClock: Clock = { readWallMs: () => Date.now(), readMonotonicMs: () => performance.now() };

export const systemRandom: Random = {
  nextFraction: () => Math.random(),
  nextBytes: (sizeBytes) => randomBytes(sizeBytes),
};

export const systemTimers: Timers = {
  setTimeout(callback, delayMs) {
    const timeout = setTimeout(callback, delayMs);
    return { cancel: () => clearTimeout(timeout) };
  },
  setInterval(callback, intervalMs) {
    const interval = setInterval(callback, intervalMs);
    return { cancel: () => clearInterval(interval) };
  },
  setImmediate: (callback) => void setImmediate(callback),
  sleep: (delayMs) => new Promise((resolve) => setTimeout(resolve, delayMs)),
  yieldToEventLoop: () => new Promise((resolve) => setImmediate(resolve)),
};

export const systemPlatform: Platform = {
  clock: systemClock,
  timers: systemTimers,
  random: systemRandom,
  disk: systemDisk,
  network: systemNetwork,
  host: systemHost,
  fatal: () => process.exit(1),
};
