/** The string commands, through a client. */
import { describe, expect, test } from 'vitest';
import { startServer, useServer } from '../../../support/index.ts';

const NULL = '$-1\r\n';
const OK = '+OK\r\n';
const SYNTAX_ERROR = '-ERR syntax error\r\n';
const WRONG_TYPE = '-WRONGTYPE Operation against a key holding the wrong kind of value\r\n';

const server = useServer();
const send = (line: string) => server.client.send(...line.split(' '));

describe('SET', () => {
  test('keeps any bytes, at every size around the change of record layout', async () => {
    for (let size = 100; size < 135; size++) {
      const value = '\0\xff\r\n'.padEnd(size, 'v');
      await server.client.send('SET', 'k', value, ...(size % 2 ? ['EX', 100] : []));
      expect(await send('GET k')).toBe(`$${size}\r\n${value}\r\n`);
    }
  });

  test('writes only if its condition holds', async () => {
    expect(await send('SET k a XX')).toBe(NULL);
    expect(await send('SET k a IFEQ a')).toBe(NULL);
    expect(await send('SET k a NX')).toBe(OK);
    expect(await send('SET k b NX GET')).toBe('$1\r\na\r\n');
    expect(await send('SET k b IFEQ z')).toBe(NULL);
    expect(await send('SET k c IFEQ a')).toBe(OK);
    expect(await send('GETSET k d')).toBe('$1\r\nc\r\n');
    expect(await send('SETNX k e')).toBe(':0\r\n');
    expect(await send('DELIFEQ k e')).toBe(':0\r\n');
    expect(await send('DELIFEQ k d')).toBe(':1\r\n');
  });

  test('replaces another type, unless it has to read the old value', async () => {
    await send('SADD k m');
    expect(await send('SET k a GET')).toBe(WRONG_TYPE);
    expect(await send('SET k a IFEQ m')).toBe(WRONG_TYPE);
    expect(await send('MGET k')).toBe(`*1\r\n${NULL}`);
    expect(await send('SET k a')).toBe(OK);
    expect(await send('GETDEL k')).toBe('$1\r\na\r\n');
    expect(await send('GET k')).toBe(NULL);
  });

  test('sets, keeps or clears the expiry time', async () => {
    await send('SET k a PXAT 9223372036854775807');
    await send('SET k longer KEEPTTL');
    expect(await send('PEXPIRETIME k')).toBe(':9223372036854775807\r\n');
    await send('SET k b');
    expect(await send('TTL k')).toBe(':-1\r\n');
    expect(await send('GETEX k EXAT 7000000000')).toBe('$1\r\nb\r\n');
    expect(await send('EXPIRETIME k')).toBe(':7000000000\r\n');
    await send('GETEX k PERSIST');
    expect(await send('TTL k')).toBe(':-1\r\n');
    expect(await send('SET k c EXAT 1')).toBe(OK);
    expect(await send('DBSIZE')).toBe(':0\r\n');
  });

  test.each([
    ['SET k b NX XX', SYNTAX_ERROR],
    ['SET k b EX 1 PX 1', SYNTAX_ERROR],
    ['SET k b EX 1 KEEPTTL', SYNTAX_ERROR],
    ['SET k b PERSIST', SYNTAX_ERROR],
    ['SET k b EX', SYNTAX_ERROR],
    ['SET k b EX 0', "-ERR invalid expire time in 'set' command\r\n"],
    ['SETEX k 9223372036854776 b', "-ERR invalid expire time in 'setex' command\r\n"],
    ['PSETEX k 9223372036854775807 b', "-ERR invalid expire time in 'psetex' command\r\n"],
    ['GETEX missing EXAT -1', "-ERR invalid expire time in 'getex' command\r\n"],
    ['MSET k b other', "-ERR wrong number of arguments for 'mset' command\r\n"],
    ['MSETEX 2 k b', SYNTAX_ERROR],
    ['MSETEX 0 k b', '-ERR invalid numkeys value or out of range\r\n'],
  ])('%s is rejected and changes nothing', async (command, error) => {
    await send('SET k a');
    expect(await send(command)).toBe(error);
    expect(await send('GET k')).toBe('$1\r\na\r\n');
  });
});

test('MSETNX and MSETEX write all keys or none', async () => {
  await send('MSET a 0 a 1');
  expect(await send('MSETNX b 2 a 2')).toBe(':0\r\n');
  expect(await send('MSETEX 2 a 2 b 2 XX')).toBe(':0\r\n');
  expect(await send('MGET a b')).toBe(`*2\r\n$1\r\n1\r\n${NULL}`);
  expect(await send('MSETEX 2 b 2 c 3 NX EXAT 7000000000')).toBe(':1\r\n');
  expect(await send('EXPIRETIME c')).toBe(':7000000000\r\n');
});

