/**
 * A set of byte strings, in one of three layouts.
 *
 * A small set of integers is an intset, and a small set of short strings is a sequence of listpack elements. Both are
 * inside the key's record. Anything larger is a member table. A set is converted only in this order, until it is empty.
 *
 * A handle identifies a member until the set next changes: its rank in an intset, its offset in a listpack, its address
 * in a table.
 */
import { pickFromIndex, scanIndex } from '../../memory/hash-index.ts';
import type { Address } from '../../memory/heap.ts';
import type { Random } from '../../platform/random.ts';
import { pickRandomIndex } from '../../platform/random.ts';
import { Buf } from '../../protocol/bytes.ts';
import { type Int64, MAX_INT64_CHARS, parseInt64, writeInt64 } from '../../protocol/numbers.ts';
import { reportProgress } from '../../protocol/progress.ts';
import { ElementReader, ElementWriter, getNextOffset } from '../../structures/listpack.ts';
import { getTableSize, initTable, Member, MemberName, reserveMembers } from '../../structures/member-table.ts';
import {
  addToPackedCount,
  type ByteRange,
  getPackedCount,
  getPackedTag,
  initPacked,
  Packed,
  type PackedLimits,
  withElementsCopy,
} from '../../structures/packed.ts';
import type { Value } from '../../structures/value.ts';
import { findInteger, getIntegerByRank, insertInteger, NARROWEST_TAG, removeInteger } from './intset.ts';

/** The `set-max-*` settings of one node. */
export interface SetLimits extends PackedLimits {
  readonly intsetEntries: number;
}

export const enum SetEncoding {
  Packed = 0,
  Table = 1,
}

const LISTPACK_TAG = 0;

const member = new Member();
const memberView = new Member();
const element = new ElementWriter();
const reader = new ElementReader();
const conversionReader = new ElementReader();
const convertedName = new MemberName();
const digits = { buf: Buf.allocate(MAX_INT64_CHARS), start: 0, size: 0 };

export function isIntset(packed: Value): boolean {
  return packed.size > 0 && getPackedTag(packed) !== LISTPACK_TAG;
}

function parseMemberInteger({ buf, start, size }: MemberName): Int64 | undefined {
  return parseInt64(buf, start, size);
}

/** Returns the offset of a member in a listpack set, or a negative number. Leaves the encoded member in `element`. */
function findElement(set: Value, name: MemberName): number {
  const { buf, start } = set;
  return (
    element.setText(name.buf, name.start, name.size).find(buf, start + Packed.HeaderBytes, start + set.size, 1) - start
  );
}

/** Returns the handle of a member of a packed set, or a negative number. */
function findPacked(set: Value, name: MemberName): number {
  if (!isIntset(set)) return findElement(set, name);
  const integer = parseMemberInteger(name);
  return integer === undefined ? -1 : findInteger(set, integer);
}

export function getSetSize(set: Value): number {
  return set.encoding === SetEncoding.Table ? getTableSize(set) : getPackedCount(set);
}

export function isSetMember(set: Value, name: MemberName): boolean {
  reportProgress();
  return set.encoding === SetEncoding.Table ? member.find(set, name) : findPacked(set, name) >= 0;
}

/** Chooses the layout for `count` members that are about to be added, of which `first` is one. */
export function reserveSetMembers(set: Value, limits: SetLimits, count: number, first: MemberName): void {
  if (set.encoding === SetEncoding.Table) return;
  if (set.size === 0) {
    const fitsIntset = count <= limits.intsetEntries && parseMemberInteger(first) !== undefined;
    initPacked(set, fitsIntset ? NARROWEST_TAG : LISTPACK_TAG);
  }
  if (count > (isIntset(set) ? limits.intsetEntries : limits.listpackEntries)) convertToTable(set);
}

/** Returns true if the member is new. The bytes of `name` must not be inside `set`. */
export function addToSet(set: Value, limits: SetLimits, name: MemberName): boolean {
  reportProgress();
  if (set.size === 0) reserveSetMembers(set, limits, 1, name);
  if (set.encoding === SetEncoding.Packed)
    return isIntset(set) ? addToIntset(set, limits, name) : addToListpack(set, limits, name);
  if (member.find(set, name)) return false;
  member.insert(set, name, 0, false);
  return true;
}

function addToIntset(set: Value, limits: SetLimits, name: MemberName): boolean {
  const integer = parseMemberInteger(name);
  const count = getPackedCount(set);
  if (integer === undefined) {
    if (count < limits.listpackEntries && getMaxIntegerLength(set) <= limits.listpackValueBytes) convertToListpack(set);
    else convertToTable(set);
    return addToSet(set, limits, name);
  }
  const rank = findInteger(set, integer);
  if (rank >= 0) return false;
  insertInteger(set, ~rank, integer);
  if (count >= limits.intsetEntries || set.size > Packed.MaxBytes >> 2) convertToTable(set);
  return true;
}

