/** `slotkeep add-node`. */
import { UserError } from '../terminal/user-error.ts';
import { parseAddress } from './access.ts';
import type { Admin } from './admin.ts';
import { findNode, readSlotkeepNode, waitForCluster, waitForConsistentCluster } from './discovery.ts';
import { requireServing } from './health.ts';
import { countKeys, type NodeInfo } from './node-info.ts';
import { findShardWithFewestReplicas, makeReplica } from './roles.ts';

/** Throws unless the node is empty and in no cluster. CLUSTER MEET would otherwise merge two clusters. */
function requireEmptyAndUnjoined(address: string, newNode: NodeInfo): void {
  if (newNode.view.length > 1 || newNode.slots.length > 0) {
    throw new UserError(
      `${address} belongs to another cluster. Remove it from that cluster with slotkeep remove-node.`,
    );
  }
  if (countKeys(newNode.info) > 0)
    throw new UserError(`${address} holds keys, which would be lost. Add an empty node.`);
}

export async function addNode(
  admin: Admin,
  address: string,
  { replica, replicaOf }: { replica?: boolean; replicaOf?: string },
): Promise<void> {
  const newNode = await readSlotkeepNode(admin, address);
  const { id } = newNode;
  let cluster = await waitForConsistentCluster(admin);
  const otherShards = cluster.shards.filter(({ primary }) => primary.id !== id);
  if (otherShards.length === 0)
    throw new UserError(`${address} is the cluster's only primary already. Name another node.`);
  const shard = replicaOf
    ? cluster.getShard(await findNode(admin, cluster, replicaOf))
    : replica && findShardWithFewestReplicas(otherShards);
  if (shard) requireServing(shard);

  // If an interrupted run already joined the node, only its role remains to be set.
  if (!cluster.getNode(id)) {
    requireEmptyAndUnjoined(address, newNode);
    const seedNode = cluster.nodes.find((node) => node.info) ?? cluster.nodes[0];
    const { host, port } = parseAddress(seedNode.address);
    await admin.execute(address, 'CLUSTER', 'MEET', host, port, seedNode.busPort);
    const description = `${address} to join. It needs the cluster's cluster-secret, and access to the cluster bus at ${host}:${seedNode.busPort}`;
    cluster = await waitForCluster(
      admin,
      description,
      (snapshot) => snapshot.getNode(id)?.info !== undefined && snapshot.isConsistent,
    );
  }
  const node = await findNode(admin, cluster, id);
  if (!shard) {
    const hasRole = node.primaryId || node.slots.length > 0;
    const statusText = hasRole
      ? 'is in the cluster already.'
      : 'is a new shard. Give it slots with: slotkeep rebalance';
    return admin.reporter.log(`${node.address} ${statusText}`);
  }
  if (node.slots.length > 0) throw new UserError(`${address} is a primary with slots, so it cannot become a replica.`);
  await makeReplica(admin, node, shard);
  admin.reporter.log(`${node.address} is in sync.`);
}
