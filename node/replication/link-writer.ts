/** The sending side of a replication link. */
import type { Stats } from '../execution/stats.ts';
import type { Socket } from '../platform/network.ts';
import { getDescriptor } from '../platform/system/socket-handles.ts';
import { writeDirectly } from '../protocol/direct-socket.ts';

const CLOSED = new Error('the connection was closed');

export class LinkWriter {
  /** The peer's IP address. */
  readonly ip: string;
  private readonly socket: Socket;
  private readonly descriptor: number;
  private readonly stats: Stats;
  private readonly pendingWrites = new Set<(error: Error) => void>();

  constructor(socket: Socket, stats: Stats) {
    this.socket = socket;
    this.stats = stats;
    this.ip = socket.remoteAddress?.replace(/^::ffff:(?=\d+\.)/, '') ?? '?';
    this.descriptor = getDescriptor(socket);
    socket.on('close', () => {
      for (const reject of this.pendingWrites) reject(CLOSED);
    });
  }

  /** Writes what the kernel accepts without blocking, and returns the byte count: 0 while a `write` is pending. */
  writeNow(bytes: Buffer): number {
    const { socket, descriptor } = this;
    // A destroyed socket's descriptor may already belong to another connection.
    if (descriptor < 0 || socket.destroyed || socket.writableLength > 0) return 0;
    const sentBytes = writeDirectly(descriptor, bytes, bytes.length);
    this.stats.outputBytes += sentBytes;
    return sentBytes;
  }

  /** Resolves once `bytes` may be reused, and rejects if the connection closes first. */
  write(bytes: Buffer | string): Promise<void> {
    this.stats.outputBytes += bytes.length;
    const { socket } = this;
    if (socket.destroyed) return Promise.reject(CLOSED);
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    this.pendingWrites.add(reject);
    // A failed write is reported by `close`, which a disposed node does not receive.
    socket.write(bytes, (error) => {
      if (error || socket.destroyed) return;
      this.pendingWrites.delete(reject);
      resolve();
    });
    return promise;
  }
}
