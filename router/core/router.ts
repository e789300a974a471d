/**
 * Routes commands to the nodes that must run them, for one user, protocol version and database.
 *
 *   const backend = await Backend.discover({ seeds, password });
 *   const router = new Router(backend, { password, protocol: 3 });
 *   await router.call(['GET', 'key']);           // Resolves to the decoded reply.
 *   router.send(request, encodeCommand(argv));   // Passes the reply's bytes to a Request.
 *
 * The caller must reject or emulate the commands whose routing is Stateful, using `execute`, `watch` and Subscriber.
 */

import type { Args } from '../../node/protocol/args.ts';
import type { Buf } from '../../node/protocol/bytes.ts';
import { createArityError, ReplyError } from '../../node/protocol/errors.ts';
import type { Decoding, Reply } from '../../node/protocol/reply-parser.ts';
import type { Backend } from './backend.ts';
import { BlockingCall } from './blocking-call.ts';
import type { CommandInfo } from './catalog.ts';
import { ClusterConnection, type ClusterConnectionOptions } from './cluster-connection.ts';
import { type Argument, encodeArgs, encodeCommand, encodeError } from './codec.ts';
import { Routing } from './command-policies.ts';
import { getCommandSlot, joinSlots, MANY_SLOTS, NO_KEYS } from './command-slots.ts';
import { createClosedError, createCrossSlotError } from './errors.ts';
import { FanOut } from './fan-out.ts';
import { IdlePool } from './idle-pool.ts';
import { encodeMergeError } from './merge.ts';
import {
  completeRequest,
  DecodedRequest,
  type Outcome,
  RawRequest,
  type Request,
  RequestFlag,
  RetryState,
} from './request.ts';
import { getScriptSha } from './script-cache.ts';
import { SplitCommand } from './split-command.ts';
import type { Transaction } from './transaction.ts';

export type RouterOptions = ClusterConnectionOptions;

export class Router {
  readonly backend: Backend;
  readonly options: RouterOptions;
  readonly connection: ClusterConnection;
  isClosed = false;
  private readonly isShared: boolean;
  private readonly dedicatedRouters = new IdlePool<Router>(
    () => new Router(this.backend, { ...this.options, readFromReplicas: false }, false),
  );
  private readonly interruptibleCalls = new Map<Request, { interrupt(): void }>();

  /** A router that is not shared has one caller, which may block and watch on its connections. */
  constructor(backend: Backend, options: RouterOptions = {}, isShared = true) {
    this.backend = backend;
    this.options = options;
    this.isShared = isShared;
    this.connection = new ClusterConnection(backend, options, isShared);
  }

  call(argv: readonly Argument[], decoding: Decoding = 'utf8'): Promise<Reply> {
    return new Promise((resolve, reject) =>
      this.send(new DecodedRequest(decoding, resolve, reject), encodeCommand(argv)),
    );
  }

  /** Sends `argv` only to open connections. Rejects if a handshake fails, and ignores an error reply. */
  async checkHandshake(argv: readonly Argument[]): Promise<void> {
    await this.call(argv).catch((error) => {
      if (!(error instanceof ReplyError)) throw error;
    });
  }

  /** Completes `request` exactly once, possibly before returning. `args` may be reused immediately. */
  send(request: Request, args: Args, command = this.backend.catalog.find(args), prefix?: readonly string[]): void {
    request.flags =
      (command.isIdempotent ? RequestFlag.Idempotent : 0) | (command.isReadOnly ? RequestFlag.ReadOnly : 0);
    request.retryState = prefix && new RetryState(prefix);
    const slot = this.backend.isCluster ? getCommandSlot(command, args) : 0;
    if (command.routing === Routing.SingleNode) this.forward(request, args, slot);
    else this.sendByRouting(request, args, command, slot);
  }

  /**
   * Sends `transaction`. The reply is that of EXEC: null if a watched key changed, or if a failover or migration broke
   * the watch.
   */
  execute(request: Request, transaction: Transaction, prefix?: readonly string[]): void {
    const { watchedSlot } = this.connection;
    request.flags =
      (transaction.isIdempotent ? RequestFlag.Idempotent : 0) | (watchedSlot === undefined ? 0 : RequestFlag.Watched);
    request.retryState = new RetryState(prefix);
    request.retryState.leadingReplyCount = transaction.commandCount + 1;
    request.retryState.scripts = [...transaction.scripts];
    const slot = joinSlots(transaction.slot, watchedSlot ?? NO_KEYS);
    if (slot === MANY_SLOTS) this.connection.unwatch();
    const commands = transaction.finish();
    this.submit(request, slot, commands.buf, 0, commands.size);
    commands.clear();
  }

  /** Sends a WATCH on a dedicated router. Wait for its reply before calling `execute`. */
  watch(request: Request, args: Args): void {
    const slot = this.backend.isCluster ? getCommandSlot(this.backend.catalog.find(args), args) : 0;
    request.flags = RequestFlag.Idempotent | RequestFlag.Watch;
    request.retryState = new RetryState();
    this.forward(request, args, joinSlots(slot, this.connection.watchedSlot ?? NO_KEYS));
  }

  /**
   * Cancels `request`: it is not sent if it is still queued, and a blocking command is interrupted. It still completes.
   */
  cancel(request: Request): void {
    request.isCancelled = true;
    this.interrupt(request);
  }

