/** MULTI and EXEC: commands are buffered in the client and sent as one request. */
import type { Args } from '../node/protocol/args.ts';
import { Buf } from '../node/protocol/bytes.ts';
import { ReplyError } from '../node/protocol/errors.ts';
import { Byte } from '../node/protocol/reply-parser.ts';
import { Transaction as Batch, copyRange, decodeReply, encodeCommand, splitArray } from '../router/core/index.ts';
import { Call, type CallContext, type ReplyDecoder, readReply } from './call.ts';
import type { Key, Value } from './commands/define.ts';
import { addMethods, type Commands, type ParamsOf, type ResultOf } from './commands/index.ts';
import { raw } from './commands/replies.ts';
import { SlotkeepError, toSlotkeepError } from './errors.ts';
import { buildScriptArgs, type Script } from './script.ts';
import { checkSharedConnectionUse, type Session } from './session.ts';

/** The variance is explicit: tsc takes 25 s to infer it through hundreds of methods that each return such a type. */
type TransactionMethods<in out Results extends unknown[], in out S, in out N> = {
  [Name in keyof Commands]: (...params: ParamsOf<Name>) => Transaction<[...Results, ResultOf<Name, S, N>], S, N>;
};

/** Each method adds its command and returns the same transaction, with one more type in `Results`. */
export interface Transaction<in out Results extends unknown[] = [], in out S = string, in out N = number>
  extends TransactionMethods<Results, S, N> {
  run<Result>(
    script: Script<Result>,
    keys?: readonly Key[],
    args?: readonly Value[],
  ): Transaction<[...Results, Result], S, N>;
  exec(): Promise<Results>;
}

interface QueuedCommand {
  readonly args: Args;
  readonly decoder: ReplyDecoder;
}

class ExecCall extends Call {
  private readonly commands: readonly QueuedCommand[];

  constructor(session: Session, context: CallContext, commands: readonly QueuedCommand[]) {
    super(session, context, { read: raw });
    this.commands = commands;
  }

  protected override read(buf: Buf, start: number, end: number): unknown[] {
    if (buf.bytes[start] !== Byte.Array || buf.bytes[start + 1] === Byte.Minus) {
      const reply = decodeReply(buf, start, end, 'utf8');
      // EXECABORT does not state the cause, but the error of the rejected command does.
      if (reply instanceof ReplyError) throw new ReplyError(this.retryState?.leadingError ?? reply.message);
      throw new SlotkeepError('WATCH_CONFLICT', 'A watched key changed, so the transaction did not run.');
    }
    const failures: SlotkeepError[] = [];
    const results = splitArray(copyRange(buf, start, end - start)).map((element, i) => {
      try {
        return readReply(this.commands[i].decoder, this.context, new Buf(element), 0, element.length);
      } catch (error) {
        // A script's error may begin with one of the router's codes.
        const isErrorReply = error instanceof ReplyError;
        failures.push(isErrorReply ? new SlotkeepError('REPLY', error.message) : toSlotkeepError(error, 'BAD_REPLY'));
        return failures.at(-1);
      }
    });
    if (failures.length === 0) return results;
    const message = `The transaction ran, but ${failures.length} of its ${results.length} commands failed: ${failures[0].message}`;
    throw new SlotkeepError('PARTLY_FAILED', message, { cause: failures[0], results });
  }
}

export class TransactionBuilder {
  private readonly session: Session;
  private readonly context: CallContext;
  private readonly commands: QueuedCommand[] = [];
  private sizeBytes = 0;
  /** The first invalid argument, which fails the entire transaction, as it would on the server. */
  private failure: SlotkeepError | undefined;

  static {
    addMethods(
      TransactionBuilder.prototype,
      (command) =>
        function (...params) {
          return this.add(command, () => command.buildArgs(...params));
        },
    );
  }

  constructor(session: Session, context: CallContext) {
    this.session = session;
    this.context = context;
  }

  run(script: Script<unknown>, keys?: readonly Key[], args?: readonly Value[]): this {
    // Always sends the source: a NOSCRIPT inside EXEC would not roll back the other commands.
    return this.add(script, () => buildScriptArgs(script, false, keys, args));
  }

  exec(): Promise<unknown> {
    if (this.failure) return Promise.reject(this.failure);
    const commands = [...this.commands];
    const call = new ExecCall(this.session, this.context, commands);
    this.session.sendWith(call, this.sizeBytes, (router) => {
      const batch = new Batch(router.backend);
      for (const { args } of commands) {
        const error = checkSharedConnectionUse(router.backend.catalog.find(args));
        if (error) throw error;
        batch.add(args);
      }
      router.execute(call, batch);
    });
    return call.promise;
  }

  private add(decoder: ReplyDecoder, buildArgs: () => Value[]): this {
    try {
      const args = encodeCommand(buildArgs());
      const error = this.session.checkArgumentSize(args);
      if (error) throw error;
      this.sizeBytes += args.rawSize;
      this.commands.push({ args: args.copy(), decoder });
    } catch (error) {
      this.failure ??= toSlotkeepError(error, 'INVALID_ARGUMENT');
    }
    return this;
  }
}
