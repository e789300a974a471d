/**
 * A hash: field names with values, and optional expiry times.
 *
 * A small hash is a sequence of listpack elements in its key's record: name, value and, if any field expires, the
 * expiry time. A large hash is a member table.
 *
 * A handle identifies a field until the hash next changes: its offset if packed, its address in a table. This layer
 * stores expiry times but has no clock, so it finds an expired field like any other.
 */

import assert from 'node:assert';
import { INDEX_ROOT_BYTES, pickFromIndex, scanIndex } from '../../memory/hash-index.ts';
import { type Address, free, NO_ADDRESS } from '../../memory/heap.ts';
import { pickRandomIndex, type Random } from '../../platform/random.ts';
import { type Buf, copyBytes, EMPTY_BUF } from '../../protocol/bytes.ts';
import type { Int64 } from '../../protocol/numbers.ts';
import { ElementReader, ElementWriter, getNextOffset } from '../../structures/listpack.ts';
import { getTableSize, initTable, Member, MemberName, reserveMembers } from '../../structures/member-table.ts';
import {
  addToPackedCount,
  type ByteRange,
  getPackedCount,
  initPacked,
  Packed,
  type PackedLimits,
  prefetchPacked,
  setPackedCount,
  withElementsCopy,
} from '../../structures/packed.ts';
import type { Value } from '../../structures/value.ts';
import {
  addExpiryHeap,
  getEarliestExpiryMs,
  getTableFieldExpiry,
  HashEncoding,
  initExpiringTable,
  isPacked,
  removeTableFieldExpiry,
  setExpiringEncoding,
  setTableFieldExpiry,
} from './field-expiry.ts';
import {
  ExpiringLayout,
  encodeExpiry,
  getPackedExpiry,
  readExpiry,
  setPackedEarliestMs,
  setPackedExpiry,
  skipPair,
  updateEarliestExpiry,
} from './packed-expiry.ts';

export const NO_FIELD = 0;

const member = new Member();
const nameView = new Member();
const valueRange = { buf: EMPTY_BUF, start: 0, size: 0 };
const nameElement = new ElementWriter();
const valueElement = new ElementWriter();
const nameReader = new ElementReader();
const valueReader = new ElementReader();
const conversionNameReader = new ElementReader();
const conversionValueReader = new ElementReader();
const convertedName = new MemberName();

/** Returns the handle of the first field of a packed hash. */
function getFirstField({ encoding }: Value): number {
  return encoding === HashEncoding.Packed ? Packed.HeaderBytes : ExpiringLayout.HeaderBytes;
}

/** Returns the offset after the field at `offset`, in a packed hash of `encoding`. */
function skipField(encoding: number, buf: Buf, offset: number): number {
  const end = skipPair(buf, offset);
  return encoding === HashEncoding.Packed ? end : getNextOffset(buf, end);
}

export function getFieldCount(hash: Value): number {
  return isPacked(hash) ? getPackedCount(hash) : getTableSize(hash);
}

/** Returns the handle of a field, or NO_FIELD. */
export function findField(hash: Value, name: MemberName): number {
  if (!isPacked(hash)) return member.find(hash, name) ? member.address : NO_FIELD;
  const { buf, start } = hash;
  prefetchPacked(hash);
  const offset = nameElement
    .setText(name.buf, name.start, name.size)
    .find(buf, start + getFirstField(hash), start + hash.size, hash.encoding === HashEncoding.Packed ? 2 : 3);
  return offset < 0 ? NO_FIELD : offset - start;
}

/** The result is valid until the next call. */
export function getFieldName(hash: Value, field: number): ByteRange {
  if (!isPacked(hash)) return nameView.open(field as Address);
  nameReader.read(hash.buf, hash.start + field);
  return nameReader;
}

/** The result is valid until the next call. */
export function getFieldValue(hash: Value, field: number): ByteRange {
  if (isPacked(hash)) {
    valueReader.read(hash.buf, getNextOffset(hash.buf, hash.start + field));
    return valueReader;
  }
  member.open(field as Address);
  valueRange.buf = member.buf;
  valueRange.start = member.valueStart;
  valueRange.size = member.valueSize;
  return valueRange;
}

/** Returns undefined for a field without an expiry time, and for NO_FIELD. */
export function getFieldExpiry(hash: Value, field: number): Int64 | undefined {
  if (hash.encoding < HashEncoding.TableWithExpiry || field === NO_FIELD) return undefined;
  return hash.encoding === HashEncoding.TableWithExpiry
    ? getTableFieldExpiry(field as Address)
    : getPackedExpiry(hash, field);
}

/** Chooses the encoding for `count` fields that are about to be set. */
export function reserveFields(hash: Value, limits: PackedLimits, count: number): void {
  if (isPacked(hash) && count > limits.listpackEntries) convertToTable(hash);
}

