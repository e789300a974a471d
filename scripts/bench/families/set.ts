/** Set commands, on many sets of ten members and on one of a million. */
import type { Family } from '../family.ts';

const KEY = 'key:__rand_int__';
const MEMBER = 'mem:__rand_int__';
const formatMember = (i: number) => `mem:00000000000${i}`;
const FILL_SMALL = `SADD ${KEY} ${Array.from({ length: 10 }, (_, i) => formatMember(i)).join(' ')}`;
const FILL_INTEGERS = `SADD ${KEY} 1001 1002 1003 1004 1005 1006 1007 1008 1009 1010`;
const FILL_LARGE = `SADD large ${MEMBER}`;
const small = { range: 100_000, setup: [FILL_SMALL] };
const large = { range: 1_000_000, setup: [FILL_LARGE] };

export const family: Family = {
  commands: [
    { name: 'SADD, then SREM', ...small, timed: 'SADD key:__rand_1st__ __data__ ; SREM key:__rand_1st__ __data__' },
    { name: 'SISMEMBER', ...small, timed: `SISMEMBER ${KEY} ${formatMember(5)}` },
    { name: 'SISMEMBER, integers', range: 100_000, setup: [FILL_INTEGERS], timed: `SISMEMBER ${KEY} 1005` },
    { name: 'SMEMBERS', ...small, timed: `SMEMBERS ${KEY}`, requests: 250_000 },
    { name: 'SINTER', ...small, timed: `SINTER ${KEY} ${KEY}`, requests: 250_000 },
    { name: 'SUNION', ...small, timed: `SUNION ${KEY} ${KEY}`, requests: 250_000 },
    { name: 'SADD, large', ...large, timed: FILL_LARGE },
    { name: 'SISMEMBER, large', ...large, timed: `SISMEMBER large ${MEMBER}` },
    { name: 'SREM, then SADD, large', ...large, timed: 'SREM large mem:__rand_1st__ ; SADD large mem:__rand_1st__' },
    { name: 'SSCAN, large', ...large, timed: 'SSCAN large __rand_int__', requests: 100_000 },
    { name: 'SRANDMEMBER, large', ...large, timed: 'SRANDMEMBER large' },
    { name: 'SPOP, then SADD, large', ...large, timed: 'SPOP large ; SADD large __rand_int____rand_int__' },
  ],
  memory: [
    { name: '10 members', command: FILL_SMALL, count: 300_000, membersPerCommand: 10 },
    { name: '10 integers', command: FILL_INTEGERS, count: 500_000, membersPerCommand: 10 },
    { name: 'a million members', command: FILL_LARGE, count: 1_000_000, membersPerCommand: 1 },
  ],
};
