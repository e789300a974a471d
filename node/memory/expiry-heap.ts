/**
 * An 8-ary min-heap of addresses, ordered by expiry time and stored outside the JavaScript heap.
 *
 * The earliest expiry time is available in constant time. Items are stored in chunks, so growth never copies them. The
 * owner of an item is notified of its position, which it needs to reschedule or remove the item.
 *
 * The state of a heap is three 32-bit words, so one object can operate on any number of heaps through `load` and
 * `store`. The first chunk starts small, because many of those heaps are small.
 */
import type { Buf } from '../protocol/bytes.ts';
import {
  type Address,
  allocate,
  free,
  getAllocationSize,
  getOffset,
  getView,
  NO_ADDRESS,
  reallocate,
  relocate,
} from './heap.ts';

/** The size of the state that `store` writes. All zeros is an empty heap. */
export const EXPIRY_ROOT_BYTES = 12;

const enum Item {
  /** The expiry time is a double at offset 0. */
  AddressOffset = 8,
  Bytes = 12,
  ChunkShift = 10,
  PerChunk = 1024,
  Children = 8,
}

export class ExpiryHeap {
  size = 0;
  private chunkCount = 0;
  /** The address of the only chunk or, if there are several, of a directory of their addresses. */
  private top = NO_ADDRESS;
  private readonly onPositionChange: (address: Address, position: number) => void;

  constructor(onPositionChange: (address: Address, position: number) => void) {
    this.onPositionChange = onPositionChange;
  }

  load({ view }: Buf, offset: number): this {
    this.size = view.getInt32(offset, true);
    this.chunkCount = view.getInt32(offset + 4, true);
    this.top = view.getInt32(offset + 8, true) as Address;
    return this;
  }

  store({ view }: Buf, offset: number): void {
    view.setInt32(offset, this.size, true);
    view.setInt32(offset + 4, this.chunkCount, true);
    view.setInt32(offset + 8, this.top, true);
  }

  /** Infinity when the heap is empty. */
  get earliestMs(): number {
    return this.size === 0 ? Number.POSITIVE_INFINITY : this.getExpiryMs(0);
  }

  /** Position 0 expires first. Any position below `size` may be used for sampling. */
  getAddress(position: number): Address {
    const chunk = this.getChunk(position);
    return getView(chunk).getInt32(getItemOffset(chunk, position) + Item.AddressOffset, true) as Address;
  }

  getExpiryMs(position: number): number {
    const chunk = this.getChunk(position);
    return getView(chunk).getFloat64(getItemOffset(chunk, position), true);
  }

  /** Counts the items that expire before `limitMs` in the subtree at `position`, in time proportional to the count. */
  countBefore(limitMs: number, position = 0): number {
    if (position >= this.size || this.getExpiryMs(position) >= limitMs) return 0;
    let count = 1;
    const first = position * Item.Children + 1;
    const end = Math.min(first + Item.Children, this.size);
    for (let child = first; child < end; child++) count += this.countBefore(limitMs, child);
    return count;
  }

  add(address: Address, expiresAtMs: number): void {
    const { size } = this;
    if (size === this.chunkCount * Item.PerChunk) this.addChunk();
    else if (this.chunkCount === 1 && (size + 1) * Item.Bytes > getAllocationSize(this.top)) {
      this.top = reallocate(this.top, Math.min(size + (size >> 1) + 1, Item.PerChunk) * Item.Bytes, size * Item.Bytes);
    }
    this.siftItem(this.size++, address, expiresAtMs);
  }

  reschedule(position: number, expiresAtMs: number): void {
    this.siftItem(position, this.getAddress(position), expiresAtMs);
  }

  /** Updates the item at `position` after its owner was moved to `address`. */
  updateAddress(position: number, address: Address): void {
    const chunk = this.getChunk(position);
    getView(chunk).setInt32(getItemOffset(chunk, position) + Item.AddressOffset, address, true);
  }

  remove(position: number): void {
    const last = --this.size;
    if (position !== last) this.siftItem(position, this.getAddress(last), this.getExpiryMs(last));
    if (last === 0 || this.chunkCount * Item.PerChunk - last === 2 * Item.PerChunk) this.freeChunksBeyond(last);
  }

  /** Relocates one chunk and returns the next cursor: 0 at the end. */
  compact(cursor: number): number {
    if (cursor >= this.chunkCount) return 0;
    this.top = relocate(this.top);
    if (this.chunkCount > 1) this.setDirectoryEntry(cursor, relocate(this.getChunk(cursor * Item.PerChunk)));
    return cursor + 1;
  }

  /** Removes every item without notifying its owner. */
  clear(): void {
    this.size = 0;
    this.freeChunksBeyond(0);
  }

  private freeChunksBeyond(itemCount: number): void {
    for (; this.chunkCount > Math.ceil(itemCount / Item.PerChunk); this.chunkCount--) {
      free(this.getChunk((this.chunkCount - 1) * Item.PerChunk));
      if (this.chunkCount !== 2) continue;
      const directory = this.top;
      this.top = this.getChunk(0);
      free(directory);
    }
  }

  private addChunk(): void {
    const { top } = this;
    const index = this.chunkCount++;
    if (index === 0) {
      this.top = allocate(Item.Bytes);
      return;
    }
    if (index === 1) {
      this.top = allocate(2 * 4);
      this.setDirectoryEntry(0, top);
    } else if ((index + 1) * 4 > getAllocationSize(top)) this.top = reallocate(top, 2 * index * 4, index * 4);
    this.setDirectoryEntry(index, allocate(Item.PerChunk * Item.Bytes));
  }

  private setDirectoryEntry(index: number, chunk: Address): void {
    getView(this.top).setInt32(getOffset(this.top) + index * 4, chunk, true);
  }

  /** Stores an item, starting at the free position `hole` and sifting up or down to restore the heap order. */
  private siftItem(hole: number, address: Address, expiresAtMs: number): void {
    let position = hole;
    while (position > 0 && this.getExpiryMs((position - 1) >>> 3) > expiresAtMs) {
      position = this.moveItem(position, (position - 1) >>> 3);
    }
    for (let first = position * Item.Children + 1; first < this.size; first = position * Item.Children + 1) {
      let earliest = position;
      let earliestMs = expiresAtMs;
      for (let child = first, end = Math.min(first + Item.Children, this.size); child < end; child++) {
        const childMs = this.getExpiryMs(child);
        if (childMs < earliestMs) {
          earliest = child;
          earliestMs = childMs;
        }
      }
      if (earliest === position) break;
      position = this.moveItem(position, earliest);
    }
    this.writeItem(position, address, expiresAtMs);
  }

  /** Moves the item at position `from` to `hole`, and returns the position that is then free. */
  private moveItem(hole: number, from: number): number {
    this.writeItem(hole, this.getAddress(from), this.getExpiryMs(from));
    return from;
  }

  private writeItem(position: number, address: Address, expiresAtMs: number): void {
    const chunk = this.getChunk(position);
    const offset = getItemOffset(chunk, position);
    getView(chunk).setFloat64(offset, expiresAtMs, true);
    getView(chunk).setInt32(offset + Item.AddressOffset, address, true);
    this.onPositionChange(address, position);
  }

  private getChunk(position: number): Address {
    const { top } = this;
    if (this.chunkCount === 1) return top;
    return getView(top).getInt32(getOffset(top) + ((position >>> Item.ChunkShift) << 2), true) as Address;
  }
}

function getItemOffset(chunk: Address, position: number): number {
  return getOffset(chunk) + (position & (Item.PerChunk - 1)) * Item.Bytes;
}
