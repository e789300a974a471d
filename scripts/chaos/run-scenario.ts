/** Runs one scenario with one seed: starts a cluster and clients, injects the faults, heals, and checks the history. */
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { UserError } from '../terminal/user-error.ts';
import { createFindings, type Finding } from './check/history.ts';
import { type Cluster, type ClusterOptions, PreconditionError, withCluster } from './harness/cluster.ts';
import { compareReplica } from './harness/replicas.ts';
import { RecoveryTimeoutError } from './harness/retry-until.ts';
import { recordRoles } from './harness/roles.ts';
import { createSeededRandom } from './random-source.ts';
import { createEmptyRun, type Run, summarizeCalls } from './report/run.ts';
import { createScenarioContext, type NamedScenario, type RunnerContext } from './scenario.ts';
import { Clients } from './workloads/clients.ts';

const MAX_ATTEMPTS = 3;

export interface RunOptions extends ClusterOptions {
  readonly seed: number;
  readonly durationMs: number;
  /** Receives a function that returns the current progress text. */
  onStarted(describe: () => string): void;
}

async function healFaults({ cluster, waitForMigrations }: RunnerContext): Promise<void> {
  await cluster.heal();
  await cluster.router.start();
  await waitForMigrations();
}

/** Converts a RecoveryTimeoutError from `work` to a finding. Any other error is a failure of the run itself. */
async function catchRecoveryTimeout(work: () => Promise<unknown>): Promise<Finding[]> {
  try {
    await work();
    return [];
  } catch (error) {
    if (!(error instanceof RecoveryTimeoutError)) throw error;
    return createFindings('stuck', error.message, [], 1);
  }
}

/**
 * Reruns a scenario whose precondition failed, since it has not tested what it describes. All attempts share one
 * history.
 */
async function injectFaults(
  scenario: NamedScenario,
  context: RunnerContext,
  remainingAttemptCount = MAX_ATTEMPTS,
): Promise<void> {
  try {
    await scenario.run(context);
  } catch (error) {
    if (!(error instanceof PreconditionError) || remainingAttemptCount === 1) throw error;
    context.cluster.faultLog.mark(`${error.message} The scenario starts again.`);
    await healFaults(context);
    await injectFaults(scenario, context, remainingAttemptCount - 1);
  }
}

async function runAndCheck(scenario: NamedScenario, cluster: Cluster, options: RunOptions, run: Run): Promise<void> {
  const { faultLog } = cluster;
  await cluster.router.start();
  const random = createSeededRandom(options.seed);
  const clients = new Clients(cluster, random.fork());
  const runEnded = new AbortController();
  const eventLoopDelay = monitorEventLoopDelay({ resolution: 50 });
  run.faults = faultLog.faults;
  options.onStarted(() => `${clients.history.length} calls; ${faultLog.faults.at(-1)?.text ?? 'no fault yet'}`);
  const context = createScenarioContext(cluster, clients, random, options.durationMs);
  const recover = async () => {
    await healFaults(context);
    await cluster.settle();
    await clients.progress();
    await clients.stop();
    eventLoopDelay.disable();
  };
  const checkHistory = async () => {
    const { findings, longestGapMs } = await clients.checkHistory();
    run.findings.push(...findings);
    run.longestGapMs = longestGapMs;
    for (const shard of await cluster.shards()) run.findings.push(...(await compareReplica(shard)));
  };
  try {
    await clients.start();
    eventLoopDelay.enable();
    run.roles = recordRoles(cluster, runEnded.signal);
    await clients.progress();
    await context.wait(300, 800);
    clients.requireEveryOperationWorked();
    run.findings.push(...(await catchRecoveryTimeout(() => injectFaults(scenario, context))));
    const recoveryFindings = await catchRecoveryTimeout(recover);
    run.findings.push(...(recoveryFindings.length > 0 ? recoveryFindings : await catchRecoveryTimeout(checkHistory)));
  } finally {
    runEnded.abort();
    eventLoopDelay.disable();
    run.longestStallMs = eventLoopDelay.max / 1e6;
    Object.assign(run, summarizeCalls(clients.history, clients.stoppedAtMs ?? faultLog.nowMs));
    run.findings.push(...faultLog.crashes.flatMap((crash) => createFindings('crash', crash, [], 1)));
    clients.close();
  }
}

export async function runScenario(scenario: NamedScenario, options: RunOptions): Promise<Run> {
  const run = createEmptyRun(scenario, options.seed);
  try {
    await withCluster(options, (cluster) => runAndCheck(scenario, cluster, options, run));
  } catch (error) {
    run.error = error instanceof UserError ? error.message : String((error as Error)?.stack ?? error);
  }
  if (run.findings.length > 0) run.verdict = 'broken';
  else if (run.error === undefined) run.verdict = 'held';
  return run;
}
