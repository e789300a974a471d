/**
 * One client's connection state, and the dispatch of its commands: each is forwarded, queued in MULTI, or run locally.
 */
import type { Socket } from 'node:net';
import { formatHostPort, isLoopback } from '../../node/protocol/addresses.ts';
import type { Args } from '../../node/protocol/args.ts';
import { createArityError, ReplyError } from '../../node/protocol/errors.ts';
import {
  type Backend,
  type CommandInfo,
  completeRequest,
  encodeResp,
  type Request,
  type Router,
  Routing,
  type Transaction,
  UNKNOWN_COMMAND,
} from '../core/index.ts';
import type { Accounts, Identity } from './accounts.ts';
import { type ClientMemory, estimateArgumentBytes, StateAccount } from './client-memory.ts';
import { ClientSocket, MAX_INPUT_BYTES, type RequestHandler } from './client-socket.ts';
import { formatErrorReply, type ReplyCallback } from './reply-queue.ts';
import { Subscriptions } from './subscriptions.ts';
import type { Tracking } from './tracking.ts';

/** Runs a command in the proxy. Throws a ReplyError to reject it, and returns undefined if it sent a request itself. */
export type CommandHandler = (session: Session, args: Args) => ReplyCallback | Promise<ReplyCallback> | undefined;

/** An entry in the table of local commands. */
export interface LocalCommand {
  /** If undefined, the command is forwarded. */
  readonly run?: CommandHandler;
  readonly isAllowedBeforeAuth?: boolean;
  /** True if a subscribed RESP2 client may run it. */
  readonly isAllowedWhileSubscribed?: boolean;
  /** Replaces the command's normal reply for a subscribed RESP2 client. */
  readonly replyWhileSubscribed?: (args: Args) => ReplyCallback;
  /** After MULTI, the command runs immediately or is queued. If undefined, it is rejected. */
  readonly inMulti?: 'run' | 'queue';
  /** Returns true if the command may run while earlier replies are pending. By default it waits for them. */
  readonly canPipeline?: (session: Session, args: Args) => boolean;
  /** Returns the error that replaces `error`, the one for a wrong number of arguments. */
  readonly onArityError?: (session: Session, error: ReplyError) => ReplyError;
}

/** The state that all sessions of one proxy share. */
export interface ProxyContext {
  readonly backend: Backend;
  readonly accounts: Accounts;
  readonly sessions: Map<number, Session>;
  /** A command that has no entry is forwarded. */
  readonly localCommands: ReadonlyMap<CommandInfo, LocalCommand>;
  readonly memory: ClientMemory;
  readonly isProtected: boolean;
  readonly maxOutputBytes: number;
  log(message: string): void;
}

const ANONYMOUS: Identity = { protocol: 2, database: 0 };

/** A server may close the connection that sends a larger request, so such a request gets a dedicated connection. */
export const MAX_SHARED_BYTES = 1024 * 1024;

const SUBSCRIBED_ERROR = 'only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context';
const PROTECTED_MODE_ERROR =
  'DENIED This router is in protected mode: the default user has no password, so only clients on the loopback ' +
  'interface are served. Set a password on the cluster, or start the router with --no-protected-mode.';

/** Detects a web page that makes a browser send commands to this port in the body of an HTTP request. */
function isHttpRequest(args: Args): boolean {
  return args.is(0, 'POST') || args.is(0, 'HOST:');
}

export class Session implements RequestHandler {
  readonly id: number;
  readonly context: ProxyContext;
  readonly client: ClientSocket;
  readonly address: string;
  readonly localAddress: string;
  readonly state: StateAccount;
  readonly subscriptions = new Subscriptions(this);
  /** The values of CLIENT SETNAME and CLIENT SETINFO. */
  readonly labels = new Map<string, string>();
  identity = ANONYMOUS;
  isAuthenticated = false;
  isBlocked = false;
  transaction: Transaction | undefined = undefined;
  /** True if a command was rejected since MULTI, so that EXEC must abort. */
  isDirtyExec = false;
  tracking: Tracking | undefined = undefined;
  /** A pending CLIENT CACHING, which must be sent directly before the next command. */
  cachingCommand: readonly string[] | undefined = undefined;
  private sharedRouter: Router;
  /** Set while the client watches keys, blocks or sends a large request. */
  private dedicatedRouter: Router | undefined = undefined;
  /** The pending blocking command if it removes data, in which case its server must unblock it. */
  private blockedWrite: Request | undefined = undefined;
  /** The number of consecutive PUBLISH and SPUBLISH commands at the end of the input so far. */
  private trailingPublishCount = 0;
  private isClosed = false;

