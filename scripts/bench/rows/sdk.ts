/** The client-side CPU cost of a request. This row compares client libraries, and the server is always Slotkeep. */
import { join } from 'node:path';
import { UserError } from '../../terminal/user-error.ts';
import type { LibraryName, Timing } from '../client-load.ts';
import { pinToCore } from '../machine.ts';
import { startProcess } from '../resources.ts';
import type { Row } from '../row.ts';
import { withServer } from '../server.ts';

const REQUESTS = 500_000;
const LOAD_PATH = join(import.meta.dirname, '..', 'client-load.js');

export const row: Row<LibraryName> = {
  title: "a client's CPU time for each request, with 256 in flight",
  unit: 'ns',
  competitors: ['slotkeep', 'node-redis', 'ioredis', 'glide'],
  createTrials: ({ scaleCount }) => [
    (library) =>
      withServer('slotkeep', 'standalone', async ({ port }) => {
        const load = startProcess(
          pinToCore('generator', [process.execPath, LOAD_PATH, library, `${port}`, `${scaleCount(REQUESTS)}`]),
        );
        if ((await load.exited) !== 0) {
          throw new UserError(
            load.readOutput().includes('ERR_MODULE_NOT_FOUND')
              ? 'The row sdk needs the other clients: npm install redis ioredis @valkey/valkey-glide'
              : `${library} failed: ${load.readOutput()}`,
          );
        }
        return (JSON.parse(load.readLastLines()) as Timing[]).map(({ name, ratio, cpuNs, perSecond }) => ({
          name,
          value: cpuNs,
          target: { ratio },
          details: { 'requests/s': perSecond },
        }));
      }),
  ],
};
