/** The primary's side of replication: accepts replicas and tracks their acknowledgements. */

import { EventEmitter } from 'node:events';
import type { Client } from '../execution/client.ts';
import { Buf } from '../protocol/bytes.ts';
import { ReplyError } from '../protocol/errors.ts';
import type { ReplicationContext } from './context.ts';
import type { ReplicaId } from './control.ts';
import { ReplicaHandshake } from './handshake.ts';
import { ReplicaLink } from './replica-link.ts';
import { isSameReplica, RequiredReplicas } from './required-replicas.ts';
import { REPL_PING_REPLICA_PERIOD } from './settings.ts';

const PING = Buf.of('*1\r\n$4\r\nPING\r\n');
const GETACK = Buf.of('*3\r\n$8\r\nREPLCONF\r\n$6\r\nGETACK\r\n$1\r\n*\r\n');

export interface SyncRequest {
  /** The replica's replication id and offset. Absent for SYNC. */
  readonly from?: { readonly id: string; readonly offset: number };
  checkFullSync(replica: ReplicaId): string | undefined;
}

export class SyncStats {
  fullCount = 0;
  partialOkCount = 0;
  partialErrorCount = 0;
}

export class Downstream extends EventEmitter<{ change: []; ack: [] }> {
  links: readonly ReplicaLink[] = [];
  readonly requiredReplicas: RequiredReplicas;
  stats = new SyncStats();
  private readonly context: ReplicationContext;
  private readonly handshakes = new WeakMap<Client, ReplicaHandshake>();
  private secondsSincePing = 0;
  private isAckRequested = false;

  constructor(context: ReplicationContext) {
    super();
    this.setMaxListeners(0);
    this.context = context;
    this.requiredReplicas = new RequiredReplicas(context.commitTracker);
  }

  getHandshake(client: Client): ReplicaHandshake {
    const handshake = this.handshakes.get(client) ?? new ReplicaHandshake();
    this.handshakes.set(client, handshake);
    return handshake;
  }

  /** Turns `client` into a replica, which receives the replication stream and no replies, or throws a ReplyError. */
  addReplica(client: Client, { from, checkFullSync }: SyncRequest): void {
    const { history, log } = this.context.keyspace;
    const link = new ReplicaLink(this.context, client, this.getHandshake(client));
    const canResume =
      from && history.canContinueFrom(from.id, from.offset) && from.offset >= log.tail && from.offset <= log.head;
    const rejectionReason = canResume ? undefined : checkFullSync(link);
    if (rejectionReason !== undefined) throw new ReplyError(`NOFULLSYNC ${rejectionReason}`);

    for (const existingLink of this.links) {
      if (link.incarnation !== '' && isSameReplica(link, existingLink))
        existingLink.disconnect('the same replica has opened a new connection');
    }
    client.outputClass = 'replica';
    client.skippedReplyCount = Number.POSITIVE_INFINITY;
    client.onReset(() => this.remove(link));
    this.links = [...this.links, link];
    const release = link.handshake.release ? ` (Slotkeep ${link.handshake.release})` : '';
    this.context.logger.info(
      `The replica at ${link.name}${release} ${canResume ? `resumes at ${from.offset}` : 'needs a full sync'}`,
    );
    if (canResume) {
      this.stats.partialOkCount++;
      link.resumeAt(from.offset);
    } else {
      this.stats.fullCount++;
      if (from !== undefined && from.id !== '?' && from.offset > 0) this.stats.partialErrorCount++;
      link.sendFullSync(from !== undefined, () => this.emit('change')).catch(link.fail);
    }
    this.emit('change');
  }

  acknowledge(client: Client, offset: number, syncedOffset: number): void {
    const link = this.links.find((other) => other.client === client);
    if (link === undefined) return;
    const hasChanged = link.acknowledge(offset, syncedOffset);
    this.requiredReplicas.recordAck(link);
    if (hasChanged) this.emit('change');
    this.emit('ack');
  }

  /** Sends REPLCONF GETACK. Slotkeep acknowledges immediately, but other servers do so once a second unless asked. */
  requestAcks(): void {
    if (this.isAckRequested || this.links.every(({ handshake }) => handshake.replicaId !== undefined)) return;
    this.isAckRequested = true;
    this.context.platform.timers.setImmediate(() => {
      this.isAckRequested = false;
      this.appendToLog(GETACK);
    });
  }

  disconnectAll(): void {
    for (const { client } of this.links) client.connection?.destroy();
  }

  onTick(): void {
    for (const link of this.links) void link.ackPendingSinceMs;
  }

  onSecond(): void {
    for (const link of this.links) link.onSecond();
    if (this.links.length === 0 || ++this.secondsSincePing < this.context.config.get(REPL_PING_REPLICA_PERIOD).value)
      return;
    this.secondsSincePing = 0;
    this.appendToLog(PING);
  }

  private appendToLog(command: Buf): void {
    const { expiryMode, log } = this.context.keyspace;
    // A replica or a paused primary, which may not expire keys, may not append anything else to the log either.
    if (expiryMode === 'remove') log.append(command, 0, command.size, 0);
  }

  private remove(link: ReplicaLink): void {
    link.onClosed();
    // After RESET the connection is still open, in the middle of the replication stream.
    link.client.connection?.destroy();
    this.links = this.links.filter((other) => other !== link);
    this.emit('change');
  }
}
