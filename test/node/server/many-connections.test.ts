/** As many connections as `maxclients` allows by default. */
import { execSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { readInfoNumber, startServer, type TestClient } from '../../support/index.ts';

const CONNECTION_COUNT = 10_000;
/** Fewer than the listening socket's backlog. */
const BATCH_SIZE = 100;

const maxOpenFiles = Number(execSync('ulimit -n', { encoding: 'utf8' }));

test.skipIf(maxOpenFiles < CONNECTION_COUNT + 100)(
  '10,000 clients are served at once',
  { timeout: 180_000 },
  async () => {
    const server = await startServer({ args: ['--appendonly', 'no'] });
    const clients: TestClient[] = [];
    while (clients.length < CONNECTION_COUNT) {
      clients.push(...(await Promise.all(Array.from({ length: BATCH_SIZE }, () => server.connect()))));
    }

    const counts = await Promise.all(clients.map((client) => client.call<number>('INCR', 'count')));

    expect(new Set(counts).size).toBe(CONNECTION_COUNT);
    expect(await readInfoNumber(clients[0], 'connected_clients')).toBe(CONNECTION_COUNT);
  },
);
