/** Commands on keys of any type. */
import type { Family } from '../family.ts';
import { SET_COMMAND } from '../load.ts';

const KEY = 'key:__rand_int__';
const SAME_KEY = 'key:__rand_1st__';
const permanent = { range: 100_000, setup: [SET_COMMAND] };
const expiring = { range: 100_000, setup: [`${SET_COMMAND} EX 3600`] };

export const family: Family = {
  commands: [
    { name: 'EXISTS', ...permanent, timed: `EXISTS ${KEY}` },
    { name: 'TYPE', ...permanent, timed: `TYPE ${KEY}` },
    { name: 'EXPIRE', ...expiring, timed: `EXPIRE ${KEY} 3600` },
    { name: 'TTL', ...expiring, timed: `TTL ${KEY}` },
    { name: 'SET, then DEL', ...permanent, timed: `SET ${SAME_KEY} __data__ ; DEL ${SAME_KEY}` },
    { name: 'SET, then RENAME', ...permanent, timed: `SET ${SAME_KEY} __data__ ; RENAME ${SAME_KEY} re${KEY}` },
    { name: 'COPY', ...permanent, timed: `COPY ${KEY} copy:__rand_int__ REPLACE` },
    { name: 'DUMP', ...permanent, timed: `DUMP ${KEY}`, requests: 250_000 },
    { name: 'RANDOMKEY', ...permanent, timed: 'RANDOMKEY' },
    { name: 'SCAN', ...permanent, timed: 'SCAN __rand_int__', requests: 250_000 },
    { name: 'SCAN MATCH', ...permanent, timed: 'SCAN __rand_int__ MATCH key:*7 COUNT 100', requests: 30_000 },
  ],
  memory: [],
};
