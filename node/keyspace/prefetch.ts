/**
 * Prefetches keys that are about to be looked up into the CPU cache.
 *
 * A lookup in a large database has two cache misses, one in the index and one in the record. Running each step for a
 * few dozen keys together overlaps those misses. The result is only a hint, which `KeyStore.lookup` verifies.
 */
import { hashArg, isHashed } from '../memory/hash.ts';
import { BatchFinder, INDEX_ROOT_BYTES } from '../memory/hash-index.ts';
import type { Address } from '../memory/heap.ts';
import type { Args } from '../protocol/args.ts';
import type { KeyStore } from './key-store.ts';

const MAX_PREFETCH_KEYS = 128;
/** A smaller database stays in cache anyway. */
const MIN_KEYS_FOR_PREFETCH = 20_000;

const finder = new BatchFinder(MAX_PREFETCH_KEYS);

export function shouldPrefetchKeys(store: KeyStore): boolean {
  return store.size >= MIN_KEYS_FOR_PREFETCH;
}

/** Queues the keys from argument `first` to `last`, up to MAX_PREFETCH_KEYS. `prefetchKeys` must follow. */
export function addPrefetchKeys(store: KeyStore, args: Args, first: number, last: number, step: number): void {
  for (let index = first; index <= last && finder.count < MAX_PREFETCH_KEYS; index += step) {
    finder.add(store.hasSlots ? args.getSlot(index) * INDEX_ROOT_BYTES : 0, hashArg(args, index));
  }
}

export function prefetchKeys(store: KeyStore): void {
  const { hashes, found } = finder;
  for (let i = finder.run(store.roots) - 1; i >= 0; i--) store.setHint(hashes[i], found[i] as Address);
}

/**
 * Call it before each lookup in a loop over many keys that are `step` arguments apart. `prepareBatch` prefetches only
 * the first keys of a batch; a key whose hash is not cached yet was not among them.
 */
export function prefetchRemainingKeys(store: KeyStore, args: Args, index: number, step: number): void {
  if (isHashed(args, index) || index + step >= args.count || !shouldPrefetchKeys(store)) return;
  addPrefetchKeys(store, args, index, args.count - 1, step);
  prefetchKeys(store);
}
