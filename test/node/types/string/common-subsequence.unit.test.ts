/** Compares the bit-parallel LCS with the textbook algorithm. */
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { findCommonRuns } from '../../../../node/types/string/common-subsequence.ts';

function computeLengthByTable(a: string, b: string): number {
  let row = new Array<number>(b.length + 1).fill(0);
  for (const char of a) {
    const next = [0];
    for (let j = 0; j < b.length; j++) next.push(char === b[j] ? row[j] + 1 : Math.max(row[j + 1], next[j]));
    row = next;
  }
  return row[b.length];
}

test('the runs are common to both strings, in order, and of maximum total length', async () => {
  const text = fc.string({ unit: fc.constantFrom(...'abc'), maxLength: 130, size: 'max' });
  await fc.assert(
    fc.property(text, text, (a, b) => {
      let [aEnd, bEnd, length] = [a.length, b.length, 0];
      for (const { aStart, bStart, size } of findCommonRuns(Buffer.from(a), Buffer.from(b))) {
        expect(a.slice(aStart, aStart + size)).toBe(b.slice(bStart, bStart + size));
        expect(aStart + size <= aEnd && bStart + size <= bEnd).toBe(true);
        [aEnd, bEnd, length] = [aStart, bStart, length + size];
      }
      expect(length).toBe(computeLengthByTable(a, b));
    }),
    { seed: 1, numRuns: 300 },
  );
});
