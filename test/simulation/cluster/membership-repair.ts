/** What an operator does about nodes that were wiped, removed or given a new address. No step can lose a write. */
import { ReplyError } from '../../../node/protocol/errors.ts';
import { listDataShards, listMembers, listNodeRecords } from './cluster-state.ts';
import { CLIENT_PORT, type Machine, STATE_FILE } from './machine.ts';
import type { SimulatedCluster } from './simulated-cluster.ts';

/** A node that still considers itself a primary with keys waits 5 s before it refuses. */
const RESET_TIMEOUT_MS = 7000;

function findNodeRecord({ state }: Machine, nodeId: string) {
  return state?.records.filter((record) => record.kind === 'node').find(({ id }) => id === nodeId);
}

function restartEmpty(cluster: SimulatedCluster, machine: Machine, keptFiles: [string, Buffer][] = []): void {
  cluster.trace.addEntry('operator', `deletes the files of ${machine.name}`);
  machine.replaceFiles(new Map(keptFiles));
  machine.start();
}

async function resetForgottenNode(cluster: SimulatedCluster, machine: Machine): Promise<void> {
  const { nodeId } = machine;
  const isInformed = cluster.getNodeRecord(machine)?.standing === 'forgotten';
  const reply = isInformed ? await cluster.sendWithTimeout(machine, ['CLUSTER', 'RESET'], RESET_TIMEOUT_MS) : undefined;
  if (machine.nodeId === nodeId && (!isInformed || reply instanceof ReplyError)) restartEmpty(cluster, machine);
}

/** For a node that has lost its state file, but not its data. The cluster has other copies, or has waived them. */
async function removeOrphanedKeys(cluster: SimulatedCluster, machine: Machine): Promise<boolean> {
  const isAlone = () =>
    machine.state?.records.length === 2 && !cluster.monitor.shards.has(cluster.getNodeRecord(machine)?.shardId ?? '');
  if (!isAlone()) return false;
  const [keyCount] = (await cluster.sendBatch(machine, [['DBSIZE']])) ?? [];
  if (keyCount === 0) return false;
  const stateFile = machine.disk.files.get(STATE_FILE);
  if (typeof keyCount === 'number' && isAlone() && stateFile) restartEmpty(cluster, machine, [[STATE_FILE, stateFile]]);
  return true;
}

function hasDataShard(cluster: SimulatedCluster, machine: Machine): boolean {
  return listDataShards(cluster).some(({ id }) => id === cluster.getNodeRecord(machine)?.shardId);
}

async function joinSmallestShard(cluster: SimulatedCluster, machine: Machine): Promise<void> {
  const shards = listDataShards(cluster);
  const { shardId } = cluster.getNodeRecord(machine) ?? {};
  const home = shards.find(({ id }) => id === machine.state?.homeShardId);
  if (hasDataShard(cluster, machine) && (home === undefined || home.id === shardId)) return;
  // A shard that still counts on this node's copy gets it back.
  const [smallest] = shards.toSorted(
    (one, other) => listMembers(cluster, one).length - listMembers(cluster, other).length,
  );
  const shard = home ?? smallest;
  const reply = shard && (await cluster.send(machine, 'CLUSTER', 'REPLICATE', shard.primary));
  const hasObsoleteKeys = machine.isDetaching && home === undefined && reply instanceof ReplyError;
  if (hasObsoleteKeys && reply.message.includes('must be empty') && !hasDataShard(cluster, machine))
    await cluster.send(machine, 'FLUSHALL');
}

async function repairNode(cluster: SimulatedCluster, machine: Machine): Promise<void> {
  const nodes = listNodeRecords(cluster);
  const isForgotten = (nodeId: string) => nodes.some(({ id, standing }) => id === nodeId && standing === 'forgotten');
  if (isForgotten(machine.nodeId)) return resetForgottenNode(cluster, machine);
  if (await removeOrphanedKeys(cluster, machine)) return;

  const isUnknown = (other: Machine) =>
    other.isReady &&
    !isForgotten(other.nodeId) &&
    (other.state?.records.length !== 2 || cluster.monitor.shards.has(cluster.getNodeRecord(other)?.shardId ?? '')) &&
    findNodeRecord(machine, other.nodeId)?.address.host !== other.address;
  const stranger = cluster.machines.find((other) => other !== machine && isUnknown(other));
  if (stranger) await cluster.send(machine, 'CLUSTER', 'MEET', stranger.address, CLIENT_PORT);

  const isLost = (id: string) => !cluster.findMachine(id) && !isForgotten(id) && findNodeRecord(machine, id);
  const lost = cluster.random.pickItem(nodes.filter(({ id }) => isLost(id)));
  if (lost) await cluster.send(machine, 'CLUSTER', 'FORGET', lost.id);
  await joinSmallestShard(cluster, machine);
}

/** Takes the next steps for each of `machines`. Call it until the cluster is healthy. */
export async function repairMembership(cluster: SimulatedCluster, machines = cluster.machines): Promise<void> {
  const available = machines.filter(({ isReady, isBlocked }) => isReady && !isBlocked);
  await Promise.all(available.map((machine) => repairNode(cluster, machine)));
}