/**
 * Sets the value of a field, and sets or clears its expiry time. The value's bytes must not be inside the hash's
 * record. `field` is what `findField` has just returned for `name`.
 */
export function putField(
  hash: Value,
  limits: PackedLimits,
  field: number,
  name: MemberName,
  buf: Buf,
  start: number,
  size: number,
  expiresAtMs?: Int64,
): void {
  if (!isPacked(hash)) return putInTable(hash, field as Address, name, buf, start, size, expiresAtMs);
  const hasExpiry = expiresAtMs !== undefined || hash.encoding === HashEncoding.PackedWithExpiry;
  const staysPacked =
    getPackedCount(hash) + (field === NO_FIELD ? 1 : 0) <=
      (hasExpiry ? getMaxPackedExpiringFields(limits) : limits.listpackEntries) &&
    Math.max(name.size, size) <= limits.listpackValueBytes &&
    hash.size + name.size + size < Packed.MaxBytes;
  if (!staysPacked || (hasExpiry && hash.encoding === HashEncoding.Packed)) {
    if (staysPacked) convertToPackedWithExpiry(hash);
    else convertToTable(hash);
    return putField(hash, limits, findField(hash, name), name, buf, start, size, expiresAtMs);
  }
  valueElement.setText(buf, start, size);
  if (field === NO_FIELD) return appendPacked(hash, name, expiresAtMs);
  const valueOffset = getNextOffset(hash.buf, hash.start + field);
  const offset = valueOffset - hash.start;
  hash.splice(offset, getNextOffset(hash.buf, valueOffset) - valueOffset, valueElement.sizeBytes);
  valueElement.write(hash.buf, hash.start + offset);
  if (hasExpiry) setPackedExpiry(hash, field, expiresAtMs);
}

function getMaxPackedExpiringFields(limits: PackedLimits): number {
  return Math.min(limits.listpackEntries, ExpiringLayout.MaxFields);
}

function appendPacked(hash: Value, name: MemberName, expiresAtMs: Int64 | undefined): void {
  if (hash.size === 0) initPacked(hash);
  const { size } = hash;
  const expiryElement = hash.encoding === HashEncoding.Packed ? undefined : encodeExpiry(expiresAtMs);
  const pairBytes = nameElement.setText(name.buf, name.start, name.size).sizeBytes + valueElement.sizeBytes;
  hash.resize(size + pairBytes + (expiryElement === undefined ? 0 : expiryElement.sizeBytes));
  const offset = valueElement.write(hash.buf, nameElement.write(hash.buf, hash.start + size));
  addToPackedCount(hash, 1);
  if (expiryElement === undefined) return;
  expiryElement.write(hash.buf, offset);
  updateEarliestExpiry(hash, undefined, expiresAtMs);
}

function putInTable(
  hash: Value,
  old: Address,
  name: MemberName,
  buf: Buf,
  start: number,
  size: number,
  expiresAtMs: Int64 | undefined,
): void {
  const hasExpiry = expiresAtMs !== undefined;
  if (hasExpiry && hash.encoding !== HashEncoding.TableWithExpiry) addExpiryHeap(hash);
  const hadExpiry = old !== NO_ADDRESS && member.open(old).hasExpiry;
  if (old === NO_ADDRESS) member.insert(hash, name, size, hasExpiry);
  else if (member.valueSize !== size || hadExpiry !== hasExpiry) member.replace(hash, name, size, hasExpiry);
  copyBytes(buf, start, member.buf, member.valueStart, size);
  if (hasExpiry) setTableFieldExpiry(hash, member.address, hadExpiry ? old : NO_ADDRESS, expiresAtMs);
  else if (hadExpiry) removeTableFieldExpiry(hash, old);
  if (old !== NO_ADDRESS && old !== member.address) free(old);
}

/** Sets or clears the expiry time of a field that `findField` has just found for `name`. */
export function setFieldExpiry(
  hash: Value,
  limits: PackedLimits,
  field: number,
  name: MemberName,
  expiresAtMs: Int64 | undefined,
): void {
  if (hash.encoding === HashEncoding.PackedWithExpiry) return setPackedExpiry(hash, field, expiresAtMs);
  if (hash.encoding === HashEncoding.Packed) {
    if (getPackedCount(hash) <= getMaxPackedExpiringFields(limits)) convertToPackedWithExpiry(hash);
    else convertToTable(hash);
    return setFieldExpiry(hash, limits, findField(hash, name), name, expiresAtMs);
  }
  const { address, buf, valueStart, valueSize, hasExpiry } = member.open(field as Address);
  if (hasExpiry && expiresAtMs !== undefined) setTableFieldExpiry(hash, address, address, expiresAtMs);
  else putInTable(hash, address, name, buf, valueStart, valueSize, expiresAtMs);
}

