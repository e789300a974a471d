/** Runs the commands that a script calls, subject to the script's flags and its client's permissions. */

import { AdmissionResult } from '../execution/admission.ts';
import { Call, NO_SLOT } from '../execution/call.ts';
import type { Command } from '../execution/command.ts';
import { OUT_OF_MEMORY } from '../execution/executor.ts';
import { hashArg } from '../memory/hash.ts';
import { isNearlyFull } from '../memory/heap.ts';
import { type Args, ArgsBuilder, Range } from '../protocol/args.ts';
import { Buf, copyBytes } from '../protocol/bytes.ts';
import { ReplyError } from '../protocol/errors.ts';
import { formatDouble } from '../protocol/numbers.ts';
import { RespWriter } from '../protocol/resp-writer.ts';
import type { ScriptingContext } from './context.ts';
import { ScriptFlag } from './flags.ts';
import { formatNumber } from './lua/numbers.ts';
import type { Table } from './lua/table.ts';
import { LuaError, type Value, vm } from './lua/values.ts';
import { createCountedError, createTableWith, ReplyReader } from './replies.ts';

const QUICK_COMMAND_FUEL = 100;
const SLOW_COMMAND_FUEL = 25_000;
const MAX_CACHED_KEY_BYTES = 256;
const MAX_RETAINED_BYTES = 1024 * 1024;
/** An execution unit's effects must fit one buffer of 2 GB, so a script is stopped well before that. */
const MAX_EFFECT_BYTES = 512 * 1024 * 1024;
const MAX_REQUEST_BYTES = 1024 * 1024 * 1024;

const NO_COMMAND = new ReplyError('ERR Please specify at least one argument for this call');
const BAD_ARGUMENT = new ReplyError('ERR Command arguments must be strings or integers');
const TOO_LARGE = new ReplyError('ERR The arguments of a command called from script exceed 1 GB');
const TOO_MANY_WRITES = new ReplyError('ERR The writes of this script exceed 512 MB');
const UNKNOWN_COMMAND = new ReplyError('ERR Unknown command called from script');
const WRONG_ARITY = new ReplyError('ERR Wrong number of args calling command from script');
const NOT_ALLOWED = new ReplyError('ERR This Valkey command is not allowed from script');
const READ_ONLY = new ReplyError('ERR Write commands are not allowed from read-only scripts.');
const NOT_LOCAL = new ReplyError('ERR Script attempted to access a non local key in a cluster node');
const KEYS_MIGRATING = new ReplyError(
  'ERR Script attempted to access keys that are being moved, and cannot wait for them',
);
const OTHER_SLOT = new ReplyError('ERR Script attempted to access keys that do not hash to the same slot');

/** On these error codes a client would retry the script, although part of it has run, so they become ERR. */
const REPLACEMENT_ERRORS: Record<string, ReplyError> = {
  MOVED: NOT_LOCAL,
  ASK: NOT_LOCAL,
  CROSSSLOT: OTHER_SLOT,
  TRYAGAIN: new ReplyError('ERR Unable to execute multiple keys request during rehashing of slot'),
  CLUSTERDOWN: new ReplyError('ERR Script attempted to access a key while the cluster is down'),
  MASTERDOWN: new ReplyError('ERR Can not execute the command on a stale replica'),
};

function formatArgument(number: number): string {
  if (!Number.isFinite(number)) return formatNumber(number);
  if (Number.isSafeInteger(number)) return String(number);
  return Number.isInteger(number) && Math.abs(number) <= 2 ** 62 ? String(BigInt(number)) : formatDouble(number);
}

export class CommandCaller {
  hasWritten = false;
  /** Receives each command's reply, in the RESP version that the script chose. */
  readonly reply = new RespWriter();
  private readonly context: ScriptingContext;
  private readonly reader = new ReplyReader();
  private builder = new ArgsBuilder();
  private call: Call | undefined = undefined;
  private flags = 0;
  private slot = NO_SLOT;
  private isWithinMemoryLimit = true;
  private cachedKey: Value = undefined;
  private readonly keyBytes = Buf.allocate(MAX_CACHED_KEY_BYTES);
  private keyHash = 0;
  private keySlot = 0;

  constructor(context: ScriptingContext) {
    this.context = context;
  }

  /** Commands run as the calling client, so that its ACL permissions and key tracking apply. */
  begin({ client, keyspace, slot }: Call, flags: number): void {
    if (this.call?.client !== client) {
      this.call = new Call(client, keyspace, this.builder.args, this.reply);
      this.call.canSuspend = false;
      this.call.isScripted = true;
    }
    this.flags = flags;
    this.slot = slot;
    this.isWithinMemoryLimit = this.context.executor.hadMemoryForScript || (flags & ScriptFlag.AllowOom) !== 0;
    this.hasWritten = this.reply.resp3 = false;
  }

  /** Caches the bytes, hash and slot of the script's first key, which most of its commands use. */
  cacheFirstKey(key: Value, args: Args, index: number): void {
    if (args.getSize(index) > this.keyBytes.size) return;
    this.cachedKey = key;
    copyBytes(args.buf, args.getStart(index), this.keyBytes, 0, args.getSize(index));
    this.keyHash = hashArg(args, index);
    this.keySlot = args.ranges[args.base + index * Range.Words + Range.Slot];
  }

