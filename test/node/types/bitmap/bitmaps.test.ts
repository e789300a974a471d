/** The bitmap commands, through a client. */
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { useServer } from '../../../support/index.ts';

const server = useServer({ args: ['--appendonly', 'no'] });
const send = (line: string) => server.client.send(...line.split(' '));

test('SETBIT pads with zeros, and counts from the high bit', async () => {
  expect(await send('SETBIT b 17 1')).toBe(':0\r\n');
  expect(await send('GET b')).toBe('$3\r\n\0\0\x40\r\n');
  expect(await send('GETBIT b 17')).toBe(':1\r\n');
  expect(await send('GETBIT b 4294967295')).toBe(':0\r\n');
  expect(await send('SETBIT b 17 0')).toBe(':1\r\n');
});

test('no command grows a string past proto-max-bulk-len', async () => {
  expect(await send('SETBIT b 4294967296 1')).toBe('-ERR bit offset is not an integer or out of range\r\n');
  expect(await send('BITFIELD b SET u8 0 1 SET u8 4294967295 1')).toBe(
    '-ERR string exceeds maximum allowed size (proto-max-bulk-len)\r\n',
  );
  expect(await send('EXISTS b')).toBe(':0\r\n');
});

test('BITCOUNT and BITPOS match a model that uses a string of binary digits', async () => {
  const run = fc.tuple(fc.constantFrom(0, 0xff, 0x5a, 1), fc.constantFrom(1, 5, 33, 9000));
  const cases = fc.tuple(fc.array(run, { minLength: 1, maxLength: 4 }), fc.nat(), fc.nat());
  for (const [runs, a, b] of await fc.sample(cases, { seed: 1, numRuns: 100 })) {
    const bytes = Buffer.concat(runs.map(([byte, size]) => Buffer.alloc(size, byte)));
    const digits = Array.from(bytes, (byte) => byte.toString(2).padStart(8, '0')).join('');
    const [first, last] = [a % digits.length, b % digits.length].sort((x, y) => x - y);
    await server.client.send('SET', 'b', bytes);
    const ones = digits.slice(first, last + 1).replaceAll('0', '').length;
    expect(await send(`BITCOUNT b ${first} ${last} BIT`)).toBe(`:${ones}\r\n`);
    for (const bit of '01') {
      const position = digits.slice(0, last + 1).indexOf(bit, first);
      expect(await send(`BITPOS b ${bit} ${first} ${last} BIT`)).toBe(`:${position}\r\n`);
    }
  }
});

test('BITPOS finds a zero past the string only if the range has no end', async () => {
  await server.client.send('SET', 'b', '\xff');
  expect(await send('BITPOS b 0')).toBe(':8\r\n');
  expect(await send('BITPOS b 0 0 -1')).toBe(':-1\r\n');
});

test.each([
  ['AND x x y', '\x01\x02\x03\x04\x05\0'],
  ['AND x x missing', '\0\0\0\0\0\0'],
  ['OR x y x', 'oooooF'],
  ['XOR x x y', 'nmlkjF'],
  ['NOT x y', '\xf0\xf0\xf0\xf0\xf0'],
])('BITOP %s', async (args, result) => {
  await server.client.send('MSET', 'x', 'abcdeF', 'y', '\x0f'.repeat(5));
  expect(await send(`BITOP ${args}`)).toBe(`:${result.length}\r\n`);
  expect(await send('GET x')).toBe(`$${result.length}\r\n${result}\r\n`);
});

test.each([
  ['SET u8 #1 250 INCRBY u8 8 10', ':0\r\n:4'],
  ['OVERFLOW SAT INCRBY i5 3 100 INCRBY i5 3 -100', ':15\r\n:-16'],
  ['OVERFLOW FAIL INCRBY u2 0 4 GET u2 0', '$-1\r\n:0'],
  ['INCRBY i64 5 9223372036854775807 INCRBY i64 5 1', ':9223372036854775807\r\n:-9223372036854775808'],
  ['OVERFLOW SAT SET i8 0 -9223372036854775808 GET i8 0', ':0\r\n:-128'],
])('BITFIELD %s', async (args, replies) => {
  expect(await send(`BITFIELD b ${args}`)).toBe(`*2\r\n${replies}\r\n`);
});

test.each([
  ['AND', '\x01\x02\x03'],
  ['OR', 'ooo'],
  ['XOR', 'nml'],
])('BITOP %s replaces another key, over several blocks', async (operator, pattern) => {
  await server.client.send('MSET', 'x', 'abc'.repeat(3001), 'y', '\x0f'.repeat(9003), 'result', 'old');
  await send(`BITOP ${operator} result x y`);
  expect(await send('GET result')).toBe(`$9003\r\n${pattern.repeat(3001)}\r\n`);
});
