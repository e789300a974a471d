/**
 * The scratch registers in which HyperLogLogs are merged and counted. They stay in the dense encoding.
 *
 * There is one union because V8 makes the tightest loops over arrays that are constants of a module. It compiles
 * arithmetic on a BigUint64Array's elements to machine words, as long as all that is shifted right or passed to a
 * function is an element, a literal or the result of `BigInt.asUintN(64, ...)`. Any other operand allocates, and is
 * seven times slower. The words are assumed to be little-endian.
 */
import { Buf, copyBytes } from '../../protocol/bytes.ts';
import type { Value } from '../../structures/value.ts';
import { getDenseRank, REGISTERS_BYTES, updateDenseRegister } from './dense.ts';
import { type Histogram, Hll } from './registers.ts';

const enum Layout {
  /** The encoding reads a byte before the registers. */
  RegistersOffset = 8,
  Words = 1536,
  Halves = Words * 2,
}

const unionBuf = new Buf(Buffer.from(new ArrayBuffer(Layout.RegistersOffset + REGISTERS_BYTES)));
const unionWords = new BigUint64Array(unionBuf.bytes.buffer, Layout.RegistersOffset);
const halves = new Int32Array(unionBuf.bytes.buffer, Layout.RegistersOffset);
const sourceWords = new BigUint64Array(Layout.Words);
const sourceBuf = new Buf(Buffer.from(sourceWords.buffer));
/** The number of adjacent register pairs with each two ranks. All zero between calls. */
const pairCounts = new Int32Array(64 * 64);

/**
 * Subtracts `b` and a borrow from `a`, in fields whose top bits are `topBits`. The top bit of a field of the result is
 * set if `a` is at least `b` there. The other bits are undefined.
 */
function compareFields(a: bigint, b: bigint, topBits: bigint, lowBits: bigint, borrow: bigint): bigint {
  const lowOrder = (a | topBits) - (b & lowBits) - borrow;
  return BigInt.asUintN(64, lowOrder ^ ((lowOrder ^ a) & (a ^ b)));
}

function getBorrow(order: bigint): bigint {
  return BigInt.asUintN(64, (order >> 63n) ^ 1n);
}

/**
 * Sets each register to the maximum of itself and the source's, 32 at a time, as a number of three words.
 *
 * Two registers straddle words. The low part of each is compared as a field of its own, which passes a borrow to the
 * high part. A register's top bit becomes a mask of all six as (top << 1) - (top >> 5), again across the words.
 */
function mergeWords(): void {
  for (let i = 0; i < Layout.Words; i += 3) {
    const a0 = unionWords[i];
    const a1 = unionWords[i + 1];
    const a2 = unionWords[i + 2];
    const b0 = sourceWords[i];
    const b1 = sourceWords[i + 1];
    const b2 = sourceWords[i + 2];
    const order0 = compareFields(a0, b0, 0x8820820820820820n, 0x77df7df7df7df7dfn, 0n);
    const order1 = compareFields(a1, b1, 0xa082082082082082n, 0x5f7df7df7df7df7dn, getBorrow(order0));
    const order2 = compareFields(a2, b2, 0x8208208208208208n, 0x7df7df7df7df7df7n, getBorrow(order1));
    const kept0 = BigInt.asUintN(64, order0 & 0x0820820820820820n);
    const kept1 = BigInt.asUintN(64, order1 & 0x2082082082082082n);
    const kept2 = BigInt.asUintN(64, order2 & 0x8208208208208208n);
    unionWords[i] = b0 ^ ((a0 ^ b0) & ((kept0 << 1n) - (kept0 >> 5n) - (kept1 << 59n)));
    unionWords[i + 1] = b1 ^ ((a1 ^ b1) & ((kept1 << 1n) - (kept1 >> 5n) - (kept2 << 59n) - ((kept1 >> 1n) & 1n)));
    unionWords[i + 2] = b2 ^ ((a2 ^ b2) & ((kept2 << 1n) - (kept2 >> 5n) - ((kept2 >> 3n) & 1n)));
  }
}

/** Counting two registers at once halves the increments, which are most of the work. */
function countPairs(): void {
  let zeroPairCount = 0;
  for (let i = 0; i < Layout.Halves; i += 3) {
    const a = halves[i];
    const b = halves[i + 1];
    const c = halves[i + 2];
    if ((a | b | c) === 0) {
      zeroPairCount += 8;
      continue;
    }
    pairCounts[a & 4095]++;
    pairCounts[(a >>> 12) & 4095]++;
    pairCounts[((a >>> 24) | (b << 8)) & 4095]++;
    pairCounts[(b >>> 4) & 4095]++;
    pairCounts[(b >>> 16) & 4095]++;
    pairCounts[((b >>> 28) | (c << 4)) & 4095]++;
    pairCounts[(c >>> 8) & 4095]++;
    pairCounts[c >>> 20]++;
  }
  pairCounts[0] += zeroPairCount;
}

export class Union {
  /** While true, a dense value is merged by copying it. */
  private isEmpty = true;

  clear(): void {
    unionBuf.bytes.fill(0);
    this.isEmpty = true;
  }

  getRank(index: number): number {
    return getDenseRank(unionBuf.view, Layout.RegistersOffset, index);
  }

  /** Returns the index of the first nonzero register from `firstIndex` on, or the register count. */
  findNextNonZero(firstIndex: number): number {
    for (let index = firstIndex; index < Hll.Registers; index++) {
      if ((index & 15) === 0) {
        let i = (index >> 4) * 3;
        for (; i < Layout.Halves && (halves[i] | halves[i + 1] | halves[i + 2]) === 0; i += 3) index += 16;
        if (i === Layout.Halves) break;
      }
      if (this.getRank(index) > 0) return index;
    }
    return Hll.Registers;
  }

  updateRegister(index: number, rank: number): void {
    updateDenseRegister(unionBuf.view, Layout.RegistersOffset, index, rank);
    this.isEmpty = false;
  }

  mergeDense({ buf, start }: Value): void {
    if (this.isEmpty) copyBytes(buf, start + Hll.HeaderBytes, unionBuf, Layout.RegistersOffset, REGISTERS_BYTES);
    else {
      copyBytes(buf, start + Hll.HeaderBytes, sourceBuf, 0, REGISTERS_BYTES);
      mergeWords();
    }
    this.isEmpty = false;
  }

  /** Overwrites all registers of a value that has the dense size. */
  storeDense({ buf, start }: Value): void {
    copyBytes(unionBuf, Layout.RegistersOffset, buf, start + Hll.HeaderBytes, REGISTERS_BYTES);
  }

  fillHistogram(histogram: Histogram): void {
    countPairs();
    for (let pair = 0, remainingPairCount = Hll.Registers / 2; remainingPairCount > 0; pair++) {
      const count = pairCounts[pair];
      if (count === 0) continue;
      pairCounts[pair] = 0;
      histogram[pair & 63] += count;
      histogram[pair >> 6] += count;
      remainingPairCount -= count;
    }
  }
}

export const union = new Union();
