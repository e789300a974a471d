/**
 * Requests of different clients that run together at the end of an event loop iteration, before its replies are sent.
 *
 * Short reads are batched, because a single lookup in a large database waits about a microsecond for memory. Prefetched
 * together, the lookups of clients that do not pipeline overlap their cache misses as those of a pipeline do. The
 * requests that a client sent after a command that blocked also run here, so that all its replies are one write.
 */

import type { Client } from '../../execution/client.ts';
import { prefetchKeys, shouldPrefetchKeys } from '../../keyspace/prefetch.ts';
import type { Clock } from '../../platform/platform.ts';

/** A longer read is probably a pipeline, which overlaps its own cache misses. */
const MAX_READ_BYTES = 256;
/** Prefetched memory must still be in the cache and the TLB when its request runs. */
const MAX_GROUP_SIZE = 32;
/** Clients with long pipelines may unblock each other indefinitely. */
const MAX_RESUMING_MS = 2;

interface BatchedConnection {
  readonly client: Client;
  collectKeysToPrefetch(): void;
  runBacklog(): void;
}

export class CrossClientBatch {
  private readonly connections: BatchedConnection[] = [];
  private readonly resumed: BatchedConnection[] = [];
  private isFirstRead = true;
  private lastConnection: BatchedConnection | undefined = undefined;
  private readonly clock: Clock;

  constructor(clock: Clock) {
    this.clock = clock;
  }

  /**
   * Records a read, and returns true if the same client made the previous one. Its replies then need not be deferred.
   */
  recordRead(connection: BatchedConnection): boolean {
    const isSameClient = this.isFirstRead && connection === this.lastConnection;
    this.lastConnection = connection;
    return isSameClient;
  }

  /**
   * Returns true if the read was added to the batch. The first read of an iteration is not, since it may be the only
   * one.
   */
  tryAdd(connection: BatchedConnection, sizeBytes: number): boolean {
    const { client } = connection;
    const isBatched =
      !this.isFirstRead &&
      sizeBytes <= MAX_READ_BYTES &&
      shouldPrefetchKeys(client.db.store) &&
      client.hasAuthenticated;
    if (isBatched) this.connections.push(connection);
    this.isFirstRead = false;
    return isBatched;
  }

  addResumed(connection: BatchedConnection): void {
    this.resumed.push(connection);
  }

  /** Called at the end of the iteration. */
  run(): void {
    this.runReads();
    if (this.resumed.length > 0) this.runResumed();
  }

  /** Connections that are not reached within MAX_RESUMING_MS continue when they are scheduled. */
  private runResumed(): void {
    const endMs = this.clock.readMonotonicMs() + MAX_RESUMING_MS;
    for (const connection of this.resumed) {
      connection.runBacklog();
      if (this.clock.readMonotonicMs() > endMs) break;
    }
    this.resumed.length = 0;
  }

  private runReads(): void {
    const { connections } = this;
    this.isFirstRead = true;
    for (let first = 0, end = 0; first < connections.length; first = end) {
      const { store } = connections[first].client.db;
      const limit = Math.min(first + MAX_GROUP_SIZE, connections.length);
      for (; end < limit && connections[end].client.db.store === store; end++) connections[end].collectKeysToPrefetch();
      prefetchKeys(store);
      for (let i = first; i < end; i++) connections[i].runBacklog();
    }
    connections.length = 0;
  }
}
