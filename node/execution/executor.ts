/**
 * Runs every execution unit of a node: the requests of clients (`dispatch`), and all other work on keys (`runUnit`).
 *
 * A unit ends in this order, on which the durability of acknowledged writes depends:
 * 1. Its effects are appended to the change log.
 * 2. Its client gets the offset that must be committed before the reply is sent.
 * 3. Its deferred tasks run, such as serving blocked clients, so their effects follow its own in the log.
 *
 * A slow script yields: its unit stays open across event loop iterations, so that gossip and replication continue.
 * Meanwhile the time is frozen, no unit is finished, and the tasks given to `runOrDefer` wait.
 */

import assert from 'node:assert';
import type { Logger } from 'pino';
import type { Job } from '../keyspace/background.ts';
import type { Evictor } from '../keyspace/evictor.ts';
import { type ExecutionUnit, Origin, type UnitRunner } from '../keyspace/execution-unit.ts';
import type { Keyspace } from '../keyspace/keyspace.ts';
import type { Clock } from '../platform/platform.ts';
import type { Args } from '../protocol/args.ts';
import { ReplyError } from '../protocol/errors.ts';
import { findKeyIndexes } from '../protocol/key-specs.ts';
import { RespWriter } from '../protocol/resp-writer.ts';
import { AdmissionResult, type Guard, GuardRank, type SlotRouter } from './admission.ts';
import { type Call, NO_SLOT, type Observer } from './call.ts';
import { CallTimer } from './call-timer.ts';
import { type Client, YIELDED } from './client.ts';
import type { Command } from './command.ts';
import type { CommandTable } from './command-table.ts';
import { DeferralQueue } from './deferral-queue.ts';
import { checkLargeRequest, LARGE_REQUEST_BYTES } from './large-requests.ts';
import type { Stats } from './stats.ts';

export const CROSS_SLOT = new ReplyError("CROSSSLOT Keys in request don't hash to the same slot");
export const OUT_OF_MEMORY = new ReplyError("OOM command not allowed when used memory > 'maxmemory'.");
const INTERNAL_ERROR = new ReplyError('ERR internal error; the server log has the cause');
const YIELDED_SLICE_MS = 5;

export class Executor implements UnitRunner {
  /** Set in cluster mode. */
  router: SlotRouter | undefined = undefined;
  readonly timer = new CallTimer();
  private observers: readonly Observer[] = [];
  /** True if memory was within `maxmemory` when the latest script was admitted. */
  hadMemoryForScript = true;
  private hasPartialWrite = false;
  private guards: readonly Guard[] = [];
  private readonly commands: CommandTable;
  private readonly keyspace: Keyspace;
  private readonly clock: Clock;
  private readonly unit: ExecutionUnit;
  private readonly deferralQueue = new DeferralQueue();
  private readonly evictor: Evictor;
  private readonly stats: Stats;
  private readonly logger: Logger;

  constructor(commands: CommandTable, keyspace: Keyspace, evictor: Evictor, stats: Stats, logger: Logger) {
    this.commands = commands;
    this.keyspace = keyspace;
    this.clock = keyspace.platform.clock;
    this.evictor = evictor;
    this.stats = stats;
    this.logger = logger;
    this.unit = keyspace.unit;
    keyspace.executor = this;
    this.refreshTime();
  }

  get isDeferring(): boolean {
    return this.deferralQueue.isDeferring;
  }

  runOrDefer(task: () => void): void {
    this.deferralQueue.runOrDefer(task);
  }

  /**
   * Like `runOrDefer`, and settles with the outcome of `task`. By the time the caller resumes, another script may have
   * yielded, so all work on the keys belongs in `task`.
   */
  runBetweenUnits<Result>(task: () => Result): Promise<Result> {
    return new Promise((resolve) => this.runOrDefer(() => resolve(Promise.try(task))));
  }

  refreshTime(): void {
    this.keyspace.activate();
    if (this.deferralQueue.isDeferring) return;
    const { clock, accessClock } = this.keyspace;
    this.unit.nowMs = clock.readMs();
    accessClock.setTime(this.unit.nowMs);
  }

