import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { HASH_LIMIT, hashBytes } from '../../../node/memory/hash.ts';
import {
  compactIndex,
  findInIndex,
  getIndexSize,
  INDEX_ROOT_BYTES,
  insertIntoIndex,
  pickFromIndex,
  releaseIndex,
  removeFromIndex,
  replaceInIndex,
  scanIndex,
} from '../../../node/memory/hash-index.ts';
import { type Address, getAllocatedBytes, startCompactingSlabs, stopCompacting } from '../../../node/memory/heap.ts';
import { systemRandom } from '../../../node/platform/system/platform.ts';
import { Buf } from '../../../node/protocol/bytes.ts';

/** An index and a Map of its expected contents. Ids are used as addresses. */
class ModelledIndex {
  readonly root = new Buf(Buffer.alloc(INDEX_ROOT_BYTES));
  readonly hashes = new Map<Address, number>();
  private readonly ids: Address[] = [];
  private nextId = 1;
  private state: number;

  constructor(seed: number) {
    this.state = seed | 1;
  }

  add(count: number): void {
    for (let i = 0; i < count; i++) {
      // One hash in fifty is a duplicate, and the minimum and maximum hashes occur too.
      const repeated =
        this.pickBelow(50) === 0 ? this.hashes.get(this.ids[this.pickBelow(this.ids.length)]) : undefined;
      const hash = repeated ?? [0, HASH_LIMIT - 1][this.pickBelow(3000)] ?? this.pickBelow(HASH_LIMIT);
      const id = this.nextId++ as Address;
      insertIntoIndex(this.root, 0, hash, id);
      this.hashes.set(id, hash);
      this.ids.push(id);
    }
  }

  remove(count: number): void {
    for (let i = 0; i < count && this.ids.length > 0; i++) {
      const position = this.pickBelow(this.ids.length);
      const id = this.ids[position];
      this.ids[position] = this.ids[this.ids.length - 1];
      this.ids.pop();
      removeFromIndex(this.root, 0, this.hashes.get(id) as number, id);
      this.hashes.delete(id);
    }
  }

  compact(): void {
    startCompactingSlabs();
    for (let cursor = compactIndex(this.root, 0, 0); cursor !== 0;) cursor = compactIndex(this.root, 0, cursor);
    stopCompacting();
  }

  contains(id: Address, hash: number): boolean {
    let found = findInIndex(this.root, 0, hash);
    while (found !== 0 && found !== id) found = findInIndex(this.root, 0, hash, found);
    return found === id;
  }

  private pickBelow(limit: number): number {
    this.state ^= this.state << 13;
    this.state ^= this.state >>> 17;
    this.state ^= this.state << 5;
    return (this.state >>> 0) % Math.max(limit, 1);
  }
}

const change = fc.oneof(fc.integer({ min: -30, max: 30 }), fc.integer({ min: -9000, max: 8000 }));

test('an index finds exactly its entries as it grows and shrinks, and frees all memory when empty', async () => {
  await fc.assert(
    fc.property(fc.integer(), fc.array(change, { minLength: 4, maxLength: 12 }), (seed, changes) => {
      const index = new ModelledIndex(seed);
      for (const count of changes) {
        const before = new Map(index.hashes);
        index.add(count);
        index.remove(-count);
        index.compact();
        expect(getIndexSize(index.root, 0)).toBe(index.hashes.size);
        const mismatches = [...before, ...index.hashes].filter(
          ([id, hash]) => index.contains(id, hash) !== index.hashes.has(id),
        );
        expect(mismatches).toEqual([]);
      }
      index.remove(index.hashes.size);
      expect(getAllocatedBytes()).toBe(0);
    }),
    { seed: 2, numRuns: 25 },
  );
});

test('a scan visits every surviving entry exactly once while the index grows and shrinks', async () => {
  await fc.assert(
    fc.property(
      fc.integer(),
      fc.nat(12_000),
      fc.array(change),
      fc.integer({ min: 1, max: 400 }),
      (seed, size, changes, limit) => {
        const index = new ModelledIndex(seed);
        index.add(size);
        const initialIds = [...index.hashes.keys()];
        const seen: Address[] = [];
        let cursor = 0;
        let step = 0;
        do {
          cursor = scanIndex(index.root, 0, cursor, limit, (id) => seen.push(id));
          const count = changes[step++] ?? 0;
          index.add(count);
          index.remove(-count);
        } while (cursor !== 0);
        const distinct = new Set(seen);
        expect(distinct.size).toBe(seen.length);
        expect(initialIds.filter((id) => index.hashes.has(id) && !distinct.has(id))).toEqual([]);

        const released: Address[] = [];
        Array.from(releaseIndex(index.root, 0, (id) => released.push(id)));
        expect(released.sort((a, b) => a - b)).toEqual([...index.hashes.keys()]);
        expect(getAllocatedBytes()).toBe(0);
      },
    ),
    { seed: 3, numRuns: 25 },
  );
});

test('replacing an address keeps the others with the same hash', () => {
  const root = new Buf(Buffer.alloc(INDEX_ROOT_BYTES));
  for (const id of [1, 2]) insertIntoIndex(root, 0, 77, id as Address);
  replaceInIndex(root, 0, 77, 2 as Address, -9 as Address);
  expect([findInIndex(root, 0, 77), findInIndex(root, 0, 77, 1 as Address)]).toEqual([1, -9]);
  Array.from(releaseIndex(root, 0));
});

test('random entries are uniformly distributed, even over segments of different depths', () => {
  const index = new ModelledIndex(5);
  index.add(3150);
  const counts = new Map<Address, number>();
  for (let i = 0; i < 3150 * 50; i++) {
    const id = pickFromIndex(index.root, 0, systemRandom);
    counts.set(id, (counts.get(id) ?? 0) + 1);
  }
  const chiSquare = [...index.hashes.keys()].reduce((sum, id) => sum + ((counts.get(id) ?? 0) - 50) ** 2 / 50, 0);
  // The mean is 3149 and the standard deviation 79.
  expect(chiSquare).toBeLessThan(3800);
  index.remove(3150);
});

test('the hash depends on every byte and on the length, and not on the offset', () => {
  const zeros = new Buf(Buffer.alloc(64));
  const hashes = new Set<number>();
  for (let size = 0; size <= 20; size++) {
    hashes.add(hashBytes(zeros, 0, size));
    expect(hashBytes(zeros, 3, size)).toBe(hashBytes(zeros, 0, size));
    for (let position = 0; position < size; position++)
      hashes.add(hashBytes(new Buf(Buffer.alloc(size).fill(128, position, position + 1)), 0, size));
  }
  // Among 231 random 30-bit numbers, one collision has a chance of 1 in 40,000.
  expect(hashes.size).toBeGreaterThanOrEqual(230);
});
