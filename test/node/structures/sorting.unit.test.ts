import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { createIndexRange, sortByKeys } from '../../../node/structures/sorting.ts';

test('indexes are ordered by their keys, then by the tie-breaker, and the sort is stable', async () => {
  const pairs = fc.array(fc.tuple(fc.nat(20), fc.nat(2)), { maxLength: 300, size: 'max' });
  const property = fc.property(pairs, (items) => {
    const compareSecond = (a: number, b: number) => items[a][1] - items[b][1];
    const indexes = createIndexRange(items.length);
    sortByKeys(
      indexes,
      Float64Array.from(items, ([first]) => first),
      compareSecond,
    );
    expect(indexes).toEqual([...items.keys()].sort((a, b) => items[a][0] - items[b][0] || compareSecond(a, b)));
  });
  await fc.assert(property, { seed: 1 });
});
