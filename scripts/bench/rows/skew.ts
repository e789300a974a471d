/** GET and SET of a million keys that are equally popular, or popular by Zipf's law. */
import { createFractionGenerator, createUniform, createZipf, fillPlaceholders } from '../distributions.ts';
import { fillServer, GET_COMMAND, SET_COMMAND } from '../load.ts';
import { distributeRequests, measureReplay } from '../replay.ts';
import type { Measurement, Row, Trial } from '../row.ts';
import { withServer } from '../server.ts';

const KEYS = 1_000_000;
const REQUESTS = 1_000_000;
const PIPELINE = 128;
const CASES = [
  { name: 'GET, uniform', command: GET_COMMAND, distribution: createUniform },
  { name: 'GET, Zipf', command: GET_COMMAND, distribution: createZipf },
  { name: 'SET, uniform', command: SET_COMMAND, distribution: createUniform },
  { name: 'SET, Zipf', command: SET_COMMAND, distribution: createZipf },
];

export const row: Row = {
  title: 'server CPU for each request, a million keys, pipeline 128',
  unit: 'ns',
  createTrials({ scaleCount, isSelected }) {
    const cases = CASES.filter(({ name }) => isSelected(name)).map(({ name, command, distribution }) => {
      const [nextRandom, drawKeyIndex] = [createFractionGenerator(), distribution(scaleCount(KEYS))];
      return {
        name,
        connectionPlans: distributeRequests(scaleCount(REQUESTS), PIPELINE, () =>
          fillPlaceholders(command, () => drawKeyIndex(nextRandom())),
        ),
      };
    });
    const trial: Trial = (server) =>
      withServer(server, 'standalone', async (instance) => {
        await fillServer(instance, SET_COMMAND, scaleCount(KEYS));
        const measurements: Measurement[] = [];
        for (const { name, connectionPlans } of cases) {
          measurements.push({
            name,
            target: { ratio: 1 },
            ...(await measureReplay(instance, connectionPlans, scaleCount(REQUESTS))),
          });
        }
        return measurements;
      });
    return cases.length === 0 ? [] : [trial];
  },
};
