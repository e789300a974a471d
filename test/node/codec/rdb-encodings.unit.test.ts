/** Manually encoded values: old and foreign encodings load, and each kind of corruption is rejected with its reason. */
import * as fc from 'fast-check';
import { beforeEach, expect, test } from 'vitest';
import { Crc64 } from '../../../node/codec/crc64.ts';
import { compress, getCompressedBound, LzfDecompressor } from '../../../node/codec/lzf.ts';
import { getAllocatedBytes } from '../../../node/memory/heap.ts';
import { Buf } from '../../../node/protocol/bytes.ts';
import { readValue } from '../../support/dataset.ts';
import { openNode } from '../../support/in-process-node.ts';
import { suiteScope } from '../../support/scope.ts';
import {
  encodeFile,
  encodeLittleEndian,
  encodePayload,
  encodeRoaring,
  encodeStreamId,
  encodeString,
  encodeTestListpack,
  encodeZiplist,
  FOREIGN_ENCODINGS,
  fromHex,
  PENDING,
  STREAM_COUNTERS,
  STREAM_START,
} from './bytes.ts';

const node = await openNode([], { scope: suiteScope() });
beforeEach(() => node.removeAllKeys());

test('the checksum of "123456789" is the published one', () => {
  const sum = Buf.allocate(8);
  new Crc64().update(Buf.of('123456789'), 0, 9).write(sum, 0);
  expect(sum.view.getBigUint64(0, true)).toBe(0xe9c6d914c4b8d9can);
});

test('LZF output decompresses to its input, however it is split into chunks', async () => {
  const run = fc.tuple(fc.string({ maxLength: 40 }), fc.nat(300)).map(([text, times]) => text.repeat(times));
  await fc.assert(
    fc.property(fc.array(run), fc.nat(), (runs, cut) => {
      const plain = Buf.of(runs.join(''));
      const [packed, decompressed] = [Buf.allocate(getCompressedBound(plain.size)), Buf.allocate(plain.size)];
      const end = compress(plain, 0, plain.size, packed, 0);
      const decompressor = new LzfDecompressor().open(decompressed, 0, plain.size);
      decompressor.checkEnd(
        end - decompressor.decompress(packed, decompressor.decompress(packed, 0, cut % (end + 1)), end),
      );
      expect(decompressed.bytes.equals(plain.bytes)).toBe(true);
    }),
    { seed: 1 },
  );
});

test.each(FOREIGN_ENCODINGS)(
  '%s is read by RESTORE, and from a file that arrives byte by byte',
  async (_, bytes, value) => {
    expect(node.send('RESTORE', 'restored', 0, bytes)).toBe('+OK\r\n');
    const header = `REDIS${String(bytes.charCodeAt(bytes.length - 10)).padStart(4, '0')}`;
    node.load(encodeFile(bytes[0] + encodeString('loaded') + bytes.slice(1, -10), header), 1);
    expect(await readValue(node, 'restored')).toEqual(value);
    expect(await readValue(node, 'loaded')).toEqual(value);
  },
);

test('a member in a long encoding is found like any other', () => {
  node.send('RESTORE', 'set', 0, encodePayload(20, encodeTestListpack('12', 500, 'a')));
  expect(node.call('SMISMEMBER', 'set', 12, 500, 'a')).toEqual([1, 1, 1]);
});

const HUGE = fromHex('81 0000ffffffffffff');
const GROUP = `${STREAM_START}${STREAM_COUNTERS}\x01${encodeString('g')}\x05\x01\x01`;
const encodeConsumer = (name: string, id: string) =>
  `${encodeString(name)}${encodeLittleEndian(0, 8).repeat(2)}\x01${id}`;
const encodeBlock = (...elements: (string | number)[]) =>
  `\x01${encodeString(encodeStreamId(5, 1))}${encodeTestListpack(...elements)}`;
const encodeIntset = (width: number, count: number, data: string) =>
  encodeString(encodeLittleEndian(width, 4) + encodeLittleEndian(count, 4) + fromHex(data));

