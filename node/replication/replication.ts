/** A node's replication role, and the transitions between primary and replica. */

import assert from 'node:assert';
import { EventEmitter } from 'node:events';
import { type Client, YIELDED } from '../execution/client.ts';
import type { Waiter } from '../execution/waiter.ts';
import { LocalExpirer } from '../keyspace/local-expirer.ts';
import { haveSameRoot } from '../log/history.ts';
import { findLostWrites, formatTerms, TERM_MARKER_PREFIX, type TermStart } from '../log/terms.ts';
import { APPENDONLY, SAVE } from '../persistence/settings.ts';
import { ReplyError } from '../protocol/errors.ts';
import { RespWriter } from '../protocol/resp-writer.ts';
import { AckWaitQueue } from './ack-wait-queue.ts';
import type { ReplicationContext } from './context.ts';
import type {
  FullSyncPolicy,
  PrimaryAddress,
  ReplicaId,
  ReplicationControl,
  ReplicationEvents,
  ReplicationPosition,
  WritePause,
  WriteState,
} from './control.ts';
import { Downstream, type SyncRequest } from './downstream.ts';
import type { PrimaryHandshake } from './handshake.ts';
import type { ReplicaLink } from './replica-link.ts';
import { RoleGuard } from './role-guard.ts';
import { MIN_REPLICAS_MAX_LAG } from './settings.ts';
import { Upstream, type UpstreamListener } from './upstream.ts';

const DEMOTED = new ReplyError(
  'UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)',
);
const NO_PRIMARY_LINK = new ReplyError("NOMASTERLINK Can't SYNC while not connected with my master");
const PRIMARY_LOST_DATA =
  "the primary's replication id is unrelated to this node's, so it may have restarted without its files. " +
  'This node keeps its data. Repeat REPLICAOF to replace it, or send REPLICAOF NO ONE to serve it.';

export class Replication implements ReplicationControl, UpstreamListener {
  readonly events = new EventEmitter<ReplicationEvents>();
  readonly context: ReplicationContext;
  readonly downstream: Downstream;
  readonly ackWaits: AckWaitQueue;
  upstream: Upstream | undefined = undefined;
  isReplica = false;
  hasCaughtUp = false;
  private readonly guard: RoleGuard;
  private readonly localExpirer: LocalExpirer;
  private nodeId = '';
  private policy: FullSyncPolicy | undefined = undefined;
  /** True while the data is loaded or replaced. A role change completes only afterwards. */
  private isLoading = true;
  private isPromotionPending = false;
  private pendingTerm: Omit<TermStart, 'offset'> | undefined = undefined;
  private writeState: WriteState = 'open';
  /** An ack source that stops the commit offset while too few replicas are in sync. */
  private readonly commitBarrier = { safeOffset: 0 };
  /** True if an operator has chosen the primary and no sync with it has completed since. */
  private isOperatorChoice = false;
  /** True if memory may hold unlogged writes: those of a writable replica's clients, or part of a failed unit. */
  private hasUnloggedWrites = false;

  constructor(context: ReplicationContext) {
    this.context = context;
    this.ackWaits = new AckWaitQueue(context.platform.clock);
    this.localExpirer = new LocalExpirer(context.keyspace, () => this.isReplica && !context.pauses.strictest);
    this.guard = new RoleGuard(context, () => {
      this.hasUnloggedWrites = true;
      this.localExpirer.start();
    });
    this.downstream = new Downstream(context);
    this.downstream.on('ack', () => this.ackWaits.checkProgress());
    this.downstream.on('change', () => {
      this.applySettings();
      this.events.emit('replicas');
    });
    context.storage.events.on('moved', () => {
      this.hasUnloggedWrites = false;
      this.markUncommittedTail();
    });
    context.storage.events.on('synced', () => {
      this.upstream?.acknowledge();
      this.ackWaits.checkProgress();
    });
  }

  get position(): ReplicationPosition {
    const { keyspace, libraries } = this.context;
    const { id, incarnation } = keyspace.history.current;
    const isEmpty = keyspace.keyCount === 0 && libraries.size === 0;
    return { nodeId: this.nodeId, incarnation, historyId: id, offset: keyspace.log.head, isEmpty };
  }

