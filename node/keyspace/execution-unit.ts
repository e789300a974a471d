/**
 * The state of the running execution unit: one command, transaction or script, or one step of background work such
 * as an expiry.
 *
 * A unit is atomic. Time does not advance within it, its effects are appended to the change log together, and its
 * reply is sent only once everything that it read or wrote is committed. Keys may be modified only inside a unit.
 *
 * A node has one ExecutionUnit object, which is reused, so that a command allocates nothing. Only the Executor opens
 * and finishes it. The class is in this directory because the keyspace reads the unit's time and origin.
 */
import type { ChangeLog } from '../log/change-log.ts';
import { Effects } from '../log/effects.ts';
import type { LastWriteOffsets } from '../log/last-write-offsets.ts';
import type { HeapAccount } from '../memory/heap.ts';

export const enum Origin {
  /** The node itself: expiry, eviction or a timer. */
  Background,
  Client,
  /** This node's AOF. */
  Replay,
  /** The stream of another node: this node's primary, or the source of a slot migration. */
  Primary,
}

/** The part of the Executor that postpones work while a unit stays open across event loop iterations. */
export interface TaskDeferrer {
  /** True while a script has yielded. Its writes are not in the log yet, and nothing else may use the keys. */
  readonly isDeferring: boolean;
  /** Calls `task` immediately or, if `isDeferring`, after the open unit is logged. */
  runOrDefer(task: () => void): void;
}

/** The Executor, as the keyspace's background work uses it. */
export interface UnitRunner extends TaskDeferrer {
  /** Sets the time of the following units from the clock. A no-op while `isDeferring`. */
  refreshTime(): void;
  /** Runs `task` as one unit, and logs its effects. Must not be called while `isDeferring`. */
  runUnit<Result>(task: () => Result, origin?: Origin): Result;
}

export class ExecutionUnit {
  isOpen = false;
  origin = Origin.Background;
  /** The time by which keys expire. To save clock reads, the units of one batch share it. */
  nowMs = 0;
  /** False for a client with CLIENT NO-TOUCH. */
  touchesKeys = true;
  /** True once a script has run for `busy-reply-threshold`. TIME then advances, so that a loop that waits on it ends. */
  isBusy = false;
  /** Set when `shutdown-timeout` expires. A script that has not written then ends with an error. */
  isAbortRequested = false;
  readonly effects: Effects;
  private readonly heap: HeapAccount;
  private readonly log: ChangeLog;
  private readonly lastWriteOffsets: LastWriteOffsets;
  private requiredOffset = 0;
  private readonly deferredTasks: (() => void)[] = [];
  private isRunningDeferredTasks = false;

  constructor(log: ChangeLog, lastWriteOffsets: LastWriteOffsets, heap: HeapAccount) {
    this.heap = heap;
    this.log = log;
    this.lastWriteOffsets = lastWriteOffsets;
    this.effects = new Effects(log);
  }

  /**
   * Delays the reply until every earlier write is committed. Key lookups are tracked automatically; this is for a
   * reply that depends on the data in another way, as that of DBSIZE does.
   */
  requireLogHead(): void {
    this.requireOffset(this.log.head);
  }

  /** Runs `task` after this unit is logged. To modify keys, `task` must run a unit of its own. */
  defer(task: () => void): void {
    this.deferredTasks.push(task);
  }

  // The remaining methods are for the Executor only.

  open(origin: Origin, touchesKeys: boolean): void {
    this.heap.activate();
    this.isOpen = true;
    this.origin = origin;
    this.touchesKeys = touchesKeys;
  }

  /** Appends the effects to the log, and closes the unit. */
  finish(): void {
    const { lastWriteOffsets, log } = this;
    this.isOpen = false;
    this.origin = Origin.Background;
    const hasLogged = this.effects.commit();
    if (!lastWriteOffsets.isEnabled) return;
    const readOffset = lastWriteOffsets.finish(log.head);
    this.requireOffset(hasLogged ? log.head : readOffset);
  }

  requireOffset(offset: number): void {
    if (offset > this.requiredOffset) this.requiredOffset = offset;
  }

  /** Returns the offset that must be committed before the reply is sent, and resets it. */
  takeRequiredOffset(): number {
    const { requiredOffset } = this;
    this.requiredOffset = 0;
    return requiredOffset;
  }

  /** Tasks that are deferred meanwhile run in the same call, so a chain of unblocked clients does not recurse. */
  runDeferredTasks(): void {
    const { deferredTasks } = this;
    if (deferredTasks.length === 0 || this.isRunningDeferredTasks) return;
    this.isRunningDeferredTasks = true;
    for (let i = 0; i < deferredTasks.length; i++) deferredTasks[i]();
    // Setting the length would free the array's backing store, and is slow.
    while (deferredTasks.length > 0) deferredTasks.pop();
    this.isRunningDeferredTasks = false;
  }
}
