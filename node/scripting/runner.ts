/**
 * Runs one script from its arguments to its reply.
 *
 * A script that has not finished after 50 ms yields, and continues in time slices with its execution unit open, so that
 * gossip and replication continue however long it takes.
 */

import assert from 'node:assert';
import type { Call } from '../execution/call.ts';
import type { Command } from '../execution/command.ts';
import type { Job } from '../keyspace/background.ts';
import type { Database } from '../keyspace/database.ts';
import type { Args } from '../protocol/args.ts';
import { markScriptError } from '../protocol/routing-mode.ts';
import { createScriptApi, EVAL_API } from './api.ts';
import { YieldedScript } from './busy.ts';
import { CommandCaller } from './caller.ts';
import type { ScriptingContext } from './context.ts';
import { createGlobals } from './lua/globals.ts';
import { toDisplayString } from './lua/lib/base.ts';
import { allocate, beginRun, toLuaString } from './lua/memory.ts';
import { toText } from './lua/numbers.ts';
import { asLuaError, beginScript, continueScript, endScript } from './lua/stack.ts';
import type { LuaState } from './lua/state.ts';
import { Table } from './lua/table.ts';
import { getFirst, LuaError, type LuaFunction, type Site, type Value, vm } from './lua/values.ts';
import { createTableWith, isCounted, ResultWriter } from './replies.ts';
import { BUSY_REPLY_THRESHOLD } from './settings.ts';

/** Consuming this much fuel takes between 0.1 ms and a few milliseconds. */
const FUEL_PER_CHECKPOINT = 100_000;
/** A script that consumes less fuel than this counts as quick. Any slow command costs more. */
const QUICK_FUEL = 5000;
/** The approximate size of the small values that one unit of fuel can allocate. */
const BYTES_PER_FUEL = 32;
/** A script yields after this time, which is well below the timeouts of replicas and cluster peers. */
const MAX_UNSLICED_MS = 50;
const FIRST_KEY_INDEX = 3;
const NODE_STOPPING_MESSAGE = 'ERR Script killed, because the node is stopping.';
const MAX_MESSAGE_BYTES = 1024 * 1024;
const SCRIPT_START: Site = { chunk: 'user_script', line: 1, left: undefined, right: undefined, isInLibrary: true };
const FUNCTION_START: Site = { ...SCRIPT_START, chunk: 'user_function' };
/** The value of KEYS and ARGV between scripts. Not read-only, or the compiler would treat it as a constant. */
const NO_ARGUMENTS = new Table();

export interface Program {
  readonly flags: number;
  readonly body: LuaFunction;
  /** The function's name; undefined for an EVAL script. */
  readonly name?: string;
}

export function refuel(): void {
  allocate(FUEL_PER_CHECKPOINT * BYTES_PER_FUEL);
  vm.fuel = FUEL_PER_CHECKPOINT;
}

export function getErrorMessage(error: Value): string {
  const message =
    error instanceof Table ? (toText(error.get('err')) ?? 'ERR unknown error') : `ERR ${toDisplayString(error)}`;
  return message.slice(0, MAX_MESSAGE_BYTES);
}

function createArgList(args: Args, from: number, to: number): Table {
  const items: Value[] = new Array(to - from);
  for (let index = from; index < to; index++)
    items[index - from] = toLuaString(args.buf, args.getStart(index), args.getSize(index));
  return new Table(items);
}

export class Runner {
  readonly caller: CommandCaller;
  isRunning = false;
  /** The script that has yielded, if any. */
  yieldedScript: YieldedScript | undefined = undefined;
  /** EVAL's globals, whose first two are KEYS and ARGV. */
  readonly globals: Table;
  private readonly context: ScriptingContext;
  private readonly state: LuaState;
  private readonly writer = new ResultWriter((message, error) => this.countError(message, error));
  private hasFailed = false;

  constructor(context: ScriptingContext, state: LuaState) {
    this.state = state;
    this.context = context;
    this.caller = new CommandCaller(context);
    const api = Table.readOnly({ ...createScriptApi(context, this.caller), ...EVAL_API });
    this.globals = createGlobals({ KEYS: new Table(), ARGV: new Table(), redis: api, server: api });
  }

  private get busyThresholdMs(): number {
    return Number(this.context.config.get(BUSY_REPLY_THRESHOLD).value);
  }

