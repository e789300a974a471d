/**
 * A file system in memory that tracks what has been synced, and so what a power loss can leave of it.
 *
 * Paths are relative to `ROOT_DIRECTORY`, or absolute below it. Files grow only at their end.
 */
import assert from 'node:assert';
import { basename, dirname, matchesGlob, relative, resolve } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import {
  type DirectoryLock,
  type Disk,
  type DiskFile,
  type FileStats,
  type OpenMode,
  type ReplaceOptions,
  type SpaceReservation,
  writeSmallFile,
} from '../../../node/platform/disk.ts';
import { createSystemError } from './system-error.ts';

export const ROOT_DIRECTORY = '/data';
export const DEFAULT_CAPACITY_BYTES = 2 ** 30;
const SECTOR_BYTES = 512;
const NO_BYTES = Buffer.alloc(0);

export type DiskOperation = 'read' | 'write' | 'sync';

class Inode {
  /** Bytes that are in this view never change, so copies of the disk share them. */
  bytes: Buffer;
  syncedBytes: number;
  readonly isFile: boolean;
  /** Starts with `bytes`, and has capacity for appends. */
  private storage = NO_BYTES;

  constructor(bytes: Buffer = NO_BYTES, isFile = true, syncedBytes = bytes.length) {
    this.bytes = bytes;
    this.isFile = isFile;
    this.syncedBytes = syncedBytes;
  }

  append(bytes: Buffer): void {
    const sizeBytes = this.bytes.length + bytes.length;
    if (sizeBytes > this.storage.length) {
      this.storage = Buffer.allocUnsafe(this.bytes.length === 0 ? sizeBytes : 2 * sizeBytes);
      this.storage.set(this.bytes);
    }
    this.storage.set(bytes, this.bytes.length);
    this.bytes = this.storage.subarray(0, sizeBytes);
  }

  truncate(sizeBytes: number): void {
    this.bytes = this.bytes.subarray(0, sizeBytes);
    this.syncedBytes = Math.min(this.syncedBytes, sizeBytes);
    this.storage = NO_BYTES;
  }

  /** The unsynced bytes end anywhere. They may be followed by zeros, and one sector of them may be zeros. */
  simulatePowerLoss(random: () => number): Inode {
    const { bytes, syncedBytes, isFile } = this;
    if (syncedBytes === bytes.length) return new Inode(bytes, isFile);
    const keptBytes = Math.round(Math.min(1, Math.max(0, 2 * random() - 0.6)) * (bytes.length - syncedBytes));
    const end = syncedBytes + keptBytes;
    const result = Buffer.concat([bytes.subarray(0, end)], random() < 0.3 ? bytes.length : end);
    if (random() < 0.2) {
      const sectorStart = Math.floor((syncedBytes + random() * keptBytes) / SECTOR_BYTES) * SECTOR_BYTES;
      result.fill(0, Math.max(sectorStart, syncedBytes), Math.min(sectorStart + SECTOR_BYTES, result.length));
    }
    return new Inode(result);
  }
}

/** An atomic change of directory entries. An undefined inode removes the entry. */
interface EntryChange {
  /** The directory whose sync makes the change durable. */
  readonly directory: string;
  readonly updates: readonly (readonly [path: string, inode: Inode | undefined])[];
}

function applyChange(entries: Map<string, Inode>, { updates }: EntryChange): void {
  for (const [path, inode] of updates) {
    if (inode) entries.set(path, inode);
    else entries.delete(path);
  }
}

function isWithin(path: string, directory: string): boolean {
  return path === directory || path.startsWith(`${directory}/`);
}

const relativePaths = new Map<string, string>();

function toRelativePath(path: string): string {
  return relativePaths.getOrInsertComputed(path, () => relative(ROOT_DIRECTORY, resolve(ROOT_DIRECTORY, path)) || '.');
}

