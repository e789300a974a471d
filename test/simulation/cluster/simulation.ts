/** One seed: a cluster forms, runs a workload through faults and operator actions, and must then recover intact. */
import { isDeepStrictEqual } from 'node:util';
import { getAllocatedBytes } from '../../../node/memory/heap.ts';
import type { SeededRandom } from '../platform/random.ts';
import { type Fault, FaultContext } from './fault-context.ts';
import { readConvergedData } from './final-data.ts';
import { checkCalls, checkClocks, checkFinalData } from './history-checks.ts';
import { FIXED_GROUPS, MIGRATING_GROUPS } from './key-groups.ts';
import { NETWORK_CONDITIONS, NETWORK_FAULTS } from './network-faults.ts';
import { OPERATOR_ACTIONS } from './operator-actions.ts';
import { PROCESS_FAULTS } from './process-faults.ts';
import { recoverCluster } from './recovery.ts';
import { Resharding } from './resharding.ts';
import { type ClusterOptions, SimulatedCluster } from './simulated-cluster.ts';
import { DATA_FILE_FAULTS, DISK_FAULTS } from './storage-faults.ts';
import type { Trace } from './trace.ts';
import { checkInvariant } from './violation.ts';
import { Workload } from './workload.ts';

export type Topology = readonly [nodeCount: number, shardCount: number];

/** Small clusters are cheap, and tolerate the fewest faults. */
const TOPOLOGIES: readonly Topology[] = [
  [2, 1],
  [3, 1],
  [3, 1],
  [3, 1],
  [4, 1],
  [3, 2],
  [4, 2],
  [4, 2],
  [5, 2],
  [6, 3],
];
/** Most failures need few faults, and are then easier to read. */
const FAULT_COUNTS = [3, 4, 6, 12];
/** Two clocks together stay within what the lease allows. */
const CLOCK_RATES = [0.96, 1, 1.04];

export const FAULTS: Record<string, Fault> = {
  ...PROCESS_FAULTS,
  ...NETWORK_FAULTS,
  ...DISK_FAULTS,
  ...DATA_FILE_FAULTS,
  ...OPERATOR_ACTIONS,
};

/** Replaces choices of the seed. */
export interface SimulationOptions {
  readonly topology?: Topology;
  /** Names in `FAULTS`. With this, the nodes are durable and no fault exceeds the guarantees. */
  readonly faults?: readonly string[];
}

export interface SimulationResult {
  /** Undefined if the seed has passed. */
  readonly error: Error | undefined;
  readonly trace: Trace;
}

function chooseClusterOptions(
  random: SeededRandom,
  [nodeCount, shardCount]: Topology,
  isDurable: boolean,
): ClusterOptions {
  const wallSkewsMs = random.nextBoolean(0.3) ? [0, 3000, 60_000] : [0];
  const slowReadProbability = random.pickItem([0, 0.02, 0.2]);
  const settings = {
    'repl-backlog-size': random.pickItem([1024, 16 * 1024, 256 * 1024]),
    'repl-diskless-sync': random.pickItem(['yes', 'yes', 'no']),
    'auto-aof-rewrite-min-size': random.pickItem([4096, 64 * 1024, 64 * 1024 * 1024]),
    'busy-reply-threshold': random.pickItem([500, 5000]),
    rdbcompression: random.pickItem(['yes', 'no']),
    save: random.pickItem(['', '3600 1', '2 1']),
    ...(!isDurable && random.pickItem<Record<string, string>>([{ appendonly: 'no' }, { appendfsync: 'everysec' }])),
  };
  const createClockOptions = () => ({
    rate: random.pickItem(CLOCK_RATES),
    wallSkewMs: random.pickItem(wallSkewsMs),
    slowReadProbability,
  });
  return { nodeCount, shardCount, settings, createClockOptions };
}

/** Each seed omits most kinds of fault, so that the remaining ones repeat and combine. */
function chooseFaultNames(random: SeededRandom, isDurable: boolean): string[] {
  const probability = random.pickItem([0.15, 0.4]);
  const names = Object.keys(FAULTS).filter((name) => isDurable || !(name in DATA_FILE_FAULTS));
  return ['kill', 'power-loss', 'end-partition', ...names.filter(() => random.nextBoolean(probability))];
}

/** Every step after the first tries `requiredName`, until that fault has been injected. */
async function injectFaults(context: FaultContext, names: readonly string[], requiredName?: string): Promise<void> {
  const { cluster } = context;
  const { random, scheduler, trace } = cluster;
  const stepCount = random.pickItem(FAULT_COUNTS);
  for (let step = 0; step < stepCount; step++) {
    context.takeBackups();
    await context.budget.refresh();
    const isRequired = requiredName !== undefined && step > 0 && !(`fault ${requiredName}` in trace.counters);
    const name = isRequired ? requiredName : random.pickItem(names);
    const machine = random.pickItem(cluster.machines);
    if (!machine.isRunning) machine.start();
    else {
      trace.addEntry('fault', `${name} ${machine.name}`);
      if ((await FAULTS[name](context, machine)) === false) trace.addEntry('fault', `${name} is skipped`);
      else trace.incrementCounter(`fault ${name}`);
    }
    await scheduler.sleep(random.nextInteger(random.pickItem([15, 150, 800, 2500])));
  }
}

