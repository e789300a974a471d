/**
 * The hashtable encoding of sets and hashes: a hash index over one allocation for each member.
 *
 * The index's root is the first bytes of the value. A member has a name and, in a
 * hash, a value. From 4 to 128 bytes the allocator knows the exact size, so one
 * byte is all the overhead:
 *
 *   short:  | header | expiry | name | value |
 *   wide:   | header | expiry | nameSize | valueSize | name | value |
 *             1        0, 12    4          4
 *
 *   header: whether there is an expiry (1 bit); the name's size, or 127 for wide (7 bits)
 *   expiry: the time in ms (i64), its index in the hash's expiry heap (u32)
 */

import assert from 'node:assert';
import { hashArg, hashBytes } from '../memory/hash.ts';
import {
  compactIndex,
  estimateIndexBytes,
  findInIndex,
  getIndexSize,
  INDEX_ROOT_BYTES,
  insertIntoIndex,
  releaseIndex,
  removeFromIndex,
  replaceInIndex,
  reserveIndex,
  scanIndex,
} from '../memory/hash-index.ts';
import { type Address, allocate, free, getAllocationSize, getBuffer, getOffset, NO_ADDRESS } from '../memory/heap.ts';
import type { Args } from '../protocol/args.ts';
import { type Buf, copyBytes, EMPTY_BUF, equalBytes } from '../protocol/bytes.ts';
import type { MemoryMethods, Value } from './value.ts';

const enum Layout {
  Wide = 127,
  ExpiryBytes = 12,
  SizesBytes = 8,
  MinShortBytes = 4,
  MaxShortBytes = 128,
}

export const enum ExpiryField {
  Flag = 128,
  TimeOffset = 1,
  HeapIndexOffset = 9,
}

const SIZE_SAMPLES = 64;

/** A member name to find or insert. Its hash is computed on first use and cached. */
export class MemberName {
  buf = EMPTY_BUF;
  start = 0;
  size = 0;
  private args: Args | undefined = undefined;
  private index = 0;
  private cachedHash = -1;

  setBytes(buf: Buf, start: number, size: number): this {
    this.buf = buf;
    this.start = start;
    this.size = size;
    this.args = undefined;
    this.cachedHash = -1;
    return this;
  }

  setArg(args: Args, index: number): this {
    this.buf = args.buf;
    this.start = args.getStart(index);
    this.size = args.getSize(index);
    this.args = args;
    this.index = index;
    return this;
  }

  get hash(): number {
    if (this.args !== undefined) return hashArg(this.args, this.index);
    if (this.cachedHash < 0) this.cachedHash = hashBytes(this.buf, this.start, this.size);
    return this.cachedHash;
  }
}

/** A view of one member: its name is `size` bytes from `start` in `buf`, and its value follows. */
export class Member {
  address = NO_ADDRESS;
  buf = EMPTY_BUF;
  start = 0;
  size = 0;
  valueSize = 0;
  hasExpiry = false;

  open(address: Address): this {
    const buf = getBuffer(address);
    const offset = getOffset(address);
    const header = buf.bytes[offset];
    const bodyOffset = header < ExpiryField.Flag ? offset + 1 : offset + 1 + Layout.ExpiryBytes;
    this.address = address;
    this.buf = buf;
    this.hasExpiry = header >= ExpiryField.Flag;
    if ((header & Layout.Wide) !== Layout.Wide) {
      this.start = bodyOffset;
      this.size = header & Layout.Wide;
      this.valueSize = offset + getAllocationSize(address) - bodyOffset - this.size;
    } else {
      this.start = bodyOffset + Layout.SizesBytes;
      this.size = buf.view.getInt32(bodyOffset, true);
      this.valueSize = buf.view.getInt32(bodyOffset + 4, true);
    }
    return this;
  }

  get valueStart(): number {
    return this.start + this.size;
  }

  /** Opens the member of `table` with `name`. Returns false if there is none. */
  find(table: Value, name: MemberName): boolean {
    const { hash } = name;
    let address = NO_ADDRESS;
    do {
      address = findInIndex(table.buf, table.start, hash, address);
      if (address === NO_ADDRESS) return false;
      this.open(address);
    } while (this.size !== name.size || !equalBytes(this.buf, this.start, name.buf, name.start, name.size));
    return true;
  }

