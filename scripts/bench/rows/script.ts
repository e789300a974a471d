/** A rate limiter in Lua, called by EVALSHA. */
import { measureCpu } from '../load.ts';
import type { Row } from '../row.ts';
import { withServer } from '../server.ts';

const NAME = 'rate limiter, pipeline 128';
const KEYS = 100_000;
const REQUESTS = 1_000_000;
const LIMITER = `
local count = redis.call('INCR', KEYS[1])
if count == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
return {count, redis.call('PTTL', KEYS[1])}`;

export const row: Row = {
  title: 'server CPU for each call of a script with INCR, PEXPIRE and PTTL',
  unit: 'ns',
  createTrials({ scaleCount, isSelected }) {
    if (!isSelected(NAME)) return [];
    return [
      (server) =>
        withServer(server, 'standalone', async (instance) => {
          const sha = await instance.connection.call('SCRIPT', 'LOAD', LIMITER);
          const command = `EVALSHA ${sha} 1 key:__rand_int__ 60000`;
          const load = { command, range: scaleCount(KEYS), pipeline: 128, requests: scaleCount(REQUESTS) };
          return [{ name: NAME, target: { ratio: 2 }, ...(await measureCpu(instance, load)) }];
        }),
    ];
  },
};