  /** May be called before a client's command has written, as eviction is. That client's unit then continues. */
  runUnit<Result>(task: () => Result, origin = Origin.Background): Result {
    assert(!this.isDeferring, 'a unit cannot start while another has yielded');
    const { unit } = this;
    const { isOpen: wasOpen, origin: outerOrigin, touchesKeys } = unit;
    const outerOffset = unit.takeRequiredOffset();
    unit.open(origin, true);
    try {
      const result = task();
      this.finishUnit(undefined);
      return result;
    } finally {
      unit.open(outerOrigin, touchesKeys);
      unit.isOpen = wasOpen;
      unit.requireOffset(outerOffset);
    }
  }

  /** Runs `task` as a part of the open unit, with another `origin`. */
  runWithOrigin(origin: Origin, task: () => void): void {
    const { unit } = this;
    const outerOrigin = unit.origin;
    this.keyspace.assertUnitIsOpen();
    unit.origin = origin;
    try {
      task();
    } finally {
      unit.origin = outerOrigin;
    }
  }

  addGuard(guard: Guard): void {
    if (!this.guards.includes(guard)) this.guards = [...this.guards, guard].sort((a, b) => a.rank - b.rank);
  }

  removeGuard(guard: Guard): void {
    this.guards = this.guards.filter((other) => other !== guard);
  }

  addObserver(observer: Observer): void {
    if (!this.observers.includes(observer)) this.observers = [...this.observers, observer];
  }

  removeObserver(observer: Observer): void {
    this.observers = this.observers.filter((other) => other !== observer);
  }

  /** Returns the command that `args` names. Throws a ReplyError if it is unknown or the arity is wrong. */
  resolve(args: Args): Command {
    return this.checkArity(args, this.commands.find(args));
  }

  /** Runs the request in `client.call.args` as one unit. `foundCommand` is the result of `commands.find` for it. */
  dispatch(client: Client, foundCommand: Command | undefined): AdmissionResult {
    const { call, reply } = client;
    const replyStart = reply.size;
    this.unit.open(Origin.Client, client.touchesKeys);
    client.isRunning = true;
    client.lastCommand = foundCommand;
    let command: Command | undefined;
    try {
      const resolvedCommand = this.checkArity(call.args, foundCommand);
      if (
        this.admit(call, resolvedCommand) === AdmissionResult.Postpone ||
        client.interceptor?.admit(call, resolvedCommand) === AdmissionResult.Postpone
      ) {
        client.isRunning = false;
        this.finishUnit(client);
        return AdmissionResult.Postpone;
      }
      if (!client.interceptor?.intercept(call, resolvedCommand)) command = resolvedCommand;
    } catch (error) {
      if (!(error instanceof ReplyError)) throw error;
      if (foundCommand !== undefined) foundCommand.stats.rejectedCalls++;
      if (client.interceptor === undefined) client.rejectedCount++;
      client.replyError(client.interceptor?.onRejected(client, foundCommand, error) ?? error);
    }
    if (command !== undefined) this.execute(call, command);
    if (call.continuation !== undefined) this.yieldUnit(call, call.continuation, replyStart);
    client.finishReply(replyStart);
    this.finishUnit(client);
    return AdmissionResult.Run;
  }

  /** While a script has yielded, its unit stays open, and the few commands that run meanwhile share it. */
  private finishUnit(client: Client | undefined): void {
    const { unit } = this;
    const { isDeferring } = this.deferralQueue;
    if (!isDeferring) {
      this.keyspace.finishCommand();
      unit.finish();
    }
    const requiredOffset = unit.takeRequiredOffset();
    client?.requireOffset(requiredOffset);
    if (!isDeferring) unit.runDeferredTasks();
  }

