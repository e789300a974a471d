/**
 * Slots found by name: the groups of a stream, or the consumers of a group.
 *
 *   slot:  | key | address of the name | size of the name u32 | the owner's bytes |
 *   key:   | hash of the name u32 | serial u32, from 1, among equal hashes | 8 zeros |
 *
 * The key stays the same while slot and name move, so a pending entry can name its
 * consumer by it. The cost is that listing by name has to sort.
 */
import { hashBytes } from '../../memory/hash.ts';
import { type Address, allocate, free, getBuffer, getOffset, relocate } from '../../memory/heap.ts';
import { type Buf, copyBytes, equalBytes } from '../../protocol/bytes.ts';
import { StreamId } from './id.ts';
import { IdTree } from './id-tree.ts';

export const enum NameSlot {
  AddressOffset = 16,
  SizeOffset = 20,
  Bytes = 24,
}

const key = new StreamId();

interface ListedSlot {
  buf: Buf;
  offset: number;
  name: Buf;
  start: number;
  size: number;
}

/** Returns -1 past the end, so that a name sorts before any longer name with that prefix. */
function getNameByte({ name, start, size }: ListedSlot, depth: number): number {
  return depth < size ? name.bytes[start + depth] : -1;
}

/** A three-way quicksort on one byte at a time, which reads a prefix that names share only once for each. */
function sortByName(slots: ListedSlot[]): void {
  const ranges = [0, slots.length, 0];
  while (ranges.length > 0) {
    const depth = ranges.pop() as number;
    const end = ranges.pop() as number;
    const start = ranges.pop() as number;
    // Slots arrive in the order of a secret hash, so the first is effectively a random pivot.
    const pivot = getNameByte(slots[start], depth);
    let lessEnd = start;
    let greaterStart = end;
    for (let index = start; index < greaterStart;) {
      const slot = slots[index];
      const byte = getNameByte(slot, depth);
      if (byte === pivot) index++;
      else {
        const to = byte < pivot ? lessEnd++ : --greaterStart;
        slots[index] = slots[to];
        slots[to] = slot;
        if (byte < pivot) index++;
      }
    }
    if (lessEnd - start > 1) ranges.push(start, lessEnd, depth);
    if (greaterStart - lessEnd > 1) ranges.push(lessEnd, greaterStart, depth + 1);
    if (end - greaterStart > 1) ranges.push(greaterStart, end, depth);
  }
}

/** A handle whose accessors expose the slot at its cursor. */
export class NameTable {
  readonly tree: IdTree;

  constructor(slotBytes: number) {
    this.tree = new IdTree(slotBytes);
  }

  get nameBuf(): Buf {
    return getBuffer(this.nameAddress);
  }

  get nameStart(): number {
    return getOffset(this.nameAddress);
  }

  get nameSize(): number {
    return this.tree.buf.view.getInt32(this.tree.offset + NameSlot.SizeOffset, true);
  }

  find(buf: Buf, start: number, size: number): boolean {
    const { tree } = this;
    const hash = hashBytes(buf, start, size) >>> 0;
    key.setHalves(hash, 1, 0, 0);
    for (
      let hasSlot = tree.seek(key);
      hasSlot && tree.buf.view.getUint32(tree.offset) === hash;
      hasSlot = tree.next()
    ) {
      if (this.nameSize === size && equalBytes(this.nameBuf, this.nameStart, buf, start, size)) return true;
      key.msLow = tree.buf.view.getUint32(tree.offset + 4) + 1;
    }
    return false;
  }

  /** Moves to the slot of a name. Returns true if it was created, with zeros as the owner's bytes. */
  add(buf: Buf, start: number, size: number): boolean {
    if (this.find(buf, start, size)) return false;
    // A failed search leaves the next free key in `key`.
    this.tree.insert(key);
    this.storeName(buf, start, size);
    return true;
  }

  /** Adds the slot at the cursor of `source` with its key and name, but not the owner's bytes. */
  addCopy(source: NameTable): void {
    this.tree.insert(key.load(source.tree.buf, source.tree.offset));
    this.storeName(source.nameBuf, source.nameStart, source.nameSize);
  }

  /** Removes the slot, which must own nothing but its name. */
  remove(): void {
    free(this.nameAddress);
    this.tree.remove();
  }

  relocateName(): void {
    this.nameAddress = relocate(this.nameAddress);
  }

  /** Moves the cursor to each slot in name order. `visit` must not add, remove or search for slots of this table. */
  forEachByName(visit: () => void): void {
    const { tree } = this;
    const slots: ListedSlot[] = [];
    for (let hasSlot = tree.first(); hasSlot; hasSlot = tree.next()) {
      slots.push({
        buf: tree.buf,
        offset: tree.offset,
        name: this.nameBuf,
        start: this.nameStart,
        size: this.nameSize,
      });
    }
    if (slots.length > 1) sortByName(slots);
    for (const { buf, offset } of slots) {
      tree.buf = buf;
      tree.offset = offset;
      visit();
    }
  }

  private get nameAddress(): Address {
    return this.tree.buf.view.getInt32(this.tree.offset + NameSlot.AddressOffset, true) as Address;
  }

  private set nameAddress(address: Address) {
    this.tree.buf.view.setInt32(this.tree.offset + NameSlot.AddressOffset, address, true);
  }

  private storeName(buf: Buf, start: number, size: number): void {
    this.nameAddress = allocate(size);
    this.tree.buf.view.setInt32(this.tree.offset + NameSlot.SizeOffset, size, true);
    copyBytes(buf, start, this.nameBuf, this.nameStart, size);
  }
}
