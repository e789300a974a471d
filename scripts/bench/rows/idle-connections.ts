/** The memory cost of a connection that has sent one command and is then idle. */
import { Connection } from '../../../router/core/index.ts';
import { LOOPBACK } from '../../system/ports.ts';
import { readResidentBytes } from '../machine.ts';
import type { Row } from '../row.ts';
import { withServer } from '../server.ts';

/** The default of `maxclients`. */
const CONNECTIONS = 10_000;

export const row: Row = {
  title: 'resident bytes for each of 10,000 idle connections',
  unit: 'bytes',
  createTrials: ({ scaleCount }) => [
    (server) =>
      withServer(server, 'standalone', async ({ pid, port, connection }) => {
        const count = Math.min(scaleCount(CONNECTIONS), CONNECTIONS);
        const emptyBytes = readResidentBytes(pid);
        const connections = [connection];
        while (connections.length < count) connections.push(await Connection.open({ host: LOOPBACK, port }));
        await Promise.all(connections.map((idleConnection) => idleConnection.call('SET', 'key', 'value')));
        const value = (readResidentBytes(pid) - emptyBytes) / count;
        for (const idleConnection of connections) idleConnection.close();
        return [{ name: 'after one SET on each', value, target: { ratio: 1 } }];
      }),
  ],
};
