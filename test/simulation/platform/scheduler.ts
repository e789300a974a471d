/**
 * Virtual time: runs events in the order of their times, and of their scheduling where the times are equal.
 *
 * Each event runs in a real immediate of its own, so that Node drains the promises and ticks that the event started
 * before the next event runs. Immediates are queued in batches, which share one iteration of the real event loop.
 */
import { AssertionError } from 'node:assert';

const EVENTS_PER_BATCH = 256;

/** The thread on which an event runs. */
export interface Thread {
  readonly isAlive: boolean;
  /** Events are postponed until this time. */
  readonly blockedUntilMs: number;
}

export interface ScheduledEvent {
  timeMs: number;
  readonly sequence: number;
  readonly thread: Thread | undefined;
  /** Undefined once the event is cancelled. */
  callback: (() => void) | undefined;
}

function isEarlier(first: ScheduledEvent, second: ScheduledEvent): boolean {
  return first.timeMs < second.timeMs || (first.timeMs === second.timeMs && first.sequence < second.sequence);
}

/** Reports each AssertionError when it is constructed, since a `catch` in a node may treat it as a failed operation. */
function observeAssertions(onError: (error: AssertionError) => void): Disposable {
  Object.defineProperty(AssertionError.prototype, 'operator', {
    configurable: true,
    set(this: AssertionError, value) {
      Object.defineProperty(this, 'operator', { value, writable: true, enumerable: true, configurable: true });
      onError(this);
    },
  });
  return { [Symbol.dispose]: () => Reflect.deleteProperty(AssertionError.prototype, 'operator') };
}

export class Scheduler {
  nowMs = 0;
  /** Virtual time stands still while one of these returns true, so that real I/O such as an import takes none of it. */
  readonly blockers = new Set<() => boolean>();
  /** A binary min-heap. */
  private readonly events: ScheduledEvent[] = [];
  private nextSequence = 0;
  private onFailure: (error: unknown) => void = () => {};

  scheduleAt(timeMs: number, callback: () => void, thread?: Thread): ScheduledEvent {
    const event = { timeMs: Math.max(timeMs, this.nowMs), sequence: this.nextSequence++, thread, callback };
    this.pushEvent(event);
    return event;
  }

  scheduleAfter(delayMs: number, callback: () => void): ScheduledEvent {
    return this.scheduleAt(this.nowMs + delayMs, callback);
  }

  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.scheduleAfter(delayMs, resolve));
  }

  /** Resolves to true once `condition` is truthy, and to false after `timeoutMs`. */
  async waitUntil(condition: () => unknown, timeoutMs: number, intervalMs = 10): Promise<boolean> {
    for (const deadlineMs = this.nowMs + timeoutMs; !(await condition()); await this.sleep(intervalMs)) {
      if (this.nowMs >= deadlineMs) return false;
    }
    return true;
  }

  /** Makes the current `run` reject with `error`. */
  fail(error: unknown): void {
    this.onFailure(error);
  }

  /** Runs events until `main` settles. Rejects at the first uncaught error or failed assertion in this process. */
  async run<Result>(main: () => Promise<Result>): Promise<Result> {
    const { promise, resolve, reject } = Promise.withResolvers<Result>();
    let isRunning = true;
    const onFailure = (error: unknown) => {
      isRunning = false;
      reject(error);
    };
    const runEvent = () => isRunning && this.runNextEvent();
    const queueBatch = () => {
      if (!isRunning) return;
      for (let index = 0; index < EVENTS_PER_BATCH; index++) setImmediate(runEvent);
      setImmediate(queueBatch);
    };
    this.onFailure = onFailure;
    using _assertions = observeAssertions(onFailure);
    process.on('uncaughtException', onFailure).on('unhandledRejection', onFailure);
    main().then((result) => {
      isRunning = false;
      resolve(result);
    }, onFailure);
    queueBatch();
    try {
      return await promise;
    } finally {
      // The promises of the last event may still reject.
      await new Promise(setImmediate);
      process.off('uncaughtException', onFailure).off('unhandledRejection', onFailure);
    }
  }

  /** Runs all events up to `timeMs` without draining promises, for simulations that use none. */
  runSynchronouslyUntil(timeMs: number): void {
    while (this.events.length > 0 && this.events[0].timeMs <= timeMs) this.dispatchEvent(this.popEvent());
    this.nowMs = timeMs;
  }

  private runNextEvent(): void {
    if (this.blockers.size > 0 && this.blockers.values().some((isBlocking) => isBlocking())) return;
    try {
      while (this.events.length > 0 && !this.dispatchEvent(this.popEvent()));
    } catch (error) {
      this.fail(error);
    }
  }

  /** Returns false if the event was dropped or postponed. */
  private dispatchEvent(event: ScheduledEvent): boolean {
    const { thread, callback } = event;
    if (callback === undefined || thread?.isAlive === false) return false;
    if (thread !== undefined && thread.blockedUntilMs > event.timeMs) {
      event.timeMs = thread.blockedUntilMs;
      this.pushEvent(event);
      return false;
    }
    this.nowMs = event.timeMs;
    callback();
    return true;
  }

  private pushEvent(event: ScheduledEvent): void {
    const { events } = this;
    let index = events.length;
    for (; index > 0 && isEarlier(event, events[(index - 1) >> 1]); index = (index - 1) >> 1) {
      events[index] = events[(index - 1) >> 1];
    }
    events[index] = event;
  }

  private popEvent(): ScheduledEvent {
    const { events } = this;
    const first = events[0];
    const last = events.pop() as ScheduledEvent;
    if (last === first) return first;
    let index = 0;
    for (let child = 1; child < events.length; child = 2 * index + 1) {
      if (child + 1 < events.length && isEarlier(events[child + 1], events[child])) child++;
      if (!isEarlier(events[child], last)) break;
      events[index] = events[child];
      index = child;
    }
    events[index] = last;
    return first;
  }
}
