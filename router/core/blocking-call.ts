/**
 * One blocking command, from the call to its reply, across retries and interruptions.
 *
 * A retry continues the same wait: it carries the remaining timeout, and XREAD carries the ids that `$` and `+`
 * resolved to at the start. An interrupted write is unblocked by the server, so that an element popped at that moment
 * is not lost.
 */
import type { Args } from '../../node/protocol/args.ts';
import type { Buf } from '../../node/protocol/bytes.ts';
import { ReplyError } from '../../node/protocol/errors.ts';
import { buildRestoreCommand, type PushCommand } from '../../node/protocol/pop-restore.ts';
import { performance } from '../../node/protocol/real-timers.ts';
import type { Reply } from '../../node/protocol/reply-parser.ts';
import type { Backend } from './backend.ts';
import type { CommandInfo } from './catalog.ts';
import { ClusterConnection } from './cluster-connection.ts';
import { copyUnpooled, decodeReply, encodeArgs, encodeCommands, encodeResp, forEachCommand } from './codec.ts';
import { findStreamKeys, parseStreamRead } from './command-syntax.ts';
import { createClosedError, type RouterError } from './errors.ts';
import { scheduleFlush } from './flush-scheduler.ts';
import {
  completeRequest,
  isSuccess,
  type Outcome,
  RawRequest,
  type Request,
  RequestFlag,
  RetryState,
} from './request.ts';

/** Some servers round a timeout down to whole milliseconds, and 0 blocks without limit. */
const MIN_TIMEOUT_MS = 2;
const MIN_STREAM_ID = '0-0';

interface Timeout {
  readonly index: number;
  readonly isInSeconds: boolean;
  readonly durationMs: number;
}

/** Returns undefined if the command blocks without limit, has an invalid timeout, or has no timeout in its policy. */
function parseTimeout({ isStreamRead, timeoutIndex }: CommandInfo, args: Args): Timeout | undefined {
  const signedIndex = isStreamRead ? parseStreamRead(args).timeoutIndex : timeoutIndex;
  if (signedIndex === undefined) return undefined;
  const index = signedIndex < 0 ? args.count + signedIndex : signedIndex;
  const isInSeconds = !isStreamRead;
  const durationMs = Number(args.getExcerpt(index)) * (isInSeconds ? 1000 : 1);
  return durationMs > 0 && Number.isSafeInteger(Math.ceil(durationMs)) ? { index, isInSeconds, durationMs } : undefined;
}

export interface BlockingContext {
  readonly backend: Backend;
  /** Carries the commands that do not block. */
  readonly callerConnection: ClusterConnection;
  readonly blockingConnection: ClusterConnection;
  /** Called once, before the request completes. Unless `isConnectionReusable`, `blockingConnection` must be closed. */
  onEnd(isConnectionReusable: boolean): void;
}

export class BlockingCall {
  private readonly context: BlockingContext;
  private readonly request: Request;
  private readonly slot: number;
  private readonly isReadOnly: boolean;
  private readonly bytes: Buf;
  private readonly timeout: Timeout | undefined;
  private readonly pushCommand: PushCommand | undefined;
  private readonly startedAtMs = performance.now();
  /** The keys whose stream id is `$` or `+`, with the argument index of that id. */
  private readonly relativeIds: { key: string; index: number; symbol: string }[] = [];
  /** The resolved value of each relative id, by argument index. */
  private readonly absoluteIds = new Map<number, string>();
  private readonly attempt = new RawRequest();
  private isInterrupted = false;

  constructor(context: BlockingContext, request: Request, args: Args, command: CommandInfo, slot: number) {
    this.context = context;
    this.request = request;
    this.slot = slot;
    this.isReadOnly = command.isReadOnly;
    const bytes = encodeArgs(args);
    this.bytes = copyUnpooled(bytes, 0, bytes.size);
    this.timeout = parseTimeout(command, args);
    this.pushCommand = command.getPushCommand?.(args);
    if (command.hasRelativeIds) this.findRelativeIds(args);
  }

  async run(): Promise<void> {
    const failure = this.relativeIds.length > 0 ? await this.resolveRelativeIds() : undefined;
    let outcome = failure ?? (await this.sendAttempt());
    // The other reads of this event loop iteration may show that the client has disconnected.
    if (this.pushCommand) await new Promise<void>((flush) => scheduleFlush({ isFlushScheduled: false, flush }));
    this.context.onEnd(!this.isInterrupted);
    if (this.isInterrupted) outcome = await this.finishInterrupted(outcome);
    completeRequest(this.request, outcome);
  }

  /**
   * Fails the request with CLOSED, unless the server has served it. If the request is also cancelled, a pop is undone.
   */
  interrupt(): void {
    if (this.isInterrupted) return;
    const { attempt, context } = this;
    this.isInterrupted = attempt.isCancelled = true;
    if (this.isReadOnly) return context.blockingConnection.close();
    // After the interruption a reply is expected, so the response timeout applies.
    attempt.flags &= ~RequestFlag.Blocking;
    context.blockingConnection.endBlocking(context.callerConnection);
  }

