/** Measures the longest client latency while the key index grows. */
import { requireKeys, runLoad, SET_COMMAND } from '../load.ts';
import type { Row } from '../row.ts';
import { withServer } from '../server.ts';

const KEYS = 20_000_000;
/** With deeper pipelines the result would be the time spent queued behind the other 49 clients. */
const PIPELINE = 16;

export const row: Row = {
  title: 'growing to 20 million keys, cluster mode',
  unit: 'ms',
  createTrials: ({ scaleCount }) => [
    (server) =>
      withServer(server, 'cluster', async (instance) => {
        const range = scaleCount(KEYS);
        const load = { command: SET_COMMAND, pipeline: PIPELINE, isSequential: true };
        await runLoad(instance, { ...load, range: Math.ceil(range / 1000), requests: range / 50 });
        await instance.connection.call('FLUSHALL', 'SYNC');
        const { maxMs, details } = await runLoad(instance, { ...load, range, requests: range });
        await requireKeys(instance, range);
        return [{ name: 'longest wait of a client', value: maxMs, target: { atMost: 10 }, details }];
      }),
  ],
};
