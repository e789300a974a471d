/** `slotkeep rebalance`, and the slot migration that other commands share. */
import { SLOT_COUNT } from '../../node/protocol/slot.ts';
import { formatSlots, toRanges } from '../../node/protocol/slot-ranges.ts';
import { parseFields } from '../../router/core/index.ts';
import { waitUntil } from '../system/wait-until.ts';
import { formatTable } from '../terminal/table.ts';
import { UserError } from '../terminal/user-error.ts';
import type { Admin } from './admin.ts';
import type { ClusterSnapshot, Shard } from './cluster-snapshot.ts';
import { waitForConsistentCluster } from './discovery.ts';
import { requireServing } from './health.ts';
import { parseMigrations } from './node-info.ts';
import { parseSlotRanges, planTransfers, type Transfer } from './slot-plan.ts';

/** Bounds the work lost to an interruption, and the data duplicated during a migration. */
const SLOTS_PER_MIGRATION = 512;

/**
 * Waits without a timeout until the migrations of the primary at `address` have finished, and returns the most recent.
 */
async function waitForMigrations(admin: Admin, address: string) {
  const readIfFinished = async () => {
    const migrations = parseMigrations(await admin.query(address, ['CLUSTER', 'GETSLOTMIGRATIONS']));
    return migrations.every(({ hasEnded }) => hasEnded) && migrations;
  };
  return (await waitUntil(readIfFinished, { timeoutMs: Number.POSITIVE_INFINITY }))[0];
}

/**
 * Waits until no migration is running. A migration outlives an interrupted command, and a new plan depends on its
 * result.
 */
export async function waitForIdleCluster(admin: Admin): Promise<ClusterSnapshot> {
  const { shards } = await waitForConsistentCluster(admin);
  await Promise.all(shards.map(({ primary }) => primary.info && waitForMigrations(admin, primary.address)));
  return waitForConsistentCluster(admin);
}

export async function requireSplittable(admin: Admin, { primary }: Shard): Promise<void> {
  const settingNames = ['sentinel-service-name', 'cluster-allow-cross-slot'];
  const settings = parseFields(await admin.query(primary.address, ['CONFIG', 'GET', ...settingNames]));
  const enabledSetting = settings[settingNames[0]]
    ? settingNames[0]
    : settings[settingNames[1]] === 'yes' && settingNames[1];
  if (!enabledSetting) return;
  throw new UserError(
    `${primary.address} has ${enabledSetting} set, for clients that need all keys in one shard. Move them to cluster clients, and take that setting off every node.`,
  );
}

async function executeTransfers(admin: Admin, transfers: Transfer<Shard>[], totalSlotCount: number): Promise<void> {
  let migratedSlotCount = 0;
  for (const { from, to, slots } of transfers) {
    const [source, target] = [from.primary.address, to.primary.address];
    if (to.slots.length === 0) {
      // Function libraries are stored per shard, so a new shard has none yet.
      const libraries = await admin.query(source, ['FUNCTION', 'DUMP'], 'buffer');
      await admin.execute(target, 'FUNCTION', 'RESTORE', libraries as Buffer, 'REPLACE');
    }
    for (let offset = 0; offset < slots.length; offset += SLOTS_PER_MIGRATION) {
      admin.reporter.reportProgress(migratedSlotCount, totalSlotCount);
      const batch = slots.slice(offset, offset + SLOTS_PER_MIGRATION);
      await admin.execute(
        source,
        'CLUSTER',
        'MIGRATESLOTS',
        'SLOTSRANGE',
        ...toRanges(batch).flat(),
        'NODE',
        to.primary.id,
      );
      const migration = await waitForMigrations(admin, source);
      if (migration?.state !== 'success') {
        throw new UserError(
          `Slots ${formatSlots(batch)} did not move to ${target}: ${migration?.message || migration?.state}. No data is lost. Repeat the command to resume.`,
        );
      }
      migratedSlotCount += batch.length;
    }
  }
  admin.reporter.reportProgress(migratedSlotCount, totalSlotCount);
}

/** Prints a plan that divides all slots equally among `targets`, and executes it unless `dryRun` is set. */
export async function distributeSlots(
  admin: Admin,
  cluster: ClusterSnapshot,
  targets: Shard[],
  dryRun = false,
): Promise<ClusterSnapshot> {
  const transfers = planTransfers(cluster.shards, targets);
  if (transfers.length === 0) return cluster;
  for (const shard of new Set(transfers.flatMap(({ from, to }) => [from, to]))) {
    requireServing(shard);
    await requireSplittable(admin, shard);
  }
  const totalSlotCount = transfers.reduce((count, { slots }) => count + slots.length, 0);
  const rows = transfers.map(({ from, to, slots }) => [
    from.primary.address,
    to.primary.address,
    String(slots.length),
    formatSlots(slots),
  ]);
  const table = formatTable([['FROM', 'TO', 'COUNT', 'SLOTS'], ...rows]);
  admin.reporter.log(`${dryRun ? 'Would move' : 'Moving'} ${totalSlotCount} slots:\n${table}`);
  if (dryRun) return cluster;
  await executeTransfers(admin, transfers, totalSlotCount);
  return waitForIdleCluster(admin);
}

export async function rebalance(admin: Admin, { dryRun }: { dryRun?: boolean }): Promise<void> {
  const cluster = await waitForIdleCluster(admin);
  const [firstShard] = cluster.shards;
  if (firstShard.slots.length === 0) {
    admin.reporter.log(`This is a new cluster, whose slots all start at ${firstShard.primary.address}.`);
    firstShard.slots = parseSlotRanges([`0-${SLOT_COUNT - 1}`]);
    if (!dryRun) await admin.execute(firstShard.primary.address, 'CLUSTER', 'ADDSLOTSRANGE', 0, SLOT_COUNT - 1);
  }
  const balancedCluster = await distributeSlots(admin, cluster, cluster.shards, dryRun);
  if (dryRun && planTransfers(cluster.shards, cluster.shards).length > 0) return;
  admin.reporter.log(
    `The slots are spread evenly over ${balancedCluster.shards.length === 1 ? 'one shard' : `${balancedCluster.shards.length} shards`}.`,
  );
}
