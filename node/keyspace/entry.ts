/**
 * A key and its value, stored as one record in the heap and opened for use.
 *
 * A string of up to 128 bytes in all is a short record. The allocator knows its
 * exact size, so the value's length is not stored:
 *
 *   | header | expiry, if any      | key | value |
 *     4        12
 *
 * Everything else is a wide record, which may have unused capacity:
 *
 *   | header | expiry, if any      | keySize | valueSize | key | value |
 *     4        12                     4         4
 *
 * A value of more than 4 KB always reserves the expiry field, so that EXPIRE need not copy it.
 *
 *   header, from bit 0:  wide, expiring, saved, 7 bits of shape, 22 of access clock
 *   shape:               a short record's key size; a wide one's encoding id (6 bits, see data-type.ts), and whether
 *                        it has an expiry field
 *   expiry:              the expiry time in ms (i64), its index in the expiry heap (u32)
 *
 * Why one record: a read mostly waits for memory, and comparing the key brings
 * the start of the value into cache. The price is that a value which outgrows its
 * allocation moves its key too.
 *
 * An Entry is valid until its command ends. Two lookups of one key give two
 * entries, and a change through one leaves the other stale: where that can happen,
 * compare their `record` and use only one.
 */

import assert from 'node:assert';
import {
  type Address,
  allocate,
  free,
  getAllocationSize,
  getBuffer,
  getOffset,
  growInPlace,
  MAX_ALLOCATION_BYTES,
  NO_ADDRESS,
  relocate,
} from '../memory/heap.ts';
import { MAX_CLASS_BYTES } from '../memory/size-classes.ts';
import { type Buf, copyBytes, EMPTY_BUF, moveBytes } from '../protocol/bytes.ts';
import { type Int64, toInt64 } from '../protocol/numbers.ts';
import type { MemoryMethods, Value } from '../structures/value.ts';
import { DATA_TYPES, type DataType, ENCODINGS, type MemberExpiry, STRING_TYPE_ID, TYPE_IDS } from './data-type.ts';

const enum Header {
  Wide = 1,
  Expiring = 2,
  Saved = 4,
  ShapeShift = 3,
  /** In a wide record only. */
  ExpirySpace = 512,
  ClockShift = 10,
  /** The bits that are independent of the record's layout: `Saved` and the access clock. */
  NonLayoutMask = ~1023 | 4,
}

const enum Layout {
  ExpiryOffset = 4,
  HeapIndexOffset = 12,
  HeaderBytes = 4,
  ExpiryBytes = 12,
  SizesBytes = 8,
  /** Counted back from the key. */
  KeySizeDistance = 8,
  ValueSizeDistance = 4,
  MaxCopiedForExpiryBytes = 4096,
  MaxShortRecordBytes = 128,
}

/** The holder of a linked record's address, which must be updated when the record moves. */
export interface RecordOwner {
  onRecordMoved(entry: Entry, from: Address): void;
}

export function setExpiryHeapIndex(record: Address, heapIndex: number): void {
  getBuffer(record).view.setUint32(getOffset(record) + Layout.HeapIndexOffset, heapIndex, true);
}

export class Entry implements Value {
  /** Undefined for a detached entry, which is in no index. */
  owner: RecordOwner | undefined = undefined;
  record = NO_ADDRESS;
  buf = EMPTY_BUF;
  keyStart = 0;
  keySize = 0;
  start = 0;
  size = 0;
  typeId = STRING_TYPE_ID;
  encoding = 0;
  hash = 0;
  /** The key's cluster slot; 0 outside a cluster. */
  slot = 0;
  /** True if the running command created the key and has not called `signalModified` yet. */
  isNew = false;
  private recordOffset = 0;
  private header = 0;

  open(record: Address): this {
    const buf = getBuffer(record);
    const recordOffset = getOffset(record);
    const header = buf.view.getInt32(recordOffset, true);
    this.record = record;
    this.buf = buf;
    this.recordOffset = recordOffset;
    this.header = header;
    const keyStart = (recordOffset + getHeaderBytes(header)) | 0;
    this.keyStart = keyStart;
    if ((header & Header.Wide) === 0) {
      this.typeId = STRING_TYPE_ID;
      this.encoding = 0;
      this.keySize = (header >> Header.ShapeShift) & 127;
      this.size = (recordOffset + getAllocationSize(record) - keyStart - this.keySize) | 0;
    } else {
      const encodingId = (header >> Header.ShapeShift) & 63;
      this.typeId = TYPE_IDS[encodingId];
      this.encoding = encodingId - this.typeId;
      this.keySize = buf.view.getInt32(keyStart - Layout.KeySizeDistance, true);
      this.size = buf.view.getInt32(keyStart - Layout.ValueSizeDistance, true);
    }
    this.start = (keyStart + this.keySize) | 0;
    return this;
  }

