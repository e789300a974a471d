/**
 * The platform's file system. Failures are errors with a system error `code`, such as ENOENT.
 *
 * A power loss may undo any write until its file is synced, and any change of a directory entry until the directory
 * is. New files and directories are accessible only to their owner.
 */

export interface DiskFile {
  /** `read`, `write` and `writeSynced` resolve to the number of bytes transferred. */
  read(buffer: Buffer, offset: number): Promise<number>;
  write(bytes: Buffer, offset: number): Promise<number>;
  /** Writes and syncs `bytes` in one call. Earlier unsynced writes may remain unsynced. */
  writeSynced(bytes: Buffer, offset: number): Promise<number>;
  sync(): Promise<void>;
  truncate(sizeBytes: number): Promise<void>;
  close(): Promise<void>;
}

export interface FileStats {
  readonly sizeBytes: number;
  readonly modifiedAtMs: number;
  /** True for a regular file. */
  readonly isFile: boolean;
}

/** Disk space that no file can use. It is initially empty. */
export interface SpaceReservation {
  /** If it rejects, the size is unchanged. */
  resize(sizeBytes: number): Promise<void>;
  /** Frees the space, as the end of the process does. */
  close(): Promise<void>;
}

export interface DirectoryLock {
  /** Releases the lock, as the end of the process does. */
  release(): void;
}

export interface ReplaceOptions {
  /** Removes the permissions of the group and of others. Otherwise the file keeps its mode; a new one gets 0600. */
  readonly isPrivate?: boolean;
  /**
   * For a file with a single writer: a fixed name, so that crashes leave at most one temporary file.
   * The default is unique, because several nodes may share a file.
   */
  readonly temporarySuffix?: string;
}

/** `create` creates or truncates the file. A file that is open for `update` or `create` is also readable. */
export type OpenMode = 'read' | 'update' | 'create';

export interface Disk {
  /** The file stays usable after it is removed or renamed. */
  open(path: string, mode: OpenMode): Promise<DiskFile>;
  /** Resolves to undefined if `path` does not exist. */
  stat(path: string): Promise<FileStats | undefined>;
  /** Resolves to the names of the entries, or to none if `directory` does not exist. */
  list(directory: string): Promise<string[]>;
  /** Also creates missing parents. `directory` may exist. */
  makeDirectory(directory: string): Promise<void>;
  syncDirectory(directory: string): Promise<void>;
  rename(oldPath: string, newPath: string): Promise<void>;
  /** Creates a hard link. */
  link(existingPath: string, newPath: string): Promise<void>;
  /** The file need not exist. */
  remove(path: string): Promise<void>;
  /** Recursive. `directory` need not exist. */
  removeDirectory(directory: string): Promise<void>;
  /** Atomic and durable: after an error or a power loss, the file has either its old content or `content`. */
  replaceFile(path: string, content: Buffer | string, options?: ReplaceOptions): Promise<void>;
  getFreeBytes(directory: string): Promise<number>;
  reserveSpace(directory: string): Promise<SpaceReservation>;
  /** Takes an exclusive lock. Rejects with the code EAGAIN if another node or process holds it. */
  lockDirectory(directory: string): Promise<DirectoryLock>;
  /** Returns the path without symbolic links, or undefined if `path` does not exist. */
  resolveRealPath(path: string): Promise<string | undefined>;

  // The blocking calls are for configuration, ACL, TLS and log files: a command in a transaction cannot await.
  statSync(path: string): FileStats | undefined;
  /** Returns the paths that match `pattern`, relative to `directory`. */
  globSync(pattern: string, directory: string): string[];
  /** Unlike `list`, throws if `directory` does not exist. */
  listSync(directory: string): string[];
  /** Stops after `maxBytes`, so that it also returns for an endless pipe or device. */
  readFileSync(path: string, maxBytes?: number): Buffer;
  /** Creates a missing file with the default permissions. Does not sync. */
  appendFileSync(path: string, text: string): void;
  replaceFileSync(path: string, content: Buffer | string, options?: ReplaceOptions): void;
  getFreeBytesSync(directory: string): number;
}

export function isOutOfSpace(error: unknown): boolean {
  return ['ENOSPC', 'EDQUOT', 'EFBIG'].includes((error as NodeJS.ErrnoException).code ?? '');
}

export async function withFile<Result>(
  disk: Disk,
  path: string,
  mode: OpenMode,
  work: (file: DiskFile) => Promise<Result>,
): Promise<Result> {
  const file = await disk.open(path, mode);
  try {
    return await work(file);
  } finally {
    await file.close();
  }
}

/** Returns fewer than `sizeBytes` only at the end of the file. */
export async function readRange(file: DiskFile, offset: number, sizeBytes: number): Promise<Buffer> {
  const bytes = Buffer.allocUnsafe(sizeBytes);
  return bytes.subarray(0, await file.read(bytes, offset));
}

/** Resolves to undefined if `path` does not exist. */
export async function readEntireFile(disk: Disk, path: string): Promise<Buffer | undefined> {
  const stats = await disk.stat(path);
  return stats && withFile(disk, path, 'read', (file) => readRange(file, 0, stats.sizeBytes));
}

/** Repeats short writes. */
export async function writeFully(file: DiskFile, bytes: Buffer, offset: number): Promise<void> {
  for (let writtenBytes = 0; writtenBytes < bytes.length;)
    writtenBytes += await file.write(bytes.subarray(writtenBytes), offset + writtenBytes);
}

/** Creates and syncs a file. The caller syncs the directory. */
export function writeSmallFile(disk: Disk, path: string, bytes: Buffer): Promise<void> {
  return withFile(disk, path, 'create', async (file) => {
    await writeFully(file, bytes, 0);
    await file.sync();
  });
}
