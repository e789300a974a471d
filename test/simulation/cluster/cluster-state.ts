/** Questions about the present state of a simulated cluster, answered from its state files and CLUSTER INFO. */
import {
  type ClusterRecord,
  holdsData,
  type NodeRecord,
  type ShardRecord,
  supersedes,
} from '../../../node/cluster/protocol/topology/records.ts';
import type { Machine } from './machine.ts';
import type { SimulatedCluster } from './simulated-cluster.ts';

/** Returns the newest version of each record that some state file holds. */
function mergeRecords({ machines }: SimulatedCluster): Map<string, ClusterRecord> {
  const records = new Map<string, ClusterRecord>();
  for (const record of machines.flatMap(({ state }) => state?.records ?? [])) {
    const known = records.get(record.id);
    if (!known || supersedes(record, known)) records.set(record.id, record);
  }
  return records;
}

export function listNodeRecords(cluster: SimulatedCluster): NodeRecord[] {
  return [...mergeRecords(cluster).values()].filter((record) => record.kind === 'node');
}

/** Returns the shards that have slots or migrations, and a member that is not forgotten. */
export function listDataShards(cluster: SimulatedCluster): ShardRecord[] {
  const records = mergeRecords(cluster);
  const isKnown = (id: string) =>
    ((records.get(id) as NodeRecord | undefined)?.standing ?? 'forgotten') !== 'forgotten';
  return [...records.values()]
    .filter((record) => record.kind === 'shard')
    .filter((shard) => holdsData(shard) && [shard.primary, ...shard.replicas].some(isKnown));
}

/** Returns the machines whose nodes name `shard` as theirs. */
export function listMembers(cluster: SimulatedCluster, shard: ShardRecord): Machine[] {
  return cluster.machines.filter((machine) => cluster.getNodeRecord(machine)?.shardId === shard.id);
}

export function isRedundant(cluster: SimulatedCluster, shard: ShardRecord): boolean {
  const members = listMembers(cluster, shard);
  const isInSync = ({ nodeId }: Machine) => shard.inSync.some((copy) => copy.nodeId === nodeId);
  return (
    shard.inSync.length === members.length && shard.replicas.length === members.length - 1 && members.every(isInSync)
  );
}

export async function readShardState(cluster: SimulatedCluster, machine: Machine): Promise<string | undefined> {
  return machine.isReady ? (await cluster.readInfo(machine, 'CLUSTER', 'INFO')).cluster_shard_state : undefined;
}

/** Resolves to undefined if all nodes know each other, and each serves a shard or is in sync with it. */
export async function findHealthProblem(cluster: SimulatedCluster): Promise<string | undefined> {
  const { machines } = cluster;
  const unavailable = machines.find(({ isReady, isBlocked }) => !isReady || isBlocked);
  if (unavailable) return `${unavailable.name} is not running`;
  const nodes = listNodeRecords(cluster).filter(({ standing }) => standing !== 'forgotten');
  const absent = nodes.find(({ id, failed, standing }) => failed || standing !== 'member' || !cluster.findMachine(id));
  if (absent) return `${cluster.formatNodeId(absent.id)} is failed or leaving`;
  const shards = listDataShards(cluster);
  const degraded = shards.find((shard) => !isRedundant(cluster, shard));
  if (degraded) return `not all members of shard ${degraded.id.slice(0, 4)} are in sync`;
  if (shards.flatMap(({ inSync }) => inSync).length < machines.length) return 'a node belongs to no shard';
  const isCurrent = ({ state }: Machine) =>
    nodes.every((node) => state?.records.some(({ id, stamp }) => id === node.id && stamp === node.stamp));
  const outdated = machines.find((machine) => !isCurrent(machine));
  if (outdated) return `${outdated.name} has an outdated record of a node`;

  const states = await Promise.all(machines.map((machine) => readShardState(cluster, machine)));
  const index = states.findIndex((state) => state !== 'serving' && state !== 'in-sync');
  return index < 0 ? undefined : `${machines[index].name} is ${states[index] ?? 'not replying'}`;
}
