/** The state of one client, apart from its socket. */

import type { Database } from '../keyspace/database.ts';
import type { Keyspace } from '../keyspace/keyspace.ts';
import type { MemoryBudget } from '../memory/budget.ts';
import { Args } from '../protocol/args.ts';
import { ReplyError } from '../protocol/errors.ts';
import type { Int64 } from '../protocol/numbers.ts';
import type { PushCommand } from '../protocol/pop-restore.ts';
import { RespWriter } from '../protocol/resp-writer.ts';
import type { Permissions } from './access.ts';
import type { AdmissionResult } from './admission.ts';
import { Call } from './call.ts';
import type { Command } from './command.ts';
import type { Stats } from './stats.ts';

/** A blocking pop whose reply has not been written to the socket. */
export interface UnsentPop {
  readonly push: PushCommand;
  readonly dbIndex: number;
  /** The key's expiry time before the pop, which may have deleted the key. */
  readonly expiresAtMs: Int64 | undefined;
  readonly reply: Buffer;
  /** The client was blocked before it was served. */
  readonly wasBlocked: boolean;
}

/** A client's network connection. Internal clients, such as the one that replays a log, have none. */
export interface ClientConnection {
  /** `host:port` of the remote and the local end, as CLIENT LIST shows them. */
  readonly address: string;
  readonly localAddress: string;
  /** The peer is on this host. */
  readonly isLocal: boolean;
  /** True for TLS. Such a client is given the TLS ports of other nodes. */
  readonly isEncrypted: boolean;
  /** The limit on unprocessed input, which also bounds a queued transaction. */
  readonly maxInputBytes: number;
  readonly pendingInputBytes: number;
  readonly pendingOutputBytes: number;
  /** The commit offset that all unsent output requires, including push messages. */
  readonly awaitedOffset: number;
  /** True if unsent replies require a lease and the node's lease has expired. */
  readonly awaitsLease: boolean;
  /** Schedules sending of output that is not a command's reply, once the log's head is committed. */
  flushSoon(): void;
  /** Marks the last reply as that of `pop`, which is undone if the connection closes before that reply is sent. */
  recordPop(pop: UnsentPop): void;
  /** Schedules processing of the buffered requests. */
  resumeSoon(): void;
  /** Closes the connection after the pending replies are sent. */
  end(): void;
  /** Closes the connection immediately. */
  destroy(): void;
  /** Closes the connection immediately, and logs `reason`. */
  drop(reason: string): void;
  /** Closes the connection immediately, because its input exceeds `maxInputBytes`. */
  dropForInput(): void;
}

/** The reason that a client's commands are not being processed. */
export interface Suspension {
  /** True if the wait may be unbounded, as in BLPOP. End of input then counts as a disconnect. */
  readonly isOpenEnded: boolean;
  /** The size of the retained copy of the command, if there is one. */
  readonly sizeBytes?: number;
  /** Called when the client disconnects. */
  abort(): void;
}

/** Consumes commands before they run, as MULTI does. */
export interface Interceptor {
  /** Runs after the executor's checks, with the same contract as `Guard.check`. */
  admit(call: Call, command: Command): AdmissionResult;
  /** Returns true if the interceptor consumed `command` and wrote a reply. */
  intercept(call: Call, command: Command): boolean;
  /** Called when `command` is rejected before it runs or is intercepted. Returns the error to reply with. */
  onRejected(client: Client, command: Command | undefined, error: ReplyError): ReplyError;
}

export type OutputClass = 'normal' | 'replica' | 'pubsub';

const AWAITING: Suspension = { isOpenEnded: false, abort() {} };

/** The client's script has yielded, so its unit is still open. */
export const YIELDED: Suspension = { isOpenEnded: false, abort() {} };

/** Each client may use this much state even when the budget is full, so one client cannot starve the others. */
const GUARANTEED_STATE_BYTES = 8 * 1024;

export class Client {
  readonly id: number;
  readonly connection: ClientConnection | undefined;
  readonly reply = new RespWriter();
  readonly call: Call;
  readonly createdAtMs: number;
  activeAtMs: number;
  db: Database;
  /** Undefined while the client is not authenticated. */
  user: Permissions | undefined = undefined;
  /** True after the client first authenticates. Until then its input and output buffers are limited to 8 KiB. */
  hasAuthenticated = false;
  name = '';
  /** Values from CLIENT SETINFO and CLIENT CAPA. */
  libraryName = '';
  libraryVersion = '';
  supportsRedirect = false;
  /** True after `HELLO protover ROUTING`. */
  isRouting = false;
  /** Replaces `cluster` in INFO and HELLO once the client has used this node as a Sentinel service. */
  reportedMode: 'sentinel' | 'standalone' | undefined = undefined;
  lastCommand: Command | undefined = undefined;
  /** Which `client-output-buffer-limit` applies. */
  outputClass: OutputClass = 'normal';
  /** The output written so far may be sent once the log is committed up to this offset. */
  requiredOffset = 0;
  /** In a cluster: the output written so far depends on keys, so it may be sent only under a valid lease. */
  requiresLease = false;
  suspension: Suspension | undefined = undefined;
  interceptor: Interceptor | undefined = undefined;
  /** The number of replies to discard, including the running command's. Set by CLIENT REPLY. */
  skippedReplyCount = 0;
  /** False after CLIENT NO-TOUCH. */
  touchesKeys = true;
  /** False after CLIENT NO-EVICT. */
  isEvictable = true;
  isMonitor = false;
  commandCount = 0;
  /** The requests outside a transaction that were rejected, which `commandCount` excludes. */
  rejectedCount = 0;
  /** Heap size of its subscriptions, tracking prefixes, watched keys and blocking keys, including shared names. */
  stateBytes = 0;
  /** True for the client that represents a replica's link to its primary. */
  isPrimary = false;
  isClosed = false;
  /** True while one of its commands runs, so the last reply is incomplete. */
  isRunning = false;
  private readonly stats: Stats;
  private deferredPushes: RespWriter | undefined = undefined;
  private cleanups: Set<(client: Client) => void> | undefined = undefined;

