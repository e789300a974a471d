/** The commands that only Redis or Valkey propagates, applied as if from a primary. */
import { beforeEach, expect, test, vi } from 'vitest';
import { Applier } from '../../../node/persistence/applier.ts';
import { openNode } from '../../support/in-process-node.ts';
import { suiteScope } from '../../support/scope.ts';
import { encodeFile, encodeString } from '../codec/bytes.ts';

const node = await openNode([], { scope: suiteScope() });
beforeEach(() => node.removeAllKeys());

const YEAR_2100_MS = 4_102_444_800_000;
const STREAM = `XADD s 1 f v; XADD s 2 f v; XADD s 3 f v; XADD s 4 f v; XGROUP CREATE s g 0; XGROUP CREATE s h 0
  XREADGROUP GROUP g c COUNT 3 STREAMS s >; XREADGROUP GROUP h c COUNT 3 STREAMS s >`;

/** `""` is the empty argument. */
const splitArgs = (line: string) =>
  line
    .trim()
    .split(' ')
    .map((arg) => (arg === '""' ? '' : arg));

/** Throws the first failure. Semicolons and line breaks separate the commands. */
function applyCommands(script: string): void {
  const applier = new Applier(node, {
    onFailure(error) {
      throw error;
    },
  });
  for (const args of script.split(/[;\n]/).map(splitArgs)) {
    applier.add(
      Buffer.from(`*${args.length}\r\n${args.map((arg) => `$${arg.length}\r\n${arg}\r\n`).join('')}`, 'latin1'),
    );
  }
  while (applier.step());
}

test.each<[string, string, unknown]>([
  [`HSETEX k FIELDS 1 a b PXAT ${YEAR_2100_MS}`, 'HPEXPIRETIME k FIELDS 1 a', [YEAR_2100_MS]],
  [`HSETEX k EX 5 PXAT ${YEAR_2100_MS} FIELDS 1 a b`, 'HPEXPIRETIME k FIELDS 1 a', [YEAR_2100_MS]],
  ['HSETEX k FIELDS 1 FIELDS PXAT FNX', 'HGETALL k', ['FIELDS', 'PXAT']],
  [`HSET k a b; HPEXPIREAT k ${YEAR_2100_MS} FIELDS 1 a NX`, 'HPEXPIRETIME k FIELDS 1 a', [YEAR_2100_MS]],
  ['HSET k a 1 b 2; HGETDEL k anything 1 a', 'HKEYS k', ['b']],
  [`MSETEX 1 k v EX 5 PXAT ${YEAR_2100_MS}`, 'PEXPIRETIME k', YEAR_2100_MS],
  ['SET k 1; SET k 2 IFNE IFEQ; SET k 3 IFEQ 2 IFEQ 2', 'GET k', '3'],
  ['ZADD k 0x10 a', 'ZSCORE k a', '16'],
  ['ZADD k 0 a 1 b 2 c; ZREMRANGEBYSCORE k ( 1', 'ZRANGE k 0 -1', ['a', 'c']],
  ['ZADD k 0 a 1 b; ZRANGESTORE d k "" "" BYSCORE', 'ZRANGE d 0 -1', ['a']],
  ['SET k old; SELECT 1; RPUSH k new; MOVE k 0 REPLACE', 'LRANGE k 0 -1', ['new']],
  ['RPUSH k a; DELEX k', 'EXISTS k', 0],
  ['MSET a 1 b 1 c 1; DELEX a IFEQ 1; DELEX b IFNE 1; DELEX c IFNE 2', 'KEYS *', ['b']],
  ['SADDEX k MNX MEMBERS 2 1 2 KEEPTTL', 'SMEMBERS k', ['1', '2']],
  ['RPUSH k a b c; LMOVEM k d LEFT LEFT COUNT 2 OBO', 'LRANGE d 0 -1', ['b', 'a']],
  ['RPUSH k a b c; LMOVEM k k RIGHT LEFT EXACTLY 2 BULK', 'LRANGE k 0 -1', ['b', 'c', 'a']],
  ['ZADD k 1 a 2 b 3 c; ZADD d 9 c; ZMOVE k d MAX COUNT 2', 'ZRANGE d 0 -1 WITHSCORES', ['b', '2', 'c', '3']],
  ['ZADD k 1 a 2 b 3 c; ZMOVE k d BYSCORE (1 +inf COUNT 1', 'ZRANGE k 0 -1', ['a', 'c']],
  ['ZADD k 1 a 2 b; ZADD d 9 a; ZMOVEMEMBER k d MEMBERS 2 a b NX', 'ZRANGE k 0 -1', ['a']],
  ['ZADD k inf a; SADD s a; ZINTERSTORE d 2 k s WEIGHTS 2 3 AGGREGATE COUNT', 'ZSCORE d a', '5'],
  ['MSET x \x0f\x01 y \x33; BITOP DIFF d x y missing', 'GET d', '\x0c\x01'],
  ['MSET x \x0f\x01 y \x33; BITOP DIFF1 d x y', 'GET d', '\x30\x00'],
  ['MSET x \x0f\x01 y \x33; BITOP ANDOR d x y', 'GET d', '\x03\x00'],
  ['MSET x \x0f\x01 y \x33 z \x55; BITROAROP ONE d x y z', 'GET d', '\x68\x01'],
  ['BITCONVERT k; SETBIT k 1 1; BITCONVERT k; BITCONVERT empty', 'MGET k empty', ['@', '']],
  ['XADD s IDMP p 1 5-0 f v; XADD s IDMP p 1 * f v; XADD s MAXLEN 0 IDMPAUTO p * f v', 'XLEN s', 1],
  [
    `${STREAM}; XACK s g 2 3; XACK s h 2; XTRIM s MAXLEN = 0 ACKED`,
    'XREVRANGE s 3 1',
    [
      ['3-0', ['f', 'v']],
      ['1-0', ['f', 'v']],
    ],
  ],
  [`${STREAM}; XADD s DELREF MINID = 3 5 f v`, 'XPENDING s h', [1, '3-0', '3-0', [['c', '1']]]],
  [`${STREAM}; XDEL s 1; XDELEX s IDS 2 1 2 DELREF`, 'XPENDING s h', [1, '3-0', '3-0', [['c', '1']]]],
  [`${STREAM}; XACK s h 1; XACKDEL s g ACKED IDS 3 1 2 4`, 'XLEN s', 3],
  [
    `${STREAM}; XNACK s g SILENT IDS 2 1 4 FORCE`,
    'XPENDING s g',
    [
      4,
      '1-0',
      '4-0',
      [
        ['', '2'],
        ['c', '2'],
      ],
    ],
  ],
  [`${STREAM}; XNACK s g FAIL IDS 1 2`, 'XAUTOCLAIM s g d 1000000 0 JUSTID', ['0-0', ['2-0'], []]],
  [
    'XGROUP CREATE s g 0 MKSTREAM; XCLAIM s g c 0 7-0 TIME 1 JUSTID FORCE',
    'XPENDING s g',
    [1, '7-0', '7-0', [['c', '1']]],
  ],
  // The slots of a, b and c are 15495, 3300 and 7365.
  ['MSET a 1 b 1 c 1; TRIMSLOTS RANGES 2 0 3300 15495 15495', 'KEYS *', ['c']],
  ['MSET a 1 b 1; SFLUSH 0 9000 ASYNC', 'KEYS *', ['a']],
  ['MSET a 1 b 1; CLUSTER SYNCSLOTS CONF ASM-TASK x; CLUSTER FLUSHSLOT 3300', 'KEYS *', ['a']],
])('%s', (script, query, expected) => {
  applyCommands(script);
  expect(node.call(...splitArgs(query))).toEqual(expected);
});

