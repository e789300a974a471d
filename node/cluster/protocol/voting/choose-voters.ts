/** Chooses the nodes that vote on a shard's next record. */
import type { NodeId, NodeRecord, ShardRecord } from '../topology/records.ts';
import type { ClusterView } from '../topology/view.ts';

const MAX_VOTERS = 5;
/** The maximum ring distance of a candidate, so that the primary's work does not grow with the cluster. */
const MAX_CANDIDATES = 32;

/**
 * Runs on the shard's primary. Returns an odd number of voters, spread as evenly as possible over zones, then hosts.
 * A voter for which `isLongFailed` holds is kept only if it has no replacement. A node that `isSuspected` is not added:
 * after a TAKEOVER too few nodes may be left to set its FAIL flag, and adding it would cost the shard its quorum again.
 */
export function chooseVoters(
  view: ClusterView,
  shard: ShardRecord,
  replicas: readonly NodeId[],
  isLongFailed: (id: NodeId) => boolean,
  isSuspected: (id: NodeId) => boolean,
): NodeId[] {
  // No failover is possible, so more voters would only reduce availability.
  if (replicas.length === 0) return [shard.primary];

  const ids = new Set([shard.primary, ...replicas, ...shard.voters]);
  for (let distance = 1; distance < Math.min(view.nodes.size, MAX_CANDIDATES); distance++) {
    ids.add(view.getSuccessor(distance));
  }
  const candidates: NodeRecord[] = [];
  for (const id of ids) {
    const node = view.nodes.get(id);
    const isSuitable = node?.standing === 'member' && (shard.voters.includes(id) || !(node.failed || isSuspected(id)));
    if (node && isSuitable) candidates.push(node);
  }

  const chosenVoters: NodeRecord[] = [];
  const computeCost = (node: NodeRecord) => {
    let cost = isLongFailed(node.id) ? MAX_VOTERS ** 3 : 0;
    for (const { zone, address } of chosenVoters) {
      cost += (zone === node.zone ? MAX_VOTERS : 0) + (address.host === node.address.host ? 1 : 0);
    }
    return cost;
  };
  const voterCount = Math.min(MAX_VOTERS, candidates.length - 1 + (candidates.length % 2));
  while (chosenVoters.length < voterCount) {
    const costs = candidates.map(computeCost);
    chosenVoters.push(...candidates.splice(costs.indexOf(Math.min(...costs)), 1));
  }
  return chosenVoters.length > 0 ? chosenVoters.map(({ id }) => id).sort() : [shard.primary];
}
