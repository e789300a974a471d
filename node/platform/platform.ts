/**
 * Everything outside a node that the node can observe or change.
 *
 * A node takes time, randomness and I/O only from its `Platform`. A server process passes the system implementation. A
 * simulator passes a deterministic one, so that a seed replays exactly. Microtasks are deterministic, and are not part
 * of the platform.
 */
import type { Disk } from './disk.ts';
import type { Network } from './network.ts';
import type { Random } from './random.ts';

export interface Platform {
  readonly clock: Clock;
  readonly timers: Timers;
  readonly random: Random;
  readonly disk: Disk;
  readonly network: Network;
  readonly host: Host;
  /**
   * Reports that the node cannot continue without risking its data. The node has logged `reason`, and does no further
   * I/O. The system implementation exits the process.
   */
  fatal(reason: string): void;
}

export interface Clock {
  /** Unix time, as an integer. It may jump in either direction. */
  readWallMs(): number;
  /**
   * Fractional milliseconds since an arbitrary origin; always positive, and never decreasing. Time-sliced loops poll
   * it, so a simulated clock must advance a little on each read.
   */
  readMonotonicMs(): number;
}

export interface Timer {
  /** Does nothing if the timer has fired or is cancelled. */
  cancel(): void;
}

/** Delays are measured on the monotonic clock, and must be at most `MAX_TIMER_MS`. */
export interface Timers {
  setTimeout(callback: () => void, delayMs: number): Timer;
  setInterval(callback: () => void, intervalMs: number): Timer;
  /** Runs `callback` after the I/O of the current event loop iteration. Callbacks run in the order of the calls. */
  setImmediate(callback: () => void): void;
  sleep(delayMs: number): Promise<void>;
  /** The promise form of `setImmediate`. */
  yieldToEventLoop(): Promise<void>;
}

export interface LogDestination {
  write(line: string): void;
}

/** The process that the node runs in. Nodes in one process share these values. */
export interface Host {
  readonly processId: number;
  readonly executablePath: string;
  /** The absolute path that relative paths in the configuration are resolved against. */
  readonly workingDirectory: string;
  /** Returns true if the process was started with an IPC channel, and the parent has closed it. */
  isOrphaned(): boolean;
  readCpuUsage(): { userMicros: number; systemMicros: number };
  readMemoryUsage(): { residentBytes: number; heapUsedBytes: number };
  readEventLoopUsage(): { iterationCount: number; busyMicros: number };
  /** RLIMIT_NOFILE; infinity if there is none. */
  readDescriptorLimit(): number;
  /** Opens the log destination that is used if `logfile` is not set. */
  openStandardOutput(): Promise<LogDestination>;
}
