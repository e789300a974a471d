/** A seeded random source: a Weyl sequence through the finalizer of MurmurHash3. */
import type { Random } from '../../../node/platform/random.ts';

/** Longer outputs repeat their first bytes. Only filler is that long. */
const MAX_DISTINCT_BYTES = 64;

export class SeededRandom implements Random {
  private state: number;

  constructor(seed: number) {
    this.state = Math.imul(seed, 0x2545f491);
  }

  readonly nextFraction = (): number => {
    const state = (this.state = (this.state + 0x9e3779b9) | 0);
    let bits = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  };

  nextBytes(sizeBytes: number): Buffer {
    const pattern = Buffer.allocUnsafe(Math.min(sizeBytes, MAX_DISTINCT_BYTES));
    for (let offset = 0; offset < pattern.length; offset++) pattern[offset] = this.nextInteger(256);
    return sizeBytes === pattern.length ? pattern : Buffer.alloc(sizeBytes, pattern);
  }

  /** Returns an integer in [0, `limit`). */
  nextInteger(limit: number): number {
    return Math.floor(this.nextFraction() * limit);
  }

  /** Returns true with `probability`. */
  nextBoolean(probability = 0.5): boolean {
    return this.nextFraction() < probability;
  }

  /** Returns undefined if `items` is empty. */
  pickItem<Item>(items: readonly Item[]): Item {
    return items[this.nextInteger(items.length)];
  }

  /** Returns an independent source, so that the draws of one component do not shift those of another. */
  fork(): SeededRandom {
    return new SeededRandom(this.nextInteger(2 ** 32));
  }
}
