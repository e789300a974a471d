/**
 * One pipelined socket to one server: it performs the handshake, writes commands and delivers complete replies.
 *
 * The bytes of every pending command stay in one queue, in order. That queue is also the write buffer, so retaining a
 * command for a retry costs no copy.
 */

import assert from 'node:assert';
import { connect, isIP, type Socket } from 'node:net';
import { connect as connectTls, type ConnectionOptions as TlsOptions } from 'node:tls';
import { formatHostPort } from '../../node/protocol/addresses.ts';
import { Buf } from '../../node/protocol/bytes.ts';
import { hasDescriptor } from '../../node/protocol/direct-socket.ts';
import { ReplyError } from '../../node/protocol/errors.ts';
import { QueryBuffer } from '../../node/protocol/query-buffer.ts';
import { clearTimeout, setTimeout } from '../../node/protocol/real-timers.ts';
import { Byte, type Reply } from '../../node/protocol/reply-parser.ts';
import { SocketWriter } from '../../node/protocol/socket-writer.ts';
import { type Argument, copyUnpooled, decodeReply, encodeCommands, parseFields } from './codec.ts';
import { createClosedError, RouterError } from './errors.ts';
import { type Flushable, scheduleFlush } from './flush-scheduler.ts';
import { type ReplyListener, ReplyReader } from './reply-reader.ts';

export type Endpoint = { host: string; port: number } | { path: string };

export interface TransportOptions {
  tls?: TlsOptions;
  username?: string | Buffer;
  password?: string | Buffer;
  /** HELLO is sent only if `protocol`, `password` or `clientName` is set. */
  protocol?: 2 | 3;
  database?: number;
  clientName?: string;
  /** Covers both connecting and the handshake. */
  connectTimeoutMs?: number;
  /** A larger reply is discarded as it arrives, and replaced by an error reply. */
  maxReplyBytes?: number;
  /** Returns additional commands for the handshake. */
  setup?: (endpoint: Endpoint, closeSignal: AbortSignal) => Argument[][] | Promise<Argument[][]>;
}

export interface QueuedItem<T> {
  sizeBytes: number;
  next: T | undefined;
}

/** A `buf` is valid only during the call. */
export interface TransportListener<T extends QueuedItem<T>> {
  onReady?(): void;
  /** A reply to `item`, the oldest pending item. The listener calls `shift` once it expects no more replies for it. */
  onReply(item: T, buf: Buf, start: number, end: number): void;
  onPush(buf: Buf, start: number, end: number): void;
  /** The pending items are still queued on the transport during this call. */
  onClose(error: RouterError): void;
}

const CONNECT_TIMEOUT_MS = 5000;
const KEEP_ALIVE_MS = 15_000;
const readBuf = Buf.allocate(256 * 1024);

export function describeEndpoint(endpoint: Endpoint): string {
  return 'path' in endpoint ? endpoint.path : formatHostPort(endpoint.host, endpoint.port);
}

export class Transport<T extends QueuedItem<T>> implements Flushable, ReplyListener {
  isFlushScheduled = false;
  isReady = false;
  failure: RouterError | undefined = undefined;
  oldest: T | undefined = undefined;
  /** The number of socket reads so far, which shows whether the server is responsive. */
  readCount = 0;
  /** The server's HELLO reply. */
  hello: Record<string, Reply | undefined> = {};
  private newest: T | undefined = undefined;
  private readonly address: string;
  private readonly socket: Socket;
  private readonly listener: TransportListener<T>;
  private readonly pendingBytes = new QueryBuffer();
  /** The number of bytes at the end of `pendingBytes` that have not been written. */
  private unsentBytes = 0;
  private readonly reader: ReplyReader;
  private readonly closeController = new AbortController();
  private readonly connectTimer: NodeJS.Timeout;
  private output: SocketWriter | undefined = undefined;
  private handshakeReplyCount = 0;
  private isAwaitingHello = false;

