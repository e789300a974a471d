/**
 * One connection to each node, and the rules that deliver requests to the owner of their slot in order.
 *
 * The requests of a slot are in flight on at most one connection. When one does not run (a redirect, a transient error,
 * a lost connection), it enters the slot's retry queue. Nothing more is sent for that slot until all its in-flight
 * requests have returned; then the queue is drained, oldest first. A redirect therefore never reorders a slot's
 * requests.
 */

import assert from 'node:assert';
import { Buf } from '../../node/protocol/bytes.ts';
import { ReplyError } from '../../node/protocol/errors.ts';
import { clearTimeout, performance, setTimeout } from '../../node/protocol/real-timers.ts';
import { Byte } from '../../node/protocol/reply-parser.ts';
import { SLOT_COUNT } from '../../node/protocol/slot.ts';
import type { Backend, BackendWatcher } from './backend.ts';
import { copyUnpooled, decodeReply, encodeCommands } from './codec.ts';
import { createClosedError, createOutcomeUnknownError, createUnavailableError, RouterError } from './errors.ts';
import { NO_SLOT, NodeConnection } from './node-connection.ts';
import { buildScriptProbe, isRetryable, isTransientError, REDIRECT } from './rejections.ts';
import { OVERSIZED_REPLY } from './reply-reader.ts';
import { RawRequest, type Request, RequestFlag, RetryState } from './request.ts';
import { isValidPort, resolveAnnouncedHost, type ServerNode } from './slot-map.ts';
import { SlotRetryQueue } from './slot-retry-queue.ts';
import type { Endpoint, TransportOptions } from './transport.ts';

export interface ClusterConnectionOptions extends TransportOptions {
  readFromReplicas?: boolean;
  /** Receives RESP3 pushes, such as invalidations. The bytes are valid only during the call. */
  onPush?: (buf: Buf, start: number, end: number) => void;
  /** Called when an established connection is lost, and with it the server's state for that connection. */
  onConnectionLost?: () => void;
}

const RETRY_DELAY_MS = 20;
const MAX_IMMEDIATE_REDIRECTS = 3;
/** A connection that has pending requests and receives nothing for this long triggers a slot map refresh. */
const SUSPECT_TIMEOUT_MS = 400;

export class ClusterConnection implements BackendWatcher {
  readonly options: ClusterConnectionOptions;
  /** The slot of the watched keys, if any. */
  watchedSlot: number | undefined = undefined;
  private readonly backend: Backend;
  private readonly transportOptions: TransportOptions;
  /** Indexed by `ServerNode.index`. */
  private readonly nodeConnections: (NodeConnection | undefined)[] = [];
  /**
   * Maps a slot to its bucket. Slots in one bucket are ordered together; an unshared connection has few buckets, to
   * save memory.
   */
  private readonly slotMask: number;
  /**
   * Two entries for each bucket: the number of requests in flight, then the index of the node that they were sent to.
   */
  private readonly inFlight: Int32Array;
  private readonly retryQueues = new Map<number, SlotRetryQueue>();
  private retryTimer: NodeJS.Timeout | undefined = undefined;
  /** The connection that carries the WATCH. Undefined while `watchedSlot` is set means that the watch is broken. */
  private watchConnection: NodeConnection | undefined = undefined;
  private isClosed = false;

  constructor(backend: Backend, options: ClusterConnectionOptions, isShared: boolean) {
    this.backend = backend;
    this.options = options;
    const { tls, connectTimeoutMs, maxRoutedReplyBytes } = backend.options;
    this.transportOptions = { tls, connectTimeoutMs, maxReplyBytes: maxRoutedReplyBytes, ...options };
    if (options.readFromReplicas && backend.isCluster) {
      this.transportOptions.setup = async (...setupArgs) => [
        ['READONLY'],
        ...((await options.setup?.(...setupArgs)) ?? []),
      ];
    }
    this.slotMask = (isShared ? SLOT_COUNT : 256) - 1;
    this.inFlight = new Int32Array(2 * (this.slotMask + 1));
    backend.watchers.add(this);
  }

  /** Sends RESP bytes to the owner of `request.slot`. */
  send(request: Request, buf: Buf, start: number, size: number): void {
    if (this.isClosed) return request.onFail(createClosedError());
    const bucket = request.slot & this.slotMask;
    if (this.retryQueues.size === 0 || !this.retryQueues.has(bucket)) {
      const connection = this.selectConnection(request, bucket);
      if (connection !== undefined) return this.dispatch(connection, request, bucket, buf, start, size);
    }
    this.enqueueRetry(request, copyUnpooled(buf, start, size), false);
  }

