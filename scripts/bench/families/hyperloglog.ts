/** HyperLogLog commands, on many sparse values and on dense ones. */
import type { Family } from '../family.ts';

const KEY = 'key:__rand_int__';
const ADD_TEN = `PFADD ${KEY} a b c d e f g h i j`;
const ADD_TO_LARGE = 'PFADD left item:__rand_int__';
const small = { range: 100_000, setup: [ADD_TEN] };
const large = { range: 1_000_000, setup: [ADD_TO_LARGE, 'PFADD right other:__rand_int__'] };

export const family: Family = {
  commands: [
    { name: 'PFADD', ...small, timed: `PFADD ${KEY} __data__` },
    { name: 'PFCOUNT', ...small, timed: `PFCOUNT ${KEY}` },
    { name: 'PFMERGE', ...small, timed: `PFMERGE result ${KEY}`, requests: 50_000 },
    { name: 'PFADD, large', ...large, timed: ADD_TO_LARGE },
    { name: 'PFCOUNT of two, large', ...large, timed: 'PFCOUNT left right', requests: 20_000 },
    { name: 'PFMERGE, large', ...large, timed: 'PFMERGE result left right', requests: 20_000 },
  ],
  memory: [{ name: '10 members', command: ADD_TEN, count: 500_000, membersPerCommand: 10 }],
};
