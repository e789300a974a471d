/** GET and SET of values from 16 bytes to a megabyte, on at most about 100 MB of data. */
import { GET_COMMAND, SET_COMMAND } from '../load.ts';
import type { Row } from '../row.ts';
import { createStringTrials } from '../string-cases.ts';

const SIZES = [
  { name: '16 B, pipeline 16', valueBytes: 16, range: 100_000, pipeline: 16, requests: 500_000 },
  { name: '300 B, pipeline 16', valueBytes: 300, range: 100_000, pipeline: 16, requests: 300_000 },
  { name: '1 KB, pipeline 16', valueBytes: 1024, range: 100_000, pipeline: 16, requests: 200_000 },
  { name: '5 KB, pipeline 16', valueBytes: 5000, range: 20_000, pipeline: 16, requests: 80_000 },
  { name: '70 KB, no pipeline', valueBytes: 70_000, range: 1500, pipeline: 1, requests: 10_000 },
  { name: '1 MB, no pipeline', valueBytes: 1024 * 1024, range: 100, pipeline: 1, requests: 800 },
];
const CASES = SIZES.flatMap(({ name, ...load }) => [
  { name: `GET, ${name}`, command: GET_COMMAND, ...load },
  { name: `SET, ${name}`, command: SET_COMMAND, ...load },
]);

export const row: Row = {
  title: 'server CPU for each request, by the size of the value',
  unit: 'ns',
  createTrials: (options) => createStringTrials('standalone', CASES, options),
};
