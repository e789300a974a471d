/** The operating system's file system. */
import { randomBytes, randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { type FileHandle, link, mkdir, open, readdir, realpath, rename, rm, stat, statfs } from 'node:fs/promises';
import { join } from 'node:path';
import { type Disk, type DiskFile, type FileStats, type SpaceReservation, writeFully } from '../disk.ts';
import { lockDirectory } from './directory-lock.ts';
import { replaceFile, replaceFileSync } from './replace-file.ts';

function ignoreMissingFile(error: NodeJS.ErrnoException): undefined {
  if (error.code !== 'ENOENT') throw error;
}

class SystemFile implements DiskFile {
  private readonly path: string;
  private readonly handle: FileHandle;
  /** A write and a sync would be two trips through the thread pool; O_DSYNC makes them one. */
  private syncedHandle: FileHandle | undefined;

  constructor(path: string, handle: FileHandle) {
    this.path = path;
    this.handle = handle;
  }

  async read(buffer: Buffer, offset: number): Promise<number> {
    return (await this.handle.read(buffer, 0, buffer.length, offset)).bytesRead;
  }

  async write(bytes: Buffer, offset: number): Promise<number> {
    return (await this.handle.write(bytes, 0, bytes.length, offset)).bytesWritten;
  }

  async writeSynced(bytes: Buffer, offset: number): Promise<number> {
    // On other systems, such as macOS, O_DSYNC does not flush the drive's cache, so a sync is needed.
    if (process.platform !== 'linux') return this.write(bytes, offset).finally(() => this.sync());
    this.syncedHandle ??= await open(this.path, fs.constants.O_WRONLY | fs.constants.O_DSYNC);
    return (await this.syncedHandle.write(bytes, 0, bytes.length, offset)).bytesWritten;
  }

  sync(): Promise<void> {
    return this.handle.datasync();
  }

  truncate(sizeBytes: number): Promise<void> {
    return this.handle.truncate(sizeBytes);
  }

  async close(): Promise<void> {
    await Promise.all([this.handle.close(), this.syncedHandle?.close()]);
  }
}

const FILLER_BYTES = 256 * 1024;

/** An unlinked file, so that no backup copies it. Its content is random, since a file system may compress zeros. */
async function reserveSpace(directory: string): Promise<SpaceReservation> {
  const path = join(directory, `temp-reserve-${randomUUID()}`);
  const file = await systemDisk.open(path, 'create');
  await rm(path);
  let reservedBytes = 0;
  return {
    async resize(sizeBytes) {
      try {
        const filler = randomBytes(FILLER_BYTES);
        for (let size = reservedBytes; size < sizeBytes; size += FILLER_BYTES) await writeFully(file, filler, size);
        reservedBytes = sizeBytes;
      } finally {
        await file.truncate(reservedBytes);
      }
    },
    close: () => file.close(),
  };
}

function toFileStats(stats: fs.Stats): FileStats {
  return { sizeBytes: stats.size, modifiedAtMs: stats.mtimeMs, isFile: stats.isFile() };
}

const READ_CHUNK_BYTES = 64 * 1024;

function readFileSync(path: string, maxBytes = Number.POSITIVE_INFINITY): Buffer {
  const descriptor = fs.openSync(path, 'r');
  try {
    const buffer = Buffer.allocUnsafe(READ_CHUNK_BYTES);
    const chunks: Buffer[] = [];
    for (let remainingBytes = maxBytes; remainingBytes > 0;) {
      const readBytes = fs.readSync(descriptor, buffer, 0, Math.min(buffer.length, remainingBytes), null);
      if (readBytes === 0) break;
      chunks.push(Buffer.from(buffer.subarray(0, readBytes)));
      remainingBytes -= readBytes;
    }
    return Buffer.concat(chunks);
  } finally {
    fs.closeSync(descriptor);
  }
}

const FLAGS = { read: 'r', update: 'r+', create: 'w+' };

export const systemDisk: Disk = {
  open: async (path, mode) => new SystemFile(path, await open(path, FLAGS[mode], 0o600)),
  stat: (path) => stat(path).then(toFileStats, ignoreMissingFile),
  list: async (directory) => (await readdir(directory).catch(ignoreMissingFile)) ?? [],
  makeDirectory: async (directory) => void (await mkdir(directory, { recursive: true, mode: 0o700 })),
  async syncDirectory(directory) {
    const handle = await open(directory, 'r');
    await handle.sync().finally(() => handle.close());
  },
  rename,
  link,
  removeDirectory: (directory) => rm(directory, { force: true, recursive: true }),
  remove: (path) => rm(path, { force: true }),
  getFreeBytes: (directory) => statfs(directory).then(({ bavail, bsize }) => bavail * bsize),
  getFreeBytesSync(directory) {
    const { bavail, bsize } = fs.statfsSync(directory);
    return bavail * bsize;
  },
  reserveSpace,
  replaceFile,
  lockDirectory,
  resolveRealPath: (path) => realpath(path).catch(ignoreMissingFile),
  statSync(path) {
    const stats = fs.statSync(path, { throwIfNoEntry: false });
    return stats && toFileStats(stats);
  },
  globSync: (pattern, directory) => fs.globSync(pattern, { cwd: directory }),
  listSync: (directory) => fs.readdirSync(directory),
  readFileSync,
  appendFileSync: (path, text) => fs.appendFileSync(path, text),
  replaceFileSync,
};
