/** The state that a client shares with those derived from it by `with`: the connections, and the pending commands. */

import assert from 'node:assert';
import type { Args } from '../node/protocol/args.ts';
import { queueMicrotask } from '../node/protocol/real-timers.ts';
import { Backend, type CommandInfo, Router, type RouterOptions, Routing } from '../router/core/index.ts';
import type { Call, CallOwner, WatchScope } from './call.ts';
import {
  createAbortedError,
  createArgumentError,
  createClientClosedError,
  SlotkeepError,
  toSlotkeepError,
} from './errors.ts';
import type { Settings } from './options.ts';
import { PublishBarrier } from './publish-barrier.ts';
import { startTimeout } from './timeout.ts';

export class Session implements CallOwner {
  readonly routerOptions: RouterOptions;
  /** Set once the server has been discovered. From then on the router reconnects automatically. */
  router: Router | undefined = undefined;
  /** Callbacks that run when the client starts to close. */
  readonly closeCallbacks = new Set<() => void>();
  private readonly settings: Settings;
  private readonly destroyController = new AbortController();
  private replicaRouter: Router | undefined = undefined;
  private connecting: Promise<Router> | undefined = undefined;
  /** The calls made before `router` was set, in order, each with the function that sends it. */
  private readonly deferredCalls = new Map<Call, () => void>();
  /** Calls that may block indefinitely, which `close` abandons instead of waiting for. */
  private readonly blockingCalls = new Set<Call>();
  private readonly publishBarrier = new PublishBarrier();
  private queuedCount = 0;
  private queuedBytes = 0;
  /** The number of queued commands whose promise has already been rejected. */
  private abandonedCount = 0;
  private closing: Promise<void> | undefined = undefined;

  constructor(settings: Settings) {
    const { username, password, protocol, database, name } = settings;
    this.settings = settings;
    this.routerOptions = { username, password, protocol, database, clientName: name };
    // The deferred calls receive the error.
    this.connect().catch(() => {});
  }

  /** Resolves to the shared router once the server is discovered. After a failure, the next call retries. */
  connect(): Promise<Router> {
    if (this.closing) return Promise.reject(createClientClosedError());
    this.connecting ??= this.discover();
    return this.connecting;
  }

  /** `args` may be reused immediately. */
  send(call: Call, args: Args): void {
    const error = this.checkArgumentSize(args);
    if (error !== undefined) return call.reject(error);
    if (!this.admit(call, args.rawSize)) return;
    if (this.router !== undefined) this.dispatch(call, args);
    else this.defer(call, this.dispatch.bind(this, call, args.copy()));
  }

  /**
   * Returns an error for an oversized argument, which would make the server close the connection for all its commands.
   */
  checkArgumentSize(args: Args): SlotkeepError | undefined {
    const { maxArgumentBytes } = this.settings;
    if (args.rawSize <= maxArgumentBytes) return undefined;
    for (let i = 0; i < args.count; i++) {
      if (args.getSize(i) <= maxArgumentBytes) continue;
      const fix = "Split it, or raise maxArgumentBytes and the server's proto-max-bulk-len.";
      return createArgumentError(
        `Argument ${i} has ${args.getSize(i)} bytes, but the limit is ${maxArgumentBytes}. ${fix}`,
      );
    }
    return undefined;
  }

  /** Sends a WATCH or a transaction. `submit` may throw before it passes `call` to the router. */
  sendWith(call: Call, sizeBytes: number, submit: (router: Router) => void): void {
    if (!this.admit(call, sizeBytes)) return;
    const submitCall = () => {
      try {
        call.router = call.context.watchScope?.router ?? (this.router as Router);
        call.writeGroup = this.publishBarrier.startWrite();
        submit(call.router);
      } catch (error) {
        call.onFail(error as Error);
      }
    };
    if (this.router !== undefined) submitCall();
    else this.defer(call, submitCall);
  }

  onCompleted(call: Call): void {
    call.cancelTimeout?.();
    if (this.blockingCalls.size > 0) this.blockingCalls.delete(call);
    if (call.context.watchScope !== undefined) this.releaseWatchScope(call.context.watchScope);
    this.queuedBytes -= call.queuedBytes;
    this.queuedCount--;
    if (call.isCancelled) this.abandonedCount--;
    if (call.writeGroup !== undefined) this.publishBarrier.finishWrite(call.writeGroup);
    this.finishClosing();
  }

  onAbandoned(): void {
    this.abandonedCount++;
    this.finishClosing();
  }

  releaseWatchScope(watchScope: WatchScope): void {
    assert(watchScope.refCount > 0, 'a watch scope was released more often than it was referenced');
    if (--watchScope.refCount === 0) queueMicrotask(() => this.router?.releaseDedicated(watchScope.router));
  }

  close(): Promise<void> {
    if (this.closing) return this.closing;
    this.closing = new Promise((resolve) => this.destroyController.signal.addEventListener('abort', () => resolve()));
    for (const callback of this.closeCallbacks) callback();
    for (const call of this.blockingCalls) call.abandon(createClientClosedError());
    this.finishClosing();
    return this.closing;
  }

  destroy(): void {
    void this.close();
    if (this.destroyController.signal.aborted) return;
    this.destroyController.abort();
    this.failDeferredCalls(createClientClosedError());
    this.router?.close();
    this.replicaRouter?.close();
    this.router?.backend.close();
  }

