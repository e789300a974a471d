/** The tasks that features run when their node loads its data and when it stops. */
import assert from 'node:assert';
import type { Logger } from 'pino';
import { type ScopedPlatform, waitForever } from '../platform/scoped-platform.ts';

export class Lifecycle {
  /** Set by SHUTDOWN NOW: the stop does not wait for lagging replicas. */
  isShutdownNow = false;
  /** Passed to `onStopped` after an orderly stop. */
  exitCode = 0;
  private readonly platform: ScopedPlatform;
  private readonly logger: Logger;
  private readonly onStopped: (exitCode: number) => void;
  private readonly loadTasks: (() => Promise<void>)[] = [];
  private readonly stopTasks: (() => void | Promise<void>)[] = [];
  private hasLoadStarted = false;
  private stopping: Promise<void> | undefined;

  constructor(platform: ScopedPlatform, logger: Logger, onStopped: (exitCode: number) => void) {
    this.platform = platform;
    this.logger = logger;
    this.onStopped = onStopped;
  }

  /** Adds a task to run before commands on data are served. Tasks run sequentially, in the order of registration. */
  onLoad(task: () => Promise<void>): void {
    assert(!this.hasLoadStarted, 'a load task was added after loading started');
    this.loadTasks.push(task);
  }

  /** Adds a task to run at an orderly stop. Tasks run sequentially, in the reverse order of registration. */
  onStop(task: () => void | Promise<void>): void {
    this.stopTasks.unshift(task);
  }

  async runLoadTasks(): Promise<void> {
    assert(!this.hasLoadStarted, 'the node was started twice');
    this.hasLoadStarted = true;
    for (const task of this.loadTasks) await task();
  }

  /** Starts an orderly stop, unless one is in progress. */
  stop(): Promise<void> {
    this.stopping ??= this.runStopTasks();
    return this.stopping;
  }

  /** Ends the node at once, when continuing could violate a guarantee about the data. */
  crash(reason: string): Promise<never> {
    this.logger.fatal(`Stopping, because ${reason}`);
    this.platform.fatal(reason);
    return waitForever();
  }

  private async runStopTasks(): Promise<void> {
    for (const task of this.stopTasks) await task();
    this.logger.info('Stopped');
    this.platform.close();
    this.onStopped(this.exitCode);
  }
}
