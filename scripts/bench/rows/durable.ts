/** SET with every write fsynced before its reply. The disk is part of the work, so this row counts wall time. */
import { runLoad, SET_COMMAND, WARM_UP_SHARE } from '../load.ts';
import type { Measurement, Row } from '../row.ts';
import { withServer } from '../server.ts';

const KEYS = 1_000_000;
const CASES = [
  { name: 'SET, no pipeline', pipeline: 1, requests: 100_000, ratio: 1 },
  { name: 'SET, pipeline 128', pipeline: 128, requests: 2_000_000, ratio: 2 },
];

export const row: Row = {
  title: 'time for each request with appendfsync always, the inverse of requests a second',
  unit: 'ns',
  createTrials: ({ scaleCount, isSelected }) =>
    CASES.filter(({ name }) => isSelected(name)).map(
      ({ name, pipeline, requests, ratio }) =>
        (server) =>
          withServer(server, 'durable', async (instance): Promise<Measurement[]> => {
            const load = { command: SET_COMMAND, range: scaleCount(KEYS), pipeline, requests: scaleCount(requests) };
            await runLoad(instance, { ...load, requests: load.requests * WARM_UP_SHARE });
            const { details } = await runLoad(instance, load);
            return [{ name, target: { ratio }, value: 1e9 / details['requests/s'], details }];
          }),
    ),
};