test.each([
  ['SPEXPIREAT k 5 MEMBERS 1 a', 'Slotkeep does not support set member expiry, used by key "k"'],
  ['SADDEX k PXAT 5 MEMBERS 1 a', 'Slotkeep does not support set member expiry, used by key "k"'],
  ['ARSET k 0 a', 'Slotkeep does not support arrays, used by key "k"'],
  ['PHSET k path FIELDS 1 a b', 'Slotkeep does not support path hashes, used by key "k"'],
  ['SET k v NEWOPTION', '"SET" failed: ERR syntax error'],
  ['HSETEX k FIELDS 2 a b', 'the count after FIELDS'],
])('%s fails with its reason', (script, reason) => {
  expect(() => applyCommands(script)).toThrow(reason);
  expect(node.call('DBSIZE')).toBe(0);
});

test.each([
  ['redis-ver', '8.12.2', '0'],
  ['valkey-ver', '9.1.0', '0'],
  ['valkey-ver', '9.2.2', '5'],
  ['valkey-ver', '10.0.0', '5'],
])('after a snapshot with %s %s, ZINTERSTORE with 0 times infinity gives %s', (field, version, score) => {
  node.load(encodeFile(`\xfa${encodeString(field)}${encodeString(version)}`));
  applyCommands('ZADD a 5 m; ZADD b inf m; ZINTERSTORE d 2 a b WEIGHTS 1 0');
  expect(node.call('ZSCORE', 'd', 'm')).toBe(score);
});

test.each([
  ['8.8.0', '2 3', 'MAXLEN 2', 1],
  ['8.10.5', '2 3', 'MAXLEN = 2', 1],
  ['8.12.2', '2 3', 'MAXLEN 2', 0],
  ['8.8.0', '1 2', 'MAXLEN 2', 0],
  ['8.8.0', '2 3', 'MAXLEN 0', 0],
  ['8.8.0', '2 3', 'MINID 4', 0],
])('from Redis %s, with %s acknowledged, XTRIM %s ACKED logs %d warnings', (version, ids, threshold, warningCount) => {
  node.load(encodeFile(`\xfa${encodeString('redis-ver')}${encodeString(version)}`));
  using warn = vi.spyOn(node.logger, 'warn');
  applyCommands(`${STREAM}; XACK s g ${ids}; XACK s h ${ids}; XTRIM s ${threshold} ACKED`);
  expect(node.call('XLEN', 's')).toBe(2);
  expect(warn.mock.calls).toEqual(Array(warningCount).fill([expect.stringContaining('The stream "s" may lack')]));
});

test('state that the node does not keep is reported once', () => {
  const warn = vi.spyOn(node.logger, 'warn');
  applyCommands('SET k v; BLESS SET k NO-EVICT; BLESS CLEAR k NO-EVICT');
  expect(warn.mock.calls).toEqual([[expect.stringContaining('NO-EVICT')]]);
});

test.each(['DELEX k', 'MOVE k 1 REPLACE', 'XTRIM k MAXLEN 0 ACKED', 'BITOP ONE d k', 'ZUNION 1 k AGGREGATE COUNT'])(
  'a client cannot send %s',
  (line) => expect(node.send(...splitArgs(line))).toMatch(/^-ERR /),
);
