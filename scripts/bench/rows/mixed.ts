/**
 * Measures whether throughput degrades over a server's lifetime. V8 optimizes for the types and branches that it has
 * seen, so code that is fast on a new server may be slower after every command has run. One server is timed before and
 * after that.
 */
import { createFractionGenerator, createWeighted, createZipf, fillPlaceholders } from '../distributions.ts';
import { fillServer, GET_COMMAND, measureCpu, SET_COMMAND } from '../load.ts';
import { MIX, MIX_SCRIPT, MIX_SETUP } from '../mix.ts';
import { type ConnectionPlan, distributeRequests, measureReplay } from '../replay.ts';
import type { Measurement, Row, TrialOptions } from '../row.ts';
import { runSampleCommands } from '../sample-commands.ts';
import { type BenchmarkServer, withServer } from '../server.ts';

const USERS = 20_000;
/** The mix is timed twice, because V8 needs about a million requests to compile all the code that they run. */
const WARM_UP_REQUESTS = 600_000;
const MIX_REQUESTS = 1_000_000;
const GET_KEYS = 100_000;
const GET_REQUESTS = 1_000_000;
const PIPELINE = 128;
/** V8 records nothing about a function's first few calls. */
const SAMPLE_PASSES = 10;

function generateMix({ scaleCount }: TrialOptions): ConnectionPlan[] {
  const nextRandom = createFractionGenerator();
  const [drawEntryIndex, drawUserIndex] = [
    createWeighted(MIX.map(([weight]) => weight)),
    createZipf(scaleCount(USERS)),
  ];
  return distributeRequests(scaleCount(WARM_UP_REQUESTS), PIPELINE, () =>
    fillPlaceholders(MIX[drawEntryIndex(nextRandom())][1], () => drawUserIndex(nextRandom())),
  );
}

async function measurePhase(
  instance: BenchmarkServer,
  phase: string,
  mix: ConnectionPlan[],
  { scaleCount }: TrialOptions,
): Promise<Measurement[]> {
  const load = {
    command: GET_COMMAND,
    range: scaleCount(GET_KEYS),
    requests: scaleCount(GET_REQUESTS),
    pipeline: PIPELINE,
  };
  await fillServer(instance, SET_COMMAND, load.range);
  const getResult = await measureCpu(instance, load);
  await instance.connection.call('SCRIPT', 'LOAD', MIX_SCRIPT);
  for (const command of MIX_SETUP) await fillServer(instance, command, scaleCount(USERS));
  const warmUpResult = await measureReplay(instance, mix, scaleCount(WARM_UP_REQUESTS));
  const mixResult = await measureReplay(instance, mix, scaleCount(MIX_REQUESTS));
  await instance.connection.call('FLUSHALL', 'SYNC');
  return [
    { name: `GET, ${phase}`, target: { ratio: 1 }, ...getResult },
    { name: `mix, ${phase}, while warming up`, target: { ratio: 1 }, ...warmUpResult },
    { name: `mix, ${phase}`, target: { ratio: 1 }, ...mixResult },
  ];
}

export const row: Row = {
  title: 'server CPU for each request, pipeline 128, before and after every command has run',
  unit: 'ns',
  createTrials(options) {
    if (!['GET', 'mix'].some(options.isSelected)) return [];
    const mix = generateMix(options);
    return [
      (server) =>
        withServer(server, 'standalone', async (instance) => {
          const newServerResults = await measurePhase(instance, 'new server', mix, options);
          for (let pass = 0; pass < SAMPLE_PASSES; pass++)
            await runSampleCommands(instance.port, server === 'slotkeep');
          return [...newServerResults, ...(await measurePhase(instance, 'after every command', mix, options))];
        }),
    ];
  },
};
