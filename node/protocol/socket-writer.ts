/** Writes to a socket's descriptor directly, and through its stream for the bytes that the kernel does not accept. */

import type { Socket } from '../platform/network.ts';
import { getDescriptor } from '../platform/system/socket-handles.ts';
import { acquireBuffer, releaseBuffer } from './buffer-pool.ts';
import type { Buf } from './bytes.ts';
import { writeDirectly } from './direct-socket.ts';

/** Smaller copies come from Node's own buffer pool, which is cheap. */
const MIN_POOLED_BYTES = 4096;

export class SocketWriter {
  /** The bytes in the stream's queue. While there are any, a direct write would reorder the output. */
  queuedBytes = 0;
  queuedWriteCount = 0;
  private readonly socket: Socket;
  private readonly descriptor: number;
  private readonly onSent: () => void;

  /** `socket` must be connected. `onSent` is called when a queued write has completed. */
  constructor(socket: Socket, onSent: () => void) {
    this.socket = socket;
    this.descriptor = getDescriptor(socket);
    this.onSent = onSent;
  }

  /** The caller may reuse `buf` at once. */
  write(buf: Buf, start: number, size: number): void {
    const sentBytes = this.writeNow(buf, start, size);
    if (sentBytes < size) this.queueCopy(buf, start + sentBytes, size - sentBytes);
  }

  /** Like `write` from offset 0, and takes ownership of the pooled `buf`. */
  writeAndRelease(buf: Buf, size: number): void {
    const sentBytes = this.writeNow(buf, 0, size);
    // A small remainder is copied, so that it does not retain the entire buffer.
    if ((size - sentBytes) * 4 >= buf.size) return this.queue(buf.bytes.subarray(sentBytes, size), buf);
    if (sentBytes < size) this.queueCopy(buf, sentBytes, size - sentBytes);
    releaseBuffer(buf);
  }

  /** Returns the number of bytes that were written or discarded. */
  private writeNow(buf: Buf, start: number, size: number): number {
    // A destroyed socket's descriptor may already belong to another connection.
    if (this.socket.destroyed) return size;
    return this.descriptor >= 0 && this.queuedBytes === 0 ? writeDirectly(this.descriptor, buf.bytes, size, start) : 0;
  }

  private queueCopy(from: Buf, start: number, size: number): void {
    const pooled = size >= MIN_POOLED_BYTES ? acquireBuffer(size) : undefined;
    const bytes = pooled?.bytes.subarray(0, size) ?? Buffer.allocUnsafe(size);
    from.bytes.copy(bytes, 0, start, start + size);
    this.queue(bytes, pooled);
  }

  private queue(bytes: Buffer, pooled: Buf | undefined): void {
    this.queuedBytes += bytes.length;
    this.queuedWriteCount++;
    this.socket.write(bytes, (error) => {
      this.queuedBytes -= bytes.length;
      this.queuedWriteCount--;
      if (error) return;
      if (pooled) releaseBuffer(pooled);
      this.onSent();
    });
  }
}
