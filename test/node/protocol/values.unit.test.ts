import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Buf } from '../../../node/protocol/bytes.ts';
import { ReplyError } from '../../../node/protocol/errors.ts';
import { Glob } from '../../../node/protocol/glob.ts';
import { formatDouble, parseDouble, parseInt64, toInt64, writeInt64 } from '../../../node/protocol/numbers.ts';
import { computeSlot } from '../../../node/protocol/slot.ts';

const parseAtOffset = <T>(read: (buf: Buf, start: number, size: number) => T, text: string) =>
  read(Buf.of(`_${text}`), 1, text.length);

describe('integers', () => {
  test('every 64-bit integer is written and read back exactly', async () => {
    const near = fc.tuple(fc.constantFrom(0n, 10n ** 9n, 10n ** 15n, 2n ** 53n, -(2n ** 53n)), fc.bigInt(-3n, 3n));
    await fc.assert(
      fc.property(
        fc.oneof(
          fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
          fc.maxSafeInteger().map(BigInt),
          near.map(([a, b]) => a + b),
        ),
        (big) => {
          const value = toInt64(big) as number | bigint;
          const buf = Buf.allocate(20);
          expect(buf.getText(0, writeInt64(value, buf, 0))).toBe(big.toString());
          expect(parseAtOffset(parseInt64, big.toString())).toBe(value);
        },
      ),
      { seed: 7, numRuns: 1000 },
    );
  });

  test.each(['', '-', '-0', '01', '+1', ' 1', '1 ', '1.0', '9223372036854775808', '-9223372036854775809'])(
    '%j is not an integer',
    (text) => expect(parseAtOffset(parseInt64, text)).toBeUndefined(),
  );
});

describe('doubles', () => {
  test.each([
    ['1e17', '100000000000000000'],
    ['5e18', '5e+18'],
    ['123456789012345678901', '123456789012345680000'],
    ['0.00001', '0.00001'],
    ['0.000001234', '1.234e-6'],
    ['0.00123456789', '0.00123456789'],
    ['12345.1234567', '1.23451234567e+4'],
    ['-2.50', '-2.5'],
    ['+.5', '0.5'],
    ['0x10', '16'],
    ['-Infinity', '-inf'],
    ['-inf', '-inf'],
    ['+inf', 'inf'],
  ])('%s prints as %s', (text, printed) => expect(formatDouble(parseAtOffset(parseDouble, text))).toBe(printed));

  test.each(['', '.', '-', 'nan', '0x', '1e400', '1e-400', ' 1', '1.2.3', '1e'])('%j is not a double', (text) =>
    expect(parseAtOffset(parseDouble, text)).toBeNaN(),
  );

  test('every double round-trips through its text', async () => {
    const short = fc.tuple(fc.integer(), fc.nat(9)).map(([digits, decimals]) => Number(`${digits}e-${decimals}`));
    await fc.assert(
      fc.property(fc.oneof(fc.double({ noNaN: true }), short), (value) => {
        expect(parseAtOffset(parseDouble, formatDouble(value))).toBe(value);
      }),
      { seed: 8, numRuns: 1000 },
    );
  });
});

describe('slots', () => {
  test.each([
    ['', 0],
    ['foo', 12182],
    ['123456789', 0x31c3],
    ['{123456789}.followers', 0x31c3],
    ['a long prefix{foo}{bar}', 12182],
    ['foo{}{bar}', 8363],
    ['foo{{bar}}zap', 4015],
  ])('%j is in slot %i', (key, slot) => expect(parseAtOffset(computeSlot, key)).toBe(slot));
});

describe('globs', () => {
  test.each([
    ['h?llo', 'hello', true],
    ['h*llo', 'hllo', true],
    ['*a*b', 'xaxbx', false],
    ['h[^e]llo', 'hello', false],
    ['h[b-a]llo', 'hallo', true],
    ['h[\\]]llo', 'h]llo', true],
    ['\\*', '*', true],
    ['\\*', 'a', false],
    ['[ab', 'b', true],
    ['', 'a', false],
  ])('%j against %j is %s', (pattern, text, matches) => expect(new Glob(pattern).matchesText(text)).toBe(matches));

  test('many stars take no exponential time', () => {
    expect(new Glob(`${'a*'.repeat(50)}b`).matchesText('a'.repeat(100_000))).toBe(false);
  });

  test('a match that would take billions of steps is rejected', () => {
    expect(() => new Glob(`*${'a'.repeat(100_000)}b`).matchesText('a'.repeat(200_000))).toThrow(ReplyError);
  });
});
