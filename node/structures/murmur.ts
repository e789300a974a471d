/**
 * MurmurHash64A, which the stored formats of HyperLogLogs and Bloom filters both depend on.
 *
 * It works on 32-bit halves, because a BigInt would be allocated at every step.
 */
import type { Buf } from '../protocol/bytes.ts';

/** The halves of the hash's multiplier, and the quarters of its low half. */
export const enum Multiplier {
  High = 0xc6a4a793 | 0,
  Low = 0x5bd1e995,
  LowUpper = 0x5bd1,
  LowLower = 0xe995,
}

/** The indexes of the halves of a hash in its Int32Array. */
export const enum Half {
  Low,
  High,
}

/** Returns the high half of the product of a 64-bit number and the multiplier. The low half is one `Math.imul`. */
function multiplyHigh(high: number, low: number): number {
  const upper = low >>> 16;
  const lower = low & 0xffff;
  const firstCrossProduct =
    (Math.imul(upper, Multiplier.LowLower) + (Math.imul(lower, Multiplier.LowLower) >>> 16)) | 0;
  const secondCrossProduct = (Math.imul(lower, Multiplier.LowUpper) + (firstCrossProduct & 0xffff)) | 0;
  const lowProductHigh =
    Math.imul(upper, Multiplier.LowUpper) + (firstCrossProduct >>> 16) + (secondCrossProduct >>> 16);
  return (lowProductHigh + Math.imul(low, Multiplier.High) + Math.imul(high, Multiplier.Low)) | 0;
}

/** Writes the hash of `size` bytes at `start` to `hash`. A shift by 47 bits appears as the high half shifted by 15. */
export function computeMurmur64(buf: Buf, start: number, size: number, seed: Int32Array, hash: Int32Array): void {
  const { view, bytes } = buf;
  const end = start + size;
  let high = seed[Half.High] ^ multiplyHigh(0, size);
  let low = seed[Half.Low] ^ Math.imul(size, Multiplier.Low);
  for (let offset = start; offset < end; offset += 8) {
    if (offset + 8 <= end) {
      const word = view.getInt32(offset, true);
      const mixedHigh = multiplyHigh(view.getInt32(offset + 4, true), word);
      const mixedLow = Math.imul(word, Multiplier.Low) ^ (mixedHigh >>> 15);
      high ^= multiplyHigh(mixedHigh, mixedLow);
      low ^= Math.imul(mixedLow, Multiplier.Low);
    } else {
      for (let i = 0; offset + i < end; i++) {
        if (i < 4) low ^= bytes[offset + i] << (i << 3);
        else high ^= bytes[offset + i] << ((i - 4) << 3);
      }
    }
    high = multiplyHigh(high, low);
    low = Math.imul(low, Multiplier.Low);
  }
  low ^= high >>> 15;
  high = multiplyHigh(high, low);
  hash[Half.Low] = Math.imul(low, Multiplier.Low) ^ (high >>> 15);
  hash[Half.High] = high;
}
