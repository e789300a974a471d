/** Sorted-set commands, on many sets of ten members and on one of a million. */
import type { Family } from '../family.ts';

const KEY = 'key:__rand_int__';
const SAME_KEY = 'key:__rand_1st__';
const MEMBER = 'mem:__rand_int__';
const formatMember = (i: number) => `mem:00000000000${i}`;
const FILL_SMALL = `ZADD ${KEY} ${Array.from({ length: 10 }, (_, i) => `${i * 100 + 0.5} ${formatMember(i)}`).join(' ')}`;
const FILL_LARGE = 'ZADD board __rand_1st__ mem:__rand_1st__';
const small = { range: 100_000, setup: [FILL_SMALL] };
const large = { range: 1_000_000, setup: [FILL_LARGE], requests: 400_000 };
const fewerRequests = { requests: 250_000 };

export const family: Family = {
  commands: [
    { name: 'ZADD', ...small, timed: `ZADD ${KEY} __rand_int__ ${formatMember(5)}` },
    { name: 'ZINCRBY', ...small, timed: `ZINCRBY ${KEY} 1 ${formatMember(5)}` },
    { name: 'ZSCORE', ...small, timed: `ZSCORE ${KEY} ${formatMember(5)}` },
    { name: 'ZRANK', ...small, timed: `ZRANK ${KEY} ${formatMember(5)}` },
    { name: 'ZCOUNT', ...small, timed: `ZCOUNT ${KEY} 200 700` },
    { name: 'ZRANGE', ...small, ...fewerRequests, timed: `ZRANGE ${KEY} 0 -1 WITHSCORES` },
    { name: 'ZADD, then ZREM', ...small, timed: `ZADD ${SAME_KEY} 450 extra ; ZREM ${SAME_KEY} extra` },
    { name: 'ZADD, then ZPOPMIN', ...small, timed: `ZADD ${SAME_KEY} 0 extra ; ZPOPMIN ${SAME_KEY}` },
    { name: 'ZUNIONSTORE', ...small, ...fewerRequests, timed: `ZUNIONSTORE result 2 ${KEY} ${KEY}` },
    { name: 'ZINTER', ...small, ...fewerRequests, timed: `ZINTER 2 ${KEY} ${KEY}` },
    { name: 'ZADD, large', ...large, timed: `ZADD board __rand_int__ ${MEMBER}` },
    { name: 'ZINCRBY, large', ...large, timed: `ZINCRBY board 10 ${MEMBER}` },
    { name: 'ZSCORE, large', ...large, timed: `ZSCORE board ${MEMBER}` },
    { name: 'ZRANK, large', ...large, timed: `ZRANK board ${MEMBER}` },
    { name: 'ZCOUNT, large', ...large, timed: 'ZCOUNT board __rand_int__ +inf' },
    { name: 'ZRANGE of 10, large', ...large, timed: 'ZRANGE board __rand_int__ +inf BYSCORE LIMIT 0 10 WITHSCORES' },
    { name: 'ZREM, then ZADD, large', ...large, timed: `ZREM board mem:__rand_1st__ ; ${FILL_LARGE}` },
    { name: 'ZADD, then ZPOPMIN, large', ...large, timed: 'ZADD board __rand_int__ new:__rand_int__ ; ZPOPMIN board' },
    { name: 'ZSCAN, large', ...large, timed: 'ZSCAN board __rand_int__', requests: 100_000 },
    { name: 'ZRANDMEMBER, large', ...large, timed: 'ZRANDMEMBER board' },
  ],
  memory: [
    { name: '10 members', command: FILL_SMALL, count: 500_000, membersPerCommand: 10 },
    { name: 'a million members', command: FILL_LARGE, count: 1_000_000, membersPerCommand: 1 },
  ],
};
