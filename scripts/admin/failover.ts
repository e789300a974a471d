/** `slotkeep failover`. */
import { UserError } from '../terminal/user-error.ts';
import type { Admin } from './admin.ts';
import type { Shard, SnapshotNode } from './cluster-snapshot.ts';
import { discoverCluster, findNode } from './discovery.ts';
import { describeOutage, getShardState, hasShardProblem } from './health.ts';
import { promoteNode } from './roles.ts';

/** Returns true if the node reports that it holds every acknowledged write. */
function hasAllWrites({ id, info }: SnapshotNode): boolean {
  if (!info || info.cluster_shard_state === 'syncing' || info.cluster_shard_copy_stale === '1') return false;
  return [info.cluster_shard_in_sync, info.cluster_shard_eligible].join().includes(id);
}

function findFailoverTarget({ primary, replicas }: Shard): SnapshotNode {
  const target = replicas.find(hasAllWrites);
  if (target) return target;
  throw new UserError(`${primary.address} has no replica that is up and holds all its writes. See slotkeep status.`);
}

export async function failover(admin: Admin, name: string, flags: { acceptDataLoss?: boolean }): Promise<void> {
  const cluster = await discoverCluster(admin);
  const namedNode = await findNode(admin, cluster, name);
  const shard = cluster.getShard(namedNode);
  const outage = describeOutage(shard);
  const mayForce = outage !== undefined && flags.acceptDataLoss;
  const node = namedNode === shard.primary && !mayForce ? findFailoverTarget(shard) : namedNode;
  if (!node.info) throw new UserError(`${node.error} Name a running node.`);

  const hasQuorum = !hasShardProblem(node.info, 'no-voter-quorum');
  if (outage === undefined) {
    if (getShardState(node) !== 'in-sync')
      throw new UserError(`${node.address} is still catching up. Try again later.`);
    await promoteNode(admin, node);
  } else if (node !== shard.primary && hasAllWrites(node) && hasQuorum && !mayForce)
    await promoteNode(admin, node, 'FORCE');
  else if (mayForce) await promoteNode(admin, node, 'TAKEOVER');
  else {
    throw new UserError(
      `Promoting ${node.address} could lose acknowledged writes. ${outage} --accept-data-loss does that takeover.`,
    );
  }
  admin.reporter.log(`${node.address} is the primary.`);
}
