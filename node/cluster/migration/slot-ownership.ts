/**
 * Claims and releases slots so that no two shards serve one, and no claim hides the keys of another shard.
 *
 * A claimant first marks its claim as pending, then queries every other primary. Of two concurrent claimants at least
 * one therefore sees the other. A slot that has an owner changes owner only by a migration.
 */
import { ReplyError } from '../../protocol/errors.ts';
import { formatSlots } from '../../protocol/slot-ranges.ts';
import { formatAddress } from '../endpoints.ts';
import { decideShardChange } from '../operations.ts';
import { releaseSlots, type ShardChange } from '../protocol/shard-changes.ts';
import type { ShardRecord } from '../protocol/topology/records.ts';
import { toSlotRanges } from '../protocol/topology/slot-ranges.ts';
import { type PendingClaim, QUERY_TIMEOUT_MS, type ShardReport } from '../slot-queries.ts';
import { openSlot } from './open-slots.ts';
import { findKeyImport, findOpenKeyMigration } from './record-queries.ts';
import type { MigrationNode } from './slot-migrations.ts';

const RETRY_INTERVAL_MS = 20;
const REQUESTER_TIMEOUT_MS = 2000;

export function createBusySlotError(slot: number): ReplyError {
  return new ReplyError(`ERR Slot ${slot} is already busy`);
}

function listOtherShards({ view }: MigrationNode): ShardRecord[] {
  return [...view.shards.values()].filter((shard) => shard !== view.myShard);
}

async function runWithPendingClaim(
  { slotQueries }: MigrationNode,
  slots: readonly number[],
  work: (claim: PendingClaim) => Promise<void>,
): Promise<void> {
  const claim: PendingClaim = { slots };
  slotQueries.pendingClaims.add(claim);
  try {
    await work(claim);
  } finally {
    if (!claim.undecidedBase) slotQueries.pendingClaims.delete(claim);
  }
}

/** Resolves to the reports of all other primaries, once none of them claims or is about to claim one of `slots`. */
async function confirmSlotsAreFree(cluster: MigrationNode, slots: readonly number[]): Promise<ShardReport[]> {
  const { view, slotQueries } = cluster;
  const ranges = toSlotRanges(slots);
  const deadlineMs = cluster.readNowMs() + QUERY_TIMEOUT_MS;
  for (;;) {
    const responses = await Promise.all(listOtherShards(cluster).map(({ id }) => slotQueries.queryShard(id, ranges)));
    const reports = responses.filter((report) => report !== undefined);
    const ownedSlot = slots.find((slot) => (view.getOwner(slot) ?? view.myShard) !== view.myShard);
    if (ownedSlot !== undefined) throw createBusySlotError(ownedSlot);
    const competitors = reports.filter(({ pendingSlots }) => pendingSlots.length > 0);
    if (competitors.length === 0) return reports;
    // The claimant with the lowest shard id waits for the others to withdraw or finish.
    const winner = competitors.find(
      ({ primary }) => primary.shardId < view.myShard.id || cluster.readNowMs() > deadlineMs,
    );
    if (winner) throw createBusySlotError(winner.pendingSlots[0]);
    await cluster.platform.timers.sleep(RETRY_INTERVAL_MS);
  }
}

/**
 * Decides `change`, which claims the unassigned `slots`. With `allowsSplitKeys`, another shard may hold keys of a slot
 * if this one does too: `--cluster fix` migrates them here next.
 */
export function claimFreeSlots(
  cluster: MigrationNode,
  slots: readonly number[],
  change: ShardChange,
  allowsSplitKeys = false,
): Promise<void> {
  const { store } = cluster.migrations;
  return runWithPendingClaim(cluster, slots, async (claim) => {
    for (const { primary, keySlots } of await confirmSlotsAreFree(cluster, slots)) {
      const conflictingSlots = keySlots.filter((slot) => !allowsSplitKeys || store.isEmpty(toSlotRanges([slot])));
      if (conflictingSlots.length === 0) continue;
      throw new ReplyError(
        `ERR ${formatAddress(primary.address)} holds keys of slots ${formatSlots(conflictingSlots)}, which would become unreachable. Give those slots to that node, or run valkey-cli --cluster fix.`,
      );
    }
    await decideShardChange(cluster, change).catch((error) => {
      claim.undecidedBase = cluster.view.myShard;
      throw error;
    });
  });
}

/** Requests `slot` from `owner`, which hands it over once it holds no key of it. */
export function requestSlot(cluster: MigrationNode, slot: number, owner: ShardRecord): Promise<void> {
  return runWithPendingClaim(cluster, [slot], () => openSlot(cluster, slot, 'target', 'closing', owner));
}

/** Resolves to the shard that has called `requestSlot` for `slot`, if any. Unreachable shards are skipped. */
async function findRequester(cluster: MigrationNode, slot: number): Promise<ShardRecord | undefined> {
  const { view, slotQueries } = cluster;
  const ranges = toSlotRanges([slot]);
  const queries = listOtherShards(cluster)
    .filter(({ id }) => !view.getPrimary(id)?.failed)
    .map(({ id }) => slotQueries.queryShard(id, ranges, REQUESTER_TIMEOUT_MS).catch(() => undefined));
  const claimantId = (await Promise.all(queries)).find((report) => report?.pendingSlots.length)?.primary.shardId;
  return listOtherShards(cluster).find(
    (shard) => shard.id === claimantId || findKeyImport(shard, ranges)?.stage === 'closing',
  );
}

/**
 * Implements DELSLOTS. To assign a slot to another node, `--cluster fix` requests it there, releases it here, and only
 * then migrates the keys. So a single slot that another shard has requested starts to migrate instead, and its keys
 * stay served.
 */
export async function releaseOwnSlots(cluster: MigrationNode, slots: readonly number[]): Promise<void> {
  const { view } = cluster;
  const [slot] = slots;
  const requester = slots.length === 1 && view.getOwner(slot) === view.myShard && (await findRequester(cluster, slot));
  if (requester) {
    await openSlot(cluster, slot, 'source', 'closing', requester);
    const isImporting = () => findKeyImport(view.shards.get(requester.id), toSlotRanges([slot]));
    await cluster.waitUntil(() => isImporting() || view.getOwner(slot) !== view.myShard, QUERY_TIMEOUT_MS);
    return;
  }
  await decideShardChange(cluster, (shard) => {
    const migratingSlot = slots.find((candidateSlot) => findOpenKeyMigration(shard, candidateSlot)?.side === 'source');
    if (migratingSlot === undefined) return releaseSlots(slots)(shard);
    return `Slot ${migratingSlot} is migrating. Finish the migration, or close it with SETSLOT STABLE.`;
  });
}
