/** Commands that an operator sends at any time, whatever the state of the cluster. None waits for its reply. */
import { listDataShards, listMembers } from './cluster-state.ts';
import type { Fault } from './fault-context.ts';
import type { Machine } from './machine.ts';
import { repairMembership } from './membership-repair.ts';
import { includesSlot } from './record-monitor.ts';
import type { SimulatedCluster } from './simulated-cluster.ts';

/** No key is in these slots, so operators can contend for them. */
export const EMPTY_SLOTS = [0, 1, 2, 3, 4, 5, 6, 7];

const IDLE_FAILOVER_TIMEOUT_MS = 2500;

function findPrimary(cluster: SimulatedCluster, machine: Machine): Machine | undefined {
  const shard = cluster.monitor.shards.get(cluster.getNodeRecord(machine)?.shardId ?? '');
  return shard && cluster.findMachine(shard.latest.primary);
}

function pickReplica(cluster: SimulatedCluster): Machine | undefined {
  const isReplica = (machine: Machine) => machine.isReady && (findPrimary(cluster, machine) ?? machine) !== machine;
  return cluster.random.pickItem(cluster.machines.filter(isReplica));
}

/** Adapts an action that needs a running replica and its primary. */
function withReplica(action: (cluster: SimulatedCluster, replica: Machine, primary: Machine) => unknown): Fault {
  return async ({ cluster }) => {
    const replica = pickReplica(cluster);
    if (replica) await action(cluster, replica, findPrimary(cluster, replica) as Machine);
    return replica !== undefined;
  };
}

function forceFailover(cluster: SimulatedCluster, replica: Machine): void {
  void cluster.send(replica, 'CLUSTER', 'FAILOVER', 'FORCE');
}

export const OPERATOR_ACTIONS: Record<string, Fault> = {
  failover: withReplica((cluster, replica) => void cluster.send(replica, 'CLUSTER', 'FAILOVER')),
  'failover-force': withReplica(forceFailover),

  /** The fastest way to two nodes that both act as primary. */
  'failover-isolated-primary': withReplica((cluster, replica, primary) => {
    if (cluster.random.nextBoolean(0.3)) primary.process?.block(cluster.random.nextInteger(1500));
    cluster.isolate(primary);
    forceFailover(cluster, replica);
    return cluster.scheduler.sleep(1000);
  }),

  /** A write that the old primary cannot commit would block the reads of its key there, and so hide a stale read. */
  async 'failover-idle-primary'({ cluster, workload }) {
    const { scheduler } = cluster;
    const replica = pickReplica(cluster);
    const primary = replica && findPrimary(cluster, replica);
    const shard = listDataShards(cluster).find((record) => record.primary === primary?.nodeId);
    const group = workload.options.groups.find(({ slot }) => shard && includesSlot(shard.slots, slot));
    if (!replica || !primary || !group) return false;
    const endMs = scheduler.nowMs + IDLE_FAILOVER_TIMEOUT_MS;
    workload.readOnlyUntilMs = endMs;
    await scheduler.sleep(100);
    cluster.isolate(primary);
    forceFailover(cluster, replica);
    const probe = () => workload.probeReadAfterWrite(group, replica.address, primary.address);
    // The probe must not be redirected to the old primary.
    await scheduler.waitUntil(() => findPrimary(cluster, replica) === replica, endMs - scheduler.nowMs);
    await scheduler.waitUntil(probe, endMs - scheduler.nowMs, 50);
    workload.readOnlyUntilMs = 0;
    return true;
  },

  /** As `failover-isolated-primary` after the primary has dropped its replicas, so that it takes its lease from the voters. */
  'failover-eligible-replica': withReplica(async (cluster, replica, primary) => {
    const isReplica = (machine: Machine) => machine !== primary && findPrimary(cluster, machine) === primary;
    cluster.isolate(...cluster.machines.filter(isReplica));
    await cluster.scheduler.sleep(1800);
    cluster.isolate(primary);
    for (const delayMs of [600, 600, 1200]) {
      forceFailover(cluster, replica);
      await cluster.scheduler.sleep(delayMs);
    }
  }),

  'move-replica': withReplica(async (cluster, replica, primary) => {
    const { random, scheduler } = cluster;
    void cluster.send(replica, 'CLUSTER', 'REPLICATE', random.pickItem(cluster.monitor.latestRecords).primary);
    if (random.nextBoolean()) return;
    // Back again, while the other shard may still be voting on it.
    await scheduler.sleep(random.nextInteger(80));
    void cluster.send(replica, 'CLUSTER', 'REPLICATE', primary.nodeId);
  }),

  'detach-replica': withReplica((cluster, replica) => {
    replica.isDetaching = true;
    void cluster.send(replica, 'CLUSTER', 'REPLICATE', 'NO', 'ONE').then((reply) => {
      replica.hasDetached = reply === 'OK';
      replica.isDetaching = !replica.hasDetached;
    });
  }),

  'reset-replica'({ cluster, budget }) {
    const replica = pickReplica(cluster);
    if (!replica || !budget.acquireNodeLoss(replica)) return false;
    void cluster.send(replica, 'CLUSTER', 'RESET');
    return true;
  },

  'forget-node'({ cluster, budget }, machine) {
    const victim = cluster.random.pickItem(cluster.machines.filter((other) => other !== machine && other.state));
    if (!victim || !budget.acquireNodeLoss(victim)) return false;
    void cluster.send(machine, 'CLUSTER', 'FORGET', victim.nodeId);
    return true;
  },

  'add-replica'({ cluster }) {
    if (cluster.machines.length >= 7) return false;
    const machine = cluster.createMachine(`node${cluster.machines.length}`);
    cluster.machines.push(machine);
    machine.start();
    cluster.scheduler.scheduleAfter(100, async () => {
      for (let stepCount = 0; stepCount < 3; stepCount++, await cluster.scheduler.sleep(150)) {
        await repairMembership(cluster, [machine]);
      }
    });
    return true;
  },

  'repair-membership': ({ cluster }) => void repairMembership(cluster),

  takeover({ cluster, budget }) {
    const shard = cluster.random.pickItem(listDataShards(cluster));
    const member = shard && cluster.random.pickItem(listMembers(cluster, shard));
    if (!member || !budget.acquireForcedCommand('CLUSTER FAILOVER TAKEOVER')) return false;
    void cluster.send(member, 'CLUSTER', 'FAILOVER', 'TAKEOVER');
    return true;
  },

  /** All primaries claim a slot at once. */
  async 'contend-for-slot'({ cluster }) {
    const slot = cluster.random.pickItem(EMPTY_SLOTS);
    const primaries = listDataShards(cluster).flatMap(({ primary }) => cluster.findMachine(primary) ?? []);
    for (const primary of primaries) void cluster.send(primary, 'CLUSTER', 'DELSLOTS', slot);
    await cluster.scheduler.sleep(cluster.random.nextInteger(200));
    for (const primary of primaries) void cluster.send(primary, 'CLUSTER', 'ADDSLOTS', slot);
  },

  rewrite({ cluster }, machine) {
    machine.hasRequestedAof = true;
    void cluster.send(machine, 'BGREWRITEAOF');
  },

  save: ({ cluster }, machine) => void cluster.send(machine, 'BGSAVE'),
};
