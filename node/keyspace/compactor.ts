/**
 * Defragments the heap incrementally, so that freed memory can be returned to the OS.
 *
 * A cycle has two passes over all keys. The first moves allocations from sparse slabs into the holes of others, which
 * frees pages; the second moves sparse arenas into those pages. A third, cheap pass moves only index segments, while
 * keys are being added: the segments all outgrow their size class at about the same time, and the slabs that they
 * vacate would otherwise add 5 bytes to every key.
 *
 * Each node has its own slabs, but arenas are shared. So one compactor runs at a time in a process, and its second pass
 * visits the keys of all nodes.
 *
 * A full cache whose values change size creates holes as fast as it is written to, and touched pages stay resident. In
 * that case the first pass starts early, and writes that evict run the steps that the background task is behind by.
 */

import { dropEmptyArenas, getResidentBytes } from '../memory/arenas.ts';
import { collectGarbage } from '../memory/garbage.ts';
import { compactIndex, INDEX_ROOT_BYTES, MAX_SEGMENT_BYTES } from '../memory/hash-index.ts';
import {
  type Address,
  closeEmptySlabs,
  getAllocatedBytes,
  startCompactingArenas,
  startCompactingSlabs,
  startCompactingSlabsAndGaps,
  stopCompacting,
} from '../memory/heap.ts';
import { MAX_EXACT_BYTES } from '../memory/size-classes.ts';
import { BackgroundTask, type Job } from './background.ts';
import type { Database } from './database.ts';
import { Entry } from './entry.ts';
import type { Keyspace } from './keyspace.ts';

/** A cycle starts when waste has grown by this much, or by a tenth of the data if that is more. */
const MIN_WASTE_BYTES = 8 * 1024 * 1024;
/**
 * In a full cache, a slab pass starts when holes have grown by this fraction, and ends before as much again is evicted.
 */
const MAX_HOLE_FRACTION = 1 / 100;
const MIN_HOLE_BYTES = 2 * 1024 * 1024;
const MIN_NEW_KEYS = 20_000;
const RELEASE_INTERVAL_MS = 1000;
const RECORDS_PER_STEP = 256;

/** The compactors of the nodes in this process. */
const attachedCompactors = new Set<Compactor>();
let runningCompactor: Compactor | undefined;

export class Compactor {
  private readonly keyspace: Keyspace;
  private readonly task: BackgroundTask;
  private isCycleRequested = false;
  /** The waste that the last cycle could not remove. */
  private baselineWasteBytes = 0;
  private isSlabPassRequested = false;
  /** The minimum of the hole bytes since the last slab pass. */
  private baselineHoleBytes = 0;
  /** The step count that the current job should have reached, given the evictions since its start. */
  private targetStepCount = 0;
  private lastSlabPassStepCount = 0;
  private keyCountAtIndexPass = 0;
  private releasedAtMs = 0;

  constructor(keyspace: Keyspace) {
    this.keyspace = keyspace;
    this.task = new BackgroundTask(keyspace.background, () => this.createJob());
  }

  get isRunning(): boolean {
    return this.task.isRunning;
  }

  /** Lets the compactors of other nodes visit this keyspace, until `detach`. */
  attach(): void {
    attachedCompactors.add(this);
  }

  /** Abandons the running job. The node must not run again. */
  detach(): void {
    attachedCompactors.delete(this);
    if (runningCompactor !== this) return;
    stopCompacting();
    runningCompactor = undefined;
  }

  tick(): void {
    const { keyspace } = this;
    if (this.task.isRunning) return;
    if (Math.abs(keyspace.unit.nowMs - this.releasedAtMs) >= RELEASE_INTERVAL_MS) this.releaseEmptyMemory();
    const { keyCount } = keyspace;
    this.keyCountAtIndexPass = Math.min(this.keyCountAtIndexPass, keyCount);
    if (this.isCycleRequested || keyCount - this.keyCountAtIndexPass > Math.max(MIN_NEW_KEYS, keyCount / 64))
      this.task.start();
  }

  /** Requests a cycle, regardless of how much memory it can free. */
  requestCycle(): void {
    this.isCycleRequested = true;
  }

  /** Called between units, after evictions. The work is proportional to `evictedBytes`, and at most one slice. */
  compactAfterEviction(evictedBytes: number): void {
    const { task } = this;
    const allowedBytes = Math.max(MIN_HOLE_BYTES, this.keyspace.heap.usedBytes * MAX_HOLE_FRACTION);
    const grownBytes = this.keyspace.heap.holeBytes - this.baselineHoleBytes;
    if (task.isRunning) {
      const stepsPerByte =
        Math.max(this.lastSlabPassStepCount, this.keyspace.keyCount / RECORDS_PER_STEP) / allowedBytes;
      this.targetStepCount = Math.min(this.targetStepCount, task.stepCount) + evictedBytes * stepsPerByte;
      task.advanceTo(this.targetStepCount);
    } else if (grownBytes < 0) this.baselineHoleBytes += grownBytes;
    else if (grownBytes > allowedBytes) {
      this.isSlabPassRequested = true;
      this.task.start();
    }
  }

  /** The job does nothing while another node compacts. A later tick or eviction starts it again. */
  private *createJob(): Job {
    if (runningCompactor !== undefined) return;
    runningCompactor = this;
    if (this.isCycleRequested) yield* this.runCycle();
    else yield* this.isSlabPassRequested ? this.runSlabPass() : this.runIndexPass();
    runningCompactor = undefined;
  }

