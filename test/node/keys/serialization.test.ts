import { expect, test } from 'vitest';
import { readValue } from '../../support/dataset.ts';
import { useServer } from '../../support/index.ts';
import { BLOOM_SAMPLES, EXPIRING_HASH_SAMPLES, SMALL_SAMPLES, YEAR_2100_MS } from '../../support/samples.ts';
import { encodePayload, encodeString } from '../codec/bytes.ts';

const server = useServer();
const HELLO = encodePayload(0, encodeString('hello'));

test('DUMP returns type, value, version 11 and checksum, or null', async () => {
  const { client } = server;
  await client.send('SET', 'key', 'hello');
  expect(await client.call('DUMP', 'key')).toBe(HELLO);
  expect(await client.send('DUMP', 'missing')).toBe('$-1\r\n');
});

test('RESTORE recreates the value that DUMP serialized, for every encoding', async () => {
  const { client } = server;
  for (const args of [...SMALL_SAMPLES, ...EXPIRING_HASH_SAMPLES, ...BLOOM_SAMPLES]) await client.call(...args);
  for (const key of await client.call<string[]>('KEYS', '*')) {
    await client.call('RESTORE', 'copy', 0, await client.call<string>('DUMP', key), 'REPLACE');
    expect(await readValue(client, 'copy')).toEqual(await readValue(client, key));
  }
});

test('RESTORE sets an expiry time, and one in the past only deletes the key', async () => {
  const { client } = server;
  await client.call('RESTORE', 'key', 1_000_000, HELLO);
  expect(await client.call('TTL', 'key')).toBeGreaterThan(900);
  await client.call('RESTORE-ASKING', 'key', YEAR_2100_MS, HELLO, 'ABSTTL', 'REPLACE');
  expect(await client.send('PEXPIRETIME', 'key')).toBe(':4102444800000\r\n');
  expect(await client.send('RESTORE', 'key', 1, HELLO, 'ABSTTL', 'REPLACE')).toBe('+OK\r\n');
  expect(await client.send('DBSIZE')).toBe(':0\r\n');
});

test.each([
  ['BUSYKEY Target key name already exists.', [0, HELLO]],
  ['ERR Invalid TTL value, must be >= 0', [-1, HELLO, 'REPLACE']],
  ["ERR invalid expire time in 'restore' command", ['9223372036854775807', HELLO, 'REPLACE']],
  ['ERR Invalid IDLETIME value, must be >= 0', [0, HELLO, 'IDLETIME', -1]],
  ['ERR Invalid FREQ value, must be >= 0 and <= 255', [0, HELLO, 'FREQ', 256]],
  ['ERR syntax error', [0, HELLO, 'FREQ', 1, 'IDLETIME', 1]],
  ['ERR DUMP payload version or checksum are wrong', [0, 'short', 'REPLACE']],
  ['ERR DUMP payload version or checksum are wrong', [0, HELLO.replace('hello', 'jello'), 'REPLACE']],
  ['ERR DUMP payload version or checksum are wrong', [0, encodePayload(0, encodeString('hello'), 0), 'REPLACE']],
  ['ERR Bad data format', [0, encodePayload(0, '\x09hello'), 'REPLACE']],
])('RESTORE replies %s and does not change the key', async (error, args) => {
  const { client } = server;
  await client.send('SET', 'key', 'old');
  expect(await client.send('RESTORE', 'key', ...args)).toBe(`-${error}\r\n`);
  expect(await client.send('GET', 'key')).toBe('$3\r\nold\r\n');
});
