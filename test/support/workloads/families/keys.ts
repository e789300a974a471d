/** Commands on keys of any type, and on databases. Every step ends in database 0. */

import type { ArgGenerator } from '../arg-generator.ts';
import {
  compareCompleteScan,
  compareNormalized,
  hasSameShape,
  isCloseInMs,
  isCloseInSeconds,
  isEqualUnordered,
} from '../reply-comparators.ts';
import type { CommandArgs, Workload } from '../workload.ts';

const EXPIRE_FORMATS = [
  ['EXPIRE', 'EX'],
  ['PEXPIRE', 'PX'],
  ['EXPIREAT', 'EXAT'],
  ['PEXPIREAT', 'PXAT'],
] as const;

function generateDatabase(random: ArgGenerator): string {
  return random.nextBoolean(0.85) ? random.pick(['0', '1', '1']) : random.pick(['-1', '16', 'x', '2147483648']);
}

function generateExpire(random: ArgGenerator): CommandArgs {
  const [name, format] = random.pick(EXPIRE_FORMATS);
  const conditions = random.repeat(0, random.pick([0, 1, 2]), () =>
    random.pick(['NX', 'XX', 'GT', 'LT', 'gt', 'lt', 'other']),
  );
  return [name, random.nextAnyKey(), random.nextTimeArg(format), ...conditions];
}

function generateScan(random: ArgGenerator): CommandArgs {
  return [
    ...['SCAN', random.nextBoolean(0.95) ? '0' : random.pick(['x', '-1', '', '18446744073709551616']), 'COUNT', 10_000],
    ...random.optionally(0.5, 'MATCH', random.nextPattern()),
    ...random.optionally(
      0.4,
      'TYPE',
      random.pick(['string', 'STRING', 'list', 'hash', 'set', 'zset', 'stream', 'other']),
    ),
    ...(random.nextBoolean(0.1)
      ? random.pick([['COUNT', '0'], ['COUNT', 'x'], ['MATCH'], ['NOVALUES'], ['NOSCORES']])
      : []),
  ];
}

function wrapInDatabaseOne(...commands: CommandArgs[]): CommandArgs[] {
  return [['SELECT', 1], ...commands, ['SELECT', 0]];
}

export const workload: Workload = {
  steps: [
    (random) => ['SET', random.nextKey(), random.nextValue()],
    (random) => ['SET', random.nextKey(), random.nextValue(), 'EX', random.nextTtlSeconds()],
    (random) => [
      random.pick(['DEL', 'UNLINK', 'EXISTS', 'EXISTS', 'TOUCH']),
      ...random.repeat(1, 3, () => random.nextAnyKey()),
    ],
    (random) => [random.pick(['TYPE', 'PERSIST', 'TTL', 'PTTL', 'EXPIRETIME', 'PEXPIRETIME']), random.nextAnyKey()],
    generateExpire,
    generateExpire,
    (random) => [random.pick(['RENAME', 'RENAMENX']), random.nextAnyKey(), random.nextAnyKey()],
    (random) => [
      'COPY',
      random.nextAnyKey(),
      random.nextAnyKey(),
      ...random.optionally(0.3, 'DB', generateDatabase(random)),
      ...random.optionally(0.5, 'REPLACE'),
      ...random.optionally(0.03, 'DB'),
    ],
    (random) => ['MOVE', random.nextAnyKey(), generateDatabase(random)],
    (random) => wrapInDatabaseOne(['MOVE', random.nextAnyKey(), 0], ['KEYS', '*']),
    (random) => ['KEYS', random.nextPattern()],
    generateScan,
    (random) => [random.pick(['RANDOMKEY', 'DBSIZE'])],
    (random) => ['OBJECT', random.pick(['ENCODING', 'REFCOUNT', 'FREQ', 'other']), random.nextKey()],
    (random) => [['SELECT', generateDatabase(random)], ['DBSIZE'], ['SELECT', 0]],
    (random) => (random.nextBoolean(0.2) ? ['SWAPDB', generateDatabase(random), generateDatabase(random)] : ['DBSIZE']),
    (random) =>
      wrapInDatabaseOne(
        random.nextBoolean(0.3)
          ? ['FLUSHDB', ...random.optionally(0.5, random.pick(['ASYNC', 'sync', 'other']))]
          : ['DBSIZE'],
      ),
  ],
  comparators: {
    TTL: isCloseInSeconds,
    EXPIRETIME: isCloseInSeconds,
    PTTL: isCloseInMs,
    PEXPIRETIME: isCloseInMs,
    KEYS: isEqualUnordered,
    SCAN: compareCompleteScan(1),
    RANDOMKEY: hasSameShape,
    // Which of these Valkey reports depends on the size of its C structures, and on the command that wrote the value.
    OBJECT: compareNormalized((raw) => raw.replace(/^\$\d\r\n(int|embstr|raw)\r\n/, 'string')),
  },
  hasSameEvents: true,
  inspect: (key) => [
    ['TYPE', key],
    ['PEXPIRETIME', key],
  ],
};