  private findRelativeIds(args: Args): void {
    const keyIndexes = findStreamKeys(args);
    for (const keyIndex of keyIndexes) {
      const index = keyIndex + keyIndexes.length;
      if (!args.is(index, '$') && !args.is(index, '+')) continue;
      this.relativeIds.push({ key: args.getText(keyIndex), index, symbol: args.getText(index) });
    }
  }

  private async resolveRelativeIds(): Promise<RouterError | undefined> {
    try {
      const lastIds = await Promise.all(this.relativeIds.map(({ key }) => this.fetchLastId(key)));
      for (const [i, { index, symbol }] of this.relativeIds.entries()) {
        // `+` blocks only on an empty stream, all of whose entries are then new.
        const id = symbol === '$' || lastIds[i] === MIN_STREAM_ID ? lastIds[i] : undefined;
        if (id !== undefined) this.absoluteIds.set(index, id);
      }
      return undefined;
    } catch (error) {
      return error as RouterError;
    }
  }

  /** Returns the id of a stream's last entry, or undefined after an error reply such as WRONGTYPE. */
  private async fetchLastId(key: string): Promise<string | undefined> {
    const { isSlotkeep, kind } = this.context.backend;
    // XREAD first, since that needs no further permission.
    const streams = await this.query(['XREAD', 'COUNT', '1', 'STREAMS', key, '+']);
    if (streams instanceof Map) return ([...streams.values()][0] as string[][])[0]?.[0];
    if (Array.isArray(streams)) return (streams as string[][][][])[0][1][0]?.[0];
    if (streams === null && isSlotkeep && kind !== 'router') return MIN_STREAM_ID;
    // Redis 7.2 has no `+`, and some later servers find nothing for it once the newest entry was deleted.
    const entries = await this.query(['XREVRANGE', key, '+', '-', 'COUNT', '1']);
    return entries instanceof ReplyError ? undefined : ((entries as string[][])[0]?.[0] ?? MIN_STREAM_ID);
  }

  private async query(argv: string[]): Promise<Reply> {
    const outcome = await this.send(this.context.callerConnection, argv, RequestFlag.Idempotent);
    if (outcome instanceof Error) throw outcome;
    return decodeReply(outcome);
  }

  private send(connection: ClusterConnection, argv: string[], flags: number): Promise<Outcome> {
    const request = new RawRequest(this.request.caller);
    request.slot = this.slot;
    request.flags = flags;
    const bytes = encodeCommands([argv], 'latin1');
    connection.send(request, bytes, 0, bytes.size);
    return request.outcome;
  }

  private sendAttempt(): Promise<Outcome> {
    const { attempt, request } = this;
    attempt.slot = this.slot;
    attempt.flags = (request.flags & RequestFlag.Idempotent) | RequestFlag.Blocking;
    attempt.retryState = new RetryState(request.retryState?.prefix);
    attempt.retryState.rebuild = () => this.buildCommand(true);
    const bytes = this.absoluteIds.size > 0 ? this.buildCommand(false) : this.bytes;
    this.context.blockingConnection.send(attempt, bytes, 0, bytes.size);
    return attempt.outcome;
  }

  private buildCommand(isRetry: boolean): Buf {
    const { timeout, absoluteIds } = this;
    const getArgument = (args: Args, index: number): string | undefined => {
      if (index !== timeout?.index) return isRetry || args.is(index, '$') ? absoluteIds.get(index) : undefined;
      if (!isRetry) return undefined;
      const elapsedMs = performance.now() - this.startedAtMs;
      const remainingMs = Math.max(Math.ceil(timeout.durationMs - elapsedMs), MIN_TIMEOUT_MS);
      return String(timeout.isInSeconds ? remainingMs / 1000 : remainingMs);
    };
    return encodeResp((writer) =>
      forEachCommand(this.bytes, (args) => {
        writer.array(args.count);
        for (let index = 0; index < args.count; index++) {
          const replacement = getArgument(args, index);
          if (replacement === undefined) writer.bulkArg(args, index);
          else writer.bulkText(replacement);
        }
      }),
    );
  }

  private async finishInterrupted(outcome: Outcome): Promise<Outcome> {
    const reply = isSuccess(outcome) ? decodeReply(outcome) : null;
    if (reply === null) return createClosedError();
    if (!this.request.isCancelled || this.pushCommand === undefined) return outcome;
    // Uses a new connection, since the caller may close its own during the push.
    const connection = new ClusterConnection(this.context.backend, this.context.callerConnection.options, false);
    const restoreOutcome = await this.send(
      connection,
      buildRestoreCommand(this.pushCommand, reply as Reply[]),
      RequestFlag.None,
    );
    connection.close();
    return isSuccess(restoreOutcome) ? createClosedError() : outcome;
  }
}
