/** The commands of each family in families/, at pipeline 128. A family's cases share one server, as in real use. */
import type { CommandCase, ReplayCase } from '../family.ts';
import { fillServer, measureCpu } from '../load.ts';
import { loadFamilies } from '../load-families.ts';
import { measureReplay } from '../replay.ts';
import type { Measurement, Row, Trial, TrialOptions } from '../row.ts';
import { type BenchmarkServer, withServer } from '../server.ts';

const PIPELINE = 128;
const DEFAULT_REQUESTS = 1_000_000;
const families = await loadFamilies();

async function measureCase(
  instance: BenchmarkServer,
  benchmarkCase: CommandCase | ReplayCase,
  { scaleCount }: TrialOptions,
) {
  await instance.connection.call('FLUSHALL', 'SYNC');
  if ('connectionPlans' in benchmarkCase)
    return measureReplay(instance, benchmarkCase.connectionPlans, scaleCount(benchmarkCase.requests));
  const { range, prepare, setup, timed, requests = DEFAULT_REQUESTS } = benchmarkCase;
  if (prepare !== undefined) await fillServer(instance, prepare, 1);
  for (const command of setup) await fillServer(instance, command, scaleCount(range));
  return measureCpu(instance, {
    command: timed,
    range: scaleCount(range),
    requests: scaleCount(requests),
    pipeline: PIPELINE,
  });
}

export const row: Row = {
  title: 'server CPU for each request, pipeline 128',
  unit: 'ns',
  meanRatio: 1.5,
  createTrials: (options) =>
    families.flatMap(({ commands, isSlotkeepOnly }) => {
      const cases = commands.filter(({ name }) => options.isSelected(name));
      const trial: Trial = async (server) => {
        if (isSlotkeepOnly && server !== 'slotkeep') return [];
        return withServer(server, 'standalone', async (instance) => {
          const measurements: Measurement[] = [];
          for (const benchmarkCase of cases) {
            measurements.push({
              name: benchmarkCase.name,
              target: { ratio: 1 },
              ...(await measureCase(instance, benchmarkCase, options)),
            });
          }
          return measurements;
        });
      };
      return cases.length === 0 ? [] : [trial];
    }),
};
