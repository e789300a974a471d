/** Serves a cluster on one port, as if it were one server. It keeps no state that outlives a client's connection. */

import { once } from 'node:events';
import { createServer, type Server, type Socket } from 'node:net';
import { createServer as createTlsServer, type TlsOptions } from 'node:tls';
import { acceptDirectly, type Receiver, receiveDecrypted } from '../../node/protocol/direct-socket.ts';
import { performance, sleep } from '../../node/protocol/real-timers.ts';
import { Backend, type BackendOptions } from '../core/index.ts';
import { PROXY_DEFAULTS } from '../defaults.ts';
import { Accounts } from './accounts.ts';
import { ClientMemory } from './client-memory.ts';
import { resolveLocalCommands } from './local-commands.ts';
import { type ProxyContext, Session } from './session.ts';

export interface ProxyOptions {
  /** These credentials are used only to read the slot map and the command table, never for a client's commands. */
  backend: BackendOptions;
  port: number;
  /** Addresses to listen on. */
  bind?: readonly string[];
  /** Serves clients over TLS. */
  tls?: TlsOptions;
  /** While the default user has no password, serves only clients on the loopback interface. */
  protectedMode?: boolean;
  maxClients?: number;
  /** A client with more unread output than this is closed. */
  maxOutputMb?: number;
  /** The limit on the buffers and the state of all clients together. */
  maxMemoryMb?: number;
  log(message: string): void;
}

const MEBIBYTE = 1024 * 1024;
const TLS_HANDSHAKE_TIMEOUT_MS = 10_000;

export class RouterProxy {
  private readonly options: ProxyOptions & typeof PROXY_DEFAULTS;
  private readonly context: ProxyContext;
  private readonly listeners: Server[] = [];
  private lastSessionId = 0;

  /** Rejects with a RouterError if no seed can be used, and with a system error if it cannot listen. */
  static async start(options: ProxyOptions): Promise<RouterProxy> {
    const maxRoutedReplyBytes = (options.maxOutputMb ?? PROXY_DEFAULTS.maxOutputMb) * MEBIBYTE;
    const proxy = new RouterProxy(await Backend.discover({ ...options.backend, maxRoutedReplyBytes }), options);
    try {
      for (const address of proxy.options.bind) await proxy.listen(address);
    } catch (error) {
      proxy.close();
      throw error;
    }
    return proxy;
  }

  private constructor(backend: Backend, options: ProxyOptions) {
    this.options = Object.assign({ ...PROXY_DEFAULTS }, options);
    const sessions = new Map<number, Session>();
    const memory = new ClientMemory(this.options.maxMemoryMb * MEBIBYTE, sessions);
    backend.watchers.add(memory);
    this.context = {
      backend,
      accounts: new Accounts(backend),
      sessions,
      memory,
      localCommands: resolveLocalCommands(backend.catalog),
      isProtected: this.options.protectedMode,
      maxOutputBytes: this.options.maxOutputMb * MEBIBYTE,
      log: options.log,
    };
  }

  /** Refreshes the slot map immediately, for a caller that knows that it has changed. */
  refresh(): Promise<void> {
    return this.context.backend.refresh();
  }

  /** Stops listening and accepts no more commands. Pending commands get `graceMs` to complete. */
  async drain(graceMs: number): Promise<void> {
    for (const listener of this.listeners.splice(0)) listener.close();
    for (const { client } of this.context.sessions.values()) client.end();
    const deadlineMs = performance.now() + graceMs;
    while (this.context.sessions.size > 0 && performance.now() < deadlineMs) await sleep(10);
    this.close();
  }

  close(): void {
    for (const listener of this.listeners.splice(0)) listener.close();
    for (const { client } of this.context.sessions.values()) client.close();
    this.context.accounts.close();
    this.context.backend.close();
  }

  private async listen(host: string): Promise<void> {
    const { tls, port, log } = this.options;
    const listener = tls
      ? createTlsServer({ ...tls, allowHalfOpen: true, handshakeTimeout: TLS_HANDSHAKE_TIMEOUT_MS }, (socket) => {
          const receive = this.accept(socket);
          if (receive !== undefined) receiveDecrypted(socket, receive);
        }).on('tlsClientError', (_, socket) => socket.destroy())
      : createServer();
    // Connections in the TLS handshake are not clients yet, so `maxClients` alone would not bound them.
    if (tls) listener.maxConnections = 2 * this.options.maxClients + 1;
    await once(listener.listen({ host, port, ipv6Only: host.includes(':') }), 'listening');
    this.listeners.push(listener.on('error', (error) => log(error.message)));
    if (!tls) acceptDirectly(listener, (socket) => this.accept(socket));
  }

  /** Creates a session for `socket`, and returns the callback for its input. Returns undefined at `maxClients`. */
  accept(socket: Socket): Receiver | undefined {
    const { sessions } = this.context;
    if (sessions.size >= this.options.maxClients) {
      socket.on('error', () => {}).end('-ERR max number of clients reached\r\n', () => socket.destroy());
      return undefined;
    }
    const session = new Session(++this.lastSessionId, this.context, socket);
    sessions.set(session.id, session);
    return (buf, size) => session.client.receive(buf, size);
  }
}
