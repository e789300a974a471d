/**
 * Decides whether a destructive fault stays within docs/guarantees.md.
 *
 * A fault that does not is skipped, unless the seed allows data loss. Then it is injected, and the guarantees are
 * waived from that time on: the cluster must still recover and converge, but may need an operator's TAKEOVER.
 */
import { getPromotableCopies, type ShardRecord } from '../../../node/cluster/protocol/topology/records.ts';
import { readShardState } from './cluster-state.ts';
import type { Machine } from './machine.ts';
import type { SimulatedCluster } from './simulated-cluster.ts';

export class FaultBudget {
  private readonly cluster: SimulatedCluster;
  private readonly allowsDataLoss: boolean;
  /** The ids of the nodes that have lost their state files, or that an operator has begun to remove. */
  private readonly lostNodeIds = new Set<string>();
  private hasLostVotes = false;

  constructor(cluster: SimulatedCluster, allowsDataLoss: boolean) {
    this.cluster = cluster;
    this.allowsDataLoss = allowsDataLoss;
  }

  /** Removes from `damagedMachines` each machine that holds all acknowledged writes on its disk again. */
  async refresh(): Promise<void> {
    const { cluster } = this;
    const checkMachine = async (machine: Machine) => {
      const { process } = machine;
      const state = await readShardState(cluster, machine);
      if (state !== 'serving' && state !== 'in-sync') return;
      const { loading, aof_buffer_length: unwrittenBytes = '0' } = await cluster.readInfo(
        machine,
        'INFO',
        'persistence',
      );
      if (loading === '0' && unwrittenBytes === '0' && machine.process === process)
        cluster.damagedMachines.delete(machine);
    };
    await Promise.all([...cluster.damagedMachines].filter(({ isBlocked }) => !isBlocked).map(checkMachine));
  }

  /** Returns true if `machines` may lose their data. The caller then destroys it, and calls `recordDataLoss`. */
  permitsDataLoss(machines: readonly Machine[]): boolean {
    return this.allowsDataLoss || this.hasOtherIntactCopies(machines);
  }

  /** As `permitsDataLoss`, for a loss that the node cannot detect by itself. */
  permitsStaleCopy(machine: Machine): boolean {
    return this.allowsDataLoss || (this.cluster.damagedMachines.size === 0 && this.hasOtherIntactCopies([machine]));
  }

  recordDataLoss(machine: Machine): void {
    const { cluster } = this;
    if (!this.hasOtherIntactCopies([machine])) cluster.waiveGuarantees(`${machine.name} had the last intact copy`);
    cluster.damagedMachines.add(machine);
  }

  recordStaleCopy(machine: Machine): void {
    const { cluster } = this;
    if (cluster.damagedMachines.size > 0) cluster.waiveGuarantees(`${machine.name} is not the only damaged copy`);
    this.recordDataLoss(machine);
  }

  /** Returns true if the node on `machine` may lose its id with its votes and its data, and records that loss. */
  acquireNodeLoss(machine: Machine): boolean {
    const isTolerated = !this.hasLostVotes && !this.listRecords().some((record) => isSoleVoter(record, machine));
    if (!(isTolerated || this.allowsDataLoss) || !this.permitsDataLoss([machine])) return false;
    if (!isTolerated) this.cluster.waiveGuarantees(`${machine.name} may have been needed for a majority of voters`);
    this.recordDataLoss(machine);
    this.lostNodeIds.add(machine.nodeId);
    this.hasLostVotes = true;
    return true;
  }

  /** Returns true if the state file of `machine` may be rolled back, and records that. A sole voter has no witness. */
  acquireVoteLoss(machine: Machine): boolean {
    if (this.hasLostVotes || this.cluster.monitor.soleVoterIds.has(machine.nodeId)) return false;
    if (this.listRecords().some((record) => isSoleVoter(record, machine))) return false;
    this.hasLostVotes = true;
    return true;
  }

  /** Returns true if an operator may send a command that accepts data loss, and records that. */
  acquireForcedCommand(name: string): boolean {
    if (this.allowsDataLoss) this.cluster.waiveGuarantees(`an operator sends ${name}`);
    return this.allowsDataLoss;
  }

  /** Returns each record that is or may become the latest of its shard. */
  private listRecords(): ShardRecord[] {
    return [...this.cluster.monitor.shards.values()].flatMap(({ latest, proposals }) => [latest, ...proposals]);
  }

  private hasOtherIntactCopies(victims: readonly Machine[]): boolean {
    const { cluster } = this;
    const isIntact = ({ nodeId }: { nodeId: string }) => {
      const machine = cluster.findMachine(nodeId);
      if (machine === undefined || victims.includes(machine)) return false;
      return !cluster.damagedMachines.has(machine) && !this.lostNodeIds.has(nodeId);
    };
    const isAffected = (record: ShardRecord) =>
      getPromotableCopies(record).some(({ nodeId }) => victims.some((victim) => victim.nodeId === nodeId));
    return this.listRecords().every((record) => !isAffected(record) || getPromotableCopies(record).some(isIntact));
  }
}

function isSoleVoter({ voters }: ShardRecord, { nodeId }: Machine): boolean {
  return voters.length === 1 && voters[0] === nodeId;
}
