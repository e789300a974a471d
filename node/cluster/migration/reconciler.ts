/** Applies the migrations in the shard's record to hidden slots, WATCH, blocked clients and flush commands. */

import { AdmissionResult, type Guard, GuardRank } from '../../execution/admission.ts';
import type { Call } from '../../execution/call.ts';
import type { Command } from '../../execution/command.ts';
import type { Waiter } from '../../execution/waiter.ts';
import { ReplyError } from '../../protocol/errors.ts';
import { createMovedError, SLOT_NOT_SERVED } from '../endpoints.ts';
import type { ShardRecord, SlotMigration } from '../protocol/topology/records.ts';
import { claimsAll, includesSlot } from '../protocol/topology/slot-ranges.ts';
import { TimedWaitQueue } from '../timed-wait-queue.ts';
import type { MigrationContext } from './context.ts';
import { MIGRATION_WAIT_TIMEOUT_MS } from './migration-router.ts';
import { closeMigrationConnections } from './orphan-keys.ts';
import { findMigrationByName, isUndecided, listHiddenSlots } from './record-queries.ts';
import type { MigrationNode } from './slot-migrations.ts';

const FLUSH_DURING_MIGRATION = new ReplyError(
  'TRYAGAIN Slots are being migrated, and the migration could not be aborted',
);

/** A flush would make the source's and the target's copies differ, while either may become the only one. */
function conflictsWithFlush(migration: SlotMigration): boolean {
  return migration.kind === 'atomic' && (isUndecided(migration) || migration.stage === 'handed');
}

/** As a guard, it makes FLUSHALL and FLUSHDB abort the migrations first, and wait until that is decided. */
export class MigrationReconciler implements Guard {
  readonly rank = GuardRank.Migration;
  private readonly context: MigrationContext;
  private readonly cluster: MigrationNode;
  private readonly waitQueue: TimedWaitQueue;
  private shard: ShardRecord | undefined;

  constructor(context: MigrationContext, cluster: MigrationNode) {
    this.context = context;
    this.waitQueue = new TimedWaitQueue(context.keyspace.platform);
    this.cluster = cluster;
    this.applyShardRecord();
    cluster.events.on('change', () => this.applyShardRecord());
  }

  check({ client }: Call, { name }: Command): AdmissionResult {
    const { migrations, view } = this.cluster;
    if ((name !== 'flushall' && name !== 'flushdb') || !migrations.coordinator) return AdmissionResult.Run;
    const conflictingMigrations = view.myShard.moves.filter(conflictsWithFlush);
    for (const migration of conflictingMigrations)
      migrations.journal.requestAbort(migration.name, 'failed', 'The data was flushed');
    this.cluster.queueStep();
    if (
      conflictingMigrations.every((migration) =>
        this.waitQueue.isWithinTimeout(migration.name, MIGRATION_WAIT_TIMEOUT_MS),
      )
    )
      return this.waitQueue.add(client);
    throw FLUSH_DURING_MIGRATION;
  }

  private applyShardRecord(): void {
    const { keyspace, executor, blocking, watches } = this.context;
    const shard = this.cluster.view.myShard;
    if (shard === this.shard) return;
    for (const { name, kind, side, ranges } of this.shard?.moves ?? []) {
      // A delayed RESTORE must not run during a later import of the slot.
      const isCancelled =
        kind === 'keys' && side === 'target' && !findMigrationByName(shard, name) && !claimsAll(shard, ranges);
      if (isCancelled) closeMigrationConnections(this.context, ranges[0].first);
    }
    this.shard = shard;
    keyspace.hiddenSlots.replace(listHiddenSlots(shard));
    if (shard.moves.some(conflictsWithFlush)) executor.addGuard(this);
    else executor.removeGuard(this);
    this.waitQueue.clearTimeouts((name) => !findMigrationByName(shard, name));
    this.waitQueue.resumeAll();
    watches.markSlotsDirty(
      (slot) => !includesSlot(shard.slots, slot) || this.cluster.migrations.getSlotAccess(slot)?.state === 'migrating',
    );
    // Deferred, because a change can come in the middle of a command.
    queueMicrotask(() =>
      keyspace.executor.runOrDefer(() => blocking.failWaiters((waiter) => this.createRedirect(waiter))),
    );
  }

  private createRedirect({ slot, client }: Waiter): ReplyError | undefined {
    const { view, migrations, settings } = this.cluster;
    const ownerId = view.slotMap.getOwnerId(slot);
    if (ownerId === view.myShard.id || migrations.getSlotAccess(slot)?.state === 'importing') return undefined;
    const owner = ownerId === undefined ? undefined : view.getPrimary(ownerId);
    return owner ? createMovedError(owner.address, slot, settings.endpointType, client) : SLOT_NOT_SERVED;
  }
}