  /** Runs `continuation` in slices, and then finishes the unit. */
  private yieldUnit(call: Call, continuation: Job, replyStart: number): void {
    const { unit } = this;
    const { background, platform } = this.keyspace;
    const { client, args } = call;
    // A separate buffer with the same offsets, so that no partial reply is sent and no push is written into it.
    const reply = new RespWriter();
    reply.resp3 = client.reply.resp3;
    reply.raw(client.reply.buf, 0, client.reply.size);
    client.reply.size = replyStart;
    client.suspend(YIELDED);
    call.continuation = undefined;
    this.deferralQueue.start();

    const finish = (): void => {
      unit.isBusy = false;
      client.reply.resp3 = reply.resp3;
      client.resume(() => client.reply.raw(reply.buf, replyStart, reply.size - replyStart));
      reply.clear();
      this.finishUnit(client);
    };
    const runNextSlice = (): void => {
      call.reply = reply;
      unit.open(Origin.Client, client.touchesKeys);
      const isDone = background.runSlice(continuation, YIELDED_SLICE_MS);
      client.requireOffset(unit.takeRequiredOffset());
      call.reply = client.reply;
      call.args = args;
      if (isDone) this.deferralQueue.stop(finish);
      else platform.timers.setImmediate(runNextSlice);
    };
    platform.timers.setImmediate(runNextSlice);
  }

  /** Runs an admitted command as a part of the open unit. Returns its error, which is also written to the reply. */
  execute(call: Call, command: Command): Error | undefined {
    const { keyspace, observers, timer } = this;
    const { effects, reply, args } = call;
    const { stats } = command;
    const replyStart = reply.size;
    const changeCountBefore = keyspace.changeCount;
    const isTimed = (stats.calls & timer.skipMask) === 0 || timer.mustTime(call, command);
    for (let i = 0; i < observers.length; i++) observers[i].beforeCommand(call, command);
    const startMs = isTimed ? this.clock.readMonotonicMs() : 0;
    effects.dbIndex = call.db.index;
    effects.isPropagationOverridden = false;
    keyspace.isWriting = command.isWrite;
    let failure: Error | undefined;
    try {
      command.run(call, command);
    } catch (error) {
      failure = this.handleError(call, command, error, replyStart);
    }
    if (keyspace.changeCount !== changeCountBefore && !effects.isPropagationOverridden) effects.addVerbatim(args);
    // A command that runs others, as EXEC does, is logged as their effects and never as itself.
    effects.isPropagationOverridden = true;
    if (call.continuation === undefined) this.recordCall(call, command, isTimed, startMs, reply.size - replyStart);
    else call.continuation = this.recordCallAfter(call.continuation, call, command, args.copy(), startMs, replyStart);
    return failure;
  }

  private *recordCallAfter(
    continuation: Job,
    call: Call,
    command: Command,
    args: Args,
    startMs: number,
    replyStart: number,
  ): Job {
    try {
      yield* continuation;
    } catch (error) {
      this.handleError(call, command, error, replyStart);
    }
    call.args = args;
    // An untimed call is measured from the unit's time, which has not changed since its batch began.
    const elapsedMs =
      startMs === 0 ? this.keyspace.clock.readMs() - this.unit.nowMs : this.clock.readMonotonicMs() - startMs;
    command.stats.wasSlow = true;
    this.recordCall(call, command, true, this.clock.readMonotonicMs() - elapsedMs, call.reply.size - replyStart);
  }

  private recordCall(call: Call, command: Command, isTimed: boolean, startMs: number, replyBytes: number): void {
    const { keyspace, observers, timer } = this;
    if (command.readsAllKeys) this.unit.requireLogHead();
    if (call.slot !== NO_SLOT || command.readsAllKeys) call.client.requiresLease = true;
    keyspace.finishCommand();
    if (isTimed) timer.record(call, command, (this.clock.readMonotonicMs() - startMs) * 1000, replyBytes);
    else if (!(command.isQuick || call.wasQuick) || replyBytes > timer.largeBytes) {
      timer.checkUntimed(call, command, replyBytes);
    }
    call.wasQuick = false;
    for (let i = 0; i < observers.length; i++) observers[i].afterCommand(call, command);
    call.client.commandCount++;
    command.stats.calls++;
    this.stats.commands++;
  }

  /** Returns the slot of the command's keys, or NO_SLOT if it has none. If slots may differ, returns the first. */
  getCommandSlot(args: Args, { keys }: Command): number {
    if (keys.movable) return getSharedSlot(args, findKeyIndexes(keys, args), this.keyspace.allowsCrossSlot);
    if (keys.first === 0 || keys.first >= args.count) return NO_SLOT;
    const slot = args.getSlot(keys.first);
    const last = keys.last < 0 ? args.count + keys.last : keys.last;
    for (let index = keys.first + keys.step; index <= last; index += keys.step) {
      if (args.getSlot(index) !== slot && !this.keyspace.allowsCrossSlot) throw CROSS_SLOT;
    }
    return slot;
  }

