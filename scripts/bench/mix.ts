/** The traffic of a synthetic web application: a cache, sessions, counters, feeds, rankings and queues. */
import { createHash } from 'node:crypto';

const RANDOM = '__rand_int__';
const SAME_RANDOM = '__rand_1st__';
const PAGE = 'p'.repeat(400);

export const MIX_SCRIPT = "if redis.call('GET',KEYS[1])==ARGV[1] then return redis.call('DEL',KEYS[1]) end return 0";
const SHA = createHash('sha1').update(MIX_SCRIPT).digest('hex');

/** The setup commands. Each runs once for every user. */
export const MIX_SETUP = [
  `SET key:${RANDOM} __data__`,
  `SET page:${RANDOM} ${PAGE} EX 3600`,
  `HSET user:${RANDOM} name __data__ email __data__ plan free visits 1 seen __data__`,
  `RPUSH feed:${RANDOM}${' __data__'.repeat(10)}`,
  `SADD tags:${RANDOM} red green blue cyan black`,
  `ZADD scores:${RANDOM} 1 ann 2.5 bob 30 cat 400 dan 5000 eve`,
  `ZADD board ${RANDOM} user:${RANDOM}`,
  `GEOADD shops 13.${RANDOM} 38.5 shop:${RANDOM}`,
];

/** Pairs of a weight and a command sequence. Insertions are paired with removals, so that sizes stay constant. */
export const MIX: [number, string][] = [
  [200, `GET key:${RANDOM}`],
  [80, `GET page:${RANDOM}`],
  [30, `GET missing:${RANDOM}`],
  [50, `SET key:${RANDOM} __data__`],
  [20, `SET page:${RANDOM} ${PAGE} EX 3600`],
  [20, `MGET key:${RANDOM} key:${RANDOM} key:${RANDOM} key:${RANDOM}`],
  [30, `INCR hits:${SAME_RANDOM} ; EXPIRE hits:${SAME_RANDOM} 60`],
  [20, `EXISTS user:${RANDOM}`],
  [10, `TTL page:${RANDOM}`],
  [10, `SETEX token:${SAME_RANDOM} 60 __data__ ; DEL token:${SAME_RANDOM}`],
  [10, `SET lock:${SAME_RANDOM} __data__ NX PX 5000 ; EVALSHA ${SHA} 1 lock:${SAME_RANDOM} __data__`],
  [50, `HGET user:${RANDOM} email`],
  [30, `HGETALL user:${RANDOM}`],
  [20, `HMGET user:${RANDOM} name plan`],
  [30, `HSET user:${RANDOM} seen __data__`],
  [20, `HINCRBY user:${RANDOM} visits 1`],
  [20, `LPUSH feed:${SAME_RANDOM} __data__ ; LTRIM feed:${SAME_RANDOM} 0 9`],
  [30, `LRANGE feed:${RANDOM} 0 4`],
  [15, 'RPUSH jobs __data__ ; LLEN jobs ; LPOP jobs'],
  [30, `SISMEMBER tags:${RANDOM} blue`],
  [10, `SMEMBERS tags:${RANDOM}`],
  [10, `SADD tags:${SAME_RANDOM} new ; SREM tags:${SAME_RANDOM} new`],
  [3, `SINTER tags:${RANDOM} tags:${RANDOM}`],
  [15, `ZADD scores:${RANDOM} ${RANDOM} cat`],
  [15, `ZRANGE scores:${RANDOM} 0 -1 WITHSCORES`],
  [20, `ZINCRBY board 5 user:${RANDOM}`],
  [15, `ZSCORE board user:${RANDOM}`],
  [10, `ZREVRANK board user:${RANDOM}`],
  [5, 'ZRANGE board 0 9 REV WITHSCORES'],
  [15, `XADD events MAXLEN ~ 10000 * user ${RANDOM} action __data__`],
  [5, 'XREVRANGE events + - COUNT 5'],
  [10, `PFADD visitors user:${RANDOM}`],
  [1, 'PFCOUNT visitors'],
  [5, `SETBIT days:${RANDOM} 200 1`],
  [3, `BITCOUNT days:${RANDOM}`],
  [3, `GEODIST shops shop:${RANDOM} shop:${RANDOM} km`],
  [10, `MULTI ; HINCRBY user:${SAME_RANDOM} visits 1 ; PEXPIRE page:${SAME_RANDOM} 3600000 ; EXEC`],
  [10, `PUBLISH news:${RANDOM} __data__`],
  [5, 'PING'],
];
