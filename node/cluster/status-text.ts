/** The sentences for operators that describe a `ShardStatus`. No code may parse them: use the problem code. */
import { formatAddress } from './endpoints.ts';
import type { ShardStatus, StepDown } from './protocol/shard-status.ts';
import { COMPARISON_TIMEOUT_MS } from './protocol/timing.ts';
import type { NodeId } from './protocol/topology/records.ts';
import type { ReadonlyClusterView } from './protocol/topology/view.ts';

const TAKEOVER_ADVICE = 'send CLUSTER FAILOVER TAKEOVER to the node whose data the shard should continue with.';

const STEP_DOWN_REASONS: Record<StepDown['reason'], string> = {
  'planned-failover': 'a failover was planned',
  'disk-full': 'its disk is full',
  'disk-stalled': 'its disk has stalled',
  partitioned: 'it reaches neither its replicas nor a majority of its voters',
  'no-voter-lease': 'a majority of its voters grants it no lease',
};

/** Returns the address of each node, or its id if the node is unknown. */
function formatNodes(view: ReadonlyClusterView, ids: readonly NodeId[], separator = ', '): string {
  const names = ids.map((id) => {
    const address = view.nodes.get(id)?.address;
    return address ? formatAddress(address) : id;
  });
  return names.join(separator);
}

/** Returns one line that says what is wrong and what to do, or an empty string if `status` has no problem. */
export function describeProblem(view: ReadonlyClusterView, { problem, commitFloor }: ShardStatus): string {
  if (!problem) return '';
  const nodes = formatNodes(view, problem.nodeIds);
  const anyNode = formatNodes(view, problem.nodeIds, ' or ');
  switch (problem.code) {
    case 'node-removed':
      return 'This node was removed from the cluster. CLUSTER RESET lets it join one again.';
    case 'former-shard-not-released':
      return `This node keeps the data of its former shard until ${nodes}, the primary of that shard, releases it.`;
    case 'no-voter-quorum':
      return `Most of its voters are unreachable: ${nodes}. Bring them back, or if they are permanently lost, send CLUSTER FAILOVER TAKEOVER to the node with the best copy.`;
    case 'too-few-copies':
      return `Writes are refused: a commit needs ${commitFloor} copies, and the in-sync set has ${view.myShard.inSync.length}. Bring back or add a replica, or remove the ones that are permanently lost.`;
    case 'no-replica-in-sync':
      return 'No replica is in sync, so writes are acknowledged with one copy only.';
    case 'state-disk-full':
      return 'The disk of its cluster-config-file is full, so this node does not vote. Free some space.';
    case 'state-file-rolled-back':
      return `Its cluster-config-file was rolled back, so this node does not vote until it has a reply from ${nodes}. Bring them back, or if they are permanently lost, send CLUSTER FAILOVER TAKEOVER to the node with the best copy of a shard that waits.`;
    case 'state-file-outdated':
      return "This node's cluster-config-file is older than its data, and no node has sent a newer record. Bring back the other nodes, or if none has one, send this node CLUSTER FAILOVER TAKEOVER, which keeps its data.";
    case 'awaiting-peers':
      return 'This node has restarted, and waits for replies from its peers.';
    case 'election-in-progress':
      return 'Its voters are choosing a primary.';
    case 'awaiting-comparison':
      return `This node has restarted, and waits up to ${COMPARISON_TIMEOUT_MS / 1000} s to compare its data with ${anyNode}. Bring that back.`;
    case 'data-stale': {
      const remedy = anyNode ? `Bring back ${anyNode}` : 'Restore its latest files and restart it';
      return `This node's data is older than what it has acknowledged. ${remedy}, or accept the loss with CLUSTER FAILOVER TAKEOVER on the node with the best copy.`;
    }
    case 'primary-data-lost':
      return `Its primary has lost its data. Bring back ${anyNode}, or ${TAKEOVER_ADVICE}`;
    case 'all-copies-lost':
      return `Every copy that held all acknowledged writes has lost its data. Restore the files of one and restart it, or ${TAKEOVER_ADVICE}`;
    case 'failover-disabled':
      return `Its primary ${nodes} is unreachable, and this replica has cluster-replica-no-failover. Send it CLUSTER FAILOVER FORCE.`;
    case 'no-promotable-replica':
      return `Its primary ${nodes} is unreachable, and no reachable replica has every acknowledged write. Bring it back, or accept the loss with CLUSTER FAILOVER TAKEOVER on a replica.`;
  }
}

/** Returns a log line with this node's role, or undefined between two roles. */
export function describeRole(view: ReadonlyClusterView, status: ShardStatus): string | undefined {
  const { primary, unconfirmedPrimary, followedPrimaryId } = status;
  if (followedPrimaryId) return `This node follows ${formatNodes(view, [followedPrimaryId])}`;
  if (unconfirmedPrimary?.stepDown) {
    return `This node has stepped down as primary, because ${STEP_DOWN_REASONS[unconfirmedPrimary.stepDown.reason]}`;
  }
  if (unconfirmedPrimary) return `This node is not confirmed as primary. ${describeProblem(view, status)}`;
  if (!primary) return undefined;
  const replicaIds = view.myShard.inSync.map(({ nodeId }) => nodeId).filter((id) => id !== view.myId);
  return `This node is the primary, with ${formatNodes(view, replicaIds) || 'no replica'} in sync`;
}

/** Returns the fatal error of a process that node `reporterId` has rejected as a duplicate. */
export function describeDuplicate(view: ReadonlyClusterView, reporterId: NodeId): string {
  return `another process runs as cluster node ${view.myId}, at ${formatNodes(view, [view.myId])} (reported by node ${reporterId}). If this directory is a copy of that node's, remove its cluster-config-file to start it as a new node.`;
}
