/**
 * Runs a scenario under the write probe instead of the checked workloads, to measure lost writes and gaps in service.
 */
import { withCluster } from './harness/cluster.ts';
import { RandomSource } from './random-source.ts';
import { createScenarioContext, type Scenario } from './scenario.ts';
import { type ProbeResult, WriteProbe } from './workloads/write-probe.ts';

/**
 * Every draw returns its minimum, so that all servers get the same fault: it targets the first shard, where the probe
 * writes, partitions use `stall`, nodes go in index order, and random delays are at their shortest.
 */
const FIRST_CHOICE = new RandomSource((min) => min);

/** `server` is the command that starts a node. The probe's clients abandon a request after `clientTimeoutMs`. */
export function measureScenario(
  scenario: Scenario,
  server: readonly string[],
  clientTimeoutMs: number,
): Promise<ProbeResult> {
  return withCluster({ server }, async (cluster) => {
    const ports = cluster.nodes.map(({ port }) => port);
    const probe = new WriteProbe(ports, clientTimeoutMs);
    try {
      await probe.progress();
      await scenario.run(createScenarioContext(cluster, probe, FIRST_CHOICE, 0));
      await cluster.settle();
      await probe.progress();
    } finally {
      await probe.stop();
    }
    return probe.verifyWrites();
  });
}
