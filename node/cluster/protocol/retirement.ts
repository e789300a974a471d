/** Determines when a retiring node can be forgotten without weakening any shard. */
import { hasPromotableCopy, holdsData, type NodeId, type ShardRecord } from './topology/records.ts';
import type { ReadonlyClusterView } from './topology/view.ts';

/** Returns a shard that still has node `id` as its primary, as a promotable copy or as a voter. */
export function findDependentShard(view: ReadonlyClusterView, id: NodeId): ShardRecord | undefined {
  for (const shard of view.shards.values()) {
    const isInUse = holdsData(shard) || shard.replicas.length > 0;
    if (!isInUse || view.nodes.get(shard.primary)?.shardId !== shard.id) continue;
    if (shard.voters.includes(id) || hasPromotableCopy(shard, id)) return shard;
  }
  return undefined;
}
