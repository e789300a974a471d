/**
 * Rejects a union, intersection or difference that must exceed the limits of a ScoredList before any member is copied.
 *
 * Each check computes a lower bound of the result, so it never rejects a result that fits. It reads no member
 * unless the estimated size of the operands is near the limits.
 */
import { hashBytes } from '../../memory/hash.ts';
import { getAllocatedBytes } from '../../memory/heap.ts';
import type { Buf } from '../../protocol/bytes.ts';
import type { Operand } from './algebra.ts';
import { MAX_RESULT_BYTES, MAX_RESULT_MEMBERS } from './result-limits.ts';
import { checkResultSize } from './scored-list.ts';

/** Estimates are extrapolated from samples, so they get a margin. */
const MIN_CHECKED_BYTES = MAX_RESULT_BYTES / 2;
const FINGERPRINTED_BYTES = 32;
const FILTER_BITS_PER_MEMBER = 32;
/** The width of `hashBytes`. */
const MAX_FILTER_BITS_LOG2 = 30;

function sumOver(operands: readonly Operand[], measure: (operand: Operand) => number): number {
  return operands.reduce((sum, operand) => sum + measure(operand), 0);
}

function mayExceedByteLimit(operands: readonly Operand[]): boolean {
  return (
    getAllocatedBytes() > MIN_CHECKED_BYTES &&
    sumOver(operands, (operand) => operand.estimateBytes()) > MIN_CHECKED_BYTES
  );
}

function measureMemberBytes(operand: Operand): number {
  let totalBytes = 0;
  operand.iterate((_buf, _start, size) => {
    totalBytes += size;
    return true;
  });
  return totalBytes;
}

/** Hashes the length and both ends of a member. Members with different fingerprints are different. */
function computeFingerprint(buf: Buf, start: number, size: number): number {
  if (size <= 2 * FINGERPRINTED_BYTES) return hashBytes(buf, start, size);
  const tailHash = hashBytes(buf, start + size - FINGERPRINTED_BYTES, FINGERPRINTED_BYTES);
  return hashBytes(buf, start, FINGERPRINTED_BYTES) ^ Math.imul(tailHash + size, 31);
}

/** Counts only the members whose fingerprint is new, according to a bit filter without false negatives. */
function checkDistinctMembers(operands: readonly Operand[], totalCount: number): void {
  const bitCount = 2 ** Math.min(Math.ceil(Math.log2(totalCount * FILTER_BITS_PER_MEMBER)), MAX_FILTER_BITS_LOG2);
  const filter = new Uint8Array(bitCount / 8);
  let distinctCount = 0;
  let distinctBytes = 0;
  for (const operand of operands) {
    let operandBytes = 0;
    operand.iterate((buf, start, size) => {
      const bit = computeFingerprint(buf, start, size) & (bitCount - 1);
      if ((filter[bit >> 3] & (1 << (bit & 7))) === 0) {
        filter[bit >> 3] |= 1 << (bit & 7);
        distinctCount++;
        distinctBytes += size;
      }
      operandBytes += size;
      checkResultSize(distinctCount, Math.max(distinctBytes, operandBytes));
      return true;
    });
  }
}

export function checkUnionSize(operands: readonly Operand[]): void {
  for (const { size } of operands) checkResultSize(size, 0);
  const totalCount = sumOver(operands, ({ size }) => size);
  if (totalCount > MAX_RESULT_MEMBERS || mayExceedByteLimit(operands)) checkDistinctMembers(operands, totalCount);
}

/** For several sets, no lower bound is cheaper than the lookups, which take a fraction of the time of copying. */
export function checkIntersectionSize(operands: readonly Operand[]): void {
  if (operands.length === 1) return checkDifferenceSize(operands);
  const smallest = operands.reduce((a, b) => (b.size < a.size ? b : a));
  const maxBytes = mayExceedByteLimit([smallest]) ? measureMemberBytes(smallest) : 0;
  if (smallest.size <= MAX_RESULT_MEMBERS && maxBytes <= MAX_RESULT_BYTES) return;
  const others = operands.filter((operand) => operand !== smallest);
  let commonCount = 0;
  let commonBytes = 0;
  smallest.iterate((buf, start, size) => {
    if (others.some((other) => Number.isNaN(other.getScore(buf, start, size)))) return true;
    commonBytes += size;
    checkResultSize(++commonCount, commonBytes);
    return true;
  });
}

export function checkDifferenceSize([first, ...others]: readonly Operand[]): void {
  checkResultSize(first.size - sumOver(others, ({ size }) => size), 0);
  const firstBytes = mayExceedByteLimit([first]) ? measureMemberBytes(first) : 0;
  if (firstBytes > MAX_RESULT_BYTES) checkResultSize(0, firstBytes - sumOver(others, measureMemberBytes));
}
