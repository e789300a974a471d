/** Random hash commands, with field expiry times that are far in the future or already past. */

import type { ArgGenerator } from '../arg-generator.ts';
import {
  compareCompleteScan,
  hasSameShape,
  isCloseInMs,
  isCloseInSeconds,
  isEqualUnordered,
  isEqualUnorderedPairs,
} from '../reply-comparators.ts';
import type { CommandArgs, Workload } from '../workload.ts';

const EXPIRE_FORMATS = [
  ['HEXPIRE', 'EX'],
  ['HPEXPIRE', 'PX'],
  ['HEXPIREAT', 'EXAT'],
  ['HPEXPIREAT', 'PXAT'],
] as const;
const COMMON_FIELDS = Array.from({ length: 20 }, (_, i) => `m${i}`);

const generateNames = (random: ArgGenerator) => random.repeat(1, 4, () => random.nextMember());
const generatePairs = (random: ArgGenerator, maxCount = 3) =>
  random.repeat(1, maxCount, () => [random.nextMember(), random.nextValue()]);

function generateFieldList(random: ArgGenerator, args = generateNames(random), step = 1): CommandArgs {
  return ['FIELDS', random.nextBoolean(0.95) ? args.length / step : random.nextIntegerArg(-1, 4), ...args];
}

function generateOptions(random: ArgGenerator, flags: string[]): string[] {
  return random.repeat(0, 2, () => (random.nextBoolean(0.5) ? random.nextExpiryArgs() : random.pick(flags)));
}

export const workload: Workload = {
  steps: [
    (random) => ['HSET', random.nextKey(), ...generatePairs(random), ...random.optionally(0.03, 'odd')],
    (random) => [random.pick(['HSET', 'HMSET']), random.nextKey(), ...generatePairs(random, 10)],
    (random) => {
      const key = random.nextKey();
      return [
        ['DEL', key],
        ['HSET', key, ...generatePairs(random, 10)],
        ['OBJECT', 'ENCODING', key],
      ];
    },
    (random) => ['HSETNX', random.nextKey(), random.nextMember(), random.nextValue()],
    (random) => [random.pick(['HGET', 'HEXISTS', 'HSTRLEN']), random.nextKey(), random.nextMember()],
    (random) => [random.pick(['HMGET', 'HDEL']), random.nextKey(), ...generateNames(random)],
    (random) => [random.pick(['HLEN', 'HGETALL', 'HKEYS', 'HVALS']), random.nextKey()],
    (random) => ['HINCRBY', random.nextKey(), random.nextMember(), random.nextIntegerArg()],
    (random) => ['HINCRBYFLOAT', random.nextKey(), random.nextMember(), random.nextFloatArg()],
    (random) => [
      'HRANDFIELD',
      random.nextKey(),
      ...random.optionally(
        0.8,
        random.nextCountArg(-12, 12),
        ...random.optionally(0.5, random.pick(['WITHVALUES', 'withvalues', 'x'])),
      ),
    ],
    (random) => [
      ...['HSCAN', random.nextKey(), 0, 'COUNT', 10_000],
      ...random.optionally(0.5, 'MATCH', random.nextPattern()),
      ...random.optionally(0.3, 'NOVALUES'),
    ],
    (random) => {
      const [name, format] = random.pick(EXPIRE_FORMATS);
      const conditions = random.repeat(0, random.pick([1, 1, 2]), () => random.pick(['NX', 'XX', 'GT', 'LT']));
      return [name, random.nextKey(), random.nextTimeArg(format), ...conditions, ...generateFieldList(random)];
    },
    (random) => [
      random.pick(['HTTL', 'HPTTL', 'HEXPIRETIME', 'HPEXPIRETIME']),
      random.nextKey(),
      ...generateFieldList(random),
    ],
    (random) => [random.pick(['HPERSIST', 'HGETDEL']), random.nextKey(), ...generateFieldList(random)],
    (random) => [
      'HGETEX',
      random.nextKey(),
      ...generateOptions(random, ['PERSIST', 'PERSIST', 'KEEPTTL']),
      ...generateFieldList(random),
    ],
    (random) => [
      ...['HSETEX', random.nextKey()],
      ...generateOptions(random, ['NX', 'XX', 'FNX', 'FXX', 'KEEPTTL', 'KEEPTTL', 'PERSIST']),
      ...generateFieldList(random, generatePairs(random), 2),
    ],
  ],
  comparators: {
    HGETALL: isEqualUnorderedPairs,
    HKEYS: isEqualUnordered,
    HVALS: isEqualUnordered,
    HRANDFIELD: hasSameShape,
    HSCAN: compareCompleteScan(2),
    HTTL: isCloseInSeconds,
    HEXPIRETIME: isCloseInSeconds,
    HPTTL: isCloseInMs,
    HPEXPIRETIME: isCloseInMs,
  },
  hasSameEvents: true,
  inspect: (key) => [
    ['HGETALL', key],
    ['HPEXPIRETIME', key, 'FIELDS', COMMON_FIELDS.length, ...COMMON_FIELDS],
  ],
};
