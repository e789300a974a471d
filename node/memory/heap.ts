/**
 * The allocator: one heap per process, outside the JavaScript heap.
 *
 * A slab is a run of pages that is divided into cells of one size class. An address identifies a slab and a cell:
 *
 *    31                  12 11          0
 *   +----------------------+-------------+
 *   | slab                 | cell        |
 *   +----------------------+-------------+
 *
 * An address is therefore a small integer in V8 and four bytes in an index, yet covers 64 GiB or more at any alignment.
 * The cost is one lookup in a table that stays in cache. A large allocation is a slab with one cell.
 *
 * Each slab belongs to one HeapAccount, and each node has its own account. That gives every node an exact byte count,
 * and lets a node free all its memory in any state, without following pointers.
 *
 * Compaction moves allocations between commands. The structure that stores an address must pass it to `relocate` during
 * a compaction, and no other code may keep an address beyond the end of a command.
 */
import assert from 'node:assert';
import type { Random } from '../platform/random.ts';
import { pickRandomIndex } from '../platform/random.ts';
import { type Buf, copyBytes, EMPTY_BUF } from '../protocol/bytes.ts';
import { ReplyError } from '../protocol/errors.ts';
import { reportProcessedBytes } from '../protocol/progress.ts';
import {
  type Arena,
  allocateRun,
  dropEmptyArenas,
  findGaps,
  PAGE_BYTES,
  startDrainingArenas,
  stopDrainingArenas,
} from './arenas.ts';
import {
  CLASS_COUNT,
  getCellBytes,
  getSizeClass,
  getSlabPageCount,
  MAX_CLASS_BYTES,
  MIN_SLAB_PAGES,
} from './size-classes.ts';

export type Address = number & { readonly brand: 'Address' };
export const NO_ADDRESS = 0 as Address;
export const MAX_ALLOCATION_BYTES = 2 ** 31 - PAGE_BYTES;

const MAX_SLABS = 2 ** 20;
/** Left free by a large allocation, for the commands that cannot be rejected, such as deletions. */
const RESERVED_SLABS = 4096;
/** Half of a typical slab, because the sizes passed to `hasAddressesFor` are estimates. */
const ASSUMED_SLAB_BYTES = (MIN_SLAB_PAGES * PAGE_BYTES) / 2;
export const OUT_OF_ADDRESSES = new ReplyError("OOM the result would exceed the node's limit of 63 GiB of data");
/** Bounds the time that planning a compaction takes. */
const MAX_SLABS_PLANNED = 20_000;

/** The fields of a slab in `states`. */
const enum Slab {
  /** The index of the slab's list in `listHeads`, which encodes its account and its size class. */
  List = 0,
  Capacity = 1,
  Live = 2,
  /** The cells from this index on have never been allocated. */
  BumpIndex = 3,
  /** The head of the list of freed cells, which are linked through their first two bytes. */
  FirstFree = 4,
  Previous = 5,
  Next = 6,
  Status = 7,
  Words = 8,
  NoCell = 0xffff,
  LargeClass = 0,
}

/** A list index is `accountId << ClassBits | sizeClass`. */
const enum List {
  ClassBits = 8,
  MaxAccounts = 4096,
}

const enum Status {
  /** Full, or not in use. */
  Unlisted,
  /** In the list of slabs that have free cells. */
  Open,
  /** Compaction is emptying it. */
  Evacuating,
}

/** For each slab, its offset in its arena and its cell size: all that is read to resolve an address. */
const layouts = new Int32Array(MAX_SLABS * 2);
const states = new Int32Array(MAX_SLABS * Slab.Words);
/** The length of each slab, in pages. */
const slabLengths = new Int32Array(MAX_SLABS);
/** Slab 0 does not exist, so that 0 can be NO_ADDRESS. */
const bufs: Buf[] = [EMPTY_BUF];
const views: DataView[] = [EMPTY_BUF.view];
const slabArenas: (Arena | undefined)[] = [undefined];
const unusedSlabs: number[] = [];
const listHeads = new Int32Array(List.MaxAccounts << List.ClassBits);
const evacuatingSlabs: number[] = [];
/** Indexed by account id. */
const usedBytesByAccount = new Float64Array(List.MaxAccounts);
const slabPagesByAccount = new Int32Array(List.MaxAccounts);
/** The id of the account that `allocate` uses. */
const activeAccountId = new Int32Array(1);
/** Indexed by id. The entry of a closed account is undefined. */
const accounts: (HeapAccount | undefined)[] = [];

