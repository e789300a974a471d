/** Schedules snapshots, AOF rewrites, loads and full syncs, and serializes those that use the same files. */

import { EventEmitter } from 'node:events';
import { join, resolve } from 'node:path';
import type { Clock } from '../platform/platform.ts';
import { Aof } from './aof/aof.ts';
import { listPartFiles } from './aof/manifest.ts';
import { clearDataset } from './clear-dataset.ts';
import { type PersistenceContext, TEMP_FILE_NAMES } from './context.ts';
import { DataReader } from './data-reader.ts';
import { DiskSpaceMonitor } from './disk-space-monitor.ts';
import { describeFileError } from './file-error.ts';
import { computeFingerprints } from './fingerprint.ts';
import { buildPositionFields, formatPositionId, getPosition, moveLogTo } from './position.ts';
import { Quarantines } from './quarantine.ts';
import { DetachedDatabases } from './rdb/destinations.ts';
import { saveRdb } from './rdb/save.ts';
import { COVERS_FIELD, Recovery } from './recovery.ts';
import { RepeatableJob } from './repeatable-job.ts';
import {
  APPENDDIRNAME,
  APPENDFILENAME,
  APPENDFSYNC,
  APPENDONLY,
  AUTO_AOF_REWRITE_MIN_SIZE,
  AUTO_AOF_REWRITE_PERCENTAGE,
  DBFILENAME,
  SAVE,
  STOP_WRITES_ON_BGSAVE_ERROR,
} from './settings.ts';
import type { IncomingSync, Position, StateFileVersion, Storage, StorageEvents } from './storage.ts';
import { TempFile } from './temp-file.ts';

const SAVE_RETRY_MS = 5000;
const REWRITE_RETRY_MS = 60_000;
const MAX_REPAIR_COUNT = 5;

export class Persistence implements Storage {
  readonly events = new EventEmitter<StorageEvents>().setMaxListeners(0);
  readonly aof: Aof;
  readonly saveJob: RepeatableJob;
  readonly rewriteJob: RepeatableJob;
  readonly quarantines: Quarantines;
  /** The latest repairs since the start, oldest first. */
  repairs: readonly string[] = [];
  hasOtherCopies = (): boolean => false;
  /** Set while data is being loaded. */
  loading: { readonly reader: DataReader; readonly startedAtMs: number } | undefined;
  lastLoad = { keys: 0, expiredKeys: 0 };
  savedAtMs: number;
  private savedChangeCount = 0;
  private readonly context: PersistenceContext;
  private readonly clock: Clock;
  private readonly diskSpace: DiskSpaceMonitor;
  private aofQueue: Promise<unknown> = Promise.resolve();
  private lastQuarantine: { readonly dataId: string; readonly directory: string } | undefined;
  private isClosed = false;

  constructor(context: PersistenceContext) {
    this.context = context;
    this.clock = context.platform.clock;
    this.savedAtMs = this.clock.readWallMs();
    const emitChange = (): void => void this.events.emit('change');
    const emitSynced = (): void => void this.events.emit('synced');
    this.diskSpace = new DiskSpaceMonitor(context.platform.disk, context.config.get(APPENDDIRNAME).value, emitSynced);
    this.aof = new Aof(context, this.diskSpace, emitSynced);
    this.saveJob = new RepeatableJob(this.clock, 'Saving the snapshot', context.logger, emitChange);
    this.rewriteJob = new RepeatableJob(this.clock, 'Rewriting the AOF', context.logger, emitChange);
    this.quarantines = new Quarantines(context.platform.disk, this.clock);
    context.keyspace.history.on('change', () => void this.aof.annotate());
  }

  get isLogging(): boolean {
    return this.aof.isComplete;
  }

  get syncedOffset(): number {
    return (this.isLogging ? this.aof.writer?.syncedOffset : undefined) ?? -1;
  }

  get safeOffset(): number {
    return (this.isLogging ? this.aof.writer?.offset : undefined) ?? this.context.keyspace.log.head;
  }

  get writtenBytes(): number {
    return this.aof.writer?.writtenBytes ?? 0;
  }

