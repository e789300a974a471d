/** Sorted sets. Lexical ranges are defined only if all scores are equal, so they use a dedicated key. */

import type { ArgGenerator } from '../arg-generator.ts';
import { compareCompleteScan, hasSameShape } from '../reply-comparators.ts';
import type { CommandArgs, Workload } from '../workload.ts';

const LEX_KEY = 'sorted-set:by-name';
const PLAIN_KEY = 'sorted-set:plain';

/** Never empty or `(` alone, which Valkey 9.1.0 reads as 0. */
const generateScoreBound = (random: ArgGenerator) =>
  random.nextBoolean(0.15) ? random.pick(['-inf', '+inf']) : random.pick(['', '(']) + (random.nextFloatArg() || 'x');
const generateLexBound = (random: ArgGenerator) =>
  random.nextBoolean(0.25)
    ? random.pick(['-', '+', '-', '+', '', 'm', '+x'])
    : random.pick(['[', '(']) + random.nextMember();
const generateBounds = (random: ArgGenerator, end: (random: ArgGenerator) => string) => [end(random), end(random)];
const generateRanks = (random: ArgGenerator) => [random.nextIntegerArg(-12, 12), random.nextIntegerArg(-12, 12)];
const generateLimit = (random: ArgGenerator) =>
  random.optionally(0.4, 'LIMIT', random.nextCountArg(0, 4), random.nextCountArg(-1, 5));
const generateWithScores = (random: ArgGenerator) => random.optionally(0.5, 'WITHSCORES');
const generateInvalidOption = (random: ArgGenerator) =>
  random.optionally(0.03, random.pick(['REV', 'BYSCORE', 'LIMIT', 'WITHSCORES', 'x']));
const generateMembers = (random: ArgGenerator) => random.repeat(1, 4, () => random.nextMember());

function generateCountedKeys(random: ArgGenerator): CommandArgs {
  const keys = random.repeat(1, 4, () => random.nextKey());
  return [random.nextBoolean(0.95) ? keys.length : random.nextCountArg(), ...keys];
}

function generateZadd(random: ArgGenerator): CommandArgs {
  const options = random.nextBoolean(0.5)
    ? []
    : random.repeat(1, 2, () => random.pick(['NX', 'XX', 'GT', 'LT', 'CH', 'incr']));
  const pairs = random.repeat(1, random.pick([1, 3, 10]), () => [random.nextFloatArg(), random.nextMember()]);
  return ['ZADD', random.nextKey(), ...options, ...pairs, ...generateInvalidOption(random)];
}

/** The arguments of ZRANGE. */
function generateRange(random: ArgGenerator): CommandArgs {
  const reverse = random.optionally(0.5, 'REV');
  if (random.nextBoolean(0.3))
    return [LEX_KEY, ...generateBounds(random, generateLexBound), 'BYLEX', ...reverse, ...generateLimit(random)];
  if (random.nextBoolean(0.5))
    return [
      random.nextKey(),
      ...generateBounds(random, generateScoreBound),
      ...reverse,
      'BYSCORE',
      ...generateLimit(random),
    ];
  return [
    random.nextKey(),
    ...generateRanks(random),
    ...reverse,
    ...(random.nextBoolean(0.1) ? generateLimit(random) : []),
  ];
}

function generateOperands(random: ArgGenerator): CommandArgs {
  const keys = random.repeat(1, random.pick([3, 3, 9]), () =>
    random.nextBoolean(0.15) ? PLAIN_KEY : random.nextKey(),
  );
  return [
    random.nextBoolean(0.95) ? keys.length : random.nextCountArg(),
    ...keys,
    ...random.optionally(0.3, 'WEIGHTS', ...keys.map(() => random.nextFloatArg())),
    ...random.optionally(0.3, 'AGGREGATE', random.pick(['SUM', 'min', 'MAX', 'MIN', 'max', 'x'])),
  ];
}

const generateMultiPop = (random: ArgGenerator) => [
  ...generateCountedKeys(random),
  random.pick(['MIN', 'max', 'MAX', 'LEFT']),
  ...random.optionally(0.5, 'COUNT', random.nextCountArg(0, 4)),
];
const generateTimeout = (random: ArgGenerator) => random.pick(['0', '1', '0.5', '0', '-1', 'x']);
/** Inside a transaction a blocking command replies immediately. */
const wrapInTransaction = (command: CommandArgs) => [['MULTI'], command, ['EXEC']];

