/** Listpack elements whose backlen has two encodings among the other servers' releases. */
import { beforeEach, describe, expect, test } from 'vitest';
import { findUnloadableKey } from '../../../node/persistence/rdb/portability.ts';
import { openNode } from '../../support/in-process-node.ts';
import { suiteScope } from '../../support/scope.ts';
import { encodeLittleEndian, encodePayload, encodeStreamId, encodeString, fromHex } from './bytes.ts';

const node = await openNode(
  '--rdbcompression no --list-max-listpack-size -5 --hash-max-listpack-value 20000 --set-max-listpack-value 20000'.split(
    ' ',
  ),
  { scope: suiteScope() },
);
beforeEach(() => node.removeAllKeys());

const VALUE = 'v'.repeat(16_378);
const encodeElement = (text: string, backlen: string) =>
  `\xf0${encodeLittleEndian(text.length, 4)}${text}${fromHex(backlen)}`;
const encodeListpack = (elements: string) =>
  encodeString(`${encodeLittleEndian(elements.length + 7, 4)}\xff\xff${elements}\xff`);

describe.each([
  [16_378, '7fff'],
  [16_378, '00ffff'],
  [2_097_146, '7fffff'],
])('a value of %i bytes with the backlen %s', (sizeBytes, backlen) => {
  const value = 'v'.repeat(sizeBytes);
  const element = encodeElement(value, backlen);
  /** Uses a zero checksum, since the CRC-64 of bytes.ts is slow. */
  const restore = (type: string, body: string) =>
    node.call('RESTORE', 'key', 0, `${type}${body}\x0e${'\x00'.repeat(9)}`);

  test('loads in a list', () => {
    restore('\x12', `\x01\x02${encodeListpack(`${element}\x07\x01${element}`)}`);
    expect(node.call('RPOP', 'key', 3)).toEqual([value, '7', value]);
  });

  test('loads in a stream, which reads in both directions', () => {
    const block = encodeListpack(`${fromHex('0101 0001 0101 816602 0001 0201 0001 0001')}${element}${fromHex('0401')}`);
    restore('\x0f', `\x01${encodeString(encodeStreamId(5, 1))}${block}\x01\x05\x01\x00`);
    expect(node.call('XRANGE', 'key', '-', '+')).toEqual([['5-1', ['f', value]]]);
    expect(node.call('XREVRANGE', 'key', '+', '-')).toEqual([['5-1', ['f', value]]]);
  });
});

test('a short backlen with other bytes is rejected', () => {
  const list = encodePayload(18, `\x01\x02${encodeListpack(`${encodeElement(VALUE, '7ffe')}\x82\x7f\xff\x03`)}`);
  expect(node.send('RESTORE', 'key', 0, list)).toBe('-ERR Bad data format\r\n');
});

test('a list has such an element in a plain node', () => {
  node.call('RPUSH', 'key', VALUE);
  expect(node.call('DUMP', 'key')).toBe(encodePayload(18, `\x01\x01${encodeString(VALUE)}`));
});

test('a block of a list is split around such elements', () => {
  const elements = ['a', 'b', VALUE, VALUE, 'c'];
  node.call('RPUSH', 'key', ...elements);
  const dumped = node.call<string>('DUMP', 'key');
  expect(dumped.slice(0, 2)).toBe('\x12\x04');
  node.call('RESTORE', 'copy', 0, dumped);
  expect(node.call('LRANGE', 'copy', 0, -1)).toEqual(elements);
});

test('a packed set or hash with such an element is written member by member', () => {
  node.call('SADD', 'set', VALUE);
  node.call('HSET', 'hash', 'f', VALUE);
  expect(['set', 'hash'].map((key) => node.call('OBJECT', 'ENCODING', key))).toEqual(['listpack', 'listpack']);
  expect(node.call('DUMP', 'set')).toBe(encodePayload(2, `\x01${encodeString(VALUE)}`));
  expect(node.call('DUMP', 'hash')).toBe(encodePayload(4, `\x01\x01f${encodeString(VALUE)}`));
});

test('a stream with such an element is reported as unloadable for the releases with the short backlen', async () => {
  node.call('XADD', 'portable', '*', 'f', `${VALUE}v`);
  node.call('XADD', 'ambiguous', '*', 'f', VALUE);
  expect(await findUnloadableKey(node.keyspace, (feature) => feature.isSupportedBy('9.1.2'))).toMatchObject({
    key: 'ambiguous',
  });
  node.call('DEL', 'ambiguous');
  expect(await findUnloadableKey(node.keyspace, (feature) => feature.isSupportedBy('9.1.2'))).toBeUndefined();
});