  get isDiskFull(): boolean {
    const { writer } = this.aof;
    return writer !== undefined && (writer.isOutOfSpace || this.diskSpace.isFull(this.unwrittenBytes));
  }

  /** True if writes are rejected because the last snapshot failed, most often for lack of space. */
  get isSaveFailing(): boolean {
    const { config } = this.context;
    return (
      this.saveJob.failureCount > 0 &&
      config.get(STOP_WRITES_ON_BGSAVE_ERROR).value &&
      config.get(SAVE).value.length > 0
    );
  }

  /** How many more bytes the log may grow by before the AOF reaches the disk's reserve. */
  get usableBytes(): number {
    return this.aof.writer === undefined
      ? Number.POSITIVE_INFINITY
      : this.diskSpace.getUsableBytes(this.unwrittenBytes);
  }

  /** True if some writes have run and the AOF has no space for them. */
  get hasStuckWrites(): boolean {
    return this.aof.writer?.isOutOfSpace === true && this.unwrittenBytes > 0;
  }

  private get unwrittenBytes(): number {
    const { head } = this.context.keyspace.log;
    return head - (this.aof.writer?.offset ?? head);
  }

  get unsavedChanges(): number {
    return this.context.keyspace.changeCount - this.savedChangeCount;
  }

  get stateFileVersion(): StateFileVersion | undefined {
    return this.aof.stateFileVersion;
  }

  recordStateFileVersion(version: StateFileVersion): void {
    void this.aof.recordStateFileVersion(version);
  }

  reportRepair(text: string): void {
    this.context.logger.warn(text);
    this.repairs = [...this.repairs, text].slice(-MAX_REPAIR_COUNT);
  }

  async quarantine(reason: string, needsOperator: boolean): Promise<void> {
    const { context } = this;
    const { config, keyspace } = context;
    const { disk } = context.platform;
    const addFiles = (directory: string): Promise<void> =>
      this.isLogging
        ? this.aof.linkInto(directory)
        : TempFile.use(disk, join(directory, TEMP_FILE_NAMES.snapshot), async (tempFile) => {
            await saveRdb(context, tempFile.write, { begin: () => buildPositionFields(keyspace) });
            await tempFile.renameTo(join(directory, config.get(DBFILENAME).value));
          });
    await this.rewriteJob.cancel();
    await this.withAofLock(async () => {
      if (this.isClosed) throw new Error('the node is shutting down');
      const dataId = `${formatPositionId(getPosition(keyspace))}:${keyspace.changeCount}:${needsOperator}`;
      if (this.lastQuarantine?.dataId === dataId && (await disk.stat(this.lastQuarantine.directory))) return;
      const directory = await this.quarantines.create(reason, needsOperator, addFiles);
      this.lastQuarantine = { dataId, directory };
      context.logger.warn(
        `Quarantined the data in ${resolve(context.platform.workingDirectory, directory)}: ${reason}`,
      );
    });
  }

  /** Returns true if the AOF has space for a write of `sizeBytes` that is about to run. */
  admitWrite(sizeBytes: number): boolean {
    return this.aof.writer === undefined || this.diskSpace.admitWrite(sizeBytes, this.unwrittenBytes);
  }

  isStalled(limitMs: number): boolean {
    return this.isDiskFull || (this.aof.writer?.pendingIoMs ?? 0) > limitMs;
  }

  async flush(): Promise<void> {
    await this.aof.writer?.flush();
  }

  /** Loads the data directory, at start. Rejects with a FileError if that cannot be done safely. */
  async open(): Promise<void> {
    const recovery = new Recovery(this.context, this);
    await this.runAsLoad(recovery.reader, () => recovery.run());
    await this.quarantines.refresh();
    if (this.aof.writer !== undefined) await this.diskSpace.refresh();
    this.savedChangeCount = this.context.keyspace.changeCount;
    this.events.emit('moved');
  }

