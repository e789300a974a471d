/** The accuracy of Bloom filters and HyperLogLogs on fixed sequences of items, and the release of their memory. */
import { describe, expect, test } from 'vitest';
import type { DataType } from '../../../node/keyspace/data-type.ts';
import { Entry } from '../../../node/keyspace/entry.ts';
import { free, getAllocatedBytes, startCompactingSlabs, stopCompacting } from '../../../node/memory/heap.ts';
import { Buf, EMPTY_BUF } from '../../../node/protocol/bytes.ts';
import { addItem, bloomMemory, createBloom, mayContain } from '../../../node/types/bloom/bloom.ts';
import { planBloom } from '../../../node/types/bloom/shape.ts';
import { bloomType } from '../../../node/types/bloom/type.ts';
import { addToHll, countHll, createHll } from '../../../node/types/hyperloglog/hyperloglog.ts';
import { stringType } from '../../../node/types/string/type.ts';

const ITEM = Buf.allocate(12);

function encodeItem(seed: number, index: number): [Buf, number, number] {
  ITEM.view.setInt32(0, seed);
  ITEM.view.setFloat64(4, index);
  return [ITEM, 0, ITEM.size];
}

function createValue(type: DataType): Entry {
  return new Entry().create(EMPTY_BUF, 0, 0, type.id, 0, false);
}

function release(value: Entry): void {
  Array.from(value.memoryMethods?.release(value) ?? []);
  free(value.record);
}

function createFilledFilter(seed: number, count: number, ...plan: Parameters<typeof planBloom>): Entry {
  const value = createValue(bloomType);
  createBloom(value, planBloom(...plan));
  for (let i = 0; i < count; i++) addItem(value, ...encodeItem(seed, i));
  return value;
}

function measureHitRatio(value: Entry, seed: number, count: number): number {
  let found = 0;
  for (let i = 0; i < count; i++) if (mayContain(value, ...encodeItem(seed, i))) found++;
  return found / count;
}

describe('a Bloom filter', () => {
  test.each([
    { errorRate: 0.01, capacity: 50_000, count: 50_000 },
    { errorRate: 0.001, capacity: 50_000, count: 50_000 },
    { errorRate: 0.01, capacity: 10_000, count: 70_000 },
    { errorRate: 0.1, capacity: 10_000, count: 70_000 },
  ])('for $capacity items keeps $count, and false positives under $errorRate', ({ errorRate, capacity, count }) => {
    const value = createFilledFilter(1, count, capacity, errorRate, 2, true);
    const measured = measureHitRatio(value, 2, 400_000);
    expect(measureHitRatio(value, 1, count)).toBe(1);
    expect(measured).toBeLessThanOrEqual(errorRate);
    expect(measured).toBeGreaterThan(errorRate / 4);
    release(value);
  });

  test('that does not scale reaches its rate when it is full', () => {
    const value = createFilledFilter(1, 50_000, 50_000, 0.01, 0, false);
    expect(measureHitRatio(value, 2, 400_000)).toBeCloseTo(0.01, 3);
    release(value);
  });

  test('is unchanged by compaction and frees all its memory', () => {
    const before = getAllocatedBytes();
    const values = Array.from({ length: 2000 }, (_, seed) => createFilledFilter(seed, 40, 10, 0.0001, 2, true));
    const kept = values.filter((_, seed) => seed % 10 === 0);
    for (const value of values) if (!kept.includes(value)) release(value);
    expect(startCompactingSlabs()).toBe(true);
    for (const value of kept) {
      let cursor = 0;
      do cursor = bloomMemory.compact(value, cursor);
      while (cursor !== 0);
      value.relocate();
    }
    stopCompacting();
    for (const [i, value] of kept.entries()) expect(measureHitRatio(value, i * 10, 40)).toBe(1);
    kept.forEach(release);
    expect(getAllocatedBytes()).toBe(before);
  });
});

test('a HyperLogLog has a standard error near 0.81%', () => {
  const runs = 100;
  const count = 150_000;
  let squares = 0;
  for (let seed = 0; seed < runs; seed++) {
    const value = createValue(stringType);
    createHll(value);
    for (let i = 0; i < count; i++) addToHll(value, 3000, ...encodeItem(seed, i));
    squares += (Number(countHll(value)) / count - 1) ** 2;
    release(value);
  }
  // The measured error itself varies by 7% of its value.
  expect(Math.sqrt(squares / runs)).toBeGreaterThan(0.0063);
  expect(Math.sqrt(squares / runs)).toBeLessThan(0.0093);
});
