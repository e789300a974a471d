/**
 * Opens and closes the two sides of a key-by-key migration without making a key unreachable.
 *
 * Clients find the migrated keys only through the source's ASK. So the target side closes only while it holds no
 * key of the slot, and the source side only after that. `--cluster fix` sends SETSLOT STABLE halfway and
 * stops at an error, so a side that cannot close yet replies OK and stays open.
 */
import { ReplyError } from '../../protocol/errors.ts';
import { formatSlots } from '../../protocol/slot-ranges.ts';
import { formatAddress } from '../endpoints.ts';
import { decideShardChange } from '../operations.ts';
import { createId, type ShardRecord, type SlotMigration } from '../protocol/topology/records.ts';
import { claimsAll, toSlotRanges } from '../protocol/topology/slot-ranges.ts';
import { QUERY_TIMEOUT_MS, type ShardReport } from '../slot-queries.ts';
import { cancelHandover, closeKeyMigration, openMigration } from './record-changes.ts';
import { findKeyImport, findOpenKeyMigration } from './record-queries.ts';
import type { MigrationNode } from './slot-migrations.ts';

const REMEDY = 'MIGRATE the remaining keys and send SETSLOT NODE, or run valkey-cli --cluster fix.';

export function createKeysOnTargetError({ primary, keySlots }: ShardReport): ReplyError {
  return new ReplyError(
    `ERR The target ${formatAddress(primary.address)} already holds keys of slots ${formatSlots(keySlots)}. See slotkeep status.`,
  );
}

/** Resolves to the target's report if the target of `migration` still imports the slot or holds keys of it. */
async function queryOpenTarget(cluster: MigrationNode, migration: SlotMigration): Promise<ShardReport | undefined> {
  const report = await cluster.slotQueries.queryShard(migration.peer, migration.ranges);
  const isOpen = report?.keySlots.length || findKeyImport(cluster.view.shards.get(migration.peer), migration.ranges);
  return isOpen ? report : undefined;
}

async function checkTarget(
  cluster: MigrationNode,
  slot: number,
  stage: SlotMigration['stage'],
  target: ShardRecord,
): Promise<void> {
  const currentMigration = findOpenKeyMigration(cluster.view.myShard, slot);
  if (currentMigration?.side === 'source' && currentMigration.peer === target.id) return;
  const previousTarget = currentMigration?.side === 'source' && (await queryOpenTarget(cluster, currentMigration));
  if (previousTarget) {
    throw new ReplyError(
      `ERR Slot ${slot} is migrating to ${formatAddress(previousTarget.primary.address)}. Finish that migration, or close it there with SETSLOT STABLE.`,
    );
  }
  if (stage === 'closing') return;
  // ASK would expose such keys, including old copies of keys that were deleted here.
  const report = await cluster.slotQueries.queryShard(target.id, toSlotRanges([slot]));
  if (report?.keySlots.length) throw createKeysOnTargetError(report);
}

/** Stage `closing` also requests the handover, which the source makes once it holds no key of the slot. */
export async function openSlot(
  cluster: MigrationNode,
  slot: number,
  side: SlotMigration['side'],
  stage: 'open' | 'closing',
  peer: ShardRecord,
): Promise<void> {
  const { migrations, view } = cluster;
  const ranges = toSlotRanges([slot]);
  if (side === 'source') await checkTarget(cluster, slot, stage, peer);
  migrations.coordinator?.closeRequests.delete(findOpenKeyMigration(view.myShard, slot)?.name ?? '');
  const newMigration = { name: createId(cluster.random), kind: 'keys', side, stage, ranges } as const;
  const change = openMigration(newMigration, view.shards.get(peer.id) ?? peer);
  // The requested handover may have been decided meanwhile.
  const isObsolete = (shard: ShardRecord) => stage === 'closing' && claimsAll(shard, ranges) !== (side === 'source');
  await decideShardChange(cluster, (shard) => (isObsolete(shard) ? {} : change(shard)));
}

async function closeTargetSide(
  cluster: MigrationNode,
  slot: number,
  migration: SlotMigration,
): Promise<string | undefined> {
  const isOpen = () => findOpenKeyMigration(cluster.view.myShard, slot)?.name === migration.name;
  const hasKeys = () => !cluster.migrations.store.isEmpty(migration.ranges);
  const tryClose = () => {
    if (cluster.migrations.coordinator?.closeImport(migration.name)) cluster.queueStep();
    return !isOpen() || hasKeys();
  };
  if (!(await cluster.waitUntil(tryClose, QUERY_TIMEOUT_MS))) {
    throw new ReplyError('ERR The voters of this shard have not decided. The change may still take effect.');
  }
  await decideShardChange(cluster, cancelHandover(migration));
  return isOpen() ? `OK Slot ${slot} stays open, because this node holds keys of it. ${REMEDY}` : undefined;
}

async function closeSourceSide(
  cluster: MigrationNode,
  slot: number,
  migration: SlotMigration,
): Promise<string | undefined> {
  const target = await queryOpenTarget(cluster, migration);
  await decideShardChange(cluster, target ? cancelHandover(migration) : closeKeyMigration(migration.ranges));
  if (!target) return undefined;
  if (findKeyImport(cluster.view.shards.get(migration.peer), migration.ranges))
    cluster.migrations.coordinator?.closeRequests.add(migration.name);
  if (target.keySlots.length === 0) return 'OK';
  return `OK Slot ${slot} stays open, because ${formatAddress(target.primary.address)} holds keys of it. ${REMEDY}`;
}

/** Resolves to undefined if this shard's side is closed, and otherwise to the status reply. */
export async function closeSlot(cluster: MigrationNode, slot: number): Promise<string | undefined> {
  const migration = findOpenKeyMigration(cluster.view.myShard, slot);
  return migration && (migration.side === 'source' ? closeSourceSide : closeTargetSide)(cluster, slot, migration);
}
