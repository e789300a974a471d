/** A file that is written under a temporary name, and is renamed only when it is complete and synced. */
import assert from 'node:assert';
import { dirname } from 'node:path';
import { crc32 } from 'node:zlib';
import { SpaceLimit } from '../log/space-limit.ts';
import { type Disk, type DiskFile, writeFully } from '../platform/disk.ts';

/** Periodic syncs avoid one large final sync, which would delay those of the AOF. */
const SYNC_EVERY_BYTES = 8 * 1024 * 1024;

export class TempFile {
  readonly path: string;
  sizeBytes = 0;
  /** The CRC-32 of the content. */
  checksum = 0;
  private readonly disk: Disk;
  private readonly file: DiskFile;
  private readonly spaceLimit: SpaceLimit;
  private syncedBytes = 0;
  private isOpen = true;

  private constructor(disk: Disk, path: string, file: DiskFile) {
    this.disk = disk;
    this.path = path;
    this.file = file;
    this.spaceLimit = new SpaceLimit(() => disk.getFreeBytes(dirname(path)));
  }

  static async create(disk: Disk, path: string): Promise<TempFile> {
    return new TempFile(disk, path, await disk.open(path, 'create'));
  }

  /** Runs `work` on a new temporary file, and removes the file unless `work` has renamed it. */
  static async use<Result>(disk: Disk, path: string, work: (tempFile: TempFile) => Promise<Result>): Promise<Result> {
    const tempFile = await TempFile.create(disk, path);
    return work(tempFile).finally(() => tempFile.discard());
  }

  readonly write = async (chunk: Buffer): Promise<void> => {
    assert(this.isOpen, `${this.path} is closed`);
    await this.spaceLimit.claim(chunk.length);
    this.checksum = crc32(chunk, this.checksum);
    await writeFully(this.file, chunk, this.sizeBytes);
    this.sizeBytes += chunk.length;
    if (this.sizeBytes - this.syncedBytes >= SYNC_EVERY_BYTES) await this.sync();
  };

  /** Syncs, closes and renames the file. The caller syncs the directory. */
  async renameTo(path: string): Promise<void> {
    await this.sync();
    await this.close();
    await this.disk.rename(this.path, path);
  }

  /** Never rejects: a file that remains is removed at the next start. */
  async discard(): Promise<void> {
    await Promise.allSettled([this.close(), this.disk.remove(this.path)]);
  }

  private sync(): Promise<void> {
    this.syncedBytes = this.sizeBytes;
    return this.file.sync();
  }

  private async close(): Promise<void> {
    if (!this.isOpen) return;
    this.isOpen = false;
    await this.file.close();
  }
}