  /** Called once a second. */
  onSecond(): void {
    const { writer } = this.aof;
    if (this.isClosed || this.loading !== undefined) return;
    if (this.context.config.get(APPENDFSYNC).value === 'everysec') writer?.syncInBackground();
    if (writer !== undefined) void this.diskSpace.refresh();
    // After a failure the list stays as it is, and the next tick retries.
    if (this.quarantines.unresolvedPaths.length > 0) this.quarantines.refresh().catch(() => {});
    if (this.saveJob.isRunning || this.rewriteJob.isRunning) return;
    if (this.shouldSave()) void this.save();
    else if (this.shouldRewrite()) void this.rewrite();
  }

  /** Replaces the RDB file, and resolves to true on success. */
  save(): Promise<boolean> {
    const { context, aof } = this;
    const { config, keyspace } = context;
    const { disk } = context.platform;
    return this.saveJob.run((signal) =>
      TempFile.use(disk, TEMP_FILE_NAMES.snapshot, async (tempFile) => {
        let changeCount = 0;
        const begin = () => {
          changeCount = keyspace.changeCount;
          return { ...buildPositionFields(keyspace), [COVERS_FIELD]: aof.coveredPositionId };
        };
        await saveRdb(context, tempFile.write, { begin, signal });
        // The AOF must record the new file's fingerprint before a crash can leave both on disk.
        aof.siblingFingerprints = await computeFingerprints(disk, [
          tempFile.path,
          config.get(DBFILENAME).value,
          config.get(APPENDFILENAME).value,
        ]);
        if (aof.writer?.isOutOfSpace) throw new Error('the disk is full');
        await aof.annotate();
        await this.installSnapshot(tempFile);
        this.savedChangeCount = changeCount;
      }),
    );
  }

  /** With the AOF off, this writes one and does not append to it. */
  rewrite(): Promise<boolean> {
    return this.rewriteJob.run((signal) =>
      this.withAofLock(async () => {
        const wasLogging = this.isLogging;
        await this.aof.rewrite(signal);
        if (!wasLogging && !this.context.config.get(APPENDONLY).value) await this.aof.stop();
      }),
    );
  }

  /** Turns the AOF on or off to match `appendonly`. */
  async applyAppendOnly(): Promise<void> {
    if (this.context.config.get(APPENDONLY).value) {
      if (!this.isLogging && !(await this.rewrite())) throw new Error('the AOF cannot be written; see the log');
      return;
    }
    this.aof.writer?.stopWaitingForSpace();
    await this.rewriteJob.cancel();
    await this.withAofLock(async () => (this.isLogging ? this.aof.stop() : undefined));
  }

  async receiveSync(): Promise<IncomingSync> {
    const { config } = this.context;
    const { disk } = this.context.platform;
    const { isLogging } = this;
    const path = isLogging ? this.aof.directory.getPath(TEMP_FILE_NAMES.sync) : TEMP_FILE_NAMES.sync;
    const tempFile = isLogging || config.get(SAVE).value.length > 0 ? await TempFile.create(disk, path) : undefined;
    return {
      write: async (chunk) => tempFile?.write(chunk),
      discard: async () => tempFile?.discard(),
      commit: (position, swapIn) =>
        this.commitSync(tempFile, isLogging, position, swapIn).finally(() => tempFile?.discard()),
    };
  }

  /** Replaces the data with that of the RDB file. The caller pauses writes. */
  async reloadRdb(): Promise<void> {
    const { context } = this;
    const detached = new DetachedDatabases(context.keyspace);
    const reader = new DataReader(context, context.platform.disk, 'scan', detached);
    try {
      await this.runAsLoad(reader, async () => {
        const { libraries } = await reader.readRdb(context.config.get(DBFILENAME).value);
        await context.executor.runBetweenUnits(() => {
          context.executor.runUnit(() => detached.swapIn());
          context.libraries.clear();
          for (const [name, library] of libraries) context.libraries.set(name, library);
        });
      });
    } finally {
      detached.discard();
    }
  }