  private finishClosing(): void {
    if (this.closing === undefined || this.queuedCount > this.abandonedCount) return;
    // Deferred, because the router may be in the middle of delivering a reply.
    queueMicrotask(this.destroy.bind(this));
  }

  private async discover(): Promise<Router> {
    const { seeds, tls, username, password, connectTimeoutMs, maxPauseMs } = this.settings;
    const { signal } = this.destroyController;
    try {
      const options = { seeds, tls, username, password, connectTimeoutMs, maxPauseMs, allowsRestrictedUser: true };
      const backend = await Backend.discover(options, signal);
      if (signal.aborted) backend.close();
      signal.throwIfAborted();
      this.router = new Router(backend, this.routerOptions);
    } catch (error) {
      const failure = signal.aborted ? createClientClosedError() : toSlotkeepError(error, 'HANDSHAKE_FAILED');
      this.connecting = undefined;
      this.failDeferredCalls(failure);
      throw failure;
    }
    for (const [call, send] of this.deferredCalls) {
      if (call.isCancelled) call.onFail(createClientClosedError());
      else send();
    }
    this.deferredCalls.clear();
    return this.router;
  }

  private defer(call: Call, send: () => void): void {
    this.deferredCalls.set(call, send);
    if (this.connecting === undefined) this.connect().catch(() => {});
  }

  private failDeferredCalls(error: SlotkeepError): void {
    for (const call of this.deferredCalls.keys()) call.onFail(error);
    this.deferredCalls.clear();
  }

  /** Adds `call` to the queue counters and returns true, or rejects it and returns false. */
  private admit(call: Call, sizeBytes: number): boolean {
    const { context } = call;
    const error = this.checkAdmission(call);
    if (error !== undefined) {
      call.reject(error);
      return false;
    }
    this.queuedCount++;
    this.queuedBytes += call.queuedBytes = sizeBytes;
    if (context.watchScope !== undefined) context.watchScope.refCount++;
    if (context.timeoutMs !== 0 || context.signal !== undefined)
      call.cancelTimeout = startTimeout(context, call.abandon.bind(call));
    return true;
  }

  private checkAdmission({ context }: Call): SlotkeepError | undefined {
    const { queuedCount, queuedBytes, settings } = this;
    if (this.closing !== undefined) return createClientClosedError();
    if (context.signal?.aborted) return createAbortedError(context.signal);
    if (context.watchScope?.hasEnded)
      return new SlotkeepError(
        'CLOSED',
        'The client of a watch callback cannot be used after that callback has returned.',
      );
    if (queuedCount >= settings.maxQueuedCommands)
      return createQueueFullError('maxQueuedCommands', queuedCount, 'commands');
    // The command that crosses this limit is admitted, since otherwise a large one could never be sent.
    if (queuedBytes >= settings.maxQueuedBytes) return createQueueFullError('maxQueuedBytes', queuedBytes, 'bytes');
    return undefined;
  }

  private dispatch(call: Call, args: Args): void {
    const sharedRouter = this.router as Router;
    const command = sharedRouter.backend.catalog.find(args);
    let router = call.context.watchScope?.router ?? sharedRouter;
    if (call.context.readFromReplicas && command.isReadOnly && sharedRouter.backend.isCluster) {
      router = this.replicaRouter ??= new Router(sharedRouter.backend, {
        ...this.routerOptions,
        readFromReplicas: true,
      });
    }
    if (command.routing !== Routing.SingleNode) {
      const error = checkSharedConnectionUse(command);
      if (error) return call.onFail(error);
      if (command.isPublish) return this.publish(call, router, args, command);
      if (command.routing === Routing.Wait || command.mayBlock(args)) {
        if (this.closing) return call.onFail(createClientClosedError());
        this.blockingCalls.add(call);
        // Only a shared router sends it on a dedicated connection, which can be interrupted.
        if (command.routing !== Routing.Wait) router = sharedRouter;
      }
    }
    if (!command.isIdempotent && (command.routing === Routing.SingleNode || !this.blockingCalls.has(call))) {
      call.writeGroup = this.publishBarrier.startWrite();
    }
    call.router = router;
    call.command = command;
    router.send(call, args, command);
  }

  private publish(call: Call, router: Router, args: Args, command: CommandInfo): void {
    call.router = router;
    if (!router.backend.isCluster || !this.publishBarrier.hasPendingWrites) return router.send(call, args, command);
    const argsCopy = args.copy();
    this.publishBarrier.deferPublish(() =>
      call.isCancelled ? call.onFail(createClientClosedError()) : router.send(call, argsCopy, command),
    );
  }
}

function createQueueFullError(option: string, amount: number, unit: string): SlotkeepError {
  return new SlotkeepError(
    'QUEUE_FULL',
    `${amount} ${unit} are pending. Wait for some to complete, or raise ${option}.`,
  );
}

export function checkSharedConnectionUse(command: CommandInfo): SlotkeepError | undefined {
  if (command.routing !== Routing.Stateful || command.isAllowedOnSharedConnection) return undefined;
  return createArgumentError(
    `${command.displayName} would change a connection that other commands share. ` +
      'Use multi(), watch(), subscribe() or an option of createClient.',
  );
}
