/** The tasks of timers and sockets that wait for a yielded execution unit to finish. */
import assert from 'node:assert';
import type { TaskDeferrer } from '../keyspace/execution-unit.ts';

export class DeferralQueue implements TaskDeferrer {
  isDeferring = false;
  private readonly tasks: (() => void)[] = [];

  runOrDefer(task: () => void): void {
    if (this.isDeferring) this.tasks.push(task);
    else task();
  }

  start(): void {
    assert(!this.isDeferring, 'only one execution unit can be yielded at a time');
    this.isDeferring = true;
  }

  /** Stops deferring. Calls `finishUnit`, and then the deferred tasks in order. */
  stop(finishUnit: () => void): void {
    assert(this.isDeferring, 'no execution unit has yielded');
    this.isDeferring = false;
    finishUnit();
    for (const task of this.tasks.splice(0)) this.runOrDefer(task);
  }
}
