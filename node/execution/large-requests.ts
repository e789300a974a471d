/** Limits for a request that is large enough to exhaust the allocator's addresses or the JavaScript heap by itself. */
import { HEAP_LIMIT_BYTES } from '../memory/budget.ts';
import { checkAddressCapacity } from '../memory/heap.ts';
import type { Args } from '../protocol/args.ts';
import { ReplyError } from '../protocol/errors.ts';
import { findKeyIndexes } from '../protocol/key-specs.ts';
import type { Command } from './command.ts';

/** A smaller request cannot reach either limit. */
export const LARGE_REQUEST_BYTES = 256 * 1024;
/** Worst-case stored bytes for each request byte, reached by short members of a sorted set. */
const MAX_STORAGE_EXPANSION = 4;
/** Commands of these categories, such as ZUNION and XREAD, keep about 250 bytes of heap for each key until they end. */
const COMBINING_CATEGORIES = new Set(['set', 'sortedset', 'stream', 'hyperloglog', 'bitmap']);
const MAX_COMBINED_KEYS = Math.floor(HEAP_LIMIT_BYTES / 1024);

export function checkLargeRequest(args: Args, command: Command): void {
  if (command.isDenyOom) checkAddressCapacity(args.rawSize * MAX_STORAGE_EXPANSION);
  if (args.count <= MAX_COMBINED_KEYS || !command.categories.some((name) => COMBINING_CATEGORIES.has(name))) return;
  const keyCount = findKeyIndexes(command.keys, args).length;
  if (keyCount > MAX_COMBINED_KEYS) {
    throw new ReplyError(`ERR '${command.name}' takes at most ${MAX_COMBINED_KEYS} keys, but was given ${keyCount}`);
  }
}
