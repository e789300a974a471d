/** The same requests to a plain node, to a cluster node and over TLS. The router and the SDK have rows of their own. */
import { GET_COMMAND, SET_COMMAND } from '../load.ts';
import type { Row } from '../row.ts';
import { createStringTrials } from '../string-cases.ts';

const MODES = [
  ['plain', 'standalone'],
  ['cluster', 'cluster'],
  ['TLS', 'tls'],
] as const;
const small = { range: 100_000, pipeline: 128, requests: 1_000_000 };
const CASES = [
  { name: 'GET, pipeline 128', command: GET_COMMAND, ...small },
  { name: 'SET, pipeline 128', command: SET_COMMAND, ...small },
  { name: 'GET, no pipeline', command: GET_COMMAND, ...small, pipeline: 1, requests: 50_000 },
];
/** At this value size, encryption is most of the work. The row `values` measures the same size without TLS. */
const large = { range: 1500, valueBytes: 70_000, pipeline: 1, requests: 4000 };
const TLS_CASES = [
  ...CASES,
  { name: 'GET, 70 KB', command: GET_COMMAND, ...large },
  { name: 'SET, 70 KB', command: SET_COMMAND, ...large },
];

export const row: Row = {
  title: 'server CPU for each request, 100,000 keys',
  unit: 'ns',
  createTrials: (options) =>
    MODES.flatMap(([label, mode]) => {
      const cases = (mode === 'tls' ? TLS_CASES : CASES).map((benchmarkCase) => ({
        ...benchmarkCase,
        name: `${label}: ${benchmarkCase.name}`,
      }));
      return createStringTrials(mode, cases, options);
    }),
};
