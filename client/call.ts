/** One command, from its creation until its promise is settled. */
import type { Buf } from '../node/protocol/bytes.ts';
import { ReplyError } from '../node/protocol/errors.ts';
import { type CommandInfo, decodeReply, Request, type Router } from '../router/core/index.ts';
import type { Command } from './commands/define.ts';
import { SlotkeepError, toSlotkeepError } from './errors.ts';
import type { CallOptions } from './options.ts';
import type { WriteGroup } from './publish-barrier.ts';
import { startTimeout } from './timeout.ts';

/** How long an abandoned pop waits for an unresponsive server. */
const POP_GRACE_MS = 1000;

export type ReplyDecoder = Pick<Command, 'read' | 'isBinary'>;

/** A client's call options, with defaults applied. */
export interface CallContext extends Required<Omit<CallOptions, 'signal'>> {
  readonly signal: AbortSignal | undefined;
  /** Set inside the callback of `watch`. */
  readonly watchScope: WatchScope | undefined;
}

/** The dedicated connections of one `watch` attempt. */
export interface WatchScope {
  readonly router: Router;
  /** The number of pending commands, plus one while the callback runs. */
  refCount: number;
  hasEnded: boolean;
}

export interface CallOwner {
  onCompleted(call: Call): void;
  onAbandoned(): void;
}

/** Decodes a reply with `decoder`. Throws a ReplyError for an error reply. */
export function readReply(
  { read, isBinary }: ReplyDecoder,
  context: CallContext,
  buf: Buf,
  start: number,
  end: number,
): unknown {
  const reply = decodeReply(buf, start, end, context.buffers || isBinary ? 'buffer' : 'utf8');
  if (reply instanceof ReplyError) throw reply;
  return read(reply, context.bigints);
}

export class Call extends Request {
  readonly context: CallContext;
  readonly promise: Promise<unknown>;
  /** The command's size as counted toward `maxQueuedBytes`. */
  queuedBytes = 0;
  router: Router | undefined = undefined;
  /** Set when a single command is passed to the router. */
  command: CommandInfo | undefined = undefined;
  /** Set if a later PUBLISH must wait for this call. */
  writeGroup: WriteGroup | undefined = undefined;
  /** Clears the call's timeout and its abort listener. */
  cancelTimeout: (() => void) | undefined = undefined;
  reject!: (error: Error) => void;
  private resolve!: (result: unknown) => void;
  private readonly owner: CallOwner;
  private readonly decoder: ReplyDecoder;
  /** The reason that a pop was abandoned, while its reply is still awaited. */
  private abandonError: Error | undefined = undefined;

  constructor(owner: CallOwner, context: CallContext, decoder: ReplyDecoder) {
    super();
    this.owner = owner;
    this.context = context;
    this.decoder = decoder;
    this.promise = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }

  override get isAwaited(): boolean {
    return !this.isCancelled && this.abandonError === undefined;
  }

  onReply(buf: Buf, start: number, end: number): void {
    try {
      this.resolve(this.read(buf, start, end));
    } catch (error) {
      this.reject(toSlotkeepError(error, 'BAD_REPLY'));
    }
    this.owner.onCompleted(this);
  }

  override onScriptError(message: string): void {
    this.onFail(new SlotkeepError('REPLY', Buffer.from(message, 'latin1').toString()));
  }

  onFail(error: Error): void {
    this.reject(this.abandonError ?? toSlotkeepError(error, 'INVALID_ARGUMENT'));
    this.owner.onCompleted(this);
  }

  /** Rejects with `error`. A pop first waits for the server, and resolves if it has removed an element. */
  abandon(error: Error): void {
    if (!this.isAwaited) return;
    if (!this.command?.isPop) return this.cancel(error);
    this.abandonError = error;
    this.cancelTimeout?.();
    this.cancelTimeout = startTimeout({ timeoutMs: POP_GRACE_MS, signal: undefined }, () => this.cancel(error));
    this.router?.interrupt(this);
  }

  /** Rejects immediately. The call counts toward the queue limits until the router completes it. */
  private cancel(error: Error): void {
    this.reject(error);
    this.cancelTimeout?.();
    this.isCancelled = true;
    this.owner.onAbandoned();
    this.router?.cancel(this);
  }

  protected read(buf: Buf, start: number, end: number): unknown {
    return readReply(this.decoder, this.context, buf, start, end);
  }
}