  /** Sends to `node`, without redirects or retries. */
  sendTo(node: ServerNode, request: Request, bytes: Buf): void {
    const connection = this.isClosed ? undefined : this.getConnection(node);
    request.slot = NO_SLOT;
    if (connection === undefined) request.onFail(node.connectError ?? createClosedError());
    else connection.transport.add(request, bytes, 0, bytes.size);
  }

  connectToPrimaries(): void {
    if (!this.isClosed) for (const { primary } of this.backend.map.shards) this.getConnection(primary);
  }

  disconnect(endpoint: Endpoint, reason: string): void {
    this.nodeConnections[this.backend.map.getNode(endpoint).index]?.transport.drop(reason);
  }

  /**
   * Makes the server end the pending blocking command. The server replies if it has served it, then closes the
   * connection.
   */
  endBlocking(controlConnection: ClusterConnection): void {
    for (const connection of this.nodeConnections) {
      if (connection?.transport.oldest === undefined) continue;
      const { transport, node } = connection;
      if (this.backend.isSlotkeep || !transport.isReady) transport.end();
      else {
        // At the end of input, Valkey and Redis discard a reply that they have not written yet.
        const unblock = new RawRequest();
        controlConnection.sendTo(node, unblock, encodeCommands([['CLIENT', 'UNBLOCK', String(transport.hello.id)]]));
        void unblock.outcome.then(() => transport.end());
      }
    }
  }

  /** Sends UNWATCH, and clears the watch state. */
  unwatch(): void {
    if (this.watchedSlot !== undefined)
      for (const connection of this.nodeConnections) connection?.sendIgnoringReply('UNWATCH');
    this.watchedSlot = this.watchConnection = undefined;
  }

  close(): void {
    this.isClosed = true;
    this.backend.watchers.delete(this);
    for (const connection of this.nodeConnections) connection?.transport.close(createClosedError());
    clearTimeout(this.retryTimer);
    for (const [bucket, retryQueue] of this.retryQueues) this.drainRetryQueue(bucket, retryQueue);
  }

  /** Drops the connections to failed and unresponsive nodes. */
  runMaintenance(nowMs: number): void {
    for (const connection of this.nodeConnections) {
      if (connection === undefined) continue;
      const { transport, node } = connection;
      if (transport.oldest === undefined || transport.readCount !== connection.lastReadCount)
        connection.lastActiveAtMs = nowMs;
      connection.lastReadCount = transport.oldest === undefined ? -1 : transport.readCount;
      const idleMs = nowMs - connection.lastActiveAtMs;
      const isReplaced = node.isFailed && !this.backend.map.shards.some(({ primary }) => primary === node);
      if (isReplaced && (transport.oldest === undefined || idleMs > SUSPECT_TIMEOUT_MS)) {
        transport.drop('the cluster marked the node as failed');
      } else if (transport.oldest === undefined || transport.oldest.flags & RequestFlag.Blocking) continue;
      else if (idleMs > this.backend.maxPauseMs) transport.drop(`no reply for ${this.backend.maxPauseMs} ms`);
      else if (idleMs > SUSPECT_TIMEOUT_MS) void this.backend.refresh();
    }
  }

  onNodeReply(connection: NodeConnection, request: Request, buf: Buf, start: number, end: number): void {
    const isError = buf.bytes[start] === Byte.Error;
    if (isError || request.retryState !== undefined || this.retryQueues.size > 0 || request.slot === NO_SLOT) {
      return this.handleReplySlowPath(connection, request, buf, start, end);
    }
    connection.transport.shift();
    this.inFlight[2 * (request.slot & this.slotMask)]--;
    request.onReply(buf, start, end);
  }

  onNodeClose(connection: NodeConnection, error: RouterError): void {
    const { transport, node } = connection;
    assert(this.nodeConnections[node.index] === connection, 'a connection closed that is not current for its node');
    this.nodeConnections[node.index] = undefined;
    if (error.code === 'UNREACHABLE') node.markUnreachable(error);
    if (!this.isClosed) void this.backend.refresh();
    const failedRequests: [Request, RouterError][] = [];
    for (let request = transport.oldest; request !== undefined; transport.shift(), request = transport.oldest) {
      if (request.slot !== NO_SLOT) this.inFlight[2 * (request.slot & this.slotMask)]--;
      if (request.slot === NO_SLOT || this.isClosed || error.isPermanent) failedRequests.push([request, error]);
      else if (transport.isOldestSent && !(request.flags & RequestFlag.Idempotent))
        failedRequests.push([request, createOutcomeUnknownError(error)]);
      else this.enqueueRetry(request, transport.copyOldest(), true).recordFailure(error.message);
    }
    for (const [request, cause] of failedRequests) this.failRequest(request, cause);
    if (transport.isReady && !this.isClosed) this.options.onConnectionLost?.();
  }

