/** Restores one client's replies to the order of its commands, since shards reply in any order. */
import assert from 'node:assert';
import { acquireBuffer, releaseBuffer } from '../../node/protocol/buffer-pool.ts';
import { Buf, copyBytes } from '../../node/protocol/bytes.ts';
import { ReplyError } from '../../node/protocol/errors.ts';
import { RespWriter } from '../../node/protocol/resp-writer.ts';
import { SCRIPT_ERROR_PREFIX } from '../../node/protocol/routing-mode.ts';
import { encodeError, encodeResp, type Flushable, Request, RouterError, scheduleFlush } from '../core/index.ts';

/** Writes one reply that the proxy generates. */
export type ReplyCallback = (writer: RespWriter) => void;
export const OK: ReplyCallback = (writer) => writer.ok();

const SMALL_REPLY_BYTES = 64;
/** From this size on, a separate system call is cheaper than a copy. */
const MIN_UNCOPIED_BYTES = 64 * 1024;
const MAX_POOL_SIZE = 16_384;
const NO_REPLY = -1;
/** The approximate limit on a client's replies in flight, estimated from the size of its recent replies. */
const WINDOW_BYTES = 8 * 1024 * 1024;
/** No further command is processed while a client's pending commands total this size. */
const MAX_REQUEST_BYTES = 16 * 1024 * 1024;
const MAX_WINDOW_SIZE = 1024;
const INITIAL_WINDOW_SIZE = 64;

const pool: PendingReply[] = [];

/** One entry in a client's reply queue. Entries are pooled, so forwarding a command allocates nothing. */
class PendingReply extends Request {
  replies!: ReplyQueue;
  nextInQueue: PendingReply | undefined = undefined;
  readonly inlineBuf = Buf.allocate(SMALL_REPLY_BYTES);
  /** The bytes of a reply that arrived before an earlier one. */
  reorderBuf = this.inlineBuf;
  reorderBytes = NO_REPLY;
  requestBytes = 0;
  /** True if the connection closes before this reply. */
  isTruncated = false;

  onReply(buf: Buf, start: number, end: number): void {
    this.replies.complete(this, buf, start, end - start);
  }

  override onScriptError(message: string): void {
    super.onScriptError(this.replies.isRouting ? SCRIPT_ERROR_PREFIX + message : message);
  }

  onFail(error: RouterError): void {
    // Clients treat an error reply as final, but handle a lost connection as a node failure.
    const isLost = error.isConnectionLost && !this.replies.isRouting;
    if (isLost || this.isCancelled) return this.replies.truncate(this);
    const reply = encodeError(formatErrorReply(error));
    this.onReply(reply, 0, reply.size);
  }
}

/** Formats `error` as the text of an error reply. A server's message is kept unchanged, since clients match on it. */
export function formatErrorReply(error: Error): string {
  if (error instanceof ReplyError) return error.message;
  if (!(error instanceof RouterError)) return `ERR ${error.message}`;
  return error.isPermanent && error.cause instanceof ReplyError
    ? error.cause.message
    : `${error.code} ${error.message}`;
}

export interface ReplyQueueOwner extends Flushable {
  /** While true, no request is processed, and the socket closes after the last reply. */
  isEnding: boolean;
  /**
   * Writes the ready replies and then this range. Returns false, without writing, if the range would only be queued.
   */
  writeNow(buf: Buf, start: number, size: number): boolean;
}

export class ReplyQueue {
  /** The replies that can be written to the socket. */
  readonly ready = new RespWriter();
  /** The number of pending replies. */
  pendingCount = 0;
  /** The total size of the commands whose replies are pending. */
  requestBytes = 0;
  /** True after `HELLO protover ROUTING`: the client is the SDK. */
  isRouting = false;
  private reorderBytes = 0;
  private oldest: PendingReply | undefined = undefined;
  private newest: PendingReply | undefined = undefined;
  private recentReplyBytes = WINDOW_BYTES / INITIAL_WINDOW_SIZE;
  private isDiscarded = false;
  private readonly owner: ReplyQueueOwner;
  private readonly maxBytes: number;

  constructor(owner: ReplyQueueOwner, maxBytes: number) {
    this.owner = owner;
    this.maxBytes = maxBytes;
  }

  get bufferedBytes(): number {
    return this.ready.size + this.reorderBytes;
  }

