/**
 * Prefetches members of large collections into the CPU cache, as prefetch.ts does for keys.
 *
 * It applies to encodings that declare `hasMemberIndex`, whose value starts with the root of a hash index.
 */
import { hashArg } from '../memory/hash.ts';
import { BatchFinder, getIndexSize } from '../memory/hash-index.ts';
import type { Args } from '../protocol/args.ts';
import { EMPTY_BUF } from '../protocol/bytes.ts';
import { Entry } from './entry.ts';
import type { KeyStore } from './key-store.ts';

const MAX_BATCH_MEMBERS = 128;
/** A smaller collection stays in the cache if it is accessed frequently. */
const MIN_PREFETCH_MEMBERS = 4096;

const finder = new BatchFinder(MAX_BATCH_MEMBERS);
const entry = new Entry();
/** The buffer that contains the index roots of the current batch. */
let rootBuf = EMPTY_BUF;

/** Looks up the key in argument 1, and returns true if it is large enough for prefetching to help. */
export function shouldPrefetchMembers(store: KeyStore, args: Args): boolean {
  if (!store.lookup(args, 1, entry) || !entry.hasMemberIndex) return false;
  return getIndexSize(entry.buf, entry.start) >= MIN_PREFETCH_MEMBERS;
}

/** Adds argument `index`, a member of the key in argument 1, to the batch. `prefetchMembers` must follow. */
export function addPrefetchMember(store: KeyStore, args: Args, index: number): void {
  if (!shouldPrefetchMembers(store, args)) return;
  if (entry.buf !== rootBuf || finder.count === MAX_BATCH_MEMBERS) {
    finder.run(rootBuf);
    rootBuf = entry.buf;
  }
  finder.add(entry.start, hashArg(args, index));
}

export function prefetchMembers(): void {
  finder.run(rootBuf);
  rootBuf = EMPTY_BUF;
}
