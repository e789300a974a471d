/** SORT. It has dedicated source keys, since the order of ties and of unsorted sets is otherwise unspecified. */
import type { ArgGenerator } from '../arg-generator.ts';
import type { CommandArgs, Workload } from '../workload.ts';

const LIST = 'sort:list';
const ORDERED = [LIST, 'sort:scored'];
const SET = 'sort:set';

const generateElement = (random: ArgGenerator) => random.nextInt(-3, 30) / random.pick([1, 1, 4]);
const generatePattern = (random: ArgGenerator) =>
  random.pick(['sort:w*', 'sort:h*->f', 'sort:h*->g', 'sort:h*->', 'sort:h*', 'none']);

function generateOptions(random: ArgGenerator): CommandArgs {
  return [
    ...random.optionally(0.4, 'LIMIT', random.nextIntegerArg(-2, 8), random.nextIntegerArg(-2, 8)),
    ...random.repeat(0, 2, () => ['GET', random.nextBoolean(0.3) ? '#' : generatePattern(random)]),
    ...random.optionally(0.5, random.pick(['ASC', 'desc'])),
    ...random.optionally(0.3, 'STORE', random.nextKey()),
    ...random.optionally(0.03, random.pick(['BY', 'LIMIT', 'STORE', 'x'])),
  ];
}

export const workload: Workload = {
  hasSameEvents: true,
  inspect: (key) => [['LRANGE', key, 0, -1]],
  steps: [
    (random) => ['LPUSH', LIST, generateElement(random)],
    (random) => ['SADD', SET, generateElement(random)],
    (random) => ['ZADD', ORDERED[1], random.nextInt(0, 5), generateElement(random)],
    (random) => [
      'SET',
      `sort:w${generateElement(random)}`,
      random.nextBoolean(0.98) ? generateElement(random) : random.pick(['', 'x', '-inf']),
    ],
    (random) => ['HSET', `sort:h${generateElement(random)}`, 'f', generateElement(random)],
    (random) => [
      random.pick(['SORT', 'SORT_RO']),
      random.pick([LIST, SET]),
      ...random.optionally(0.5, 'ALPHA'),
      ...generateOptions(random),
    ],
    (random) => ['SORT', random.pick(ORDERED), 'BY', generatePattern(random), ...generateOptions(random)],
    (random) => ['SORT', SET, 'BY', generatePattern(random), 'STORE', random.nextKey(), ...generateOptions(random)],
  ],
};
