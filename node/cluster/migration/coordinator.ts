/**
 * Drives the migrations of a primary's shard for one term. See record-changes.ts for the stages.
 *
 * The two primaries exchange no messages here: each reads the other's decided records, which arrive by gossip. Only
 * the keys use a separate connection. An atomic migration that has not been handed over is aborted when the term of
 * either shard ends. After the handover, any primary can finish it from the records alone.
 */

import assert from 'node:assert';
import type { MigrationInputs } from '../protocol/migration-driver.ts';
import type { Proposal, ShardChange } from '../protocol/shard-changes.ts';
import { TICK_MS } from '../protocol/timing.ts';
import {
  isHandedOver,
  type ShardId,
  type ShardRecord,
  type SlotMigration,
  type SlotRange,
} from '../protocol/topology/records.ts';
import { claimsAll, hasOverlap } from '../protocol/topology/slot-ranges.ts';
import type { ReadonlyClusterView } from '../protocol/topology/view.ts';
import type { MigrationJournal } from './journal.ts';
import {
  adoptSlots,
  endMigration,
  handOverSlots,
  isRecordCurrent,
  openMigration,
  reclaimSlots,
  startClearing,
} from './record-changes.ts';
import { findKeyImport, findMigration, findMigrationByName, isUndecided } from './record-queries.ts';
import type { MigrationStore, Transfer } from './store.ts';

const ACCEPT_TIMEOUT_MS = 10_000;
/** The maximum time that slots stay paused while their last writes are committed. */
const PAUSE_TIMEOUT_MS = 2000;
/** A commit triggers no step, so a migration that waits for one polls at this interval. */
const COMMIT_POLL_MS = 2;

/** Slots whose commands are postponed during an ownership change. */
export interface SlotPause {
  readonly ranges: readonly SlotRange[];
  readonly atMs: number;
  /** The log offset when the pause began. Every write to the slots precedes it. */
  readonly offset: number;
  /** Once this is proposed, the pause lasts until the proposal is settled. */
  handover: Proposal | undefined;
}

export class MigrationCoordinator {
  readonly term: string;
  readonly view: ReadonlyClusterView;
  /** Keyed by migration name. The map is replaced when it changes. */
  pauses: ReadonlyMap<string, SlotPause> = new Map();
  readonly transfers = new Map<string, Transfer>();
  /** The names of key-by-key migrations out of this shard that end once the target has closed its side. */
  readonly closeRequests = new Set<string>();
  wakeAtMs = Number.POSITIVE_INFINITY;

  private readonly proposeChange: MigrationInputs['propose'];
  private readonly store: MigrationStore;
  private readonly journal: MigrationJournal;
  private readonly proposals = new Map<string, Proposal>();
  /** Each name is accepted once, or an old record of the source could restart a migration that has ended. */
  private readonly acceptedNames = new Set<string>();
  private readonly clearedAtOffsets = new Map<string, number>();
  private activeNames = new Set<string>();
  private nowMs = 0;

  constructor({ view, propose }: MigrationInputs, store: MigrationStore, journal: MigrationJournal, term: string) {
    this.view = view;
    this.proposeChange = propose;
    this.store = store;
    this.journal = journal;
    this.term = term;
  }

  /** Call this when the term ends. */
  stop(): void {
    for (const transfer of this.transfers.values()) transfer.abort();
  }

  step(shard: ShardRecord, nowMs: number): void {
    const { view } = this;
    this.nowMs = nowMs;
    this.wakeAtMs = Number.POSITIVE_INFINITY;
    if (view.migratingShards.size + this.pauses.size + this.transfers.size + this.proposals.size === 0) return;

    this.activeNames = new Set();
    for (const [name, { isSettled }] of this.proposals) if (isSettled) this.proposals.delete(name);
    for (const migration of shard.moves) {
      const peer = view.shards.get(migration.peer);
      if (!peer || this.proposals.has(migration.name)) continue;
      if (migration.stage === 'clearing') this.stepClearing(migration);
      else if (migration.side === 'target') this.stepImport(migration, shard, peer);
      else if (migration.stage === 'handed') this.stepHandedOver(migration, peer);
      else if (migration.kind === 'atomic') this.stepExport(migration, shard, peer);
      else if (!claimsAll(shard, migration.ranges)) this.propose(migration, endMigration(migration));
      else if (!findKeyImport(peer, migration.ranges) && this.closeRequests.delete(migration.name))
        this.propose(migration, endMigration(migration));
    }
    for (const peer of view.migratingShards.values()) {
      for (const migration of peer.moves) {
        if (migration.peer !== shard.id || !isUndecided(migration) || this.proposals.has(migration.name)) continue;
        if (migration.side === 'source') this.acceptImport(migration, shard, peer);
        else if (migration.kind === 'keys') this.handOverEmptySlot(migration, shard, peer);
      }
    }
    this.releaseInactive();
  }

