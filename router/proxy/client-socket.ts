/**
 * One client's socket: parses its requests, passes them to its session as fast as replies drain, and writes the
 * replies.
 *
 * A client that sends faster than the nodes reply is not read from until they have caught up. A client that does not
 * read its replies has no more requests processed, but its input is still buffered up to a limit: many clients write an
 * entire pipeline before they read anything.
 */
import type { Socket } from 'node:net';
import { Args } from '../../node/protocol/args.ts';
import { type Buf, EMPTY_BUF } from '../../node/protocol/bytes.ts';
import { READ_BYTES } from '../../node/protocol/direct-socket.ts';
import { enableKeepAlive } from '../../node/protocol/keep-alive.ts';
import { QueryBuffer } from '../../node/protocol/query-buffer.ts';
import { performance } from '../../node/protocol/real-timers.ts';
import { MAX_ARGS, RequestBatch, type RequestLimits, RequestParser } from '../../node/protocol/request-parser.ts';
import { SocketWriter } from '../../node/protocol/socket-writer.ts';
import { scheduleFlush } from '../core/index.ts';
import { ReplyQueue, type ReplyQueueOwner } from './reply-queue.ts';

const MEBIBYTE = 1024 * 1024;
const KEEP_ALIVE_SECONDS = 60;
const MAX_UNSENT_BYTES = 8 * MEBIBYTE;
const MAX_BACKLOG_BYTES = MEBIBYTE;
const AUTHENTICATED_LIMITS: RequestLimits = { maxBulkBytes: 512 * MEBIBYTE, maxArgs: MAX_ARGS, errorPrefix: 'invalid' };
const MAX_UNAUTHENTICATED_BYTES = 16 * 1024;
const UNAUTHENTICATED_LIMITS: RequestLimits = {
  maxBulkBytes: MAX_UNAUTHENTICATED_BYTES,
  maxArgs: 10,
  errorPrefix: 'unauthenticated',
};
export const MAX_INPUT_BYTES = 1024 * MEBIBYTE;

const batch = new RequestBatch();
const args = new Args();

export interface RequestHandler {
  /** True while a blocking command is pending, which the end of input must interrupt. */
  readonly isBlocked: boolean;
  /** Returns false to postpone the request until all earlier ones have their replies. */
  handle(args: Args): boolean;
  /** Called, possibly more than once, when the input has ended while a blocking command is pending. */
  onInputEnd(): void;
  /** Called when no reply is pending. */
  onIdle(): void;
  /** `reason` is set if the router closed the connection. */
  onClose(reason?: string): void;
}

export class ClientSocket implements ReplyQueueOwner {
  isFlushScheduled = false;
  /** While true, no request is processed until all pending ones have their replies. */
  isDraining = false;
  /** While true, no request is processed, and the socket closes after the last reply. */
  isEnding = false;
  readonly replies: ReplyQueue;
  readonly createdAtMs = performance.now();
  lastReadAtMs = this.createdAtMs;
  private readonly socket: Socket;
  private readonly handler: RequestHandler;
  private readonly output: SocketWriter;
  private readonly maxOutputBytes: number;
  private readonly parser = new RequestParser(AUTHENTICATED_LIMITS);
  private readonly queryBuffer = new QueryBuffer();
  /** True if the query buffer may contain complete requests, and not just the start of one. */
  private hasBacklog = false;
  private hasAuthenticated = false;
  private isPaused = false;
  private hasInputEnded = false;
  private isClosed = false;

  constructor(socket: Socket, handler: RequestHandler, maxOutputBytes: number) {
    this.socket = socket;
    this.handler = handler;
    this.maxOutputBytes = maxOutputBytes;
    this.replies = new ReplyQueue(this, maxOutputBytes);
    this.output = new SocketWriter(socket, () => scheduleFlush(this));
    enableKeepAlive(socket.setNoDelay(true), KEEP_ALIVE_SECONDS);
    socket.on('error', () => this.close());
    socket.on('close', () => this.close());
    socket.on('end', () => {
      this.hasInputEnded = true;
      // Does not wait for the flush, since the reply to a pop may arrive before it.
      this.endBlocking();
      scheduleFlush(this);
    });
  }

  get bufferedBytes(): number {
    const { queryBuffer, replies, output } = this;
    return queryBuffer.size + replies.requestBytes + replies.bufferedBytes + output.queuedBytes;
  }

  /** Selects the request limits, which are small until the client authenticates. */
  setAuthenticated(isAuthenticated: boolean): void {
    this.parser.limits = isAuthenticated ? AUTHENTICATED_LIMITS : UNAUTHENTICATED_LIMITS;
    this.hasAuthenticated ||= isAuthenticated;
  }

