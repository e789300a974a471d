/** A scripted simulation of real nodes, for tests of one sequence of faults. The node timeout is 2 s. */
import { findHealthProblem } from './cluster-state.ts';
import { FIXED_GROUPS } from './key-groups.ts';
import type { Machine } from './machine.ts';
import { type ClusterOptions, SimulatedCluster } from './simulated-cluster.ts';

const POLL_INTERVAL_MS = 25;

/** A list in the first shard. */
export const LIST_KEY = `${FIXED_GROUPS[0].tag}list`;

export class Scenario {
  readonly cluster: SimulatedCluster;
  /** The members of the first shard, in the roles that they start with. */
  readonly primary: Machine;
  readonly replicas: Machine[];

  constructor(cluster: SimulatedCluster, shardCount: number) {
    this.cluster = cluster;
    [this.primary, ...this.replicas] = cluster.machines.filter((_, index) => index % shardCount === 0);
  }

  /** The latest record of the first shard. */
  get record() {
    return this.cluster.monitor.latestRecords[0];
  }

  readonly sleep = (durationMs: number) => this.cluster.scheduler.sleep(durationMs);

  /** Resolves to true if `condition` became truthy within `timeoutMs`. */
  readonly waitUntil = (condition: () => unknown, timeoutMs: number) =>
    this.cluster.scheduler.waitUntil(condition, timeoutMs, POLL_INTERVAL_MS);

  readonly readStatus = async (machine: Machine) => {
    const info = await this.cluster.readInfo(machine, 'CLUSTER', 'INFO');
    return { state: info.cluster_shard_state, problem: info.cluster_shard_problem_code };
  };

  readonly waitUntilServing = (machine: Machine, timeoutMs: number) =>
    this.waitUntil(async () => (await this.readStatus(machine)).state === 'serving', timeoutMs);

  readonly waitUntilHealthy = (timeoutMs: number) =>
    this.waitUntil(async () => (await findHealthProblem(this.cluster)) === undefined, timeoutMs);

  /** Reads the list `LIST_KEY` from a primary or a replica. */
  readonly readList = async (machine: Machine) =>
    (await this.cluster.sendBatch(machine, [['READONLY'], ['LRANGE', LIST_KEY, 0, -1]]))?.[1];
}

/** Forms a cluster, commits the element `first` to `LIST_KEY`, and runs `script`. An error gets the timeline. */
export async function runScenario(
  options: ClusterOptions & { seed?: number },
  script: (scenario: Scenario) => Promise<void>,
): Promise<void> {
  const cluster = new SimulatedCluster(options.seed ?? 1);
  const main = async () => {
    await cluster.form(options);
    await cluster.send(cluster.machines[0], 'RPUSH', LIST_KEY, 'first');
    await cluster.scheduler.sleep(600 + cluster.random.nextInteger(500));
    await script(new Scenario(cluster, options.shardCount));
  };
  await cluster.run(main).catch((error: Error) => {
    error.message += `\n${cluster.trace.formatTimeline()}`;
    throw error;
  });
}