export class SimulatedDisk implements Disk {
  capacityBytes = DEFAULT_CAPACITY_BYTES;
  /** As `ulimit -f` sets it. */
  maxFileBytes = Number.POSITIVE_INFINITY;
  /** A longer write is partial. */
  maxWriteBytes = Number.POSITIVE_INFINITY;
  /** Reports free space that it may not have, as under a quota. */
  hidesCapacity = false;
  /** Operations of these kinds fail with EIO. */
  readonly failingOperations = new Set<DiskOperation>();
  reservedBytes = 0;
  /** The number of open files, reservations and locks. */
  handleCount = 0;
  /** Supplies the latency of each operation. */
  waitForOperation: (operation: DiskOperation) => Promise<unknown> = () => setImmediate();
  /** Called after each change. */
  onChange = (): void => {};
  onRename = (_oldPath: string, _newPath: string, _content: Buffer): void => {};

  private entries: Map<string, Inode>;
  private syncedEntries: Map<string, Inode>;
  private unsyncedChanges: EntryChange[] = [];
  private isLocked = false;

  /** Directories are implied by the paths of `files`. */
  constructor(files: Iterable<[string, Buffer]> = []) {
    this.entries = new Map();
    for (const [path, bytes] of files) {
      for (let parent = dirname(path); parent !== '.'; parent = dirname(parent)) {
        this.entries.set(parent, new Inode(NO_BYTES, false));
      }
      this.entries.set(path, new Inode(bytes));
    }
    this.syncedEntries = new Map(this.entries);
  }

  /** A copy of the regular files, by relative path. */
  get files(): Map<string, Buffer> {
    return new Map([...this.entries].flatMap(([path, { bytes, isFile }]) => (isFile ? [[path, bytes]] : [])));
  }

  get usedBytes(): number {
    let usedBytes = this.reservedBytes;
    for (const { bytes } of new Set(this.entries.values())) usedBytes += bytes.length;
    return usedBytes;
  }

  /** Returns the disk as the next process finds it after a crash: nothing is lost, and nothing more is synced. */
  simulateCrash(): SimulatedDisk {
    const copies = new Map<Inode, Inode>();
    const copyInode = (inode: Inode) =>
      copies.getOrInsertComputed(inode, () => new Inode(inode.bytes, inode.isFile, inode.syncedBytes));
    const copyEntries = (entries: Map<string, Inode>) =>
      new Map(entries.entries().map(([path, inode]) => [path, copyInode(inode)]));
    const disk = new SimulatedDisk();
    disk.entries = copyEntries(this.entries);
    disk.syncedEntries = copyEntries(this.syncedEntries);
    disk.unsyncedChanges = this.unsyncedChanges.map(({ directory, updates }) => ({
      directory,
      updates: updates.map(([path, inode]) => [path, inode && copyInode(inode)]),
    }));
    return disk;
  }

  /** Returns the disk after a power loss, which keeps or loses each unsynced change of a directory entry. */
  simulatePowerLoss(random: () => number): SimulatedDisk {
    const entries = new Map(this.syncedEntries);
    for (const change of this.unsyncedChanges) if (random() < 0.5) applyChange(entries, change);
    const isReachable = (path: string): boolean => path === '.' || (entries.has(path) && isReachable(dirname(path)));
    const disk = new SimulatedDisk();
    for (const [path, inode] of entries) if (isReachable(path)) disk.entries.set(path, inode.simulatePowerLoss(random));
    disk.syncedEntries = new Map(disk.entries);
    return disk;
  }