  constructor(endpoint: Endpoint, options: TransportOptions, listener: TransportListener<T>) {
    const { tls, connectTimeoutMs = CONNECT_TIMEOUT_MS } = options;
    this.address = describeEndpoint(endpoint);
    this.listener = listener;
    this.reader = new ReplyReader(this, options.maxReplyBytes);
    const target = { ...endpoint, onread: { buffer: readBuf.bytes, callback: (size: number) => this.receive(size) } };
    const servername = 'host' in endpoint && !isIP(endpoint.host) ? endpoint.host : undefined;
    this.socket = tls ? connectTls({ servername, ...tls, ...target }) : connect(target);
    this.socket.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS);
    this.connectTimer = setTimeout(() => this.drop(`timed out after ${connectTimeoutMs} ms`), connectTimeoutMs);
    this.socket.once(tls ? 'secureConnect' : 'connect', () => {
      this.startHandshake(endpoint, options).catch((error: Error) => this.drop(error.message, error));
    });
    this.socket.on('error', (error: NodeJS.ErrnoException) => {
      const isTlsError = tls && !this.isReady && error.syscall === undefined && !/^E[A-Z]+$/.test(error.code ?? '');
      if (!isTlsError) return this.drop(error.message || String(error.code), error);
      this.close(new RouterError('TLS_FAILED', `TLS with ${this.address} failed: ${error.message.trim()}`, error));
    });
    this.socket.on('end', () => this.drop('the server closed the connection'));
  }

  /** True if any byte of the oldest item has been written. */
  get isOldestSent(): boolean {
    return this.pendingBytes.size > this.unsentBytes;
  }

  add(item: T, buf: Buf, start: number, size: number): void {
    item.sizeBytes = size;
    item.next = undefined;
    if (this.newest === undefined) this.oldest = item;
    else this.newest.next = item;
    this.newest = item;
    this.pendingBytes.add(buf, start, size);
    this.unsentBytes += size;
    scheduleFlush(this);
  }

  copyOldest(): Buf {
    return copyUnpooled(this.pendingBytes.buf, this.pendingBytes.start, (this.oldest as T).sizeBytes);
  }

  shift(): void {
    const item = this.oldest as T;
    this.oldest = item.next;
    if (item.next === undefined) this.newest = undefined;
    item.next = undefined;
    this.pendingBytes.consumeTo(this.pendingBytes.start + item.sizeBytes);
  }

  flush(): void {
    const { pendingBytes, unsentBytes } = this;
    if (!this.isReady || unsentBytes === 0 || this.failure !== undefined) return;
    this.unsentBytes = 0;
    this.output?.write(pendingBytes.buf, pendingBytes.end - unsentBytes, unsentBytes);
  }

  onFrame(buf: Buf, start: number, end: number): void {
    if (buf.bytes[start] === Byte.Push) this.listener.onPush(buf, start, end);
    else if (!this.isReady) this.onHandshakeReply(decodeReply(buf, start, end));
    else if (this.oldest !== undefined && this.isOldestSent) this.listener.onReply(this.oldest, buf, start, end);
    else this.drop(`unexpected reply ${JSON.stringify(buf.getText(start, Math.min(end - start - 2, 200)))}`);
  }

  /** Half-closes the socket. Replies still arrive until the server closes it. Unsent commands are never sent. */
  end(): void {
    if (this.failure !== undefined) return;
    if (this.isReady && this.unsentBytes === 0) this.socket.end();
    else this.close(createClosedError());
  }

  /** Closes because of a server or network failure, which `reason` describes. */
  drop(reason: string, cause?: Error): void {
    this.close(
      this.isReady
        ? new RouterError('CONNECTION_CLOSED', `The connection to ${this.address} ended: ${reason}.`, cause)
        : new RouterError('UNREACHABLE', `Cannot connect to ${this.address}: ${reason}.`, cause),
    );
  }

  close(error: RouterError): void {
    if (this.failure !== undefined) return;
    this.failure = error;
    clearTimeout(this.connectTimer);
    // After `end`, only a TCP reset tells the server that its reply will not be read.
    const { socket } = this;
    if (socket.writableFinished && socket.remoteFamily && hasDescriptor(socket)) socket.resetAndDestroy();
    else socket.destroy();
    this.closeController.abort(error);
    this.listener.onClose(error);
  }

  /** Commands wait for the handshake's replies: they must not run as the wrong user or in the wrong database. */
  private async startHandshake(endpoint: Endpoint, options: TransportOptions): Promise<void> {
    const { protocol, username = 'default', password, database, clientName, setup } = options;
    this.output = new SocketWriter(this.socket, () => {});
    const commands: Argument[][] = [];
    this.isAwaitingHello = protocol !== undefined || password !== undefined || clientName !== undefined;
    if (this.isAwaitingHello) {
      const authArgs = password === undefined ? [] : ['AUTH', username, password];
      // A server that is busy with a script accepts HELLO SETNAME, but not CLIENT SETNAME.
      commands.push(['HELLO', protocol ?? 2, ...authArgs, ...(clientName ? ['SETNAME', clientName] : [])]);
    }
    if (database) commands.push(['SELECT', database]);
    if (setup) commands.push(...(await setup(endpoint, this.closeController.signal)));
    this.handshakeReplyCount = commands.length;
    if (commands.length === 0) return this.markReady();
    const bytes = encodeCommands(commands);
    this.output.write(bytes, 0, bytes.size);
  }

  private onHandshakeReply(reply: Reply): void {
    if (reply instanceof ReplyError) {
      if (/^(LOADING|BUSY|ERR max number)/.test(reply.message)) return this.drop(reply.message, reply);
      const code = /^(WRONGPASS|NOAUTH)/.test(reply.message) ? 'AUTH_FAILED' : 'HANDSHAKE_FAILED';
      return this.close(new RouterError(code, `${this.address} rejected the handshake: ${reply.message}`, reply));
    }
    if (this.isAwaitingHello) this.hello = parseFields(reply);
    this.isAwaitingHello = false;
    if (--this.handshakeReplyCount === 0) this.markReady();
  }

  private markReady(): void {
    if (this.failure !== undefined) return;
    clearTimeout(this.connectTimer);
    assert(!this.isReady, 'the handshake completed twice');
    this.isReady = true;
    this.listener.onReady?.();
    this.flush();
  }

  private receive(size: number): boolean {
    this.readCount++;
    try {
      this.reader.receive(readBuf, size);
      if (size === readBuf.size) this.reader.readRest(this.socket);
    } catch (error) {
      this.drop((error as Error).message.replace(/\.$/, ''), error as Error);
    }
    return true;
  }
}
