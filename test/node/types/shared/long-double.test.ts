/** The fast path for plain decimals never differs from the full emulation. */
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { Buf } from '../../../../node/protocol/bytes.ts';
import { LongDouble, SUM_TEXT, writeSum } from '../../../../node/types/shared/long-double.ts';

function addTexts(...texts: string[]): string {
  const [a, b] = texts.map((text) => {
    const operand = new LongDouble();
    expect(operand.read(Buf.of(text), 0, text.length)).toBe(true);
    return operand;
  });
  return SUM_TEXT.getText(0, writeSum(a, b));
}

test('a sum is the same whether or not its operands are written with an exponent', async () => {
  const integerPart = fc.oneof(
    fc.nat(2),
    fc.nat(1100),
    fc.nat(),
    fc.bigInt(0n, 12n ** 10n),
    fc.nat(34).map((power) => 2 ** power),
  );
  const digits = fc.array(fc.oneof(fc.nat(9), fc.constantFrom(0, 9, '00000000', '99999999')), {
    maxLength: 18,
    size: 'max',
  });
  const fraction = fc.oneof(
    fc.constantFrom('', '.', '.5', '.0625', '.1', '.000003814697265625'),
    fc.tuple(digits, fc.nat(18)).map(([parts, size]) => `.${parts.join('').slice(0, size)}`),
  );
  const decimal = fc.tuple(fc.constantFrom('', '-'), integerPart, fraction).map((parts) => parts.join(''));
  await fc.assert(
    fc.property(decimal, decimal, decimal, (a, b, c) => {
      const first = addTexts(a, b);
      expect(first).toBe(addTexts(`${a}e0`, `${b}e0`));
      for (const next of [c, a.startsWith('-') ? a.slice(1) : `-${a}`])
        expect(addTexts(first, next)).toBe(addTexts(`${first}e0`, `${next}e0`));
    }),
    { seed: 1, numRuns: 5000 },
  );
});
