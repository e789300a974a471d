/** Idempotent operations that change a node's role. Each resolves once all reachable nodes have seen the change. */
import { UserError } from '../terminal/user-error.ts';
import type { Admin } from './admin.ts';
import type { ClusterSnapshot, Shard, SnapshotNode } from './cluster-snapshot.ts';
import { waitForCluster, waitForConsistentCluster } from './discovery.ts';
import { getShardState, requireServing } from './health.ts';
import { countKeys } from './node-info.ts';

/** The duration of a full sync grows with the dataset. */
const SYNC_TIMEOUT_MS = 24 * 3600 * 1000;
/** Long enough for a replica to make several connection attempts. */
const LINK_TIMEOUT_MS = 20_000;

export function findShardWithFewestReplicas(shards: Shard[]): Shard {
  return shards.toSorted((a, b) => a.replicas.length - b.replicas.length)[0];
}

/**
 * Waits while the node's key count keeps falling, until it is 0. A shard deletes the keys of migrated slots in the
 * background; any other key would be lost.
 */
async function waitUntilEmpty(admin: Admin, { id, address }: SnapshotNode): Promise<void> {
  let fewestKeys = Number.POSITIVE_INFINITY;
  while (fewestKeys > 0) {
    const description = `${address} to be empty. It holds keys of slots that it does not own, which would be lost`;
    await waitForCluster(admin, description, (cluster) => {
      const info = cluster.getNode(id)?.info;
      if (!info || countKeys(info) >= fewestKeys) return false;
      fewestKeys = countKeys(info);
      return true;
    });
  }
}

async function waitUntilInSync(admin: Admin, node: SnapshotNode): Promise<ClusterSnapshot> {
  let linkedAtMs = performance.now();
  const isInSync = (cluster: ClusterSnapshot) => {
    const replica = cluster.getNode(node.id);
    const info = replica?.info;
    if (info?.master_link_status === 'up' || info?.master_sync_in_progress === '1') linkedAtMs = performance.now();
    if (performance.now() - linkedAtMs > LINK_TIMEOUT_MS) {
      const reason = replica?.error ?? (info?.cluster_shard_problem || info?.master_link_down_reason);
      throw new UserError(`${node.address} cannot connect to its primary: ${reason}`);
    }
    return getShardState(replica) === 'in-sync' && cluster.isConsistent;
  };
  return waitForCluster(admin, `${node.address} to be in sync`, isInSync, SYNC_TIMEOUT_MS);
}

export async function makeReplica(admin: Admin, node: SnapshotNode, { primary }: Shard): Promise<ClusterSnapshot> {
  if (node.primaryId !== primary.id) {
    admin.reporter.log(`Making ${node.address} a replica of ${primary.address}.`);
    if (!node.primaryId) await waitUntilEmpty(admin, node);
    await admin.execute(node.address, 'CLUSTER', 'REPLICATE', primary.id);
    await waitForConsistentCluster(admin, (cluster) => cluster.getShard(node) === cluster.getShard(primary));
  }
  return waitUntilInSync(admin, node);
}

/** `mode` is an argument for CLUSTER FAILOVER. */
export async function promoteNode(admin: Admin, node: SnapshotNode, ...mode: string[]): Promise<ClusterSnapshot> {
  admin.reporter.log(`Promoting ${node.address}.`);
  await admin.execute(node.address, 'CLUSTER', 'FAILOVER', ...mode);
  return waitForCluster(
    admin,
    `${node.address} to take over. slotkeep status says why it does not`,
    (cluster) => getShardState(cluster.getNode(node.id)) === 'serving' && (mode.length > 0 || cluster.isConsistent),
  );
}

/** Removes a node that owns no slots from the cluster. A running node is left empty and reset. */
export async function removeFromCluster(
  admin: Admin,
  cluster: ClusterSnapshot,
  node: SnapshotNode,
): Promise<ClusterSnapshot> {
  const shard = cluster.getShard(node);
  // While its shard is down, a replica may hold the only copy of some writes.
  if (node.primaryId && shard.slots.length > 0) requireServing(shard);
  const remainingNode = cluster.nodes.find((candidate) => candidate.id !== node.id && candidate.info);
  if (!remainingNode)
    throw new UserError(`Only ${node.address} is reachable, so there is no cluster to remove it from.`);
  admin.reporter.log(`Removing ${node.address}.`);
  if (node.info && !node.primaryId) await waitUntilEmpty(admin, node);
  if (node.info) {
    await admin.execute(node.address, 'CLUSTER', 'RESET');
    admin.seeds.delete(node.address);
  }
  await admin.execute(remainingNode.address, 'CLUSTER', 'FORGET', node.id);
  return waitForConsistentCluster(admin, (snapshot) => !snapshot.getNode(node.id));
}