  constructor(id: number, context: ProxyContext, socket: Socket) {
    const { remoteAddress = '?', remotePort, localAddress = '?', localPort } = socket;
    this.id = id;
    this.context = context;
    this.address = formatHostPort(remoteAddress, remotePort);
    this.localAddress = formatHostPort(localAddress, localPort);
    this.state = new StateAccount(context.memory);
    this.client = new ClientSocket(socket, this, context.maxOutputBytes);
    this.sharedRouter = context.accounts.acquire(this.identity);
    this.reply(this.admitClient(isLoopback(remoteAddress)));
  }

  get router(): Router {
    return this.tracking?.router ?? this.dedicatedRouter ?? this.sharedRouter;
  }

  get bufferedBytes(): number {
    return this.client.bufferedBytes + (this.transaction?.sizeBytes ?? 0);
  }

  /** Switches the session to dedicated connections, until it is idle and watches no keys. */
  useDedicatedRouter(): Router {
    if (this.tracking === undefined) this.dedicatedRouter ??= this.sharedRouter.acquireDedicated();
    return this.router;
  }

  setIdentity(identity: Identity, isAuthenticated = true): void {
    if (this.isClosed) return;
    this.changeRouter(() => {
      this.context.accounts.release(this.identity);
      this.identity = identity;
      this.sharedRouter = this.context.accounts.acquire(identity);
      this.client.replies.ready.resp3 = identity.protocol === 3;
      this.tracking?.reconnect();
    });
    this.isAuthenticated = isAuthenticated;
    this.client.setAuthenticated(isAuthenticated);
  }

  setTracking(tracking: Tracking | undefined): void {
    this.changeRouter(() => {
      this.tracking?.close();
      this.tracking = tracking;
    });
  }

  /** Restores the state of a new connection. */
  async reset(): Promise<void> {
    this.clearState();
    this.labels.delete('name');
    this.client.replies.isRouting = false;
    this.setIdentity(ANONYMOUS, (await this.context.accounts.verifyCredentials({})) === undefined);
  }

  handle(args: Args): boolean {
    const { backend, localCommands } = this.context;
    const command = backend.catalog.find(args);
    if (this.transaction !== undefined || !command.isPublish) this.trailingPublishCount = 0;
    // Earlier writes may be in flight to other nodes, and a subscriber must be able to read them.
    else if (backend.isCluster && this.client.replies.pendingCount > this.trailingPublishCount) return false;
    else this.trailingPublishCount++;
    const isInDefaultState =
      this.isAuthenticated &&
      this.transaction === undefined &&
      this.cachingCommand === undefined &&
      !this.subscriptions.isExclusive;
    if (isInDefaultState && command.routing === Routing.SingleNode && command.keys.first > 0 && !command.keys.movable) {
      if (args.rawSize > MAX_SHARED_BYTES) return this.forward(command, args);
      this.router.send(this.client.replies.addPending(args.rawSize), args, command);
      return true;
    }
    const localCommand = localCommands.get(command);
    try {
      return this.handleSlowPath(command, localCommand, args);
    } catch (error) {
      if (this.transaction !== undefined && localCommand?.inMulti !== 'run') this.isDirtyExec = true;
      this.reply((writer) => writer.error(formatErrorReply(error as Error)));
      return true;
    }
  }

  /** Sends an out-of-band message. It follows the pending replies, unless the client is blocked. */
  push(write: ReplyCallback): void {
    if (this.isBlocked) this.client.replies.addOutOfBand(write);
    else this.client.replies.add(write);
  }

  onInputEnd(): void {
    if (this.blockedWrite === undefined) return this.client.close();
    this.client.isEnding = true;
    this.sharedRouter.cancel(this.blockedWrite);
  }

  onIdle(): void {
    if (this.isBlocked) this.state.resize('blocking keys', 0);
    this.isBlocked = false;
    this.blockedWrite = undefined;
    if (this.dedicatedRouter !== undefined && this.dedicatedRouter.connection.watchedSlot === undefined)
      this.releaseDedicatedRouter();
  }

  onClose(reason?: string): void {
    if (reason !== undefined) this.context.log(`Closed the connection of ${this.address}: ${reason}`);
    this.isClosed = true;
    if (this.client.replies.pendingCount > 0) {
      if (this.blockedWrite !== undefined) this.sharedRouter.cancel(this.blockedWrite);
      this.dedicatedRouter?.close();
    }
    this.clearState();
    this.state.close();
    this.context.accounts.release(this.identity);
    this.context.sessions.delete(this.id);
  }

  private async admitClient(isLocal: boolean): Promise<ReplyCallback> {
    try {
      await this.reset();
      if (this.isAuthenticated && this.context.isProtected && !isLocal) throw new ReplyError(PROTECTED_MODE_ERROR);
    } catch (error) {
      this.client.isEnding = true;
      throw error;
    }
    return () => {};
  }

