/**
 * Serves one client's socket: parses its requests, runs them in order, and sends the replies.
 *
 * While a client has too many unread replies, its requests do not run. Its socket is still read, up to the query buffer
 * limit, because many clients write an entire pipeline before they read, and would otherwise deadlock.
 */
import { AdmissionResult } from '../../execution/admission.ts';
import { Client, type ClientConnection, type UnsentPop } from '../../execution/client.ts';
import type { FeatureContext } from '../../execution/feature-context.ts';
import { findCommands, prepareBatch } from '../../execution/prepare-batch.ts';
import type { CommitWaiter } from '../../log/commit-tracker.ts';
import type { Socket } from '../../platform/network.ts';
import type { Args } from '../../protocol/args.ts';
import { type Buf, EMPTY_BUF } from '../../protocol/bytes.ts';
import { isReset, READ_BYTES } from '../../protocol/direct-socket.ts';
import { ReplyError } from '../../protocol/errors.ts';
import { MAX_QUERY_BUFFER_BYTES, QueryBuffer } from '../../protocol/query-buffer.ts';
import { BATCH_REQUESTS, RequestBatch, type RequestLimits, RequestParser } from '../../protocol/request-parser.ts';
import { describeAddresses } from './addresses.ts';
import type { Connections } from './connections.ts';
import { OutputBuffer } from './output-buffer.ts';

/** Replies are flushed at this size, even in the middle of a read. */
const FLUSH_BYTES = 128 * 1024;
/**
 * From this size, replies are flushed after the read, while they are in cache, instead of at the end of the iteration.
 */
const EARLY_FLUSH_BYTES = 8 * 1024;
const MAX_UNSENT_BYTES = 8 * 1024 * 1024;
/** After this much of its backlog, a connection yields to the other connections. */
const MAX_BYTES_PER_ITERATION = 256 * 1024;
/** The limit on both the input and the output buffer of a client that has never authenticated. */
const UNAUTHENTICATED_BYTES = 8 * 1024;
const UNAUTHENTICATED_LIMITS: RequestLimits = {
  maxBulkBytes: UNAUTHENTICATED_BYTES,
  maxArgs: 10,
  errorPrefix: 'unauthenticated',
};

const batch = new RequestBatch();

export class Connection implements ClientConnection, CommitWaiter {
  readonly client: Client;
  readonly socket: Socket;
  readonly parser: RequestParser;
  readonly address: string;
  readonly localAddress: string;
  readonly isLocal: boolean;
  readonly queryBuffer = new QueryBuffer();
  readonly outputBuffer: OutputBuffer;
  receivedBytes = 0;
  private readonly context: FeatureContext;
  private readonly connections: Connections;
  /** True once no further request will run. */
  private isEnding = false;
  private hasInputEnded = false;
  /** True if the query buffer may contain complete requests. */
  private hasBacklog = false;
  /** Reduced after a request has blocked, since the requests parsed after such a one must be parsed again. */
  private maxBatchRequests = BATCH_REQUESTS;
  private isThrottled = false;
  private isScheduled = false;
  /** True if the unsent output contains push messages, which require the log's head to be committed. */
  private hasPushes = false;
  private awaitsUnit = false;
  private overSoftLimitSinceMs = 0;
  /** Oldest first. `endOffset` is the end of the pop's reply in the connection's output. */
  private readonly unsentPops: { pop: UnsentPop; endOffset: number }[] = [];
  /** True once a byte was sent to find out whether the end of input was a close or a half-close. */
  private isPeerProbed = false;

  constructor(context: FeatureContext, connections: Connections, socket: Socket) {
    this.connections = connections;
    this.context = context;
    this.socket = socket;
    this.client = new Client(context.keyspace, context.stats, this);
    this.parser = new RequestParser(this.connections.requestLimits);
    this.outputBuffer = new OutputBuffer(context.platform.clock, socket, context.commitTracker, context.stats, () =>
      this.onOutputSent(),
    );
    ({
      address: this.address,
      localAddress: this.localAddress,
      isLocal: this.isLocal,
    } = describeAddresses(socket, context.config));
    socket.on('error', () => {
      this.runBacklog();
      this.destroy();
    });
    socket.on('close', () => this.destroy());
    socket.on('end', () => {
      this.hasInputEnded = true;
      this.flushAndCloseIfDone();
    });
  }

  get isEncrypted(): boolean {
    return 'encrypted' in this.socket;
  }

  get maxInputBytes(): number {
    return this.connections.maxQueryBytes;
  }

