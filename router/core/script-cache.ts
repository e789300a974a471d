/** Caches the scripts that were routed, so that one can be loaded on a node before its first EVALSHA there. */
import { createHash } from 'node:crypto';
import type { Args } from '../../node/protocol/args.ts';
import { copyArgument } from './codec.ts';

export const MAX_SCRIPTS = 10_000;
const MAX_TOTAL_BYTES = 64 * 1024 * 1024;

export class ScriptCache {
  /** The script sources by SHA-1, oldest first. */
  private readonly sources = new Map<string, Buffer>();
  private totalBytes = 0;

  get(sha: string): Buffer | undefined {
    return this.sources.get(sha);
  }

  /** Caches the script source in argument `index`. */
  add(args: Args, index: number): void {
    // A script that exceeds the limit by itself must not evict all the others.
    if (index >= args.count || args.getSize(index) > MAX_TOTAL_BYTES) return;
    const source = args.buf.bytes.subarray(args.getStart(index), args.getStart(index) + args.getSize(index));
    const sha = createHash('sha1').update(source).digest('hex');
    if (this.sources.has(sha)) return;
    this.sources.set(sha, copyArgument(args, index));
    this.totalBytes += source.length;
    for (const [oldestSha, { length }] of this.sources) {
      if (this.sources.size <= MAX_SCRIPTS && this.totalBytes <= MAX_TOTAL_BYTES) break;
      this.sources.delete(oldestSha);
      this.totalBytes -= length;
    }
  }

  clear(): void {
    this.sources.clear();
    this.totalBytes = 0;
  }
}

/** Returns the SHA-1 argument of an EVALSHA, in lower case. */
export function getScriptSha(args: Args): string {
  return args.count > 1 ? args.getExcerpt(1).toLowerCase() : '';
}
