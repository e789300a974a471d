/** A plain connection to one server, with a promise for each command. It follows no redirect and never reconnects. */
import type { Buf } from '../../node/protocol/bytes.ts';
import { ReplyError } from '../../node/protocol/errors.ts';
import type { Decoding, Push, Reply } from '../../node/protocol/reply-parser.ts';
import { type Argument, decodeReply, encodeCommand } from './codec.ts';
import { createClosedError, type RouterError } from './errors.ts';
import { type Endpoint, type QueuedItem, Transport, type TransportOptions } from './transport.ts';

export interface ConnectionOptions extends TransportOptions {
  /** Aborting it closes the connection, or cancels the connection attempt. */
  signal?: AbortSignal;
  /** The bulk strings of a push are Buffers. */
  onPush?: (items: Reply[]) => void;
  onClose?: (error: RouterError) => void;
}

interface PendingCommand extends QueuedItem<PendingCommand> {
  readonly decoding: Decoding;
  readonly resolve: (reply: Reply) => void;
  readonly reject: (error: Error) => void;
}

export class Connection {
  private readonly transport: Transport<PendingCommand>;

  static open(endpoint: Endpoint, options: ConnectionOptions = {}): Promise<Connection> {
    return new Promise((resolve, reject) => {
      options.signal?.throwIfAborted();
      const connection: Connection = new Connection(endpoint, options, () => resolve(connection), reject);
    });
  }

  private constructor(
    endpoint: Endpoint,
    options: ConnectionOptions,
    onReady: () => void,
    onFail: PendingCommand['reject'],
  ) {
    const abort = (): void => this.transport.drop(String(options.signal?.reason?.message ?? 'aborted'));
    this.transport = new Transport<PendingCommand>(endpoint, options, {
      onReady,
      onReply: (command, buf, start, end) => this.settleCommand(command, buf, start, end),
      onPush: (buf, start, end) => options.onPush?.((decodeReply(buf, start, end) as Push).items),
      onClose: (error) => {
        options.signal?.removeEventListener('abort', abort);
        for (; this.transport.oldest; this.transport.shift()) this.transport.oldest.reject(error);
        onFail(error);
        options.onClose?.(error);
      },
    });
    options.signal?.addEventListener('abort', abort);
  }

  /** The server's HELLO reply, if the options caused a HELLO to be sent. */
  get hello(): Record<string, Reply | undefined> {
    return this.transport.hello;
  }

  /** Sends a command and decodes its reply as UTF-8. An error reply rejects, with a ReplyError. */
  call(...argv: Argument[]): Promise<Reply> {
    return this.request(argv, 'utf8');
  }

  request(argv: readonly Argument[], decoding: Decoding): Promise<Reply> {
    return new Promise((resolve, reject) => {
      if (this.transport.failure) throw this.transport.failure;
      const { buf, rawSize } = encodeCommand(argv);
      this.transport.add({ decoding, resolve, reject, sizeBytes: 0, next: undefined }, buf, 0, rawSize);
    });
  }

  /** Closes immediately. Pending commands reject with CLOSED. */
  close(): void {
    this.transport.close(createClosedError());
  }

  private settleCommand(command: PendingCommand, buf: Buf, start: number, end: number): void {
    const reply = decodeReply(buf, start, end, command.decoding);
    this.transport.shift();
    if (reply instanceof ReplyError) command.reject(reply);
    else command.resolve(reply);
  }
}
