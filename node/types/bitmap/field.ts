/** Integers of 1 to 64 bits at any bit position of a string, high bit first. */
import { addInt64, type Int64, toInt64 } from '../../protocol/numbers.ts';
import type { Value } from '../../structures/value.ts';
import { toByteIndex } from './bits.ts';

export const enum Overflow {
  Wrap,
  Saturate,
  Fail,
}

/** A field is read and written as one or two words of at most this many bits. */
const WORD_BITS = 32;
const WORD_SHIFT = BigInt(WORD_BITS);

function toExactInt64(value: bigint): Int64 {
  return toInt64(value) as Int64;
}

export class FieldType {
  readonly isSigned: boolean;
  readonly bits: number;
  readonly min: Int64;
  readonly max: Int64;

  constructor(isSigned: boolean, bits: number) {
    const limit = 1n << BigInt(isSigned ? bits - 1 : bits);
    this.isSigned = isSigned;
    this.bits = bits;
    this.min = isSigned ? toExactInt64(-limit) : 0;
    this.max = toExactInt64(limit - 1n);
  }

  /** Bits past the end of the value are 0. */
  read(value: Value, position: number): Int64 {
    const highBits = this.bits > WORD_BITS ? this.bits - WORD_BITS : this.bits;
    const word = readWord(value, position, highBits);
    const high = this.isSigned ? (word << (32 - highBits)) >> (32 - highBits) : word >>> 0;
    if (highBits === this.bits) return high;
    const low = readWord(value, position + highBits, WORD_BITS) >>> 0;
    const rounded = high * 2 ** WORD_BITS + low;
    return Number.isSafeInteger(rounded) ? rounded : (BigInt(high) << WORD_SHIFT) + BigInt(low);
  }

  /** The field must be within `value`. */
  write(value: Value, position: number, integer: Int64): void {
    const low = typeof integer === 'number' ? integer | 0 : Number(BigInt.asIntN(WORD_BITS, integer));
    if (this.bits <= WORD_BITS) return writeWord(value, position, this.bits, low);
    const high = typeof integer === 'number' ? Math.floor(integer / 2 ** WORD_BITS) : Number(integer >> WORD_SHIFT);
    writeWord(value, position, this.bits - WORD_BITS, high | 0);
    writeWord(value, position + this.bits - WORD_BITS, WORD_BITS, low);
  }

  /**
   * Returns `integer + amount`, wrapped or saturated to this type. Returns undefined on overflow with Overflow.Fail.
   */
  add(integer: Int64, amount: Int64, overflow: Overflow): Int64 | undefined {
    const sum = addInt64(integer, amount);
    if (sum !== undefined && sum >= this.min && sum <= this.max) return sum;
    if (overflow === Overflow.Fail) return undefined;
    if (overflow === Overflow.Saturate) return amount > 0 ? this.max : this.min;
    const exactSum = BigInt(integer) + BigInt(amount);
    return toExactInt64(this.isSigned ? BigInt.asIntN(this.bits, exactSum) : BigInt.asUintN(this.bits, exactSum));
  }

  /**
   * Wraps or saturates `integer` to this type. As in Valkey, an unsigned type treats a negative integer as a huge one.
   */
  fit(integer: Int64, overflow: Overflow): Int64 | undefined {
    if (!this.isSigned && integer < 0 && overflow === Overflow.Saturate) return this.max;
    return this.add(0, integer, overflow);
  }
}

function readWord({ buf, start, size }: Value, position: number, bits: number): number {
  let word = 0;
  let bitOffset = position & 7;
  for (let remainingBits = bits, offset = Math.floor(position / 8); remainingBits > 0; offset++) {
    const bitCount = Math.min(8 - bitOffset, remainingBits);
    const byte = offset < size ? buf.bytes[start + offset] : 0;
    word = (word << bitCount) | ((byte & (0xff >> bitOffset)) >> (8 - bitOffset - bitCount));
    remainingBits -= bitCount;
    bitOffset = 0;
  }
  return word;
}

function writeWord({ buf: { bytes }, start }: Value, position: number, bits: number, word: number): void {
  let bitOffset = position & 7;
  for (let remainingBits = bits, offset = start + toByteIndex(position); remainingBits > 0; offset++) {
    const bitCount = Math.min(8 - bitOffset, remainingBits);
    const shift = 8 - bitOffset - bitCount;
    const mask = ((1 << bitCount) - 1) << shift;
    remainingBits -= bitCount;
    bytes[offset] = (bytes[offset] & ~mask) | (((word >>> remainingBits) << shift) & mask);
    bitOffset = 0;
  }
}
