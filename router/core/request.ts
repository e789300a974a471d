/**
 * A command in flight to a server. The caller subclasses Request to receive the reply, and may reuse a completed
 * instance.
 */
import { Buf } from '../../node/protocol/bytes.ts';
import { ReplyError } from '../../node/protocol/errors.ts';
import { Byte, type Decoding, type Reply } from '../../node/protocol/reply-parser.ts';
import { copyRange, decodeReply } from './codec.ts';
import type { RouterError } from './errors.ts';
import type { ServerNode } from './slot-map.ts';

export const enum RequestFlag {
  None = 0,
  /** The request may be retried even if it may have run. */
  Idempotent = 1,
  /** A replica may serve the request. */
  ReadOnly = 2,
  /** The request has no response timeout. */
  Blocking = 4,
  /** The request is a WATCH. */
  Watch = 8,
  /** The request is a transaction that depends on the WATCH of its connection. */
  Watched = 16,
  /** The request runs a script, which may return any error, even after writing. */
  Script = 32,
}

/** State that is allocated only for a request that had to wait, is a transaction, names scripts or has a prefix. */
export class RetryState {
  /** The encoded request, while it is in a retry queue. */
  bytes: Buf | undefined;
  /** Encodes the request for a retry, if its bytes depend on the elapsed time. */
  rebuild: (() => Buf) | undefined;
  /** The number of replies that precede the final one: those of MULTI and of each queued command. */
  leadingReplyCount = 0;
  receivedReplyCount = 0;
  /** The first error among the leading replies. */
  leadingError: string | undefined;
  /** True if the user may not run MULTI, so that the server ran the commands individually. */
  isMultiDenied = false;
  /** The SHA-1 of each script that the request runs. */
  scripts: readonly string[] = [];
  /** A command that must run directly before the request, such as CLIENT CACHING. Its reply is discarded. */
  readonly prefix: readonly string[] | undefined;
  /** The target of an ASK redirect. */
  askNode: ServerNode | undefined;
  /** Overrides the slot map. The request waits while this returns undefined. */
  selectNode: (() => ServerNode | undefined) | undefined;
  attemptCount = 0;
  /** True after a transient error. The request is retried alone, to test whether the error has cleared. */
  isProbe = false;
  /**
   * True while `cause` may be an error that the script returned, until a probe shows that the node rejects the script.
   */
  isUnconfirmed = false;
  /** The error message that caused the last retry. */
  cause = '';
  queuedAtMs = 0;
  retriedAtMs = 0;

  constructor(prefix?: readonly string[]) {
    this.prefix = prefix;
  }

  /** Records why the last attempt failed. An ASK redirect is valid for one attempt only. */
  recordFailure(cause: string): void {
    this.cause = cause;
    this.askNode = undefined;
  }
}

export abstract class Request {
  /** Requests with the same `caller` keep their order in each slot. Set it if several callers share a router. */
  caller: object | undefined = undefined;
  /** True if the caller no longer waits for the reply. An unsent request is then never sent. */
  isCancelled = false;
  // The router owns the remaining fields.
  slot = 0;
  flags: number = RequestFlag.None;
  sizeBytes = 0;
  next: Request | undefined = undefined;
  retryState: RetryState | undefined = undefined;

  get isAwaited(): boolean {
    return !this.isCancelled;
  }

  /** Receives the complete reply, which may be an error. The bytes are valid only during the call. Must not throw. */
  abstract onReply(buf: Buf, start: number, end: number): void;
  /** Called instead of `onReply` if there will be no reply. Must not throw. */
  abstract onFail(error: RouterError): void;

  /**
   * Called instead of `onReply` for a script's error. `message` is a latin1 string, and its error code must not be
   * interpreted.
   */
  onScriptError(message: string): void {
    const reply = Buf.of(`-${message}\r\n`);
    this.onReply(reply, 0, reply.size);
  }
}

/** Settles a promise with the decoded reply. An error reply rejects, with a ReplyError. */
export class DecodedRequest extends Request {
  private readonly decoding: Decoding;
  private readonly resolve: (reply: Reply) => void;
  private readonly reject: (error: Error) => void;

  constructor(decoding: Decoding, resolve: (reply: Reply) => void, reject: (error: Error) => void) {
    super();
    this.decoding = decoding;
    this.resolve = resolve;
    this.reject = reject;
  }

  onReply(buf: Buf, start: number, end: number): void {
    let reply: Reply;
    try {
      reply = decodeReply(buf, start, end, this.decoding);
    } catch (error) {
      return this.reject(error as Error);
    }
    if (!(reply instanceof ReplyError)) return this.resolve(reply);
    const leadingError = this.retryState?.leadingError;
    this.reject(leadingError === undefined ? reply : new ReplyError(`${reply.message} ${leadingError}`));
  }

  onFail(error: RouterError): void {
    this.reject(error);
  }
}

/** The bytes of a reply, or the error that prevented one. */
export type Outcome = Buf | RouterError;

export function isSuccess(outcome: Outcome): outcome is Buf {
  return outcome instanceof Buf && outcome.bytes[0] !== Byte.Error;
}

/** Resolves `outcome`, a promise that never rejects, with the undecoded reply or the error. */
export class RawRequest extends Request {
  readonly outcome: Promise<Outcome>;
  private settle!: (outcome: Outcome) => void;

  constructor(caller?: object) {
    super();
    this.caller = caller;
    this.outcome = new Promise((resolve) => {
      this.settle = resolve;
    });
  }

  onReply(buf: Buf, start: number, end: number): void {
    this.settle(copyRange(buf, start, end - start));
  }

  onFail(error: RouterError): void {
    this.settle(error);
  }
}

export function completeRequest(request: Request, outcome: Outcome): void {
  if (outcome instanceof Error) request.onFail(outcome);
  else request.onReply(outcome, 0, outcome.size);
}
