/** Transactions, pub/sub and PING. */
import type { Family } from '../family.ts';
import { SET_COMMAND } from '../load.ts';

const keys = { range: 100_000, setup: [SET_COMMAND] };
const noKeys = { range: 100_000, setup: [] };
const SET_FIRST = 'SET key:__rand_1st__ __data__';

export const family: Family = {
  commands: [
    { name: 'PING', ...noKeys, timed: 'PING' },
    { name: 'MULTI, two SET, EXEC', ...keys, timed: `MULTI ; ${SET_COMMAND} ; ${SET_COMMAND} ; EXEC` },
    { name: 'WATCH, MULTI, SET, EXEC', ...keys, timed: `WATCH key:__rand_1st__ ; MULTI ; ${SET_FIRST} ; EXEC` },
    { name: 'PUBLISH, no subscriber', ...noKeys, timed: 'PUBLISH channel:__rand_int__ __data__' },
  ],
  memory: [],
};
