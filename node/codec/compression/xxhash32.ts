/** XXH32 with seed 0, the checksum of LZ4 frames, over data that arrives in chunks. */

const PRIME_1 = 0x9e3779b1 | 0;
const PRIME_2 = 0x85ebca77 | 0;
const PRIME_3 = 0xc2b2ae3d | 0;
const PRIME_4 = 0x27d4eb2f;
const PRIME_5 = 0x165667b1;
const STRIPE_BYTES = 16;

function rotateLeft(word: number, bitCount: number): number {
  return (word << bitCount) | (word >>> (32 - bitCount));
}

export class XxHash32 {
  private readonly accumulators = Int32Array.of(PRIME_1 + PRIME_2, PRIME_2, 0, -PRIME_1);
  /** The bytes after the last complete stripe. */
  private tail = Buffer.alloc(0);
  private totalBytes = 0;

  update(chunk: Buffer): this {
    const { accumulators } = this;
    const bytes = this.tail.length === 0 ? chunk : Buffer.concat([this.tail, chunk]);
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    const stripesEnd = bytes.length - (bytes.length % STRIPE_BYTES);
    for (let offset = 0; offset < stripesEnd; offset += 4) {
      const lane = (offset >> 2) & 3;
      const sum = accumulators[lane] + Math.imul(view.getInt32(offset, true), PRIME_2);
      accumulators[lane] = Math.imul(rotateLeft(sum, 13), PRIME_1);
    }
    this.tail = Buffer.from(bytes.subarray(stripesEnd));
    this.totalBytes += chunk.length;
    return this;
  }

  /** Returns the hash as an unsigned integer. */
  digest(): number {
    const { tail, totalBytes } = this;
    const [a, b, c, d] = this.accumulators;
    const merged = rotateLeft(a, 1) + rotateLeft(b, 7) + rotateLeft(c, 12) + rotateLeft(d, 18);
    let hash = (totalBytes < STRIPE_BYTES ? PRIME_5 : merged) + totalBytes;
    let offset = 0;
    for (; offset + 4 <= tail.length; offset += 4) {
      hash = Math.imul(rotateLeft(hash + Math.imul(tail.readInt32LE(offset), PRIME_3), 17), PRIME_4);
    }
    for (; offset < tail.length; offset++) {
      hash = Math.imul(rotateLeft(hash + Math.imul(tail[offset], PRIME_5), 11), PRIME_1);
    }
    hash = Math.imul(hash ^ (hash >>> 15), PRIME_2);
    hash = Math.imul(hash ^ (hash >>> 13), PRIME_3);
    return (hash ^ (hash >>> 16)) >>> 0;
  }
}
