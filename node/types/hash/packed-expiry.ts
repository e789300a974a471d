/**
 * The expiry times of a small hash, stored among its elements.
 *
 *   | count | earliest expiry time | index in the MemberExpiryIndex | name | value | expiry time | name | ...
 *     4       f64                    4
 *
 * An expiry time is an integer element, -1 for none. They are unordered: when the earliest is removed, a scan finds the
 * next, so this encoding is limited to a few dozen fields.
 */
import type { Buf } from '../../protocol/bytes.ts';
import type { Int64 } from '../../protocol/numbers.ts';
import { ElementWriter, getNextOffset, readIntegerElement } from '../../structures/listpack.ts';
import type { Value } from '../../structures/value.ts';

export const enum ExpiringLayout {
  EarliestOffset = 4,
  HeaderBytes = 16,
  MaxFields = 64,
  NoExpiry = -1,
}

const element = new ElementWriter();

export function encodeExpiry(expiresAtMs: Int64 | undefined): ElementWriter {
  return element.setInteger(expiresAtMs ?? ExpiringLayout.NoExpiry);
}

/** Returns the offset after a field's name and value. */
export function skipPair(buf: Buf, nameOffset: number): number {
  return getNextOffset(buf, getNextOffset(buf, nameOffset));
}

export function readExpiry(buf: Buf, offset: number): Int64 | undefined {
  const expiresAtMs = readIntegerElement(buf, offset);
  return expiresAtMs === ExpiringLayout.NoExpiry ? undefined : expiresAtMs;
}

/** The key is rounded above 2^53, and is Infinity for no expiry time. */
function toSortKey(expiresAtMs: Int64 | undefined): number {
  if (typeof expiresAtMs === 'number') return expiresAtMs;
  return expiresAtMs === undefined ? Number.POSITIVE_INFINITY : Number(expiresAtMs);
}

export function getPackedExpiry({ buf, start }: Value, field: number): Int64 | undefined {
  return readExpiry(buf, skipPair(buf, start + field));
}

export function getPackedEarliestMs({ buf, start }: Value): number {
  return buf.view.getFloat64(start + ExpiringLayout.EarliestOffset, true);
}

export function setPackedEarliestMs({ buf, start }: Value, earliestMs: number): void {
  buf.view.setFloat64(start + ExpiringLayout.EarliestOffset, earliestMs, true);
}

export function setPackedExpiry(hash: Value, field: number, expiresAtMs: Int64 | undefined): void {
  const bufOffset = skipPair(hash.buf, hash.start + field);
  const offset = bufOffset - hash.start;
  const oldMs = readExpiry(hash.buf, bufOffset);
  hash.splice(offset, getNextOffset(hash.buf, bufOffset) - bufOffset, encodeExpiry(expiresAtMs).sizeBytes);
  element.write(hash.buf, hash.start + offset);
  updateEarliestExpiry(hash, oldMs, expiresAtMs);
}

/** Updates the cached earliest expiry time after that of one field has changed. */
export function updateEarliestExpiry(hash: Value, oldMs: Int64 | undefined, newMs: Int64 | undefined): void {
  const earliestMs = getPackedEarliestMs(hash);
  if (toSortKey(newMs) <= earliestMs) setPackedEarliestMs(hash, toSortKey(newMs));
  else if (toSortKey(oldMs) === earliestMs) findPackedEarliest(hash);
}

/** Recomputes the earliest expiry time, and returns the handle of its field. */
export function findPackedEarliest(hash: Value): number {
  const { buf, start, size } = hash;
  let earliestMs = Number.POSITIVE_INFINITY;
  let field = 0;
  for (let offset = start + ExpiringLayout.HeaderBytes; offset < start + size;) {
    const timeOffset = skipPair(buf, offset);
    const expiresAtMs = toSortKey(readExpiry(buf, timeOffset));
    if (expiresAtMs < earliestMs) {
      earliestMs = expiresAtMs;
      field = offset - start;
    }
    offset = getNextOffset(buf, timeOffset);
  }
  setPackedEarliestMs(hash, earliestMs);
  return field;
}

export function countPackedExpired(hash: Value, cutoffMs: number): number {
  if (getPackedEarliestMs(hash) >= cutoffMs) return 0;
  const { buf, start, size } = hash;
  let count = 0;
  for (let offset = start + ExpiringLayout.HeaderBytes; offset < start + size; offset = getNextOffset(buf, offset)) {
    offset = skipPair(buf, offset);
    if (toSortKey(readExpiry(buf, offset)) < cutoffMs) count++;
  }
  return count;
}
