/** Loads data files in time slices: an RDB file, or the parts of an AOF, each of which may have an RDB preamble. */
import { crc32 } from 'node:zlib';
import type { Keyspace } from '../keyspace/keyspace.ts';
import { reserveArenas } from '../memory/arenas.ts';
import { type Disk, type DiskFile, readRange, withFile } from '../platform/disk.ts';
import type { PartFile } from './aof/manifest.ts';
import { AofReplay, type ReadMode, SLICE_MS } from './aof/replay.ts';
import type { ApplierContext } from './applier.ts';
import { computeChecksum, readChunks } from './file-chunks.ts';
import { CorruptFileError, LoadError } from './file-error.ts';
import type { Dataset } from './rdb/dataset.ts';
import { createVisitingDestination, type Destination, LiveDatabases } from './rdb/destinations.ts';
import { isRdbCorrupt } from './rdb/integrity.ts';
import { RdbError, RdbLoader, startsWithRdb } from './rdb/loader.ts';
import type { RdbContents } from './rdb/parser.ts';

/** The end of the last part, which a crash left incomplete. */
export interface TornTail {
  readonly path: string;
  readonly offset: number;
  readonly sizeBytes: number;
}

/** An overestimate for reserving arenas; unused reservations cost nothing. */
const MEMORY_PER_FILE_BYTE = 1.5;
const BASE_MISMATCH = 'its checksum differs from the one in the manifest';

export class DataReader {
  totalBytes = 0;
  readBytes = 0;
  /** The latest modification time among the files. */
  modifiedAtMs = 0;
  /** The contents of the last RDB file. */
  contents: RdbContents | undefined;
  readonly replay: AofReplay;
  tornTail: TornTail | undefined;
  private hasRdbData = false;
  private readonly context: ApplierContext & Dataset;
  private readonly disk: Disk;
  private readonly mode: ReadMode;
  private readonly destination: Destination;

  constructor(
    context: ApplierContext & Dataset,
    disk: Disk,
    mode: ReadMode,
    destination = createDestination(context.keyspace, mode),
  ) {
    this.context = context;
    this.disk = disk;
    this.mode = mode;
    this.destination = destination;
    this.replay = new AofReplay(context, mode);
  }

  /** True if the files contained a key, a library, or a command other than the SELECT of an annotation. */
  get hasData(): boolean {
    return this.hasRdbData || this.replay.hasCommands;
  }

  /** Pass `mayDropExpired` only if no log continues from the file, since that log would contain the keys' DELs. */
  async readRdb(path: string, mayDropExpired = false): Promise<RdbContents> {
    const [sizeBytes] = await this.statFiles([{ path }]);
    const load = (file: DiskFile) => this.loadRdb({ path }, file, sizeBytes, { dropsExpired: mayDropExpired });
    return (await this.withDataFile(path, load)).contents;
  }

  async readAof(parts: readonly PartFile[]): Promise<void> {
    const sizes = await this.statFiles(parts);
    for (const [index, part] of parts.entries()) {
      const { path } = part;
      const earlierBytes = this.readBytes;
      const { sizeBytes: offset } = await this.withDataFile(path, async (file) => {
        const hasRdb = part.baseChecksum !== undefined || startsWithRdb(await readRange(file, 0, 6));
        const options = { mayHaveTail: !path.endsWith('.rdb') };
        const start = hasRdb ? (await this.loadRdb(part, file, sizes[index], options)).offset : 0;
        const onProgress = (position: number) => (this.readBytes = earlierBytes + position);
        return this.replay.replayPart(part, file, start, sizes[index], onProgress);
      });
      if (offset === sizes[index]) continue;
      if (index < parts.length - 1) {
        throw new CorruptFileError(path, `at offset ${offset}: the part is truncated, and is not the last one`, offset);
      }
      this.tornTail = { path, offset, sizeBytes: sizes[index] - offset };
    }
  }

  private async statFiles(parts: readonly PartFile[]): Promise<number[]> {
    const sizes: number[] = [];
    for (const { path } of parts) {
      const stats = await this.disk.stat(path);
      if (stats === undefined) throw new CorruptFileError(path, 'the file is missing');
      sizes.push(stats.sizeBytes);
      this.totalBytes += stats.sizeBytes;
      this.modifiedAtMs = Math.max(this.modifiedAtMs, stats.modifiedAtMs);
    }
    return sizes;
  }

  private async withDataFile<Result>(path: string, work: (file: DiskFile) => Promise<Result>): Promise<Result> {
    try {
      return await withFile(this.disk, path, 'read', work);
    } catch (error) {
      const { code, errno, message } = error as NodeJS.ErrnoException;
      // A bad sector, or a file system's own checksum, gives EIO.
      if (code === 'EIO') throw new CorruptFileError(path, message);
      throw errno === undefined ? error : new LoadError(path, message);
    }
  }

  private async loadRdb(
    part: PartFile,
    file: DiskFile,
    sizeBytes: number,
    { dropsExpired = false, mayHaveTail = false },
  ): Promise<RdbLoader> {
    const { path, baseChecksum } = part;
    const loader = new RdbLoader(this.context.keyspace, this.destination, { dropsExpired });
    if (this.mode !== 'scan') reserveArenas(this.totalBytes * MEMORY_PER_FILE_BYTE);
    let checksum = 0;
    try {
      for await (const chunk of readChunks(file, 0, sizeBytes)) {
        if (baseChecksum !== undefined) checksum = crc32(chunk, checksum);
        await loader.write(chunk, SLICE_MS);
        this.readBytes += chunk.length;
        if (loader.isDone) break;
      }
      loader.end();
    } catch (error) {
      loader.abort();
      if (!(error instanceof RdbError)) throw error;
      const isCorrupt =
        baseChecksum === undefined
          ? await isRdbCorrupt(file, sizeBytes, mayHaveTail, error)
          : baseChecksum !== (await computeChecksum(file, 0, sizeBytes));
      throw isCorrupt ? new CorruptFileError(path, error.message) : new LoadError(path, error.message);
    } finally {
      reserveArenas(0);
    }
    if (baseChecksum !== undefined && (checksum !== baseChecksum || loader.offset !== sizeBytes)) {
      throw new CorruptFileError(path, BASE_MISMATCH);
    }
    const { keys, libraries } = loader.contents;
    this.contents = loader.contents;
    this.hasRdbData ||= keys + libraries.size > 0;
    if (this.mode !== 'scan') for (const [name, library] of libraries) this.context.libraries.set(name, library);
    return loader;
  }
}

function createDestination(keyspace: Keyspace, mode: ReadMode): Destination {
  return mode === 'scan' ? createVisitingDestination(keyspace, () => {}) : new LiveDatabases(keyspace);
}
