/** Lazy freeing: incrementally frees a large collection, or the keys of a flushed database. */
import assert from 'node:assert';
import { INDEX_ROOT_BYTES, releaseIndex } from '../memory/hash-index.ts';
import { type Address, free } from '../memory/heap.ts';
import { type Background, BackgroundTask, type Job } from './background.ts';
import { Entry } from './entry.ts';
import type { KeyStore } from './key-store.ts';

export class Reclaimer {
  /** The number of deleted keys that await freeing, and the number freed lazily so far. */
  pendingKeys = 0;
  freedKeys = 0;
  private readonly jobs: Job[] = [];
  private readonly task: BackgroundTask;
  private readonly background: Background;

  constructor(background: Background) {
    this.background = background;
    this.task = new BackgroundTask(background, () => this.freePending());
  }

  get isBusy(): boolean {
    return this.jobs.length > 0;
  }

  releaseRecord(entry: Entry): void {
    const { record, memoryMethods } = entry;
    // The caller's entry is reused after its command, so the job needs its own.
    const job = memoryMethods?.release(new Entry().open(record));
    if (job === undefined || job.next().done) free(record);
    else this.enqueue(this.finishRecord(job, record), 1);
  }

  releaseStore(store: KeyStore): void {
    const job = this.freeStore(store);
    this.pendingKeys += store.size;
    if (!this.background.runSlice(job)) this.enqueue(job, 0);
  }

  /** Frees a partly built store, after `completion` has finished building it. */
  releaseUnfinished(store: KeyStore, completion: Job): void {
    const job = this.finishStore(store, completion);
    if (!this.background.runSlice(job)) this.enqueue(job, 0);
  }

  /** Runs the pending jobs. The evictor also runs it, to avoid evicting keys while memory is about to be freed. */
  *freePending(): Job {
    while (this.jobs.length > 0) {
      const job = this.jobs.pop() as Job;
      if (!job.next().done) this.jobs.push(job);
      yield;
    }
  }

  private enqueue(job: Job, keyCount: number): void {
    this.pendingKeys += keyCount;
    this.jobs.push(job);
    this.task.start();
  }

  private *finishRecord(job: Job, record: Address): Job {
    yield* job;
    free(record);
    this.countFreed(1);
  }

  private *finishStore(store: KeyStore, completion: Job): Job {
    yield* completion;
    this.releaseStore(store);
  }

  private *freeStore(store: KeyStore): Job {
    const entry = new Entry();
    store.expiryHeap.clear();
    store.memberExpiryIndex.heap.clear();
    for (let slot = store.findNextUsedSlot(0); slot < store.slotCount; slot = store.findNextUsedSlot(slot + 1)) {
      const keyCount = store.getSlotSize(slot);
      yield* releaseIndex(store.roots, slot * INDEX_ROOT_BYTES, (record) => this.releaseRecord(entry.open(record)));
      this.countFreed(keyCount);
      yield;
    }
  }

  private countFreed(keyCount: number): void {
    this.pendingKeys -= keyCount;
    assert(this.pendingKeys >= 0, 'more keys were freed than were pending');
    this.freedKeys += keyCount;
  }
}
