/** Stream commands, on many streams of ten entries and on one of a million. */
import type { Family } from '../family.ts';

const SMALL_KEY = 'key:__rand_int__';
const SAME_KEY = 'key:__rand_1st__';
const LARGE_KEY = 'one-large-stream';
const FIELDS = 'field __data__';
/** The id of an entry of the large stream. */
const ID = '0-__rand_1st__';

const ADD_TEN_ENTRIES = Array.from({ length: 10 }, (_, i) => `XADD ${SAME_KEY} ${i + 1}-1 ${FIELDS}`).join(' ; ');
const buildReadOne = (key: string) => `XREADGROUP GROUP g c COUNT 1 STREAMS ${key} >`;
const small = { range: 50_000, setup: [ADD_TEN_ENTRIES] };
const smallPending = {
  range: 50_000,
  setup: [ADD_TEN_ENTRIES, `XGROUP CREATE ${SMALL_KEY} g 0`, `XREADGROUP GROUP g c STREAMS ${SMALL_KEY} >`],
};

const ADD_TO_LARGE = `XADD ${LARGE_KEY} 0-* ${FIELDS}`;
const large = { range: 1_000_000, setup: [ADD_TO_LARGE] };
const largePending = {
  ...large,
  prepare: `XGROUP CREATE ${LARGE_KEY} g 0 MKSTREAM`,
  setup: [ADD_TO_LARGE, buildReadOne(LARGE_KEY)],
};

export const family: Family = {
  commands: [
    { name: 'XADD MAXLEN', ...small, timed: `XADD ${SMALL_KEY} MAXLEN 10 * ${FIELDS}` },
    { name: 'XLEN', ...small, timed: `XLEN ${SMALL_KEY}` },
    { name: 'XRANGE', ...small, timed: `XRANGE ${SMALL_KEY} - +`, requests: 250_000 },
    { name: 'XREAD', ...small, timed: `XREAD STREAMS ${SMALL_KEY} 9-1` },
    { name: 'XPENDING', ...smallPending, timed: `XPENDING ${SMALL_KEY} g` },
    { name: 'XAUTOCLAIM', ...smallPending, timed: `XAUTOCLAIM ${SMALL_KEY} g d 0 - COUNT 2`, requests: 250_000 },
    { name: 'XADD, large', ...large, timed: `XADD ${LARGE_KEY} * ${FIELDS}` },
    { name: 'XRANGE of 10, large', ...large, timed: `XRANGE ${LARGE_KEY} ${ID} + COUNT 10`, requests: 250_000 },
    { name: 'XREVRANGE, large', ...large, timed: `XREVRANGE ${LARGE_KEY} + - COUNT 1` },
    { name: 'XADD, then XREADGROUP, large', ...largePending, timed: `${ADD_TO_LARGE} ; ${buildReadOne(LARGE_KEY)}` },
    {
      name: 'XACK, then XCLAIM, large',
      ...largePending,
      timed: `XACK ${LARGE_KEY} g ${ID} ; XCLAIM ${LARGE_KEY} g c 0 ${ID} FORCE JUSTID`,
    },
  ],
  memory: [
    { name: '10 entries', command: ADD_TEN_ENTRIES, count: 100_000, membersPerCommand: 10 },
    { name: 'a million entries', command: `XADD ${LARGE_KEY} * ${FIELDS}`, count: 1_000_000, membersPerCommand: 1 },
  ],
};
