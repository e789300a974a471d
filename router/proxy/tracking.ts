/**
 * Client-side caching for one client. A server tracks keys by connection, so the client gets dedicated connections.
 *
 * A node's tracking state is lost when its connection closes or its slots migrate. The client then gets a null
 * invalidation, which flushes its entire cache, as after FLUSHALL.
 */
import type { Push, Reply } from '../../node/protocol/reply-parser.ts';
import {
  type Argument,
  type Backend,
  type BackendWatcher,
  Connection,
  decodeReply,
  type Endpoint,
  Router,
} from '../core/index.ts';
import type { Identity } from './accounts.ts';

export interface TrackingOptions {
  /** The arguments after ON, without REDIRECT. */
  args: Buffer[];
  modes: Set<string>;
  /** 0 if invalidations go to the client itself. */
  redirectId: number;
  getIdentity(): Identity;
  /** `keys` is null to invalidate all keys. */
  invalidate(keys: Buffer[] | null): void;
}

export class Tracking implements BackendWatcher {
  readonly options: TrackingOptions;
  router: Router;
  /** True once an invalidation found that the REDIRECT client had disconnected. */
  isRedirectBroken = false;
  private readonly backend: Backend;
  private fingerprint: number;

  constructor(backend: Backend, options: TrackingOptions) {
    this.backend = backend;
    this.options = options;
    this.fingerprint = backend.map.fingerprint;
    this.router = this.connect();
    backend.watchers.add(this);
  }

  /** Reconnects with the client's current identity, and invalidates all keys. */
  reconnect(): void {
    this.router.close();
    this.router = this.connect();
    this.options.invalidate(null);
  }

  runMaintenance(): void {
    const { fingerprint } = this.backend.map;
    if (this.options.modes.has('BCAST')) this.router.connection.connectToPrimaries();
    if (fingerprint !== this.fingerprint) this.options.invalidate(null);
    this.fingerprint = fingerprint;
  }

  close(): void {
    this.backend.watchers.delete(this);
    this.router.close();
  }

  private connect(): Router {
    return new Router(
      this.backend,
      {
        ...this.options.getIdentity(),
        setup: (endpoint, closeSignal) => this.buildSetupCommands(endpoint, closeSignal),
        onPush: (buf, start, end) => this.onPush((decodeReply(buf, start, end) as Push).items),
        onConnectionLost: () => this.options.invalidate(null),
      },
      false,
    );
  }

  /**
   * Returns the handshake commands that enable tracking. RESP2 has no pushes, so a second connection to the node
   * receives them.
   */
  private async buildSetupCommands(endpoint: Endpoint, closeSignal: AbortSignal): Promise<Argument[][]> {
    const { args, getIdentity } = this.options;
    const command = ['CLIENT', 'TRACKING', 'ON', ...args];
    if (getIdentity().protocol === 3) return [command];
    const { router } = this;
    const receiver = await Connection.open(endpoint, {
      ...getIdentity(),
      tls: this.backend.options.tls,
      protocol: 3,
      signal: closeSignal,
      onPush: (items) => this.onPush(items),
      onClose: () =>
        closeSignal.aborted || router.connection.disconnect(endpoint, 'its invalidation connection closed'),
    });
    return [[...command, 'REDIRECT', Number(receiver.hello.id)]];
  }

  private onPush([type, keys]: Reply[]): void {
    if (String(type) === 'invalidate') this.options.invalidate(keys as Buffer[] | null);
  }
}