/** Counts what only the nodes know, and checks that none has a problem that needs an operator. */
async function inspectNodes(cluster: SimulatedCluster): Promise<void> {
  for (const machine of cluster.machines) {
    const paths = [...machine.disk.files.keys()];
    const info = await cluster.readInfo(machine, 'INFO', 'persistence', 'cluster_info');
    cluster.trace.incrementCounter('AOF rewrite', Number(info.aof_rewrites));
    cluster.trace.incrementCounter('quarantine', Number(paths.some((path) => path.startsWith('quarantine-'))));
    cluster.trace.incrementCounter('torn write', Number(paths.some((path) => path.endsWith('.torn'))));
    if (cluster.areGuaranteesWaived) continue;
    checkInvariant(
      !info.storage_quarantine0,
      'history',
      `${machine.name} has quarantined writes that its primary lacks`,
    );
    const slots = info.cluster_unowned_key_slots;
    checkInvariant(!slots, 'slot-ownership', `${machine.name} holds keys of slots ${slots}, which it does not own`);
  }
}

async function checkOutcome(context: FaultContext): Promise<void> {
  const { cluster, workload } = context;
  const { options } = workload;
  const readData = () => Promise.all(options.groups.map((group) => readConvergedData(cluster, group, options)));
  const data = await readData();
  if (!cluster.areGuaranteesWaived) {
    for (const [index, group] of options.groups.entries()) checkFinalData(workload, group, data[index]);
  }
  await inspectNodes(cluster);
  if (!context.isDurable || cluster.areGuaranteesWaived || cluster.random.nextBoolean(0.75)) return;

  // The disks must hold what the memories do.
  for (const machine of cluster.machines) machine.cutPower();
  await recoverCluster(context, false);
  checkInvariant(isDeepStrictEqual(await readData(), data), 'divergence', 'A power loss has changed the data');
}

async function simulate(cluster: SimulatedCluster, options: SimulationOptions, requiredFault?: string): Promise<void> {
  const { random, trace } = cluster;
  const initialHeapBytes = getAllocatedBytes();
  const isDurable = options.faults !== undefined || `${requiredFault}` in DATA_FILE_FAULTS || random.nextBoolean(0.87);
  const allowsDataLoss = options.faults === undefined && (requiredFault === 'takeover' || random.nextBoolean(0.12));
  const clusterOptions = chooseClusterOptions(random, options.topology ?? random.pickItem(TOPOLOGIES), isDurable);
  trace.addEntry('simulator', JSON.stringify({ msg: JSON.stringify({ ...clusterOptions, allowsDataLoss }) }));
  await cluster.form(clusterOptions);

  const hasShards = clusterOptions.shardCount > 1;
  const workload = new Workload(cluster, {
    groups: hasShards ? [...FIXED_GROUPS, ...MIGRATING_GROUPS] : FIXED_GROUPS.slice(1),
    maxThinkTimeMs: random.pickItem([60, 200, 200]),
    largeValueBytes: random.pickItem([0, 0, 2000, 40_000, 150_000]),
    fillerCount: random.pickItem([1, 20, 100]),
    hasLargeKey: random.nextBoolean(0.15),
  });
  await workload.start();
  cluster.monitor.watchedSlots = workload.options.groups.map(({ slot }) => slot);
  const migratingSlots = hasShards ? MIGRATING_GROUPS.map(({ slot }) => slot) : [];
  const resharding = new Resharding(cluster, migratingSlots, random.pickItem([600, 3000]));
  const context = new FaultContext(cluster, workload, isDurable, allowsDataLoss);
  cluster.network.conditions = random.pickItem(NETWORK_CONDITIONS.slice(0, 3));
  for (const machine of cluster.machines) machine.maxSyncLatencyMs = random.pickItem([1, 5, 30]);

  const checkHistory = () => {
    const endMs = cluster.waivedAtMs ?? Number.POSITIVE_INFINITY;
    checkCalls(workload, endMs);
    checkClocks(workload, Math.min(endMs, context.clockResetAtMs ?? endMs));
  };
  await injectFaults(context, options.faults ?? chooseFaultNames(random, isDurable), requiredFault);
  resharding.isActive = false;
  context.endFaults();
  // The clients go on for the start of the recovery, when the last failovers and syncs happen.
  await cluster.scheduler.sleep(random.nextInteger(1500));
  await workload.stop();
  checkHistory();
  await recoverCluster(context, true);
  await checkOutcome(context);

  trace.incrementCounter('waived seed', Number(cluster.areGuaranteesWaived));
  trace.incrementCounter('virtual second', Math.round(cluster.scheduler.nowMs / 1000));
  cluster.onExit = () => {};
  await Promise.all(cluster.machines.map((machine) => machine.disposeNode()));
  await cluster.scheduler.sleep(1);
  const leakedBytes = getAllocatedBytes() - initialHeapBytes;
  checkInvariant(leakedBytes === 0, 'leak', `The disposed nodes still hold ${leakedBytes} bytes of the heap`);
}

export async function runSimulation(seed: number, options: SimulationOptions = {}): Promise<SimulationResult> {
  const cluster = new SimulatedCluster(seed);
  // Consecutive seeds require each fault in turn, so that a short range covers all of them.
  const faultNames = Object.keys(FAULTS);
  const requiredFault = options.faults === undefined ? faultNames[seed % faultNames.length] : undefined;
  const error = await cluster.run(() => simulate(cluster, options, requiredFault)).catch((failure) => failure);
  return { error, trace: cluster.trace };
}
