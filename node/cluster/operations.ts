/** Administrative operations that take several steps of the protocol. Each has a timeout. */
import { ReplyError } from '../protocol/errors.ts';
import type { ClusterNode } from './cluster-node.ts';
import type { ShardChange } from './protocol/shard-changes.ts';
import { HANDOVER_TIMEOUT_MS } from './protocol/timing.ts';
import { hasPromotableCopy, holdsData, type NodeId, type ShardId } from './protocol/topology/records.ts';

const OPERATION_TIMEOUT_MS = 5000;
/** After a handover at shutdown, the node stays up this long so that active clients get MOVED, not a closed socket. */
const LINGER_MS = 200;
/** Lets the node's last records be sent before its links close. */
const GOSSIP_FLUSH_MS = 50;

const LAST_COPY = new ReplyError(
  'ERR This replica may hold the last copy of its shard, which has no serving primary. Repeat CLUSTER RESET once the shard serves again.',
);
const COPY_NOT_RELEASED = new ReplyError(
  'ERR The shard of this replica still depends on its copy, and cannot vote now. Repeat CLUSTER RESET once it can.',
);

async function waitUntilServing(cluster: ClusterNode): Promise<void> {
  if (await cluster.waitUntil(() => cluster.status.primary || !cluster.view.isPrimary, OPERATION_TIMEOUT_MS)) return;
  throw new ReplyError(`ERR This shard is not serving. ${cluster.describeProblem()}`);
}

/** Proposes `change` to the record of this primary's shard. Resolves once the decision is on this node's disk. */
export async function decideShardChange(cluster: ClusterNode, change: ShardChange): Promise<void> {
  await waitUntilServing(cluster);
  const proposal = cluster.stateMachine.changeShard(change);
  if (!(await cluster.waitUntil(() => proposal.isSettled, OPERATION_TIMEOUT_MS))) {
    const advice = cluster.status.problem?.code === 'no-voter-quorum' ? cluster.describeProblem() : '';
    throw new ReplyError(
      `ERR The voters of this shard have not decided. The change may still take effect. ${advice}`.trim(),
    );
  }
  if (proposal.rejectionReason !== undefined) throw new ReplyError(`ERR ${proposal.rejectionReason}`);
  await cluster.waitUntilStored();
}

/** Turns a replica into the primary of a new, empty shard. */
export async function leaveShard(cluster: ClusterNode): Promise<void> {
  await cluster.applyInput((stateMachine) => stateMachine.createOwnShard());
  await waitUntilServing(cluster);
  const { status, view } = cluster;
  // The node may have been promoted in its old shard just as it left, and rejoined that shard.
  if (status.primary && !holdsData(view.myShard)) cluster.options.data.flush();
}

/**
 * Tools remove a primary, or make it a replica, as soon as its last slot has a new owner. Its record becomes empty
 * only a vote or two later. So this waits for that, then runs `work`, or throws `error` if `isOccupied` still holds.
 */
export async function runWhenShardIsEmpty(
  cluster: ClusterNode,
  shardId: ShardId,
  isOccupied: () => boolean,
  error: ReplyError,
  work: () => Promise<unknown>,
): Promise<void> {
  const { view } = cluster;
  const isSettled = () => {
    const shard = view.shards.get(shardId);
    return !shard || !holdsData(shard) || (shard.moves.length === 0 && view.slotMap.getRanges(shardId).length > 0);
  };
  if (isOccupied()) await cluster.waitUntil(isSettled, OPERATION_TIMEOUT_MS);
  if (isOccupied()) throw error;
  await work();
}

