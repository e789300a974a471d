/** Commands that create a key of every type and encoding, under the default settings. */
import { createHash } from 'node:crypto';
import type { CommandArgs } from './workloads/workload.ts';

export const YEAR_2100_MS = 4_102_444_800_000;

/** Returns `size` deterministic, incompressible bytes as a Latin-1 string. */
export function generateRandomBytes(size: number): string {
  return createHash('shake128', { outputLength: size }).update(String(size)).digest().toString('latin1');
}

function generateArgs(count: number, generate: (i: number) => CommandArgs): CommandArgs {
  return Array.from({ length: count }, (_, i) => generate(i)).flat();
}

const EDGE_VALUES = [
  '',
  '0',
  '-1',
  '127',
  '128',
  '-4097',
  '32768',
  '-8388609',
  '2147483648',
  '-9223372036854775808',
  '007',
];

export const SMALL_SAMPLES: CommandArgs[] = [
  ...[...EDGE_VALUES, 'text', 'ab'.repeat(200), generateRandomBytes(70)].map((text, i) => ['SET', `string:${i}`, text]),
  ['SET', 12345, 'an integer key', 'PXAT', YEAR_2100_MS],
  ['SET', 'k'.repeat(100), 'a compressed key'],
  ['RPUSH', 'list', ...EDGE_VALUES, 'x'.repeat(100)],
  ['PEXPIREAT', 'list', YEAR_2100_MS + 1],
  ['RPUSH', 'list:blocks', 'a', 'y'.repeat(9000), 'b', 1],
  ['SADD', 'set:int16', 1, -2, 3],
  ['SADD', 'set:int32', 1, 70_000],
  ['SADD', 'set:int64', 1, '-9223372036854775808'],
  ['SADD', 'set:packed', ...EDGE_VALUES],
  ['SADD', 'set:table', 'a', 1, 'z'.repeat(70)],
  ['HSET', 'hash:packed', ...EDGE_VALUES.flatMap((edge) => [edge, edge])],
  ['HSET', 'hash:table', 'a', 1, 'b', 'z'.repeat(70)],
  ['ZADD', 'zset:packed', '-inf', 'a', 0.1, 'b', 0.1, 'c', 5, 7, 1e100, 'd', 'inf', 'e'],
  ['ZADD', 'zset:tree', 1.5, 'z'.repeat(70), 1.5, 'a', -3, 9],
  ...['1-1', '1-2', '2-0'].map((id) => ['XADD', 'stream', id, 'field', id]),
  ['XADD', 'stream', '18446744073709551615-5', 'other', 1, 'fields', ''],
  ['XGROUP', 'CREATE', 'stream', 'group', 0],
  ['XGROUP', 'CREATE', 'stream', 'late', '$'],
  ['XGROUP', 'CREATECONSUMER', 'stream', 'group', 'idle'],
  ['XREADGROUP', 'GROUP', 'group', 'one', 'COUNT', 2, 'STREAMS', 'stream', '>'],
  ['XREADGROUP', 'GROUP', 'group', 'two', 'COUNT', 1, 'STREAMS', 'stream', '>'],
  ['XDEL', 'stream', '1-2'],
  ['XGROUP', 'CREATE', 'stream:empty', 'group', '$', 'MKSTREAM'],
];

export const EXPIRING_HASH_SAMPLES: CommandArgs[] = [
  ['HSET', 'hash:timed', 'a', 1, 'b', 2, 'c', 3],
  ['HSET', 'hash:timed-table', 'a', 1, 'b', 'z'.repeat(70), 'c', 3],
  ...['hash:timed', 'hash:timed-table'].flatMap((key) => [
    ['HPEXPIREAT', key, YEAR_2100_MS, 'FIELDS', 1, 'a'],
    ['HPEXPIREAT', key, YEAR_2100_MS + 5000, 'FIELDS', 1, 'b'],
  ]),
];

export const BLOOM_SAMPLES: CommandArgs[] = [
  ['BF.RESERVE', 'bloom', 0.01, 4],
  ['BF.MADD', 'bloom', ...generateArgs(20, (i) => [i])],
];

/** Values large enough that a snapshot serializes them incrementally. */
export const LARGE_SAMPLES: CommandArgs[] = [
  ['SET', 'large:noise', generateRandomBytes(600_000)],
  ['SET', 'large:text', generateArgs(60_000, (i) => [`line ${i % 1000}`]).join(' ')],
  ['RPUSH', 'large:list', ...generateArgs(20_000, (i) => [`element ${i}`]), generateRandomBytes(200_000)],
  ['SADD', 'large:set', ...generateArgs(8000, (i) => [`member ${i}`]), generateRandomBytes(100_000)],
  [
    'HSET',
    'large:hash',
    ...generateArgs(8000, (i) => [`field ${i}`, i]),
    generateRandomBytes(70_000),
    generateRandomBytes(80_000),
  ],
  ['ZADD', 'large:zset', ...generateArgs(8000, (i) => [i % 1000, `member ${i}`]), 0, generateRandomBytes(90_000)],
  ...Array.from({ length: 3000 }, (_, i) => ['XADD', 'large:stream', `${i}-1`, 'field', `${i}`.repeat(15)]),
  ['XADD', 'large:stream', '5000-0', 'field', generateRandomBytes(100_000)],
  ['XGROUP', 'CREATE', 'large:stream', 'group', 0],
  ['XREADGROUP', 'GROUP', 'group', 'reader', 'COUNT', 2000, 'STREAMS', 'large:stream', '>'],
];
