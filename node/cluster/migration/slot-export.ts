/**
 * The source side of an atomic migration: sends a snapshot of the slots, then their writes from the change log.
 *
 * Both are sent as batches of commands in CLUSTER SYNCSLOTS. The target defers its reply until the batch is committed,
 * as for any write, so a reply confirms that the batch is on the disks of the target and its replicas.
 */
import type { SnapshotSink } from '../../keyspace/snapshot.ts';
import type { LogReader } from '../../log/change-log.ts';
import { Buf } from '../../protocol/bytes.ts';
import { ReplyError } from '../../protocol/errors.ts';
import { findKeyIndexes } from '../../protocol/key-specs.ts';
import { SLOT_COUNT } from '../../protocol/slot.ts';
import type { NodeRecord, SlotMigration } from '../protocol/topology/records.ts';
import { listSlots } from '../protocol/topology/slot-ranges.ts';
import { BatchWriter } from './batches.ts';
import type { MigrationContext } from './context.ts';
import { parseRequests } from './requests.ts';
import type { Transfer } from './store.ts';
import { type Request, TargetConnection } from './target-connection.ts';

/**
 * Enough batches to keep the target, its disk and its replicas working in parallel. The target's other writes
 * may wait for a replica to apply this much.
 */
const WINDOW_BYTES = 512 * 1024;
/**
 * The snapshot pauses while more than this is unconfirmed. Writes, which save old values, pause only at the next limit.
 */
const SNAPSHOT_PAUSE_BYTES = 1024 * 1024;
const WRITE_PAUSE_BYTES = 16 * 1024 * 1024;
const MAX_CHANGE_BYTES = 256 * 1024 * 1024;
const IDLE_TIMEOUT_MS = 5000;
/** The target first deletes any keys that it has in the slots. */
const START_TIMEOUT_MS = 60_000;
/** The slots are paused once a catch-up round takes no longer than this, or after `MAX_ROUNDS`. */
const SHORT_ROUND_MS = 50;
const MAX_ROUNDS = 10;

export class SlotExport implements Transfer, LogReader {
  state: Transfer['state'] = 'copying';
  failure: string | undefined;
  unconfirmedBytes = 0;
  offset = 0;

  private readonly context: MigrationContext;
  private readonly onChange: () => void;
  private readonly connection: TargetConnection;
  private readonly slots = new Uint8Array(SLOT_COUNT);
  private readonly abortController = new AbortController();
  private readonly keyWriter: BatchWriter;
  private readonly changeWriter: BatchWriter;
  /** Writes that are buffered until the snapshot has been sent. */
  private deferredChanges: { batches: Buffer[]; sizeBytes: number } | undefined = { batches: [], sizeBytes: 0 };
  private readonly queue: Buffer[] = [];
  private inFlightBytes = 0;
  private confirmedBytes = 0;
  private readonly waiters: (() => void)[] = [];
  private logDbIndex = 0;
  private isReadQueued = false;
  private isFinishing = false;

  /** While `isDelayExpected` returns true, an idle timeout does not abort the transfer. */
  constructor(
    context: MigrationContext,
    migration: SlotMigration,
    target: NodeRecord,
    onChange: () => void,
    isDelayExpected: () => boolean,
  ) {
    this.keyWriter = new BatchWriter(context.keyspace.rdbSettings, (batch) => this.enqueue(batch));
    this.changeWriter = new BatchWriter(context.keyspace.rdbSettings, (batch) => this.addChanges(batch));
    this.context = context;
    this.onChange = onChange;
    this.connection = new TargetConnection(
      context.keyspace.platform.timers,
      context.connectToNode(target.address),
      isDelayExpected,
    );
    for (const slot of listSlots(migration.ranges)) this.slots[slot] = 1;
    this.run(migration.name).catch((error) => this.fail(error));
  }

  finish(): void {
    this.isFinishing = true;
    this.wakeWaiters();
  }

  abort(): void {
    this.context.keyspace.log.removeReader(this);
    this.abortController.abort();
    this.connection.close();
    this.wakeWaiters();
  }

  wake(): void {
    if (this.isReadQueued) return;
    this.isReadQueued = true;
    this.context.keyspace.platform.timers
      .yieldToEventLoop()
      .then(() => this.readLog())
      .catch((error) => this.fail(error));
  }

  private async run(name: string): Promise<void> {
    const { keyspace, libraries } = this.context;
    const credentials = this.context.getCredentials();
    this.connection.setIdleTimeout(START_TIMEOUT_MS);
    if (credentials.length > 0) await this.sendRequest(['AUTH', ...credentials]);
    await this.sendRequest(['CLUSTER', 'SYNCSLOTS', 'START', name]);
    this.connection.setIdleTimeout(0);

    await keyspace.snapshots.take(() => this.beginSnapshot(), {
      slots: this.slots,
      signal: this.abortController.signal,
    });
    this.keyWriter.flush();
    const batches = this.deferredChanges?.batches ?? [];
    this.deferredChanges = undefined;
    for (const batch of batches) this.enqueue(batch);
    for (
      let round = 0, durationMs = Number.POSITIVE_INFINITY;
      round < MAX_ROUNDS && durationMs > SHORT_ROUND_MS;
      round++
    ) {
      const startMs = this.context.keyspace.platform.clock.readMonotonicMs();
      await this.waitUntilConfirmed();
      durationMs = this.context.keyspace.platform.clock.readMonotonicMs() - startMs;
    }
    this.setState('caught-up');

    await this.waitUntil(() => this.isFinishing);
    this.readLog();
    keyspace.log.removeReader(this);
    this.offset = Number.POSITIVE_INFINITY;
    const libraryRequests = [...libraries.values()].map(({ code }) =>
      this.sendRequest(['CLUSTER', 'SYNCSLOTS', 'LIBRARY', code]),
    );
    await Promise.all([...libraryRequests, this.waitUntilConfirmed()]);
    this.setState('delivered');
  }