export class HeapAccount {
  private readonly id: number;

  constructor() {
    const freeId = accounts.indexOf(undefined);
    this.id = freeId < 0 ? accounts.length : freeId;
    assert(this.id < List.MaxAccounts, `a process cannot have ${List.MaxAccounts} nodes that are not disposed`);
    accounts[this.id] = this;
  }

  /** The sum of `getAllocationSize` over the account's allocations. */
  get usedBytes(): number {
    return usedBytesByAccount[this.id];
  }

  /** The free space in the account's slabs. Only allocations of the same size class can use it. */
  get holeBytes(): number {
    return slabPagesByAccount[this.id] * PAGE_BYTES - usedBytesByAccount[this.id];
  }

  /** Makes the following allocations, and compaction passes over slabs, use this account. */
  activate(): void {
    activeAccountId[0] = this.id;
  }

  /** Frees all allocations of the account. Neither it nor their addresses may be used again. */
  close(): void {
    assert(accounts[this.id] === this && this !== defaultAccount, `heap account ${this.id} cannot be closed`);
    for (let slab = 1; slab < bufs.length; slab++) {
      if (slabArenas[slab] === undefined || getAccountId(slab) !== this.id) continue;
      states[slab * Slab.Words + Slab.Live] = 0;
      closeSlab(slab);
    }
    assert(slabPagesByAccount[this.id] === 0, `heap account ${this.id} still has ${slabPagesByAccount[this.id]} pages`);
    usedBytesByAccount[this.id] = 0;
    accounts[this.id] = undefined;
    if (activeAccountId[0] === this.id) defaultAccount.activate();
    dropEmptyArenas();
    // An empty heap returns to its initial state, so that one simulation does not influence the next.
    if (unusedSlabs.length < bufs.length - 1) return;
    unusedSlabs.length = 0;
    bufs.length = views.length = slabArenas.length = 1;
  }
}

/** For allocations outside a node. */
export const defaultAccount = new HeapAccount();

function getAccountId(slab: number): number {
  return states[slab * Slab.Words + Slab.List] >> List.ClassBits;
}

function getActiveList(sizeClass: number): number {
  return (activeAccountId[0] << List.ClassBits) | sizeClass;
}

/** Yields the list indexes of all accounts that have slabs. */
function* iterateLists(): Generator<number> {
  for (let accountId = 0; accountId < accounts.length; accountId++) {
    if (slabPagesByAccount[accountId] === 0) continue;
    for (let sizeClass = 0; sizeClass < CLASS_COUNT; sizeClass++) yield (accountId << List.ClassBits) | sizeClass;
  }
}

export function getBuffer(address: Address): Buf {
  return bufs[address >>> 12];
}

/** Equals `getBuffer(address).view`, with one memory load fewer. */
export function getView(address: Address): DataView {
  return views[address >>> 12];
}

/** Returns the offset of the allocation in `getBuffer(address)`. */
export function getOffset(address: Address): number {
  const index = (address >>> 12) << 1;
  return (layouts[index] + Math.imul(address & 4095, layouts[index + 1])) | 0;
}

/** Returns the usable size: exactly the requested size from 4 to 128 bytes, and rounded up otherwise. */
export function getAllocationSize(address: Address): number {
  return layouts[((address >>> 12) << 1) + 1];
}

/** Returns the bytes that all accounts have allocated. */
export function getAllocatedBytes(): number {
  return accounts.reduce((sum, account) => sum + (account?.usedBytes ?? 0), 0);
}

/** Returns true if addresses are nearly exhausted, which takes 63 GiB or more, or four billion allocations. */
export function isNearlyFull(): boolean {
  return bufs.length - unusedSlabs.length > MAX_SLABS - 16_384;
}