  get hasCapacity(): boolean {
    const { pendingCount } = this;
    if (pendingCount === 0) return true;
    return (
      pendingCount < MAX_WINDOW_SIZE &&
      pendingCount * this.recentReplyBytes < WINDOW_BYTES &&
      this.requestBytes < MAX_REQUEST_BYTES
    );
  }

  /** Appends a pending reply to the queue, and returns the request that completes it. */
  addPending(requestBytes = 0): Request {
    const entry = pool.pop() ?? new PendingReply();
    this.requestBytes += entry.requestBytes = requestBytes;
    entry.caller = entry.replies = this;
    if (this.newest === undefined) this.oldest = entry;
    else this.newest.nextInQueue = entry;
    this.newest = entry;
    this.pendingCount++;
    return entry;
  }

  /** Adds a reply that the proxy generated, after all pending replies. */
  add(write: ReplyCallback): void {
    if (this.pendingCount === 0) return this.addOutOfBand(write);
    const reply = encodeResp(write, this.ready.resp3);
    this.addPending().onReply(reply, 0, reply.size);
  }

  /** Adds a push ahead of the pending replies. */
  addOutOfBand(write: ReplyCallback): void {
    // Above `maxBytes` the owner is about to close the socket, so further output is discarded.
    if (!this.isDiscarded && this.bufferedBytes <= this.maxBytes) write(this.ready);
    scheduleFlush(this.owner);
  }

  complete(entry: PendingReply, buf: Buf, start: number, size: number): void {
    scheduleFlush(this.owner);
    if (this.isDiscarded || this.bufferedBytes > this.maxBytes || entry.isTruncated) return;
    this.recentReplyBytes = Math.max(size, this.recentReplyBytes - (this.recentReplyBytes >> 4));
    if (entry !== this.oldest) {
      if (size > SMALL_REPLY_BYTES) entry.reorderBuf = acquireBuffer(size);
      copyBytes(buf, start, entry.reorderBuf, 0, size);
      entry.reorderBytes = size;
      this.reorderBytes += size;
      return;
    }
    if (size < MIN_UNCOPIED_BYTES || !this.owner.writeNow(buf, start, size)) this.ready.raw(buf, start, size);
    for (
      let next = this.removeOldest(entry);
      next !== undefined && next.reorderBytes !== NO_REPLY;
      next = this.removeOldest(next)
    ) {
      this.ready.raw(next.reorderBuf, 0, next.reorderBytes);
      this.reorderBytes -= next.reorderBytes;
      if (next.reorderBuf !== next.inlineBuf) {
        releaseBuffer(next.reorderBuf);
        next.reorderBuf = next.inlineBuf;
      }
    }
  }

  /** Closes the connection after the replies before `first`. Later commands that are still unsent are cancelled. */
  truncate(first: PendingReply): void {
    if (this.isDiscarded || first.isTruncated) return;
    for (let entry: PendingReply | undefined = first; entry !== undefined; entry = entry.nextInQueue) {
      entry.isTruncated = entry.isCancelled = true;
      this.pendingCount--;
      if (entry.reorderBytes !== NO_REPLY) this.reorderBytes -= entry.reorderBytes;
    }
    let last = this.oldest === first ? undefined : this.oldest;
    while (last !== undefined && last.nextInQueue !== first) last = last.nextInQueue;
    assert.equal(this.pendingCount === 0, last === undefined, 'pendingCount disagrees with the truncated queue');
    this.newest = last;
    if (last === undefined) this.oldest = undefined;
    else last.nextInQueue = undefined;
    this.owner.isEnding = true;
    scheduleFlush(this.owner);
  }

  /** Called when the client has disconnected. Cancels the commands that have not been sent to a server. */
  discard(): void {
    this.isDiscarded = true;
    for (let entry = this.oldest; entry !== undefined; entry = entry.nextInQueue) entry.isCancelled = true;
    this.ready.clear();
  }

  private removeOldest(entry: PendingReply): PendingReply | undefined {
    const next = entry.nextInQueue;
    this.oldest = next;
    if (next === undefined) this.newest = undefined;
    this.pendingCount--;
    this.requestBytes -= entry.requestBytes;
    entry.nextInQueue = entry.retryState = undefined;
    entry.reorderBytes = NO_REPLY;
    entry.isCancelled = false;
    if (pool.length < MAX_POOL_SIZE) pool.push(entry);
    return next;
  }
}