  get replicas(): readonly ReplicaLink[] {
    return this.downstream.links;
  }

  /** The number of replicas that count for `min-replicas-to-write`. */
  get goodReplicaCount(): number {
    const maxLagSeconds = this.context.config.get(MIN_REPLICAS_MAX_LAG).value;
    return this.replicas.filter(({ state, idleSeconds }) => state !== 'syncing' && idleSeconds <= maxLagSeconds).length;
  }

  get isReady(): boolean {
    return !this.isLoading;
  }

  /** Called once the node's files have been loaded. */
  start(): void {
    // Replicas may request a partial resync, so every write must be logged.
    if (this.context.keyspace.log.head > 0) this.context.keyspace.log.keepBacklog();
    this.isPromotionPending ||= !this.isReplica && !this.context.keyspace.history.current.isOwn;
    this.isLoading = false;
    this.applyRole();
  }

  attachCluster(nodeId: string, policy: FullSyncPolicy): void {
    this.nodeId = nodeId;
    this.policy = policy;
  }

  follow(target: PrimaryAddress | undefined, getError?: (waiter: Waiter) => ReplyError | undefined): void {
    if (this.isReplica && !this.isPromotionPending && isSameTarget(target, this.upstream?.target)) return;
    const isOtherNode = target?.nodeId === undefined || target.nodeId !== this.upstream?.target.nodeId;
    if (this.isReady && isOtherNode) this.isOperatorChoice = true;
    this.replaceUpstream(target);
    if (this.isReplica) return this.applyRole();
    this.isReplica = true;
    const safeOffset = Math.min(this.downstream.requiredReplicas.safeOffset, this.barrierOffset);
    for (const { connection, suspension } of this.context.clients) {
      // The writes of a yielded script will reach no other node, so they must never be acknowledged.
      if (suspension === YIELDED) connection?.destroy();
      if (connection !== undefined && (connection.awaitedOffset > safeOffset || connection.awaitsLease))
        connection.destroy();
    }
    this.events.emit('demoting', safeOffset);
    this.downstream.disconnectAll();
    this.setRequiredReplicas([]);
    this.context.blocking.failWaiters((waiter) => getError?.(waiter) ?? DEMOTED);
    this.ackWaits.failAll(DEMOTED);
    this.applyRole();
  }

  /** REPLICAOF: like `follow`, but the same target again restarts a failed link. Returns false if nothing changed. */
  setPrimary(target: PrimaryAddress): boolean {
    const { upstream } = this;
    if (isSameTarget(target, upstream?.target) && upstream?.lastError === undefined) return false;
    if (upstream !== undefined) this.replaceUpstream(undefined);
    this.follow(target);
    this.isOperatorChoice = true;
    return true;
  }

  promote(term?: Omit<TermStart, 'offset'>): void {
    if (!this.isReplica || this.isPromotionPending) return;
    this.pendingTerm = term;
    this.replaceUpstream(undefined);
    this.isPromotionPending = true;
    this.applyRole();
  }

  setRequiredReplicas(replicaIds: readonly ReplicaId[]): void {
    if (replicaIds.length > 0) this.context.keyspace.log.keepBacklog();
    this.downstream.requiredReplicas.set(replicaIds, this.replicas);
  }

  setWriteState(state: WriteState): void {
    const { commitTracker, keyspace } = this.context;
    if (state === this.writeState) return;
    const { committedOffset, dataEndOffset, head } = keyspace.log;
    // Replies that depend on the entire log, such as DBSIZE's, need not wait for a term marker or a PING.
    if (this.writeState === 'open')
      this.commitBarrier.safeOffset = dataEndOffset > committedOffset ? committedOffset : head;
    this.writeState = state;
    if (state === 'open') commitTracker.removeAckSource(this.commitBarrier);
    else commitTracker.addAckSource(this.commitBarrier);
    this.applySettings();
    this.closeUncommittedClients();
  }