  async open(path: string, mode: OpenMode): Promise<DiskFile> {
    const name = toRelativePath(path);
    if (mode === 'create') this.getInode(dirname(name));
    const inode = mode === 'create' ? new Inode() : this.getInode(name);
    if (mode === 'create') await this.changeEntries(name, [[name, inode]]);
    const write = async (bytes: Buffer, offset: number): Promise<number> => {
      assert.equal(offset, inode.bytes.length, `${path} is written at offset ${offset}, not at its end`);
      const sizeBytes = Math.min(
        bytes.length,
        this.maxWriteBytes,
        this.getRemainingBytes(),
        this.maxFileBytes - offset,
      );
      if (sizeBytes <= 0) throw createSystemError('ENOSPC', path);
      this.checkFailure('write', path);
      inode.append(bytes.subarray(0, sizeBytes));
      await this.completeChange();
      return sizeBytes;
    };
    const syncPrefix = async (sizeBytes: number): Promise<void> => {
      await this.waitForOperation('sync');
      this.checkFailure('sync', path);
      inode.syncedBytes = Math.max(inode.syncedBytes, Math.min(sizeBytes, inode.bytes.length));
      await this.completeChange();
    };
    return {
      read: async (buffer, offset) => {
        await this.waitForOperation('read');
        this.checkFailure('read', path);
        return inode.bytes.subarray(offset).copy(buffer);
      },
      write,
      async writeSynced(bytes, offset) {
        const sizeBytes = await write(bytes, offset);
        await syncPrefix(inode.syncedBytes === offset ? offset + sizeBytes : 0);
        return sizeBytes;
      },
      sync: () => syncPrefix(inode.bytes.length),
      truncate: async (sizeBytes) => inode.truncate(sizeBytes),
      close: this.openHandle(),
    };
  }

  async stat(path: string): Promise<FileStats | undefined> {
    return this.statSync(path);
  }

  async list(directory: string): Promise<string[]> {
    return this.statSync(directory) ? this.listSync(directory) : [];
  }

  async makeDirectory(directory: string): Promise<void> {
    const name = toRelativePath(directory);
    if (name === '.' || this.entries.has(name)) return;
    await this.makeDirectory(dirname(name));
    await this.changeEntries(name, [[name, new Inode(NO_BYTES, false)]]);
  }

  async syncDirectory(directory: string): Promise<void> {
    const name = toRelativePath(directory);
    const changes = new Set(this.unsyncedChanges.filter((change) => change.directory === name));
    await this.waitForOperation('sync');
    this.checkFailure('sync', directory);
    for (const change of this.unsyncedChanges) if (changes.has(change)) applyChange(this.syncedEntries, change);
    this.unsyncedChanges = this.unsyncedChanges.filter((change) => !changes.has(change));
    await this.completeChange();
  }

  async rename(oldPath: string, newPath: string): Promise<void> {
    const [oldName, newName] = [toRelativePath(oldPath), toRelativePath(newPath)];
    this.onRename(oldName, newName, this.getInode(oldName).bytes);
    const updates = [...this.entries]
      .filter(([path]) => isWithin(path, oldName))
      .flatMap(([path, inode]) => [[newName + path.slice(oldName.length), inode] as const, [path, undefined] as const]);
    await this.changeEntries(newName, updates);
  }

  async link(existingPath: string, newPath: string): Promise<void> {
    const name = toRelativePath(newPath);
    await this.changeEntries(name, [[name, this.getInode(toRelativePath(existingPath))]]);
  }

  async remove(path: string): Promise<void> {
    const name = toRelativePath(path);
    if (this.entries.has(name)) await this.changeEntries(name, [[name, undefined]]);
  }

  async removeDirectory(directory: string): Promise<void> {
    const name = toRelativePath(directory);
    for (const path of [...this.entries.keys()].reverse()) if (isWithin(path, name)) await this.remove(path);
  }

  async replaceFile(path: string, content: Buffer | string, options: ReplaceOptions = {}): Promise<void> {
    const temporaryPath = path + (options.temporarySuffix ?? '.tmp');
    const bytes = Buffer.from(content);
    try {
      await writeSmallFile(this, temporaryPath, bytes);
    } catch (error) {
      await this.remove(temporaryPath);
      throw error;
    }
    await this.rename(temporaryPath, path);
    await this.syncDirectory(dirname(path));
  }

  async getFreeBytes(): Promise<number> {
    return this.getFreeBytesSync();
  }