  private handleReplySlowPath(
    connection: NodeConnection,
    request: Request,
    buf: Buf,
    start: number,
    end: number,
  ): void {
    const { transport } = connection;
    const { retryState } = request;
    let error = buf.bytes[start] === Byte.Error ? buf.getText(start + 1, end - start - 3) : undefined;
    if (retryState !== undefined && retryState.receivedReplyCount++ < retryState.leadingReplyCount) {
      retryState.leadingError ??= error;
      if (retryState.receivedReplyCount === 1) retryState.isMultiDenied = error?.startsWith('NOPERM ') === true;
      return;
    }
    if (request.slot === NO_SLOT) {
      transport.shift();
      return request.onReply(buf, start, end);
    }
    if (retryState?.leadingReplyCount && error?.startsWith('EXECABORT')) {
      error = retryState.leadingError ?? error.replace(/^.*? because of: /, '');
    }
    const bucket = request.slot & this.slotMask;
    const mayBeFromScript = request.flags & RequestFlag.Script && buf !== OVERSIZED_REPLY;
    const scriptError = error !== undefined && mayBeFromScript ? connection.parseScriptError(error) : undefined;
    const isQueued =
      error !== undefined && scriptError === undefined && this.enqueueIfRetryable(connection, request, error);
    const retryQueue = this.retryQueues.get(bucket);
    // A script may have written before its error, and an oversized reply is replaced by an error after the command ran.
    const mayHaveRun = error === undefined || buf === OVERSIZED_REPLY || scriptError !== undefined;
    const overtakenRequests =
      mayHaveRun && retryQueue?.mayBeOvertakenBy(request)
        ? retryQueue.removeOvertaken(request, transport.copyOldest(), this.backend.catalog)
        : [];
    transport.shift();
    this.inFlight[2 * bucket]--;
    if (error === undefined && request.flags & RequestFlag.Watch) {
      this.watchConnection =
        this.watchedSlot === undefined || this.watchConnection === connection ? connection : undefined;
      this.watchedSlot = request.slot;
    }
    for (const earlierRequest of overtakenRequests) this.failOvertaken(earlierRequest);
    if (scriptError !== undefined) request.onScriptError(scriptError);
    else if (!isQueued) this.deliverReply(request, buf, start, end);
    if (retryQueue !== undefined) this.drainRetryQueue(bucket, retryQueue);
  }

  private failOvertaken(request: Request): void {
    const retryState = request.retryState as RetryState;
    const { cause, isUnconfirmed } = retryState;
    retryState.isUnconfirmed = false;
    if (isUnconfirmed) return request.onScriptError(cause);
    const message = `The command did not run, and a later command on the same key already has. ${cause}`;
    this.failRequest(request, new RouterError('OVERTAKEN', message));
  }

  private deliverReply(request: Request, buf: Buf, start: number, end: number): void {
    const { retryState } = request;
    if (retryState?.isMultiDenied) {
      const cause = new Error(
        `The server rejected MULTI, so it ran the commands individually: ${retryState.leadingError}`,
      );
      return this.failRequest(request, createOutcomeUnknownError(cause));
    }
    if (request.flags & RequestFlag.Watched) this.unwatch();
    request.onReply(buf, start, end);
  }

  /** A transaction ends the watch, even if it fails. */
  private failRequest(request: Request, error: RouterError): void {
    if (request.flags & RequestFlag.Watched) this.unwatch();
    request.onFail(error);
  }

  /**
   * Queues `request`, the oldest on `connection`, for a retry if `error` means that it did not run and may succeed
   * later or on another node. Returns true if it was queued.
   */
  private enqueueIfRetryable(connection: NodeConnection, request: Request, error: string): boolean {
    const { backend } = this;
    const missingScripts = error.startsWith('NOSCRIPT') ? (request.retryState?.scripts ?? []) : [];
    for (const sha of missingScripts) connection.loadedScripts.delete(sha);
    const canLoadScript = missingScripts.some((sha) => backend.scripts.get(sha) !== undefined);
    if (!isRetryable(error, backend.isCluster) && !(canLoadScript && request.retryState?.attemptCount === 0))
      return false;

    this.enqueueRetry(request, connection.transport.copyOldest(), true);
    if (request.flags & RequestFlag.Script && !canLoadScript && !connection.isCertainRejection(error)) {
      void this.confirmRejection(connection, request, error);
    } else this.scheduleRetry(connection, request, error);
    return true;
  }