test.each<[string, number, string]>([
  ['a string is longer than 1 GiB', 0, HUGE],
  ['a length has an unknown encoding', 0, '\x82'],
  [
    'the declared length of a compressed string exceeds the maximum expansion',
    0,
    `${fromHex('c3 02 80 10000000 00')}a`,
  ],
  ['a compressed string refers to bytes before its start', 0, fromHex('c3 04 04 0061 2005')],
  ['a compressed string exceeds its declared length', 0, fromHex('c3 04 02 0061 2000')],
  ['a compressed string does not have its declared length', 0, fromHex('c3 02 09 0061')],
  ['a list node has an unknown container type', 18, `\x01\x03${encodeTestListpack('a')}`],
  ['a set has a duplicate member', 2, `${HUGE}\x01a\x01a`],
  ['a set has a duplicate member', 20, encodeTestListpack('a', 'b', 'a')],
  ['a set has a duplicate member', 20, encodeTestListpack('7', 7)],
  ['an intset is out of order', 11, encodeIntset(2, 2, '0200 0200')],
  ['an intset is corrupt', 11, encodeIntset(3, 1, '010000')],
  ['an intset is corrupt', 11, encodeIntset(2, 2, '0100')],
  ['a hash has a duplicate field', 16, encodeTestListpack('a', 1, 'a', 2)],
  ['a hash has a duplicate field', 4, '\x02\x01a\x01b\x01a\x01c'],
  ['a listpack is corrupt', 16, encodeTestListpack('a', 1, 'b')],
  ['a listpack is corrupt', 20, encodeString(fromHex('0a000000 0100 816103 ff'))],
  ['a listpack is corrupt', 20, encodeString(fromHex('0a000000 0200 816102 ff'))],
  ['a listpack is corrupt', 20, encodeString(fromHex('0d000000 0100 f0ffffffff00 ff'))],
  ['a ziplist is corrupt', 10, encodeZiplist('\x09a')],
  ['a zipmap is corrupt', 9, encodeString('\x01\x01a\xff')],
  ['a score is not a number', 5, `\x01\x01a${fromHex('000000000000f87f')}`],
  ['a score is not a number', 17, encodeTestListpack('a', 'nan')],
  ['a sorted set has a duplicate member', 17, encodeTestListpack('a', 1, 'a', 2)],
  ['a block of a stream is inconsistent', 21, encodeBlock(2, 0, 1, 'f', 0, 2, 0, 0, 'v', 4)],
  ['a block of a stream is inconsistent', 21, encodeBlock(1, 0, 1, 'f', 0, 2, 0, 0, 'v', 9)],
  ['the ids of a stream are out of order', 21, encodeBlock(2, 0, 1, 'f', 0, 2, 0, 0, 'v', 4, 2, 0, 0, 'v', 4)],
  ['the ids of a stream are out of order', 21, `${STREAM_START.slice(0, -2)}\x04\x00`],
  ['a stream has more entries than its stored length', 21, `${STREAM_START.slice(0, -3)}\x00`],
  ['a pending entry has no consumer', 21, `${GROUP}${PENDING}\x00`],
  [
    'a consumer has an entry that is not pending',
    21,
    `${GROUP}${PENDING}\x01${encodeConsumer('c', encodeStreamId(9, 9))}`,
  ],
  [
    'a pending entry has two consumers',
    21,
    `${GROUP}${PENDING}\x02${encodeConsumer('c', encodeStreamId(5, 1))}${encodeConsumer('d', encodeStreamId(5, 1))}`,
  ],
  ['hash template 9 is not defined', 30, encodeTestListpack(9, 'v')],
  ['hash template 9 is not defined', 32, '\x09\x01v'],
  [
    'a hash has more values than its template has fields',
    29,
    `\x00${encodeTestListpack('a')}${encodeTestListpack(9, 1, 2)}`,
  ],
  ['a listpack is corrupt', 29, `\x00${encodeTestListpack('a', 'b')}${encodeTestListpack(9, 1)}`],
  ['a hash has a duplicate field', 31, `\x00${encodeTestListpack('a', 'a')}\x01x\x01y`],
  ['a compressed bitmap is corrupt', 33, encodeRoaring(1, '3a300000 01000000 0000 0000 10000000 0800')],
  ['a compressed bitmap is corrupt', 33, encodeRoaring(3, '3a300000 01000000 0000 0100 10000000 0f00 0100')],
  ['a compressed bitmap is corrupt', 33, encodeRoaring(3, '3a300000 ffffffff')],
])('rejected without a leak: %s (type %i)', async (reason, type, value) => {
  const usedBefore = getAllocatedBytes();
  expect(node.send('RESTORE', 'key', 0, encodePayload(type, value, 17))).toBe('-ERR Bad data format\r\n');
  const bytes = encodeFile(String.fromCharCode(type) + encodeString('key') + value, 'REDIS0017');
  expect(() => node.load(bytes)).toThrow(expect.objectContaining({ reason, key: 'key' }));
  expect(node.call('DBSIZE')).toBe(0);
  await node.removeAllKeys();
  expect(getAllocatedBytes()).toBe(usedBefore);
});

