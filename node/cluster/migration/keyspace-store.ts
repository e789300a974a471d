/** Implements `MigrationStore` on the keyspace. */
import { BackgroundTask, type Job } from '../../keyspace/background.ts';
import type { Database } from '../../keyspace/database.ts';
import { DEL_EVENT } from '../../keyspace/events.ts';
import type { Keyspace } from '../../keyspace/keyspace.ts';
import type { Address } from '../../memory/heap.ts';
import type { NodeRecord, ShardId, SlotMigration, SlotRange } from '../protocol/topology/records.ts';
import { listSlots } from '../protocol/topology/slot-ranges.ts';
import type { MigrationContext } from './context.ts';
import { SlotExport } from './slot-export.ts';
import type { MigrationStore, Transfer } from './store.ts';

const KEYS_PER_STEP = 64;

/** Deletes the keys of `slot` in `db`, one execution unit per step, while `shouldContinue` returns true. */
export function* deleteSlotKeys(keyspace: Keyspace, db: Database, slot: number, shouldContinue: () => boolean): Job {
  let cursor = 0;
  while (db.store.getSlotSize(slot) > 0 && shouldContinue()) {
    const { store } = db;
    const records: Address[] = [];
    cursor = store.scanSlot(slot, cursor, KEYS_PER_STEP, (record) => records.push(record));
    keyspace.executor.runUnit(() => {
      for (const record of records) db.deleteAndPropagate(store.open(record, keyspace.acquireEntry()), DEL_EVENT);
    });
    yield;
  }
}

export class KeyspaceMigrationStore implements MigrationStore {
  /** Called when a transfer or a deletion has made progress. */
  onProgress = (): void => {};
  /** Returns true if a node of the shard is running a long command, or has just run one. */
  isShardBusy = (_shardId: ShardId): boolean => false;
  private readonly context: MigrationContext;
  private readonly slotsToDelete = new Set<number>();
  private readonly deletionTask: BackgroundTask;

  constructor(context: MigrationContext) {
    this.context = context;
    this.deletionTask = new BackgroundTask(context.keyspace.background, () => this.deletePendingSlots());
  }

  get headOffset(): number {
    return this.context.keyspace.log.head;
  }

  get committedOffset(): number {
    return this.context.commitTracker.committedOffset;
  }

  get isBusy(): boolean {
    return this.context.keyspace.executor.isDeferring;
  }

  startTransfer(migration: SlotMigration, target: NodeRecord): Transfer {
    return new SlotExport(
      this.context,
      migration,
      target,
      () => this.onProgress(),
      () => this.isShardBusy(target.shardId),
    );
  }

  isEmpty(ranges: readonly SlotRange[]): boolean {
    const { databases } = this.context.keyspace;
    return databases.every(({ store }) => ranges.every(({ first, last }) => store.findNextUsedSlot(first) > last));
  }

  deleteHiddenKeys(ranges: readonly SlotRange[]): boolean {
    if (this.deletionTask.isRunning) return false;
    const { hiddenSlots, databases } = this.context.keyspace;
    const hasKeys = (slot: number) =>
      hiddenSlots.has(slot) && databases.some(({ store }) => store.getSlotSize(slot) > 0);
    for (const slot of listSlots(ranges).filter(hasKeys)) this.slotsToDelete.add(slot);
    if (this.slotsToDelete.size === 0) return true;
    this.deletionTask.start();
    return false;
  }

  /** Stops early if writes are not allowed. The coordinator then calls `deleteHiddenKeys` again. */
  private *deletePendingSlots(): Job {
    const { keyspace, commitTracker } = this.context;
    const mayWrite = () => keyspace.expiryMode === 'remove' && !commitTracker.isCongested;
    for (const slot of this.slotsToDelete) {
      const shouldContinue = () => mayWrite() && keyspace.hiddenSlots.has(slot);
      for (const db of keyspace.databases) yield* deleteSlotKeys(keyspace, db, slot, shouldContinue);
    }
    this.slotsToDelete.clear();
    if (mayWrite()) this.onProgress();
  }
}
