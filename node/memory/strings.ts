/** Ways to retain a client's strings that avoid two costs in V8: sliced strings and unhashed long strings. */
import { hash } from 'node:crypto';

/** V8 hashes a longer string by its length alone, so all such Map keys of one length collide. */
const MAX_HASHED_LENGTH = 16_383;
/** No byte string contains it, so a digest cannot equal a key. */
const DIGEST_PREFIX = '\u0100';

/** Copies a byte string. The result of `slice` or of a regular expression retains its entire parent string. */
export function copyString(text: string): string {
  return Buffer.from(text, 'latin1').toString('latin1');
}

function getLookupKey(key: string): string {
  return key.length <= MAX_HASHED_LENGTH ? key : DIGEST_PREFIX + hash('sha256', key, 'base64');
}

/** A Map for byte strings of any length, in insertion order. It indexes a long key by its SHA-256. */
export class ByteStringMap<Value> {
  private readonly byLookupKey = new Map<string, Value>();
  private readonly longKeysByDigest = new Map<string, string>();

  constructor(entries: Iterable<readonly [string, Value]> = []) {
    for (const [key, value] of entries) this.set(key, value);
  }

  get size(): number {
    return this.byLookupKey.size;
  }

  has(key: string): boolean {
    return this.byLookupKey.has(getLookupKey(key));
  }

  get(key: string): Value | undefined {
    return this.byLookupKey.get(getLookupKey(key));
  }

  set(key: string, value: Value): void {
    const lookupKey = getLookupKey(key);
    if (key.length > MAX_HASHED_LENGTH) this.longKeysByDigest.set(lookupKey, key);
    this.byLookupKey.set(lookupKey, value);
  }

  delete(key: string): boolean {
    const lookupKey = getLookupKey(key);
    if (key.length > MAX_HASHED_LENGTH) this.longKeysByDigest.delete(lookupKey);
    return this.byLookupKey.delete(lookupKey);
  }

  clear(): void {
    this.byLookupKey.clear();
    this.longKeysByDigest.clear();
  }

  keys(): IteratorObject<string> {
    return this.byLookupKey.keys().map((lookupKey) => this.longKeysByDigest.get(lookupKey) ?? lookupKey);
  }

  values(): MapIterator<Value> {
    return this.byLookupKey.values();
  }
}
