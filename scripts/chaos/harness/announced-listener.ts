/**
 * The listener on a port that a node announces. Toxiproxy cannot distinguish senders, so each node connects from its
 * own loopback address, and this listener forwards each connection to the proxy for that source address.
 *
 * It listens only while its node runs, because a refused connection is the fastest way for peers to detect a crash.
 */
import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { LOOPBACK } from '../../system/ports.ts';

export class AnnouncedListener {
  /** Maps each source address to the port of its proxy. Clients connect from LOOPBACK. */
  readonly routes = new Map<string | undefined, number>();
  private readonly server = createServer({ noDelay: true }, (socket) => this.accept(socket));
  private readonly sockets = new Set<Socket>();
  private readonly port: number;

  constructor(port: number) {
    this.port = port;
  }

  async open(): Promise<void> {
    await once(this.server.listen(this.port, LOOPBACK), 'listening');
  }

  /** Stops accepting connections. Bytes in flight are still delivered. */
  close(): void {
    this.server.close();
  }

  destroy(): void {
    this.close();
    for (const socket of this.sockets) socket.destroy();
  }

  private accept(incoming: Socket): void {
    const port = this.routes.get(incoming.remoteAddress);
    if (port === undefined) return void incoming.destroy();
    const outgoing = connect({ host: LOOPBACK, port, noDelay: true });
    this.forward(incoming, outgoing);
    this.forward(outgoing, incoming);
  }

  private forward(from: Socket, to: Socket): void {
    this.sockets.add(from);
    from.pipe(to);
    from.on('error', () => {});
    from.on('close', () => {
      this.sockets.delete(from);
      to.destroySoon();
    });
  }
}
