/** Streams. All ids are explicit, and idle times are zero or many hours, so that no reply depends on the clock. */

import type { ArgGenerator } from '../arg-generator.ts';
import { compareNormalized, type ReplyComparator, splitReply } from '../reply-comparators.ts';
import type { CommandArgs, Workload } from '../workload.ts';

const MAX_UINT64 = '18446744073709551615';
const EDGES = ['4294967295', '4294967296', '9007199254740991', '9007199254740993', '9223372036854775808', MAX_UINT64];
const EDGE_CASE_IDS = [
  '',
  'x',
  '-',
  '+',
  '$',
  '>',
  '1-',
  '-1',
  '1-2-3',
  '1-*',
  '007-01',
  '+3',
  '18446744073709551616',
  '0-0',
];
const HOUR_MS = 3_600_000;

/** The time part of the latest id of each run. It increases slowly, so that most additions succeed. */
const latestIdTimes = new WeakMap<ArgGenerator, number>();

/** The latest ENTRIESADDED of each run. It only grows, for the reason at `generateEntriesRead`. */
const entriesAddedCounts = new WeakMap<ArgGenerator, number>();

function generateId(random: ArgGenerator): string {
  if (random.nextBoolean(0.03)) return random.pick(EDGE_CASE_IDS);
  const ms = random.nextBoolean(0.02)
    ? random.pick(EDGES)
    : Math.max((latestIdTimes.get(random) ?? 0) - random.nextInt(0, random.pick([3, 12])), 0);
  return random.nextBoolean(0.15)
    ? `${ms}`
    : `${ms}-${random.nextBoolean(0.03) ? random.pick(EDGES) : random.pick([0, 0, 1, 2])}`;
}

function generateNewId(random: ArgGenerator): string {
  const ms = (latestIdTimes.get(random) ?? 0) + (random.nextBoolean(0.12) ? 1 : 0);
  latestIdTimes.set(random, ms);
  return random.nextBoolean(0.93) ? `${ms}-*` : generateId(random);
}

const generateIds = (random: ArgGenerator) => random.repeat(1, 4, () => generateId(random));
const generateGroup = (random: ArgGenerator) => (random.nextBoolean(0.8) ? 'g' : random.pick(['', 'h', 'STREAMS']));
const generateConsumer = (random: ArgGenerator) => random.pick(['ann', 'bob', 'bob', 'b', '', '\xff', 'STREAMS']);
const generateBound = (random: ArgGenerator, open: string) =>
  random.nextBoolean(0.5) ? open : `${random.nextBoolean(0.2) ? '(' : ''}${generateId(random)}`;
const generateCount = (random: ArgGenerator) => random.optionally(0.7, 'COUNT', random.nextCountArg(-1, 5));
const generateMinIdle = (random: ArgGenerator) => random.pick([0, 0, 0, 0, -1, 5 * HOUR_MS, 5 * HOUR_MS, 'x']);
/** Never more than were added, since a snapshot lowers such a count. */
const generateEntriesRead = (random: ArgGenerator) => random.optionally(0.2, 'ENTRIESREAD', random.nextCountArg(-2, 0));
const generateInvalidOption = (random: ArgGenerator) =>
  random.optionally(0.02, random.pick(['x', 'COUNT', 'LIMIT', 'NOACK', 'MAXLEN', 'MKSTREAM']));

function generateTrim(random: ArgGenerator): CommandArgs {
  const [strategy, threshold] = random.nextBoolean(0.5)
    ? ['MAXLEN', random.nextIntegerArg(-1, 25)]
    : ['MINID', generateId(random)];
  const sign = random.pick([[], ['='], ['~'], ['~']]);
  return [
    strategy,
    ...sign,
    threshold,
    ...random.optionally(sign[0] === '~' ? 0.4 : 0.05, 'LIMIT', random.nextCountArg(-1, 9)),
  ];
}

function generateXadd(random: ArgGenerator): CommandArgs {
  const options = [...random.optionally(0.05, 'NOMKSTREAM'), ...(random.nextBoolean(0.1) ? generateTrim(random) : [])];
  const fields = random.nextBoolean(0.7)
    ? ['f', random.nextValue()]
    : random.repeat(1, 3, () => [random.nextMember(), random.nextValue()]);
  return ['XADD', random.nextKey(), ...options, generateNewId(random), ...fields, ...generateInvalidOption(random)];
}

function generateStreams(random: ArgGenerator, commonIds: string[]): CommandArgs {
  const keys = random.repeat(1, random.pick([1, 1, 3]), () => random.nextKey());
  return [
    ...generateInvalidOption(random),
    'STREAMS',
    ...keys,
    ...keys.map(() => (random.nextBoolean(0.6) ? random.pick(commonIds) : generateId(random))),
    ...generateInvalidOption(random),
  ];
}

function generateXreadgroup(random: ArgGenerator): CommandArgs {
  return [
    'XREADGROUP',
    'GROUP',
    generateGroup(random),
    generateConsumer(random),
    ...generateCount(random),
    ...random.optionally(0.1, 'NOACK'),
    ...generateStreams(random, ['>']),
  ];
}