  pauseWrites(): WritePause {
    const { commitTracker, executor, keyspace, pauses } = this.context;
    const pause = pauses.begin('failover_in_progress');
    const drain = async (): Promise<number> => {
      // The execution unit that began the pause may still append to the log.
      const head = await executor.runBetweenUnits(() => keyspace.log.head);
      await commitTracker.waitForCommit(head);
      return head;
    };
    return { drained: drain(), resume: pause.end };
  }

  /** Handles PSYNC and SYNC. */
  acceptSync(client: Client, from: SyncRequest['from'], isPartialOnly: boolean): void {
    if (this.isLoading || (this.isReplica && this.upstream?.state !== 'connected')) throw NO_PRIMARY_LINK;
    this.context.keyspace.log.keepBacklog();
    // A backup tool never joins the shard, so it may read from a connected replica.
    const policy = this.isReplica && this.downstream.getHandshake(client).isRdbOnly ? undefined : this.policy;
    this.downstream.addReplica(client, {
      from,
      checkFullSync: (replica) =>
        isPartialOnly
          ? 'the replica asked for a partial resync only, which is not possible'
          : policy?.checkServe(replica),
    });
  }

  onTick(): void {
    this.downstream.onTick();
    this.ackWaits.checkProgress();
  }

  onSecond(): void {
    this.upstream?.onSecond();
    this.downstream.onSecond();
    this.localExpirer.sweep();
    this.closeUncommittedClients();
    const { log } = this.context.keyspace;
    // Shrinks a ring that one large entry has grown, even if no further write arrives.
    if (log.keepsBacklog || log.sizeBytes > 0) log.ensureCapacity(0);
    this.applySettings();
  }

  /** Applies the current role and settings to the role guard and the keyspace. */
  applySettings(): void {
    const { isReplica, upstream, goodReplicaCount } = this;
    const { keyspace } = this.context;
    const hasTooFewInSync = this.writeState === 'refused';
    if (isReplica || hasTooFewInSync) keyspace.expiryInhibitors.add(this);
    else keyspace.expiryInhibitors.delete(this);
    // An open execution unit is logged entirely or not at all.
    if (!this.context.executor.isDeferring) keyspace.log.setMirror(isReplica);
    const primaryAddress = upstream && `${upstream.target.host}:${upstream.target.port}`;
    this.guard.update({
      isReplica,
      isLinkUp: upstream?.state === 'connected',
      primaryAddress,
      goodReplicaCount,
      hasTooFewInSync,
    });
  }

  checkLoad(primary: PrimaryHandshake): string | undefined {
    if (this.policy !== undefined) return this.policy.checkLoad(primary);
    const { history, log } = this.context.keyspace;
    const historyId = history.getResumeId(log.head);
    // A primary that is itself a replica has already applied this check to its own primary.
    const isTrusted = this.isOperatorChoice || primary.isReplica || haveSameRoot(primary.historyId, historyId);
    const { config } = this.context;
    const isDurable = config.get(APPENDONLY).value || config.get(SAVE).value.length > 0;
    return isTrusted || this.position.isEmpty || !isDurable ? undefined : PRIMARY_LOST_DATA;
  }

  async preserveLostWrites({ nodeId, terms }: PrimaryHandshake): Promise<void> {
    const { history, log } = this.context.keyspace;
    const extent = { terms: history.current.terms, offset: log.head, committedOffset: log.committedOffset };
    const lostWrites = findLostWrites(extent, terms);
    if (lostWrites === undefined) return;
    const reason = `This copy holds writes from log offset ${lostWrites.startOffset} to ${lostWrites.endOffset} that may have been acknowledged, and that its primary ${nodeId} lacks.`;
    await this.context.storage.quarantine(reason, !lostWrites.isAccepted);
  }

  onCaughtUp(): void {
    this.hasCaughtUp = true;
  }

  async runDataSwap(swap: () => Promise<void>): Promise<void> {
    assert(this.isReplica, "only a replica's data is replaced by a full sync");
    this.isLoading = true;
    try {
      await swap();
    } finally {
      this.isLoading = false;
      this.applyRole();
    }
  }

