/**
 * The inner loops for long bitmaps, on 64-bit words.
 *
 * V8 compiles arithmetic on a BigInt64Array's elements to machine words, and allocates no BigInt, as long as every
 * result ends in such an array. Values may be unaligned, so they are copied into aligned blocks first. Even so this
 * takes half the time of 32-bit words in place.
 */
import { Buf, copyBytes } from '../../protocol/bytes.ts';
import { reportProcessedBytes } from '../../protocol/progress.ts';

export const enum Operator {
  And,
  Or,
  Xor,
}

export const enum Block {
  /** Two blocks of this size fit in the L1 cache. */
  MaxBytes = 8192,
  /** A block's size is a multiple of this: 64 words, which fold into one. */
  StepBytes = 512,
}

const left = new BigInt64Array(Block.MaxBytes / 8);
const right = new BigInt64Array(Block.MaxBytes / 8);
const leftHalves = new Int32Array(left.buffer);
const leftBuf = new Buf(Buffer.from(left.buffer));
const rightBuf = new Buf(Buffer.from(right.buffer));
/** For each of 64 columns, the bits worth 1, 2 and 4 of its count so far. */
const sums = new BigInt64Array(3);
const sumHalves = new Int32Array(sums.buffer);

/** Returns the size of the next block of a range, or 0 if `remainingBytes` is too small for one. */
export function getBlockSize(remainingBytes: number): number {
  return Math.min(remainingBytes, Block.MaxBytes) & -Block.StepBytes;
}

export function countSetBits(word: number): number {
  const pairs = (word - ((word >>> 1) & 0x55555555)) | 0;
  const nibbles = (pairs & 0x33333333) + ((pairs >>> 2) & 0x33333333);
  return Math.imul((nibbles + (nibbles >>> 4)) & 0x0f0f0f0f, 0x01010101) >>> 24;
}

/** Returns the carry bits of adding three words column by column. The sum bits are their XOR. */
function computeCarries(a: bigint, b: bigint, c: bigint): bigint {
  return (a & b) | ((a ^ b) & c);
}

/**
 * Sums words with carry-save adders (Harley-Seal). Each group of eight leaves one word at the start of the block, whose
 * bits count eight each. Returns the count of the remaining set bits.
 */
function foldByEight(wordCount: number): number {
  sums[0] = sums[1] = sums[2] = 0n;
  for (let i = 0; i < wordCount; i += 8) {
    const ones0 = sums[0];
    const ones1 = left[i] ^ left[i + 1] ^ ones0;
    const ones2 = left[i + 2] ^ left[i + 3] ^ ones1;
    const ones3 = left[i + 4] ^ left[i + 5] ^ ones2;
    const a = computeCarries(left[i], left[i + 1], ones0);
    const b = computeCarries(left[i + 2], left[i + 3], ones1);
    const c = computeCarries(left[i + 4], left[i + 5], ones2);
    const d = computeCarries(left[i + 6], left[i + 7], ones3);
    const ones4 = left[i + 6] ^ left[i + 7] ^ ones3;
    const twos0 = sums[1];
    const twos1 = a ^ b ^ twos0;
    const firstFours = computeCarries(a, b, twos0);
    const secondFours = computeCarries(c, d, twos1);
    const fours = sums[2];
    sums[0] = ones4;
    sums[1] = c ^ d ^ twos1;
    sums[2] = firstFours ^ secondFours ^ fours;
    left[i >> 3] = computeCarries(firstFours, secondFours, fours);
  }
  let count = 0;
  for (let half = 0; half < 6; half++) count += countSetBits(sumHalves[half]) << (half >> 1);
  return count;
}

export function countBlock(buf: Buf, start: number, size: number): number {
  reportProcessedBytes(size);
  copyBytes(buf, start, leftBuf, 0, size);
  let count = foldByEight(size >> 3);
  count += 8 * foldByEight(size >> 6);
  for (let half = 0; half < size >> 8; half++) count += 64 * countSetBits(leftHalves[half]);
  return count;
}

export function loadBlocks(a: Buf, aOffset: number, b: Buf, bOffset: number, size: number): void {
  copyBytes(a, aOffset, leftBuf, 0, size);
  copyBytes(b, bOffset, rightBuf, 0, size);
}

/** Combines the blocks that `loadBlocks` loaded. */
export function combineBlocks(operator: Operator, target: Buf, targetOffset: number, size: number): void {
  reportProcessedBytes(size);
  const wordCount = size >> 3;
  if (operator === Operator.And) {
    for (let i = 0; i < wordCount; i += 4) {
      left[i] &= right[i];
      left[i + 1] &= right[i + 1];
      left[i + 2] &= right[i + 2];
      left[i + 3] &= right[i + 3];
    }
  } else if (operator === Operator.Or) {
    for (let i = 0; i < wordCount; i += 4) {
      left[i] |= right[i];
      left[i + 1] |= right[i + 1];
      left[i + 2] |= right[i + 2];
      left[i + 3] |= right[i + 3];
    }
  } else {
    for (let i = 0; i < wordCount; i += 4) {
      left[i] ^= right[i];
      left[i + 1] ^= right[i + 1];
      left[i + 2] ^= right[i + 2];
      left[i + 3] ^= right[i + 3];
    }
  }
  copyBytes(leftBuf, 0, target, targetOffset, size);
}