  /** Replaces the data with that of the AOF. The caller pauses writes. */
  reloadAof(): Promise<void> {
    const { context } = this;
    const { directory } = this.aof;
    return this.withAofLock(async () => {
      await this.flush();
      const manifest = await directory.read();
      if (manifest === undefined) throw new Error('there is no AOF');
      const parts = listPartFiles(directory.path, manifest);
      await new DataReader(context, context.platform.disk, 'scan').readAof(parts);
      const reader = new DataReader(context, context.platform.disk, 'load');
      await this.runAsLoad(reader, async () => {
        await context.executor.runBetweenUnits(() => clearDataset(context));
        await reader
          .readAof(parts)
          .catch((error) => context.lifecycle.crash(describeFileError(error, context.platform.workingDirectory)));
      });
    });
  }

  /** Completes the files at shutdown. Resolves to false if data that should persist is in no file. */
  async close(shouldSaveSnapshot: boolean): Promise<boolean> {
    this.isClosed = true;
    this.aof.writer?.stopWaitingForSpace();
    await Promise.all([this.rewriteJob.cancel(), this.saveJob.cancel()]);
    const isSaved = !shouldSaveSnapshot || (await this.save());
    await this.withAofLock(() => this.aof.close(true));
    return isSaved || this.isLogging;
  }

  private async commitSync(
    tempFile: TempFile | undefined,
    wasLogging: boolean,
    position: Position,
    swapIn: () => void,
  ): Promise<void> {
    const { keyspace, config, executor } = this.context;
    const swap = (): void => {
      executor.runUnit(() => {
        swapIn();
        keyspace.log.restartAt(position.offset);
        moveLogTo(keyspace, position);
      });
      this.events.emit('moved');
    };
    if (config.get(APPENDONLY).value === wasLogging)
      await Promise.all([this.rewriteJob.cancel(), this.saveJob.cancel()]);
    await this.withAofLock(async () => {
      if (this.isLogging !== wasLogging || this.isClosed) throw new Error('the AOF was turned on or off meanwhile');
      if (tempFile !== undefined && wasLogging) return this.aof.replaceWithBase(tempFile, position, swap);
      if (tempFile !== undefined) await this.installSnapshot(tempFile);
      await executor.runBetweenUnits(swap);
    });
  }

  private async installSnapshot(tempFile: TempFile): Promise<void> {
    const { config } = this.context;
    const { disk } = this.context.platform;
    await tempFile.renameTo(config.get(DBFILENAME).value);
    await disk.syncDirectory('.');
    this.savedAtMs = this.clock.readWallMs();
  }

  private withAofLock(work: () => Promise<void>): Promise<void> {
    const completion = this.aofQueue.then(work);
    this.aofQueue = completion.catch(() => {});
    return completion;
  }

  private async runAsLoad(reader: DataReader, work: () => Promise<void>): Promise<void> {
    const { keyspace } = this.context;
    keyspace.isLoading = true;
    this.loading = { reader, startedAtMs: this.clock.readWallMs() };
    try {
      await work();
      reader.contents?.warnAboutSkipped(this.context.logger);
      this.lastLoad = { keys: reader.contents?.keys ?? 0, expiredKeys: reader.contents?.expiredKeys ?? 0 };
    } finally {
      keyspace.isLoading = false;
      this.loading = undefined;
    }
  }

  private shouldSave(): boolean {
    const rules = this.context.config.get(SAVE).value;
    if (this.saveJob.failureCount > 0)
      return rules.length > 0 && this.clock.readMonotonicMs() - this.saveJob.startedAtMs > SAVE_RETRY_MS;
    const ageSeconds = (this.clock.readWallMs() - this.savedAtMs) / 1000;
    return rules.some(({ seconds, changes }) => ageSeconds >= seconds && this.unsavedChanges >= changes);
  }

  private shouldRewrite(): boolean {
    const { config } = this.context;
    const { sizeBytes, baseSizeBytes } = this.aof;
    const percentage = config.get(AUTO_AOF_REWRITE_PERCENTAGE).value;
    if (!this.isLogging || percentage === 0 || sizeBytes <= config.get(AUTO_AOF_REWRITE_MIN_SIZE).value) return false;
    if (
      this.rewriteJob.failureCount > 0 &&
      this.clock.readMonotonicMs() - this.rewriteJob.startedAtMs < REWRITE_RETRY_MS
    )
      return false;
    return (sizeBytes - baseSizeBytes) * 100 >= baseSizeBytes * percentage;
  }
}
