/** Replays the commands of an AOF's parts, in order: first a part's verified groups, then any unframed commands. */

import type { DiskFile } from '../../platform/disk.ts';
import { Applier, type ApplierContext, CommandError, StreamError } from '../applier.ts';
import { computeChecksum, findEndOfData, readChunks } from '../file-chunks.ts';
import { CorruptFileError, LoadError } from '../file-error.ts';
import { moveLogTo } from '../position.ts';
import { type Annotation, parseAnnotation } from './annotation.ts';
import { describeUnsupportedVersion, FORMAT_VERSION, LINE_PREFIX, parseCheckedLine } from './checked-line.ts';
import { GroupReader } from './group-reader.ts';
import { type PartEnd, type PartHeader, readPartHeader } from './groups.ts';
import type { PartFile } from './manifest.ts';
import { classifyTail, hasCorruptLength } from './tail-check.ts';

/** `restore` loads the data, the log and the replication ids. `load` loads only the data. `scan` changes nothing. */
export type ReadMode = 'restore' | 'load' | 'scan';

/** `sizeBytes` excludes a torn tail. */
export interface ReplayedPart extends PartEnd {
  readonly path: string;
  /** The size of the prefix that checksums cover. */
  readonly verifiedBytes: number;
}

/** Few commands are served during a load, so its time slices are long. */
export const SLICE_MS = 20;
const GROUP_LINE = /^#[GE] \d+ \d+ \d+/;

export class AofReplay {
  /** The last Slotkeep annotation, with its offset advanced to the end of the replayed commands. */
  annotation: Annotation | undefined;
  lastPart: ReplayedPart | undefined;
  /** From the last trailer. */
  committedOffset = 0;
  writtenAtMs: number | undefined;
  /** True if there was a command other than the SELECT of an annotation. */
  hasCommands = false;
  /** True if another server appended commands after the last group, so the log offset is no longer valid. */
  hasForeignCommands = false;
  private readonly context: ApplierContext;
  private readonly mode: ReadMode;
  private annotationCount = 0;
  /** The current applier's `loggedBytes` at the last annotation. */
  private annotatedBytes = 0;

  constructor(context: ApplierContext, mode: ReadMode) {
    this.context = context;
    this.mode = mode;
  }

  /** `start` is the size of the RDB file at the start of the part, if it has one. `onProgress` gets file offsets. */
  async replayPart(
    part: PartFile,
    file: DiskFile,
    start: number,
    sizeBytes: number,
    onProgress: (position: number) => void,
  ): Promise<ReplayedPart> {
    const { path } = part;
    const header = await this.verifyHeader(part, file);
    const applier = this.createApplier(header !== undefined);
    let end: PartEnd = { sizeBytes: 0, checksum: 0 };
    let unframedStart: number | undefined = start;

    if (header !== undefined) {
      const groups = new GroupReader(file, sizeBytes, header);
      try {
        await this.applyChunks(applier, groups.readPayloads(), () => onProgress(groups.position));
      } catch (error) {
        if (!(error instanceof StreamError)) throw error;
        throw new LoadError(path, `at offset ${groups.getFilePosition(error.offset)}: ${error.message}`);
      }
      end = { sizeBytes: groups.position, checksum: groups.checksum };
      this.committedOffset = groups.committedOffset ?? this.committedOffset;
      this.writtenAtMs = groups.writtenAtMs ?? this.writtenAtMs;
      if (groups.writtenAtMs !== undefined) this.hasForeignCommands = false;
      const syncsEachGroup = this.annotation?.isLossless ?? false;
      const tail = await classifyTail(file, end.sizeBytes, sizeBytes, syncsEachGroup);
      if (tail.kind === 'corrupt') {
        throw new CorruptFileError(path, `at offset ${end.sizeBytes}: ${tail.cause}`, end.sizeBytes);
      }
      unframedStart = tail.kind === 'unframed' ? tail.position : undefined;
    }

    const verifiedBytes = end.sizeBytes;
    if (unframedStart !== undefined) {
      const { commandCount } = applier;
      const unitEnd = await this.replayUnframed(applier, path, file, unframedStart, sizeBytes, onProgress);
      // A base is not in the chain of checksums.
      const checksum = part.isBase ? 0 : await computeChecksum(file, verifiedBytes, unitEnd, end.checksum);
      end = { sizeBytes: unitEnd, checksum };
      this.hasForeignCommands ||= this.writtenAtMs !== undefined && applier.commandCount > commandCount;
    }

    this.hasCommands ||= applier.commandCount > this.annotationCount;
    const loggedBytes = applier.loggedBytes - this.annotatedBytes;
    this.annotation &&= { ...this.annotation, offset: this.annotation.offset + loggedBytes };
    const replayedPart = { path, verifiedBytes, ...end };
    if (!part.isBase) this.lastPart = replayedPart;
    return replayedPart;
  }