  get pendingInputBytes(): number {
    return this.queryBuffer.size;
  }

  get pendingOutputBytes(): number {
    return this.outputBuffer.pendingBytes + this.client.pendingOutputBytes;
  }

  get awaitedOffset(): number {
    if (this.awaitsUnit) return Number.POSITIVE_INFINITY;
    if (this.pendingOutputBytes === 0) return 0;
    return this.hasPushes ? this.context.keyspace.log.head : this.client.requiredOffset;
  }

  get awaitsLease(): boolean {
    return (this.outputBuffer.isLeaseRequired || this.client.requiresLease) && !this.context.commitTracker.hasLease;
  }

  /** The bytes are valid only during the call. */
  receive(buf: Buf, size: number): void {
    const { queryBuffer } = this;
    this.countRead(size);
    if (this.isEnding) return;
    const { crossClientBatch } = this.connections;
    const isOnlyActiveClient = crossClientBatch.recordRead(this);
    if (!isOnlyActiveClient && queryBuffer.size === 0 && crossClientBatch.tryAdd(this, size)) {
      queryBuffer.add(buf, 0, size);
      this.hasBacklog = true;
      return this.schedule();
    }
    const processedTo = queryBuffer.size === 0 ? this.runRequests(buf, 0, size) : 0;
    if (processedTo < size && !this.isEnding) {
      if (queryBuffer.size + size - processedTo > Math.min(this.connections.maxQueryBytes, MAX_QUERY_BUFFER_BYTES)) {
        return this.dropForInput();
      }
      const wasEmpty = queryBuffer.size === 0;
      queryBuffer.add(buf, processedTo, size - processedTo, this.parser.expectedBytes);
      if (!wasEmpty) this.runQueryBuffer();
      if (size === READ_BYTES) this.readRest();
      if (queryBuffer.size > UNAUTHENTICATED_BYTES && !this.client.hasAuthenticated)
        this.rejectAndClose('ERR Protocol error: unauthenticated request too big');
    }
    if (isOnlyActiveClient && !this.isEnding) this.flush();
    else this.schedule();
  }

  collectKeysToPrefetch(): void {
    if (!this.canRun) return;
    const { client, queryBuffer } = this;
    this.parser.parse(queryBuffer.buf, queryBuffer.start, queryBuffer.end, batch);
    findCommands(batch, this.context.commands, client.db.store, client.call.args, this.connections.foundCommands);
  }

  runBacklog(): void {
    if (this.hasBacklog) this.runQueryBuffer();
  }

  flushSoon(): void {
    this.hasPushes = true;
    this.schedule();
    // During a long command or pipeline of another client, push messages could otherwise accumulate without limit.
    if (this.client.pendingOutputBytes > FLUSH_BYTES && this.isOverOutputLimit()) this.dropForOutput();
  }

  recordPop(pop: UnsentPop): void {
    this.unsentPops.push({ pop, endOffset: this.outputBuffer.totalBytes + this.client.reply.size });
  }

  resumeSoon(): void {
    if (this.hasBacklog) this.connections.crossClientBatch.addResumed(this);
    this.schedule();
  }

  end(): void {
    this.isEnding = true;
    this.schedule();
  }

  /** May be called during any command: the buffers are released in the next iteration. */
  destroy(): void {
    if (this.client.isClosed) return;
    this.isEnding = true;
    this.socket.destroy();
    this.outputBuffer.discard();
    if (this.unsentPops.length > 0)
      this.connections.popRestorer.restore(this.unsentPops.splice(0).map(({ pop }) => pop));
    this.connections.remove(this);
    this.client.onClose();
    this.schedule();
  }

  onCommit(): boolean {
    if (this.isPeerProbed && this.unsentPops.length > 0 && isReset(this.socket)) this.destroy();
    this.outputBuffer.sendCommitted();
    this.removeSentPops();
    this.onOutputSent();
    return this.outputBuffer.hasDeferredOutput || this.isThrottled;
  }

  /** Called at the end of the iteration in which `schedule` was called. */
  runScheduled(): void {
    this.isScheduled = false;
    if (this.client.isClosed) {
      this.queryBuffer.consumeTo(this.queryBuffer.end);
      return this.client.reply.clear();
    }
    if (this.isThrottled && !this.context.commitTracker.isCongested) {
      this.isThrottled = false;
      this.socket.resume();
    }
    this.runBacklog();
    if (this.isEnding) this.queryBuffer.consumeTo(this.queryBuffer.end);
    this.flushAndCloseIfDone();
  }

