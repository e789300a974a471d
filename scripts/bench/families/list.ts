/** List commands, on many lists of ten elements and on one of a million. */
import type { Family } from '../family.ts';

const KEY = 'key:__rand_int__';
const SAME_KEY = 'key:__rand_1st__';
const FILL_SMALL = `RPUSH ${KEY}${' ele:__rand_int__'.repeat(10)}`;
const FILL_LARGE = 'RPUSH large ele:__rand_int__';
const small = { range: 100_000, setup: [FILL_SMALL] };
const large = { range: 1_000_000, setup: [FILL_LARGE] };

export const family: Family = {
  commands: [
    { name: 'RPUSH, then LPOP', ...small, timed: `RPUSH ${SAME_KEY} __data__ ; LPOP ${SAME_KEY}` },
    { name: 'LPUSH, then LTRIM', ...small, timed: `LPUSH ${SAME_KEY} __data__ ; LTRIM ${SAME_KEY} 0 9` },
    { name: 'RPUSH, then LREM', ...small, timed: `RPUSH ${SAME_KEY} __data__ ; LREM ${SAME_KEY} 1 __data__` },
    { name: 'LRANGE', ...small, timed: `LRANGE ${KEY} 0 -1`, requests: 500_000 },
    { name: 'LINDEX', ...small, timed: `LINDEX ${KEY} 4` },
    { name: 'LSET', ...small, timed: `LSET ${KEY} 4 __data__` },
    { name: 'LPOS', ...small, timed: `LPOS ${KEY} __data__` },
    { name: 'LMOVE', ...small, timed: `LMOVE ${SAME_KEY} ${SAME_KEY} LEFT RIGHT` },
    { name: 'LPUSH, large', ...large, timed: 'LPUSH large __data__' },
    { name: 'RPUSH, then LPOP, large', ...large, timed: 'RPUSH large __data__ ; LPOP large' },
    { name: 'LPUSH, then BRPOP, large', ...large, timed: 'LPUSH large __data__ ; BRPOP large 0' },
    { name: 'LRANGE of 100, large', ...large, timed: 'LRANGE large 0 99', requests: 100_000 },
    { name: 'LINDEX, large', ...large, timed: 'LINDEX large 400000', requests: 200_000 },
  ],
  memory: [
    { name: '10 elements', command: FILL_SMALL, count: 500_000, membersPerCommand: 10 },
    { name: 'a million elements', command: FILL_LARGE, count: 1_000_000, membersPerCommand: 1 },
  ],
};
