/** GET from one connection up to a thousand. The measured time includes accepting the connections. */
import { GET_COMMAND } from '../load.ts';
import type { Row } from '../row.ts';
import { createStringTrials } from '../string-cases.ts';

const COUNTS = [
  { name: '1 connection', connections: 1, batches: 15_000 },
  { name: '10 connections', connections: 10, batches: 30_000 },
  { name: '100 connections', connections: 100, batches: 30_000 },
  { name: '1,000 connections', connections: 1000, batches: 50_000 },
];
const CASES = [16, 1].flatMap((pipeline) =>
  COUNTS.map(({ name, connections, batches }) => ({
    name: `${name}, ${pipeline === 1 ? 'no pipeline' : `pipeline ${pipeline}`}`,
    command: GET_COMMAND,
    range: 100_000,
    connections,
    pipeline,
    requests: batches * pipeline,
  })),
);

export const row: Row = {
  title: 'server CPU for each GET, by the number of connections',
  unit: 'ns',
  createTrials: (options) => createStringTrials('standalone', CASES, options),
};
