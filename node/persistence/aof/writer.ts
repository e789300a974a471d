/**
 * Writes the change log to the AOF's last part, by group commit.
 *
 * One disk write is in flight at a time. Everything logged meanwhile goes into the next, so a busy node pays one sync
 * for many commands, and the event loop never blocks on it.
 */
import assert from 'node:assert';
import type { ChangeLog, LogReader } from '../../log/change-log.ts';
import { type DiskFile, isOutOfSpace } from '../../platform/disk.ts';
import type { Platform } from '../../platform/platform.ts';
import type { PersistenceContext } from '../context.ts';
import type { DiskSpaceMonitor } from '../disk-space-monitor.ts';
import { encodeGroup, type Group, type PartEnd } from './groups.ts';

export interface OpenPart extends PartEnd {
  readonly file: DiskFile;
}

/** An action that runs when the log has been written up to exactly `offset`. */
interface QueuedAction {
  readonly offset: number;
  run(): Promise<void>;
}

/** A group ends with the execution unit that takes it to this size. */
const GROUP_BYTES = 4 * 1024 * 1024;
/** A larger group takes several writes. */
const BUFFER_BYTES = GROUP_BYTES + 256 * 1024;
const SMALL_GROUP_BYTES = 16 * 1024;
const MAX_FILL_MS = 1;
const RETRY_MS = 100;

export class AofWriter implements LogReader {
  /** The log has been written to the file up to this offset. */
  offset: number;
  syncedOffset: number;
  /** The total over all parts. */
  writtenBytes = 0;
  /** The monotonic time since which a write has been retried for lack of space; undefined otherwise. */
  outOfSpaceSinceMs: number | undefined = undefined;
  private readonly context: PersistenceContext;
  private readonly platform: Platform;
  private readonly log: ChangeLog;
  private readonly onProgress: () => void;
  private readonly actions: QueuedAction[] = [];
  private readonly diskSpace: DiskSpaceMonitor;
  private readonly buffer = Buffer.allocUnsafeSlow(BUFFER_BYTES);
  /** Log offsets at which unwritten groups end, in addition to the head and the queued actions. */
  private readonly groupEnds: number[] = [];
  private nextGroupEnd: number;
  private part: OpenPart;
  /** File offsets in the part: the end of the last complete group, and of the last synced one. */
  private groupEndPosition: number;
  private syncedPosition: number;
  private syncsEachWrite = true;
  private syncing: Promise<void> = Promise.resolve();
  private isRunning = false;
  private isClosing = false;
  /** True once the writer is closed, or has abandoned a write on a full disk. Nothing more is written. */
  private isStopped = false;
  /** When the pending write and the pending sync began; Infinity if there is none. */
  private writingSinceMs = Number.POSITIVE_INFINITY;
  private syncingSinceMs = Number.POSITIVE_INFINITY;

  /** Starts at the log's head. The part must be synced. */
  constructor(context: PersistenceContext, part: OpenPart, diskSpace: DiskSpaceMonitor, onProgress: () => void) {
    this.context = context;
    this.platform = context.platform;
    this.log = context.keyspace.log;
    this.part = part;
    this.onProgress = onProgress;
    this.offset = this.syncedOffset = this.log.head;
    this.diskSpace = diskSpace;
    this.nextGroupEnd = this.offset + GROUP_BYTES;
    this.groupEndPosition = this.syncedPosition = part.sizeBytes;
    this.log.addReader(this);
  }

  get isOutOfSpace(): boolean {
    return this.outOfSpaceSinceMs !== undefined;
  }

  /** How long the oldest pending disk operation has taken. */
  get pendingIoMs(): number {
    return Math.max(0, this.platform.clock.readMonotonicMs() - Math.min(this.writingSinceMs, this.syncingSinceMs));
  }

  wake(): void {
    if (this.log.head >= this.nextGroupEnd) this.endGroupAtHead();
    if (this.isRunning) return;
    this.isRunning = true;
    // Deferred, so that the writes of all connections that are readable in this iteration join the group.
    this.platform.timers.setImmediate(this.run);
  }