function getMaxIntegerLength(set: Value): number {
  const count = getPackedCount(set);
  return count === 0 ? 0 : Math.max(`${getIntegerByRank(set, 0)}`.length, `${getIntegerByRank(set, count - 1)}`.length);
}

function addToListpack(set: Value, limits: SetLimits, name: MemberName): boolean {
  if (findElement(set, name) >= 0) return false;
  const { size } = set;
  if (
    getPackedCount(set) >= limits.listpackEntries ||
    name.size > limits.listpackValueBytes ||
    size + name.size > Packed.MaxBytes
  ) {
    convertToTable(set);
    return addToSet(set, limits, name);
  }
  set.resize(size + element.sizeBytes);
  element.write(set.buf, set.start + size);
  addToPackedCount(set, 1);
  return true;
}

function convertToListpack(set: Value): void {
  const integers = Array.from({ length: getPackedCount(set) }, (_, rank) => getIntegerByRank(set, rank));
  initPacked(set, LISTPACK_TAG);
  for (const integer of integers) {
    const { size } = set;
    set.resize(size + element.setInteger(integer).sizeBytes);
    element.write(set.buf, set.start + size);
    addToPackedCount(set, 1);
  }
}

function convertToTable(set: Value): void {
  if (isIntset(set)) convertToListpack(set);
  withElementsCopy(set, (elements, end) => {
    const count = getPackedCount(set);
    initTable(set, SetEncoding.Table);
    reserveMembers(set, count);
    for (let offset = 0; offset < end;) {
      offset = conversionReader.read(elements, offset);
      member.insert(
        set,
        convertedName.setBytes(conversionReader.buf, conversionReader.start, conversionReader.size),
        0,
        false,
      );
    }
  });
}

/** Returns true if the member existed. */
export function removeFromSet(set: Value, name: MemberName): boolean {
  if (set.encoding === SetEncoding.Packed) {
    const handle = findPacked(set, name);
    if (handle >= 0) removeHandle(set, handle);
    return handle >= 0;
  }
  if (!member.find(set, name)) return false;
  member.remove(set, name.hash);
  if (getTableSize(set) === 0) set.convertEncoding(SetEncoding.Packed, 0);
  return true;
}

export function removeHandle(set: Value, handle: number): void {
  if (set.encoding === SetEncoding.Table) {
    member.open(handle as Address).remove(set);
    if (getTableSize(set) === 0) set.convertEncoding(SetEncoding.Packed, 0);
  } else if (isIntset(set)) removeInteger(set, handle);
  else {
    set.splice(handle, getNextOffset(set.buf, set.start + handle) - set.start - handle, 0);
    addToPackedCount(set, -1);
  }
}

/** Returns the bytes of a member, which are valid until the next call. */
export function getMemberBytes(set: Value, handle: number): ByteRange {
  if (set.encoding === SetEncoding.Table) return memberView.open(handle as Address);
  if (!isIntset(set)) {
    reader.read(set.buf, set.start + handle);
    return reader;
  }
  digits.size = writeInt64(getIntegerByRank(set, handle), digits.buf, 0);
  return digits;
}

/** Returns true if `set` is a listpack, in which `getRandomHandle` takes linear time. */
export function isListpack(set: Value): boolean {
  return set.encoding === SetEncoding.Packed && !isIntset(set);
}

/** Returns a uniformly random member of a non-empty set. */
export function getRandomHandle(set: Value, random: Random): number {
  if (set.encoding === SetEncoding.Table) return pickFromIndex(set.buf, set.start, random);
  let rank = pickRandomIndex(random, getPackedCount(set));
  if (isIntset(set)) return rank;
  let offset = set.start + Packed.HeaderBytes;
  for (; rank > 0; rank--) offset = getNextOffset(set.buf, offset);
  return offset - set.start;
}

/**
 * Visits up to about `limit` members from `cursor` on, and returns the next cursor: 0 at the end.
 * A packed set is visited completely. `visit` must not change the set.
 */
export function scanSet(set: Value, cursor: number, limit: number, visit: (handle: number) => void): number {
  const { buf, start } = set;
  if (set.encoding === SetEncoding.Table) return scanIndex(buf, start, cursor, limit, visit);
  if (isIntset(set)) for (let rank = 0, count = getPackedCount(set); rank < count; rank++) visit(rank);
  else
    for (
      let offset = start + Packed.HeaderBytes, end = start + set.size;
      offset < end;
      offset = getNextOffset(buf, offset)
    )
      visit(offset - start);
  return 0;
}

export function forEachHandle(set: Value, visit: (handle: number) => void): void {
  let cursor = 0;
  do cursor = scanSet(set, cursor, 1024, visit);
  while (cursor !== 0);
}

/** Visits the bytes of every member. `visit` may search any set and change any other set, but not iterate over one. */
export function forEachMember(set: Value, visit: (buf: Buf, start: number, size: number) => void): void {
  forEachHandle(set, (handle) => {
    const { buf, start, size } = getMemberBytes(set, handle);
    visit(buf, start, size);
  });
}
