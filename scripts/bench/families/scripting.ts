/** Lua cases besides the row `script`. Commands are split at spaces, so scripts use tabs instead. */
import type { Family } from '../family.ts';
import { SET_COMMAND } from '../load.ts';

const KEY = 'key:__rand_int__';
const toSingleArgument = (source: string) => source.replaceAll(' ', '\t');
const strings = { range: 100_000, setup: [SET_COMMAND], requests: 300_000 };
const lists = { range: 100_000, setup: [`RPUSH ${KEY}${' __data__'.repeat(10)}`], requests: 100_000 };

const GET = toSingleArgument("return redis.call('GET', KEYS[1])");
const LIBRARY = toSingleArgument(
  "#!lua name=bench\nredis.register_function('get', function(k) return redis.call('GET', k[1]) end)",
);
const LOOP = toSingleArgument(
  "local t = {} for i, v in ipairs(redis.call('LRANGE', KEYS[1], 0, -1)) do t[i] = i .. ':' .. v:sub(1, 4) end " +
    "return table.concat(t, ',')",
);
const JSON_ROUND_TRIP = toSingleArgument(
  "local job = cjson.decode(ARGV[1]) job.tries = job.tries + 1 return redis.call('SET', KEYS[1], cjson.encode(job))",
);
const JOB = '{"id":"__rand_int__","tries":1,"tags":["mail","urgent"],"delay":2.5}';

export const family: Family = {
  commands: [
    { name: 'EVAL of GET', ...strings, timed: `EVAL ${GET} 1 ${KEY}` },
    { name: 'FCALL of GET', ...strings, prepare: `FUNCTION LOAD ${LIBRARY}`, timed: `FCALL get 1 ${KEY}` },
    { name: 'EVAL of a loop over strings', ...lists, timed: `EVAL ${LOOP} 1 ${KEY}` },
    { name: 'EVAL of cjson', ...strings, timed: `EVAL ${JSON_ROUND_TRIP} 1 ${KEY} ${JOB}`, requests: 100_000 },
  ],
  memory: [],
};