test.each<[string, number, number, string]>([
  ['type 22 of RDB version 11', 22, 11, ''],
  ['type 77 of RDB version 23', 77, 23, ''],
  ['arrays (type 28 of RDB version 17)', 28, 17, ''],
  ['path hashes (type 23 of RDB version 81)', 23, 81, ''],
  ['the module type ReJSON-RL in its encoding 3', 7, 11, fromHex('81 45e25238df912c03')],
  ['sets with member expiry', 34, 17, encodeLittleEndian(5, 8) + encodeTestListpack('a', 5)],
  ['sets with member expiry', 35, 17, `${encodeLittleEndian(5, 8)}\x02\x00\x01a\x01\x01b`],
  ['a compressed bitmap of 536870913 bytes; the limit is 536870912', 33, 17, fromHex('80 20000001')],
])('rejected with its type and key: %s (type %i)', (feature, type, version, value) => {
  const reason = `Slotkeep does not support ${feature}`;
  expect(node.send('RESTORE', 'key', 0, encodePayload(type, value, version))).toBe(
    `-ERR Bad data format for key "key": ${reason}\r\n`,
  );
  const bytes = encodeFile(
    String.fromCharCode(type) + encodeString('key') + value,
    version < 80 ? `REDIS00${version}` : 'VALKEY081',
  );
  expect(() => node.load(bytes)).toThrow(expect.objectContaining({ reason, key: 'key' }));
});

test.each([
  [2, '\x00'],
  [18, `\x01\x02${encodeTestListpack()}`],
  [16, encodeTestListpack()],
])('an empty collection of type %i is rejected by RESTORE, and skipped in a file', (type, value) => {
  expect(node.send('RESTORE', 'key', 0, encodePayload(type, value))).toBe('-ERR Bad data format\r\n');
  const expiry = `\xfc${encodeLittleEndian(4_102_444_800_000, 8)}`;
  const { contents } = node.load(
    encodeFile(`${expiry}${String.fromCharCode(type)}${encodeString('key')}${value}\x00\x01k\x01v`),
  );
  expect([contents.emptyKeys, node.call('KEYS', '*'), node.call('TTL', 'k')]).toEqual([1, ['k'], -1]);
});

test("a payload of Valkey's later versions has Valkey's layout of type 22", () => {
  node.call('RESTORE', 'key', 0, encodePayload(22, `\x01\x01a\x01v${encodeLittleEndian(4_102_444_800_000, 8)}`, 81));
  expect(node.call('HPEXPIRETIME', 'key', 'FIELDS', 1, 'a')).toEqual([4_102_444_800_000]);
});

test("only a payload in Redis's dialect may have zeros for its checksum", () => {
  const restore = (version: number) =>
    node.send(
      'RESTORE',
      'key',
      0,
      encodePayload(0, encodeString('v'), version).slice(0, -8) + encodeLittleEndian(0, 8),
      'REPLACE',
    );
  expect(restore(17)).toBe('+OK\r\n');
  expect(restore(11)).toBe('-ERR DUMP payload version or checksum are wrong\r\n');
});

test('hashes take their fields from the templates of the file, and the NO-EVICT flag is counted', async () => {
  const records = `\xf2\x09\x02\x01a\x01b\xf1\x1e\x01x${encodeTestListpack(9, 1, 2)}\x20\x01y\x09\x01p\x01q`;
  expect(node.load(encodeFile(records, 'REDIS0017'), 1).contents.noEvictKeys).toBe(1);
  expect(node.call('HGETALL', 'x')).toEqual(['a', '1', 'b', '2']);
  expect(node.call('HGETALL', 'y')).toEqual(['a', 'p', 'b', 'q']);
});

test('a stream is written without the block that trimming has emptied', () => {
  for (const line of ['XADD s 1-0 n 1', 'XADD s 2-0 n 2', 'XDEL s 2-0', 'XTRIM s MINID 2-0'])
    node.call(...line.split(' '));
  // No blocks, length 0, last id 2-0, first id 0-0, greatest deleted id 2-0, 2 entries added, no groups.
  expect(node.call('DUMP', 's')).toBe(encodePayload(21, fromHex('00 00 0200 0000 0200 02 00')));
});

test("a group is written with an entries-read count of at most the stream's entries-added count", () => {
  node.call('XGROUP', 'CREATE', 's', 'g', 0, 'MKSTREAM', 'ENTRIESREAD', 9);
  expect(node.call('DUMP', 's')).toBe(encodePayload(21, fromHex('00 00 0000 0000 0000 00 01 0167 0000 00 00 00')));
});
