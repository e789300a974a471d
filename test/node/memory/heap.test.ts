import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { dropEmptyArenas, getResidentBytes } from '../../../node/memory/arenas.ts';
import {
  type Address,
  allocate,
  closeEmptySlabs,
  defaultAccount,
  free,
  getAllocatedBytes,
  getAllocationSize,
  getBuffer,
  getOffset,
  growInPlace,
  reallocate,
  relocate,
  startCompactingArenas,
  startCompactingSlabsAndGaps,
  stopCompacting,
} from '../../../node/memory/heap.ts';
import {
  CLASS_COUNT,
  getCellBytes,
  getSizeClass,
  getSlabPageCount,
  MAX_SLAB_CELLS,
} from '../../../node/memory/size-classes.ts';
import { systemRandom } from '../../../node/platform/system/platform.ts';

interface Block {
  address: Address;
  size: number;
  fill: number;
}

function getBlockBytes({ address, size }: Block): Buffer {
  return getBuffer(address).bytes.subarray(getOffset(address), getOffset(address) + size);
}

function allocateBlock(size: number, fill: number): Block {
  const block = { address: allocate(size), size, fill };
  getBlockBytes(block).fill(fill);
  return block;
}

function isIntact(block: Block): boolean {
  return getBlockBytes(block).equals(Buffer.alloc(block.size, block.fill));
}

function compact(blocks: Block[]): void {
  for (const start of [() => startCompactingSlabsAndGaps(systemRandom), startCompactingArenas]) {
    if (start()) for (const block of blocks) block.address = relocate(block.address);
    stopCompacting();
  }
  closeEmptySlabs();
  dropEmptyArenas();
}

test('every size gets the smallest sufficient size class, and every class fits a slab', () => {
  for (let size = 5; size <= 128 * 1024; size++) {
    const sizeClass = getSizeClass(size);
    if (getCellBytes(sizeClass) < size || getCellBytes(sizeClass - 1) >= size) expect.fail(`size ${size}`);
  }
  for (let sizeClass = 4; sizeClass < CLASS_COUNT; sizeClass++) {
    const cellCount = Math.floor((getSlabPageCount(getCellBytes(sizeClass)) * 8192) / getCellBytes(sizeClass));
    expect(cellCount).toBeGreaterThanOrEqual(1);
    expect(cellCount).toBeLessThanOrEqual(MAX_SLAB_CELLS);
  }
});

test('allocations keep their bytes through any mix of allocating, resizing, freeing and compacting', async () => {
  const size = fc.oneof(
    { weight: 6, arbitrary: fc.integer({ min: 0, max: 140 }) },
    { weight: 4, arbitrary: fc.constantFrom(20_000, 65_536, 131_072) },
    { weight: 1, arbitrary: fc.integer({ min: 131_073, max: 400_000 }) },
  );
  const step = fc.record({
    action: fc.constantFrom('allocate', 'allocate', 'allocate', 'free', 'free', 'resize', 'start', 'move', 'stop'),
    size,
    pick: fc.nat(),
  });
  await fc.assert(
    fc.property(fc.array(step, { minLength: 100, maxLength: 400 }), (steps) => {
      const blocks: Block[] = [];
      for (const [stepIndex, { action, size, pick: selector }] of steps.entries()) {
        const block = blocks[selector % blocks.length];
        if (action === 'start') startCompactingSlabsAndGaps(systemRandom);
        else if (action === 'stop') stopCompacting();
        else if (action === 'allocate' || block === undefined) blocks.push(allocateBlock(size, stepIndex & 255));
        else if (action === 'free') free(blocks.splice(blocks.indexOf(block), 1)[0].address);
        else if (action === 'move') block.address = relocate(block.address);
        else {
          block.size = Math.min(size, block.size);
          block.address = reallocate(block.address, size, block.size);
        }
      }
      stopCompacting();
      expect(blocks.every(isIntact)).toBe(true);
      expect(getAllocatedBytes()).toBe(blocks.reduce((sum, { address }) => sum + getAllocationSize(address), 0));
      for (const { address } of blocks) free(address);
    }),
    { seed: 1, numRuns: 60 },
  );
  compact([]);
  expect([getAllocatedBytes(), getResidentBytes()]).toEqual([0, 0]);
});

test('after most allocations are freed, compaction leaves little more than the rest resident', () => {
  const all = Array.from({ length: 200_000 }, (_, i) => allocateBlock(500, i & 255));
  const kept = all.filter((_, i) => i % 20 === 0);
  for (const [i, { address }] of all.entries()) if (i % 20 !== 0) free(address);
  expect(getResidentBytes()).toBeGreaterThan(100_000_000);

  compact(kept);

  expect(getResidentBytes()).toBeLessThan(6_000_000);
  expect(kept.every(isIntact)).toBe(true);
  for (const { address } of kept) free(address);
});

test('a cache whose small values are replaced by large ones makes few new pages resident', () => {
  compact([]);
  const SLAB_VALUES = 16;
  const smallSlabs = Array.from({ length: 800 }, (_, i) =>
    Array.from({ length: SLAB_VALUES }, () => allocateBlock(4096, i & 255)),
  );
  const large: Block[] = [];
  const beforeBytes = getResidentBytes();

  for (const [round, stride] of [2, 3, 2, 3, 2].entries()) {
    for (let i = smallSlabs.length - 1 - round; i >= 0; i -= stride) {
      for (const { address } of smallSlabs.splice(i, 1)[0]) free(address);
    }
    const small = smallSlabs.flat();
    for (let pass = 0; pass < 2; pass++) {
      if (startCompactingSlabsAndGaps(systemRandom)) for (const block of small) block.address = relocate(block.address);
      stopCompacting();
    }
    while (getAllocatedBytes() < beforeBytes - 2 ** 20) large.push(allocateBlock(26_000, large.length & 255));
  }

  expect(getResidentBytes() - beforeBytes).toBeLessThan(2 ** 20);
  expect(defaultAccount.holeBytes).toBeLessThan(2 ** 20);
  const all = [...smallSlabs.flat(), ...large];
  expect(all.every(isIntact)).toBe(true);
  for (const { address } of all) free(address);
});

test('slabs are aligned to their length, and a short slab fills the gap before a long one', () => {
  compact([]);
  const addresses = [512, 26_000, 1024].map(allocate);
  expect(addresses.map(getOffset)).toEqual([0, 128 * 1024, 64 * 1024]);
  for (const address of addresses) free(address);
});

test('a value larger than an arena gets a dedicated arena, which is dropped with the value', () => {
  compact([]);
  const block = allocateBlock(40_000_000, 7);
  expect(isIntact(block)).toBe(true);
  free(block.address);
  compact([]);
  expect(getResidentBytes()).toBe(0);
});

test('a large allocation grows into the free pages after it, and frees all of them', () => {
  closeEmptySlabs();
  dropEmptyArenas();
  const before = [getAllocatedBytes(), getResidentBytes()];
  const grown = allocate(2 ** 20);
  expect([growInPlace(grown, 2 ** 21), getAllocationSize(grown)]).toEqual([true, 2 ** 21]);
  const neighbour = allocate(2 ** 20);
  expect(getOffset(neighbour) - getOffset(grown)).toBe(2 ** 21);
  expect([growInPlace(grown, 2 ** 22), getAllocationSize(grown)]).toEqual([false, 2 ** 21]);
  free(grown);
  free(neighbour);
  dropEmptyArenas();
  expect([getAllocatedBytes(), getResidentBytes()]).toEqual(before);
});
