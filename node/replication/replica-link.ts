/** A primary's link to one replica: the sync, the replication stream, and the replica's acknowledged offset. */

import assert from 'node:assert';
import type { Client } from '../execution/client.ts';
import { CLIENT_OUTPUT_BUFFER_LIMIT } from '../execution/shared-settings.ts';
import { buildReplicationFields, getPosition } from '../persistence/position.ts';
import { findUnloadableKey } from '../persistence/rdb/portability.ts';
import { SLOT_COUNT } from '../protocol/slot.ts';
import type { ReplicationContext } from './context.ts';
import type { ReplicaStatus } from './control.ts';
import type { ReplicaHandshake } from './handshake.ts';
import { LinkWriter } from './link-writer.ts';
import { LogSender } from './log-sender.ts';
import { sendWithEofMark, sendWithSize } from './send-full-sync.ts';
import { REPL_DISKLESS_SYNC, REPL_TIMEOUT } from './settings.ts';

/** The lag must grow for this many consecutive seconds, since one large write also makes it jump. */
const LAG_GROWTH_SECONDS = 3;

export class ReplicaLink implements ReplicaStatus {
  readonly client: Client;
  readonly handshake: ReplicaHandshake;
  readonly nodeId: string;
  readonly incarnation: string;
  readonly ip: string;
  state: ReplicaStatus['state'] = 'syncing';
  ackedOffset = 0;
  /** The offset that the replica has fsynced to its AOF; -1 without an AOF. */
  syncedOffset = -1;
  /** Seconds since the replica last acknowledged or received part of the snapshot. */
  idleSeconds = 0;
  private readonly context: ReplicationContext;
  private readonly linkWriter: LinkWriter;
  private readonly closeController = new AbortController();
  private sender: LogSender | undefined = undefined;
  /** True until the first byte of the snapshot is sent. */
  private isPreparing = false;
  private isSnapshotSent = false;
  /** False for SYNC, which predates acknowledgements. */
  private sendsAcks = true;
  private caughtUpOffset = 0;
  private firstPendingAtMs: number | undefined = undefined;
  private minLagBytes = Number.POSITIVE_INFINITY;
  private lastLagBytes = 0;
  private lagGrowthSeconds = 0;

  constructor(context: ReplicationContext, client: Client, handshake: ReplicaHandshake) {
    this.context = context;
    this.client = client;
    this.handshake = handshake;
    this.nodeId = handshake.replicaId?.nodeId ?? '';
    this.incarnation = handshake.replicaId?.incarnation ?? '';
    this.linkWriter = new LinkWriter(context.transport.getSocket(client), context.stats);
    this.ip = handshake.ip ?? this.linkWriter.ip;
  }

  get name(): string {
    return `${this.ip}:${this.handshake.port}`;
  }

  /** The first read after a write starts the timer. Every tick reads it. */
  get ackPendingSinceMs(): number | undefined {
    if (this.ackedOffset < this.context.keyspace.log.head)
      this.firstPendingAtMs ??= this.context.platform.clock.readMonotonicMs();
    return this.firstPendingAtMs;
  }

  get spilledBytes(): number {
    return this.sender?.spilledBytes ?? 0;
  }

  resumeAt(offset: number): void {
    const { id } = this.context.keyspace.history.current;
    this.linkWriter
      .write(this.handshake.capabilities.has('psync2') ? `+CONTINUE ${id}\r\n` : '+CONTINUE\r\n')
      .catch(this.fail);
    this.startSender(offset).open();
    this.startCatchingUp();
  }

  /** `onSent` is called only for SYNC, whose replica counts as synced once the snapshot has been sent. */
  async sendFullSync(isPsync: boolean, onSent: () => void): Promise<void> {
    const { context, handshake } = this;
    this.sendsAcks = isPsync;
    this.isPreparing = true;
    const unloadableKey = handshake.mayRejectValues
      ? await findUnloadableKey(context.keyspace, (feature) => feature.isSupportedBy(handshake.valkeyVersion))
      : undefined;
    if (unloadableKey !== undefined) {
      const { key, dbIndex, requiredFeature } = unloadableKey;
      const name = JSON.stringify(Buffer.from(key.slice(0, 128), 'latin1').toString());
      const cause = `key ${name} in database ${dbIndex} needs ${requiredFeature}, which the replica does not support`;
      await this.linkWriter.write(`-ERR ${cause}\r\n`);
      throw new Error(cause);
    }
    const usesEofMark = context.config.get(REPL_DISKLESS_SYNC).value && handshake.capabilities.has('eof') && isPsync;
    const write = (bytes: Buffer | string): Promise<void> => {
      this.isPreparing = false;
      this.idleSeconds = 0;
      return this.linkWriter.write(bytes);
    };
    const filter = handshake.rdbFilter && { ...handshake.rdbFilter, slots: new Uint8Array(SLOT_COUNT) };
    const options = { ...filter, signal: this.closeController.signal, begin: () => this.beginFullSync(isPsync) };
    await (usesEofMark ? sendWithEofMark : sendWithSize)(context, write, options);
    if (handshake.isRdbOnly) return this.client.connection?.end();
    this.isSnapshotSent = true;
    // The replica looks for the EOF mark in the last bytes read, so nothing may follow until it acknowledges.
    if (!usesEofMark || this.state !== 'syncing') this.sender?.open();
    if (isPsync) return;
    this.startCatchingUp();
    onSent();
  }

