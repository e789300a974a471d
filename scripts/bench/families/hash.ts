/** Hash commands, on many hashes of ten fields and on one of a million. */
import type { Family } from '../family.ts';

const KEY = 'key:__rand_int__';
const FIELD = 'fld:__rand_int__';
const formatField = (i: number) => `fld:00000000000${i}`;
const TEN_PAIRS = Array.from({ length: 10 }, (_, i) => `${formatField(i)} __data__`).join(' ');
const FILL_SMALL = `HSET ${KEY} ${TEN_PAIRS}`;
const FILL_LARGE = `HSET large ${FIELD} __data__`;
const FILL_EXPIRING = `HSETEX large EX 3600 FIELDS 1 ${FIELD} __data__`;
const small = { range: 100_000, setup: [FILL_SMALL] };
const large = { range: 1_000_000, setup: [FILL_LARGE] };

export const family: Family = {
  commands: [
    { name: 'HSET', ...small, timed: `HSET ${KEY} ${formatField(5)} __data__` },
    { name: 'HGET', ...small, timed: `HGET ${KEY} ${formatField(5)}` },
    { name: 'HINCRBY', ...small, timed: `HINCRBY ${KEY} counter 1` },
    { name: 'HGETALL', ...small, timed: `HGETALL ${KEY}`, requests: 250_000 },
    { name: 'HEXPIRE', ...small, timed: `HEXPIRE ${KEY} 3600 FIELDS 1 ${formatField(5)}` },
    { name: 'HSET, large', ...large, timed: FILL_LARGE },
    { name: 'HGET, large', ...large, timed: `HGET large ${FIELD}` },
    {
      name: 'HDEL, then HSET, large',
      ...large,
      timed: 'HDEL large fld:__rand_1st__ ; HSET large fld:__rand_1st__ __data__',
    },
    { name: 'HSCAN, large', ...large, timed: 'HSCAN large __rand_int__', requests: 100_000 },
    { name: 'HSETEX, large', ...large, timed: FILL_EXPIRING },
  ],
  memory: [
    { name: '10 fields', command: FILL_SMALL, count: 200_000, membersPerCommand: 10 },
    {
      name: '10 expiring fields',
      command: `HSETEX ${KEY} EX 3600 FIELDS 10 ${TEN_PAIRS}`,
      count: 100_000,
      membersPerCommand: 10,
    },
    { name: 'a million fields', command: FILL_LARGE, count: 1_000_000, membersPerCommand: 1 },
    { name: 'a million expiring fields', command: FILL_EXPIRING, count: 1_000_000, membersPerCommand: 1 },
  ],
};