  /** Interrupts a blocking command. Unlike after `cancel`, elements that it has popped are returned as its reply. */
  interrupt(request: Request): void {
    this.interruptibleCalls.get(request)?.interrupt();
  }

  /** Returns a router with its own connections. Release it once all its requests have completed, or close it first. */
  acquireDedicated(): Router {
    const router = this.dedicatedRouters.acquire();
    if (this.isClosed) router.close();
    return router;
  }

  releaseDedicated(router: Router): void {
    router.connection.unwatch();
    this.dedicatedRouters.release(router);
  }

  /** Fails all pending requests. The backend stays open. */
  close(): void {
    this.isClosed = true;
    this.connection.close();
    this.dedicatedRouters.closeAll();
  }

  private sendByRouting(request: Request, args: Args, command: CommandInfo, slot: number): void {
    const { backend } = this;
    if (!command.hasValidArity(args)) return this.forward(request, args, NO_KEYS);
    if (command.needsDedicatedConnection && this.isShared) return this.sendOnDedicated(request, args, command);
    if (command.scriptSourceIndex !== undefined) backend.scripts.add(args, command.scriptSourceIndex);
    if (command.flushesScripts) backend.scripts.clear();
    switch (command.routing) {
      case Routing.Script:
        request.flags |= RequestFlag.Script;
        break;
      case Routing.EvalSha:
        request.retryState ??= new RetryState();
        request.retryState.scripts = [getScriptSha(args)];
        request.flags |= RequestFlag.Script;
        break;
      case Routing.Blocking:
        if (!command.mayBlock(args) || slot === MANY_SLOTS) break;
        return this.sendBlocking(request, args, command, slot === NO_KEYS ? backend.map.defaultSlot : slot);
      case Routing.Split:
        if (slot !== MANY_SLOTS) break;
        if ((args.count - 1) % command.keys.step !== 0) {
          return completeRequest(request, encodeError(createArityError(command.name).message));
        }
        return new SplitCommand(this.connection, command, request).send(args);
      case Routing.PubSub:
        if (!backend.isCluster) break;
        request.retryState ??= new RetryState();
        request.retryState.selectNode = backend.pubSubRoute.selectNode;
        return this.forward(request, args, backend.pubSubRoute.slot);
      case Routing.Unroutable:
        if (backend.map.shards.length <= 1) break;
        return completeRequest(
          request,
          encodeError(`ERR '${command.name}' cannot be routed in a cluster. Send it to each node.`),
        );
      case Routing.Wait:
        return this.sendFanOut(request, command, (fanOut) => fanOut.pollWait(args));
      case Routing.Scan:
        if (!backend.isCluster) break;
        return this.sendFanOut(request, command, (fanOut) => fanOut.scan(args));
      case Routing.AllShards:
      case Routing.AllNodes:
        if (!backend.isCluster) break;
        return this.sendFanOut(request, command, (fanOut) => fanOut.broadcast(encodeArgs(args)));
    }
    this.forward(request, args, slot);
  }

  private sendFanOut(request: Request, command: CommandInfo, run: (fanOut: FanOut) => Promise<Outcome>): void {
    void run(new FanOut(this.backend, this.connection, command, request))
      .catch(encodeMergeError)
      .then((outcome) => completeRequest(request, outcome));
  }

  private sendBlocking(request: Request, args: Args, command: CommandInfo, slot: number): void {
    if (request.isCancelled) return request.onFail(createClosedError());
    const router = this.isShared ? this.acquireDedicated() : this;
    const onEnd = (isConnectionReusable: boolean): void => {
      this.interruptibleCalls.delete(request);
      if (!isConnectionReusable) router.close();
      if (router !== this) this.releaseDedicated(router);
    };
    const context = {
      backend: this.backend,
      callerConnection: this.connection,
      blockingConnection: router.connection,
      onEnd,
    };
    const call = new BlockingCall(context, request, args, command, slot);
    this.interruptibleCalls.set(request, call);
    void call.run();
  }

  private sendOnDedicated(request: Request, args: Args, command: CommandInfo): void {
    if (request.isCancelled) return request.onFail(createClosedError());
    const router = this.acquireDedicated();
    const innerRequest = new RawRequest();
    this.interruptibleCalls.set(request, { interrupt: () => router.close() });
    router.send(innerRequest, args, command);
    void innerRequest.outcome.then((outcome) => {
      this.interruptibleCalls.delete(request);
      this.releaseDedicated(router);
      completeRequest(request, outcome);
    });
  }

  private forward(request: Request, args: Args, slot: number): void {
    if (args.rawSize > 0) this.submit(request, slot, args.buf, args.rawStart, args.rawSize);
    else this.forwardInline(request, args, slot);
  }

  private forwardInline(request: Request, args: Args, slot: number): void {
    const bytes = encodeArgs(args);
    this.submit(request, slot, bytes, 0, bytes.size);
  }

  private submit(request: Request, slot: number, buf: Buf, start: number, size: number): void {
    if (slot === MANY_SLOTS) return request.onFail(createCrossSlotError());
    request.slot = slot === NO_KEYS ? this.backend.map.defaultSlot : slot;
    this.connection.send(request, buf, start, size);
  }
}
