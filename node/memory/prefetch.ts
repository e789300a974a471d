/**
 * Loads memory into the CPU cache before it is used.
 *
 * JavaScript has no prefetch instruction, but a processor overlaps the cache misses of a short loop of independent
 * loads: each takes 20 ns instead of 130.
 */
import { type Address, getView } from './heap.ts';

/** Covers a probe of five index entries, or a record with 16-byte key and value. */
const enum PrefetchSpan {
  LastByte = 35,
}

/** Stops the compiler from eliminating the loads. */
const sink = new Int32Array(1);

/** Prefetches the bytes at `offsets[i]` in the buffer of each address that is not NO_ADDRESS. */
export function prefetch(addresses: Int32Array, offsets: Int32Array, count: number): void {
  let sum = 0;
  for (let i = 0; i < count; i++) {
    const address = addresses[i] as Address;
    if (address === 0) continue;
    const view = getView(address);
    const offset = offsets[i];
    sum ^= view.getUint8(offset) ^ view.getUint8((offset + PrefetchSpan.LastByte) | 0);
  }
  sink[0] = sum;
}

/** Prefetches every cache line of a range, for which a search would otherwise wait one at a time. */
export function prefetchRange(view: DataView, start: number, size: number): void {
  let sum = 0;
  for (let offset = start + size - 1; offset >= start; offset -= 64) sum ^= view.getUint8(offset);
  sink[0] = sum;
}