  private checkArity(args: Args, command: Command | undefined): Command {
    if (command === undefined || !command.acceptsArgCount(args.count))
      throw this.commands.createLookupError(args, command);
    return command;
  }

  /** Checks a command against the guards, the slot router and the memory limit. */
  admit(call: Call, requestedCommand: Command): AdmissionResult {
    const { guards, router } = this;
    let guardIndex = 0;
    for (; guardIndex < guards.length && guards[guardIndex].rank === GuardRank.Access; guardIndex++) {
      if (guards[guardIndex].check(call, requestedCommand) === AdmissionResult.Postpone)
        return AdmissionResult.Postpone;
    }
    const command = requestedCommand.getEffectiveCommand?.(call.args) ?? requestedCommand;
    if (router !== undefined && this.route(router, call, command, false) === AdmissionResult.Postpone)
      return AdmissionResult.Postpone;
    if (command !== requestedCommand) this.hadMemoryForScript = this.evictor.performEvictions();
    if (command.isDenyOom && !this.evictor.performEvictions() && !guards.some(isPause)) throw OUT_OF_MEMORY;
    if (call.args.rawSize > LARGE_REQUEST_BYTES) checkLargeRequest(call.args, command);
    for (; guardIndex < guards.length; guardIndex++) {
      if (guards[guardIndex].check(call, command) === AdmissionResult.Postpone) return AdmissionResult.Postpone;
    }
    return AdmissionResult.Run;
  }

  /**
   * Checks a command that a script calls, without evicting. After its first write, a script is not aborted by the state
   * of the disk, the replicas or the cluster. A slot migration still aborts it, because keys would be lost.
   */
  admitFromScript(call: Call, command: Command, hasWritten: boolean): AdmissionResult {
    const { guards, router } = this;
    const lastRank = hasWritten ? GuardRank.Migration : GuardRank.Replication;
    for (let i = 0; i < guards.length && guards[i].rank <= lastRank; i++) {
      if (guards[i].check(call, command) === AdmissionResult.Postpone) return AdmissionResult.Postpone;
    }
    if (router === undefined) return AdmissionResult.Run;
    // An earlier command of the script's transaction may have written too.
    return this.route(router, call, command, hasWritten || !this.unit.effects.isEmpty);
  }

  private route(router: SlotRouter, call: Call, command: Command, hasWritten: boolean): AdmissionResult {
    const slot = this.getCommandSlot(call.args, command);
    call.slot = slot;
    if (slot === NO_SLOT || router.servedSlots[slot] !== 0) return AdmissionResult.Run;
    return hasWritten ? router.admitAfterWrite(call, command, slot) : router.admit(call, command, slot);
  }

  private handleError(call: Call, command: Command, error: unknown, replyStart: number): Error {
    if (!(error instanceof ReplyError)) {
      // After a partial write, memory and log may differ, so only a restart from the log is safe. The error must also
      // propagate through the enclosing transaction or script.
      this.hasPartialWrite ||= command.isWrite;
      if (this.hasPartialWrite) throw error;
      this.logger.error({ err: error, command: command.name }, 'A command failed unexpectedly');
    }
    const replyError = error instanceof ReplyError ? error : INTERNAL_ERROR;
    call.reply.size = replyStart;
    call.client.replyError(replyError, call.reply);
    command.stats.failedCalls++;
    return replyError;
  }
}

/** A paused node does not evict, so the memory check of a write must wait until the pause ends. */
function isPause({ rank }: Guard): boolean {
  return rank === GuardRank.Pause;
}

function getSharedSlot(args: Args, indexes: readonly number[], allowsCrossSlot: boolean): number {
  if (indexes.length === 0) return NO_SLOT;
  const slot = args.getSlot(indexes[0]);
  if (!allowsCrossSlot && indexes.some((index) => args.getSlot(index) !== slot)) throw CROSS_SLOT;
  return slot;
}