  /**
   * The queued script may have run and returned `error` itself. It is retried only if the node also rejects a probe.
   */
  private async confirmRejection(connection: NodeConnection, request: Request, error: string): Promise<void> {
    const retryState = request.retryState as RetryState;
    const bucket = request.slot & this.slotMask;
    const retryQueue = this.retryQueues.get(bucket) as SlotRetryQueue;
    if (retryState.askNode !== undefined) connection.sendIgnoringReply('ASKING');
    retryState.recordFailure(error);
    retryState.isUnconfirmed = true;
    // The probe counts as in flight, so that the retry queue is not drained before its reply.
    this.inFlight[2 * bucket]++;
    const outcome = await connection.request(buildScriptProbe(retryState.bytes as Buf, this.backend.catalog));
    this.inFlight[2 * bucket]--;
    const reply = outcome instanceof Buf ? decodeReply(outcome) : undefined;
    // A request that was overtaken during the probe has already completed.
    if (retryState.isUnconfirmed) {
      retryState.isUnconfirmed = false;
      if (reply instanceof ReplyError && isRetryable(reply.message, this.backend.isCluster)) {
        connection.recordRejection(reply.message);
        this.scheduleRetry(connection, request, reply.message);
      } else {
        retryQueue.removeReturned(request);
        request.onScriptError(error);
      }
    }
    this.drainRetryQueue(bucket, retryQueue);
  }

  /** Decides from `error` on which node and after what delay a queued request is retried. */
  private scheduleRetry(connection: NodeConnection, request: Request, error: string): void {
    const { backend } = this;
    const retryState = request.retryState as RetryState;
    const redirect = backend.isCluster ? REDIRECT.exec(error) : null;
    const hasInvalidTarget = redirect !== null && !isValidPort(Number(redirect[4]));
    const isTransient = hasInvalidTarget || isTransientError(error, backend.isCluster);
    retryState.recordFailure(error);
    retryState.isProbe = isTransient;
    if (redirect && !hasInvalidTarget) {
      const [, kind, slot, host, port] = redirect;
      const node = backend.map.getNode({
        host: resolveAnnouncedHost(host, connection.node.endpoint),
        port: Number(port),
      });
      // A server can find keys that COMMAND does not describe, and then redirects for a different slot.
      if (kind === 'ASK' || Number(slot) !== request.slot) retryState.askNode = node;
      else backend.map.assign(request.slot, node);
    }
    if (isTransient || retryState.attemptCount > MAX_IMMEDIATE_REDIRECTS) {
      (this.retryQueues.get(request.slot & this.slotMask) as SlotRetryQueue).notBeforeMs =
        performance.now() + RETRY_DELAY_MS;
    }
    if (retryState.askNode === undefined) void backend.refresh();
  }

  private enqueueRetry(request: Request, bytes: Buf, hasReturned: boolean): RetryState {
    assert(request.slot !== NO_SLOT, 'a request for one node entered a retry queue');
    const nowMs = performance.now();
    const bucket = request.slot & this.slotMask;
    const retryQueue = this.retryQueues.get(bucket) ?? new SlotRetryQueue();
    this.retryQueues.set(bucket, retryQueue);
    retryQueue.add(request, hasReturned);
    request.retryState ??= new RetryState();
    const { retryState } = request;
    const hasBlockedSinceRetry =
      request.flags & RequestFlag.Blocking && nowMs - retryState.retriedAtMs > SUSPECT_TIMEOUT_MS;
    if (retryState.bytes === undefined || hasBlockedSinceRetry) retryState.queuedAtMs = nowMs;
    if (hasReturned) retryState.attemptCount++;
    retryState.bytes = bytes;
    retryState.receivedReplyCount = 0;
    retryState.leadingError = undefined;
    retryState.isMultiDenied = false;
    this.retryTimer ??= setTimeout(() => this.drainRetryQueues(), RETRY_DELAY_MS);
    return retryState;
  }

  private drainRetryQueues(): void {
    for (const [bucket, retryQueue] of this.retryQueues) this.drainRetryQueue(bucket, retryQueue);
    this.retryTimer =
      this.retryQueues.size === 0 ? undefined : setTimeout(() => this.drainRetryQueues(), RETRY_DELAY_MS);
  }

