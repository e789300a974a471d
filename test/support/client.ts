/**
 * A client that shows tests the exact bytes of each reply.
 * Strings are byte strings in both directions, one character for each byte: pass a Buffer to send UTF-8.
 */
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { ReplyError } from '../../node/protocol/errors.ts';
import { type Reply, ReplyParser } from '../../node/protocol/reply-parser.ts';
import { type Argument, type Endpoint, encodeCommands } from '../../router/core/index.ts';

interface Received {
  raw: string;
  reply: Reply;
}

export class TestClient {
  readonly socket: Socket;
  /** Resolves when either side has closed the connection. */
  readonly closed: Promise<void>;
  private readonly parser = new ReplyParser('latin1');
  private readonly unread: Received[] = [];
  private readonly readers: { resolve(received: Received): void; reject(error: Error): void }[] = [];
  private unparsed = '';
  private parsedBytes = 0;
  private isClosed = false;
  private failure: Error | undefined;

  static async connect(endpoint: Endpoint): Promise<TestClient> {
    const socket = connect({ ...endpoint, noDelay: true });
    await once(socket, 'connect');
    return new TestClient(socket);
  }

  constructor(socket: Socket) {
    this.socket = socket;
    socket.on('data', (chunk) => this.receive(chunk));
    socket.on('error', (error) => {
      this.failure = error;
    });
    this.closed = new Promise((resolve) => {
      socket.on('close', () => {
        this.isClosed = true;
        for (const reader of this.readers.splice(0)) reader.reject(this.createClosedError());
        resolve();
      });
    });
  }

  /** Sends a command and resolves to the raw bytes of the next reply. Calls can be pipelined. */
  send(...args: Argument[]): Promise<string> {
    this.writeCommand(args);
    return this.next();
  }

  /** Sends a command and resolves to the next reply, decoded. An error reply rejects. */
  async call<T = Reply>(...args: Argument[]): Promise<T> {
    this.writeCommand(args);
    const reply = await this.nextDecoded<T>();
    if (reply instanceof ReplyError) throw reply;
    return reply;
  }

  /** Writes `raw` to the socket without encoding it or waiting for a reply. */
  write(raw: string | Buffer): void {
    this.socket.write(raw, 'latin1');
  }

  /** Resolves to the raw bytes of the next unread reply or push message. */
  next(): Promise<string> {
    return this.takeReply((received) => received.raw);
  }

  nextDecoded<T = Reply>(): Promise<T> {
    return this.takeReply((received) => received.reply as T);
  }

  close(): Promise<void> {
    this.socket.destroy();
    return this.closed;
  }

  /** Closes the socket without rejecting pending calls, such as a BLPOP that a finished test left blocked. */
  abandon(): void {
    this.readers.length = 0;
    this.socket.destroy();
  }

  private writeCommand(args: Argument[]): void {
    this.write(encodeCommands([args], 'latin1').bytes);
  }

  private takeReply<T>(select: (received: Received) => T): Promise<T> {
    const received = this.unread.shift();
    if (received) return Promise.resolve(select(received));
    if (this.isClosed) return Promise.reject(this.createClosedError());
    return new Promise((resolve, reject) => this.readers.push({ resolve: (next) => resolve(select(next)), reject }));
  }

  private createClosedError(): Error {
    return new Error('The connection closed before a reply arrived', { cause: this.failure });
  }

  private receive(chunk: Buffer): void {
    this.unparsed += chunk.toString('latin1');
    this.parser.feed(chunk);
    for (let reply = this.parser.parseNext('latin1'); reply !== undefined; reply = this.parser.parseNext('latin1')) {
      const size = this.parser.consumedBytes - this.parsedBytes;
      const received = { raw: this.unparsed.slice(0, size), reply };
      this.unparsed = this.unparsed.slice(size);
      this.parsedBytes += size;
      const reader = this.readers.shift();
      if (reader) reader.resolve(received);
      else this.unread.push(received);
    }
  }
}
