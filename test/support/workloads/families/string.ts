/** Strings. */
import type { ArgGenerator } from '../arg-generator.ts';
import type { CommandArgs, Workload } from '../workload.ts';

const LONG_DOUBLE_EDGES = [
  '0x1p-3',
  '0X.8P+1',
  '-0x1.fp70',
  '0x',
  '1e4932',
  '1.2e4932',
  '1e-4950',
  '1e-5000',
  '1e-17',
  '5e-18',
];

/** Any option of SET, GETEX or MSETEX, so that each command also receives the options of the others. */
function generateOption(random: ArgGenerator): string[] {
  if (random.nextBoolean(0.4)) return random.nextExpiryArgs();
  if (random.nextBoolean(0.2)) return ['IFEQ', random.pick(['1', 'text', ''])];
  return [random.pick(['NX', 'xx', 'GET', 'get', 'KEEPTTL', 'PERSIST', 'EX', 'other'])];
}

function generateOptions(random: ArgGenerator): string[] {
  return random.repeat(0, random.pick([1, 2, 3]), () => generateOption(random));
}

function generatePairs(random: ArgGenerator): string[] {
  return random.repeat(1, 4, () => [random.nextKey(), random.nextValue()]);
}

function generateDecimal(random: ArgGenerator): string {
  if (random.nextBoolean(0.1)) return random.pick(LONG_DOUBLE_EDGES);
  const generateDigits = (max: number) =>
    random.repeat(1, random.pick([1, 2, max]), () => random.nextInt(0, 9)).join('');
  return `${random.pick(['', '-'])}${generateDigits(21)}.${generateDigits(21)}${random.nextBoolean(0.1) ? `e${random.nextInt(-30, 30)}` : ''}`;
}

function generateMsetex(random: ArgGenerator): CommandArgs {
  const pairArgs = generatePairs(random);
  const count = random.nextBoolean(0.9) ? pairArgs.length / 2 : random.pick(['0', '-1', 'x', '99', '2147483648']);
  // MSETEX stores an expiry time in the past, and when such keys are removed depends on the clock.
  return ['MSETEX', count, ...pairArgs, ...generateOptions(random).map((arg) => (arg === '1' ? '7000000000000' : arg))];
}

function generateLcs(random: ArgGenerator): CommandArgs[] {
  const keys = [random.nextKey(), random.nextKey()];
  const generateText = () => random.repeat(0, random.pick([5, 100]), () => random.pick([...'abc'])).join('');
  const flags = random.repeat(0, 3, () =>
    random.pick([['LEN'], ['IDX'], ['idx'], ['WITHMATCHLEN'], ['MINMATCHLEN', random.nextIntegerArg(-1, 4)]]),
  );
  return [
    ...random.optionally(0.7, ['MSET', keys[0], generateText(), keys[1], generateText()]),
    ['LCS', ...keys, ...flags],
  ];
}

function generateNumberCommands(
  random: ArgGenerator,
  number: string,
  name: string,
  ...extraArgs: string[]
): CommandArgs[] {
  const key = random.nextKey();
  return [...random.optionally(0.5, ['SET', key, number, 'KEEPTTL']), [name, key, ...extraArgs]];
}

export const workload: Workload = {
  steps: [
    (random) => ['SET', random.nextKey(), random.nextBoolean(0.3) ? '1' : random.nextValue()],
    (random) => ['SET', random.nextKey(), random.nextValue(), ...generateOptions(random)],
    (random) => ['SET', random.nextKey(), random.nextValue(), ...generateOptions(random)],
    (random) => [random.pick(['SETNX', 'GETSET', 'APPEND', 'APPEND']), random.nextKey(), random.nextValue()],
    (random) =>
      random.nextBoolean(0.5)
        ? ['SETEX', random.nextKey(), random.nextTimeArg('EX'), random.nextValue()]
        : ['PSETEX', random.nextKey(), random.nextTimeArg('PX'), random.nextValue()],
    (random) => [random.pick(['GET', 'GET', 'GETDEL', 'STRLEN', 'PTTL']), random.nextKey()],
    (random) => ['GETEX', random.nextKey(), ...generateOptions(random)],
    (random) => ['DELIFEQ', random.nextKey(), random.pick(['1', 'text', ''])],
    (random) => ['MGET', ...random.repeat(1, 5, () => random.nextKey())],
    (random) => [random.pick(['MSET', 'MSETNX']), ...generatePairs(random), ...random.optionally(0.05, 'odd')],
    generateMsetex,
    (random) => ['DEL', random.nextKey(), random.nextKey()],
    (random) => generateNumberCommands(random, random.nextIntegerArg(), random.pick(['INCR', 'DECR'])),
    (random) =>
      generateNumberCommands(
        random,
        random.nextIntegerArg(),
        random.pick(['INCRBY', 'DECRBY']),
        random.nextIntegerArg(-1000, 1000),
      ),
    (random) => generateNumberCommands(random, random.nextFloatArg(), 'INCRBYFLOAT', random.nextFloatArg()),
    (random) => generateNumberCommands(random, generateDecimal(random), 'INCRBYFLOAT', generateDecimal(random)),
    (random) => [
      random.pick(['GETRANGE', 'SUBSTR']),
      random.nextKey(),
      random.nextIntegerArg(),
      random.nextIntegerArg(),
    ],
    (random) => [
      'SETRANGE',
      random.nextKey(),
      random.nextBoolean(0.05) ? random.pick(['536870912', '9223372036854775807']) : random.nextCountArg(-1, 150),
      random.nextValue(),
    ],
    generateLcs,
  ],
  hasSameEvents: true,
  inspect: (key) => [['GET', key]],
};
