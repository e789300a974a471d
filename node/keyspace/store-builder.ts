/**
 * Bulk-loads a KeyStore, faster than inserting keys one at a time.
 *
 * Unordered inserts miss the cache each time, and rebuild every index segment a dozen times as it grows. So records are
 * first partitioned by slot, or by the top bits of their hash. Then each index is allocated at its final size and
 * filled one partition at a time, while that part of it stays in cache.
 */
import { HASH_LIMIT, hashBytes } from '../memory/hash.ts';
import { INDEX_ROOT_BYTES, prepareIndex } from '../memory/hash-index.ts';
import { type Address, allocate, free, getAllocationSize, getOffset, getView } from '../memory/heap.ts';
import { computeSlot } from '../protocol/slot.ts';
import type { Job } from './background.ts';
import { Entry } from './entry.ts';
import { KeyStore } from './key-store.ts';

const enum Partition {
  CountWithoutSlots = 256,
  /** Selects the top 8 of a hash's 30 bits. */
  HashShift = 22,
  /** A hash and an address. */
  PairBytes = 8,
  SmallBlockBytes = 128,
  LargeBlockBytes = 8192,
  SmallBlockCount = 64,
}

export class StoreBuilder {
  /** Must not be used until `build` has finished. */
  readonly store: KeyStore;
  /** A key that was added twice. If there is one, the store may only be freed. */
  duplicate: string | undefined = undefined;
  /** The blocks of each partition. All but the last are full. */
  private readonly blocks: Address[][] = [];
  private readonly counts: Float64Array;
  /** The last block of each partition, and its unused bytes. */
  private readonly lastBlocks: Int32Array;
  private readonly freeBytes: Int32Array;
  private readonly entry = new Entry();

  constructor(hasSlots: boolean) {
    this.store = new KeyStore(hasSlots);
    const partitionCount = hasSlots ? this.store.slotCount : Partition.CountWithoutSlots;
    this.counts = new Float64Array(partitionCount);
    this.lastBlocks = new Int32Array(partitionCount);
    this.freeBytes = new Int32Array(partitionCount);
  }

  /** Takes ownership of a detached record. */
  add(entry: Entry): void {
    const { buf, keyStart, keySize } = entry;
    const hash = hashBytes(buf, keyStart, keySize);
    const partition = this.store.hasSlots ? computeSlot(buf, keyStart, keySize) : hash >> Partition.HashShift;
    if (this.freeBytes[partition] === 0) this.addBlock(partition);
    const block = this.lastBlocks[partition] as Address;
    const offset = getOffset(block) + (this.freeBytes[partition] -= Partition.PairBytes);
    getView(block).setInt32(offset, hash, true);
    getView(block).setInt32(offset + 4, entry.record, true);
    this.counts[partition]++;
    this.store.scheduleExpiry(entry);
  }

  /** Must run to completion, even if the store is to be discarded. */
  *build(): Job {
    const { store, counts } = this;
    const partitionsPerSlot = counts.length / store.slotCount;
    for (let slot = 0; slot < store.slotCount; slot++) {
      const firstPartition = slot * partitionsPerSlot;
      let count = 0;
      for (let partition = firstPartition; partition < firstPartition + partitionsPerSlot; partition++)
        count += counts[partition];
      if (count === 0) continue;
      const prepareJob = prepareIndex(store.roots, slot * INDEX_ROOT_BYTES, count);
      for (
        let partition = firstPartition, preparedHashLimit = 0;
        partition < firstPartition + partitionsPerSlot;
        partition++
      ) {
        for (; preparedHashLimit < ((partition - firstPartition + 1) * HASH_LIMIT) / partitionsPerSlot; yield)
          preparedHashLimit = prepareJob.next().value;
        for (const block of this.blocks[partition] ?? []) {
          const isLarge = getAllocationSize(block) === Partition.LargeBlockBytes;
          this.indexBlock(slot, block, block === this.lastBlocks[partition] ? this.freeBytes[partition] : 0);
          if (isLarge) yield;
        }
      }
    }
  }

  private addBlock(partition: number): void {
    const blocks = (this.blocks[partition] ??= []);
    const block = allocate(
      blocks.length < Partition.SmallBlockCount ? Partition.SmallBlockBytes : Partition.LargeBlockBytes,
    );
    blocks.push(block);
    this.lastBlocks[partition] = block;
    this.freeBytes[partition] = getAllocationSize(block);
  }

  private indexBlock(slot: number, block: Address, unusedBytes: number): void {
    const { store, entry } = this;
    const view = getView(block);
    const end = getOffset(block) + getAllocationSize(block);
    for (let offset = getOffset(block) + unusedBytes; offset < end; offset += Partition.PairBytes) {
      const hash = view.getInt32(offset, true);
      const record = view.getInt32(offset + 4, true) as Address;
      // Keys are compared only if their hashes are equal, because opening a record is a cache miss.
      if (store.hasHash(slot, hash) && store.hasSameKey(store.openAt(record, slot, hash, entry))) {
        this.duplicate ??= entry.getKeyText();
      }
      store.insertIntoIndex(slot, hash, record);
    }
    free(block);
  }
}