  run(call: Call, command: Command, program: Program, flags: number, keyCount: number): void {
    assert(!this.isRunning, 'one script runs at a time');
    const { args, db } = call;
    let failure: LuaError | undefined;
    this.isRunning = true;
    this.caller.begin(call, flags);
    this.state.activate();
    beginRun();
    try {
      // Fuel carries over between runs, so that many short calls that each retain a little memory are also measured.
      if ((vm.fuel -= args.count * 8) < 0) refuel();
      vm.site = program.name === undefined ? SCRIPT_START : FUNCTION_START;
      const keys = createArgList(args, FIRST_KEY_INDEX, FIRST_KEY_INDEX + keyCount);
      const argv = createArgList(args, FIRST_KEY_INDEX + keyCount, args.count);
      if (program.name === undefined) this.setArguments(keys, argv);
      if (keyCount > 0) this.caller.cacheFirstKey(keys.array[0], args, FIRST_KEY_INDEX);
      const fuelBefore = vm.fuel;
      beginScript(program.name === undefined ? program.body() : program.body(keys, argv));
      if (continueScript()) call.wasQuick = fuelBefore - vm.fuel < QUICK_FUEL;
      else if (!this.runUnsliced(call, command, program, db)) return;
    } catch (error) {
      failure = this.handleError(error, call, db);
    }
    this.finish(call, command, db, failure);
  }

  private setArguments(keys: Table, argv: Table): void {
    const { values } = this.globals;
    values[0] = keys;
    values[1] = argv;
  }

  /** Returns false if the script has yielded and will continue in time slices. */
  private runUnsliced(call: Call, command: Command, program: Program, db: Database): boolean {
    const { context } = this;
    const startMs = context.keyspace.platform.clock.readMonotonicMs();
    const isReplayed = call.client.connection === undefined;
    const allowedMs = call.keyspace.executor.isDeferring
      ? 0
      : Math.min(this.busyThresholdMs || MAX_UNSLICED_MS, MAX_UNSLICED_MS);
    while (isReplayed || context.keyspace.platform.clock.readMonotonicMs() - startMs < allowedMs) {
      refuel();
      if (continueScript()) return true;
    }
    const yieldedScript = new YieldedScript(program.name, call.args.getTexts(0), startMs);
    yieldedScript.hasWritten = this.caller.hasWritten;
    this.yieldedScript = yieldedScript;
    context.executor.addGuard(yieldedScript);
    call.continuation = this.runSliced(call, command, db, yieldedScript);
    return false;
  }

  private *runSliced(call: Call, command: Command, db: Database, yieldedScript: YieldedScript): Job {
    const { context } = this;
    let failure: LuaError | undefined;
    try {
      do {
        yieldedScript.hasWritten = this.caller.hasWritten;
        if (
          !yieldedScript.isBusy &&
          this.busyThresholdMs > 0 &&
          context.keyspace.platform.clock.readMonotonicMs() - yieldedScript.startMs >= this.busyThresholdMs
        ) {
          context.logger.warn(
            `A script has run for ${this.busyThresholdMs} ms. Other clients get BUSY until it ends or is killed`,
          );
          yieldedScript.isBusy = true;
          call.unit.isBusy = true;
          yieldedScript.release();
        }
        yield;
        this.state.activate();
        if (call.unit.isAbortRequested && !yieldedScript.hasWritten)
          throw new LuaError(createTableWith('err', NODE_STOPPING_MESSAGE));
        if (yieldedScript.isKilled) {
          const killCommand = yieldedScript.functionName === undefined ? 'SCRIPT' : 'FUNCTION';
          throw new LuaError(createTableWith('err', `ERR Script killed by user with ${killCommand} KILL.`));
        }
        refuel();
      } while (!continueScript());
    } catch (error) {
      failure = this.handleError(error, call, db);
    } finally {
      context.executor.removeGuard(yieldedScript);
      yieldedScript.release();
      this.yieldedScript = undefined;
    }
    this.finish(call, command, db, failure);
  }

  private handleError(error: unknown, call: Call, db: Database): LuaError {
    this.cleanUp(call, db);
    return asLuaError(error);
  }

  private cleanUp(call: Call, db: Database): Value {
    this.isRunning = false;
    call.client.db = db;
    this.setArguments(NO_ARGUMENTS, NO_ARGUMENTS);
    this.caller.end();
    return getFirst(endScript());
  }

  private finish(call: Call, command: Command, db: Database, failure: LuaError | undefined): void {
    const replyStart = call.reply.size;
    this.hasFailed = false;
    if (failure === undefined) {
      this.writer.usesResp3 = this.caller.reply.resp3;
      this.writer.writeResult(call.reply, this.cleanUp(call, db));
    } else {
      const { value, site } = failure;
      const message = getErrorMessage(value);
      call.reply.error(`${message} script: on @${site.chunk}:${site.line}.`);
      this.countError(message, value);
    }
    if (!this.hasFailed) return;
    command.stats.failedCalls++;
    // In a transaction the error is an element of EXEC's reply, which a router cannot mistake for a rejection.
    if (call.client.isRouting && call.canSuspend) markScriptError(call.reply, replyStart);
  }

  private countError(message: string, error: Value): void {
    this.hasFailed = true;
    if (!isCounted(error)) this.context.stats.countError(message, true);
  }
}