  /** Enforces the output limits. Also called once a second, because the soft limit depends on time. */
  checkOutput(): void {
    if (this.isOverOutputLimit()) this.dropForOutput();
  }

  dropForInput(): void {
    this.context.stats.queryLimitDrops++;
    this.drop('its unprocessed input exceeded client-query-buffer-limit');
  }

  private get canRun(): boolean {
    return (
      this.client.suspension === undefined &&
      !this.isEnding &&
      !this.isThrottled &&
      this.outputBuffer.pendingBytes + (this.awaitsUnit ? this.client.reply.size : 0) < MAX_UNSENT_BYTES
    );
  }

  private onOutputSent(): void {
    if (this.isThrottled || this.isEnding || this.hasBacklog) this.schedule();
  }

  private schedule(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    this.connections.schedule(this);
  }

  private countRead(size: number): void {
    this.context.stats.reads++;
    this.context.stats.inputBytes += size;
    this.receivedBytes += size;
  }

  private readRest(): void {
    const expectedBytes = Math.min(this.parser.expectedBytes, this.connections.maxQueryBytes);
    const readBytes = this.canRun ? this.queryBuffer.readRest(this.socket, expectedBytes) : 0;
    if (readBytes === 0) return;
    this.countRead(readBytes);
    this.runQueryBuffer();
  }

  private runQueryBuffer(): void {
    const { queryBuffer } = this;
    queryBuffer.consumeTo(this.runRequests(queryBuffer.buf, queryBuffer.start, queryBuffer.end));
  }

  /** Runs requests from the range until one must wait or the range ends, and returns the offset where it stopped. */
  private runRequests(buf: Buf, start: number, end: number): number {
    const { client, context } = this;
    const { keyspace } = context;
    const { args } = client.call;
    const headBefore = keyspace.log.head;
    let offset = start;
    this.hasBacklog = true;
    while (this.canRun && offset - start <= MAX_BYTES_PER_ITERATION) {
      context.executor.refreshTime();
      client.activeAtMs = keyspace.unit.nowMs;
      this.parser.limits = client.hasAuthenticated ? this.connections.requestLimits : UNAUTHENTICATED_LIMITS;
      this.parser.parse(buf, offset, end, batch, this.maxBatchRequests);
      prepareBatch(batch, context.commands, client.db.store, args, this.connections.foundCommands);
      context.executor.timer.beginBatch(batch.count, batch.parsedTo === end, keyspace.unit.nowMs);
      const processedTo = this.runBatch(args, offset);
      context.executor.timer.endBatch(this.context.keyspace.clock);
      this.maxBatchRequests = client.suspension === undefined ? Math.min(2 * this.maxBatchRequests, BATCH_REQUESTS) : 2;
      // An error that follows other requests is not reported yet, since one of them may raise the limits.
      if (batch.count === 0 && batch.error !== undefined && this.canRun) this.rejectAndClose(batch.error);
      const isStuck = processedTo === offset && batch.count === 0;
      offset = processedTo;
      if (offset === end || isStuck) {
        this.hasBacklog = false;
        break;
      }
    }
    if (client.reply.size >= EARLY_FLUSH_BYTES) this.flush();
    // The shared batch and the client's arguments must not retain a huge request.
    if (buf.size > MAX_BYTES_PER_ITERATION) {
      batch.clear((args.buf = EMPTY_BUF));
      args.ranges = batch.ranges;
    }
    if (keyspace.log.head !== headBefore && context.commitTracker.isCongested) this.throttle();
    // The last write may have exceeded `maxmemory`, and no later write is certain to trigger eviction.
    context.evictor.performEvictions();
    if (this.hasBacklog && this.canRun) this.schedule();
    return offset;
  }

  private runBatch(args: Args, start: number): number {
    const { client } = this;
    const { executor } = this.context;
    let offset = start;
    for (let i = 0; i < batch.count; i++) {
      const command = this.connections.foundCommands[i];
      batch.open(i, args);
      if (command === undefined && isHttpRequest(args))
        this.drop('it sent an HTTP request, as a cross-protocol attack from a web page would');
      if (!this.canRun) return offset;
      if (executor.dispatch(client, command) === AdmissionResult.Postpone) return offset;
      offset = batch.ends[i];
      if (executor.timer.hasTimePassed) {
        executor.timer.hasTimePassed = false;
        executor.refreshTime();
      }
      if (client.reply.size >= FLUSH_BYTES) this.flush();
    }
    return batch.parsedTo;
  }