  async reserveSpace(directory: string): Promise<SpaceReservation> {
    let ownBytes = 0;
    const closeHandle = this.openHandle();
    const resize = async (sizeBytes: number) => {
      const addedBytes = sizeBytes - ownBytes;
      if (addedBytes > 0 && addedBytes > this.getRemainingBytes()) throw createSystemError('ENOSPC', directory);
      this.reservedBytes += addedBytes;
      ownBytes = sizeBytes;
    };
    return { resize, close: () => resize(0).then(closeHandle) };
  }

  async lockDirectory(directory: string): Promise<DirectoryLock> {
    if (this.isLocked) throw createSystemError('EAGAIN', directory);
    this.isLocked = true;
    const closeHandle = this.openHandle();
    return {
      release: () => {
        this.isLocked = false;
        void closeHandle();
      },
    };
  }

  async resolveRealPath(path: string): Promise<string | undefined> {
    return this.statSync(path) && resolve(ROOT_DIRECTORY, path);
  }

  statSync(path: string): FileStats | undefined {
    const name = toRelativePath(path);
    if (name !== '.' && !this.entries.has(name)) return undefined;
    const { bytes, isFile } = this.getInode(name);
    return { sizeBytes: bytes.length, modifiedAtMs: 0, isFile };
  }

  globSync(pattern: string, directory: string): string[] {
    const paths = [...this.entries.keys()].map((path) => relative(toRelativePath(directory), path));
    return paths.filter((path) => matchesGlob(path, pattern));
  }

  listSync(directory: string): string[] {
    const name = toRelativePath(directory);
    this.getInode(name);
    return [...this.entries.keys()].filter((path) => dirname(path) === name).map((path) => basename(path));
  }

  readFileSync(path: string, maxBytes?: number): Buffer {
    return Buffer.from(this.getInode(toRelativePath(path)).bytes.subarray(0, maxBytes));
  }

  appendFileSync(path: string, text: string): void {
    const name = toRelativePath(path);
    if (!this.entries.has(name)) this.recordChange(name, [[name, new Inode()]]);
    this.getInode(name).append(Buffer.from(text));
  }

  replaceFileSync(path: string, content: Buffer | string): void {
    const name = toRelativePath(path);
    const inode = new Inode(Buffer.from(content));
    this.entries.set(name, inode);
    this.syncedEntries.set(name, inode);
  }

  getFreeBytesSync(): number {
    return this.hidesCapacity ? DEFAULT_CAPACITY_BYTES : Math.max(0, this.capacityBytes - this.usedBytes);
  }

  /** Does not sum up the files of a disk that cannot be near its capacity. */
  private getRemainingBytes(): number {
    return this.capacityBytes >= DEFAULT_CAPACITY_BYTES ? this.capacityBytes : this.capacityBytes - this.usedBytes;
  }

  private getInode(name: string): Inode {
    const inode = name === '.' ? new Inode(NO_BYTES, false) : this.entries.get(name);
    if (inode === undefined) throw createSystemError('ENOENT', name);
    return inode;
  }

  /** Returns the function that closes the handle. */
  private openHandle(): () => Promise<void> {
    let isOpen = true;
    this.handleCount++;
    return async () => {
      if (isOpen) this.handleCount--;
      isOpen = false;
    };
  }

  private checkFailure(operation: DiskOperation, path: string): void {
    if (this.failingOperations.has(operation)) throw createSystemError('EIO', path);
  }

  private recordChange(name: string, updates: EntryChange['updates']): void {
    const change = { directory: dirname(name), updates };
    applyChange(this.entries, change);
    this.unsyncedChanges.push(change);
  }

  private changeEntries(name: string, updates: EntryChange['updates']): Promise<unknown> {
    this.recordChange(name, updates);
    return this.completeChange();
  }

  private completeChange(): Promise<unknown> {
    this.onChange();
    return this.waitForOperation('write');
  }
}
