/** The AOF's life cycle: resuming a loaded one, starting, rewriting and stopping. */
import assert from 'node:assert';
import { writeFully } from '../../platform/disk.ts';
import { type PersistenceContext, TEMP_FILE_NAMES } from '../context.ts';
import type { DiskSpaceMonitor } from '../disk-space-monitor.ts';
import { buildPositionFields, formatPositionId, getPosition } from '../position.ts';
import { saveRdb } from '../rdb/save.ts';
import { APPENDFSYNC } from '../settings.ts';
import type { Position, StateFileVersion } from '../storage.ts';
import { TempFile } from '../temp-file.ts';
import { encodeAnnotation } from './annotation.ts';
import { AofDirectory } from './directory.ts';
import { encodeGroup } from './groups.ts';
import { type AofPart, listPartFiles } from './manifest.ts';
import type { ReplayedPart } from './replay.ts';
import { AofWriter, type OpenPart } from './writer.ts';

/** Large enough for a group that contains one annotation. */
const SMALL_BUFFER_BYTES = 4096;

/** Callers run at most one of the methods that change files at a time. */
export class Aof {
  readonly directory: AofDirectory;
  writer: AofWriter | undefined;
  /** True if the files contain all data and the writer keeps them current. False while the first base is written. */
  isComplete = false;
  /** The total size after the last rewrite or start. */
  baseSizeBytes = 0;
  /** See `Annotation.siblingFingerprints`. */
  siblingFingerprints: readonly string[] = [];
  stateFileVersion: StateFileVersion | undefined;
  private isWritingVersion = false;
  /** The position id at the end of an AOF that is no longer written, if the node has all of its data. */
  private endPositionId = '';
  private writtenBytesAtBase = 0;
  private readonly context: PersistenceContext;
  private readonly diskSpace: DiskSpaceMonitor;
  private readonly onChange: () => void;

  /** `onChange` is called when the writer makes progress, and when `isComplete` changes. */
  constructor(context: PersistenceContext, diskSpace: DiskSpaceMonitor, onChange: () => void) {
    this.context = context;
    this.diskSpace = diskSpace;
    this.onChange = onChange;
    this.directory = new AofDirectory(context);
  }

  get sizeBytes(): number {
    return this.baseSizeBytes + (this.writer === undefined ? 0 : this.writer.writtenBytes - this.writtenBytesAtBase);
  }

  /** The position id up to which a snapshot taken now contains the AOF's data. */
  get coveredPositionId(): string {
    return this.isComplete ? formatPositionId(getPosition(this.context.keyspace)) : this.endPositionId;
  }

  /** Records that the node started without the AOF, but with all of its data up to `endPositionId`. */
  recordCoveredPosition(endPositionId: string): void {
    this.endPositionId = endPositionId;
  }

  /** Appends an annotation with the current replication ids, fsync policy and sibling fingerprints. */
  async annotate(): Promise<void> {
    const isAlways = this.context.config.get(APPENDFSYNC).value === 'always';
    await this.writer?.annotate(this.buildAnnotation(getPosition(this.context.keyspace), isAlways), isAlways);
  }

  /** At most one annotation is pending; versions that arrive meanwhile share the next one. */
  async recordStateFileVersion(version: StateFileVersion): Promise<void> {
    this.stateFileVersion = version;
    if (this.isWritingVersion) return;
    this.isWritingVersion = true;
    for (let writtenVersion: StateFileVersion | undefined; writtenVersion !== this.stateFileVersion;) {
      writtenVersion = this.stateFileVersion;
      await this.annotate();
    }
    this.isWritingVersion = false;
  }

  /** Switches to a new part, and hard-links all earlier parts into `dataDirectory`. */
  async linkInto(dataDirectory: string): Promise<void> {
    const { directory, writer } = this;
    assert(writer !== undefined, 'the AOF is off');
    if (writer.isOutOfSpace) throw new Error('the disk is full');
    await this.switchPart(writer);
    const { base, increments = [] } = directory.manifest ?? {};
    await directory.linkParts({ base, increments: increments.slice(0, -1) }, dataDirectory);
  }

  /** Resumes writing the AOF that has just been loaded. `lastPart` is undefined if it has only a base. */
  async resume(lastPart: ReplayedPart | undefined): Promise<void> {
    const { directory } = this;
    await directory.removeUnlisted();
    const part = lastPart === undefined ? await directory.appendIncrement(0) : await this.reopen(lastPart);
    const writer = this.startWriter(part);
    await this.measureSize();
    // Not awaited, so that a node on a full disk still starts and serves reads. Later writes queue behind it.
    const isFramed =
      lastPart === undefined || (lastPart.sizeBytes > 0 && lastPart.verifiedBytes === lastPart.sizeBytes);
    if (isFramed) void this.annotate();
    // Groups never follow unframed commands in one part. This rejects only if the writer is closed meanwhile.
    else this.switchPart(writer, true).catch(() => {});
    this.setComplete(true);
  }

