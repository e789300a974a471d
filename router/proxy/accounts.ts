/**
 * Authenticates clients against the cluster, and pools routers: clients with the same credentials share connections.
 */

import assert from 'node:assert';
import { ReplyError } from '../../node/protocol/errors.ts';
import { clearTimeout, performance, setTimeout, sleep } from '../../node/protocol/real-timers.ts';
import {
  type Argument,
  type Backend,
  type BackendWatcher,
  Connection,
  createClosedError,
  createUnavailableError,
  Router,
} from '../core/index.ts';

export interface Credentials {
  username?: Buffer;
  password?: Buffer;
}

export interface Identity extends Credentials {
  protocol: 2 | 3;
  database: number;
}

interface PoolEntry {
  readonly router: Router;
  clientCount: number;
  releasedAtMs: number;
}

/** A server closes an unauthenticated connection that sends a large request or has many unread replies. */
const MAX_CREDENTIAL_BYTES = 4000;
const MAX_CONCURRENT_AUTHS = 32;
const AUTH_TIMEOUT_MS = 2000;
const RETRY_DELAY_MS = 50;
const IDLE_TIMEOUT_MS = 60_000;
/** A `nopass` user authenticates with any password, and each password gets its own connections. */
const MAX_UNUSED_ROUTER_COUNT = 128;

export function getIdentityKey({ username, password, protocol, database }: Identity): string {
  return JSON.stringify([username?.toString('latin1'), password?.toString('latin1'), protocol, database]);
}

export class Accounts implements BackendWatcher {
  private readonly backend: Backend;
  private readonly pool = new Map<string, PoolEntry>();
  /** The keys of `pool` that no client uses, oldest first. */
  private readonly unusedKeys = new Set<string>();
  private authConnection: Promise<Connection> | undefined;
  private pendingAuthCount = 0;
  private readonly authWaiters: (() => void)[] = [];
  private nextNodeIndex = 0;
  private isClosed = false;

  constructor(backend: Backend) {
    this.backend = backend;
    backend.watchers.add(this);
  }

  /**
   * Resolves to the server's error reply, or undefined if the credentials are valid. The result is never cached: a
   * shared connection stays authenticated after its password has changed, and must not admit a new client.
   */
  async verifyCredentials({ username, password }: Credentials): Promise<ReplyError | undefined> {
    if ((username?.length ?? 0) + (password?.length ?? 0) > MAX_CREDENTIAL_BYTES) {
      return new ReplyError('WRONGPASS invalid username-password pair or user is disabled.');
    }
    const authCommand = password === undefined ? ['HELLO', 2] : ['AUTH', ...(username ? [username] : []), password];
    const deadlineMs = performance.now() + this.backend.maxPauseMs;
    if (++this.pendingAuthCount > MAX_CONCURRENT_AUTHS)
      await new Promise<void>((resolve) => this.authWaiters.push(resolve));
    try {
      return await this.sendAuth(authCommand, deadlineMs);
    } finally {
      this.pendingAuthCount--;
      this.authWaiters.shift()?.();
    }
  }

  private async sendAuth(authCommand: Argument[], deadlineMs: number): Promise<ReplyError | undefined> {
    while (!this.isClosed) {
      this.authConnection ??= this.connect();
      const { authConnection } = this;
      const timer = setTimeout(() => this.closeAuthConnection(authConnection), AUTH_TIMEOUT_MS);
      try {
        const connection = await authConnection;
        await Promise.all([connection.call('RESET'), connection.call(...authCommand)]);
        return undefined;
      } catch (error) {
        if (error instanceof ReplyError) return error;
        this.closeAuthConnection(authConnection);
        if (performance.now() > deadlineMs) throw createUnavailableError((error as Error).message);
      } finally {
        clearTimeout(timer);
      }
      await sleep(RETRY_DELAY_MS);
    }
    throw createClosedError();
  }

  /** Returns the shared router for `identity`. Each call must be paired with `release`. */
  acquire(identity: Identity): Router {
    const key = getIdentityKey(identity);
    const entry = this.pool.get(key) ?? { router: new Router(this.backend, identity), clientCount: 0, releasedAtMs: 0 };
    this.pool.set(key, entry);
    entry.clientCount++;
    this.unusedKeys.delete(key);
    return entry.router;
  }

  release(identity: Identity): void {
    const key = getIdentityKey(identity);
    const entry = this.pool.get(key);
    assert(entry !== undefined && entry.clientCount > 0, 'released an identity that is not acquired');
    if (--entry.clientCount > 0) return;
    entry.releasedAtMs = performance.now();
    this.unusedKeys.add(key);
    this.runMaintenance(entry.releasedAtMs);
  }

  runMaintenance(nowMs: number): void {
    for (const key of this.unusedKeys) {
      const { router, releasedAtMs } = this.pool.get(key) as PoolEntry;
      if (this.unusedKeys.size <= MAX_UNUSED_ROUTER_COUNT && nowMs - releasedAtMs < IDLE_TIMEOUT_MS) return;
      this.unusedKeys.delete(key);
      this.pool.delete(key);
      router.close();
    }
  }

  close(): void {
    this.isClosed = true;
    for (const { router } of this.pool.values()) router.close();
    if (this.authConnection) this.closeAuthConnection(this.authConnection);
  }

  private async connect(): Promise<Connection> {
    const { map, options } = this.backend;
    const usableNodes = map.nodes.filter(({ isUsable }) => isUsable);
    const nodes = usableNodes.length > 0 ? usableNodes : map.nodes;
    return Connection.open(nodes[this.nextNodeIndex++ % nodes.length].endpoint, { tls: options.tls });
  }

  private closeAuthConnection(authConnection: Promise<Connection>): void {
    if (this.authConnection === authConnection) this.authConnection = undefined;
    authConnection.then(
      (connection) => connection.close(),
      () => {},
    );
  }
}
