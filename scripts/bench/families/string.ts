/** String commands beyond GET and SET, on many short values and on one of a million 16-byte pieces. */
import type { Family } from '../family.ts';
import { SET_COMMAND } from '../load.ts';

const KEY = 'key:__rand_int__';
const APPEND_TO_LARGE = 'APPEND one-large-string __data__';
const small = { range: 100_000, setup: [SET_COMMAND] };
const large = { range: 1_000_000, setup: [APPEND_TO_LARGE] };

export const family: Family = {
  commands: [
    { name: 'INCR', range: 100_000, setup: [`SET ${KEY} 1000`], timed: `INCR ${KEY}` },
    { name: 'INCRBYFLOAT', range: 100_000, setup: [`SET ${KEY} 10.5`], timed: `INCRBYFLOAT ${KEY} 0.25` },
    { name: 'SET EX', ...small, timed: `${SET_COMMAND} EX 3600` },
    { name: 'SET, then GETDEL', ...small, timed: 'SET key:__rand_1st__ __data__ ; GETDEL key:__rand_1st__' },
    { name: 'GETEX', ...small, timed: `GETEX ${KEY} EX 3600` },
    { name: 'STRLEN', ...small, timed: `STRLEN ${KEY}` },
    { name: 'APPEND', ...small, timed: `APPEND ${KEY} __data__` },
    { name: 'MGET of 10', ...small, timed: `MGET${` ${KEY}`.repeat(10)}`, requests: 250_000 },
    { name: 'MSET of 10', ...small, timed: `MSET${` ${KEY} __data__`.repeat(10)}`, requests: 250_000 },
    { name: 'APPEND, large', ...large, timed: APPEND_TO_LARGE },
    // Offsets are fixed because a placeholder has leading zeros, which an integer argument may not.
    { name: 'GETRANGE, large', ...large, timed: 'GETRANGE one-large-string 1000 1015' },
    { name: 'SETRANGE, large', ...large, timed: 'SETRANGE one-large-string 1000 __data__' },
  ],
  memory: [
    {
      name: '10 pieces',
      command: `SET ${KEY} ${'0123456789abcdef'.repeat(10)}`,
      count: 500_000,
      membersPerCommand: 10,
    },
    { name: 'a million pieces', command: APPEND_TO_LARGE, count: 1_000_000, membersPerCommand: 1 },
  ],
};
