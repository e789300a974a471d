/** `slotkeep remove-node`. */
import { UserError } from '../terminal/user-error.ts';
import type { Admin } from './admin.ts';
import { findNode } from './discovery.ts';
import { describeOutage, describeUnownedKeys, getShardState } from './health.ts';
import { distributeSlots, waitForIdleCluster } from './rebalance.ts';
import { findShardWithFewestReplicas, makeReplica, promoteNode, removeFromCluster } from './roles.ts';

export async function removeNode(admin: Admin, name: string, { dryRun }: { dryRun?: boolean }): Promise<void> {
  let cluster = await waitForIdleCluster(admin);
  const node = await findNode(admin, cluster, name);
  const shard = cluster.getShard(node);
  const otherShards = cluster.shards.filter((otherShard) => otherShard !== shard);
  const outage = shard.slots.length > 0 && describeOutage(shard);
  if (outage) {
    throw new UserError(`${node.address} may hold the last copy of some writes, since its shard is down. ${outage}`);
  }
  const unownedKeys = describeUnownedKeys(node);
  if (unownedKeys) throw new UserError(unownedKeys);

  if (node === shard.primary && shard.slots.length > 0 && otherShards.length === 0) {
    const target = shard.replicas.find((replica) => getShardState(replica) === 'in-sync');
    if (!target) throw new UserError(`${node.address} has the only full copy of the data. Add another node first.`);
    if (dryRun) admin.reporter.log(`Would promote ${target.address}.`);
    else cluster = await promoteNode(admin, target);
  } else if (node === shard.primary && otherShards.length > 0) {
    if (shard.slots.length > 0) cluster = await distributeSlots(admin, cluster, otherShards, dryRun);
    for (const replica of shard.replicas.filter(({ info }) => info)) {
      if (dryRun) admin.reporter.log(`Would make ${replica.address} a replica in another shard.`);
      else {
        const targetShards = otherShards.map(({ primary }) => cluster.getShard(primary));
        cluster = await makeReplica(admin, replica, findShardWithFewestReplicas(targetShards));
      }
    }
  }
  if (dryRun) return admin.reporter.log(`Would remove ${node.address}.`);
  await removeFromCluster(admin, cluster, await findNode(admin, cluster, node.id));
  admin.reporter.log(`${node.address} has left the cluster.${node.info ? ' It is empty, and can be stopped.' : ''}`);
}
