/**
 * Counting, finding and combining the bits of strings.
 *
 * Bit 0 is the high bit of byte 0. A bit's position may exceed 2^32, so positions are divided instead of shifted.
 */
import { type Buf, copyBytes, equalBytes } from '../../protocol/bytes.ts';
import { reportProgress } from '../../protocol/progress.ts';
import type { Value } from '../../structures/value.ts';
import { Block, combineBlocks, countBlock, countSetBits, getBlockSize, loadBlocks, Operator } from './blocks.ts';

/** The sizes for skipping a long run of equal bytes. */
const enum Skip {
  /** This many bytes are checked word by word. The rest are compared with the bytes at this distance before them. */
  LeadBytes = 64,
  MaxStepBytes = 65_536,
  MinStepBytes = 256,
}

export function toByteIndex(position: number): number {
  return (position * 0.125) | 0;
}

/** Bits past the end are 0. */
export function getBit({ buf, start, size }: Value, position: number): number {
  return position < size * 8 ? (buf.bytes[start + toByteIndex(position)] >> (7 - (position & 7))) & 1 : 0;
}

export function flipBit({ buf, start }: Value, position: number): void {
  buf.bytes[start + toByteIndex(position)] ^= 0x80 >> (position & 7);
}

function countInBytes(buf: Buf, from: number, to: number): number {
  const { view, bytes } = buf;
  let count = 0;
  let offset = from;
  for (; to - offset >= Block.StepBytes; offset += getBlockSize(to - offset))
    count += countBlock(buf, offset, getBlockSize(to - offset));
  for (; offset <= to - 4; offset += 4) count += countSetBits(view.getInt32(offset, true));
  for (; offset < to; offset++) count += countSetBits(bytes[offset]);
  return count;
}

/** Counts the set bits from position `first` to `last`, both inclusive and within the value. */
export function countSetBitsInRange({ buf, start }: Value, first: number, last: number): number {
  const firstOffset = start + toByteIndex(first);
  const lastOffset = start + toByteIndex(last);
  const bitsBeforeRange = buf.bytes[firstOffset] >> (8 - (first & 7));
  const bitsAfterRange = buf.bytes[lastOffset] & (0x7f >> (last & 7));
  return countInBytes(buf, firstOffset, lastOffset + 1) - countSetBits((bitsBeforeRange << 8) | bitsAfterRange);
}

/** Returns the offset of the first word that differs from `word`, or of the last few bytes before `end`. */
function skipWords({ view }: Buf, start: number, end: number, word: number): number {
  let offset = start;
  while (offset <= end - 4 && view.getInt32(offset, true) === word) offset += 4;
  return offset;
}

/** Like `skipWords`, using memcmp, which is vectorized. Comparing a range with itself reads the memory only once. */
function skipRun(buf: Buf, start: number, end: number, word: number): number {
  let offset = skipWords(buf, start, Math.min(end, start + Skip.LeadBytes), word);
  if (offset < start + Skip.LeadBytes) return offset;
  for (let step: number = Skip.MaxStepBytes; step >= Skip.MinStepBytes;) {
    const size = Math.min(step, end - offset);
    if (size < Skip.MinStepBytes) break;
    if (equalBytes(buf, offset, buf, offset - Skip.LeadBytes, size)) offset += size;
    else step = size >> 3;
  }
  return skipWords(buf, offset, end, word);
}

/** Returns the first position from `first` to `last` that has `bit`, or -1. Both are within the value. */
export function findBit({ buf, start }: Value, bit: number, first: number, last: number): number {
  const { bytes } = buf;
  const skippedWord = bit - 1;
  const lastOffset = start + toByteIndex(last);
  let offset = start + toByteIndex(first);
  let matchingBits = (bytes[offset] ^ skippedWord) & (0xff >> (first & 7));
  if (matchingBits === 0) {
    offset = skipRun(buf, offset + 1, lastOffset + 1, skippedWord);
    while (offset <= lastOffset && bytes[offset] === (skippedWord & 0xff)) offset++;
    if (offset > lastOffset) return -1;
    matchingBits = (bytes[offset] ^ skippedWord) & 0xff;
  }
  const position = (offset - start) * 8 + Math.clz32(matchingBits) - 24;
  return position <= last ? position : -1;
}

/** Copies `source` to `target` from `offset` on, and pads with zeros. `source` must not be longer than `target`. */
export function assignBits(target: Value, source: Value, offset: number): void {
  if (source !== target) {
    copyBytes(source.buf, source.start + offset, target.buf, target.start + offset, source.size - offset);
  }
  clearFrom(target, source.size);
}

export function clearFrom({ buf, start, size }: Value, offset: number): void {
  if (offset < size) buf.bytes.fill(0, start + offset, start + size);
}

/**
 * Fills `target` from `left` and `right`, which must not be longer and count as padded with zeros. `target` may be
 * `left`.
 */
export function combineBits(operator: Operator, target: Value, left: Value, right: Value): void {
  const { buf: targetBuf, start: targetOffset } = target;
  const { buf: leftBuf, start: leftOffset } = left;
  const { buf: rightBuf, start: rightOffset } = right;
  const size = Math.min(left.size, right.size);
  // AND, OR and XOR all are (a & b & andMask) | ((a ^ b) & xorMask), which keeps branches out of the loop.
  const andMask = operator === Operator.Xor ? 0 : -1;
  const xorMask = operator === Operator.And ? 0 : -1;
  let i = 0;
  while (size - i >= Block.StepBytes) {
    const blockBytes = getBlockSize(size - i);
    loadBlocks(leftBuf, leftOffset + i, rightBuf, rightOffset + i, blockBytes);
    combineBlocks(operator, targetBuf, targetOffset + i, blockBytes);
    i += blockBytes;
  }
  for (; i <= size - 4; i += 4) {
    const a = leftBuf.view.getInt32(leftOffset + i, true);
    const b = rightBuf.view.getInt32(rightOffset + i, true);
    targetBuf.view.setInt32(targetOffset + i, (a & b & andMask) | ((a ^ b) & xorMask), true);
  }
  for (; i < size; i++) {
    const a = leftBuf.bytes[leftOffset + i];
    const b = rightBuf.bytes[rightOffset + i];
    targetBuf.bytes[targetOffset + i] = (a & b & andMask) | ((a ^ b) & xorMask);
  }
  if (operator === Operator.And) clearFrom(target, size);
  else assignBits(target, left.size > size ? left : right, size);
}

/**
 * Fills `target` with the bits that are set in exactly one of `sources`. No source may be `target` or longer than it.
 */
export function assignUniqueBits(target: Value, sources: readonly Value[]): void {
  for (let offset = 0; offset < target.size; offset++) {
    reportProgress(sources.length);
    let seenBits = 0;
    let repeatedBits = 0;
    for (const { buf, start, size } of sources) {
      const byte = offset < size ? buf.bytes[start + offset] : 0;
      repeatedBits |= seenBits & byte;
      seenBits |= byte;
    }
    target.buf.bytes[target.start + offset] = seenBits & ~repeatedBits;
  }
}

export function invertBits({ buf: { view, bytes }, start, size }: Value): void {
  const end = start + size;
  let offset = start;
  for (; offset <= end - 4; offset += 4) view.setInt32(offset, ~view.getInt32(offset, true), true);
  for (; offset < end; offset++) bytes[offset] ^= 0xff;
}