  private releaseEmptyMemory(): void {
    this.releasedAtMs = this.keyspace.unit.nowMs;
    if (this.keyspace.reclaimer.isBusy) return;
    closeEmptySlabs();
    // An idle node allocates too little to trigger the collection that frees its dropped arenas.
    if (dropEmptyArenas() > 0) collectGarbage();
    const wasteBytes = getResidentBytes() - getAllocatedBytes();
    this.baselineWasteBytes = Math.min(this.baselineWasteBytes, wasteBytes);
    if (wasteBytes - this.baselineWasteBytes > Math.max(MIN_WASTE_BYTES, getAllocatedBytes() / 10)) this.requestCycle();
  }

  private *runCycle(): Job {
    const usedAtStartBytes = getAllocatedBytes();
    yield* this.runSlabPass();
    yield* this.runArenaPass();
    this.isCycleRequested = false;
    this.baselineWasteBytes = Number.POSITIVE_INFINITY;
    this.releaseEmptyMemory();
    // Memory freed during this cycle is left for the next one, so it is excluded from the baseline.
    const deletedBytes = Math.max(0, usedAtStartBytes - getAllocatedBytes());
    this.baselineWasteBytes = Math.max(
      0,
      Math.min(this.baselineWasteBytes, getResidentBytes() - getAllocatedBytes()) - deletedBytes,
    );
  }

  private *runSlabPass(): Job {
    if (startCompactingSlabsAndGaps(this.keyspace.platform.random)) yield* this.compactDatabases();
    stopCompacting();
    this.isSlabPassRequested = false;
    this.baselineHoleBytes = this.keyspace.heap.holeBytes;
    this.lastSlabPassStepCount = this.task.stepCount;
  }

  private *runArenaPass(): Job {
    if (startCompactingArenas()) {
      yield* this.compactDatabases();
      for (const otherCompactor of attachedCompactors)
        if (otherCompactor !== this) yield* this.visitNode(otherCompactor);
    }
    stopCompacting();
  }

  /** Steps through the keys of another node. Ends early if that node is disposed, or one of its scripts yields. */
  private *visitNode(otherCompactor: Compactor): Job {
    const job = otherCompactor.compactDatabases();
    while (attachedCompactors.has(otherCompactor) && !otherCompactor.keyspace.executor.isDeferring) {
      otherCompactor.keyspace.heap.activate();
      const { done: isDone } = job.next();
      this.keyspace.heap.activate();
      if (isDone) return;
      yield;
    }
  }

  private *compactDatabases(): Job {
    for (const db of this.keyspace.databases) yield* this.compactKeys(db);
  }

  private *runIndexPass(): Job {
    this.keyCountAtIndexPass = this.keyspace.keyCount;
    if (startCompactingSlabs(MAX_EXACT_BYTES + 1, MAX_SEGMENT_BYTES)) {
      for (const db of this.keyspace.databases) yield* this.compactSegments(db);
    }
    stopCompacting();
  }

  /** Each step reads `db.store` again, because a flush replaces the store and frees the old one. */
  private *compactSegments(db: Database): Job {
    let stepCount = 0;
    for (
      let slot = db.store.findNextUsedSlot(0);
      slot < db.store.slotCount;
      slot = db.store.findNextUsedSlot(slot + 1)
    ) {
      let cursor = 0;
      do {
        cursor = compactIndex(db.store.roots, slot * INDEX_ROOT_BYTES, cursor);
        if (++stepCount % 64 === 0) yield;
      } while (cursor !== 0);
    }
  }

  private *compactKeys(db: Database): Job {
    yield* this.compactSegments(db);
    for (const getHeap of [() => db.store.expiryHeap, () => db.store.memberExpiryIndex.heap]) {
      for (let cursor = getHeap().compact(0); cursor !== 0; cursor = getHeap().compact(cursor)) yield;
    }
    const entry = new Entry();
    for (
      let slot = db.store.findNextUsedSlot(0);
      slot < db.store.slotCount;
      slot = db.store.findNextUsedSlot(slot + 1)
    ) {
      let cursor = 0;
      do {
        const recordsWithAllocations: [Address, number][] = [];
        cursor = db.store.scanSlot(slot, cursor, RECORDS_PER_STEP, (record, hash) => {
          if (this.isFrozen(record)) return;
          db.store.openAt(record, slot, hash, entry).relocate();
          if (entry.memoryMethods !== undefined) recordsWithAllocations.push([entry.record, hash]);
        });
        for (const [record, hash] of recordsWithAllocations) yield* this.compactValue(db, record, slot, hash);
        yield;
      } while (cursor !== 0);
    }
  }

  private isFrozen(record: Address): boolean {
    return this.keyspace.snapshots.current?.isFrozen(record) === true;
  }

  private *compactValue(db: Database, record: Address, slot: number, hash: number): Job {
    const entry = new Entry();
    let cursor = 0;
    while (db.store.hasRecord(record, slot, hash) && !this.isFrozen(record)) {
      cursor = db.store.openAt(record, slot, hash, entry).memoryMethods?.compact(entry, cursor) ?? 0;
      yield;
      if (cursor === 0) return;
    }
  }
}
