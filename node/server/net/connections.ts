/** The client connections of a node: admission, limits and scheduling. */

import type { AccessControl } from '../../acl/access-control.ts';
import type { Client } from '../../execution/client.ts';
import type { Command } from '../../execution/command.ts';
import type { FeatureContext } from '../../execution/feature-context.ts';
import {
  CLIENT_OUTPUT_BUFFER_LIMIT,
  type OutputLimits,
  PROTECTED_MODE,
  PROTO_MAX_BULK_LEN,
} from '../../execution/shared-settings.ts';
import type { Socket } from '../../platform/network.ts';
import type { Receiver } from '../../protocol/direct-socket.ts';
import { enableKeepAlive } from '../../protocol/keep-alive.ts';
import { MAX_ARGS, type RequestLimits } from '../../protocol/request-parser.ts';
import { AcceptBurst } from './accept-burst.ts';
import { Connection } from './connection.ts';
import { CrossClientBatch } from './cross-client-batch.ts';
import { PopRestorer } from './pop-restorer.ts';
import { CLIENT_QUERY_BUFFER_LIMIT, MAXCLIENTS, TCP_KEEPALIVE, TIMEOUT } from './settings.ts';

const MAX_CLIENTS_ERROR = 'ERR max number of clients reached';
const PROTECTED_MODE_ERROR =
  'DENIED Slotkeep is running in protected mode: with no password set, it accepts connections from this host only. ' +
  "Set a password, or if the network is trusted, start it with '--protected-mode no'.";

export class Connections {
  /** By client id. */
  readonly all = new Map<number, Connection>();
  readonly requestLimits: RequestLimits = { maxBulkBytes: 0, maxArgs: MAX_ARGS, errorPrefix: 'invalid' };
  readonly crossClientBatch: CrossClientBatch;
  readonly popRestorer: PopRestorer;
  /** The commands of the batch that is running. */
  readonly foundCommands: (Command | undefined)[] = [];
  maxQueryBytes = 0;
  /** The limit on accepted sockets, including those in a TLS handshake and those being rejected. */
  maxSocketCount = Number.POSITIVE_INFINITY;
  outputLimits: OutputLimits;
  private readonly context: FeatureContext;
  private readonly access: AccessControl;
  private readonly burst: AcceptBurst;
  private socketCount = 0;
  private scheduled: Connection[] = [];

  /** `isReplica` returns the current role of the node. */
  constructor(context: FeatureContext, access: AccessControl, isReplica: () => boolean) {
    this.access = access;
    this.context = context;
    this.crossClientBatch = new CrossClientBatch(context.platform.clock);
    this.burst = new AcceptBurst(context.platform);
    this.popRestorer = new PopRestorer(context, isReplica);
    const { config } = context;
    context.keyspace.background.runWhenIdle = (slice) => this.burst.runOrDefer(slice);
    this.outputLimits = config.get(CLIENT_OUTPUT_BUFFER_LIMIT).value;
    config.get(CLIENT_OUTPUT_BUFFER_LIMIT).watch((limits) => (this.outputLimits = limits));
    config.get(CLIENT_QUERY_BUFFER_LIMIT).watch((sizeBytes) => (this.maxQueryBytes = sizeBytes));
    config.get(PROTO_MAX_BULK_LEN).watch((sizeBytes) => (this.requestLimits.maxBulkBytes = sizeBytes));
  }

  /** Counts a newly accepted socket until it closes. If it returns false, the caller must close the socket. */
  reserveDescriptor(socket: Socket): boolean {
    if (this.socketCount >= this.maxSocketCount) {
      this.context.stats.rejectedConnections++;
      return false;
    }
    this.socketCount++;
    socket.on('close', this.releaseDescriptor);
    return true;
  }

  acceptPlain(socket: Socket): Receiver | undefined {
    if (this.reserveDescriptor(socket)) return this.accept(socket);
    socket.on('error', () => {}).write(`-${MAX_CLIENTS_ERROR}\r\n`);
    socket.destroy();
    return undefined;
  }

  /** `authenticate` may set the client's user from the connection's credentials, such as a TLS certificate. */
  accept(socket: Socket, authenticate?: (client: Client) => void): Receiver | undefined {
    const { access } = this;
    const { config, stats } = this.context;
    this.burst.recordAccept();
    const connection = new Connection(this.context, this, socket);
    const isDeniedByProtectedMode =
      !connection.isLocal && config.get(PROTECTED_MODE).value && access.defaultUser.isPasswordless;
    if (isDeniedByProtectedMode || this.all.size >= config.get(MAXCLIENTS).value) {
      stats.rejectedConnections++;
      connection.client.reply.error(isDeniedByProtectedMode ? PROTECTED_MODE_ERROR : MAX_CLIENTS_ERROR);
      connection.end();
      return undefined;
    }
    const keepAliveSeconds = config.get(TCP_KEEPALIVE).value;
    socket.setNoDelay(true);
    if (keepAliveSeconds > 0) enableKeepAlive(socket, keepAliveSeconds);
    stats.connections++;
    connection.client.setUser(access.initialUser);
    this.add(connection);
    authenticate?.(connection.client);
    return (buf, size) => connection.receive(buf, size);
  }

  add(connection: Connection): void {
    this.all.set(connection.client.id, connection);
    this.context.clients.add(connection.client);
  }

  remove(connection: Connection): void {
    this.context.clients.remove(connection.client);
    this.all.delete(connection.client.id);
  }

  /** Runs `connection` after the reads of this iteration, so that all its output until then is one write. */
  schedule(connection: Connection): void {
    if (this.scheduled.push(connection) === 1) this.context.platform.timers.setImmediate(this.runScheduled);
  }

  /** Closes the connections that have been idle, or over a soft output limit, for too long. */
  closeTimedOut(): void {
    const timeoutMs = this.context.config.get(TIMEOUT).value * 1000;
    const idleBeforeMs = timeoutMs === 0 ? 0 : this.context.keyspace.clock.readMs() - timeoutMs;
    for (const connection of this.all.values()) {
      const { activeAtMs, suspension, outputClass, isMonitor, isPrimary } = connection.client;
      if (connection.pendingOutputBytes > 0) connection.checkOutput();
      if (activeAtMs < idleBeforeMs && suspension === undefined && outputClass === 'normal' && !isMonitor && !isPrimary)
        connection.destroy();
    }
  }

  private readonly releaseDescriptor = (): void => {
    this.socketCount--;
  };

  private readonly runScheduled = (): void => {
    if (this.burst.isActive) return this.burst.runOrDefer(this.runScheduled);
    this.crossClientBatch.run();
    const { scheduled } = this;
    this.scheduled = [];
    for (const connection of scheduled) connection.runScheduled();
  };
}
