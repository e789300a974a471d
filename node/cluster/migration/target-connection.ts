/** A pipelined connection to the client port of the server that receives keys. */

import type { Socket } from '../../platform/network.ts';
import type { Timers } from '../../platform/platform.ts';
import { type Reply, ReplyParser } from '../../protocol/reply-parser.ts';

/** Strings are byte strings. */
export type Request = readonly (string | Buffer)[];

/** Returns the client name of the connections that carry the keys of `slot`. See orphan-keys.ts. */
export function getConnectionName(slot: number): string {
  return `slotkeep-move-${slot}`;
}

/** Uses HELLO instead of CLIENT SETNAME, since every ACL user may send HELLO. */
export function buildSetNameRequest(slot: number): Request {
  return ['HELLO', '2', 'SETNAME', getConnectionName(slot)];
}

export class TargetConnection {
  hasConnected = false;
  /** The error that closed the connection. */
  failure: Error | undefined;
  /** The connection is closed after this long without traffic, even if no reply is outstanding. */
  private timeoutMs = 0;
  private readonly socket: Socket;
  private readonly parser = new ReplyParser('latin1');
  private readonly pendingRequests: { resolve(reply: Reply): void; reject(error: Error): void }[] = [];
  private readonly isDelayExpected: () => boolean;
  private readonly timers: Timers;

  /** A timeout starts again if `isDelayExpected` returns true when it expires. */
  constructor(timers: Timers, socket: Socket, isDelayExpected = () => false) {
    this.timers = timers;
    this.isDelayExpected = isDelayExpected;
    this.socket = socket.setNoDelay(true);
    socket.on('connect', () => (this.hasConnected = true));
    socket.on('data', (chunk: Buffer) => this.receive(chunk));
    socket.on('timeout', () => this.handleTimeout());
    socket.on('error', (error: NodeJS.ErrnoException) => this.close(new Error(error.message || error.code)));
    socket.on('close', () => this.close(new Error('the target closed the connection')));
  }

  /** A `timeoutMs` of 0 disables the timeout. */
  setIdleTimeout(timeoutMs: number): void {
    this.timeoutMs = timeoutMs;
    this.socket.setTimeout(timeoutMs);
  }

  /** Resolves to the reply, which may be an error. Rejects if the connection ends first. */
  sendRequest(request: Request): Promise<Reply> {
    const { socket } = this;
    if (this.failure) return Promise.reject(this.failure);
    if (socket.writableCorked === 0) queueMicrotask(() => socket.uncork());
    if (socket.writableCorked === 0) socket.cork();
    socket.write(`*${request.length}\r\n`);
    for (const arg of request) {
      socket.write(`$${arg.length}\r\n`);
      socket.write(typeof arg === 'string' ? Buffer.from(arg, 'latin1') : arg);
      socket.write('\r\n');
    }
    return new Promise((resolve, reject) => this.pendingRequests.push({ resolve, reject }));
  }

  close(cause = new Error('the connection was closed by this node')): void {
    this.failure ??= cause;
    this.socket.destroy();
    for (const { reject } of this.pendingRequests.splice(0)) reject(this.failure);
  }

  /** After a long command on this node, timers fire before sockets are read, so the check waits for the next read. */
  private handleTimeout(): void {
    const { socket } = this;
    const { bytesRead, bytesWritten } = socket;
    this.timers.setImmediate(() => {
      if (socket.bytesRead > bytesRead || socket.bytesWritten > bytesWritten || this.timeoutMs === 0) return;
      if (this.isDelayExpected()) socket.setTimeout(this.timeoutMs);
      else this.close(new Error(`the target sent nothing for ${this.timeoutMs} ms`));
    });
  }

  private receive(chunk: Buffer): void {
    const { parser } = this;
    parser.feed(chunk);
    try {
      for (let reply = parser.parseNext('latin1'); reply !== undefined; reply = parser.parseNext('latin1')) {
        const waiter = this.pendingRequests.shift();
        if (!waiter) throw new Error('the target sent a reply without a request');
        waiter.resolve(reply);
      }
    } catch (error) {
      this.close(error as Error);
    }
  }
}