  private beginSnapshot(): SnapshotSink {
    const { log, unit } = this.context.keyspace;
    const { keyWriter } = this;
    const isFull = () => this.unconfirmedBytes > WRITE_PAUSE_BYTES;
    this.offset = log.head;
    log.addReader(this);
    unit.effects.resetSelectedDatabase();
    return {
      save: (dbIndex, entry) => keyWriter.writeKey(dbIndex, entry),
      saveLarge: (dbIndex, entry) => keyWriter.writeLargeKey(dbIndex, entry),
      waitForDrain: () => this.waitUntil(() => this.unconfirmedBytes <= SNAPSHOT_PAUSE_BYTES),
      get isFull() {
        return isFull();
      },
    };
  }

  /** Forwards the logged writes to the slots. MULTI is omitted, since the target's keys are hidden from clients. */
  private readLog(): void {
    const { commands, keyspace } = this.context;
    const { log } = keyspace;
    this.isReadQueued = false;
    if (this.abortController.signal.aborted) return;
    const chunks: Buffer[] = [];
    for (; this.offset < log.head; this.offset += chunks[chunks.length - 1].length) chunks.push(log.read(this.offset));
    const buf = new Buf(Buffer.concat(chunks));
    for (const args of parseRequests(buf, 0, buf.size)) {
      const command = commands.original.find(args);
      if (command?.name === 'select') this.logDbIndex = args.getInt(1);
      if (!command?.isWrite) continue;
      const [keyIndex] = findKeyIndexes(command.keys, args);
      if (keyIndex !== undefined && this.slots[args.getSlot(keyIndex)] === 1)
        this.changeWriter.writeCommand(this.logDbIndex, args);
    }
    this.changeWriter.flush();
  }

  private addChanges(batch: Buffer): void {
    const { deferredChanges } = this;
    if (deferredChanges) {
      deferredChanges.batches.push(batch);
      deferredChanges.sizeBytes += batch.length;
    } else this.enqueue(batch);
    if ((deferredChanges?.sizeBytes ?? this.unconfirmedBytes) > MAX_CHANGE_BYTES) {
      throw new Error('the slots are written faster than the target applies the writes');
    }
  }

  private enqueue(batch: Buffer): void {
    this.queue.push(batch);
    this.unconfirmedBytes += batch.length;
    this.sendQueuedBatches();
  }

  private sendQueuedBatches(): void {
    while (this.inFlightBytes < WINDOW_BYTES && this.queue.length > 0 && !this.abortController.signal.aborted) {
      const batch = this.queue.shift() as Buffer;
      if (this.inFlightBytes === 0) this.connection.setIdleTimeout(IDLE_TIMEOUT_MS);
      this.inFlightBytes += batch.length;
      this.sendRequest(['CLUSTER', 'SYNCSLOTS', 'APPLY', batch]).then(
        () => this.confirm(batch.length),
        (error) => this.fail(error),
      );
    }
  }

  private confirm(sizeBytes: number): void {
    this.inFlightBytes -= sizeBytes;
    this.unconfirmedBytes -= sizeBytes;
    this.confirmedBytes += sizeBytes;
    if (this.inFlightBytes === 0) this.connection.setIdleTimeout(0);
    this.sendQueuedBatches();
    this.wakeWaiters();
  }

  /** Resolves once every batch that is queued now has been confirmed. */
  private waitUntilConfirmed(): Promise<void> {
    const targetBytes = this.confirmedBytes + this.unconfirmedBytes;
    return this.waitUntil(() => this.confirmedBytes >= targetBytes);
  }

  private async waitUntil(condition: () => boolean): Promise<void> {
    const { signal } = this.abortController;
    while (!signal.aborted && !condition()) await new Promise<void>((resolve) => this.waiters.push(resolve));
    signal.throwIfAborted();
  }

  private wakeWaiters(): void {
    for (const wake of this.waiters.splice(0)) wake();
  }

  private async sendRequest(request: Request): Promise<void> {
    const reply = await this.connection.sendRequest(request);
    if (reply instanceof ReplyError) throw new Error(`the target replied ${reply.message}`);
  }

  private setState(state: Transfer['state']): void {
    this.state = state;
    this.onChange();
  }

  private fail({ message }: Error): void {
    if (this.abortController.signal.aborted) return;
    this.failure = `Sending to the target failed: ${message}`;
    this.abort();
    this.onChange();
  }
}