  /** Allocates a detached record. Its value of `size` bytes and its expiry field are uninitialized. */
  create(key: Buf, keyStart: number, keySize: number, typeId: number, size: number, hasExpiry: boolean): this {
    this.owner = undefined;
    this.keySize = keySize;
    this.header = 0;
    const header = this.buildHeader(typeId, 0, size, hasExpiry);
    this.writeLayout(allocate(getHeaderBytes(header) + keySize + size), header, size);
    copyBytes(key, keyStart, this.buf, this.keyStart, keySize);
    return this;
  }

  get type(): DataType {
    return DATA_TYPES[this.typeId];
  }

  get isString(): boolean {
    return this.typeId === STRING_TYPE_ID;
  }

  /** The reply of OBJECT ENCODING. */
  get encodingName(): string {
    const { name } = ENCODINGS[this.typeId + this.encoding];
    return typeof name === 'string' ? name : name(this);
  }

  /** Undefined if the record contains the entire value. */
  get memoryMethods(): MemoryMethods | undefined {
    return this.encoding === 0 ? undefined : ENCODINGS[this.typeId + this.encoding].memory;
  }

  get memberExpiry(): MemberExpiry | undefined {
    return this.encoding === 0 ? undefined : ENCODINGS[this.typeId + this.encoding].memberExpiry;
  }

  get hasMemberIndex(): boolean {
    return this.encoding !== 0 && ENCODINGS[this.typeId + this.encoding].hasMemberIndex === true;
  }

  /** The memory of the record and of all that its value holds. */
  get totalBytes(): number {
    return getAllocationSize(this.record) + (this.memoryMethods?.getSizeBytes(this) ?? 0);
  }

  /** Returns the key as a byte string. */
  getKeyText(): string {
    return this.buf.getText(this.keyStart, this.keySize);
  }

  /** The LRU or LFU field: see AccessClock. */
  get clock(): number {
    return this.header >>> Header.ClockShift;
  }

  set clock(clock: number) {
    this.writeHeader((this.header & 1023) | (clock << Header.ClockShift));
  }

  /** True if the running snapshot must skip this record: see Snapshot. */
  get isSaved(): boolean {
    return (this.header & Header.Saved) !== 0;
  }

  set isSaved(isSaved: boolean) {
    if (isSaved !== this.isSaved) this.writeHeader(this.header ^ Header.Saved);
  }

  get isExpiring(): boolean {
    return (this.header & Header.Expiring) !== 0;
  }

  /** The expiry time of an expiring key, rounded above 2^53. */
  get expiresAtMs(): number {
    const { view } = this.buf;
    const offset = this.recordOffset + Layout.ExpiryOffset;
    return view.getInt32(offset + 4, true) * 2 ** 32 + view.getUint32(offset, true);
  }

  /** The exact expiry time; undefined if the key does not expire. */
  get expiry(): Int64 | undefined {
    if (!this.isExpiring) return undefined;
    const roundedMs = this.expiresAtMs;
    return Number.isSafeInteger(roundedMs)
      ? roundedMs
      : toInt64(this.buf.view.getBigInt64(this.recordOffset + Layout.ExpiryOffset, true));
  }

  get expiryHeapIndex(): number {
    return this.buf.view.getUint32(this.recordOffset + Layout.HeapIndexOffset, true);
  }

  /** Only stores the expiry time. `Database.setExpiry` also updates the expiry heap. */
  writeExpiry(expiresAtMs: Int64): void {
    const { view } = this.buf;
    const offset = this.recordOffset + Layout.ExpiryOffset;
    if (typeof expiresAtMs !== 'number') return view.setBigInt64(offset, expiresAtMs, true);
    view.setUint32(offset, expiresAtMs >>> 0, true);
    view.setInt32(offset + 4, Math.floor(expiresAtMs / 2 ** 32), true);
  }

  resize(size: number): void {
    // A collection usually changes by one element, which needs neither a new allocation nor a new header.
    const keepsHeader =
      !this.isString && size <= Layout.MaxCopiedForExpiryBytes && this.size <= Layout.MaxCopiedForExpiryBytes;
    if (!keepsHeader || !fitsAllocation(getAllocationSize(this.record), this.start - this.recordOffset + size))
      return this.convertEncoding(this.encoding, size);
    this.buf.view.setInt32(this.keyStart - Layout.ValueSizeDistance, size, true);
    this.size = size;
  }

  convertEncoding(encoding: number, size: number): void {
    if (encoding !== this.encoding)
      assert(TYPE_IDS[this.typeId + encoding] === this.typeId, 'the type does not declare this encoding');
    this.reshape(encoding, size, this.isExpiring, Math.min(size, this.size));
  }

  /** Like `convertEncoding` (`encoding` must not be 0), but overallocates if the record moves, for a growing value. */
  extend(encoding: number, size: number): void {
    this.reshape(encoding, size, this.isExpiring, this.size, Math.min(size, MAX_CLASS_BYTES) >> 1);
  }

  splice(offset: number, removeBytes: number, insertBytes: number): void {
    if (removeBytes === insertBytes) return;
    const tailBytes = this.size - offset - removeBytes;
    const size = offset + insertBytes + tailBytes;
    if (insertBytes > removeBytes) this.resize(size);
    moveBytes(this.buf, this.start + offset + removeBytes, this.start + offset + insertBytes, tailBytes);
    if (insertBytes < removeBytes) this.resize(size);
  }