function generateXclaim(random: ArgGenerator): CommandArgs {
  return [
    ...[
      'XCLAIM',
      random.nextKey(),
      generateGroup(random),
      generateConsumer(random),
      generateMinIdle(random),
      ...generateIds(random),
    ],
    ...random.optionally(
      0.3,
      ...random.pick([
        ['IDLE', 10 * HOUR_MS],
        ['TIME', 1000],
        ['TIME', -5],
        ['IDLE', 'x'],
      ]),
    ),
    ...random.optionally(0.2, 'RETRYCOUNT', random.pick(['-1', '0', '7', '9007199254740993', 'x'])),
    ...random.optionally(0.4, 'FORCE'),
    ...random.optionally(0.3, 'JUSTID'),
    ...random.optionally(0.1, 'LASTID', generateId(random)),
    ...generateInvalidOption(random),
  ];
}

function generateXpending(random: ArgGenerator): CommandArgs {
  const rangeArgs = [
    ...random.optionally(0.3, 'IDLE', generateMinIdle(random)),
    generateBound(random, '-'),
    generateBound(random, '+'),
    random.nextCountArg(-1, 8),
  ];
  return [
    'XPENDING',
    random.nextKey(),
    generateGroup(random),
    ...random.optionally(0.7, ...rangeArgs, ...random.optionally(0.4, generateConsumer(random))),
    ...generateInvalidOption(random),
  ];
}

function generateXsetid(random: ArgGenerator): CommandArgs {
  const entriesAdded = (entriesAddedCounts.get(random) ?? 0) + 1000;
  entriesAddedCounts.set(random, entriesAdded);
  const options = [
    ...random.optionally(0.3, 'ENTRIESADDED', random.nextBoolean(0.9) ? entriesAdded : random.pick([-1, 'x'])),
    ...random.optionally(0.3, 'MAXDELETEDID', generateId(random)),
  ];
  return [
    'XSETID',
    random.nextKey(),
    `${(latestIdTimes.get(random) ?? 0) + random.nextInt(-4, 0)}-9`,
    ...options,
    ...generateInvalidOption(random),
  ];
}

/** Ignores the size of Valkey's own index, and the values of timestamps. */
const isSameInfo: ReplyComparator = compareNormalized((raw) =>
  raw.replace(/(radix-tree-nodes|idle|inactive)\r\n:\d+/g, '$1').replace(/:1\d{12}\r\n/g, ':time\r\n'),
);

/** Idle times, the third item of each row, are compared in hours. */
const isSamePending: ReplyComparator = compareNormalized((raw, command) => {
  if (command.length === 3) return raw;
  const { header, elements } = splitReply(raw);
  const toHours = (item: string, i: number) => (i === 2 ? Math.round(Number(item.slice(1)) / HOUR_MS) : item);
  return header + elements.map((row) => splitReply(row).elements.map(toHours)).join();
});

export const workload: Workload = {
  steps: [
    ...Array.from({ length: 8 }, () => generateXadd),
    ...[
      generateXreadgroup,
      generateXreadgroup,
      generateXreadgroup,
      generateXclaim,
      generateXclaim,
      generateXpending,
      generateXsetid,
    ],
    (random) => ['XLEN', random.nextKey()],
    (random) => [
      'XRANGE',
      random.nextKey(),
      generateBound(random, '-'),
      generateBound(random, '+'),
      ...generateCount(random),
      ...generateInvalidOption(random),
    ],
    (random) => [
      'XREVRANGE',
      random.nextKey(),
      generateBound(random, '+'),
      generateBound(random, '-'),
      ...generateCount(random),
    ],
    // Not `+`, with which Valkey misses the last entry once a later one has been deleted.
    (random) => [
      'XREAD',
      ...generateCount(random),
      ...generateStreams(random, ['0', '0', '$']).map((arg) => (arg === '+' ? '-' : arg)),
    ],
    (random) => ['XDEL', random.nextKey(), ...generateIds(random)],
    (random) => ['XTRIM', random.nextKey(), ...generateTrim(random), ...generateInvalidOption(random)],
    (random) => ['XACK', random.nextKey(), generateGroup(random), ...generateIds(random)],
    (random) => [
      'XAUTOCLAIM',
      random.nextKey(),
      generateGroup(random),
      generateConsumer(random),
      generateMinIdle(random),
      generateBound(random, '-'),
      ...generateCount(random),
      ...random.optionally(0.4, 'JUSTID'),
    ],
    (random) => [
      'XGROUP',
      'CREATE',
      random.nextKey(),
      generateGroup(random),
      random.pick(['0', '$', generateId(random)]),
      ...random.optionally(0.7, 'MKSTREAM'),
      ...generateEntriesRead(random),
    ],
    (random) => [
      'XGROUP',
      'SETID',
      random.nextKey(),
      generateGroup(random),
      random.pick(['0', '$', generateId(random)]),
      ...generateEntriesRead(random),
      ...generateInvalidOption(random),
    ],
    (random) => [
      'XGROUP',
      ...random.pick([['CREATECONSUMER'], ['DELCONSUMER']]),
      random.nextKey(),
      generateGroup(random),
      generateConsumer(random),
    ],
    (random) =>
      random.nextBoolean(0.3)
        ? ['XGROUP', 'DESTROY', random.nextKey(), generateGroup(random)]
        : ['XINFO', 'CONSUMERS', random.nextKey(), generateGroup(random)],
    (random) => ['XINFO', 'GROUPS', random.nextKey()],
    (random) => [
      'XINFO',
      'STREAM',
      random.nextKey(),
      ...random.optionally(0.6, 'FULL', ...generateCount(random)),
      ...generateInvalidOption(random),
    ],
  ],
  comparators: {
    XPENDING: isSamePending,
    'XINFO STREAM': isSameInfo,
    'XINFO CONSUMERS': isSameInfo,
  },
  inspect: (key) => [['XINFO', 'STREAM', key, 'FULL', 'COUNT', 0]],
};
