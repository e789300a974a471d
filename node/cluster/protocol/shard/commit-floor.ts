/**
 * The commit floor: the minimum number of copies that a commit needs, and the related fields of a shard record.
 *
 * While fewer copies are in sync, nothing is committed. Copies that leave the in-sync set meanwhile still hold every
 * committed write, and stay `eligible` for promotion. The primary commits again only once `eligible` is empty.
 */
import { Capability } from '../topology/capabilities.ts';
import { getPromotableCopies, holdsData, type NodeId, type ReplicaId, type ShardRecord } from '../topology/records.ts';
import type { ShardContext } from './context.ts';

const REDUNDANT_COPY_COUNT = 3;
const REDUNDANT_MIN_COPIES = 2;

type FloorContext = Pick<ShardContext, 'settings' | 'view'>;

export function getCommitFloor({ settings }: FloorContext, shard: ShardRecord): number {
  return settings.waitsForReplicas && holdsData(shard) ? Math.max(shard.minCopies, settings.minReplicas + 1) : 1;
}

export function mayCommit(context: FloorContext, shard: ShardRecord): boolean {
  return shard.eligible.length === 0 && shard.inSync.length >= getCommitFloor(context, shard);
}

/** Returns the fields for the next record, given its `inSync` set. `memberIds` are the primary and its replicas. */
export function buildCopyFields(
  context: FloorContext,
  shard: ShardRecord,
  inSync: ReplicaId[],
  memberIds: readonly NodeId[],
): Pick<ShardRecord, 'inSync' | 'eligible' | 'minCopies'> {
  const isSupported = () => shard.minCopies > 1 || context.view.isSupportedByAll(Capability.CommitFloor);
  let minCopies = memberIds.length < REDUNDANT_COPY_COUNT ? 1 : shard.minCopies;
  if (inSync.length >= REDUNDANT_COPY_COUNT && isSupported()) minCopies = REDUNDANT_MIN_COPIES;
  if (inSync.length >= getCommitFloor(context, { ...shard, minCopies }) || !isSupported())
    return { inSync, eligible: [], minCopies };
  const isEligible = ({ nodeId }: ReplicaId) =>
    memberIds.includes(nodeId) && !inSync.some((copy) => copy.nodeId === nodeId);
  return { inSync, eligible: getPromotableCopies(shard).filter(isEligible), minCopies };
}
