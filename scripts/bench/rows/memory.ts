/** Measures the memory overhead of a string key, beyond the bytes of its name and value. */
import { KEY_BYTES, measureResident, requireKeys, SET_COMMAND, VALUE_BYTES } from '../load.ts';
import type { Row } from '../row.ts';
import { withServer } from '../server.ts';

const KEYS = 5_000_000;

export const row: Row = {
  title: 'resident bytes for each of 5 million keys, cluster mode',
  unit: 'bytes',
  createTrials: ({ scaleCount }) => [
    (server) =>
      withServer(server, 'cluster', async (instance) => {
        const { value, details } = await measureResident(instance, SET_COMMAND, scaleCount(KEYS));
        await requireKeys(instance, scaleCount(KEYS));
        return [
          { name: 'beyond key and value', value: value - KEY_BYTES - VALUE_BYTES, target: { ratio: 2 }, details },
        ];
      }),
  ],
};
