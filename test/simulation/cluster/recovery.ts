/** The liveness check: once the faults end, the cluster serves every slot again, with all replicas in sync. */
import { SLOT_COUNT } from '../../../node/protocol/slot.ts';
import { findHealthProblem, isRedundant, listDataShards, listMembers, readShardState } from './cluster-state.ts';
import type { FaultContext } from './fault-context.ts';
import { repairMembership } from './membership-repair.ts';
import type { SimulatedCluster } from './simulated-cluster.ts';
import { checkInvariant } from './violation.ts';

/** A restarted node waits up to a minute for a copy that is gone. */
const RECOVERY_TIMEOUT_MS = 100_000;
const POLL_INTERVAL_MS = 150;
const TAKEOVER_INTERVAL_MS = 6000;

/** Returns the first and the last slot of each range that no shard claims, or undefined if two claims overlap. */
function findUnassignedRanges(cluster: SimulatedCluster): number[][] | undefined {
  const claims = listDataShards(cluster).flatMap(({ slots }) => slots);
  const ranges: number[][] = [];
  let nextSlot = 0;
  for (const { first, last } of [
    ...claims.sort((one, other) => one.first - other.first),
    { first: SLOT_COUNT, last: 0 },
  ]) {
    if (first < nextSlot) return undefined;
    if (first > nextSlot) ranges.push([nextSlot, first - 1]);
    nextSlot = last + 1;
  }
  return ranges;
}

async function findProblem(cluster: SimulatedCluster): Promise<string | undefined> {
  const problem = await findHealthProblem(cluster);
  if (problem) return problem;
  if (listDataShards(cluster).some(({ moves }) => moves.length > 0)) return 'a migration has not ended';
  return findUnassignedRanges(cluster)?.length === 0 ? undefined : 'not every slot has exactly one owner';
}

/** A node rejects ADDSLOTSRANGE if that would hide keys, so each call tries a random primary. */
async function assignFreeSlots(cluster: SimulatedCluster): Promise<void> {
  const shards = listDataShards(cluster);
  const range = cluster.random.pickItem(findUnassignedRanges(cluster) ?? []);
  if (range === undefined || shards.some(({ moves }) => moves.some(({ stage }) => stage === 'handed'))) return;
  const primary =
    shards.length > 0 ? cluster.findMachine(cluster.random.pickItem(shards).primary) : cluster.machines[0];
  if (primary?.isReady) await cluster.send(primary, 'CLUSTER', 'ADDSLOTSRANGE', ...range);
}

/** Only for a cluster whose guarantees are waived. */
async function takeOverStuckShards(cluster: SimulatedCluster): Promise<void> {
  for (const shard of listDataShards(cluster)) {
    const members = listMembers(cluster, shard);
    const primary = members.find(({ nodeId }) => nodeId === shard.primary);
    const isServing = primary && (await readShardState(cluster, primary)) === 'serving';
    if (members.length === 0 || (isServing && isRedundant(cluster, shard) && shard.moves.length === 0)) continue;
    await cluster.send(isServing ? primary : cluster.random.pickItem(members), 'CLUSTER', 'FAILOVER', 'TAKEOVER');
  }
}

/** With `probesWrites`, each group of keys must also acknowledge a write. */
export async function recoverCluster(context: FaultContext, probesWrites: boolean): Promise<void> {
  const { cluster, workload } = context;
  const { scheduler, trace } = cluster;
  const deadlineMs = scheduler.nowMs + RECOVERY_TIMEOUT_MS;
  let takeoverAtMs = scheduler.nowMs + TAKEOVER_INTERVAL_MS;
  trace.addEntry('simulator', 'The faults end');
  for (let attemptCount = 1; ; attemptCount++) {
    context.endFaults();
    let problem = await findProblem(cluster);
    if (problem === undefined) {
      const groups = probesWrites ? workload.options.groups : [];
      const results = await Promise.all(groups.map((group) => workload.probeGroup(group)));
      if (!results.includes(false)) return;
      problem = 'a write is not acknowledged';
    }
    checkInvariant(scheduler.nowMs < deadlineMs, 'liveness', `The cluster has not recovered: ${problem}`);
    await Promise.all([repairMembership(cluster), assignFreeSlots(cluster)]);
    if (cluster.areGuaranteesWaived && scheduler.nowMs >= takeoverAtMs) {
      await takeOverStuckShards(cluster);
      takeoverAtMs = scheduler.nowMs + TAKEOVER_INTERVAL_MS;
    }
    await scheduler.sleep(POLL_INTERVAL_MS * Math.ceil(attemptCount / 20));
  }
}
