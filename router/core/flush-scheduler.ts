/** Batches writes, so that each socket is written once per event loop iteration. */
import { setImmediate } from '../../node/protocol/real-timers.ts';

export interface Flushable {
  isFlushScheduled: boolean;
  flush(): void;
}

let scheduled: Flushable[] = [];

/** Schedules a flush after this iteration's reads, so that all their output for one socket shares a system call. */
export function scheduleFlush(target: Flushable): void {
  if (target.isFlushScheduled) return;
  target.isFlushScheduled = true;
  if (scheduled.push(target) === 1) setImmediate(flushAll);
}

function flushAll(): void {
  const targets = scheduled;
  scheduled = [];
  for (const target of targets) {
    target.isFlushScheduled = false;
    target.flush();
  }
}
