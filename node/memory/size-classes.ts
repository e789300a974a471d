/**
 * The allocator's size classes.
 *
 * From 4 to 128 bytes every size is a class, so nothing is rounded up and a small allocation need not store its length.
 * Up to 2 KiB there are sixteen classes per doubling, which wastes 3% on average.
 *
 * Larger cells divide a slab evenly, and slabs have only a few lengths, so that the pages which one class frees fit any
 * other class. With a separate length for each class, unusable gaps take a tenth of a cache whose values change size.
 */
import { PAGE_BYTES } from './arenas.ts';

export const MAX_EXACT_BYTES = 128;
/** A larger allocation gets its own run of pages. */
export const MAX_CLASS_BYTES = 128 * 1024;
/** An address has twelve bits for the cell index. */
export const MAX_SLAB_CELLS = 4096;
export const MIN_SLAB_PAGES = 8;
const MAX_STEPPED_BYTES = 2048;
/** Every cell size above MAX_EXACT_BYTES is a multiple of this. */
const GRAIN_BYTES = 8;

/** Returns the pages of a slab: enough for eight cells of up to 16 KiB, and for at least four larger ones. */
export function getSlabPageCount(cellBytes: number): number {
  if (cellBytes <= 8 * 1024) return Math.min(MIN_SLAB_PAGES, Math.floor((cellBytes * MAX_SLAB_CELLS) / PAGE_BYTES));
  return Math.max(2 * MIN_SLAB_PAGES, 2 ** Math.ceil(Math.log2((4 * cellBytes) / PAGE_BYTES)));
}

function getNextCellBytes(cellBytes: number): number {
  if (cellBytes < MAX_EXACT_BYTES) return cellBytes + 1;
  if (cellBytes < MAX_STEPPED_BYTES) return cellBytes + 2 ** (27 - Math.clz32(cellBytes));
  const minBytes = cellBytes + GRAIN_BYTES;
  const slabBytes = getSlabPageCount(minBytes) * PAGE_BYTES;
  return Math.floor(slabBytes / Math.floor(slabBytes / minBytes) / GRAIN_BYTES) * GRAIN_BYTES;
}

const cellSizes = [0];
const classByGrains = new Uint8Array(MAX_CLASS_BYTES / GRAIN_BYTES);
for (let cellBytes = 0; cellBytes < MAX_CLASS_BYTES; cellSizes.push(cellBytes)) {
  const previousBytes = cellBytes;
  cellBytes = getNextCellBytes(previousBytes);
  classByGrains.fill(cellSizes.length, previousBytes / GRAIN_BYTES, cellBytes / GRAIN_BYTES);
}

export const CLASS_COUNT = cellSizes.length;

export function getSizeClass(sizeBytes: number): number {
  return sizeBytes <= 128 ? Math.max(sizeBytes, 4) : classByGrains[(sizeBytes - 1) >> 3];
}

export function getCellBytes(sizeClass: number): number {
  return cellSizes[sizeClass];
}
