/** The state of slot migration on one node: the journal, and a coordinator for each term as primary. */
import type { ClusterMigrations, ClusterNode } from '../cluster-node.ts';
import type { MigrationInputs } from '../protocol/migration-driver.ts';
import type { SlotMigration } from '../protocol/topology/records.ts';
import { includesSlot } from '../protocol/topology/slot-ranges.ts';
import { MigrationCoordinator } from './coordinator.ts';
import { MigrationJournal } from './journal.ts';
import { findMigration, isUndecided } from './record-queries.ts';
import type { MigrationStore } from './store.ts';

/** A cluster node with access to its `SlotMigrations`. */
export type MigrationNode = ClusterNode<SlotMigrations>;

/** How a primary treats the commands on a migrating slot. */
export type SlotAccess =
  /** The migration `name` is changing the slot's owner. Until then, neither side serves or redirects its commands. */
  | { readonly state: 'paused'; readonly name: string }
  /** Keys that exist here are served. Others are redirected to the target with ASK. */
  | { readonly state: 'migrating'; readonly migration: SlotMigration }
  /** The slot is served only to clients that sent ASKING. */
  | { readonly state: 'importing'; readonly migration: SlotMigration };

export class SlotMigrations implements ClusterMigrations {
  readonly store: MigrationStore;
  readonly journal = new MigrationJournal();
  /** Set while this node is the confirmed primary. */
  coordinator: MigrationCoordinator | undefined;

  constructor(store: MigrationStore) {
    this.store = store;
  }

  get pauses(): MigrationCoordinator['pauses'] | undefined {
    return this.coordinator?.pauses;
  }

  step(inputs: MigrationInputs, nowMs: number): number {
    const { view, primaryTerm } = inputs;
    this.journal.update(view, nowMs);
    if (this.coordinator?.term !== primaryTerm) {
      this.coordinator?.stop();
      this.coordinator =
        primaryTerm === undefined ? undefined : new MigrationCoordinator(inputs, this.store, this.journal, primaryTerm);
    }
    this.coordinator?.step(view.myShard, nowMs);
    return this.coordinator?.wakeAtMs ?? Number.POSITIVE_INFINITY;
  }

  /** Returns undefined if no migration affects `slot`, so that the slot map alone decides. */
  getSlotAccess(slot: number): SlotAccess | undefined {
    if (!this.coordinator) return undefined;
    const { view, pauses } = this.coordinator;
    for (const [name, { ranges }] of pauses) if (includesSlot(ranges, slot)) return { state: 'paused', name };
    const shard = view.myShard;
    const migration = findMigration(shard, [{ first: slot, last: slot }]);
    const isOwned = view.slotMap.getOwnerId(slot) === shard.id;
    if (migration?.stage === 'handed' || (isOwned && !includesSlot(shard.slots, slot))) {
      return { state: 'paused', name: migration?.name ?? '' };
    }
    if (migration?.kind !== 'keys' || !isUndecided(migration) || isOwned !== (migration.side === 'source')) {
      return undefined;
    }
    return { state: isOwned ? 'migrating' : 'importing', migration };
  }
}
