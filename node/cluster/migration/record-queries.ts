/** Queries on the migrations in a shard's record. */
import type { ShardRecord, SlotMigration, SlotRange } from '../protocol/topology/records.ts';
import { hasOverlap, includesSlot, listSlots } from '../protocol/topology/slot-ranges.ts';

/** Returns true if ownership has not changed yet, so that the migration can still be aborted. */
export function isUndecided({ stage }: SlotMigration): boolean {
  return stage === 'open' || stage === 'closing';
}

export function findMigrationByName(shard: ShardRecord | undefined, name: string): SlotMigration | undefined {
  return shard?.moves.find((migration) => migration.name === name);
}

/** Returns the active migration that overlaps `ranges`. Each slot has at most one. */
export function findMigration(shard: ShardRecord, ranges: readonly SlotRange[]): SlotMigration | undefined {
  return shard.moves.find((migration) => migration.stage !== 'adopted' && hasOverlap(migration.ranges, ranges));
}

/** Returns the key-by-key migration of `slot`, on either side, before its handover. */
export function findOpenKeyMigration(shard: ShardRecord, slot: number): SlotMigration | undefined {
  const migration = findMigration(shard, [{ first: slot, last: slot }]);
  return migration?.kind === 'keys' && isUndecided(migration) ? migration : undefined;
}

/** Returns the key-by-key migration that imports `ranges` into `shard`, before the shard has adopted them. */
export function findKeyImport(shard: ShardRecord | undefined, ranges: readonly SlotRange[]): SlotMigration | undefined {
  const migration = shard && findMigration(shard, ranges);
  return migration?.kind === 'keys' && migration.side === 'target' ? migration : undefined;
}

/**
 * Returns the slots whose keys `shard` stores but does not own: they are being imported, or deleted after an export.
 */
export function listHiddenSlots(shard: ShardRecord): number[] {
  const isHidden = ({ kind, side, stage }: SlotMigration) =>
    kind === 'atomic' && (side === 'source' ? stage !== 'open' : stage !== 'adopted');
  return listSlots(shard.moves.filter(isHidden).flatMap(({ ranges }) => ranges)).filter(
    (slot) => !includesSlot(shard.slots, slot),
  );
}
