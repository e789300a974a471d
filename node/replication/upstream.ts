/** The replica's side of replication: connects, syncs, applies and acknowledges the stream, and reconnects. */
import type { Client } from '../execution/client.ts';
import { VERSION } from '../execution/identity.ts';
import { PORT, TLS_PORT } from '../execution/shared-settings.ts';
import { createRandomId, createReplicationIds } from '../log/history.ts';
import { isForeignTerm } from '../log/terms.ts';
import { Applier, StreamError } from '../persistence/applier.ts';
import type { Platform } from '../platform/platform.ts';
import { RespWriter } from '../protocol/resp-writer.ts';
import type { ReplicationContext } from './context.ts';
import type { PrimaryAddress, ReplicationPosition, UpstreamStatus } from './control.ts';
import { formatReplicaId, type PrimaryHandshake, parsePrimaryHandshake } from './handshake.ts';
import { LinkWriter } from './link-writer.ts';
import { PrimarySocket } from './primary-socket.ts';
import { receiveFullSync } from './receive-full-sync.ts';
import {
  PRIMARYAUTH,
  PRIMARYUSER,
  REPL_TIMEOUT,
  REPLICA_ANNOUNCE_IP,
  REPLICA_ANNOUNCE_PORT,
  TLS_REPLICATION,
} from './settings.ts';

const RECONNECT_DELAY_MS = 100;
/** A full sync is expensive for the primary, so the delay doubles after each failed one, up to this limit. */
const MAX_RECONNECT_DELAY_MS = 30_000;
const CONNECT_TIMEOUT_MS = 3000;
/** Valkey sends hash field expiry only to a replica that announces a version which supports it. */
const VALKEY_VERSION = '9.1.0';
/** After a read of this size, reading pauses for one event loop iteration so that clients are served. */
const YIELD_AFTER_BYTES = 128 * 1024;
const MAX_UNWRITTEN_BYTES = 32 * 1024 * 1024;
const DISK_POLL_MS = 2;

/** The callbacks through which an `Upstream` reports to its node. */
export interface UpstreamListener {
  readonly position: ReplicationPosition;
  checkLoad(handshake: PrimaryHandshake): string | undefined;
  /** Quarantines writes that a full sync would lose. Rejects if they must be kept and cannot be. */
  preserveLostWrites(handshake: PrimaryHandshake): Promise<void>;
  /** Called when the log reaches the offset that the primary had at the handshake. */
  onCaughtUp(): void;
  /** Runs `swap`, the last step of a full sync, during which the role must not change. */
  runDataSwap(swap: () => Promise<void>): Promise<void>;
  /** Called when the replication id changes, or the log restarts at another offset. */
  onHistoryChange(): void;
  onStateChange(): void;
}

export class Upstream implements UpstreamStatus {
  readonly target: PrimaryAddress;
  state: UpstreamStatus['state'] = 'connect';
  lastError: string | undefined = undefined;
  /** True after a command that cannot be applied. The link then does not reconnect. */
  isHalted = false;
  idleSeconds = 0;
  downSinceMs: number | undefined = undefined;
  pendingBytes = 0;
  syncReadBytes = 0;
  syncTotalBytes: number | undefined = undefined;
  /** If set, the first attempt sends PSYNC FAILOVER, and this is called with whether the target accepted it. */
  onFailoverReply: ((isAccepted: boolean) => void) | undefined = undefined;
  private readonly context: ReplicationContext;
  private readonly platform: Platform;
  private readonly listener: UpstreamListener;
  private readonly stopController = new AbortController();
  private readonly writer = new RespWriter();
  private isStarted = false;
  private reconnectDelayMs = RECONNECT_DELAY_MS;
  private input: PrimarySocket | undefined = undefined;
  private linkWriter: LinkWriter | undefined = undefined;
  private seenActivityCount = 0;
  private handshakeOffset = Number.POSITIVE_INFINITY;
  private ackedOffset = -1;
  private ackedSyncedOffset = -1;

  constructor(context: ReplicationContext, listener: UpstreamListener, target: PrimaryAddress) {
    this.context = context;
    this.platform = context.platform;
    this.listener = listener;
    this.target = target;
  }

