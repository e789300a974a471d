/** Lists. A blocking command runs inside a transaction, where it does not block. */
import type { ArgGenerator } from '../arg-generator.ts';
import type { CommandArgs, Workload } from '../workload.ts';

const generateElement = (random: ArgGenerator) => (random.nextBoolean(0.8) ? random.nextMember() : random.nextValue());
const generateElements = (random: ArgGenerator) =>
  random.repeat(1, random.pick([1, 4, 14]), () => generateElement(random));
const generateEnd = (random: ArgGenerator) => (random.nextBoolean(0.97) ? random.pick(['LEFT', 'right']) : 'UP');
const generateIndex = (random: ArgGenerator) => random.nextIntegerArg(-25, 25);
const generateTimeout = (random: ArgGenerator) =>
  random.nextBoolean(0.85) ? '0.5' : random.pick(['0', '-1', 'x', '', 'inf', '1e18', '0x10']);
const wrapInTransaction = (args: CommandArgs) => [['MULTI'], args, ['EXEC']];

function generateMultiPop(random: ArgGenerator): CommandArgs {
  const keys = random.repeat(1, 3, () => random.nextKey());
  const count = random.repeat(0, random.nextBoolean(0.9) ? 1 : 2, () => ['COUNT', random.nextCountArg(-1, 5)]);
  return [random.nextBoolean(0.9) ? keys.length : random.nextCountArg(), ...keys, generateEnd(random), ...count];
}

function generateLposOptions(random: ArgGenerator): CommandArgs {
  return random.repeat(0, 3, () => [
    random.pick(['RANK', 'rank', 'COUNT', 'COUNT', 'MAXLEN']),
    random.nextIntegerArg(-2, 4),
  ]);
}

export const workload: Workload = {
  hasSameEvents: true,
  inspect: (key) => [['LRANGE', key, 0, -1]],
  steps: [
    (random) => ['LPUSH', random.nextKey(), ...generateElements(random)],
    (random) => ['RPUSH', random.nextKey(), ...generateElements(random)],
    (random) => [random.pick(['LPUSHX', 'RPUSHX']), random.nextKey(), ...generateElements(random)],
    (random) => [
      random.pick(['LPOP', 'RPOP']),
      random.nextKey(),
      ...random.repeat(0, random.pick([0, 1, 1, 2]), () => random.nextCountArg()),
    ],
    (random) => ['LLEN', random.nextKey()],
    (random) => ['LINDEX', random.nextKey(), generateIndex(random)],
    (random) => ['LRANGE', random.nextKey(), generateIndex(random), generateIndex(random)],
    (random) => [
      'LPOS',
      random.nextKey(),
      random.nextMember(),
      ...generateLposOptions(random),
      ...random.optionally(0.03, 'RANK'),
    ],
    // Valkey truncates LSET's index to 32 bits, so a huge one can overwrite an element. Slotkeep rejects it.
    (random) => ['LSET', random.nextKey(), random.nextCountArg(-25, 25), generateElement(random)],
    (random) => [
      'LINSERT',
      random.nextKey(),
      random.pick(['BEFORE', 'after', 'AFTER', 'x']),
      random.nextMember(),
      generateElement(random),
    ],
    (random) => ['LREM', random.nextKey(), random.nextIntegerArg(-2, 2), random.nextMember()],
    (random) => [
      'LTRIM',
      random.nextKey(),
      ...(random.nextBoolean(0.7)
        ? [random.nextInt(0, 2), -random.nextInt(1, 3)]
        : [generateIndex(random), generateIndex(random)]),
    ],
    (random) => ['LMOVE', random.nextKey(), random.nextKey(), generateEnd(random), generateEnd(random)],
    (random) => ['RPOPLPUSH', random.nextKey(), random.nextKey()],
    (random) => ['LMPOP', ...generateMultiPop(random)],
    (random) =>
      wrapInTransaction([
        random.pick(['BLPOP', 'BRPOP']),
        ...random.repeat(1, 3, () => random.nextKey()),
        generateTimeout(random),
      ]),
    (random) => wrapInTransaction(['BLMPOP', generateTimeout(random), ...generateMultiPop(random)]),
    (random) =>
      wrapInTransaction([
        'BLMOVE',
        random.nextKey(),
        random.nextKey(),
        generateEnd(random),
        generateEnd(random),
        generateTimeout(random),
      ]),
    (random) => wrapInTransaction(['BRPOPLPUSH', random.nextKey(), random.nextKey(), generateTimeout(random)]),
  ],
};