  /** Returns true if `state` has changed. */
  acknowledge(offset: number, syncedOffset: number): boolean {
    const { sender, state } = this;
    if (sender === undefined || this.isPreparing) return false;
    const ackedOffset = Math.min(offset, sender.sentOffset);
    this.idleSeconds = 0;
    this.syncedOffset = Math.min(syncedOffset, ackedOffset);
    if (ackedOffset > this.ackedOffset) {
      this.ackedOffset = ackedOffset;
      this.firstPendingAtMs = undefined;
    }
    if (state === 'online') return false;
    if (this.isSnapshotSent) sender.open();
    this.startCatchingUp();
    if (this.ackedOffset >= this.caughtUpOffset) this.state = 'online';
    return this.state !== state;
  }

  onSecond(): void {
    if (this.isPreparing) return void this.linkWriter.write('\n').catch(this.fail);
    // A loading replica sends empty lines as keepalives.
    const isRecentlyActive = this.context.keyspace.unit.nowMs - this.client.activeAtMs < 1000;
    this.idleSeconds = isRecentlyActive && this.state === 'syncing' ? 0 : this.idleSeconds + 1;
    if (
      (this.sendsAcks || this.state === 'syncing') &&
      this.idleSeconds > this.context.config.get(REPL_TIMEOUT).value
    ) {
      this.disconnect(`no data for ${this.idleSeconds} seconds (repl-timeout)`);
    } else if (this.isLagGrowing()) {
      this.context.stats.outputLimitDrops++;
      this.disconnect('its lag keeps growing, by more than client-output-buffer-limit allows a replica');
    }
  }

  disconnect(cause: string): void {
    if (this.client.isClosed) return;
    this.context.logger.warn(`Dropped the replica at ${this.name}: ${cause}`);
    this.client.connection?.destroy();
  }

  /** Called when the connection has closed. */
  onClosed(): void {
    this.closeController.abort();
    this.sender?.stop();
  }

  readonly fail = (error: Error): void => this.disconnect(error.message);

  private beginFullSync(isPsync: boolean) {
    const { unit, history, log } = this.context.keyspace;
    const { id } = history.current;
    unit.effects.resetSelectedDatabase();
    if (!this.handshake.isRdbOnly) this.startSender(log.head);
    if (isPsync) this.linkWriter.write(`+FULLRESYNC ${id} ${log.head}\r\n`).catch(this.fail);
    return buildReplicationFields(getPosition(this.context.keyspace));
  }

  private startSender(offset: number): LogSender {
    assert(this.sender === undefined, 'a link sends one replication stream');
    const { log, platform } = this.context.keyspace;
    this.sender = new LogSender(platform, log, offset, this.linkWriter, this.fail);
    return this.sender;
  }

  private startCatchingUp(): void {
    if (this.state !== 'syncing') return;
    this.state = 'catching-up';
    this.caughtUpOffset = this.context.keyspace.log.head;
  }

  /** The limit counts from the minimum lag so far, so that a backlog from the full sync does not drop the replica. */
  private isLagGrowing(): boolean {
    if (this.state === 'syncing' || this.sender === undefined) return false;
    const maxLagGrowthBytes = this.context.config.get(CLIENT_OUTPUT_BUFFER_LIMIT).value.replica.hardBytes;
    const lagBytes = this.context.keyspace.log.head - this.sender.sentOffset;
    this.minLagBytes = Math.min(this.minLagBytes, lagBytes);
    this.lagGrowthSeconds = lagBytes > this.lastLagBytes ? this.lagGrowthSeconds + 1 : 0;
    this.lastLagBytes = lagBytes;
    return (
      maxLagGrowthBytes > 0 &&
      lagBytes > this.minLagBytes + maxLagGrowthBytes &&
      this.lagGrowthSeconds >= LAG_GROWTH_SECONDS
    );
  }
}