  /** Writes and syncs an annotation at the log's head. `syncsEachWrite` applies to all later writes. */
  annotate(annotation: Buffer, syncsEachWrite: boolean): Promise<void> {
    return this.runAtHead(async () => {
      await this.sync();
      await this.writeGroup(annotation.length, (offset) => annotation.subarray(offset), this.offset, true);
      this.syncsEachWrite = syncsEachWrite;
    });
  }

  /**
   * Continues from the log's head in the part that `addPart` creates and lists. If that fails, the writer stays in the
   * current part, unless `isRequired`: then it retries while the disk is full, and any other failure is fatal.
   */
  switchPart<Part extends OpenPart>(
    addPart: (previousChecksum: number) => Promise<Part>,
    isRequired = false,
  ): Promise<Part> {
    return this.runAtHead(async () => {
      // Only the last part may be torn.
      await this.sync();
      assert(!this.hasUnsyncedBytes, 'a part is synced before the next is created');
      const { file, checksum } = this.part;
      const tryAddPart = () => addPart(checksum);
      const part = this.isStopped ? undefined : await (isRequired ? this.retryWhileFull(0, tryAddPart) : tryAddPart());
      if (part === undefined) throw new Error('the disk is full');
      this.part = part;
      this.groupEndPosition = this.syncedPosition = part.sizeBytes;
      await file.close();
      return part;
    });
  }

  flush(): Promise<void> {
    return this.runAtHead(() => this.sync());
  }

  /** Starts a sync without delaying writes. */
  syncInBackground(): void {
    if (this.hasUnsyncedBytes && this.syncingSinceMs === Number.POSITIVE_INFINITY) void this.sync();
  }

  /** Stops retrying on a full disk. The writes that find no space were never acknowledged. */
  stopWaitingForSpace(): void {
    this.isClosing = true;
  }

  /** Writes the log up to its current head, and closes the file. */
  close(): Promise<void> {
    this.stopWaitingForSpace();
    return this.runAtHead(async () => {
      await this.sync();
      this.isStopped = true;
      this.log.removeReader(this);
      await this.part.file.close();
    });
  }

  private get hasUnsyncedBytes(): boolean {
    return this.syncedPosition < this.groupEndPosition;
  }

  private endGroupAtHead(): void {
    this.groupEnds.push(this.log.head);
    this.nextGroupEnd = this.log.head + GROUP_BYTES;
  }

