/** A replica's connection to its primary: pulled by lines and chunks during the sync, then pushed to a consumer. */

import type { Socket } from '../platform/network.ts';
import type { ReplicationContext } from './context.ts';
import type { PrimaryAddress } from './control.ts';

const READ_BYTES = 256 * 1024;
const MAX_QUEUED_CHUNKS = 8;
const MAX_LINE_BYTES = 4096;
const LF = 10;

/** `bytes` is valid only during the call. Returns false to pause reading until `socket.resume`. */
type Consumer = (bytes: Buffer) => boolean;

const readBuffer = Buffer.allocUnsafeSlow(READ_BYTES);

export class PrimarySocket {
  readonly socket: Socket;
  /** Incremented whenever data arrives or is consumed, so an unchanged value means that the link is idle. */
  activityCount = 0;
  /** Resolves with the cause once the connection has closed. */
  readonly ended: Promise<Error>;
  private failure: Error | undefined = undefined;
  private consume: Consumer | undefined = undefined;
  private readonly queue: Buffer[] = [];
  private wake = (): void => {};

  constructor(context: ReplicationContext, target: PrimaryAddress) {
    const reader = { buffer: readBuffer, callback: (size: number) => this.receive(readBuffer.subarray(0, size)) };
    this.socket = context.transport.connect(target, reader);
    // A name with several addresses fails with an AggregateError, which has only a code.
    this.socket.on('error', (error: NodeJS.ErrnoException) => this.close(new Error(error.message || error.code)));
    this.ended = new Promise((resolve) => {
      this.socket.on('close', () => resolve(this.close(new Error('the connection was closed'))));
    });
  }

  /** Returns the `cause` of the first call. */
  close(cause: Error): Error {
    this.failure ??= cause;
    this.socket.destroy();
    this.wake();
    return this.failure;
  }

  /** Reads the next non-empty line, without its terminator. A primary sends empty lines as keepalives. */
  async readLine(): Promise<string> {
    for (let text = ''; text.length <= MAX_LINE_BYTES;) {
      const chunk = await this.readChunk();
      const end = chunk.indexOf(LF) + 1 || chunk.length;
      this.unread(chunk.subarray(end));
      text += chunk.toString('latin1', 0, end);
      if (!text.endsWith('\n')) continue;
      text = text.trim();
      if (text !== '') return text;
    }
    throw new Error(
      `the primary sent a line of more than ${MAX_LINE_BYTES} bytes, which is not the replication protocol`,
    );
  }

  /** Reads the next available bytes, at most `maxBytes`. */
  async readChunk(maxBytes = READ_BYTES): Promise<Buffer> {
    this.activityCount++;
    while (this.queue.length === 0) {
      if (this.failure !== undefined) throw this.failure;
      this.socket.resume();
      await new Promise<void>((resolve) => (this.wake = resolve));
    }
    const chunk = this.queue.shift() as Buffer;
    this.unread(chunk.subarray(maxBytes));
    return chunk.subarray(0, maxBytes);
  }

  unread(bytes: Buffer): void {
    if (bytes.length > 0) this.queue.unshift(bytes);
  }

  streamTo(consume: Consumer): void {
    this.consume = consume;
    for (const chunk of this.queue.splice(0)) if (this.failure === undefined) consume(chunk);
    this.socket.resume();
  }

  private receive(bytes: Buffer): boolean {
    this.activityCount++;
    if (this.consume !== undefined) return this.consume(bytes);
    this.queue.push(Buffer.from(bytes));
    this.wake();
    return this.queue.length < MAX_QUEUED_CHUNKS;
  }
}
