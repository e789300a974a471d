/** Received bytes that are not processed yet: an incomplete request, or requests that must wait. */

import type { Socket } from '../platform/network.ts';
import { getDescriptor } from '../platform/system/socket-handles.ts';
import { releaseBuffer, resizeBuffer } from './buffer-pool.ts';
import { type Buf, copyBytes, EMPTY_BUF, moveBytes } from './bytes.ts';
import { readDirectly } from './direct-socket.ts';

/** Offsets into the buffer must stay below 2^31, regardless of `client-query-buffer-limit`. */
export const MAX_QUERY_BUFFER_BYTES = 2 ** 31 - 2 ** 20;

/** A declared length preallocates at most this multiple of the bytes that have arrived. */
const MAX_PREALLOCATION_FACTOR = 32;
const MAX_DIRECT_READ_BYTES = 4 * 1024 * 1024;

/** A buffer larger than this is replaced once it is this many times larger than its contents. */
const MAX_SPARSE_BYTES = 1024 * 1024;
const MAX_SPARSENESS = 64;

export class QueryBuffer {
  buf = EMPTY_BUF;
  start = 0;
  end = 0;

  get size(): number {
    return this.end - this.start;
  }

  /** The capacity after `end`. */
  private get freeBytes(): number {
    return Math.min(this.buf.size, MAX_QUERY_BUFFER_BYTES) - this.end;
  }

  /** `expectedBytes` is the size that the contents are likely to reach. Allocating it at once avoids copying. */
  add(from: Buf, start: number, size: number, expectedBytes = 0): void {
    if (size > this.freeBytes) {
      const keptBytes = this.size;
      if (keptBytes <= this.start && keptBytes + size <= this.buf.size) moveBytes(this.buf, this.start, 0, keptBytes);
      else {
        const capacityBytes = Math.max(
          keptBytes * 1.5 + size,
          Math.min(expectedBytes, (keptBytes + size) * MAX_PREALLOCATION_FACTOR),
        );
        this.buf = resizeBuffer(this.buf, this.start, keptBytes, Math.min(capacityBytes, MAX_QUERY_BUFFER_BYTES) | 0);
      }
      this.start = 0;
      this.end = keptBytes;
    }
    copyBytes(from, start, this.buf, this.end, size);
    this.end += size;
  }

  /**
   * After a read that filled the shared buffer, reads more of a long message directly from `socket`, which avoids a
   * copy. Stops when `size` reaches `expectedBytes`, and returns the number of bytes read.
   */
  readRest(socket: Socket, expectedBytes: number): number {
    const size = Math.min(expectedBytes - this.size, this.freeBytes, MAX_DIRECT_READ_BYTES);
    const descriptor = getDescriptor(socket);
    const readBytes = descriptor < 0 || size <= 0 ? 0 : readDirectly(descriptor, this.buf.bytes, this.end, size);
    this.end += readBytes;
    return readBytes;
  }

  /** Drops the bytes before `offset`. */
  consumeTo(offset: number): void {
    const hasAdvanced = offset > this.start;
    this.start = offset;
    if (offset < this.end) {
      if (hasAdvanced && this.buf.size > MAX_SPARSE_BYTES && this.size * MAX_SPARSENESS < this.buf.size) this.shrink();
      return;
    }
    releaseBuffer(this.buf);
    this.buf = EMPTY_BUF;
    this.start = this.end = 0;
  }

  /**
   * Replaces an oversized buffer. Memory limits count only `size`, so a request must not retain the previous one's
   * buffer.
   */
  private shrink(): void {
    const { size } = this;
    this.buf = resizeBuffer(this.buf, this.start, size, size);
    this.start = 0;
    this.end = size;
  }
}