  /** Writes a new base from a snapshot, and a new part for later writes. Starts the AOF if it is off. */
  async rewrite(signal?: AbortSignal): Promise<void> {
    const { directory, context, writer } = this;
    await directory.prepare();
    const firstPart = writer === undefined ? await directory.createIncrement() : undefined;
    let increment: Promise<AofPart> | undefined;
    const begin = () => {
      if (writer !== undefined) increment = this.switchPart(writer);
      else if (firstPart !== undefined) {
        increment = Promise.resolve(firstPart);
        this.startWriter(firstPart);
        void this.annotate();
      }
      increment?.catch(() => {});
      return { 'aof-base': 1, ...buildPositionFields(context.keyspace) };
    };
    try {
      await TempFile.use(context.platform.disk, directory.getPath(TEMP_FILE_NAMES.base), async (tempFile) => {
        await saveRdb(context, tempFile.write, { begin, signal });
        assert(increment !== undefined, 'the snapshot has not begun');
        const part = await increment;
        await this.writer?.flush();
        await directory.replace(tempFile, part);
      });
      await this.measureSize();
      this.setComplete(true);
    } catch (error) {
      await Promise.allSettled([increment ?? firstPart?.file.close()]);
      if (!this.isComplete) await this.stopWriter();
      throw error;
    } finally {
      await directory.removeUnlisted();
    }
  }

  /** Replaces the AOF with a primary's RDB file. `swap` then moves the data, replication ids and log to `position`. */
  async replaceWithBase(base: TempFile, position: Position, swap: () => void): Promise<void> {
    const { directory } = this;
    await this.writer?.flush();
    const part = await directory.createIncrement();
    try {
      await this.writeFirstAnnotation(part, position);
      await directory.replace(base, part);
    } catch (error) {
      await part.file.close();
      await directory.removeUnlisted();
      throw error;
    }
    await this.writer?.close();
    await this.context.executor.runBetweenUnits(() => {
      this.writer = undefined;
      swap();
      this.startWriter(part);
      void this.annotate();
      this.onChange();
    });
    await this.measureSize();
    await directory.removeUnlisted();
  }

  /** Turns the AOF off, and records that it may miss later writes. */
  async stop(): Promise<void> {
    const { keyspace } = this.context;
    const endPositionId = this.coveredPositionId;
    await this.close(false);
    this.writer = undefined;
    this.endPositionId = endPositionId;
    this.setComplete(false);
    // The log no longer counts every write, so no replica may resume from an earlier offset.
    if (!keyspace.log.isActive && keyspace.history.current.isOwn) keyspace.history.reset();
  }

  /** The writer's offsets stop advancing, so no later write counts as durable. */
  async close(isLossless: boolean): Promise<void> {
    const { writer } = this;
    const annotation = this.buildAnnotation(getPosition(this.context.keyspace), isLossless);
    await Promise.all([writer?.annotate(annotation, true), writer?.close()]);
  }

  private async reopen({ path, sizeBytes, checksum }: ReplayedPart): Promise<OpenPart> {
    const file = await this.context.platform.disk.open(path, 'update');
    // What a killed process left in the page cache has been loaded, and may now be acknowledged.
    await file.sync();
    return { file, sizeBytes, checksum };
  }

  private switchPart(writer: AofWriter, isRequired = false): Promise<AofPart> {
    const nextPart = writer.switchPart((checksum) => this.directory.appendIncrement(checksum), isRequired);
    void this.annotate();
    return nextPart;
  }

  private async writeFirstAnnotation(part: OpenPart, position: Position): Promise<void> {
    const annotation = this.buildAnnotation(position, true);
    const group = {
      payloadBytes: annotation.length,
      readPayload: (offset: number) => annotation.subarray(offset),
      unsyncedBytes: 0,
      logOffset: position.offset,
      committedOffset: 0,
    };
    for (const chunk of encodeGroup(group, part, Buffer.allocUnsafe(SMALL_BUFFER_BYTES), this.context.platform.clock)) {
      await writeFully(part.file, chunk, part.sizeBytes);
      part.sizeBytes += chunk.length;
    }
    await part.file.sync();
  }

  private buildAnnotation(position: Position, isLossless: boolean): Buffer {
    return encodeAnnotation({
      ...position,
      isLossless,
      siblingFingerprints: this.siblingFingerprints,
      stateFileVersion: this.stateFileVersion,
    });
  }

  private startWriter(part: OpenPart): AofWriter {
    assert(this.writer === undefined, 'the AOF has one writer');
    this.writer = new AofWriter(this.context, part, this.diskSpace, this.onChange);
    this.writtenBytesAtBase = 0;
    return this.writer;
  }

  private async stopWriter(): Promise<void> {
    const { writer } = this;
    this.writer = undefined;
    await writer?.close();
  }

  private setComplete(isComplete: boolean): void {
    this.isComplete = isComplete;
    this.onChange();
  }

  private async measureSize(): Promise<void> {
    const { path, manifest } = this.directory;
    const parts = manifest === undefined ? [] : listPartFiles(path, manifest);
    const stats = await Promise.all(parts.map(({ path }) => this.context.platform.disk.stat(path)));
    this.baseSizeBytes = stats.reduce((sum, file) => sum + (file?.sizeBytes ?? 0), 0);
    this.writtenBytesAtBase = this.writer?.writtenBytes ?? 0;
  }
}
