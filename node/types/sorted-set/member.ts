/**
 * One member of an indexed sorted set, in its own allocation.
 *
 *   | score f64 | bytes |              up to 128 bytes in all: the allocator knows the size
 *   | score f64 | size u32 | bytes |   larger members
 *
 * The score is here as well as in the tree, so that a lookup by name does not search the tree.
 */
import { hashBytes } from '../../memory/hash.ts';
import { type Address, allocate, getAllocationSize, getBuffer, getOffset, getView } from '../../memory/heap.ts';
import { type Buf, copyBytes } from '../../protocol/bytes.ts';

const enum Layout {
  SizeOffset = 8,
  ShortBytes = 8,
  LongBytes = 12,
  MaxShortMemberBytes = 128,
}

/** The caller must set the score. */
export function createMember(buf: Buf, start: number, size: number): Address {
  const isShort = Layout.ShortBytes + size <= Layout.MaxShortMemberBytes;
  const member = allocate((isShort ? Layout.ShortBytes : Layout.LongBytes) + size);
  if (!isShort) getView(member).setInt32(getOffset(member) + Layout.SizeOffset, size, true);
  copyBytes(buf, start, getBuffer(member), getMemberStart(member), size);
  return member;
}

/** Returns the offset of the member's bytes in its Buf. */
export function getMemberStart(member: Address): number {
  return (
    getOffset(member) + (getAllocationSize(member) <= Layout.MaxShortMemberBytes ? Layout.ShortBytes : Layout.LongBytes)
  );
}

export function getMemberSize(member: Address): number {
  const sizeBytes = getAllocationSize(member);
  if (sizeBytes <= Layout.MaxShortMemberBytes) return sizeBytes - Layout.ShortBytes;
  return getView(member).getInt32(getOffset(member) + Layout.SizeOffset, true);
}

export function getMemberHash(member: Address): number {
  return hashBytes(getBuffer(member), getMemberStart(member), getMemberSize(member));
}

export function getMemberScore(member: Address): number {
  return getView(member).getFloat64(getOffset(member), true);
}

export function setMemberScore(member: Address, score: number): void {
  getView(member).setFloat64(getOffset(member), score, true);
}
