/**
 * The files of a multi-part AOF. The manifest is authoritative: a part counts once a synced manifest lists it. Each
 * change therefore creates the new files, renames the manifest into place, and then removes the old files.
 */
import assert from 'node:assert';
import { join } from 'node:path';
import { withFile, writeFully, writeSmallFile } from '../../platform/disk.ts';
import { generateRandomHex } from '../../platform/random.ts';
import { type PersistenceContext, TEMP_FILE_NAMES } from '../context.ts';
import { CorruptFileError, LoadError } from '../file-error.ts';
import { APPENDDIRNAME, APPENDFILENAME } from '../settings.ts';
import { TempFile } from '../temp-file.ts';
import { encodePartHeader } from './groups.ts';
import {
  type AofPart,
  encodeManifest,
  getNextIncrement,
  isPartName,
  listParts,
  MANIFEST_SUFFIX,
  type Manifest,
  readManifest,
  UNFINISHED_SUFFIX,
} from './manifest.ts';
import type { OpenPart } from './writer.ts';

const PART_ID_BYTES = 8;

export class AofDirectory {
  readonly path: string;
  readonly manifestPath: string;
  /** The manifest as it is on disk. */
  manifest: Manifest | undefined;
  private readonly context: PersistenceContext;
  private readonly fileNamePrefix: string;
  /**
   * While this file exists, parts without a manifest are an unfinished first AOF, not an AOF that lost its manifest.
   */
  private readonly markerPath: string;
  private isAppending = false;

  constructor(context: PersistenceContext) {
    this.context = context;
    this.path = context.config.get(APPENDDIRNAME).value;
    this.fileNamePrefix = context.config.get(APPENDFILENAME).value;
    this.manifestPath = this.getPath(this.fileNamePrefix + MANIFEST_SUFFIX);
    this.markerPath = this.getPath(this.fileNamePrefix + UNFINISHED_SUFFIX);
  }

  getPath(name: string): string {
    return join(this.path, name);
  }

  /** Reads the manifest. Throws if there is none but the directory contains AOF data that would be ignored. */
  async read(): Promise<Manifest | undefined> {
    const { disk } = this.context.platform;
    this.manifest = await readManifest(disk, this.manifestPath);
    if (this.manifest !== undefined || (await disk.stat(this.markerPath)) !== undefined) return this.manifest;
    for (const name of await disk.list(this.path)) {
      if (!/\.(aof|rdb)$/.test(name) || !(await disk.stat(this.getPath(name)))?.sizeBytes) continue;
      const detail = `the file is missing, but ${name} in the same directory contains data`;
      if (isPartName(this.fileNamePrefix, name)) throw new CorruptFileError(this.manifestPath, detail);
      throw new LoadError(this.manifestPath, `${detail}. Correct appendfilename, or move the directory away`);
    }
    return undefined;
  }

  /** Creates the directory and the marker file. Must precede the creation of any part. */
  async prepare(): Promise<void> {
    const { disk } = this.context.platform;
    await disk.makeDirectory(this.path);
    if ((this.manifest ?? (await this.read())) !== undefined) return;
    await withFile(disk, this.markerPath, 'create', async () => {});
    await Promise.all([disk.syncDirectory('.'), disk.syncDirectory(this.path)]);
  }

  /** Creates the next incremental part and syncs its header. The manifest does not list it yet. */
  async createIncrement(previousChecksum?: number): Promise<AofPart & OpenPart> {
    const part = {
      ...getNextIncrement(this.fileNamePrefix, this.manifest),
      id: generateRandomHex(this.context.platform.random, PART_ID_BYTES),
    };
    const { bytes, end } = encodePartHeader(part.id, previousChecksum);
    const file = await this.context.platform.disk.open(this.getPath(part.name), 'create');
    try {
      await writeFully(file, bytes, 0);
      await file.sync();
    } catch (error) {
      await file.close();
      throw error;
    }
    return { ...part, ...end, file };
  }

  /** Creates the next incremental part and adds it to the manifest. */
  async appendIncrement(previousChecksum: number): Promise<AofPart & OpenPart> {
    this.isAppending = true;
    let part: (AofPart & OpenPart) | undefined;
    try {
      part = await this.createIncrement(previousChecksum);
      await this.writeManifest({ base: this.manifest?.base, increments: [...(this.manifest?.increments ?? []), part] });
      return part;
    } catch (error) {
      await part?.file.close();
      throw error;
    } finally {
      this.isAppending = false;
    }
  }

  /**
   * Makes an AOF in another data directory from hard links to the parts of `manifest`, which must no longer be written.
   * It gets an empty last part of its own, so that a node that is started there appends to no shared file.
   */
  async linkParts(manifest: Manifest, dataDirectory: string): Promise<void> {
    const { disk } = this.context.platform;
    const getTargetPath = (name: string) => join(dataDirectory, this.getPath(name));
    const lastPart = getNextIncrement(this.fileNamePrefix, manifest);
    await disk.makeDirectory(join(dataDirectory, this.path));
    for (const { name } of listParts(manifest)) await disk.link(this.getPath(name), getTargetPath(name));
    await writeSmallFile(disk, getTargetPath(lastPart.name), Buffer.alloc(0));
    const content = encodeManifest({ ...manifest, increments: [...manifest.increments, lastPart] });
    await writeSmallFile(disk, join(dataDirectory, this.manifestPath), content);
    await disk.syncDirectory(join(dataDirectory, this.path));
  }

  /** Replaces all parts with the base in `tempFile` and `increment`. */
  async replace(tempFile: TempFile, increment: AofPart): Promise<void> {
    const sequence = (this.manifest?.base?.sequence ?? 0) + 1;
    const base = { name: `${this.fileNamePrefix}.${sequence}.base.rdb`, sequence, baseChecksum: tempFile.checksum };
    await tempFile.renameTo(this.getPath(base.name));
    await this.writeManifest({ base, increments: [increment] });
  }

  /** Removes the parts that the manifest does not list. Never rejects, since a remaining part is harmless. */
  async removeUnlisted(): Promise<void> {
    const { logger } = this.context;
    const { disk } = this.context.platform;
    // The writer may switch to a new part meanwhile.
    const isInUse = (name: string) =>
      this.isAppending || (this.manifest !== undefined && listParts(this.manifest).some((part) => part.name === name));
    try {
      for (const name of await disk.list(this.path)) {
        if (isPartName(this.fileNamePrefix, name) && !isInUse(name)) await disk.remove(this.getPath(name));
      }
      if (this.manifest !== undefined) await disk.remove(this.markerPath);
    } catch (error) {
      logger.warn(`Cannot remove an old part of the AOF: ${(error as Error).message}`);
    }
  }

  private async writeManifest(manifest: Manifest): Promise<void> {
    const { increments } = manifest;
    assert(
      increments.every(({ sequence }, index) => index === 0 || sequence > increments[index - 1].sequence),
      'a manifest lists its parts in order',
    );
    const { disk } = this.context.platform;
    await TempFile.use(disk, this.getPath(TEMP_FILE_NAMES.manifest), async (tempFile) => {
      await Promise.all([tempFile.write(encodeManifest(manifest)), this.syncDirectory()]);
      await tempFile.renameTo(this.manifestPath);
    });
    await this.syncDirectory();
    this.manifest = manifest;
  }

  private syncDirectory(): Promise<void> {
    const { context, path } = this;
    return context.platform.disk
      .syncDirectory(path)
      .catch((error) => context.lifecycle.crash(`${path} cannot be synced: ${error.message}`));
  }
}