  end(): void {
    this.cachedKey = undefined;
    if (this.reply.buf.size > MAX_RETAINED_BYTES) this.reply.clear();
    if (this.builder.args.buf.size > MAX_RETAINED_BYTES) this.builder = new ArgsBuilder();
  }

  /** Implements `redis.call` if `raises` is true, and otherwise `redis.pcall`, which returns the error. */
  run(values: readonly Value[], raises: boolean): Value {
    const call = this.call as Call;
    let command: Command | undefined;
    try {
      call.args = this.buildArgs(values);
      command = this.context.commands.find(call.args);
      if (command === undefined) throw UNKNOWN_COMMAND;
      this.admit(call, command);
    } catch (error) {
      if (!(error instanceof ReplyError)) throw error;
      const rejection = this.createRejection(command, error);
      if (raises) throw new LuaError(rejection);
      return rejection;
    }
    vm.fuel -= command.isQuick ? QUICK_COMMAND_FUEL : SLOW_COMMAND_FUEL;
    if (command.isWrite) this.hasWritten = true;
    this.reply.size = 0;
    const failure = this.execute(call, command);
    const value = this.reader.read(this.reply.buf);
    if (raises && failure !== undefined) throw new LuaError(value);
    return value;
  }

  /** Implements `redis.acl_check_cmd`. */
  isPermitted(values: readonly Value[]): boolean {
    const { client } = this.call as Call;
    try {
      const args = this.buildArgs(values);
      const command = this.context.commands.find(args);
      if (command === undefined) throw new ReplyError('ERR Invalid command passed to server.acl_check_cmd()');
      if (client.user?.isUnrestricted !== false) return true;
      if (!command.acceptsArgCount(args.count)) throw WRONG_ARITY;
      return client.user.findDenial(command, args, client.db.index) === undefined;
    } catch (error) {
      throw error instanceof ReplyError ? new LuaError(createTableWith('err', error.message)) : error;
    }
  }

  private execute(call: Call, command: Command): Error | undefined {
    try {
      return this.context.executor.execute(call, command);
    } catch (cause) {
      // Wrapped, since `pcall` would catch a RangeError as the script's own error.
      throw new Error('A write command failed unexpectedly inside a script', { cause });
    }
  }

  private buildArgs(values: readonly Value[]): Args {
    if (values.length === 0) throw NO_COMMAND;
    const builder = this.builder.reset();
    const usesCachedKey = values.length > 1 && values[1] === this.cachedKey;
    let sizeBytes = 0;
    for (let i = 0; i < values.length; i++) {
      const value = values[i];
      if (typeof value !== 'string' && typeof value !== 'number') throw BAD_ARGUMENT;
      const text = typeof value === 'string' ? value : formatArgument(value);
      if ((sizeBytes += text.length) > MAX_REQUEST_BYTES) throw TOO_LARGE;
      if (i === 1 && usesCachedKey) builder.add(this.keyBytes, 0, text.length);
      else builder.addText(text);
    }
    vm.fuel -= sizeBytes >>> 2;
    if (usesCachedKey) {
      builder.args.ranges[Range.Words + Range.Hash] = this.keyHash;
      builder.args.ranges[Range.Words + Range.Slot] = this.keySlot;
    }
    return builder.args;
  }

  private admit(call: Call, command: Command): void {
    const { context, flags } = this;
    if (!command.acceptsArgCount(call.args.count)) throw WRONG_ARITY;
    if (command.isNoScript && (!context.allowsAllCommands || command.getEffectiveCommand !== undefined))
      throw NOT_ALLOWED;
    if (flags & ScriptFlag.NoWrites && (command.isWrite || command.flags.has('may_replicate'))) throw READ_ONLY;
    if (call.keyspace.isReplaying) return;
    const { suspension } = call.client;
    if (context.executor.admitFromScript(call, command, this.hasWritten) === AdmissionResult.Postpone) {
      // A script cannot wait, so its client is removed from the queue of postponed clients.
      call.client.suspension?.abort();
      call.client.suspension = suspension;
      throw KEYS_MIGRATING;
    }
    if (command.isDenyOom && (!(this.isWithinMemoryLimit || this.hasWritten) || isNearlyFull())) throw OUT_OF_MEMORY;
    if (command.isWrite && call.effects.sizeBytes > MAX_EFFECT_BYTES) throw TOO_MANY_WRITES;
    if (call.slot === NO_SLOT || flags & ScriptFlag.AllowCrossSlotKeys || call.keyspace.allowsCrossSlot) return;
    if (this.slot !== NO_SLOT && this.slot !== call.slot) throw OTHER_SLOT;
    this.slot = call.slot;
  }

  private createRejection(command: Command | undefined, error: ReplyError): Table {
    // No command was identified, so these errors are counted only if the script returns them.
    if (error === NO_COMMAND || error === BAD_ARGUMENT) return createTableWith('err', error.message);
    const { message } = REPLACEMENT_ERRORS[error.message.split(' ', 1)[0]] ?? error;
    if (command !== undefined) command.stats.rejectedCalls++;
    this.context.stats.countError(message);
    return createCountedError(message);
  }
}