/** Removes node `id` from the cluster, after every shard has stopped depending on it. */
export async function forgetNode(cluster: ClusterNode, id: NodeId): Promise<void> {
  const { view } = cluster;
  // Once the node is forgotten, the other members could continue only without the writes that it alone may hold.
  const isNeededCopy = () => {
    const shard = view.getNodeShard(id);
    if (!shard || !holdsData(shard) || !hasPromotableCopy(shard, id)) return false;
    return view.listMembers(shard.id).some((node) => node.id !== id && !node.failed);
  };
  await cluster.applyInput((stateMachine) => stateMachine.retireNode(id));
  // No vote can retire a failed primary that no replica has replaced.
  const isFailedPrimary = () => {
    const node = view.nodes.get(id);
    return node?.failed && view.getFollowedPrimaryId(node) === undefined;
  };
  await cluster.waitUntil(() => view.forgotten.has(id) || isFailedPrimary(), OPERATION_TIMEOUT_MS);
  if (view.nodes.get(id)?.failed === false || isNeededCopy()) {
    throw new ReplyError(
      'ERR A shard still depends on that node, and cannot vote now. The node is removed once it has.',
    );
  }
  await cluster.applyInput((stateMachine) => stateMachine.retireNode(id, 'forgotten'));
}

/** Leaves the cluster, gracefully if possible, and continues as a new node without data. */
export async function resetNode(cluster: ClusterNode): Promise<void> {
  const { view, stateMachine } = cluster;
  const { data, storage } = cluster.options;
  const getShard = () => stateMachine.getStatus().formerShard ?? view.myShard;
  const holdsShardData = () => data.hasKeys() && holdsData(getShard());
  const holdsPromotableCopy = () => holdsShardData() && hasPromotableCopy(getShard(), view.myId);
  const wasForgotten = view.myself.standing === 'forgotten';
  if (view.nodes.size > 1 && !wasForgotten) {
    // Only a serving primary requests leases, and it holds every acknowledged write.
    const hasServingPrimary = () => cluster.readNowMs() < cluster.status.leaseGrantedUntilMs;
    if (holdsShardData() && !(await cluster.waitUntil(hasServingPrimary, OPERATION_TIMEOUT_MS))) throw LAST_COPY;
    if (cluster.status.primary && holdsData(view.myShard)) stateMachine.changeShard(() => ({ slots: [] }));
    await cluster.applyInput((stateMachine) => stateMachine.retireNode(view.myId));
    // A forgotten node receives no more gossip, so its record of the shard may not show the release.
    const isReleased = await cluster.waitUntil(() => view.myself.standing === 'forgotten', OPERATION_TIMEOUT_MS);
    if (!isReleased && holdsPromotableCopy()) throw COPY_NOT_RELEASED;
    await cluster.applyInput((stateMachine) => stateMachine.retireNode(view.myId, 'forgotten'));
    await cluster.platform.timers.sleep(GOSSIP_FLUSH_MS);
  }
  if (view.isPrimary && data.hasKeys()) throw RESET_WITH_KEYS;
  // The node was forgotten while it was down, so it cannot know whether its shard has another copy.
  if (wasForgotten && holdsPromotableCopy()) {
    await storage
      .quarantine('CLUSTER RESET emptied this node, which its shard had not released.', false)
      .catch((error) => {
        throw new ReplyError(`ERR The data of this node cannot be quarantined: ${error.message}`);
      });
  }
  await cluster.reset();
  await waitUntilServing(cluster);
  cluster.options.data.flush();
}

export const RESET_WITH_KEYS = new ReplyError("ERR CLUSTER RESET can't be called with master nodes containing keys");

/** Runs at shutdown: fails over to a replica, if one can take over. */
export async function failOverBeforeShutdown(cluster: ClusterNode): Promise<void> {
  const { view, stateMachine } = cluster;
  stateMachine.beginShutdown();
  if (!cluster.status.primary) return;
  const canFailOver = () => {
    const { primary, unconfirmedPrimary } = cluster.status;
    const successor = unconfirmedPrimary?.stepDown?.successor;
    return successor ? !stateMachine.getPeerStatus(successor)?.isSuspected : primary?.hasFailoverTarget;
  };
  await cluster.waitUntil(() => !canFailOver(), HANDOVER_TIMEOUT_MS);
  if (!view.isPrimary) await cluster.platform.timers.sleep(LINGER_MS);
}
