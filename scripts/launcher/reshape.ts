/**
 * Changes a running local cluster to the numbers of shards and replicas in its plan.
 *
 * The first nodes by port are retained, whatever their current roles. Each step is computed from the current cluster
 * state and none removes the last copy of any data, so the next run can resume an interrupted one.
 */
import type { Admin } from '../admin/admin.ts';
import type { ClusterSnapshot, SnapshotNode } from '../admin/cluster-snapshot.ts';
import { findNode, waitForConsistentCluster } from '../admin/discovery.ts';
import { getShardState, requireServing } from '../admin/health.ts';
import { distributeSlots, requireSplittable, waitForIdleCluster } from '../admin/rebalance.ts';
import { makeReplica, promoteNode, removeFromCluster } from '../admin/roles.ts';
import { UserError } from '../terminal/user-error.ts';
import { type ClusterPlan, countNodes } from './plan.ts';

class Reshaper {
  private readonly admin: Admin;
  private readonly plan: ClusterPlan;
  private readonly retainedIds: string[];
  private cluster: ClusterSnapshot;

  constructor(admin: Admin, plan: ClusterPlan, cluster: ClusterSnapshot, retainedIds: string[]) {
    this.admin = admin;
    this.plan = plan;
    this.cluster = cluster;
    this.retainedIds = retainedIds;
  }

  async run(): Promise<void> {
    const { admin } = this;
    const primaries = await this.choosePrimaries();
    // Assign replicas first, so that a new shard is replicated before it receives data.
    await this.assignReplicas(primaries, false);
    this.cluster = await distributeSlots(admin, this.cluster, this.getShards(primaries));
    await this.assignReplicas(primaries, true);
    const removedNodes = this.cluster.nodes.filter((node) => !this.isRetained(node));
    for (const { id } of removedNodes.sort((a, b) => Number(!a.primaryId) - Number(!b.primaryId))) {
      this.cluster = await removeFromCluster(admin, this.cluster, await findNode(admin, this.cluster, id));
    }
  }

  private isRetained({ id }: SnapshotNode): boolean {
    return this.retainedIds.includes(id);
  }

  private getShards(primaries: SnapshotNode[]) {
    return primaries.map((primary) => this.cluster.getShard(primary));
  }

  /**
   * Returns a retained node that owns no slots. Prefers the one whose reassignment reduces redundancy least: an idle
   * node, or a replica of the shard with the most replicas.
   */
  private findUnassignedNode(assigned: SnapshotNode[]): SnapshotNode {
    const getCost = (node: SnapshotNode) => {
      const { slots, replicas } = this.cluster.getShard(node);
      if (slots.length > 0) return 2 + 1 / replicas.length;
      return node.primaryId ? 1 : 0;
    };
    return this.cluster.nodes
      .filter((node) => this.isRetained(node) && node.slots.length === 0 && !assigned.some(({ id }) => id === node.id))
      .sort((a, b) => getCost(a) - getCost(b))[0];
  }

  /**
   * Chooses the primary of each final shard. Keeps existing shards where possible, since a promotion is cheaper than a
   * slot migration.
   */
  private async choosePrimaries(): Promise<SnapshotNode[]> {
    const { admin, plan } = this;
    const retainedShards = this.cluster.shards
      .filter(({ slots }) => slots.length > 0)
      .sort(
        (a, b) =>
          Number(this.isRetained(b.primary)) - Number(this.isRetained(a.primary)) || b.slots.length - a.slots.length,
      )
      .slice(0, plan.shards);
    const primaries: SnapshotNode[] = [];
    for (const { primary } of retainedShards) {
      const shard = this.cluster.getShard(primary);
      const chosenPrimary =
        [shard.primary, ...shard.replicas].find((node) => this.isRetained(node)) ?? this.findUnassignedNode(primaries);
      if (chosenPrimary !== shard.primary) {
        await makeReplica(admin, chosenPrimary, shard);
        this.cluster = await promoteNode(admin, chosenPrimary);
      }
      primaries.push(chosenPrimary);
    }
    while (primaries.length < plan.shards) {
      const chosenPrimary = this.findUnassignedNode(primaries);
      if (chosenPrimary.primaryId) {
        admin.reporter.log(`Making ${chosenPrimary.address} the primary of a new shard.`);
        await admin.execute(chosenPrimary.address, 'CLUSTER', 'REPLICATE', 'NO', 'ONE');
        this.cluster = await waitForConsistentCluster(
          admin,
          (snapshot) => getShardState(snapshot.getNode(chosenPrimary.id)) === 'serving',
        );
      }
      primaries.push(chosenPrimary);
    }
    return primaries;
  }

  /** A primary of a removed shard that still has replicas can be reassigned only once `isDrained` is true. */
  private async assignReplicas(primaries: SnapshotNode[], isDrained: boolean): Promise<void> {
    for (const chosenPrimary of primaries) {
      for (;;) {
        const shards = this.getShards(primaries);
        const shard = this.cluster.getShard(chosenPrimary);
        const filterRetained = (nodes: SnapshotNode[]) => nodes.filter((node) => this.isRetained(node));
        if (filterRetained(shard.replicas).length >= this.plan.replicas) break;
        const idleNodes = this.cluster.shards
          .filter((otherShard) => !shards.includes(otherShard) && otherShard.slots.length === 0)
          .flatMap(({ primary, replicas }) =>
            filterRetained(isDrained || replicas.length === 0 ? [...replicas, primary] : replicas),
          );
        const [node] = [
          ...idleNodes,
          ...shards.flatMap(({ replicas }) => filterRetained(replicas).slice(this.plan.replicas)),
        ];
        if (!node) break;
        this.cluster = await makeReplica(this.admin, node, shard);
      }
    }
  }
}

/**
 * `ids` are the ids of the launcher's nodes, in port order. On success the nodes beyond the plan are empty and have
 * left the cluster.
 */
export async function reshapeCluster(admin: Admin, plan: ClusterPlan, ids: string[]): Promise<void> {
  const cluster = await waitForIdleCluster(admin);
  const unmanagedNode = cluster.nodes.find(({ id }) => !ids.includes(id));
  if (unmanagedNode) {
    throw new UserError(
      `Node ${unmanagedNode.id.slice(0, 8)} at ${unmanagedNode.address} is not managed by the launcher. Remove it with slotkeep remove-node.`,
    );
  }
  for (const shard of cluster.shards) requireServing(shard);
  if (plan.shards > 1) await requireSplittable(admin, cluster.shards[0]);
  await new Reshaper(admin, plan, cluster, ids.slice(0, countNodes(plan))).run();
}
