/** SORT, of many lists of ten and of one of a thousand. */
import type { Family } from '../family.ts';

const KEY = 'key:__rand_int__';
/** Returns `count` unsorted numbers below `count`. */
const listUnsorted = (count: number) => Array.from({ length: count }, (_, i) => (i * i * 10 + i * 7) % count).join(' ');
const small = { range: 100_000, setup: [`RPUSH ${KEY} ${listUnsorted(10)}`], requests: 200_000 };
const large = { range: 1, prepare: `RPUSH large ${listUnsorted(1000)}`, setup: [], requests: 5000 };
const weights = `MSET ${Array.from({ length: 10 }, (_, i) => `weight:${i} ${(i * 3) % 10} name:${i} __data__`).join(' ')}`;

export const family: Family = {
  commands: [
    { name: 'SORT', ...small, timed: `SORT ${KEY}` },
    { name: 'SORT ALPHA', ...small, timed: `SORT ${KEY} ALPHA` },
    { name: 'SORT BY GET', ...small, prepare: weights, timed: `SORT ${KEY} BY weight:* GET name:*`, requests: 100_000 },
    { name: 'SORT of 1,000', ...large, timed: 'SORT large' },
    { name: 'SORT of 1,000, LIMIT', ...large, timed: 'SORT large ALPHA DESC LIMIT 0 10' },
  ],
  memory: [],
};