  private runAtHead<Result>(work: () => Promise<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.actions.push({ offset: this.log.head, run: () => work().then(resolve, reject) });
      this.wake();
    });
  }

  private readonly run = async (): Promise<void> => {
    for (;;) {
      if (this.hasSmallGroup && this.actions.length === 0) await this.waitForGroupToFill();
      if (this.groupEnds[0] <= this.offset) this.groupEnds.shift();
      const end = Math.min(this.actions[0]?.offset ?? this.log.head, this.groupEnds[0] ?? this.log.head);
      if (this.offset < end && !this.isStopped) await this.writeLog(end);
      else if (this.actions.length > 0) await this.actions.shift()?.run();
      else break;
    }
    this.isRunning = false;
  };

  /**
   * A sync costs as much CPU time as twenty small requests. A small group therefore waits while each event loop
   * iteration adds to it: the clients that got replies after the last sync are about to send their next writes.
   */
  private async waitForGroupToFill(): Promise<void> {
    const endMs = this.platform.clock.readMonotonicMs() + MAX_FILL_MS;
    let seenOffset: number;
    do {
      seenOffset = this.log.head;
      await this.platform.timers.yieldToEventLoop();
    } while (this.log.head > seenOffset && this.hasSmallGroup && this.platform.clock.readMonotonicMs() < endMs);
  }

  private get hasSmallGroup(): boolean {
    const sizeBytes = this.log.head - this.offset;
    return this.syncsEachWrite && sizeBytes > 0 && sizeBytes < SMALL_GROUP_BYTES;
  }

  private async writeLog(end: number): Promise<void> {
    const { log, offset: start, syncsEachWrite } = this;
    if (end === log.head) this.nextGroupEnd = end + GROUP_BYTES;
    await this.writeGroup(end - start, (offset) => log.read(start + offset), end, syncsEachWrite);
    if (this.isStopped) return;
    this.offset = end;
    if (syncsEachWrite) this.syncedOffset = end;
    // Deferred, so that the next group is submitted first and is written while this group's replies are sent.
    queueMicrotask(() => queueMicrotask(this.onProgress));
  }

  private async writeGroup(
    payloadBytes: number,
    readPayload: Group['readPayload'],
    logOffset: number,
    isSynced: boolean,
  ): Promise<void> {
    const { part, diskSpace } = this;
    this.writingSinceMs = this.platform.clock.readMonotonicMs();
    if (!diskSpace.hasSpaceFor(payloadBytes)) await this.waitForSpace(payloadBytes);
    const unsyncedBytes = part.sizeBytes - this.syncedPosition;
    const group = { payloadBytes, readPayload, unsyncedBytes, logOffset, committedOffset: this.log.committedOffset };
    for (let unwrittenBytes of this.isStopped ? [] : encodeGroup(group, part, this.buffer, this.platform.clock)) {
      while (unwrittenBytes.length > 0 && !this.isStopped) {
        const write = () =>
          isSynced
            ? part.file.writeSynced(unwrittenBytes, part.sizeBytes)
            : part.file.write(unwrittenBytes, part.sizeBytes);
        const size = (await this.retryWhileFull(unwrittenBytes.length, write)) ?? 0;
        part.sizeBytes += size;
        this.writtenBytes += size;
        diskSpace.recordWrite(size);
        unwrittenBytes = unwrittenBytes.subarray(size);
      }
      this.writingSinceMs = this.platform.clock.readMonotonicMs();
    }
    this.writingSinceMs = Number.POSITIVE_INFINITY;
    if (this.isStopped) return;
    this.groupEndPosition = part.sizeBytes;
    if (isSynced) this.syncedPosition = part.sizeBytes;
  }

  private async waitForSpace(sizeBytes: number): Promise<void> {
    while (!this.isStopped) {
      await this.diskSpace.makeSpaceFor(sizeBytes);
      if (this.diskSpace.hasSpaceFor(sizeBytes)) break;
      await this.pauseOnFullDisk();
    }
    this.endPause();
  }

  /** Resolves to undefined if the writer is closed before there is space. */
  private async retryWhileFull<Result>(sizeBytes: number, write: () => Promise<Result>): Promise<Result | undefined> {
    for (let failureCount = 0; !this.isStopped; failureCount++) {
      try {
        const result = await write();
        this.endPause();
        return result;
      } catch (error) {
        if (!isOutOfSpace(error))
          return this.context.lifecycle.crash(`the AOF cannot be written: ${(error as Error).message}`);
        await this.diskSpace.releaseAfterFailure(sizeBytes);
        if (failureCount > 0) await this.pauseOnFullDisk();
      }
    }
    return undefined;
  }

  private async pauseOnFullDisk(): Promise<void> {
    this.outOfSpaceSinceMs ??= this.platform.clock.readMonotonicMs();
    this.isStopped = this.isClosing;
    this.onProgress();
    await this.platform.timers.sleep(RETRY_MS);
  }

  private endPause(): void {
    if (!this.isOutOfSpace) return;
    this.outOfSpaceSinceMs = undefined;
    this.onProgress();
  }

  private sync(): Promise<void> {
    this.syncing = this.syncing.then(async () => {
      if (!this.hasUnsyncedBytes) return;
      const { offset, groupEndPosition } = this;
      this.syncingSinceMs = this.platform.clock.readMonotonicMs();
      await this.part.file
        .sync()
        .catch((error) => this.context.lifecycle.crash(`the AOF cannot be synced: ${error.message}`));
      this.syncingSinceMs = Number.POSITIVE_INFINITY;
      this.syncedOffset = offset;
      this.syncedPosition = groupEndPosition;
      this.onProgress();
    });
    return this.syncing;
  }
}