  /**
   * Proposes to end a key-by-key import whose slot holds no keys, and returns true if it did. The slot is paused until
   * the decision, so that no key arrives meanwhile.
   */
  closeImport(name: string): boolean {
    const migration = findMigrationByName(this.view.myShard, name);
    if (!migration || !isUndecided(migration) || this.proposals.has(name)) return false;
    if (!this.store.isEmpty(migration.ranges) || !this.pauseSlots(migration)) return false;
    (this.pauses.get(name) as SlotPause).handover = this.propose(migration, endMigration(migration));
    return true;
  }

  private stepExport(migration: SlotMigration, shard: ShardRecord, target: ShardRecord): void {
    const { name } = migration;
    const importRecord = findMigrationByName(target, name);
    const abortReason = this.findAbortReason(migration, shard, target);
    if (abortReason) this.journal.requestAbort(name, 'failed', abortReason);
    if (this.journal.entries.get(name)?.abortRequest) return void this.propose(migration, endMigration(migration));

    this.activeNames.add(name);
    this.scheduleStep(TICK_MS);
    const node = this.view.nodes.get(target.primary);
    if (!importRecord || !node) return;
    const transfer = this.transfers.get(name) ?? this.store.startTransfer(migration, node);
    this.transfers.set(name, transfer);
    if (transfer.state === 'caught-up' && this.pauseSlots(importRecord)) transfer.finish();
    if (transfer.state === 'delivered') this.proposeHandover(importRecord, target);
  }

  private findAbortReason(migration: SlotMigration, shard: ShardRecord, target: ShardRecord): string | undefined {
    const { name } = migration;
    const { nowMs } = this;
    if (migration.term !== this.term) return 'The source has restarted or failed over';
    if (migration.peerTerm !== target.term) return 'The target has restarted or failed over';
    if (!claimsAll(shard, migration.ranges)) return 'The source has lost some of the slots';
    if (nowMs - (this.pauses.get(name)?.atMs ?? nowMs) > PAUSE_TIMEOUT_MS)
      return 'The last changes were not committed in time';
    const waitedMs = nowMs - (this.journal.entries.get(name)?.createdAtMs ?? nowMs);
    if (!this.transfers.has(name) && waitedMs > ACCEPT_TIMEOUT_MS) return 'The target has not accepted the migration';
    return this.transfers.get(name)?.failure;
  }

  /** Completes a key-by-key migration, once either side has received SETSLOT NODE and the slot is empty. */
  private handOverEmptySlot(importRecord: SlotMigration, shard: ShardRecord, target: ShardRecord): void {
    const ownMigration = findMigration(shard, importRecord.ranges);
    if (ownMigration && !(ownMigration.kind === 'keys' && ownMigration.peer === target.id && isUndecided(ownMigration)))
      return;
    if (
      (importRecord.stage !== 'closing' && ownMigration?.stage !== 'closing') ||
      !claimsAll(shard, importRecord.ranges)
    )
      return;
    this.scheduleStep(TICK_MS);
    if (!this.store.isEmpty(importRecord.ranges)) return;
    this.activeNames.add(importRecord.name);
    this.pauseSlots(importRecord);
    this.proposeHandover(importRecord, target);
  }

  /** Returns true if this call started the pause. */
  private pauseSlots({ name, ranges }: SlotMigration): boolean {
    if (this.pauses.has(name) || this.store.isBusy) return false;
    const pause: SlotPause = { ranges, atMs: this.nowMs, offset: this.store.headOffset, handover: undefined };
    this.pauses = new Map(this.pauses).set(name, pause);
    return true;
  }

  private proposeHandover(importRecord: SlotMigration, target: ShardRecord): void {
    const pause = this.pauses.get(importRecord.name);
    if (!pause || !this.isCommitted(pause.offset)) return;
    pause.handover = this.propose(importRecord, handOverSlots(importRecord, target, this.view.currentEpoch));
  }

