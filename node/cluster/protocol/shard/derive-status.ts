/** Derives a `ShardStatus` from the parts of the state machine. */
import type { ShardProblem, ShardProblemCode, ShardStatus } from '../shard-status.ts';
import { getPromotableCopies, holdsData, isInSync, isPromotable, type NodeId } from '../topology/records.ts';
import type { VoteRecovery } from '../voting/vote-recovery.ts';
import { getCommitFloor } from './commit-floor.ts';
import type { ShardContext } from './context.ts';
import type { ComparisonResult, CopyComparison } from './copy-comparison.ts';
import type { ShardRole } from './role.ts';

export interface StatusInputs {
  readonly context: ShardContext;
  readonly role: ShardRole;
  readonly voteRecovery: VoteRecovery | undefined;
  readonly isStartingUp: boolean;
}

export function deriveShardStatus(inputs: StatusInputs): ShardStatus {
  const { context, role, isStartingUp } = inputs;
  const { view, verification } = context;
  const { state, problem } = deriveState(inputs);
  return {
    state,
    problem,
    primary: role.primaryState?.getStatus(),
    unconfirmedPrimary: role.unconfirmedState && { stepDown: role.unconfirmedState.stepDown },
    followedPrimaryId: role.followedPrimaryId,
    formerShard: role.formerShard,
    leaseGrantedUntilMs: role.replicaState.grantedUntilMs,
    commitFloor: getCommitFloor(context, view.myShard),
    isCopyStale: verification.isStale(view.myShard) || verification.isRestored,
    isStartingUp,
  };
}

function createProblem(code: ShardProblemCode, nodeIds: readonly NodeId[] = []): ShardProblem {
  return { code, nodeIds };
}

function deriveState(inputs: StatusInputs): Pick<ShardStatus, 'state' | 'problem'> {
  const { context, role, isStartingUp } = inputs;
  const { view } = context;
  const { formerShard } = role;
  if (view.myself.standing === 'forgotten') return { state: 'removed', problem: createProblem('node-removed') };
  if (formerShard)
    return { state: 'syncing', problem: createProblem('former-shard-not-released', [formerShard.primary]) };

  const votingProblem = findVotingProblem(inputs);
  if (role.primaryState) {
    return { state: 'serving', problem: findQuorumProblem(context) ?? findRedundancyProblem(context) ?? votingProblem };
  }
  if (!view.isPrimary && isReachable(context, view.myShard.primary)) {
    const isReady = isInSync(view.myShard, context.myReplicaId) && context.verification.isVerified && !isStartingUp;
    return { state: isReady ? 'in-sync' : 'syncing', problem: votingProblem };
  }
  if (isStartingUp) return { state: 'electing', problem: createProblem('awaiting-peers') };
  const roleProblem = view.isPrimary ? findPrimaryProblem(inputs) : findReplicaProblem(inputs);
  const problem = roleProblem ?? findQuorumProblem(context) ?? votingProblem;
  return problem ? { state: 'down', problem } : { state: 'electing', problem: createProblem('election-in-progress') };
}

function isReachable({ view, detector }: ShardContext, id: NodeId): boolean {
  const node = view.nodes.get(id);
  return node !== undefined && detector.getHealth(node) === 'ok';
}

function listOtherPromotableIds({ view }: ShardContext): NodeId[] {
  return getPromotableCopies(view.myShard).flatMap(({ nodeId }) => (nodeId === view.myId ? [] : nodeId));
}

function findQuorumProblem(context: ShardContext): ShardProblem | undefined {
  const { voters } = context.view.myShard;
  const unreachableIds = voters.filter((id) => !isReachable(context, id));
  return unreachableIds.length * 2 < voters.length ? undefined : createProblem('no-voter-quorum', unreachableIds);
}

function findVotingProblem({ context, voteRecovery }: StatusInputs): ShardProblem | undefined {
  if (context.isStateUnwritable) return createProblem('state-disk-full');
  const unreachableIds = voteRecovery?.awaitedVoters.filter((id) => !isReachable(context, id));
  return unreachableIds?.length ? createProblem('state-file-rolled-back', unreachableIds) : undefined;
}

function findRedundancyProblem(context: ShardContext): ShardProblem | undefined {
  const shard = context.view.myShard;
  if (!holdsData(shard)) return undefined;
  if (shard.inSync.length < getCommitFloor(context, shard)) return createProblem('too-few-copies');
  return shard.inSync.length === 1 && shard.replicas.length > 0 ? createProblem('no-replica-in-sync') : undefined;
}

/** Returns undefined unless `comparison` blocks this node's election for more than a moment. */
function findComparisonProblem(
  context: ShardContext,
  comparison: CopyComparison | undefined,
  result: ComparisonResult | undefined,
): ShardProblem | undefined {
  if (result === 'old-record') return createProblem('state-file-outdated');
  const shard = context.view.myShard;
  const otherIds = listOtherPromotableIds(context);
  if (otherIds.some((id) => isReachable(context, id) && !comparison?.isLost(id, shard))) return undefined;
  if (result === 'stale') return createProblem('data-stale', otherIds);
  const unresponsiveIds = comparison?.getUnresponsiveCopies(shard) ?? [];
  if (result !== 'pending' || unresponsiveIds.length === 0 || findQuorumProblem(context)) return undefined;
  return createProblem('awaiting-comparison', unresponsiveIds);
}

function findPrimaryProblem({ context, role: { unconfirmedState } }: StatusInputs): ShardProblem | undefined {
  const shard = context.view.myShard;
  if (!unconfirmedState) return undefined;
  if (unconfirmedState.isIntact(shard)) {
    return findComparisonProblem(context, unconfirmedState.comparison, unconfirmedState.comparisonResult);
  }
  if (unconfirmedState.isEveryCopyLost(shard)) {
    return context.data.isDurable ? createProblem('all-copies-lost') : undefined;
  }
  const otherIds = listOtherPromotableIds(context);
  return otherIds.some((id) => isReachable(context, id)) ? undefined : createProblem('primary-data-lost', otherIds);
}

function findReplicaProblem({ context, role: { replicaState } }: StatusInputs): ShardProblem | undefined {
  const shard = context.view.myShard;
  if (isPromotable(shard, context.myReplicaId)) {
    if (!context.settings.mayFailOver) return createProblem('failover-disabled', [shard.primary]);
    return findComparisonProblem(context, replicaState.comparison, replicaState.comparisonResult);
  }
  if (listOtherPromotableIds(context).some((id) => isReachable(context, id))) return undefined;
  return createProblem('no-promotable-replica', [shard.primary]);
}
