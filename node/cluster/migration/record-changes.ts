/**
 * The shard record changes that advance a migration. S is the source's record and T the target's.
 *
 *   S open  ->  T open  ->  (key transfer)  ->  S handed  ->  T adopted  ->  S clearing  ->  removed from both
 *                  \-> S removed (cancelled)  ->  T clearing  ->  removed
 *
 * Each stage depends on a decided record of the other shard, and `seen` has that record's version. So a new primary
 * with an older view of that shard waits, instead of concluding that a migration that it cannot find has ended.
 */

import type { ShardChange, ShardFields } from '../protocol/shard-changes.ts';
import { addSlots, removeSlots } from '../protocol/topology/claims.ts';
import type { ShardRecord, SlotMigration, SlotRange } from '../protocol/topology/records.ts';
import { claimsAll, hasOverlap, listSlots } from '../protocol/topology/slot-ranges.ts';
import { findMigration, findMigrationByName, isUndecided } from './record-queries.ts';

export type NewMigration = Pick<SlotMigration, 'name' | 'kind' | 'side' | 'stage' | 'ranges'>;

function getRecordVersion({ generation, version }: ShardRecord): SlotMigration['seen'] {
  return { generation, version };
}

/** Returns true if `peer` is at least as new as the record that the migration's stage depends on. */
export function isRecordCurrent(peer: ShardRecord, { seen }: SlotMigration): boolean {
  return peer.generation === seen.generation ? peer.version >= seen.version : peer.generation > seen.generation;
}

function omitMigration(shard: ShardRecord, migration: SlotMigration | undefined): SlotMigration[] {
  return shard.moves.filter((other) => other !== migration);
}

function replaceMigration(
  shard: ShardRecord,
  oldMigration: SlotMigration | undefined,
  migration: SlotMigration,
): SlotMigration[] {
  return [...omitMigration(shard, oldMigration), migration];
}

/** Adds `ranges` to the claims. All get one epoch, or the record would grow by a range with each imported slot. */
function buildClaimFields(shard: ShardRecord, ranges: readonly SlotRange[], minEpoch: number): ShardFields {
  const epoch = Math.max(shard.epoch, minEpoch);
  return { epoch, slots: addSlots([], listSlots([...shard.slots, ...ranges]), epoch) };
}

/** A key-by-key migration replaces another one of its slot, as SETSLOT does in Redis. */
export function openMigration(newMigration: NewMigration, peer: ShardRecord): ShardChange {
  const { name, kind, side, stage, ranges } = newMigration;
  return (shard) => {
    if (findMigrationByName(shard, name)) return {};
    if (side === 'source' ? !claimsAll(shard, ranges) : hasOverlap(shard.slots, ranges)) {
      return side === 'source' ? 'This shard does not own those slots' : 'This shard already owns those slots';
    }
    const oldMigration = findMigration(shard, ranges);
    if (oldMigration && !(kind === 'keys' && oldMigration.kind === 'keys' && isUndecided(oldMigration)))
      return 'Those slots are already being migrated';
    // The name is kept, because the other shard may be about to hand over under it.
    if (oldMigration?.side === side && oldMigration.peer === peer.id)
      return { moves: replaceMigration(shard, oldMigration, { ...oldMigration, stage, peerTerm: peer.term }) };
    const peerFields = { peer: peer.id, term: shard.term, peerTerm: peer.term, seen: getRecordVersion(peer), epoch: 0 };
    return { moves: replaceMigration(shard, oldMigration, { name, kind, side, stage, ranges, ...peerFields }) };
  };
}

/** Applies `buildFields` only if the migration is still at the stage that the caller saw. */
function advanceStage(
  { name, stage }: SlotMigration,
  buildFields: (shard: ShardRecord, migration: SlotMigration) => ShardFields,
): ShardChange {
  return (shard) => {
    const migration = findMigrationByName(shard, name);
    return migration?.stage === stage ? buildFields(shard, migration) : {};
  };
}

export function endMigration(migration: SlotMigration): ShardChange {
  return advanceStage(migration, (shard, current) => ({ moves: omitMigration(shard, current) }));
}

export function startClearing(migration: SlotMigration): ShardChange {
  return advanceStage(migration, (shard, current) => ({
    moves: replaceMigration(shard, current, { ...current, stage: 'clearing' }),
  }));
}

/** The only change that transfers ownership. `importRecord` is the migration in the record of `target`. */
export function handOverSlots(importRecord: SlotMigration, target: ShardRecord, currentEpoch: number): ShardChange {
  const { name, kind, ranges } = importRecord;
  return (shard) => {
    const oldMigration = findMigration(shard, ranges);
    const isOpen =
      kind === 'atomic'
        ? oldMigration?.name === name && isUndecided(oldMigration)
        : !oldMigration || (oldMigration.kind === kind && isUndecided(oldMigration));
    if (!isOpen || !claimsAll(shard, ranges)) return 'The migration has ended';
    const exportRecord: SlotMigration = {
      ...importRecord,
      side: 'source',
      stage: 'handed',
      peer: target.id,
      term: shard.term,
      peerTerm: target.term,
      seen: getRecordVersion(target),
      epoch: Math.max(shard.epoch, currentEpoch) + 1,
    };
    return {
      slots: removeSlots(shard.slots, listSlots(ranges)),
      moves: replaceMigration(shard, oldMigration, exportRecord),
    };
  };
}

export function adoptSlots(importRecord: SlotMigration, exportRecord: SlotMigration, source: ShardRecord): ShardChange {
  return advanceStage(importRecord, (shard, migration) => ({
    ...buildClaimFields(shard, migration.ranges, exportRecord.epoch),
    moves: replaceMigration(shard, migration, { ...migration, stage: 'adopted', seen: getRecordVersion(source) }),
  }));
}

/** Reclaims slots that the target can never adopt. The source still has their keys. */
export function reclaimSlots(exportRecord: SlotMigration, currentEpoch: number): ShardChange {
  return advanceStage(exportRecord, (shard, migration) => ({
    ...buildClaimFields(shard, migration.ranges, Math.max(migration.epoch, currentEpoch) + 1),
    moves: omitMigration(shard, migration),
  }));
}

/** Claims unassigned slots, with an epoch above that of any claim that may still be in transit. */
export function claimWithNewEpoch(ranges: readonly SlotRange[], currentEpoch: number): ShardChange {
  return (shard) => buildClaimFields(shard, ranges, currentEpoch + 1);
}

/** Withdraws the request of a SETSLOT NODE, and leaves the slot open. */
export function cancelHandover(migration: SlotMigration): ShardChange {
  return advanceStage({ ...migration, stage: 'closing' }, (shard, current) => ({
    moves: replaceMigration(shard, current, { ...current, stage: 'open' }),
  }));
}

/** Implements SETSLOT STABLE. */
export function closeKeyMigration(ranges: readonly SlotRange[]): ShardChange {
  return (shard) => {
    const migration = findMigration(shard, ranges);
    return migration?.kind === 'keys' && isUndecided(migration) ? { moves: omitMigration(shard, migration) } : {};
  };
}