  private stepHandedOver(exportRecord: SlotMigration, target: ShardRecord): void {
    const stage = findMigrationByName(target, exportRecord.name)?.stage;
    if (stage === 'adopted')
      this.propose(
        exportRecord,
        exportRecord.kind === 'atomic' ? startClearing(exportRecord) : endMigration(exportRecord),
      );
    else if (
      this.isShardRemoved(target.id) ||
      (isRecordCurrent(target, exportRecord) && (stage === undefined || stage === 'clearing'))
    ) {
      this.journal.requestAbort(exportRecord.name, 'failed', 'The target can no longer adopt the slots');
      this.propose(exportRecord, reclaimSlots(exportRecord, this.view.currentEpoch));
    }
  }

  private acceptImport(exportRecord: SlotMigration, shard: ShardRecord, source: ShardRecord): void {
    const { name, kind, ranges } = exportRecord;
    if (
      exportRecord.peerTerm !== this.term ||
      this.acceptedNames.has(name) ||
      (kind === 'keys' && exportRecord.stage === 'open')
    )
      return;
    if (findMigration(shard, ranges) || hasOverlap(shard.slots, ranges)) return;
    this.acceptedNames.add(name);
    // An atomic import deletes whatever its slots hold, so it never starts on keys that were here before.
    if (kind === 'atomic' && !this.store.isEmpty(ranges)) return;
    this.propose(exportRecord, openMigration({ name, kind, ranges, side: 'target', stage: 'open' }, source));
  }

  private stepImport(importRecord: SlotMigration, shard: ShardRecord, source: ShardRecord): void {
    const exportRecord = findMigrationByName(source, importRecord.name);
    const isSourceRemoved = this.isShardRemoved(source.id);
    const isCurrentView = isRecordCurrent(source, importRecord);
    if (importRecord.stage === 'adopted') {
      if (isSourceRemoved || (isCurrentView && exportRecord?.stage !== 'handed'))
        this.propose(importRecord, endMigration(importRecord));
    } else if (exportRecord && isHandedOver(exportRecord))
      this.propose(importRecord, adoptSlots(importRecord, exportRecord, source));
    else if (importRecord.kind === 'keys') {
      if (claimsAll(shard, importRecord.ranges)) this.propose(importRecord, endMigration(importRecord));
    } else if (isSourceRemoved || (isCurrentView && !exportRecord))
      this.propose(importRecord, startClearing(importRecord));
  }

  /** The migration stays in the record until the deletions are committed, so that a new primary would finish them. */
  private stepClearing(migration: SlotMigration): void {
    const { clearedAtOffsets } = this;
    this.scheduleStep(TICK_MS);
    if (!this.store.deleteHiddenKeys(migration.ranges)) return;
    const offset = clearedAtOffsets.get(migration.name) ?? this.store.headOffset;
    clearedAtOffsets.set(migration.name, offset);
    if (!this.isCommitted(offset)) return;
    clearedAtOffsets.delete(migration.name);
    this.propose(migration, endMigration(migration));
  }

  private releaseInactive(): void {
    for (const [name, transfer] of this.transfers) {
      if (this.activeNames.has(name)) continue;
      transfer.abort();
      this.transfers.delete(name);
    }
    const activePauses = [...this.pauses].filter(([name, { handover }]) =>
      handover ? !handover.isSettled : this.activeNames.has(name),
    );
    if (activePauses.length < this.pauses.size) this.pauses = new Map(activePauses);
  }

  private isCommitted(offset: number): boolean {
    if (this.store.committedOffset >= offset) return true;
    this.scheduleStep(COMMIT_POLL_MS);
    return false;
  }

  /** Returns true if every member of the shard has been removed from the cluster. */
  private isShardRemoved(shardId: ShardId): boolean {
    const { shards, forgotten } = this.view;
    const { primary, replicas } = shards.get(shardId) as ShardRecord;
    return [primary, ...replicas].every((id) => forgotten.has(id));
  }

  private propose({ name }: SlotMigration, change: ShardChange): Proposal {
    assert(!this.proposals.has(name), 'a migration must have at most one pending proposal');
    const proposal = this.proposeChange((shard) => (shard.term === this.term ? change(shard) : 'The term has ended'));
    this.proposals.set(name, proposal);
    return proposal;
  }

  private scheduleStep(delayMs: number): void {
    this.wakeAtMs = Math.min(this.wakeAtMs, this.nowMs + delayMs);
  }
}
