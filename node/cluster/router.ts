/** Decides whether a command on a slot runs on this node, is postponed, is redirected, or is rejected. */

import { AdmissionResult, type KeyMigration, type SlotRouter } from '../execution/admission.ts';
import type { Call } from '../execution/call.ts';
import type { Client } from '../execution/client.ts';
import type { Command } from '../execution/command.ts';
import { ReplyError } from '../protocol/errors.ts';
import { SLOT_COUNT } from '../protocol/slot.ts';
import { createMovedError, SLOT_NOT_SERVED } from './endpoints.ts';
import { FailoverWaitQueue } from './failover-wait-queue.ts';
import { isDown } from './health.ts';
import type { MigrationContext } from './migration/context.ts';
import { MigrationRouter } from './migration/migration-router.ts';
import type { MigrationNode } from './migration/slot-migrations.ts';
import { getServiceShard, NOT_THE_PRIMARY } from './sentinel.ts';

const DOWN = new ReplyError('CLUSTERDOWN The cluster is down');
const DOWN_FOR_WRITES = new ReplyError('CLUSTERDOWN The cluster is down and only accepts read commands');

export class ClusterRouter implements SlotRouter {
  readonly servedSlots = new Uint8Array(SLOT_COUNT);
  readonly migrationRouter: MigrationRouter;
  private readonly cluster: MigrationNode;
  private readonly failoverWaitQueue: FailoverWaitQueue;
  private readonly replicaReaders = new Set<Client>();
  private readonly forgetReader = (client: Client) => void this.replicaReaders.delete(client);
  /** Undefined from a change until the next command, so that a burst of gossip causes one recomputation. */
  private isDown: boolean | undefined;

  constructor(migrationContext: MigrationContext, cluster: MigrationNode) {
    this.cluster = cluster;
    this.failoverWaitQueue = new FailoverWaitQueue(cluster);
    this.migrationRouter = new MigrationRouter(migrationContext, cluster);
    cluster.events.on('change', () => {
      if (this.isDown !== undefined) this.servedSlots.fill(0);
      this.isDown = undefined;
    });
  }

  /** Implements READONLY and READWRITE. */
  allowReplicaReads(client: Client, isAllowed: boolean): void {
    if (isAllowed) this.replicaReaders.add(client);
    else this.replicaReaders.delete(client);
    client.onReset(this.forgetReader);
  }

  beginMigration(slot: number, dbIndex: number): KeyMigration {
    return this.migrationRouter.beginMigration(slot, dbIndex);
  }

  admit(call: Call, command: Command, slot: number): AdmissionResult {
    const { client, canSuspend } = call;
    const { view, status, settings } = this.cluster;
    this.isDown ??= this.refreshServedSlots();
    const result = !this.isDown && this.isActivePrimary ? this.migrationRouter.admit(call, command, slot) : undefined;
    if (result !== undefined) return result;
    const shard = view.getOwner(slot);
    const owner = shard && view.nodes.get(shard.primary);
    if (shard === undefined || owner === undefined) throw SLOT_NOT_SERVED;

    const isShardChannel = command.flags.has('pubsub');
    const isOwner = owner.id === view.myId;
    // `shard` may be a shard that this node has left, or have a term in which this node is not yet the primary.
    const isServingOwner = isOwner && shard.id === view.myShard.id && status.primary?.term === shard.term;
    // Sentinel clients treat a replica as a standalone one, and cannot follow a redirect.
    const isSentinelService = !client.isRouting && getServiceShard(this.cluster) === view.myShard;
    if (isSentinelService && !isOwner && status.followedPrimaryId) {
      if (command.isWrite) throw NOT_THE_PRIMARY;
      return AdmissionResult.Run;
    }
    const isReplicaRead = isShardChannel || (!isOwner && !command.isWrite && this.replicaReaders.has(client));
    const canRunOnAnyMember = isReplicaRead && shard.id === view.myself.shardId;
    if (!canRunOnAnyMember && canSuspend && this.failoverWaitQueue.postpone(client, shard))
      return AdmissionResult.Postpone;

    if (isSentinelService && !isServingOwner) throw NOT_THE_PRIMARY;
    if (this.isDown) {
      if (!(isShardChannel ? settings.allowShardChannelsWhenDown : settings.allowReadsWhenDown)) throw DOWN;
      if (command.isWrite) throw DOWN_FOR_WRITES;
    }
    if (canRunOnAnyMember) return AdmissionResult.Run;
    if (isServingOwner) return this.migrationRouter.admit(call, command, slot) ?? AdmissionResult.Run;
    if (isOwner) throw new ReplyError(`CLUSTERDOWN This shard is not serving. ${this.cluster.describeProblem()}`);
    throw createMovedError(owner.address, slot, settings.endpointType, client);
  }

  admitAfterWrite(call: Call, command: Command, slot: number): AdmissionResult {
    const { view } = this.cluster;
    this.isDown ??= this.refreshServedSlots();
    const result = this.migrationRouter.admit(call, command, slot);
    if (result !== undefined) return result;
    return view.getOwner(slot)?.id === view.myShard.id ? AdmissionResult.Run : this.admit(call, command, slot);
  }

  private get isActivePrimary(): boolean {
    const { view, status } = this.cluster;
    return status.primary?.term === view.myShard.term && !status.primary.handover;
  }

  /** Fills `servedSlots`. Returns true if the cluster is down. */
  private refreshServedSlots(): boolean {
    const { view, settings } = this.cluster;
    if (isDown(view, settings.requireFullCoverage)) return true;
    if (!this.isActivePrimary) return false;
    for (const { first, last } of view.slotMap.getRanges(view.myShard.id)) this.servedSlots.fill(1, first, last + 1);
    this.migrationRouter.excludeMigratingSlots(this.servedSlots);
    return false;
  }
}