export const workload: Workload = {
  steps: [
    ...Array.from({ length: 9 }, () => generateZadd),
    (random) => ['ZADD', LEX_KEY, ...random.repeat(1, 6, () => ['0', random.nextMember()])],
    (random) =>
      random.nextBoolean(0.8) ? ['SADD', PLAIN_KEY, ...generateMembers(random)] : ['DEL', PLAIN_KEY, LEX_KEY],
    (random) => ['ZINCRBY', random.nextKey(), random.nextFloatArg(), random.nextMember()],
    (random) => ['ZREM', random.nextKey(), ...generateMembers(random)],
    (random) => ['ZCARD', random.nextKey()],
    (random) => ['ZSCORE', random.nextKey(), random.nextMember()],
    (random) => ['ZMSCORE', random.nextKey(), ...generateMembers(random)],
    (random) => [
      random.pick(['ZRANK', 'ZREVRANK']),
      random.nextKey(),
      random.nextMember(),
      ...random.optionally(0.5, 'WITHSCORE'),
      ...generateInvalidOption(random),
    ],
    (random) => ['ZRANGE', ...generateRange(random), ...generateWithScores(random), ...generateInvalidOption(random)],
    (random) => ['ZRANGE', random.nextKey(), 0, -1, 'WITHSCORES'],
    (random) => ['ZRANGESTORE', random.nextKey(), ...generateRange(random), ...random.optionally(0.03, 'WITHSCORES')],
    (random) => [
      'ZREVRANGE',
      random.nextKey(),
      ...generateRanks(random),
      ...generateWithScores(random),
      ...generateInvalidOption(random),
    ],
    (random) => [
      random.pick(['ZRANGEBYSCORE', 'ZREVRANGEBYSCORE']),
      random.nextKey(),
      ...generateBounds(random, generateScoreBound),
      ...generateWithScores(random),
      ...generateLimit(random),
      ...generateInvalidOption(random),
    ],
    (random) => [
      random.pick(['ZRANGEBYLEX', 'ZREVRANGEBYLEX']),
      LEX_KEY,
      ...generateBounds(random, generateLexBound),
      ...generateLimit(random),
      ...generateInvalidOption(random),
    ],
    (random) => [
      random.pick(['ZCOUNT', 'ZREMRANGEBYSCORE']),
      random.nextKey(),
      ...generateBounds(random, generateScoreBound),
    ],
    (random) => [random.pick(['ZLEXCOUNT', 'ZREMRANGEBYLEX']), LEX_KEY, ...generateBounds(random, generateLexBound)],
    (random) => ['ZREMRANGEBYRANK', random.nextKey(), ...generateRanks(random)],
    (random) => [
      random.pick(['ZPOPMIN', 'ZPOPMAX']),
      random.nextKey(),
      ...random.optionally(0.5, random.nextIntegerArg(-1, 4)),
      ...generateInvalidOption(random),
    ],
    (random) => ['ZMPOP', ...generateMultiPop(random)],
    (random) => wrapInTransaction(['BZMPOP', generateTimeout(random), ...generateMultiPop(random)]),
    (random) =>
      wrapInTransaction([
        random.pick(['BZPOPMIN', 'BZPOPMAX']),
        ...random.repeat(1, 3, () => random.nextKey()),
        generateTimeout(random),
      ]),
    (random) => [
      random.pick(['ZUNION', 'ZINTER', 'ZDIFF']),
      ...generateOperands(random),
      ...generateWithScores(random),
    ],
    (random) => [
      random.pick(['ZUNIONSTORE', 'ZINTERSTORE', 'ZDIFFSTORE']),
      random.nextKey(),
      ...generateOperands(random),
      ...generateInvalidOption(random),
    ],
    (random) => [
      'ZINTERCARD',
      ...generateCountedKeys(random),
      ...random.optionally(0.5, 'LIMIT', random.nextIntegerArg(-1, 4)),
      ...generateInvalidOption(random),
    ],
    (random) => [
      'ZRANDMEMBER',
      random.nextKey(),
      ...random.optionally(0.8, random.nextCountArg(-12, 12), ...generateWithScores(random)),
      ...generateInvalidOption(random),
    ],
    (random) => [
      'ZSCAN',
      random.nextKey(),
      0,
      'COUNT',
      10_000,
      ...random.optionally(0.4, 'MATCH', random.nextPattern()),
      ...random.optionally(0.3, 'NOSCORES'),
    ],
  ],
  comparators: { ZRANDMEMBER: hasSameShape, ZSCAN: compareCompleteScan(2) },
  inspect: (key) => [['ZRANGE', key, 0, -1, 'WITHSCORES']],
};
