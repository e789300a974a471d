/** Runs the snapshots of a keyspace one at a time, because a record has only one `isSaved` bit. */
import assert from 'node:assert';
import { EventEmitter } from 'node:events';
import type { Keyspace } from './keyspace.ts';
import { Snapshot, type SnapshotSink } from './snapshot.ts';

export interface SnapshotOptions {
  /** A 1 for each slot to include; all if not given. */
  slots?: Uint8Array;
  signal?: AbortSignal;
}

interface SnapshotEvents {
  start: [];
  /** A slice has run or the sink has drained, so postponed writers may retry. */
  progress: [];
  end: [];
}

export class Snapshots extends EventEmitter<SnapshotEvents> {
  current: Snapshot | undefined = undefined;
  private readonly keyspace: Keyspace;
  private lastSnapshot: Promise<unknown> = Promise.resolve();

  constructor(keyspace: Keyspace) {
    super();
    this.keyspace = keyspace;
  }

  /**
   * Waits for earlier snapshots, then calls `begin` at the snapshot's point in time, where the caller can read the
   * log's head. Resolves once the sink has received every key; rejects if the sink fails or `options.signal` aborts.
   */
  take(begin: () => SnapshotSink, options: SnapshotOptions = {}): Promise<void> {
    const completion = this.lastSnapshot.then(() => this.run(begin, options));
    this.lastSnapshot = completion.catch(() => {});
    return completion;
  }

  private async run(begin: () => SnapshotSink, { slots, signal }: SnapshotOptions): Promise<void> {
    const { background } = this.keyspace;
    await background.waitForSlice();
    signal?.throwIfAborted();
    assert(!this.keyspace.unit.isOpen, 'a snapshot must start between execution units');
    const sink = begin();
    const snapshot = new Snapshot(this.keyspace, sink, slots);
    const job = snapshot.run();
    let wake = (): void => {};
    const onAbort = (): void => wake();
    signal?.addEventListener('abort', onAbort);
    this.current = snapshot;
    this.emit('start');
    try {
      while (!this.keyspace.background.runSlice(job)) {
        this.emit('progress');
        await new Promise<void>((resolve, reject) => {
          wake = resolve;
          sink.waitForDrain().then(resolve, reject);
        });
        await background.waitForSlice();
        signal?.throwIfAborted();
      }
    } catch (error) {
      snapshot.abort();
      this.emit('progress');
      do await background.waitForSlice();
      while (!this.keyspace.background.runSlice(job));
      throw error;
    } finally {
      signal?.removeEventListener('abort', onAbort);
      this.current = undefined;
      this.emit('end');
    }
  }
}