/**
 * Passing `name` avoids hashing it again. A hash with expiry keeps its encoding, even if empty, until its
 * MemberExpiryIndex is updated.
 */
export function removeField(hash: Value, field: number, name?: MemberName): void {
  if (isPacked(hash)) {
    const offset = hash.start + field;
    const expiresAtMs = getFieldExpiry(hash, field);
    hash.splice(field, skipField(hash.encoding, hash.buf, offset) - offset, 0);
    if (hash.encoding === HashEncoding.Packed) return addToPackedCount(hash, -1);
    setPackedCount(hash, getPackedCount(hash) - 1);
    return updateEarliestExpiry(hash, expiresAtMs, undefined);
  }
  if (member.open(field as Address).hasExpiry) removeTableFieldExpiry(hash, member.address);
  member.remove(hash, name?.hash);
  if (hash.encoding === HashEncoding.Table && getTableSize(hash) === 0) hash.convertEncoding(HashEncoding.Packed, 0);
}

/** Converts a hash that has lost its last expiry time and has been removed from the MemberExpiryIndex. */
export function convertToPersistent(hash: Value): void {
  assert(getEarliestExpiryMs(hash) === Number.POSITIVE_INFINITY, 'a field still has an expiry time');
  if (getFieldCount(hash) === 0) hash.convertEncoding(HashEncoding.Packed, 0);
  else if (isPacked(hash)) convertToTable(hash, false);
  else hash.convertEncoding(HashEncoding.Table, INDEX_ROOT_BYTES);
}

function convertToPackedWithExpiry(hash: Value): void {
  withElementsCopy(hash, (elements, end) => {
    const count = getPackedCount(hash);
    const noExpiryElement = encodeExpiry(undefined);
    hash.resize(ExpiringLayout.HeaderBytes + end + count * noExpiryElement.sizeBytes);
    setPackedCount(hash, count);
    setPackedEarliestMs(hash, Number.POSITIVE_INFINITY);
    for (let offset = 0, targetOffset = hash.start + ExpiringLayout.HeaderBytes; offset < end;) {
      const pairBytes = skipPair(elements, offset) - offset;
      copyBytes(elements, offset, hash.buf, targetOffset, pairBytes);
      targetOffset = noExpiryElement.write(hash.buf, targetOffset + pairBytes);
      offset += pairBytes;
    }
    setExpiringEncoding(hash, HashEncoding.PackedWithExpiry);
  });
}

function convertToTable(hash: Value, keepsExpiry = hash.encoding === HashEncoding.PackedWithExpiry): void {
  withElementsCopy(hash, (elements, end) => {
    const { encoding } = hash;
    const count = getPackedCount(hash);
    const first = getFirstField(hash) - Packed.HeaderBytes;
    if (keepsExpiry) initExpiringTable(hash);
    else initTable(hash, HashEncoding.Table);
    reserveMembers(hash, count);
    for (let offset = first; offset < end; offset = skipField(encoding, elements, offset)) {
      const pairEnd = conversionValueReader.read(elements, conversionNameReader.read(elements, offset));
      const { buf, start, size } = conversionValueReader;
      convertedName.setBytes(conversionNameReader.buf, conversionNameReader.start, conversionNameReader.size);
      putInTable(
        hash,
        NO_ADDRESS,
        convertedName,
        buf,
        start,
        size,
        keepsExpiry ? readExpiry(elements, pairEnd) : undefined,
      );
    }
  });
}

/** Returns a uniformly random field of a non-empty hash. Takes constant time only in a table. */
export function getRandomField(hash: Value, random: Random): number {
  const { buf, start } = hash;
  if (!isPacked(hash)) return pickFromIndex(buf, start, random);
  let offset = start + getFirstField(hash);
  for (let skipCount = pickRandomIndex(random, getPackedCount(hash)); skipCount > 0; skipCount--)
    offset = skipField(hash.encoding, buf, offset);
  return offset - start;
}

/**
 * Visits up to about `limit` fields from `cursor` on, and returns the next cursor: 0 at the end.
 * A packed hash is visited completely. `visit` must not change the hash.
 */
export function scanHash(hash: Value, cursor: number, limit: number, visit: (field: number) => void): number {
  const { buf, start } = hash;
  if (!isPacked(hash)) return scanIndex(buf, start, cursor, limit, visit);
  const end = start + hash.size;
  for (let offset = start + getFirstField(hash); offset < end; offset = skipField(hash.encoding, buf, offset))
    visit(offset - start);
  return 0;
}

export function forEachField(hash: Value, visit: (field: number) => void): void {
  let cursor = 0;
  do cursor = scanHash(hash, cursor, 1024, visit);
  while (cursor !== 0);
}
