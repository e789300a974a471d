/**
 * The hash of keys and members: HalfSipHash-1-3 under a secret of this process.
 *
 * It is a keyed function made for hash tables, so a client cannot choose keys
 * that collide, and it needs only the 32-bit arithmetic that V8 does natively.
 */
import type { Random } from '../platform/random.ts';
import { systemRandom } from '../platform/system/platform.ts';
import { type Args, Range } from '../protocol/args.ts';
import type { Buf } from '../protocol/bytes.ts';
import { reportProcessedBytes } from '../protocol/progress.ts';

/** The exclusive upper bound of hashes. */
export const HASH_LIMIT = 2 ** 30;

const SECRET = new Int32Array(2);
/** Identifies the order of hashes under the current secret, without revealing the secret. */
export let hashOrderId = 0;

/** Replaces the secret, so that a simulation is repeatable. No index may exist during the call. */
export function seedHash(random: Pick<Random, 'nextBytes'>): void {
  const seed = random.nextBytes(14);
  SECRET.set([seed.readInt32LE(0), seed.readInt32LE(4)]);
  hashOrderId = seed.readUIntLE(8, 6);
}

seedHash(systemRandom);

export function hashBytes(buf: Buf, start: number, size: number): number {
  reportProcessedBytes(size);
  const view = buf.view;
  let v0 = SECRET[0];
  let v1 = SECRET[1];
  let v2 = v0 ^ 0x6c796765;
  let v3 = v1 ^ 0x74656462;
  let finalizationBits = 0xff00;
  const tailOffset = (start + (size & ~3)) | 0;
  let tail = size << 24;
  for (let i = 0; i < (size & 3); i++) tail |= view.getUint8(tailOffset + i) << (i << 3);

  // One round for each word and for the tail, then three finalization rounds.
  for (let offset = start, end = (tailOffset + 16) | 0; offset < end; offset = (offset + 4) | 0) {
    let word = 0;
    if (offset < tailOffset) word = view.getInt32(offset, true);
    else {
      word = tail;
      v2 ^= finalizationBits & 0xff;
      tail = 0;
      finalizationBits >>= 8;
    }
    v3 ^= word;
    v0 = (v0 + v1) | 0;
    v1 = ((v1 << 5) | (v1 >>> 27)) ^ v0;
    v0 = (v0 << 16) | (v0 >>> 16);
    v2 = (v2 + v3) | 0;
    v3 = ((v3 << 8) | (v3 >>> 24)) ^ v2;
    v0 = (v0 + v3) | 0;
    v3 = ((v3 << 7) | (v3 >>> 25)) ^ v0;
    v2 = (v2 + v1) | 0;
    v1 = ((v1 << 13) | (v1 >>> 19)) ^ v2;
    v2 = (v2 << 16) | (v2 >>> 16);
    v0 ^= word;
  }
  return (v1 ^ v3) >>> 2;
}

export function isHashed(args: Args, index: number): boolean {
  return args.ranges[args.base + index * Range.Words + Range.Hash] !== Range.Unknown;
}

/** Returns the hash of argument `index`, and caches it in `args`. */
export function hashArg(args: Args, index: number): number {
  const { ranges } = args;
  const offset = args.base + index * Range.Words;
  if (ranges[offset + Range.Hash] === Range.Unknown) {
    ranges[offset + Range.Hash] = hashBytes(args.buf, ranges[offset], ranges[offset + Range.Size]);
  }
  return ranges[offset + Range.Hash];
}