  constructor(keyspace: Keyspace, stats: Stats, connection?: ClientConnection) {
    this.connection = connection;
    this.id = stats.nextClientId++;
    this.stats = stats;
    this.db = keyspace.databases[0];
    this.call = new Call(this, keyspace, new Args(), this.reply);
    this.createdAtMs = this.activeAtMs = keyspace.clock.readMs();
  }

  /** The size of the output that has not been passed to the connection yet. */
  get pendingOutputBytes(): number {
    return this.reply.size + (this.deferredPushes?.size ?? 0);
  }

  /** Delays the output written so far, and all later output, until the log is committed up to `offset`. */
  requireOffset(offset: number): void {
    if (offset > this.requiredOffset) this.requiredOffset = offset;
  }

  /** Like `ExecutionUnit.requireLogHead`, for output that is written outside the client's own unit. */
  requireLogHead(): void {
    this.requireOffset(this.call.keyspace.log.head);
  }

  setUser(user: Permissions | undefined): void {
    this.user = user;
    this.hasAuthenticated ||= user !== undefined;
  }

  get stateBudget(): MemoryBudget {
    return this.call.keyspace.budgets.clientState;
  }

  /** Throws a ReplyError if the client may not add `sizeBytes` to `stateBytes`. */
  checkStateCapacity(sizeBytes: number): void {
    if (this.stateBytes + sizeBytes > GUARANTEED_STATE_BYTES) this.stateBudget.checkCapacity(sizeBytes);
  }

  /** Returns the writer for a push message. During a command the message is deferred until the reply is complete. */
  getPushWriter(): RespWriter {
    this.connection?.flushSoon();
    if (!this.isRunning) return this.reply;
    this.deferredPushes ??= new RespWriter();
    this.deferredPushes.resp3 = this.reply.resp3;
    return this.deferredPushes;
  }

  /** Completes the reply that began at `replyStart`, and appends the deferred push messages. */
  finishReply(replyStart: number): void {
    this.isRunning = false;
    if (this.skippedReplyCount > 0) {
      this.reply.size = replyStart;
      if (this.suspension === undefined) this.skippedReplyCount--;
    }
    if (this.deferredPushes === undefined) return;
    // Dropping the messages instead would leave the client with a stale cache.
    if (this.deferredPushes.size > this.reply.remainingBytes) this.connection?.destroy();
    else this.reply.raw(this.deferredPushes.buf, 0, this.deferredPushes.size);
    this.deferredPushes.clear();
    this.deferredPushes = undefined;
  }

  /** Writes an error reply and counts it. Handlers throw a ReplyError instead. */
  replyError(error: Error, reply = this.reply): void {
    reply.error(error.message);
    this.stats.countError(error.message);
  }

  /** Stops processing the client's requests until `resume`. A running command has no reply until then. */
  suspend(suspension: Suspension): void {
    this.suspension = suspension;
  }

  /** Ends a suspension. `writeReply` writes the pending reply, or throws a ReplyError. */
  resume(writeReply?: () => void): void {
    this.suspension = undefined;
    if (this.isClosed) return;
    if (writeReply !== undefined) this.writeDeferredReply(writeReply);
    this.connection?.resumeSoon();
  }

  /** Suspends until `promise` settles, then calls `writeReply`. A rejection with a ReplyError becomes the reply. */
  waitFor<Result>(promise: Promise<Result>, writeReply: (result: Result) => void): void {
    this.suspend(AWAITING);
    promise.then(
      (result) => this.resume(() => writeReply(result)),
      (error) =>
        this.resume(() => {
          throw error;
        }),
    );
  }

  /** Registers `cleanup` to run once, when the client closes or sends RESET. */
  onReset(cleanup: (client: Client) => void): void {
    this.cleanups ??= new Set();
    this.cleanups.add(cleanup);
  }

  runCleanups(): void {
    const { cleanups = [] } = this;
    this.cleanups = undefined;
    for (const cleanup of cleanups) cleanup(this);
  }

  /** Called by the connection after it closes. */
  onClose(): void {
    this.isClosed = true;
    this.suspension?.abort();
    this.runCleanups();
  }

  private writeDeferredReply(writeReply: () => void): void {
    const replyStart = this.reply.size;
    this.isRunning = true;
    try {
      writeReply();
    } catch (error) {
      if (!(error instanceof ReplyError)) throw error;
      this.reply.size = replyStart;
      this.replyError(error);
    }
    this.finishReply(replyStart);
  }
}
