/** Bitmap commands, on many short values and on ones of a million bits. Offsets are fixed, as in string.ts. */
import type { Family } from '../family.ts';
import { SET_COMMAND } from '../load.ts';

const KEY = 'key:__rand_int__';
const small = { range: 100_000, setup: [SET_COMMAND] };
const large = { range: 7813, setup: ['APPEND left __data__', 'APPEND right __data__'], requests: 10_000 };

export const family: Family = {
  commands: [
    { name: 'SETBIT', ...small, timed: `SETBIT ${KEY} 77 1 ; SETBIT ${KEY} 77 0` },
    { name: 'GETBIT', ...small, timed: `GETBIT ${KEY} 77` },
    { name: 'BITCOUNT', ...small, timed: `BITCOUNT ${KEY}` },
    { name: 'BITFIELD', ...small, timed: `BITFIELD ${KEY} INCRBY u16 #3 1 GET u8 0` },
    { name: 'BITOP', ...small, timed: `BITOP XOR result ${KEY} ${KEY}` },
    { name: 'BITCOUNT, large', ...large, timed: 'BITCOUNT left' },
    { name: 'BITPOS, large', ...large, range: 1, setup: ['SETBIT left 999999 1'], timed: 'BITPOS left 1' },
    { name: 'BITOP, large', ...large, timed: 'BITOP AND result left right' },
  ],
  memory: [{ name: 'a million bits', command: `SETBIT ${KEY} 999999 1`, count: 1000, membersPerCommand: 1_000_000 }],
};
