/** Maps each key to the clients that may have cached it. As in Valkey, the database is not part of the key. */
import type { Job } from '../keyspace/background.ts';
import type { MemoryBudget } from '../memory/budget.ts';
import { ByteStringMap } from '../memory/strings.ts';

/** Applies regardless of `tracking-table-max-keys`: growing a larger Map would stall the node. */
const MAX_KEYS = 4_000_000;
/** Heap sizes: a Map entry with its string header, a Set of two readers, and each further entry of that Set. */
const KEY_OVERHEAD_BYTES = 72;
const SET_BYTES = 160;
const SET_ENTRY_BYTES = 32;
const KEYS_PER_STEP = 64;
/**
 * A Map leaves each deleted entry in its hash chain until the next rehash, so deleting and adding one hot key
 * repeatedly would take quadratic time. Removed keys are therefore tombstones, which `add` reuses, until this many
 * exist.
 */
const MAX_TOMBSTONES = 1024;
const MAX_TOMBSTONE_BYTES = 2 ** 20;

/** One client, from CLIENT TRACKING ON until OFF. It has the client's id only, so it keeps no closed client alive. */
export class Reader {
  readonly clientId: number;
  /** The number of keys in the table that list this reader. */
  keyCount = 0;
  isClosed = false;

  constructor(clientId: number) {
    this.clientId = clientId;
  }
}

/** Most keys have one reader, which needs no Set. */
type Readers = Reader | Set<Reader>;

function getEntryBytes(key: string, readers: Readers | undefined): number {
  if (readers === undefined) return 0;
  return key.length + KEY_OVERHEAD_BYTES + (readers instanceof Set ? SET_BYTES + readers.size * SET_ENTRY_BYTES : 0);
}

function listReaders(readers: Readers | undefined): Reader[] {
  if (readers === undefined) return [];
  return readers instanceof Set ? [...readers] : [readers];
}

export class TrackingTable {
  keyCount = 0;
  /** The number of (key, reader) pairs. */
  itemCount = 0;
  /** The number of pairs whose reader is closed. */
  private closedItemCount = 0;
  private sizeBytes = 0;
  /** Undefined is a tombstone. */
  private readonly readersByKey = new ByteStringMap<Readers | undefined>();
  private tombstoneKeys: string[] = [];
  private tombstoneBytes = 0;
  /** Kept between evictions, because a new iterator would skip over every deleted entry again. */
  private evictionIterator: Iterator<string> | undefined = undefined;
  private readonly budget: MemoryBudget;

  constructor(budget: MemoryBudget) {
    this.budget = budget;
  }

  /** A sweep visits every pair. Waiting until a quarter of them are garbage makes its amortized cost constant. */
  get needsSweep(): boolean {
    return this.closedItemCount * 4 > this.itemCount;
  }

  add(key: string, reader: Reader): void {
    const currentReaders = this.readersByKey.get(key);
    if (reader.isClosed || currentReaders === reader || (currentReaders instanceof Set && currentReaders.has(reader)))
      return;
    if (currentReaders instanceof Set) {
      currentReaders.add(reader);
      this.addBytes(SET_ENTRY_BYTES);
    } else
      this.replaceReaders(
        key,
        currentReaders,
        currentReaders === undefined ? reader : new Set([currentReaders, reader]),
      );
    reader.keyCount++;
    this.itemCount++;
  }

  /** Removes a key, and returns its open readers. */
  take(key: string): Reader[] {
    const currentReaders = this.readersByKey.get(key);
    if (currentReaders === undefined) return [];
    const readers = listReaders(currentReaders);
    this.replaceReaders(key, currentReaders, undefined);
    for (const reader of readers) this.countRemoval(reader);
    return readers.filter((reader) => !reader.isClosed);
  }

  /** The reader's pairs remain until `sweep` or `take` removes them. */
  closeReader(reader: Reader): void {
    reader.isClosed = true;
    this.closedItemCount += reader.keyCount;
  }

  /** Removes the pairs of closed readers, and the keys that have no other reader. */
  *sweep(): Job {
    let remainingKeys = this.readersByKey.size;
    for (const key of this.readersByKey.keys()) {
      const currentReaders = this.readersByKey.get(key);
      const { open = [], closed = [] } = Object.groupBy(listReaders(currentReaders), (reader) =>
        reader.isClosed ? 'closed' : 'open',
      );
      if (closed.length > 0) this.replaceReaders(key, currentReaders, open.length > 1 ? new Set(open) : open[0]);
      for (const reader of closed) this.countRemoval(reader);
      if (--remainingKeys === 0) return;
      if (currentReaders instanceof Set || remainingKeys % KEYS_PER_STEP === 0) yield;
    }
  }

  /** Returns the oldest key if the table is too large; the caller must `take` it. `maxKeys` is 0 for no limit. */
  findEvictionCandidate(maxKeys: number): string | undefined {
    const maxKeyCount = Math.min(maxKeys || MAX_KEYS, MAX_KEYS);
    if (this.keyCount <= maxKeyCount && this.sizeBytes <= this.budget.limitBytes) return undefined;
    for (;;) {
      this.evictionIterator ??= this.readersByKey.keys();
      const { done, value: key } = this.evictionIterator.next();
      // Reused tombstones may lie behind the iterator.
      if (done) this.evictionIterator = undefined;
      else if (this.readersByKey.get(key) !== undefined) return key;
    }
  }

  /** An idle iterator retains every backing table that its Map has outgrown since. */
  releaseIterator(): void {
    this.evictionIterator = undefined;
  }

  /** Removes all keys. The caller resets `keyCount` of the open readers. */
  clear(): void {
    this.readersByKey.clear();
    this.addBytes(-this.sizeBytes);
    this.tombstoneKeys = [];
    this.keyCount = this.itemCount = this.closedItemCount = this.tombstoneBytes = 0;
  }

  private replaceReaders(key: string, previous: Readers | undefined, next: Readers | undefined): void {
    this.readersByKey.set(key, next);
    this.addBytes(getEntryBytes(key, next) - getEntryBytes(key, previous));
    if (previous === undefined) this.keyCount++;
    if (next !== undefined) return;
    this.keyCount--;
    this.tombstoneBytes += key.length;
    if (this.tombstoneKeys.push(key) === MAX_TOMBSTONES || this.tombstoneBytes > MAX_TOMBSTONE_BYTES)
      this.deleteTombstones();
  }

  private deleteTombstones(): void {
    for (const key of this.tombstoneKeys.splice(0)) {
      if (this.readersByKey.get(key) === undefined) this.readersByKey.delete(key);
    }
    this.tombstoneBytes = 0;
  }

  private countRemoval(reader: Reader): void {
    reader.keyCount--;
    this.itemCount--;
    if (reader.isClosed) this.closedItemCount--;
  }

  private addBytes(deltaBytes: number): void {
    this.sizeBytes += deltaBytes;
    this.budget.addBytes(deltaBytes);
  }
}
