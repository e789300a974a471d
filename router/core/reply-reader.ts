/** Splits a server's byte stream into complete replies, and discards any reply above `maxReplyBytes`. */
import type { Socket } from 'node:net';
import { Buf } from '../../node/protocol/bytes.ts';
import { QueryBuffer } from '../../node/protocol/query-buffer.ts';
import { INCOMPLETE, ReplyFramer } from '../../node/protocol/reply-framer.ts';
import { Byte } from '../../node/protocol/reply-parser.ts';

export const OVERSIZED_REPLY = Buf.of(
  "-ERR the command ran, but its reply is larger than the router's --max-output-mb\r\n",
);

export interface ReplyListener {
  /** Once set, no more replies are delivered. */
  readonly failure: Error | undefined;
  /** The bytes are valid only during the call. */
  onFrame(buf: Buf, start: number, end: number): void;
}

export class ReplyReader {
  private readonly listener: ReplyListener;
  private readonly maxReplyBytes: number;
  private readonly partialReply = new QueryBuffer();
  private readonly framer = new ReplyFramer();
  private isOversized = false;
  /** The number of bytes of an oversized reply that can be skipped without parsing. */
  private skipBytes = 0;

  constructor(listener: ReplyListener, maxReplyBytes = Number.POSITIVE_INFINITY) {
    this.listener = listener;
    this.maxReplyBytes = maxReplyBytes;
  }

  /** Throws if the bytes are not RESP. */
  receive(buf: Buf, size: number): void {
    const { partialReply } = this;
    if (partialReply.size === 0) {
      const consumedEnd = this.deliverFrames(buf, 0, size);
      if (consumedEnd < size) partialReply.add(buf, consumedEnd, size - consumedEnd, this.framer.expectedBytes);
    } else {
      partialReply.add(buf, 0, size, this.framer.expectedBytes);
      this.deliverBuffered();
    }
  }

  /** See `QueryBuffer.readRest`. */
  readRest(socket: Socket): void {
    if (this.partialReply.readRest(socket, this.framer.expectedBytes) > 0) this.deliverBuffered();
  }

  private deliverBuffered(): void {
    const { partialReply } = this;
    partialReply.consumeTo(this.deliverFrames(partialReply.buf, partialReply.start, partialReply.end));
  }

  /** Returns the offset of the first byte that must be kept. */
  private deliverFrames(buf: Buf, first: number, limit: number): number {
    const { bytes } = buf;
    const { framer, listener } = this;
    let start = this.isOversized ? this.skipOversized(bytes, first, limit) : first;
    while (start < limit && listener.failure === undefined && !this.isOversized) {
      const end = framer.findEnd(bytes, start, limit);
      if (end !== INCOMPLETE) {
        listener.onFrame(buf, start, end);
        start = end;
      } else if (Math.max(limit - start, framer.expectedBytes) > this.maxReplyBytes && bytes[start] !== Byte.Push) {
        this.isOversized = true;
        this.skipBytes = framer.skipPartialReply();
        start = this.skipOversized(bytes, start, limit);
      } else break;
    }
    return start;
  }

  /** Returns the offset after the oversized reply, or after the part of it that can be discarded so far. */
  private skipOversized(bytes: Buffer, first: number, limit: number): number {
    for (let start = first; ;) {
      const skippedBytes = Math.min(this.skipBytes, limit - start);
      this.skipBytes -= skippedBytes;
      start += skippedBytes;
      if (this.skipBytes > 0) return start;
      const end = this.framer.findEnd(bytes, start, limit);
      if (end !== INCOMPLETE) {
        this.isOversized = false;
        this.listener.onFrame(OVERSIZED_REPLY, 0, OVERSIZED_REPLY.size);
        return end;
      }
      this.skipBytes = this.framer.skipPartialReply();
      if (this.skipBytes === 0) return start;
    }
  }
}