  /** Sends the queued requests of `bucket` that can be sent now, and fails those that have exceeded `maxPauseMs`. */
  private drainRetryQueue(bucket: number, retryQueue: SlotRetryQueue): void {
    if (this.inFlight[2 * bucket] > 0 || this.retryQueues.get(bucket) !== retryQueue) return;
    assert(this.inFlight[2 * bucket] === 0, 'the in-flight count of a bucket is negative');
    const nowMs = performance.now();
    if (nowMs < retryQueue.notBeforeMs && !this.isClosed) return;
    for (let request = retryQueue.oldest; request !== undefined; request = retryQueue.oldest) {
      const retryState = request.retryState as RetryState;
      const isDropped = this.isClosed || !request.isAwaited;
      const isTimedOut = nowMs - retryState.queuedAtMs > this.backend.maxPauseMs;
      const isWatchBroken = request.flags & RequestFlag.Watched && (retryState.attemptCount > 0 || !this.isWatching);
      const connection = isDropped || isTimedOut || isWatchBroken ? undefined : this.selectConnection(request, bucket);
      if (connection === undefined && !isDropped && !isTimedOut && !isWatchBroken) {
        if (this.inFlight[2 * bucket] === 0) void this.backend.refresh();
        return;
      }
      retryQueue.removeOldest();
      if (connection !== undefined) {
        const bytes = retryState.rebuild?.() ?? (retryState.bytes as Buf);
        retryState.retriedAtMs = nowMs;
        this.dispatch(connection, request, bucket, bytes, 0, bytes.size);
        if (retryState.isProbe) return;
      } else if (isDropped) this.failRequest(request, createClosedError());
      else if (isWatchBroken) this.abortTransaction(request);
      else this.failRequest(request, createUnavailableError(this.describeDelay(request)));
    }
    this.retryQueues.delete(bucket);
  }

  private describeDelay({ slot, retryState }: Request): string {
    const owner = this.backend.map.owners[slot];
    if (owner === undefined) return `No node serves slot ${slot}.`;
    return owner.connectError?.message ?? (retryState?.cause || 'Earlier commands for its slot were still queued.');
  }

  private get isWatching(): boolean {
    return this.watchConnection !== undefined && this.watchConnection.transport.failure === undefined;
  }

  /** Replies as if a watched key had changed, since a broken watch cannot show that none did. */
  private abortTransaction(request: Request): void {
    const reply = Buf.of(this.options.protocol === 3 ? '_\r\n' : '*-1\r\n');
    this.deliverReply(request, reply, 0, reply.size);
  }

  /** Returns the connection on which `request` may be sent now, or undefined if it must wait. */
  private selectConnection(request: Request, bucket: number): NodeConnection | undefined {
    const { inFlight } = this;
    const activeNodeIndex = inFlight[2 * bucket] === 0 ? -1 : inFlight[2 * bucket + 1];
    let node = this.backend.map.owners[request.slot];
    if (request.retryState !== undefined) {
      if (request.flags & RequestFlag.Watched) {
        if (!this.isWatching) return undefined;
        if (this.watchConnection?.node !== node) request.retryState.askNode = this.watchConnection?.node;
      }
      if (request.retryState.selectNode !== undefined) node = request.retryState.selectNode();
      node = request.retryState.askNode ?? node;
    }
    if (node === undefined) return undefined;
    if (this.options.readFromReplicas && request.flags & RequestFlag.ReadOnly && !request.retryState?.attemptCount) {
      const replica = node.replicas[request.slot % node.replicas.length];
      if (replica?.isUsable && activeNodeIndex !== node.index) node = replica;
    }
    return activeNodeIndex < 0 || activeNodeIndex === node.index ? this.getConnection(node) : undefined;
  }

  private getConnection(node: ServerNode): NodeConnection | undefined {
    const connection = this.nodeConnections[node.index];
    if (connection !== undefined || node.isBackingOff) return connection;
    this.nodeConnections[node.index] = new NodeConnection(this, node, this.transportOptions, this.backend);
    return this.nodeConnections[node.index];
  }

  private dispatch(
    connection: NodeConnection,
    request: Request,
    bucket: number,
    buf: Buf,
    start: number,
    size: number,
  ): void {
    if (request.retryState !== undefined) connection.sendPreamble(request.retryState, this.backend.scripts);
    this.inFlight[2 * bucket]++;
    this.inFlight[2 * bucket + 1] = connection.node.index;
    connection.transport.add(request, buf, start, size);
  }
}