  private handleSlowPath(command: CommandInfo, localCommand: LocalCommand | undefined, args: Args): boolean {
    if (isHttpRequest(args)) {
      this.client.close('it sent an HTTP request, which indicates a cross-protocol scripting attack');
      return true;
    }
    if (!command.hasValidArity(args)) {
      const error = createArityError(command.name);
      if (this.transaction !== undefined) this.isDirtyExec = true;
      throw localCommand?.onArityError?.(this, error) ?? error;
    }
    if (!this.isAuthenticated && !localCommand?.isAllowedBeforeAuth)
      throw new ReplyError('NOAUTH Authentication required.');
    if (this.subscriptions.isExclusive && !localCommand?.isAllowedWhileSubscribed) {
      if (!localCommand?.replyWhileSubscribed)
        throw new ReplyError(`ERR Can't execute '${command.name}': ${SUBSCRIBED_ERROR}`);
      this.reply(localCommand.replyWhileSubscribed(args));
    } else if (this.transaction !== undefined && localCommand?.inMulti !== 'run') {
      this.enqueue(this.transaction, command, localCommand, args);
    } else if (localCommand?.run === undefined) {
      return this.forward(command, args);
    } else {
      if (this.client.replies.pendingCount > 0 && !localCommand.canPipeline?.(this, args)) return false;
      const callback = localCommand.run(this, args);
      if (callback !== undefined) this.reply(callback);
    }
    return true;
  }

  private enqueue(
    transaction: Transaction,
    command: CommandInfo,
    localCommand: LocalCommand | undefined,
    args: Args,
  ): void {
    if (command === UNKNOWN_COMMAND) throw new ReplyError(`ERR unknown command '${args.getExcerpt(0)}'`);
    if (localCommand && localCommand.inMulti !== 'queue')
      throw new ReplyError('ERR Command not allowed inside a transaction');
    if (transaction.sizeBytes + args.rawSize > MAX_INPUT_BYTES)
      throw new ReplyError('ERR the transaction is larger than 1 GB');
    transaction.add(args);
    this.reply((writer) => writer.status('QUEUED'));
  }

  private forward(command: CommandInfo, args: Args): boolean {
    const { client, cachingCommand } = this;
    const { routing } = command;
    const isBlocking = command.mayBlock(args);
    const needsDedicatedRouter = isBlocking || args.rawSize > MAX_SHARED_BYTES;
    const spansShards = [Routing.AllShards, Routing.AllNodes, Routing.Scan, Routing.Wait].includes(routing);
    // Order is kept only per slot and router, so these commands wait for all earlier replies, and delay later commands.
    if (needsDedicatedRouter || spansShards) {
      if (client.replies.pendingCount > 0) return false;
      if (isBlocking) this.state.resize('blocking keys', estimateArgumentBytes(args, 1));
      client.isDraining = true;
      this.isBlocked = isBlocking || routing === Routing.Wait;
    }
    const request = client.replies.addPending(args.rawSize);
    this.cachingCommand = undefined;
    if (isBlocking && !command.isReadOnly) {
      // The shared router sends it on a connection that outlives this session.
      this.blockedWrite = request;
      this.sharedRouter.send(request, args, command);
    } else {
      const router = needsDedicatedRouter ? this.useDedicatedRouter() : this.router;
      router.send(request, args, command, cachingCommand);
    }
    return true;
  }

  private reply(callback: ReplyCallback | Promise<ReplyCallback>): void {
    const { replies } = this.client;
    if (typeof callback === 'function') return replies.add(callback);
    const pendingReply = replies.addPending();
    this.client.isDraining = true;
    void callback
      .catch(
        (error: Error): ReplyCallback =>
          (writer) =>
            writer.error(formatErrorReply(error)),
      )
      .then((write) => completeRequest(pendingReply, encodeResp(write, replies.ready.resp3)));
  }

  private changeRouter(change: () => void): void {
    const { watchedSlot } = this.router.connection;
    this.releaseDedicatedRouter();
    change();
    // The WATCH is on the previous connections, so the transaction that depends on it must abort.
    if (watchedSlot !== undefined) this.useDedicatedRouter().connection.watchedSlot = watchedSlot;
  }

  private clearState(): void {
    this.transaction = this.cachingCommand = undefined;
    this.subscriptions.close();
    this.tracking?.close();
    this.tracking = undefined;
    this.state.resize('tracking prefixes', 0);
    this.releaseDedicatedRouter();
  }

  private releaseDedicatedRouter(): void {
    if (this.dedicatedRouter !== undefined) this.sharedRouter.releaseDedicated(this.dedicatedRouter);
    this.dedicatedRouter = undefined;
  }
}
