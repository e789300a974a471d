/** Measures how long a server takes to start from its own snapshot. */
import { waitUntil } from '../../system/wait-until.ts';
import { readInfoField } from '../info.ts';
import { requireKeys } from '../load.ts';
import { readCpuTimeNs } from '../machine.ts';
import { withTempDir } from '../resources.ts';
import type { Row } from '../row.ts';
import { withServerIn } from '../server.ts';
import { fillForSnapshot, SNAPSHOT_KEYS } from '../snapshot-data.ts';

const LOAD_TIMEOUT_MS = 300_000;

export const row: Row = {
  title: 'starting from a snapshot of 5 million 100-byte values',
  unit: 'ms',
  createTrials: ({ scaleCount }) => [
    (server) =>
      withTempDir(async (dir) => {
        const keys = scaleCount(SNAPSHOT_KEYS);
        await withServerIn(dir, server, 'standalone', async (instance) => {
          await fillForSnapshot(instance, keys);
          await instance.connection.call('SAVE');
        });
        const startMs = performance.now();
        return withServerIn(dir, server, 'standalone', async (instance) => {
          const isLoaded = async () => (await readInfoField(instance, 'persistence', 'loading')) === '0';
          await waitUntil(isLoaded, { description: `${server} to load its snapshot`, timeoutMs: LOAD_TIMEOUT_MS });
          const value = performance.now() - startMs;
          const details = { 'CPU ms': readCpuTimeNs(instance.pid) / 1e6 };
          await requireKeys(instance, keys);
          return [{ name: 'from launch to serving', value, target: { ratio: 2 }, details }];
        });
      }),
  ],
};
