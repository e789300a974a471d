/** Bloom filters and the rate limiter, which the reference servers have only as modules. */
import type { Family } from '../family.ts';

const KEY = 'key:__rand_int__';
const ITEM = 'item:__rand_int__';
const small = { range: 100_000, setup: [`BF.MADD ${KEY} a b c d e f g h i j`] };
const large = { range: 1_000_000, prepare: 'BF.RESERVE large 0.01 2000000', setup: [`BF.ADD large ${ITEM}`] };

export const family: Family = {
  isSlotkeepOnly: true,
  commands: [
    { name: 'BF.ADD', ...small, timed: `BF.ADD ${KEY} __data__` },
    { name: 'BF.EXISTS', ...small, timed: `BF.EXISTS ${KEY} e` },
    { name: 'BF.ADD, large', ...large, timed: 'BF.ADD large other:__rand_int__' },
    { name: 'BF.EXISTS, large', ...large, timed: `BF.EXISTS large ${ITEM}` },
    { name: 'BF.MEXISTS of 10, large', ...large, timed: `BF.MEXISTS large${` ${ITEM}`.repeat(10)}`, requests: 200_000 },
    { name: 'CL.THROTTLE', range: 100_000, setup: [], timed: `CL.THROTTLE ${KEY} 15 30 60` },
  ],
  memory: [],
};
