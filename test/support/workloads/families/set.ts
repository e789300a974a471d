/** Random set commands. */

import type { ArgGenerator } from '../arg-generator.ts';
import { compareCompleteScan, hasSameShape, isEqualUnordered } from '../reply-comparators.ts';
import type { Workload } from '../workload.ts';

const generateMembers = (random: ArgGenerator, maxCount = 4) => random.repeat(1, maxCount, () => random.nextMember());
const generateIntegers = (random: ArgGenerator) => random.repeat(1, 5, () => random.nextIntegerArg(-6, 6));
const generateKeys = (random: ArgGenerator) => random.repeat(1, 4, () => random.nextKey());

export const workload: Workload = {
  steps: [
    (random) => ['SADD', random.nextKey(), ...generateMembers(random)],
    (random) => ['SADD', random.nextKey(), ...generateMembers(random, 12)],
    (random) => ['SADD', random.nextKey(), ...generateIntegers(random)],
    (random) => {
      const key = random.nextKey();
      return [
        ['DEL', key],
        ['SADD', key, ...generateIntegers(random)],
        ['SADD', key, ...random.pick([generateIntegers, generateMembers])(random)],
        ['OBJECT', 'ENCODING', key],
      ];
    },
    (random) => ['SREM', random.nextKey(), ...random.pick([generateIntegers, generateMembers])(random)],
    (random) => ['SMOVE', random.nextKey(), random.nextKey(), random.nextMember()],
    (random) => ['SISMEMBER', random.nextKey(), random.nextMember()],
    (random) => ['SMISMEMBER', random.nextKey(), ...generateMembers(random), ...generateIntegers(random)],
    (random) => [random.pick(['SCARD', 'SMEMBERS']), random.nextKey()],
    (random) => [
      'SRANDMEMBER',
      random.nextKey(),
      ...random.optionally(0.8, random.nextCountArg(-12, 12)),
      ...random.optionally(0.03, 'x'),
    ],
    (random) => {
      const key = random.nextKey();
      return [
        ['SPOP', key, ...random.optionally(0.7, random.nextCountArg()), ...random.optionally(0.03, 'x')],
        ['SCARD', key],
        ['DEL', key],
      ];
    },
    (random) => [random.pick(['SINTER', 'SUNION', 'SDIFF']), ...generateKeys(random)],
    (random) => [random.pick(['SINTERSTORE', 'SUNIONSTORE', 'SDIFFSTORE']), random.nextKey(), ...generateKeys(random)],
    (random) => {
      const keyNames = generateKeys(random);
      const count = random.nextBoolean(0.9) ? keyNames.length : random.nextIntegerArg(-1, 5);
      return ['SINTERCARD', count, ...keyNames, ...random.optionally(0.5, 'LIMIT', random.nextIntegerArg(-1, 4))];
    },
    (random) => [
      'SSCAN',
      random.nextKey(),
      0,
      'COUNT',
      10_000,
      ...random.optionally(0.5, 'MATCH', random.nextPattern()),
    ],
  ],
  comparators: {
    SMEMBERS: isEqualUnordered,
    SINTER: isEqualUnordered,
    SUNION: isEqualUnordered,
    SDIFF: isEqualUnordered,
    SRANDMEMBER: hasSameShape,
    SPOP: hasSameShape,
    SSCAN: compareCompleteScan(1),
  },
  hasSameEvents: true,
  inspect: (key) => [['SMEMBERS', key]],
};