  start(): void {
    if (!this.isStarted) void this.run();
  }

  /** Nothing is applied or acknowledged after this call. */
  stop(): void {
    this.stopController.abort();
    this.input?.close(new Error('replication from this primary was stopped'));
    this.linkWriter = undefined;
  }

  onSecond(): void {
    const { input, state } = this;
    if (input === undefined) return;
    const timeoutMs = this.context.config.get(REPL_TIMEOUT).value * 1000;
    this.idleSeconds = input.activityCount === this.seenActivityCount ? this.idleSeconds + 1 : 0;
    this.seenActivityCount = input.activityCount;
    if (this.idleSeconds * 1000 > Math.min(timeoutMs, state === 'connecting' ? CONNECT_TIMEOUT_MS : timeoutMs)) {
      input.close(new Error(`no data from the primary for ${this.idleSeconds} seconds (repl-timeout)`));
    } else if (state === 'connected') this.sendAck();
    // An empty line keeps the primary from timing out during a long load.
    else if (state === 'sync') input.socket.write('\n');
  }

  /** Sends REPLCONF ACK if this node's offsets have changed. */
  acknowledge(): void {
    const { safeOffset, syncedOffset } = this.context.storage;
    if (safeOffset !== this.ackedOffset || syncedOffset !== this.ackedSyncedOffset) this.sendAck();
  }

  private async run(): Promise<void> {
    const { signal } = this.stopController;
    this.isStarted = true;
    while (!signal.aborted && !this.isHalted) {
      const failure = await this.runConnection().catch((error: Error) => error);
      this.input?.close(failure);
      this.input = this.linkWriter = undefined;
      if (signal.aborted) return;
      this.logFailure(failure);
      this.setState('connect');
      this.reportFailoverReply(false);
      await this.platform.timers.sleep(this.reconnectDelayMs);
    }
  }

  private logFailure({ message }: Error): void {
    if (this.state === 'connected') this.downSinceMs = this.platform.clock.readMonotonicMs();
    if (this.state === 'sync') this.reconnectDelayMs = Math.min(2 * this.reconnectDelayMs, MAX_RECONNECT_DELAY_MS);
    if (message === this.lastError) return;
    this.lastError = message;
    const { host, port } = this.target;
    this.context.logger[this.isHalted ? 'error' : 'warn'](`Not replicating from ${host}:${port}: ${message}`);
  }

  /** Runs one connection. Resolves or rejects with the error that ended it. */
  private async runConnection(): Promise<Error> {
    const { context } = this;
    // The incarnation must be durable before the primary relies on it.
    await context.storage.flush();
    this.stopController.signal.throwIfAborted();
    const input = new PrimarySocket(context, this.target);
    this.input = input;
    this.idleSeconds = this.seenActivityCount = 0;
    this.setState('connecting');
    const connected = new Promise<void>((resolve) => input.socket.on('connect', resolve));
    const failure = await Promise.race([connected, input.ended]);
    if (failure !== undefined) return input.ended;
    this.setState('handshake');
    const handshake = await this.performHandshake(input);
    this.handshakeOffset = handshake?.isReplica === false ? handshake.offset : Number.POSITIVE_INFINITY;
    await this.sync(input, handshake);
    this.stopController.signal.throwIfAborted();
    if (!input.socket.destroyed) this.startStreaming(input);
    return input.ended;
  }

