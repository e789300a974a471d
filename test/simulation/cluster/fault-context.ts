/** What the faults and the operator's actions of one simulation share. */
import { FAST_NETWORK } from '../platform/network.ts';
import { findHealthProblem } from './cluster-state.ts';
import { FaultBudget } from './fault-budget.ts';
import { type Machine, STATE_FILE } from './machine.ts';
import { repairMembership } from './membership-repair.ts';
import type { SimulatedCluster } from './simulated-cluster.ts';
import type { Workload } from './workload.ts';

const RESTART_DELAYS_MS = [1, 100, 700, 3000];
const RESTART_AFTER_FAILURE_MS = 500;
const HEALTH_TIMEOUT_MS = 6000;
/** Long enough for each node to send its neighbours a heartbeat. */
const HEARTBEAT_ROUND_MS = 600;

/** Returns or resolves to false if it has done nothing, because the cluster is not in a state that it needs. */
// biome-ignore lint/suspicious/noConfusingVoidType: most faults have no precondition
export type Fault = (context: FaultContext, machine: Machine) => boolean | void | Promise<boolean | void>;

export type Files = Map<string, Buffer>;

export function selectStateFiles(files: Files): Files {
  return new Map([...files].filter(([path]) => path.startsWith(STATE_FILE)));
}

export class FaultContext {
  readonly cluster: SimulatedCluster;
  readonly workload: Workload;
  readonly budget: FaultBudget;
  /** False if a restart loses data, or must assume that it has. */
  readonly isDurable: boolean;
  /** When a state file was rolled back, and with it the lag of that node's clock. */
  clockResetAtMs: number | undefined;
  private readonly backups = new Map<string, Files[]>();

  constructor(cluster: SimulatedCluster, workload: Workload, isDurable: boolean, allowsDataLoss: boolean) {
    this.cluster = cluster;
    this.workload = workload;
    this.isDurable = isDurable;
    this.budget = new FaultBudget(cluster, allowsDataLoss);
    cluster.onExit = (machine) => void (isDurable || this.budget.recordDataLoss(machine));
    cluster.onExpectedFailure = (machine, areFilesUnusable) => {
      if (!cluster.machines.includes(machine)) return;
      // As the node's error message advises.
      if (areFilesUnusable) machine.replaceFiles(selectStateFiles(machine.disk.files));
      cluster.scheduler.scheduleAfter(RESTART_AFTER_FAILURE_MS, () => machine.start());
    };
  }

  /** Returns true if the processes on `machines` may end. */
  permitsExit(machines: readonly Machine[]): boolean {
    return this.isDurable || this.budget.permitsDataLoss(machines);
  }

  scheduleStart(machine: Machine): void {
    const { scheduler, random } = this.cluster;
    scheduler.scheduleAfter(random.pickItem(RESTART_DELAYS_MS), () => machine.start());
  }

  /** Copies the directory of each machine, as a file system snapshot would. */
  takeBackups(): void {
    for (const { nodeId, disk } of this.cluster.machines) this.backups.getOrInsert(nodeId, []).push(disk.files);
  }

  pickBackup({ nodeId }: Machine): Files | undefined {
    const backups = nodeId === '' ? [] : (this.backups.get(nodeId) ?? []);
    return this.cluster.random.pickItem(backups.filter((files) => files.has(STATE_FILE)));
  }

  /** Ends all faults of the network and the disks, and starts all nodes. */
  endFaults(): void {
    const { cluster } = this;
    cluster.setPartition(undefined);
    cluster.network.conditions = FAST_NETWORK;
    for (const machine of cluster.machines) {
      machine.diskStalledUntilMs = 0;
      machine.maxSyncLatencyMs = Math.min(machine.maxSyncLatencyMs, 5);
      machine.setDiskFault(undefined);
      machine.start();
    }
  }

  /** Ends all faults, and resolves to true if the cluster is healthy soon afterwards. */
  async restoreHealth(): Promise<boolean> {
    const { cluster } = this;
    const isHealthy = async () => {
      this.endFaults();
      if ((await findHealthProblem(cluster)) === undefined) return true;
      await repairMembership(cluster);
      return false;
    };
    if (!(await cluster.scheduler.waitUntil(isHealthy, HEALTH_TIMEOUT_MS, 200))) return false;
    await cluster.scheduler.sleep(HEARTBEAT_ROUND_MS);
    await this.budget.refresh();
    return isHealthy();
  }
}
