/** Reports the lost writes and the gap in service of chaos scenarios, on six unpinned nodes with default settings. */
import { RECOVERY_TIMEOUT_MS } from '../../chaos/harness/retry-until.ts';
import { measureScenario } from '../../chaos/measure-scenario.ts';
import type { Scenario } from '../../chaos/scenario.ts';
import crashAll from '../../chaos/scenarios/crash-all.ts';
import kill from '../../chaos/scenarios/kill.ts';
import partition from '../../chaos/scenarios/partition.ts';
import pause from '../../chaos/scenarios/pause.ts';
import rollingRestart from '../../chaos/scenarios/rolling-restart.ts';
import { restartWithIsolatedReplica, restartWithoutData } from '../../chaos/unlisted-scenarios.ts';
import type { ProbeResult } from '../../chaos/workloads/write-probe.ts';
import type { Measurement, Row } from '../row.ts';
import { getServerProgram } from '../server.ts';
import type { ServerName } from '../server-names.ts';

/** With a paused node, a longer client timeout would only add to the measured gap. */
const CLIENT_TIMEOUT_MS = 250;

interface FaultCase {
  readonly name: string;
  readonly scenario: Scenario;
  /** The target for the longest gap between writes. */
  readonly maxGapMs?: number;
  readonly clientTimeoutMs?: number;
}

export const FAULTS: FaultCase[] = [
  { name: 'primary killed', scenario: kill, maxGapMs: 1000 },
  { name: 'primary frozen', scenario: pause, maxGapMs: 3000 },
  { name: 'primary cut from its peers', scenario: partition, maxGapMs: 3000 },
  { name: 'primary restarted without its data', scenario: restartWithoutData },
  { name: 'replica cut off, primary restarted', scenario: restartWithIsolatedReplica },
  { name: 'every node killed and restarted', scenario: crashAll },
  { name: 'rolling restart', scenario: rollingRestart, clientTimeoutMs: RECOVERY_TIMEOUT_MS },
];

export function runFault(server: ServerName, fault: FaultCase): Promise<ProbeResult> {
  return measureScenario(fault.scenario, getServerProgram(server), fault.clientTimeoutMs ?? CLIENT_TIMEOUT_MS);
}

export const row: Row = {
  title: 'faults under four writers, with default settings',
  unit: 'writes or ms',
  createTrials: ({ isSelected }) =>
    FAULTS.filter(({ name }) => isSelected(name)).map((fault) => async (server) => {
      const { lostCount, longestGapMs, acknowledgedCount } = await runFault(server, fault);
      const details = { acknowledged: acknowledgedCount, 'longest gap, ms': longestGapMs };
      const measurements: Measurement[] = [
        { name: `${fault.name}: writes lost`, value: lostCount, target: { atMost: 0 }, details },
      ];
      if (fault.maxGapMs === undefined) return measurements;
      return [
        ...measurements,
        { name: `${fault.name}: gap`, value: longestGapMs, target: { atMost: fault.maxGapMs }, details },
      ];
    }),
};