/**
 * Returns true if about `sizeBytes` can be allocated in many parts. Callers must check first: `allocate` cannot fail
 * safely.
 */
export function hasAddressesFor(sizeBytes: number): boolean {
  return bufs.length - unusedSlabs.length + sizeBytes / ASSUMED_SLAB_BYTES <= MAX_SLABS - RESERVED_SLABS;
}

export function checkAddressCapacity(sizeBytes: number): void {
  if (!hasAddressesFor(sizeBytes)) throw OUT_OF_ADDRESSES;
}

/** Returns uninitialized memory in the active account. */
export function allocate(sizeBytes: number): Address {
  if (sizeBytes > MAX_CLASS_BYTES) return allocateLarge(sizeBytes);
  const accountId = activeAccountId[0];
  const sizeClass = getSizeClass(sizeBytes);
  const slab = listHeads[(accountId << List.ClassBits) | sizeClass] || openSlab(sizeClass);
  const state = slab * Slab.Words;
  let cell = states[state + Slab.FirstFree];
  if (cell === Slab.NoCell) cell = states[state + Slab.BumpIndex]++;
  else states[state + Slab.FirstFree] = views[slab].getUint16(getOffset(((slab << 12) | cell) as Address), true);
  if (++states[state + Slab.Live] === states[state + Slab.Capacity]) unlinkSlab(slab);
  usedBytesByAccount[accountId] += layouts[2 * slab + 1];
  return ((slab << 12) | cell) as Address;
}

export function free(address: Address): void {
  const slab = address >>> 12;
  const state = slab * Slab.Words;
  const liveCount = --states[state + Slab.Live];
  if (liveCount < 0) assert.fail('freed an address that is not allocated');
  const listIndex = states[state + Slab.List];
  usedBytesByAccount[listIndex >> List.ClassBits] -= layouts[2 * slab + 1];
  // The list's first slab stays open, or repeatedly adding and deleting one key would create a slab each time.
  if (liveCount === 0 && listHeads[listIndex] !== slab) return closeSlab(slab);
  views[slab].setUint16(getOffset(address), states[state + Slab.FirstFree], true);
  states[state + Slab.FirstFree] = address & 4095;
  if (states[state + Slab.Status] !== Status.Unlisted) return;
  if (slabArenas[slab]?.isDraining) startEvacuating(slab);
  else linkSlab(slab);
}

/** Returns a new allocation that starts with the first `keepBytes` of `address`, and frees `address`. */
export function reallocate(address: Address, sizeBytes: number, keepBytes: number): Address {
  const moved = allocate(sizeBytes);
  copyBytes(getBuffer(address), getOffset(address), getBuffer(moved), getOffset(moved), keepBytes);
  free(address);
  return moved;
}

/**
 * Extends a large allocation to `sizeBytes`. Returns false if the pages after it are not free. Moving it instead would
 * leave the old pages resident.
 */
export function growInPlace(address: Address, sizeBytes: number): boolean {
  const slab = address >>> 12;
  const oldBytes = getAllocationSize(address);
  if (oldBytes <= MAX_CLASS_BYTES) return false;
  const pageCount = Math.ceil((sizeBytes - oldBytes) / PAGE_BYTES);
  if (!slabArenas[slab]?.extendRun((getOffset(address) + oldBytes) / PAGE_BYTES, pageCount)) return false;
  layouts[2 * slab + 1] += pageCount * PAGE_BYTES;
  usedBytesByAccount[getAccountId(slab)] += pageCount * PAGE_BYTES;
  slabLengths[slab] += pageCount;
  slabPagesByAccount[getAccountId(slab)] += pageCount;
  return true;
}

/** Moves the allocation if a compaction is emptying its slab or arena, and returns its current address. */
export function relocate(address: Address): Address {
  const slab = address >>> 12;
  if (states[slab * Slab.Words + Slab.Status] !== Status.Evacuating && !slabArenas[slab]?.isDraining) return address;
  return reallocate(address, getAllocationSize(address), getAllocationSize(address));
}

/**
 * Starts a compaction of the active account's cells from `minBytes` to `maxBytes`. In each size class, it evacuates as
 * many slabs as fit into the free cells of the others. Returns true if there is anything to move.
 */
