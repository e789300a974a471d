import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatMagnitude, formatNumber } from '../../../node/scripting/lua/numbers.ts';

test('the fast paths of number formatting agree with the general %.14g', async () => {
  const decimals = fc
    .tuple(fc.stringMatching(/^[1-9]\d{0,16}$/), fc.integer({ min: -22, max: 3 }))
    .map(([digits, exponent]) => Number(`${digits}e${exponent}`));
  const property = fc.property(
    fc.oneof(decimals, fc.constantFrom(1e-4, 9.9999e-5, 1e14, 1234567890123.45)),
    (value) => {
      const text = formatMagnitude(value, 'g', 14, false);
      expect([formatNumber(value), formatNumber(-value)]).toEqual([text, `-${text}`]);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 3000 });
});