  private async performHandshake(input: PrimarySocket): Promise<PrimaryHandshake | undefined> {
    const { config } = this.context;
    const user = config.get(PRIMARYUSER).value;
    const password = config.get(PRIMARYAUTH).value;
    const announcedIp = config.get(REPLICA_ANNOUNCE_IP).value;
    const announcedPort =
      config.get(REPLICA_ANNOUNCE_PORT).value ||
      (config.get(TLS_REPLICATION).value && config.get(TLS_PORT).value) ||
      config.get(PORT).value;
    if (password !== '') {
      const [reply] = await this.sendCommands(input, [['AUTH', ...(user === '' ? [] : [user]), password]]);
      if (reply !== '+OK') throw new Error(`the primary rejected primaryauth: ${reply.slice(1)}`);
    }
    // One option per command, since a server rejects a command that contains any unknown option.
    const [reply] = await this.sendCommands(input, [
      ['REPLCONF', 'slotkeep', formatReplicaId(this.listener.position)],
      ['REPLCONF', 'listening-port', String(announcedPort)],
      ...(announcedIp === '' ? [] : [['REPLCONF', 'ip-address', announcedIp]]),
      ['REPLCONF', 'capa', 'eof', 'capa', 'psync2'],
      ['REPLCONF', 'version', VALKEY_VERSION],
      ['REPLCONF', 'slotkeep-release', VERSION],
    ]);
    const handshake = parsePrimaryHandshake(reply);
    const { nodeId, shardId } = this.target;
    if (nodeId !== undefined && handshake?.nodeId !== nodeId)
      throw new Error(`the node at that address is not ${nodeId}`);
    // The target's offset and terms would be outdated by the time it accepts the sync.
    if (nodeId !== undefined && handshake?.isReplica) throw new Error('the target is still a replica');
    if (shardId !== undefined && isForeignTerm(handshake?.terms.at(-1), shardId))
      throw new Error(`the target has the data of another shard than ${shardId}`);
    if (handshake && handshake.release !== VERSION)
      this.context.logger.debug(`The primary runs Slotkeep ${handshake.release}`);
    return handshake;
  }

  private async sync(input: PrimarySocket, handshake: PrimaryHandshake | undefined): Promise<void> {
    const { listener, context } = this;
    const { history, log } = context.keyspace;
    const rejectionReason = handshake && listener.checkLoad(handshake);
    const request = this.onFailoverReply
      ? ['PSYNC', history.current.id, String(log.head + 1), 'FAILOVER']
      : [
          'PSYNC',
          history.getResumeId(log.head),
          String(log.head + 1),
          ...(rejectionReason === undefined ? [] : ['PARTIAL']),
        ];
    const [reply] = await this.sendCommands(input, [request]);
    this.stopController.signal.throwIfAborted();
    const [kind, id = request[1], offset] = reply.split(' ');
    const isFullSync = kind === '+FULLRESYNC' && /^\d{1,15}$/.test(offset);
    if (!(isFullSync || kind === '+CONTINUE') || !/^[0-9a-f]{40}$/.test(id)) {
      throw new Error(
        (kind === '-NOFULLSYNC' && rejectionReason) || `the primary replied to PSYNC with ${JSON.stringify(reply)}`,
      );
    }
    this.reportFailoverReply(true);
    if (isFullSync) return this.loadFullSync(input, handshake, id, Number(offset));
    if (id !== history.current.id) listener.onHistoryChange();
    history.follow(id, log.head);
    context.logger.info(`Resumed replication from ${this.target.host}:${this.target.port} at offset ${log.head}`);
  }

  private async loadFullSync(
    input: PrimarySocket,
    handshake: PrimaryHandshake | undefined,
    id: string,
    offset: number,
  ) {
    const { listener, context } = this;
    this.syncReadBytes = 0;
    this.syncTotalBytes = undefined;
    this.setState('sync');
    await receiveFullSync(context, input, {
      replicationIds: { ...createReplicationIds(this.platform.random, id), incarnation: listener.position.incarnation },
      offset,
      onProgress: (readBytes, totalBytes) => {
        this.stopController.signal.throwIfAborted();
        this.syncReadBytes = readBytes;
        this.syncTotalBytes = totalBytes;
      },
      commit: async (swap) => {
        if (handshake) await listener.preserveLostWrites(handshake);
        this.stopController.signal.throwIfAborted();
        const rejectionReason = handshake && listener.checkLoad(handshake);
        if (rejectionReason !== undefined) throw new Error(rejectionReason);
        listener.onHistoryChange();
        return listener.runDataSwap(swap);
      },
    });
    context.logger.info(
      `Completed a full sync from ${this.target.host}:${this.target.port}: ${context.keyspace.keyCount} keys`,
    );
  }