export function startCompactingSlabs(minBytes = 0, maxBytes = MAX_CLASS_BYTES): boolean {
  for (let sizeClass = getSizeClass(minBytes); sizeClass <= getSizeClass(maxBytes); sizeClass++) {
    const openSlabs = listOpenSlabs(getActiveList(sizeClass), MAX_SLABS_PLANNED);
    if (openSlabs.length < 2) continue;
    let freeCellCount = openSlabs.reduce((sum, slab) => sum + getCapacity(slab) - getLiveCellCount(slab), 0);
    for (const slab of sortByPositionDescending(openSlabs)) {
      if (getCapacity(slab) > freeCellCount) continue;
      freeCellCount -= getCapacity(slab);
      startEvacuating(slab);
    }
  }
  return evacuatingSlabs.length > 0;
}

/**
 * Like `startCompactingSlabs`, and also moves short slabs from the end of memory into earlier gaps. The longer slabs of
 * larger values do not fit those gaps, and would otherwise make new pages resident.
 */
export function startCompactingSlabsAndGaps(random: Random): boolean {
  startCompactingSlabs();
  const gaps = findGaps(MIN_SLAB_PAGES, MAX_SLABS_PLANNED);
  // In a large heap, each compaction examines a random range of slabs.
  const first = pickRandomIndex(random, Math.max(bufs.length - MAX_SLABS_PLANNED, 0));
  const shortSlabs: number[] = [];
  for (let slab = first; slab < Math.min(first + MAX_SLABS_PLANNED, bufs.length); slab++) {
    const isMovable = slabArenas[slab] !== undefined && states[slab * Slab.Words + Slab.Status] !== Status.Evacuating;
    if (isMovable && getAccountId(slab) === activeAccountId[0] && slabLengths[slab] <= MIN_SLAB_PAGES)
      shortSlabs.push(slab);
  }
  for (const [i, slab] of sortByPositionDescending(shortSlabs).entries())
    if (gaps[i] < getSlabPosition(slab)) startEvacuating(slab);
  return evacuatingSlabs.length > 0;
}

/**
 * Slabs are emptied from the end of memory, so that the freed pages are contiguous. Emptying the sparsest slabs would
 * move less, but leave gaps that are too short for the longer slabs of larger values.
 */
function sortByPositionDescending(slabs: number[]): Float64Array {
  // Sorting as numbers with the slab in the low digits is ten times faster than with a comparator.
  const keys = Float64Array.from(slabs, (slab) => getSlabPosition(slab) * MAX_SLABS + slab).sort();
  return keys.reverse().map((key) => key % MAX_SLABS);
}

function getSlabPosition(slab: number): number {
  return (slabArenas[slab] as Arena).getPagePosition(layouts[2 * slab] / PAGE_BYTES);
}

/** Starts a compaction that empties entire arenas. Returns true if there is anything to move. */
export function startCompactingArenas(): boolean {
  if (!startDrainingArenas()) return false;
  for (const listIndex of iterateLists()) {
    for (const slab of listOpenSlabs(listIndex, MAX_SLABS)) if (slabArenas[slab]?.isDraining) startEvacuating(slab);
  }
  return true;
}

export function stopCompacting(): void {
  stopDrainingArenas();
  for (const slab of evacuatingSlabs.splice(0)) {
    if (states[slab * Slab.Words + Slab.Status] !== Status.Evacuating) continue;
    if (getLiveCellCount(slab) < getCapacity(slab)) linkSlab(slab);
    else unlinkSlab(slab);
  }
}

/** Closes the empty slabs that `free` kept open. */
export function closeEmptySlabs(): void {
  for (const listIndex of iterateLists()) {
    for (const slab of listOpenSlabs(listIndex, 1)) if (getLiveCellCount(slab) === 0) closeSlab(slab);
  }
}

function getLiveCellCount(slab: number): number {
  return states[slab * Slab.Words + Slab.Live];
}

function getCapacity(slab: number): number {
  return states[slab * Slab.Words + Slab.Capacity];
}

