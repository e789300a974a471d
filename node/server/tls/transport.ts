/** Opens and accepts connections, with TLS if the settings enable it. */
import assert from 'node:assert';
import type { TLSSocket, Server as TlsServer } from 'node:tls';
import type { Logger } from 'pino';
import type { TlsConnectOptions } from '../../cluster/bus/tls-heartbeat-sender.ts';
import { TLS_CLUSTER } from '../../cluster/settings.ts';
import type { Config } from '../../execution/settings/config.ts';
import type { SettingDefinition } from '../../execution/settings/setting.ts';
import { TLS_PORT } from '../../execution/shared-settings.ts';
import type { AcceptOptions, Socket, SocketReader } from '../../platform/network.ts';
import type { ScopedPlatform } from '../../platform/scoped-platform.ts';
import { TLS_REPLICATION } from '../../replication/settings.ts';
import { BIND_SOURCE_ADDR, MAXCLIENTS } from '../net/settings.ts';
import { type Credentials, loadCredentials, loadTlsModule } from './credentials.ts';
import { TLS_AUTH_CLIENTS } from './settings.ts';

const HANDSHAKE_TIMEOUT_MS = 10_000;

export class Transport {
  private readonly config: Config;
  private readonly logger: Logger;
  private credentials: Credentials | undefined = undefined;
  private readonly platform: ScopedPlatform;

  constructor(platform: ScopedPlatform, config: Config, logger: Logger) {
    this.platform = platform;
    this.config = config;
    this.logger = logger;
  }

  /** Reloads the files for new connections, if TLS is in use. If it throws, the previous credentials stay in use. */
  reload(): void {
    const { config } = this;
    const isUsed =
      config.get(TLS_PORT).value !== 0 || config.get(TLS_REPLICATION).value || config.get(TLS_CLUSTER).value;
    if (isUsed) this.credentials = loadCredentials(config, this.platform);
  }

  /**
   * Connects to another node. The socket may be written to at once: with TLS, nothing is sent before the peer is
   * verified.
   */
  connect(tlsSetting: SettingDefinition<boolean>, host: string, port: number, reader?: SocketReader): Socket {
    const target = { host, port, reader, localAddress: this.config.get(BIND_SOURCE_ADDR).value || undefined };
    const tls = this.config.get(tlsSetting).value ? this.getCredentials().connectOptions : undefined;
    return this.platform.network.connect({ ...target, tls });
  }

  /** Returns what a worker thread needs to make the same TLS connections as `connect`. */
  getTlsConnectOptions(): TlsConnectOptions {
    return {
      localAddress: this.config.get(BIND_SOURCE_ADDR).value || undefined,
      context: this.getCredentials().connectContext,
    };
  }

  /** Returns the options with which the cluster bus accepts its links. */
  createBusAcceptOptions(accept: (socket: Socket) => void): AcceptOptions {
    return this.config.get(TLS_CLUSTER).value ? this.createTlsAcceptOptions('nodes', accept) : { onAccept: accept };
  }

  /** Passes each connection to `accept` after its handshake. `admit` may reject it before the handshake. */
  createTlsAcceptOptions(
    peers: 'clients' | 'nodes',
    accept: (socket: TLSSocket) => void,
    admit?: (socket: Socket) => boolean,
  ): AcceptOptions {
    let cachedServer: { credentials: Credentials; server: TlsServer } | undefined;
    let socketCount = 0;
    const onAccept = (socket: Socket): void => {
      // Connections in their handshake are not clients yet, so `maxclients` alone would not bound them.
      const isOverLimit = peers === 'clients' && socketCount > 2 * this.config.get(MAXCLIENTS).value;
      if (isOverLimit || admit?.(socket) === false) return socket.destroy();
      socketCount++;
      socket.setNoDelay(true).on('close', () => socketCount--);
      const credentials = this.getCredentials();
      if (cachedServer?.credentials !== credentials)
        cachedServer = { credentials, server: this.createTlsServer(peers, accept) };
      cachedServer.server.emit('connection', socket);
    };
    return { allowHalfOpen: peers === 'clients', onAccept };
  }

  private createTlsServer(peers: 'clients' | 'nodes', accept: (socket: TLSSocket) => void): TlsServer {
    const clientAuth = peers === 'nodes' ? 'yes' : this.config.get(TLS_AUTH_CLIENTS).value;
    const options = {
      requestCert: clientAuth !== 'no',
      rejectUnauthorized: clientAuth === 'yes',
      handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
    };
    const reject = (cause: unknown, socket: TLSSocket) => {
      this.logger.debug(`Rejected a TLS connection from ${socket.remoteAddress}: ${String(cause).trim()}`);
      socket.destroy();
    };
    const onSecure = (socket: TLSSocket) => {
      this.platform.adoptSocket(socket);
      if (socket.destroyed) return;
      // An optional certificate must still be valid if it is presented.
      if (!socket.authorized && socket.getPeerX509Certificate() !== undefined)
        reject(socket.authorizationError, socket);
      else accept(socket);
    };
    return loadTlsModule()
      .createServer({ ...this.getCredentials().serverOptions, ...options }, onSecure)
      .on('tlsClientError', reject);
  }

  private getCredentials(): Credentials {
    assert(this.credentials !== undefined, 'TLS is used before its files are read');
    return this.credentials;
  }
}