  /** The bytes are valid only during the call. */
  receive(buf: Buf, size: number): void {
    const { queryBuffer } = this;
    if (this.isEnding) return;
    this.lastReadAtMs = performance.now();
    const wasEmpty = queryBuffer.size === 0;
    const processedEnd = wasEmpty ? this.processRequests(buf, 0, size) : 0;
    if (processedEnd === size || this.isEnding) return;
    const isUnauthenticated = this.parser.limits === UNAUTHENTICATED_LIMITS && !this.isDraining;
    if (queryBuffer.size + size - processedEnd > (isUnauthenticated ? MEBIBYTE : MAX_INPUT_BYTES)) {
      return this.close('its unprocessed input exceeded the limit');
    }
    queryBuffer.add(buf, processedEnd, size - processedEnd, this.parser.expectedBytes);
    if (!wasEmpty) this.processQueryBuffer();
    if (size === READ_BYTES && this.canProcess && queryBuffer.readRest(this.socket, this.parser.expectedBytes) > 0)
      this.processQueryBuffer();
    this.applyBackpressure();
  }

  flush(): void {
    const { replies, output } = this;
    // `close` cannot release the buffer, since it may be called while the input is being parsed.
    if (this.isClosed) return this.queryBuffer.consumeTo(this.queryBuffer.end);
    if (replies.bufferedBytes + output.queuedBytes > this.maxOutputBytes) {
      return this.close('its unread output exceeded --max-output-mb');
    }
    this.writeReadyReplies();
    if (!this.hasAuthenticated && output.queuedBytes > MAX_UNAUTHENTICATED_BYTES) {
      return this.close('its unread output exceeded the limit before AUTH');
    }
    if (replies.pendingCount === 0) {
      this.isDraining = false;
      this.handler.onIdle();
    }
    if (this.hasBacklog) this.processQueryBuffer();
    this.applyBackpressure();
    const isInputFinished = this.isEnding || (this.hasInputEnded && !this.hasBacklog);
    const isOutputSent = replies.pendingCount === 0 && replies.ready.size === 0 && output.queuedBytes === 0;
    if (isInputFinished && isOutputSent) this.close();
    else if (this.hasInputEnded) this.endBlocking();
  }

  writeNow(buf: Buf, start: number, size: number): boolean {
    if (this.output.queuedBytes > 0 || this.replies.bufferedBytes + size > this.maxOutputBytes) return false;
    this.writeReadyReplies();
    this.output.write(buf, start, size);
    return true;
  }

  /** Closes the socket once the pending commands have their replies. */
  end(): void {
    this.isEnding = this.hasInputEnded = true;
    scheduleFlush(this);
  }

  close(reason?: string): void {
    if (this.isClosed) return;
    this.isClosed = this.isEnding = true;
    this.socket.destroy();
    this.replies.discard();
    this.handler.onClose(reason);
    scheduleFlush(this);
  }

  private endBlocking(): void {
    if (this.handler.isBlocked && this.replies.pendingCount > 0) this.handler.onInputEnd();
  }

  private writeReadyReplies(): void {
    const { ready } = this.replies;
    if (ready.size === 0) return ready.clear();
    this.output.writeAndRelease(ready.buf, ready.size);
    ready.detachBuffer();
  }

  private get canProcess(): boolean {
    return !this.isDraining && !this.isEnding && this.replies.hasCapacity && this.output.queuedBytes < MAX_UNSENT_BYTES;
  }

  /**
   * Pauses reading only while waiting for the nodes, which always ends. A blocked client is read, to detect a
   * disconnect.
   */
  private applyBackpressure(): void {
    const isAwaitingNodes = this.replies.pendingCount > 0 && !this.handler.isBlocked && !this.isEnding;
    const shouldPause = this.hasBacklog && this.queryBuffer.size > MAX_BACKLOG_BYTES && isAwaitingNodes;
    if (shouldPause === this.isPaused) return;
    this.isPaused = shouldPause;
    if (shouldPause) this.socket.pause();
    else this.socket.resume();
  }

  private processQueryBuffer(): void {
    const { queryBuffer } = this;
    queryBuffer.consumeTo(this.processRequests(queryBuffer.buf, queryBuffer.start, queryBuffer.end));
  }

  /**
   * Processes the requests from `start` to `end` while `canProcess` is true. Returns the offset of the first
   * unprocessed byte.
   */
  private processRequests(buf: Buf, start: number, end: number): number {
    let offset = start;
    this.hasBacklog = true;
    while (this.hasBacklog && this.canProcess) {
      this.parser.parse(buf, offset, end, batch);
      let processedCount = 0;
      for (; processedCount < batch.count && this.canProcess; processedCount++) {
        batch.open(processedCount, args);
        if (!this.handler.handle(args)) {
          this.isDraining = true;
          break;
        }
        offset = batch.ends[processedCount];
      }
      if (processedCount < batch.count) break;
      if (batch.error !== undefined && this.canProcess) this.closeWithError(batch.error);
      offset = batch.parsedTo;
      this.hasBacklog = offset < end && (batch.count > 0 || batch.error !== undefined);
      // Yields to the other clients until the next event loop iteration.
      if (this.replies.ready.size > MEBIBYTE) break;
    }
    // The shared `batch` and `args` must not keep a large request alive.
    if (buf.size > MEBIBYTE) batch.clear((args.buf = EMPTY_BUF));
    return offset;
  }

  private closeWithError(message: string): void {
    this.replies.add((writer) => writer.error(message));
    this.isEnding = true;
  }
}