  /** Changes the layout, keeping the key, the first `keepBytes` of the value, and the expiry time if it still has one. */
  reshape(encoding: number, size: number, hasExpiry: boolean, keepBytes: number, smallExtraBytes = 0): void {
    const header = this.buildHeader(this.typeId, encoding, size, hasExpiry);
    const headerBytes = getHeaderBytes(header);
    const requiredBytes = headerBytes + this.keySize + size;
    const allocatedBytes = getAllocationSize(this.record);
    const fits =
      header & Header.Wide ? fitsAllocation(allocatedBytes, requiredBytes) : requiredBytes === allocatedBytes;
    const keepsLayout = headerBytes === this.keyStart - this.recordOffset;
    if (keepsLayout && (fits || (requiredBytes > allocatedBytes && growInPlace(this.record, requiredBytes)))) {
      return this.writeLayout(this.record, header, size);
    }

    const { record, buf, recordOffset, keyStart } = this;
    const keepsExpiry = hasExpiry && this.isExpiring;
    // Size classes give small records some free capacity. A large record that grows is overallocated by 25%.
    const isGrowing = keepBytes > 0 && size > this.size;
    const extraBytes = requiredBytes > MAX_CLASS_BYTES && isGrowing ? requiredBytes >> 2 : smallExtraBytes;
    this.writeLayout(allocate(Math.min(requiredBytes + extraBytes, MAX_ALLOCATION_BYTES)), header, size);
    copyBytes(buf, keyStart, this.buf, this.keyStart, this.keySize + keepBytes);
    if (keepsExpiry)
      copyBytes(
        buf,
        recordOffset + Layout.ExpiryOffset,
        this.buf,
        this.recordOffset + Layout.ExpiryOffset,
        Layout.ExpiryBytes,
      );
    else if (hasExpiry) setExpiryHeapIndex(this.record, NO_HEAP_INDEX);
    free(record);
    this.owner?.onRecordMoved(this, record);
  }

  /** Changes the key of a detached record. */
  rekey(key: Buf, keyStart: number, keySize: number): void {
    if (keySize !== this.keySize) {
      const { record, buf, start, size, expiry } = this;
      this.keySize = keySize;
      const header = this.buildHeader(this.typeId, this.encoding, size, expiry !== undefined);
      this.writeLayout(allocate(getHeaderBytes(header) + keySize + size), header, size);
      if (expiry !== undefined) this.writeExpiry(expiry);
      copyBytes(buf, start, this.buf, this.start, size);
      free(record);
    }
    copyBytes(key, keyStart, this.buf, this.keyStart, keySize);
  }

  /** Moves the record if its slab or arena is being compacted. */
  relocate(): void {
    const from = this.record;
    const to = relocate(from);
    if (to !== from) this.open(to).owner?.onRecordMoved(this, from);
  }

  private buildHeader(typeId: number, encoding: number, size: number, hasExpiry: boolean): number {
    const flags = (this.header & Header.NonLayoutMask) | (hasExpiry ? Header.Expiring : 0);
    const isShort =
      typeId + encoding === STRING_TYPE_ID && getHeaderBytes(flags) + this.keySize + size <= Layout.MaxShortRecordBytes;
    if (isShort) return flags | (this.keySize << Header.ShapeShift);
    const expirySpace = hasExpiry || size > Layout.MaxCopiedForExpiryBytes ? Header.ExpirySpace : 0;
    return flags | Header.Wide | expirySpace | ((typeId + encoding) << Header.ShapeShift);
  }

  private writeLayout(record: Address, header: number, size: number): void {
    const { view } = getBuffer(record);
    const recordOffset = getOffset(record);
    view.setInt32(recordOffset, header, true);
    if (header & Header.Wide) {
      const keyStart = recordOffset + getHeaderBytes(header);
      view.setInt32(keyStart - Layout.KeySizeDistance, this.keySize, true);
      view.setInt32(keyStart - Layout.ValueSizeDistance, size, true);
    }
    this.open(record);
  }

  private writeHeader(header: number): void {
    this.header = header;
    this.buf.view.setInt32(this.recordOffset, header, true);
  }
}

/** The heap index of a record that is not in an expiry heap. */
export const NO_HEAP_INDEX = 0xffffffff;

/** A wide record keeps its allocation until it uses less than half of it. */
function fitsAllocation(allocatedBytes: number, requiredBytes: number): boolean {
  return requiredBytes <= allocatedBytes && requiredBytes >= allocatedBytes >> 1;
}

function getHeaderBytes(header: number): number {
  if ((header & Header.Wide) === 0) return Layout.HeaderBytes + (header & Header.Expiring ? Layout.ExpiryBytes : 0);
  return Layout.HeaderBytes + Layout.SizesBytes + (header & Header.ExpirySpace ? Layout.ExpiryBytes : 0);
}