  /** Adds and opens a member that is not in `table` yet. The caller must write its value and expiry. */
  insert(table: Value, name: MemberName, valueSize: number, hasExpiry: boolean): void {
    this.create(name, valueSize, hasExpiry);
    insertIntoIndex(table.buf, table.start, name.hash, this.address);
  }

  /** Replaces the open member with a new allocation. The caller must free the old allocation. */
  replace(table: Value, name: MemberName, valueSize: number, hasExpiry: boolean): void {
    const old = this.address;
    this.create(name, valueSize, hasExpiry);
    replaceInIndex(table.buf, table.start, name.hash, old, this.address);
  }

  /** Removes and frees the open member. */
  remove(table: Value, hash = hashBytes(this.buf, this.start, this.size)): void {
    removeFromIndex(table.buf, table.start, hash, this.address);
    free(this.address);
  }

  private create(name: MemberName, valueSize: number, hasExpiry: boolean): void {
    const headerBytes = hasExpiry ? 1 + Layout.ExpiryBytes : 1;
    const shortBytes = headerBytes + name.size + valueSize;
    const isShort = shortBytes >= Layout.MinShortBytes && shortBytes <= Layout.MaxShortBytes && name.size < Layout.Wide;
    const address = allocate(isShort ? shortBytes : shortBytes + Layout.SizesBytes);
    const { view } = getBuffer(address);
    const offset = getOffset(address);
    view.setUint8(offset, (hasExpiry ? ExpiryField.Flag : 0) | (isShort ? name.size : Layout.Wide));
    if (!isShort) {
      view.setInt32(offset + headerBytes, name.size, true);
      view.setInt32(offset + headerBytes + 4, valueSize, true);
    }
    this.open(address);
    copyBytes(name.buf, name.start, this.buf, this.start, name.size);
  }
}

export function getTableSize(table: Value): number {
  return getIndexSize(table.buf, table.start);
}

/** Initializes `value` as an empty table, overwriting its bytes. */
export function initTable(value: Value, encoding: number, rootBytes = INDEX_ROOT_BYTES): void {
  value.convertEncoding(encoding, rootBytes);
  value.buf.bytes.fill(0, value.start, value.start + rootBytes);
}

/** Reserves capacity for `count` members in an empty table. */
export function reserveMembers(table: Value, count: number): void {
  assert(getTableSize(table) === 0, 'reserveMembers requires an empty table');
  if (count > 0) reserveIndex(table.buf, table.start, count);
}

/** Visits every member. `visit` must not add or remove one. */
export function forEachInTable(table: Value, visit: (address: Address, hash: number) => void): void {
  let cursor = 0;
  do cursor = scanIndex(table.buf, table.start, cursor, 1 << 29, visit);
  while (cursor !== 0);
}

/** Adds a copy of another table's member, and returns its address. */
export function copyMember(target: Value, member: Address, hash: number): Address {
  const copy = allocate(getAllocationSize(member));
  copyBytes(getBuffer(member), getOffset(member), getBuffer(copy), getOffset(copy), getAllocationSize(member));
  insertIntoIndex(target.buf, target.start, hash, copy);
  return copy;
}

export const tableMemory: MemoryMethods = {
  release: (table) => releaseIndex(table.buf, table.start, free),
  compact: (table, cursor) => compactIndex(table.buf, table.start, cursor, true),
  copy(source, target) {
    initTable(target, source.encoding);
    forEachInTable(source, (member, hash) => copyMember(target, member, hash));
  },
  getSizeBytes(table) {
    let sampleCount = 0;
    let sampledBytes = 0;
    scanIndex(table.buf, table.start, 0, SIZE_SAMPLES, (member) => {
      sampleCount++;
      sampledBytes += getAllocationSize(member);
    });
    return (
      estimateIndexBytes(table.buf, table.start) +
      Math.round((sampledBytes / Math.max(sampleCount, 1)) * getTableSize(table))
    );
  },
};
