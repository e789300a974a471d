/** The platform's stream sockets. */
import type { ConnectionOptions } from 'node:tls';

/**
 * The subset of `net.Socket` that a node uses.
 *
 * An implementation needs no file descriptor: direct reads and writes (protocol/direct-socket.ts) apply only to a
 * `net.Socket`, and all other sockets are used through the stream methods. A buffer that is passed to `write` may be
 * reused once the callback has run.
 */
export interface Socket {
  /** The addresses and ports are undefined for a Unix socket. */
  readonly remoteAddress?: string | undefined;
  readonly remotePort?: number | undefined;
  readonly localAddress?: string | undefined;
  readonly localPort?: number | undefined;
  readonly bytesRead: number;
  readonly bytesWritten: number;
  readonly destroyed: boolean;
  /** Bytes that were written and are not yet sent. */
  readonly writableLength: number;
  readonly writableCorked: number;
  on(event: 'data', listener: (chunk: Buffer) => void): this;
  on(event: 'error', listener: (error: NodeJS.ErrnoException) => void): this;
  /** `close` is always the last event, also after `destroy`. No event is emitted during a call of a method. */
  on(event: 'connect' | 'end' | 'timeout' | 'close', listener: () => void): this;
  removeAllListeners(): this;
  /** A string is encoded as UTF-8. */
  write(bytes: Buffer | string, callback?: (error?: Error | null) => void): void;
  cork(): void;
  uncork(): void;
  pause(): void;
  resume(): void;
  destroy(): void;
  /** For a socket without a descriptor: returns true if the peer has reset the connection. */
  isReset?(): boolean;
  setNoDelay(isEnabled: boolean): this;
  setKeepAlive(isEnabled: boolean, idleMs: number, intervalMs: number, probeCount: number): this;
  /** Emits `timeout` after `idleMs` without a read or a write. 0 disables it. */
  setTimeout(idleMs: number): this;
}

/**
 * Receives a socket's input in place of `data` events: each read is stored at the start of `buffer`, which many sockets
 * may share. The socket starts reading without a call of `resume`, and obeys `pause` and `resume`.
 */
export interface SocketReader {
  readonly buffer: Buffer;
  /** The bytes are valid only during the call. Returning false pauses the socket. */
  callback(sizeBytes: number): boolean;
}

export interface TcpAddress {
  readonly host: string;
  readonly port: number;
}

export interface UnixAddress {
  readonly path: string;
  /** The permissions of the socket file; 0 keeps the default. */
  readonly mode: number;
}

export interface AcceptOptions {
  /** Keeps a socket writable after the peer has ended its output. */
  readonly allowHalfOpen?: boolean;
  /** With this, accepted sockets read into it, and call the callback that `onAccept` returned, as a `SocketReader`. */
  readonly readBuffer?: Buffer;
  // biome-ignore lint/suspicious/noConfusingVoidType: only a listener with `readBuffer` returns a value
  onAccept(socket: Socket): ((sizeBytes: number) => void) | void;
}

export interface ListenOptions extends AcceptOptions {
  readonly address: TcpAddress | UnixAddress;
  readonly backlog?: number;
  /** Reports a failed accept. The listener stays open. */
  onError(error: Error): void;
}

export interface Listener {
  /** Stops accepting. Accepted sockets stay open. */
  close(): void;
}

export interface ConnectOptions extends TcpAddress {
  readonly localAddress?: string | undefined;
  readonly reader?: SocketReader | undefined;
  readonly tls?: ConnectionOptions | undefined;
}

export interface Network {
  /** Rejects with a system error, such as one with the code EADDRINUSE. */
  listen(options: ListenOptions): Promise<Listener>;
  /** The socket may be written to at once. A failure to connect is an `error` event, followed by `close`. */
  connect(options: ConnectOptions): Socket;
}
