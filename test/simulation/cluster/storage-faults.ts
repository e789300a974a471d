/** Faults of disks, and of the people who copy or delete files. */
import { findHealthProblem, listDataShards, readShardState } from './cluster-state.ts';
import { type Fault, type FaultContext, type Files, selectStateFiles } from './fault-context.ts';
import { type Machine, STATE_FILE } from './machine.ts';
import { checkInvariant } from './violation.ts';

const CLONE_EXIT_TIMEOUT_MS = 3000;
const HANDOVER_TIMEOUT_MS = 5000;
const LOAD_TIMEOUT_MS = 30_000;
const MEBIBYTE = 1024 * 1024;

/** Returns the paths of the AOF's parts, with the last increment last. */
function listAofParts(files: Files): string[] {
  const manifest = files.get('appendonlydir/appendonly.aof.manifest')?.toString() ?? '';
  return [...manifest.matchAll(/^file (\S+)/gm)].map(([, name]) => `appendonlydir/${name}`);
}

/** Returns the generation of the state file that the AOF in `files` has last recorded. */
function readRecordedGeneration(files: Files, nodeId: string): number {
  const text = files.get(listAofParts(files).at(-1) ?? '')?.toString('latin1') ?? '';
  const annotations = [...text.matchAll(/ state=(\w+)\.(\d+) crc=[^#]*#E .*\r\n/g)];
  const [, recordedId, generation] = annotations.at(-1) ?? [];
  return recordedId === nodeId ? Number(generation) : 0;
}

/** Replaces the files of `machine`, sometimes while all other nodes restart too. */
function restartWithFiles(context: FaultContext, machine: Machine, files: Files): true {
  const { cluster } = context;
  const others = context.isDurable && cluster.random.nextBoolean() ? cluster.machines : [];
  machine.replaceFiles(files);
  machine.mayFail = true;
  for (const other of new Set([machine, ...others])) {
    other.kill();
    context.scheduleStart(other);
  }
  return true;
}

function hasDetectedRollback({ state }: Machine): boolean {
  return state?.recoveredShardIds !== undefined;
}

/** For a machine whose node stays in the cluster. These need a durable configuration. */
export const DATA_FILE_FAULTS: Record<string, Fault> = {
  'corrupt-aof'(context, machine) {
    const { random } = context.cluster;
    const { files } = machine.disk;
    const path = random.pickItem([...listAofParts(files), 'appendonlydir/appendonly.aof.manifest']);
    const bytes = Buffer.from(files.get(path) ?? '');
    if (bytes.length === 0 || !context.budget.permitsDataLoss([machine])) return false;
    context.budget.recordDataLoss(machine);
    bytes[random.nextInteger(bytes.length)] ^= 1 << random.nextInteger(8);
    return restartWithFiles(context, machine, files.set(path, bytes));
  },

  'truncate-aof'(context, machine) {
    const { random } = context.cluster;
    const { files } = machine.disk;
    const path = listAofParts(files).at(-1) ?? '';
    const bytes = files.get(path);
    if (bytes === undefined || !context.budget.permitsStaleCopy(machine)) return false;
    context.budget.recordStaleCopy(machine);
    const lostBytes = 1 + random.nextInteger(random.pickItem([300, 3000, bytes.length]));
    return restartWithFiles(
      context,
      machine,
      files.set(path, bytes.subarray(0, Math.max(0, bytes.length - lostBytes))),
    );
  },

  'roll-back-data'(context, machine) {
    const backup = context.pickBackup(machine);
    if (backup === undefined || !context.budget.permitsStaleCopy(machine)) return false;
    context.budget.recordStaleCopy(machine);
    return restartWithFiles(context, machine, new Map([...backup, ...selectStateFiles(machine.disk.files)]));
  },

  /** The AOF is the witness, so the network may be in any state. */
  async 'roll-back-state'(context, machine) {
    const { cluster } = context;
    const { files } = machine.disk;
    const stateFile = context.pickBackup(machine)?.get(STATE_FILE);
    if (stateFile === undefined || !machine.isReady || machine.mayFail) return false;
    if (readRecordedGeneration(files, machine.nodeId) <= JSON.parse(stateFile.toString()).generation) return false;
    if (!context.budget.acquireVoteLoss(machine)) return false;
    context.clockResetAtMs = cluster.scheduler.nowMs;
    machine.replaceFiles(files.set(STATE_FILE, stateFile));
    machine.start();
    // No other fault may destroy the witness before the node has stored what it found.
    const isDetected = await cluster.scheduler.waitUntil(() => hasDetectedRollback(machine), LOAD_TIMEOUT_MS);
    checkInvariant(isDetected, 'undetected-rollback', `${machine.name} has not detected its older state file`);
    return true;
  },

  /** Only the peers are witnesses, so they must be reachable. */
  async 'roll-back-directory'(context, machine) {
    const { cluster, budget } = context;
    if (!(await context.restoreHealth())) return false;
    const backup = context.pickBackup(machine);
    if (backup === undefined || !budget.permitsStaleCopy(machine) || !budget.acquireVoteLoss(machine)) return false;
    budget.recordStaleCopy(machine);
    context.clockResetAtMs = cluster.scheduler.nowMs;
    machine.replaceFiles(backup);
    machine.mayFail = true;
    machine.start();
    await cluster.scheduler.waitUntil(async () => !(await findHealthProblem(cluster)), 5000, 200);
    return true;
  },

  async 'clone-directory'(context, original) {
    const { cluster } = context;
    if (!(await context.restoreHealth())) return false;
    const clone = cluster.createMachine('clone');
    clone.replaceFiles(original.disk.files);
    // Then only the peers can tell.
    if (cluster.machines.length > 2 && cluster.random.nextBoolean()) {
      cluster.setPartition((source, destination) => source === clone && destination === original);
    }
    clone.isClone = true;
    clone.start();
    await cluster.scheduler.waitUntil(() => !clone.isRunning || clone.isReady, LOAD_TIMEOUT_MS);
    await cluster.scheduler.waitUntil(() => !clone.isRunning, CLONE_EXIT_TIMEOUT_MS);
    checkInvariant(!clone.isRunning, 'duplicate-process', `A clone of ${original.name} keeps running`);
    cluster.setPartition(undefined);
    return true;
  },

  /** The node's reserve is used up too, or the free space is not reported, as under a quota. */
  'fill-disk'({ cluster: { random, scheduler } }, machine) {
    const { usedBytes, reservedBytes } = machine.disk;
    const capacityBytes = random.pickItem([0, usedBytes - reservedBytes + random.nextInteger(3000), usedBytes]);
    const untilMs = scheduler.nowMs + random.nextInteger(6000);
    machine.setDiskFault({ untilMs, capacityBytes, hidesCapacity: random.nextBoolean() });
  },

  async 'fill-primary-disk'(context) {
    const { cluster } = context;
    if (!(await context.restoreHealth())) return false;
    const shard = cluster.random.pickItem(listDataShards(cluster).filter(({ inSync }) => inSync.length > 1));
    const primary = shard && cluster.findMachine(shard.primary);
    if (!primary) return false;
    const untilMs = cluster.scheduler.nowMs + HANDOVER_TIMEOUT_MS;
    primary.setDiskFault({ untilMs, capacityBytes: primary.disk.usedBytes + MEBIBYTE });
    const hasHandedOver = async () => (await readShardState(cluster, primary)) !== 'serving';
    const isInTime = await cluster.scheduler.waitUntil(hasHandedOver, HANDOVER_TIMEOUT_MS - 100, 100);
    checkInvariant(isInTime, 'full-disk-handover', `${primary.name} stays the primary although its disk is full`);
    return true;
  },

  'io-error'({ cluster: { random, scheduler } }, machine) {
    const failingOperation = random.pickItem(['write', 'sync'] as const);
    machine.setDiskFault({ untilMs: scheduler.nowMs + random.nextInteger(1500), failingOperation });
  },

  /** The node finds out when it restarts. */
  'unreadable-sector'(context, machine) {
    if (!context.budget.permitsDataLoss([machine])) return false;
    context.budget.recordDataLoss(machine);
    machine.kill();
    machine.setDiskFault({ untilMs: context.cluster.scheduler.nowMs + 10, failingOperation: 'read' });
    machine.start();
    return true;
  },
};

export const DISK_FAULTS: Record<string, Fault> = {
  'stall-disk'({ cluster: { random, scheduler } }, machine) {
    machine.diskStalledUntilMs = scheduler.nowMs + random.nextInteger(4000);
  },

  'slow-disk'({ cluster: { random } }, machine) {
    machine.maxSyncLatencyMs = random.pickItem([1, 30, 100]);
  },

  'wipe-data'(context, machine) {
    if (!context.budget.permitsDataLoss([machine])) return false;
    context.budget.recordDataLoss(machine);
    return restartWithFiles(context, machine, selectStateFiles(machine.disk.files));
  },

  'wipe-directory': (context, machine) =>
    context.budget.acquireNodeLoss(machine) && restartWithFiles(context, machine, new Map()),

  'delete-state-file'(context, machine) {
    const { files } = machine.disk;
    files.delete(STATE_FILE);
    return context.budget.acquireNodeLoss(machine) && restartWithFiles(context, machine, files);
  },
};
