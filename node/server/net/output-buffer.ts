/** The replies of one connection: deferred until they are committed, and then written to the socket in order. */
import type { Stats } from '../../execution/stats.ts';
import type { CommitTracker } from '../../log/commit-tracker.ts';
import type { Socket } from '../../platform/network.ts';
import type { Clock } from '../../platform/platform.ts';
import { releaseBuffer } from '../../protocol/buffer-pool.ts';
import { type Buf, copyBytes, moveBytes } from '../../protocol/bytes.ts';
import { RespWriter } from '../../protocol/resp-writer.ts';
import { SocketWriter } from '../../protocol/socket-writer.ts';

interface DeferredChunk {
  buf: Buf;
  size: number;
  requiredOffset: number;
  deferredAtMs: number;
}

/** Beyond this many deferred chunks, small ones share a buffer and are released together. */
const MAX_SEPARATE_CHUNKS = 8;
/**
 * Behind this many queued writes, output is coalesced into chunks. Each write takes about 400 bytes of the JavaScript
 * heap and may pin a slab of Node's buffer pool, which for a subscriber that does not read is many times its output.
 */
const MAX_SEPARATE_WRITES = 8;
const CHUNK_BYTES = 64 * 1024;

export class OutputBuffer {
  sentBytes = 0;
  largestChunkBytes = 0;
  /** True if some deferred output may be sent only under a valid lease. */
  isLeaseRequired = false;
  private readonly writer: SocketWriter;
  private readonly commitTracker: CommitTracker;
  private readonly stats: Stats;
  private readonly deferred: DeferredChunk[] = [];
  private deferredBytes = 0;
  /** Committed output that follows the socket's write queue. */
  private readonly chunk = new RespWriter();
  private readonly clock: Clock;

  /** `onSent` is called when a queued write has completed. */
  constructor(clock: Clock, socket: Socket, commitTracker: CommitTracker, stats: Stats, onSent: () => void) {
    this.clock = clock;
    this.writer = new SocketWriter(socket, () => {
      if (this.writer.queuedWriteCount < MAX_SEPARATE_WRITES) this.writeChunk();
      onSent();
    });
    this.commitTracker = commitTracker;
    this.stats = stats;
  }

  get pendingBytes(): number {
    return this.deferredBytes + this.writer.queuedBytes + this.chunk.size;
  }

  /** The total size of all output that was added. */
  get totalBytes(): number {
    return this.sentBytes + this.deferredBytes;
  }

  get deferredChunkCount(): number {
    return this.deferred.length;
  }

  get hasDeferredOutput(): boolean {
    return this.deferred.length > 0;
  }

  /** Takes the contents and the buffer of `reply`. */
  add(reply: RespWriter, requiredOffset: number, requiresLease: boolean): void {
    const { buf, size } = reply;
    reply.detachBuffer();
    if (size === 0) releaseBuffer(buf);
    else if (this.deferred.length === 0 && this.commitTracker.canSend(requiredOffset, requiresLease))
      this.send(buf, size);
    else {
      this.isLeaseRequired ||= requiresLease;
      this.defer(buf, size, requiredOffset);
    }
  }

  /** Sends the deferred output that is now committed. */
  sendCommitted(): void {
    const { deferred } = this;
    while (deferred.length > 0 && this.commitTracker.canSend(deferred[0].requiredOffset, this.isLeaseRequired)) {
      const { buf, size, deferredAtMs } = deferred.shift() as DeferredChunk;
      this.commitTracker.onReplyDelay?.(this.clock.readMonotonicMs() - deferredAtMs);
      this.deferredBytes -= size;
      this.send(buf, size);
    }
    this.isLeaseRequired &&= deferred.length > 0;
  }

  /** Sends the first deferred byte, which is only a reply's type. A peer that has closed responds with a reset. */
  sendFirstByte(): void {
    const [first] = this.deferred;
    this.writeChunk();
    this.writer.write(first.buf, 0, 1);
    moveBytes(first.buf, 1, 0, --first.size);
    this.deferredBytes--;
    this.sentBytes++;
    this.stats.outputBytes++;
  }

  discard(): void {
    for (const { buf } of this.deferred.splice(0)) releaseBuffer(buf);
    this.deferredBytes = 0;
    this.chunk.clear();
  }

  private defer(buf: Buf, size: number, requiredOffset: number): void {
    this.deferredBytes += size;
    const last = this.deferred.at(-1);
    if (last === undefined || this.deferred.length < MAX_SEPARATE_CHUNKS || last.size + size > last.buf.size) {
      this.deferred.push({ buf, size, requiredOffset, deferredAtMs: this.clock.readMonotonicMs() });
      return;
    }
    copyBytes(buf, 0, last.buf, last.size, size);
    last.size += size;
    last.requiredOffset = Math.max(last.requiredOffset, requiredOffset);
    releaseBuffer(buf);
  }

  private send(buf: Buf, size: number): void {
    this.stats.writes++;
    this.stats.outputBytes += size;
    this.sentBytes += size;
    if (size > this.largestChunkBytes) this.largestChunkBytes = size;
    if (this.chunk.size > 0 && this.chunk.size + size > CHUNK_BYTES) this.writeChunk();
    const isBacklogged = this.writer.queuedWriteCount >= MAX_SEPARATE_WRITES;
    if (!isBacklogged || size > CHUNK_BYTES) return this.writer.writeAndRelease(buf, size);
    this.chunk.raw(buf, 0, size);
    releaseBuffer(buf);
  }

  private writeChunk(): void {
    const { buf, size } = this.chunk;
    if (size === 0) return;
    this.chunk.detachBuffer();
    this.writer.writeAndRelease(buf, size);
  }
}