  /** Checks that the file is the one that the manifest lists, and that it continues the previous part. */
  private async verifyHeader({ path, id }: PartFile, file: DiskFile): Promise<PartHeader | undefined> {
    const { lastPart } = this;
    const header = await readPartHeader(file);
    if (header !== undefined && header.version !== FORMAT_VERSION) {
      throw new LoadError(path, describeUnsupportedVersion(header.version));
    }
    if (id !== undefined && header?.id !== id) {
      const cause = header === undefined ? 'is corrupt' : `has the id ${header.id}, but the manifest lists ${id}`;
      throw new CorruptFileError(path, `at offset 0: the part header ${cause}`);
    }
    if (header === undefined || lastPart === undefined || header.previousChecksum === lastPart.checksum) return header;
    throw new CorruptFileError(
      lastPart.path,
      `at offset ${lastPart.verifiedBytes}: the next part does not continue it, so data is missing or changed`,
      lastPart.verifiedBytes,
    );
  }

  /** Returns the file offset after the last complete execution unit. */
  private async replayUnframed(
    applier: Applier,
    path: string,
    file: DiskFile,
    start: number,
    sizeBytes: number,
    onProgress: (position: number) => void,
  ): Promise<number> {
    const firstPosition = start - applier.appliedBytes;
    const getUnitEnd = () => firstPosition + applier.appliedBytes;
    const dataEnd = await findEndOfData(file, start, sizeBytes);
    try {
      await this.applyChunks(applier, readChunks(file, start, dataEnd), () => onProgress(getUnitEnd()));
    } catch (error) {
      if (!(error instanceof StreamError)) throw error;
      const detail = `at offset ${firstPosition + error.offset}: ${error.message}`;
      throw error instanceof CommandError
        ? new LoadError(path, detail)
        : new CorruptFileError(path, detail, getUnitEnd());
    }
    const unitEnd = getUnitEnd();
    if (unitEnd === dataEnd || !(await hasCorruptLength(file, unitEnd, dataEnd))) return unitEnd;
    throw new CorruptFileError(path, `at offset ${unitEnd}: the length of a command covers later commands`, unitEnd);
  }

  private async applyChunks(applier: Applier, chunks: AsyncIterable<Buffer>, onChunk: () => void): Promise<void> {
    const { clock } = this.context.keyspace.platform;
    let sliceEndMs = clock.readMonotonicMs() + SLICE_MS;
    for await (const chunk of chunks) {
      applier.add(chunk);
      while (applier.step()) {
        if (clock.readMonotonicMs() < sliceEndMs) continue;
        await this.context.keyspace.background.waitForSlice();
        sliceEndMs = clock.readMonotonicMs() + SLICE_MS;
      }
      onChunk();
    }
  }

  private createApplier(isFramed: boolean): Applier {
    this.annotationCount = this.annotatedBytes = 0;
    const applier: Applier = new Applier(this.context, {
      isReplay: true,
      isUnlogged: this.mode !== 'restore',
      isDryRun: this.mode === 'scan',
      onFailure(error) {
        throw error;
      },
      onAnnotation: (line) => {
        if (line.startsWith(LINE_PREFIX)) {
          this.applyAnnotation(line, applier.appliedBytes);
          this.annotationCount++;
          this.annotatedBytes = applier.loggedBytes;
          return true;
        }
        // The group reader removes headers and trailers, so one that arrives here has lost its framing.
        if (isFramed ? line.startsWith('#TS:') : !GROUP_LINE.test(line)) return false;
        throw new StreamError(applier.appliedBytes, 'the framing of a group is corrupt');
      },
    });
    return applier;
  }

  private applyAnnotation(line: string, offset: number): void {
    const { keyspace } = this.context;
    const annotation = parseAnnotation(line);
    if (annotation === undefined) {
      const version = parseCheckedLine(line)?.version ?? FORMAT_VERSION;
      if (version > FORMAT_VERSION) throw new CommandError(offset, describeUnsupportedVersion(version));
      throw new StreamError(offset, 'an annotation is corrupt');
    }
    if (annotation.dbIndex >= keyspace.databases.length) {
      throw new CommandError(
        offset,
        `the annotation selects database ${annotation.dbIndex}, and this node has only ${keyspace.databases.length}`,
      );
    }
    if (this.mode === 'restore') {
      // Commands that another server wrote earlier do not count towards the log offset.
      if (this.annotation === undefined) keyspace.log.restartAt(annotation.offset);
      moveLogTo(keyspace, annotation);
    }
    this.annotation = annotation;
  }
}