  onHistoryChange(): void {
    this.downstream.disconnectAll();
  }

  onStateChange(): void {
    if (this.upstream?.state === 'connected') this.isOperatorChoice = false;
    this.applySettings();
    this.events.emit('upstream');
  }

  private get barrierOffset(): number {
    return this.writeState === 'open' ? Number.POSITIVE_INFINITY : this.commitBarrier.safeOffset;
  }

  /** Closes the connections whose replies depend on writes that may never be committed. */
  private closeUncommittedClients(): void {
    if (this.writeState !== 'refused') return;
    for (const { connection, suspension, outputClass } of this.context.clients) {
      if (suspension !== YIELDED && outputClass !== 'replica' && (connection?.awaitedOffset ?? 0) > this.barrierOffset)
        connection?.destroy();
    }
  }

  /** After a load or a full sync, which record no offset per key: reads of any key wait until the log is committed. */
  private markUncommittedTail(): void {
    const { log, lastWriteOffsets } = this.context.keyspace;
    if (log.committedOffset >= log.dataEndOffset) return;
    lastWriteOffsets.recordWriteToAll();
    lastWriteOffsets.finish(log.head);
  }

  private logTermStart(term: Omit<TermStart, 'offset'>): void {
    const { history, log } = this.context.keyspace;
    const start = { ...term, offset: log.head };
    history.recordTerm(start);
    if (!log.isActive) return;
    const writer = new RespWriter();
    writer.bulkTexts(['PING', TERM_MARKER_PREFIX + formatTerms([start])]);
    log.append(writer.buf, 0, writer.size, 0);
  }

  private replaceUpstream(target: PrimaryAddress | undefined): void {
    this.hasUnloggedWrites ||= this.upstream?.isHalted === true;
    this.upstream?.stop();
    this.upstream = target && new Upstream(this.context, this, target);
    this.isPromotionPending = false;
  }

  private applyRole(): void {
    const { executor } = this.context;
    if (executor.isDeferring) {
      executor.runOrDefer(() => this.applyRole());
      return this.onStateChange();
    }
    if (this.isReady && this.isPromotionPending) this.becomePrimary();
    if (this.isReady && this.upstream !== undefined) {
      this.context.keyspace.log.keepBacklog();
      this.upstream.start();
    }
    this.onStateChange();
  }

  private becomePrimary(): void {
    // A node that restarts as a primary from a replica's files is promoted without having been a replica.
    assert(
      (this.isReplica || this.isPromotionPending) && this.upstream === undefined,
      'a replica is promoted after its link has stopped',
    );
    const { history, log, unit } = this.context.keyspace;
    this.isReplica = this.isPromotionPending = false;
    this.localExpirer.stop();
    if (!this.context.keyspace.lastWriteOffsets.isEnabled) this.markUncommittedTail();
    if (this.hasUnloggedWrites) this.persistUnloggedWrites();
    // A restart has already branched. A second branch would discard the id that the replicas know.
    else if (history.getResumeId(log.head) === history.current.id) history.branch(log.head);
    unit.effects.resetSelectedDatabase();
    this.applySettings();
    if (this.pendingTerm) this.logTermStart(this.pendingTerm);
    this.pendingTerm = undefined;
    // The replicas reconnect immediately, and learn the new id from the partial resync.
    this.downstream.disconnectAll();
    this.context.logger.info(`Promoted to primary at log offset ${log.head}`);
  }

  /**
   * Later writes depend on the unlogged ones, so replicas need a full sync, and the AOF a new base before any write.
   */
  private persistUnloggedWrites(): void {
    const { keyspace, pauses, storage } = this.context;
    this.hasUnloggedWrites = false;
    keyspace.history.diverge();
    if (storage.isLogging) void storage.rewrite().then(pauses.begin('failover_in_progress').end);
  }
}

function isSameTarget(a: PrimaryAddress | undefined, b: PrimaryAddress | undefined): boolean {
  return a?.host === b?.host && a?.port === b?.port && a?.nodeId === b?.nodeId && a?.shardId === b?.shardId;
}