  private startStreaming(input: PrimarySocket): void {
    const { context } = this;
    const client = context.transport.registerPrimaryClient(input.socket);
    const options = {
      onFailure(error: StreamError) {
        throw error;
      },
      onAckRequest: () => (this.ackedOffset = -1),
    };
    const applier = new Applier(context, options, context.keyspace.unit.effects.headDbIndex);
    this.linkWriter = new LinkWriter(input.socket, context.stats);
    this.lastError = undefined;
    this.reconnectDelayMs = RECONNECT_DELAY_MS;
    this.checkCaughtUp();
    this.sendAck();
    input.streamTo((bytes) => this.apply(input, applier, client, bytes));
    if (!this.isHalted) this.setState('connected');
  }

  private apply(input: PrimarySocket, applier: Applier, client: Client, bytes: Buffer): boolean {
    const { executor, keyspace, stats } = this.context;
    stats.inputBytes += bytes.length;
    try {
      applier.add(bytes);
      if (executor.isDeferring) {
        executor.runOrDefer(() => {
          if (!input.socket.destroyed && this.apply(input, applier, client, Buffer.alloc(0))) input.socket.resume();
        });
        return false;
      }
      while (applier.step());
    } catch (error) {
      if (!(error instanceof StreamError)) throw error;
      this.halt(input, error);
      return false;
    }
    client.activeAtMs = keyspace.unit.nowMs;
    this.pendingBytes = applier.pendingBytes;
    this.checkCaughtUp();
    this.acknowledge();
    if (bytes.length < YIELD_AFTER_BYTES && !this.isAheadOfDisk) return true;
    this.platform.timers.setImmediate(() => this.resumeReading(input));
    return false;
  }

  private checkCaughtUp(): void {
    if (this.context.keyspace.log.head < this.handshakeOffset) return;
    this.handshakeOffset = Number.POSITIVE_INFINITY;
    this.listener.onCaughtUp();
  }

  private get isAheadOfDisk(): boolean {
    return this.context.keyspace.log.head - this.context.storage.safeOffset > MAX_UNWRITTEN_BYTES;
  }

  private resumeReading(input: PrimarySocket): void {
    if (this.isAheadOfDisk && !input.socket.destroyed)
      this.platform.timers.setTimeout(() => this.resumeReading(input), DISK_POLL_MS);
    else input.socket.resume();
  }

  /** Part of a unit may have run, so the data matches no log offset, and only a full sync can follow. */
  private halt(input: PrimarySocket, { message }: StreamError): void {
    this.isHalted = true;
    this.linkWriter = undefined;
    this.context.keyspace.history.diverge(createRandomId(this.platform.random));
    this.listener.onHistoryChange();
    input.close(
      new Error(`the replication stream cannot be applied: ${message}. Repeat REPLICAOF, or restart, for a full sync.`),
    );
  }

  private sendAck(): void {
    const { linkWriter } = this;
    if (linkWriter === undefined) return;
    const { safeOffset, syncedOffset } = this.context.storage;
    this.ackedOffset = safeOffset;
    this.ackedSyncedOffset = syncedOffset;
    const bytes = this.encodeCommands([['REPLCONF', 'ACK', String(safeOffset), 'FACK', String(syncedOffset)]]);
    const sentBytes = linkWriter.writeNow(bytes);
    // A failure is also reported by the socket's `error` event.
    if (sentBytes < bytes.length) linkWriter.write(Buffer.from(bytes.subarray(sentBytes))).catch(() => {});
  }

  private async sendCommands(input: PrimarySocket, commands: string[][]): Promise<string[]> {
    const byteStringCommands = commands.map((args) => args.map((arg) => Buffer.from(arg).toString('latin1')));
    input.socket.write(Buffer.from(this.encodeCommands(byteStringCommands)));
    const replies: string[] = [];
    while (replies.length < commands.length) replies.push(await input.readLine());
    return replies;
  }

  /** The result is valid until the next call. */
  private encodeCommands(commands: string[][]): Buffer {
    const { writer } = this;
    writer.size = 0;
    for (const args of commands) writer.bulkTexts(args);
    return writer.buf.bytes.subarray(0, writer.size);
  }

  private reportFailoverReply(isAccepted: boolean): void {
    const { onFailoverReply } = this;
    this.onFailoverReply = undefined;
    onFailoverReply?.(isAccepted);
  }

  private setState(state: UpstreamStatus['state']): void {
    this.state = state;
    this.listener.onStateChange();
  }
}
