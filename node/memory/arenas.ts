/**
 * The memory that stores the data: arenas, which are allocated in runs of consecutive pages.
 *
 * An arena is 32 MiB, because smaller buffers come from malloc's own heap and never return to the OS. A page becomes
 * resident when it is first touched, and is returned only when its arena is dropped. Runs are therefore allocated
 * first-fit, starting at the oldest arena, and compaction drains the emptiest arenas.
 */
import { Buf } from '../protocol/bytes.ts';

export const PAGE_BYTES = 8 * 1024;
/** A read this far past any allocation stays inside its arena, so a prefetch needs no bounds check. */
const OVERREAD_BYTES = 64;
const ARENA_PAGES = 4096;
/** A longer run gets a dedicated arena. */
const MAX_SHARED_RUN_PAGES = ARENA_PAGES / 2;
const MAX_ALIGNED_PAGES = 64;
const MIN_PAGES_WORTH_DRAINING = 512;

let createdArenaCount = 0;
/** The sum of `touchedPages` over the arenas that have not been dropped. */
let allTouchedPages = 0;

function allocatePages(pageCount: number): Buf {
  return Buf.allocate(pageCount * PAGE_BYTES + OVERREAD_BYTES);
}

const reservedArenas: Buf[] = [];

/**
 * Preallocates arenas for `sizeBytes` of data; 0 frees the unused ones. V8 runs a major collection after every 64 MB of
 * new buffers, which is a tenth of the time of a load. Preallocation triggers a single, long collection instead, so it
 * must not be used while clients are served.
 */
export function reserveArenas(sizeBytes: number): void {
  const count = Math.floor(sizeBytes / PAGE_BYTES / ARENA_PAGES);
  reservedArenas.splice(count);
  while (reservedArenas.length < count) reservedArenas.push(allocatePages(ARENA_PAGES));
}

export class Arena {
  readonly buf: Buf;
  readonly isShared: boolean;
  usedPages = 0;
  /** The pages below this index have been allocated at least once, so they are resident. */
  touchedPages = 0;
  /** True while compaction empties the arena. It then accepts no allocation. */
  isDraining = false;
  private readonly creationIndex = createdArenaCount++;
  /** The first page and the length of each free run, in page order. */
  private readonly freeRuns: number[];
  /** An upper bound on the longest run that can be allocated. */
  private longestRunPages: number;

  constructor(pageCount: number, isShared: boolean) {
    this.buf =
      pageCount > ARENA_PAGES ? allocatePages(pageCount) : (reservedArenas.pop() ?? allocatePages(ARENA_PAGES));
    this.isShared = isShared;
    this.freeRuns = [0, pageCount];
    this.longestRunPages = pageCount;
  }

  /** The number of resident pages that are free. */
  get idlePages(): number {
    return this.touchedPages - this.usedPages;
  }

  /** Returns the position of `page` among the pages of all shared arenas, in allocation order. */
  getPagePosition(page: number): number {
    return this.creationIndex * ARENA_PAGES + page;
  }

  /** Yields the positions at which runs of `pageCount` pages fit into free resident pages. */
  *iterateGaps(pageCount: number): Generator<number> {
    const runs = this.freeRuns;
    for (let i = 0; i < runs.length; i += 2) {
      const end = Math.min(runs[i] + runs[i + 1], this.touchedPages);
      for (let page = alignPage(runs[i], pageCount); page + pageCount <= end; page += pageCount)
        yield this.getPagePosition(page);
    }
  }

  /** Returns the first page of a new run, or -1 if none fits. */
  allocateRun(pageCount: number): number {
    if (pageCount > this.longestRunPages || this.isDraining) return -1;
    const runs = this.freeRuns;
    for (let i = 0; i < runs.length; i += 2) {
      const first = alignPage(runs[i], pageCount);
      if (first + pageCount <= runs[i] + runs[i + 1]) return this.removeFromFreeRun(i, first, pageCount);
    }
    this.longestRunPages = pageCount - 1;
    return -1;
  }

  /** Allocates the pages from `first`, which must follow an allocated run. Returns false if they are not free. */
  extendRun(first: number, pageCount: number): boolean {
    const runs = this.freeRuns;
    let i = 0;
    while (i < runs.length && runs[i] < first) i += 2;
    if (i === runs.length || runs[i] !== first || runs[i + 1] < pageCount || this.isDraining) return false;
    this.removeFromFreeRun(i, first, pageCount);
    return true;
  }