function listOpenSlabs(listIndex: number, maxCount: number): number[] {
  const slabs: number[] = [];
  for (
    let slab = listHeads[listIndex];
    slab !== 0 && slabs.length < maxCount;
    slab = states[slab * Slab.Words + Slab.Next]
  ) {
    slabs.push(slab);
  }
  return slabs;
}

function allocateLarge(sizeBytes: number): Address {
  assert(sizeBytes <= MAX_ALLOCATION_BYTES, `an allocation of ${sizeBytes} bytes exceeds 2 GiB`);
  const pageCount = Math.ceil(sizeBytes / PAGE_BYTES);
  const slab = createSlab(Slab.LargeClass, pageCount * PAGE_BYTES, pageCount);
  states[slab * Slab.Words + Slab.Live] = 1;
  usedBytesByAccount[getAccountId(slab)] += pageCount * PAGE_BYTES;
  return (slab << 12) as Address;
}

function openSlab(sizeClass: number): number {
  const cellBytes = getCellBytes(sizeClass);
  const slab = createSlab(sizeClass, cellBytes, getSlabPageCount(cellBytes));
  linkSlab(slab);
  return slab;
}

function createSlab(sizeClass: number, cellBytes: number, pageCount: number): number {
  reportProcessedBytes(pageCount * PAGE_BYTES);
  const { arena, firstPage } = allocateRun(pageCount);
  const slab = unusedSlabs.pop() ?? bufs.length;
  assert(slab < MAX_SLABS, 'the heap has no more addresses');
  states[slab * Slab.Words + Slab.List] = getActiveList(sizeClass);
  slabLengths[slab] = pageCount;
  slabPagesByAccount[getAccountId(slab)] += pageCount;
  bufs[slab] = arena.buf;
  views[slab] = arena.buf.view;
  slabArenas[slab] = arena;
  layouts[2 * slab] = firstPage * PAGE_BYTES;
  layouts[2 * slab + 1] = cellBytes;
  const state = slab * Slab.Words;

  states[state + Slab.Capacity] = Math.floor((pageCount * PAGE_BYTES) / cellBytes);
  states[state + Slab.BumpIndex] = 0;
  states[state + Slab.FirstFree] = Slab.NoCell;
  return slab;
}

function closeSlab(slab: number): void {
  unlinkSlab(slab);
  const pageCount = slabLengths[slab];
  reportProcessedBytes(pageCount * PAGE_BYTES);
  slabPagesByAccount[getAccountId(slab)] -= pageCount;
  slabArenas[slab]?.freeRun(layouts[2 * slab] / PAGE_BYTES, pageCount);
  slabArenas[slab] = undefined;
  bufs[slab] = EMPTY_BUF;
  views[slab] = EMPTY_BUF.view;
  unusedSlabs.push(slab);
}

function linkSlab(slab: number): void {
  const state = slab * Slab.Words;
  const listIndex = states[state + Slab.List];
  // Only the first slab of a list may be empty, so that `closeEmptySlabs` finds them all.
  if (listHeads[listIndex] !== 0 && getLiveCellCount(listHeads[listIndex]) === 0) closeSlab(listHeads[listIndex]);
  const next = listHeads[listIndex];
  states[state + Slab.Previous] = 0;
  states[state + Slab.Next] = next;
  states[state + Slab.Status] = Status.Open;
  if (next !== 0) states[next * Slab.Words + Slab.Previous] = slab;
  listHeads[listIndex] = slab;
}

function unlinkSlab(slab: number): void {
  const state = slab * Slab.Words;
  if (states[state + Slab.Status] === Status.Open) {
    const previous = states[state + Slab.Previous];
    const next = states[state + Slab.Next];
    if (previous === 0) listHeads[states[state + Slab.List]] = next;
    else states[previous * Slab.Words + Slab.Next] = next;
    if (next !== 0) states[next * Slab.Words + Slab.Previous] = previous;
  }
  states[state + Slab.Status] = Status.Unlisted;
}

function startEvacuating(slab: number): void {
  if (getLiveCellCount(slab) === 0) return closeSlab(slab);
  unlinkSlab(slab);
  states[slab * Slab.Words + Slab.Status] = Status.Evacuating;
  evacuatingSlabs.push(slab);
}
