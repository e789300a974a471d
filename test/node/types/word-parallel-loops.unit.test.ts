/** Compares the loops that process many bits or registers at once with models that process them one by one. */
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { Entry } from '../../../node/keyspace/entry.ts';
import { Buf } from '../../../node/protocol/bytes.ts';
import { combineBits, countSetBitsInRange, findBit, getBit } from '../../../node/types/bitmap/bits.ts';
import { Operator } from '../../../node/types/bitmap/blocks.ts';
import { DENSE_BYTES } from '../../../node/types/hyperloglog/dense.ts';
import { Hll } from '../../../node/types/hyperloglog/registers.ts';
import { union } from '../../../node/types/hyperloglog/union.ts';
import { generateRandomBytes } from '../../support/samples.ts';

const RUNS = { seed: 1, numRuns: 60 };
const offsets = fc.nat(15);
/** Sizes near those at which a loop changes its stride, and random sizes. */
const sizes = fc.oneof(
  fc.tuple(fc.constantFrom(4, 64, 512, 8192, 8704, 16_384), fc.integer({ min: -3, max: 3 })).map(([a, b]) => a + b),
  fc.integer({ min: 1, max: 20_000 }),
);

/** Surrounds the value with bytes of 0x5a, which an out-of-bounds loop would count or change. */
function createValueAt(bytes: Uint8Array, start: number): Entry {
  const buf = new Buf(Buffer.concat([Buffer.alloc(start, 0x5a), bytes, Buffer.alloc(16, 0x5a)]));
  return Object.assign(new Entry(), { buf, start, size: bytes.length });
}

function generateBytes(size: number, seed: number): Buffer {
  return Buffer.from(generateRandomBytes(size + seed).slice(seed), 'latin1');
}

test('set bits are counted at any offset and size, also when every adder carries', async () => {
  const property = fc.property(sizes, offsets, fc.boolean(), (size, start, isFull) => {
    const value = createValueAt(isFull ? Buffer.alloc(size, 0xff) : generateBytes(size, start), start);
    let ones = 0;
    for (let position = 3; position < size * 8 - 2; position++) ones += getBit(value, position);
    expect(countSetBitsInRange(value, 3, size * 8 - 3)).toBe(ones);
  });
  await fc.assert(property, RUNS);
});

test('a single bit is found after a run of any length, and not before it', async () => {
  const lengths = fc.oneof(sizes, fc.nat(200_000));
  const property = fc.property(lengths, lengths, offsets, fc.nat(1), (before, after, start, bit) => {
    const bytes = Buffer.alloc(before + 1 + after, bit === 1 ? 0 : 0xff);
    bytes[before] ^= 0x10;
    const value = createValueAt(bytes, start);
    expect(findBit(value, bit, 0, bytes.length * 8 - 1)).toBe(before * 8 + 3);
    expect(findBit(value, bit, 0, before * 8 + 2)).toBe(-1);
    expect(findBit(value, bit, before * 8 + 4, bytes.length * 8 - 1)).toBe(-1);
  });
  await fc.assert(property, { ...RUNS, numRuns: 400 });
});

test.each([
  ['AND', Operator.And, (a: number, b: number) => a & b],
  ['OR', Operator.Or, (a: number, b: number) => a | b],
  ['XOR', Operator.Xor, (a: number, b: number) => a ^ b],
])('%s pads the shorter source, and may work in place', async (_, operator, model) => {
  const property = fc.property(sizes, sizes, offsets, fc.boolean(), (leftSize, rightSize, start, isInPlace) => {
    const size = Math.max(leftSize, rightSize) + start;
    const [left, right] = [generateBytes(isInPlace ? size : leftSize, 0), generateBytes(rightSize, 1 + start)];
    const target = createValueAt(isInPlace ? left : Buffer.alloc(size, 7), start);
    combineBits(operator, target, isInPlace ? target : createValueAt(left, 3), createValueAt(right, 15 - start));
    const expected = Uint8Array.from({ length: size }, (_, i) => model(left[i] ?? 0, right[i] ?? 0));
    expect(target.buf.bytes.equals(createValueAt(expected, start).buf.bytes)).toBe(true);
  });
  await fc.assert(property, RUNS);
});

function createDense(ranks: number[]): Entry {
  const bytes = Buffer.alloc(DENSE_BYTES);
  for (let bit = 0; bit < ranks.length * 6; bit++) {
    bytes[Hll.HeaderBytes + (bit >> 3)] |= ((ranks[Math.floor(bit / 6)] >> (bit % 6)) & 1) << (bit & 7);
  }
  return createValueAt(bytes, 5);
}

test('a union keeps the higher of two ranks, at each of the 32 register positions of three words', () => {
  for (let part = 0; part < 8; part++) {
    // Over the eight parts, each position gets all 4,096 pairs, with different pairs in the adjacent registers.
    const pairs = Array.from({ length: Hll.Registers }, (_, i) => (part * 512 + (i >> 5) + (i & 31) * 1237) & 4095);
    const highest = pairs.map((pair) => Math.max(pair & 63, pair >> 6));
    union.clear();
    union.mergeDense(createDense(pairs.map((pair) => pair & 63)));
    union.mergeDense(createDense(pairs.map((pair) => pair >> 6)));
    const [stored, histogram] = [createDense([]), new Int32Array(64)];
    union.storeDense(stored);
    union.fillHistogram(histogram);

    expect(stored.buf.bytes.equals(createDense(highest).buf.bytes)).toBe(true);
    expect(histogram).toEqual(histogram.map((_, rank) => highest.filter((one) => one === rank).length));
  }
});

test('a union iterates over its nonzero registers in order', () => {
  const raised = [0, 15, 16, 5000, 16_383];
  union.clear();
  for (const index of raised) union.updateRegister(index, 32);
  expect([0, 1, 16, 17, 5001, 16_384].map((from) => union.findNextNonZero(from))).toEqual([...raised, 16_384]);
  union.clear();
  expect(union.findNextNonZero(1)).toBe(16_384);
});