  private rejectAndClose(message: string): void {
    if (!this.isEnding) this.client.replyError(new ReplyError(message));
    this.isEnding = true;
  }

  private throttle(): void {
    this.isThrottled = true;
    this.socket.pause();
    this.context.commitTracker.addWaiter(this);
  }

  private flush(): void {
    const { client, outputBuffer, context } = this;
    if (this.hasPushes) {
      const { unit, lastWriteOffsets } = context.keyspace;
      // The push messages may reveal the writes of a yielded script, which have no log offset yet.
      if (context.executor.isDeferring && lastWriteOffsets.isEnabled && !unit.effects.isEmpty)
        return this.flushAfterUnit();
      client.requireLogHead();
    }
    this.hasPushes = false;
    outputBuffer.add(client.reply, client.requiredOffset, client.requiresLease);
    this.removeSentPops();
    // The reply of a yielded script is still pending.
    client.requiresLease &&= client.suspension?.isOpenEnded === false;
    if (outputBuffer.pendingBytes === 0) return;
    if (outputBuffer.hasDeferredOutput) context.commitTracker.addWaiter(this);
    this.checkOutput();
  }

  private removeSentPops(): void {
    const { outputBuffer, unsentPops } = this;
    if (unsentPops.length === 0) return;
    const unsentIndex = unsentPops.findIndex(({ endOffset }) => endOffset > outputBuffer.sentBytes);
    unsentPops.splice(0, unsentIndex < 0 ? unsentPops.length : unsentIndex);
  }

  /**
   * Handles the end of input while the reply of a pop is unsent. For a client that was blocked, that is a disconnect. A
   * client that was served immediately may have only half-closed, as `nc -N` does, and still expect the reply.
   */
  private handleEndWithUnsentPops(): void {
    if (this.isEncrypted || this.unsentPops.some(({ pop }) => pop.wasBlocked)) return this.destroy();
    this.flush();
    if (this.isPeerProbed || !this.outputBuffer.hasDeferredOutput) return;
    this.isPeerProbed = true;
    this.outputBuffer.sendFirstByte();
  }

  private flushAfterUnit(): void {
    if (this.awaitsUnit) return;
    this.awaitsUnit = true;
    this.context.keyspace.executor.runOrDefer(() => {
      this.awaitsUnit = false;
      this.schedule();
    });
  }

  /** Flushes the output, and closes the connection if it has nothing more to do. */
  private flushAndCloseIfDone(): void {
    if (this.hasInputEnded && this.unsentPops.length > 0) this.handleEndWithUnsentPops();
    if (this.client.isClosed) return;
    this.flush();
    const { suspension } = this.client;
    if (this.hasInputEnded && suspension?.isOpenEnded) {
      this.isEnding = true;
      this.client.suspension = undefined;
      suspension.abort();
    } else if (this.hasInputEnded && suspension === undefined && !this.hasBacklog) this.isEnding = true;
    if (this.isEnding && this.outputBuffer.pendingBytes === 0 && !this.awaitsUnit) this.destroy();
  }

  private isOverOutputLimit(): boolean {
    const { isMonitor, outputClass } = this.client;
    const { hardBytes, softBytes, softSeconds } = this.connections.outputLimits[isMonitor ? 'pubsub' : outputClass];
    const { pendingOutputBytes } = this;
    if (!this.client.hasAuthenticated) return pendingOutputBytes > UNAUTHENTICATED_BYTES;
    if (hardBytes > 0 && pendingOutputBytes >= hardBytes) return true;
    if (softBytes === 0 || pendingOutputBytes < softBytes) this.overSoftLimitSinceMs = 0;
    else this.overSoftLimitSinceMs ||= this.context.platform.clock.readMonotonicMs();
    return (
      this.overSoftLimitSinceMs > 0 &&
      this.context.platform.clock.readMonotonicMs() - this.overSoftLimitSinceMs > softSeconds * 1000
    );
  }

  private dropForOutput(): void {
    if (this.client.isClosed) return;
    this.context.stats.outputLimitDrops++;
    this.drop(
      `its unread output exceeded ${!this.client.hasAuthenticated ? 'the limit before AUTH' : 'client-output-buffer-limit'}`,
    );
  }

  drop(reason: string): void {
    this.context.logger.warn(`Closed the connection of ${this.address}: ${reason}`);
    this.destroy();
  }
}

function isHttpRequest(args: Args): boolean {
  return args.is(0, 'POST') || args.is(0, 'HOST:');
}