describe('counters', () => {
  test('are exact to 64 bits, and keep their expiry time', async () => {
    await send('SET n 9007199254740991 EXAT 7000000000');
    expect(await send('INCRBY n 2')).toBe(':9007199254740993\r\n');
    expect(await send('DECRBY n -9214364837600034814')).toBe(':9223372036854775807\r\n');
    expect(await send('INCR n')).toBe('-ERR increment or decrement would overflow\r\n');
    expect(await send('DECRBY n -9223372036854775808')).toBe('-ERR decrement would overflow\r\n');
    expect(await send('DECRBY n 9223372036854775807')).toBe(':0\r\n');
    expect(await send('DECR n')).toBe(':-1\r\n');
    expect(await send('EXPIRETIME n')).toBe(':7000000000\r\n');
  });

  test.each([
    ['10.5', '0.1', '10.6'],
    ['0.1', '-0.15', '-0.05'],
    ['5000.25', '-5000.25', '0'],
    ['0', '1000.1', '1000.09999999999999998'],
    ['0', '1e30', '1000000000000000000024696061952'],
    ['0', '-1e-30', '0'],
    ['0x1p-3', '0x.8', '0.625'],
    ['18446744073709551616', '1', '18446744073709551616'],
    ['18446744073709551616', '3', '18446744073709551620'],
  ])('INCRBYFLOAT adds %s and %s as a long double does', async (value, increment, sum) => {
    await send(`SET f ${value}`);
    expect(await server.client.call('INCRBYFLOAT', 'f', increment)).toBe(sum);
    expect(await server.client.call('GET', 'f')).toBe(sum);
  });

  test('INCRBYFLOAT rejects text that is not a finite number', async () => {
    for (const text of ['nan', '1e', '1.2e4932', '1e-5000', '1e999999999999']) {
      expect(await send(`INCRBYFLOAT f ${text}`)).toBe('-ERR value is not a valid float\r\n');
    }
    await send('SET f 1e4932');
    for (const text of ['inf', '1e4932']) {
      expect(await send(`INCRBYFLOAT f ${text}`)).toBe('-ERR increment would produce NaN or Infinity\r\n');
    }
  });
});

describe('parts of a string', () => {
  test('are appended, overwritten and read', async () => {
    expect(await send('APPEND s slot')).toBe(':4\r\n');
    expect(await send('APPEND s keep')).toBe(':8\r\n');
    expect(await send('SETRANGE s 10 !')).toBe(':11\r\n');
    expect(await send('GETRANGE s -7 99')).toBe('$7\r\nkeep\0\0!\r\n');
    expect(await send('SUBSTR s 3 2')).toBe('$0\r\n\r\n');
    expect(await server.client.send('SETRANGE', 'missing', 5, '')).toBe(':0\r\n');
    expect(await send('DBSIZE')).toBe(':1\r\n');
  });

  test('padding never exposes the previous contents of the memory', async () => {
    await send(`SET old ${'x'.repeat(1001)}`);
    await send('DEL old');
    await send('SETRANGE new 1000 y');
    expect(await server.client.call('GET', 'new')).toBe(`${'\0'.repeat(1000)}y`);
  });

  test('proto-max-bulk-len bounds a string and the work of LCS', async () => {
    const client = await (await startServer({ args: ['--proto-max-bulk-len', '1mb'] })).connect();
    const tooLong = '-ERR string exceeds maximum allowed size (proto-max-bulk-len)\r\n';
    expect(await client.send('SETRANGE', 's', 1_048_576, 'x')).toBe(tooLong);
    expect(await client.send('SETRANGE', 's', 1_048_575, 'x')).toBe(':1048576\r\n');
    expect(await client.send('APPEND', 's', 'x')).toBe(tooLong);
    expect(await client.send('LCS', 's', 's')).toBe(
      '-ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len\r\n',
    );
  });
});

test('LCS returns the subsequence, its length or its runs', async () => {
  await send('MSET a slotkeeper b a-lot-deeper');
  expect(await send('LCS a b')).toBe('$8\r\nloteeper\r\n');
  expect(await send('LCS a b LEN')).toBe(':8\r\n');
  expect(await send('LCS a missing')).toBe('$0\r\n\r\n');
  expect(await server.client.call('LCS', 'a', 'b', 'IDX', 'MINMATCHLEN', 4, 'WITHMATCHLEN')).toEqual([
    'matches',
    [[[5, 9], [7, 11], 5]],
    'len',
    8,
  ]);
});