  private removeFromFreeRun(runIndex: number, first: number, pageCount: number): number {
    const runs = this.freeRuns;
    const pagesBefore = first - runs[runIndex];
    const pagesAfter = runs[runIndex + 1] - pagesBefore - pageCount;
    const runBefore = pagesBefore > 0 ? [runs[runIndex], pagesBefore] : [];
    const runAfter = pagesAfter > 0 ? [first + pageCount, pagesAfter] : [];
    runs.splice(runIndex, 2, ...runBefore, ...runAfter);
    this.usedPages += pageCount;
    const newPages = Math.max(0, first + pageCount - this.touchedPages);
    this.touchedPages += newPages;
    allTouchedPages += newPages;
    return first;
  }

  freeRun(first: number, pageCount: number): void {
    const runs = this.freeRuns;
    let i = 0;
    while (i < runs.length && runs[i] < first) i += 2;
    if (i > 0 && runs[i - 2] + runs[i - 1] === first) {
      i -= 2;
      runs[i + 1] += pageCount;
    } else runs.splice(i, 0, first, pageCount);
    if (i + 2 < runs.length && runs[i] + runs[i + 1] === runs[i + 2]) {
      runs[i + 1] += runs[i + 3];
      runs.splice(i + 2, 2);
    }
    this.usedPages -= pageCount;
    this.longestRunPages = Math.max(this.longestRunPages, runs[i + 1]);
  }
}

/**
 * A run whose length is a power of two, as a slab's is, starts at a multiple of that length. Two adjacent short slabs
 * then free enough space for a long one. Without alignment, unusable gaps take 7% of a cache whose values grow.
 */
function alignPage(page: number, pageCount: number): number {
  return pageCount <= MAX_ALIGNED_PAGES && (pageCount & (pageCount - 1)) === 0
    ? (page + pageCount - 1) & -pageCount
    : page;
}

export interface Run {
  arena: Arena;
  firstPage: number;
}

let arenas: Arena[] = [];

/** Throws a RangeError when the OS has no more memory. */
export function allocateRun(pageCount: number): Run {
  const isShared = pageCount <= MAX_SHARED_RUN_PAGES;
  for (const arena of arenas) {
    if (arena.isShared !== isShared) continue;
    // A dedicated arena is reused only for a value of similar size, since all its touched pages stay resident.
    if (!isShared && arena.touchedPages > pageCount + (pageCount >> 2)) continue;
    const firstPage = arena.allocateRun(pageCount);
    if (firstPage >= 0) return { arena, firstPage };
  }
  if (!isShared) dropArenas((arena) => !arena.isShared && arena.usedPages === 0);
  const arena = new Arena(isShared ? ARENA_PAGES : pageCount, isShared);
  arenas.push(arena);
  return { arena, firstPage: arena.allocateRun(pageCount) };
}

/** Returns the positions of the next runs of `pageCount` pages that fit into resident pages, up to `maxCount`. */
export function findGaps(pageCount: number, maxCount: number): number[] {
  const positions: number[] = [];
  for (const arena of arenas.filter(({ isShared }) => isShared)) {
    for (const position of arena.iterateGaps(pageCount)) if (positions.push(position) === maxCount) return positions;
  }
  return positions;
}

export function getResidentBytes(): number {
  return allTouchedPages * PAGE_BYTES;
}

function dropArenas(isDropped: (arena: Arena) => boolean): void {
  for (const arena of arenas.filter(isDropped)) {
    arena.buf.drop();
    allTouchedPages -= arena.touchedPages;
  }
  arenas = arenas.filter((arena) => !isDropped(arena));
  if (arenas.length === 0) createdArenaCount = 0;
}

/** Drops the empty arenas, and returns the number of bytes that the next garbage collection returns to the OS. */
export function dropEmptyArenas(): number {
  const bytesBefore = getResidentBytes();
  dropArenas((arena) => arena.usedPages === 0);
  return bytesBefore - getResidentBytes();
}

/**
 * Marks the arenas that are nearly empty, or whose contents fit into the idle pages of the others. Returns true if any
 * is marked.
 */
export function startDrainingArenas(): boolean {
  const sharedArenas = arenas.filter((arena) => arena.isShared).sort((a, b) => a.usedPages - b.usedPages);
  let freePages = sharedArenas.reduce((sum, arena) => sum + arena.idlePages, 0);
  for (const arena of sharedArenas) {
    const fits = arena.touchedPages <= freePages;
    const isNearlyEmpty = arena.usedPages * 4 <= arena.touchedPages;
    if (arena.idlePages < MIN_PAGES_WORTH_DRAINING || !(fits || isNearlyEmpty)) continue;
    arena.isDraining = true;
    freePages -= arena.touchedPages;
  }
  return sharedArenas.some((arena) => arena.isDraining);
}

export function stopDrainingArenas(): void {
  for (const arena of arenas) arena.isDraining = false;
}
