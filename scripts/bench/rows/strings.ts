/** GET and SET of random keys among two million, in cluster mode. */
import { GET_COMMAND, SET_COMMAND } from '../load.ts';
import type { Row } from '../row.ts';
import { createStringTrials } from '../string-cases.ts';

const CASES = [
  { name: 'GET, pipeline 128', command: GET_COMMAND, pipeline: 128, requests: 4_000_000, ratio: 2 },
  { name: 'SET, pipeline 128', command: SET_COMMAND, pipeline: 128, requests: 4_000_000, ratio: 2 },
  { name: 'GET, pipeline 16', command: GET_COMMAND, pipeline: 16, requests: 2_000_000, ratio: 1.1 },
  { name: 'SET, pipeline 16', command: SET_COMMAND, pipeline: 16, requests: 2_000_000, ratio: 1.1 },
  { name: 'GET, no pipeline', command: GET_COMMAND, pipeline: 1, requests: 250_000, ratio: 0.95 },
].map((benchmarkCase) => ({ ...benchmarkCase, range: 2_000_000 }));

export const row: Row = {
  title: 'server CPU for each request, 2 million keys, cluster mode',
  unit: 'ns',
  createTrials: (options) => createStringTrials('cluster', CASES, options),
};
