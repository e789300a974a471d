/** The file named by `cluster-config-file`: this node's id, its votes and its records, as JSON. */

import { dirname } from 'node:path';
import { crc32 } from 'node:zlib';
import { z } from 'zod';
import { type Disk, isOutOfSpace, readEntireFile, withFile, writeFully } from '../platform/disk.ts';
import type { Platform } from '../platform/platform.ts';
import { type StoredState, storedStateSchema } from './protocol/stored-state.ts';

const FORMAT = 'slotkeep-cluster';
/** Version 1 has no checksum, and none of the fields that have a default. */
const FORMAT_VERSION = 2;
const RETRY_MS = 100;
const MIN_RESERVE_BYTES = 64 * 1024;
const REDIS_NODES_LINE = /^[0-9a-f]{40} \S*:\d+/;

const headerSchema = z.looseObject({ format: z.literal(FORMAT), version: z.int(), checksum: z.int().optional() });

/**
 * Resolves to undefined if the file does not exist. Throws a message for the operator if it is unreadable or corrupt.
 */
export async function loadState(disk: Disk, path: string): Promise<StoredState | undefined> {
  const content = await readEntireFile(disk, path).catch((error: Error) => {
    throw new Error(`${path} cannot be read: ${error.message}`);
  });
  if (content === undefined) return undefined;
  const text = content.toString();
  if (REDIS_NODES_LINE.test(text)) {
    throw new Error(
      `${path} was written by Redis or Valkey, whose clusters Slotkeep cannot join. Move it away, or set cluster-config-file to another name.`,
    );
  }

  const createCorruptFileError = (cause: string) =>
    new Error(
      `${path} is corrupt (${cause}). Move it away to start this node under a new id, then add it to its cluster again with slotkeep add-node.`,
    );
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    throw createCorruptFileError('invalid JSON');
  }
  if (!headerSchema.safeParse(json).success) throw createCorruptFileError('no format header');
  const { format: _, version, checksum, ...fields } = json as z.infer<typeof headerSchema>;
  if (version < 1 || version > FORMAT_VERSION) {
    throw new Error(
      `${path} has format ${version}, and this Slotkeep reads 1 to ${FORMAT_VERSION}. Run the release that wrote it.`,
    );
  }
  const { data, error } = storedStateSchema.safeParse(fields);
  if (error)
    throw createCorruptFileError([error.issues[0].path.join('.'), error.issues[0].message].filter(Boolean).join(': '));
  if (version > 1 && checksum !== crc32(JSON.stringify(fields))) throw createCorruptFileError('checksum mismatch');
  return data;
}

export class StateFile {
  /** True while a write that failed for lack of space is being retried. */
  isDiskFull = false;
  private readonly path: string;
  /** Holds space that is released when the disk is full, so that the node can still vote and hand over. */
  private readonly reservePath: string;
  private readonly getState: () => StoredState;
  private readonly onDiskFullChange: () => void;
  private lastWrite: Promise<StoredState> | undefined;
  private isWriteQueued = false;
  private reserveBytes = 0;
  private readonly platform: Platform;

  constructor(platform: Platform, path: string, getState: () => StoredState, onDiskFullChange = (): void => {}) {
    this.platform = platform;
    this.path = path;
    this.reservePath = `${path}.reserve`;
    this.getState = getState;
    this.onDiskFullChange = onDiskFullChange;
  }

  /**
   * Resolves to the current state, or a later one, once that is on disk. Calls during a write share the next write.
   * A full disk is retried without a timeout. After any other failure the file's content is unknown, and later calls
   * fail.
   */
  save(): Promise<StoredState> {
    if (!this.isWriteQueued || !this.lastWrite) {
      this.isWriteQueued = true;
      this.lastWrite = Promise.resolve(this.lastWrite).then(async () => {
        this.isWriteQueued = false;
        const state = this.getState();
        await this.write(state);
        return state;
      });
    }
    return this.lastWrite;
  }

  private async write(state: StoredState): Promise<void> {
    const checksum = crc32(JSON.stringify(state));
    const text = `${JSON.stringify({ format: FORMAT, version: FORMAT_VERSION, checksum, ...state })}\n`;
    if (!(await this.tryWrite(text))) {
      this.reserveBytes = 0;
      await this.platform.disk.remove(this.reservePath);
      while (!(await this.tryWrite(text))) {
        this.setDiskFull(true);
        await this.platform.timers.sleep(RETRY_MS);
      }
      this.setDiskFull(false);
    }
    // The reserve is a precaution, so a failure to create it is ignored.
    if (this.reserveBytes < 2 * text.length) await this.reserveSpace(4 * text.length).catch(() => {});
  }

  /** Resolves to false if the disk is full. */
  private async tryWrite(text: string): Promise<boolean> {
    try {
      await this.platform.disk.replaceFile(this.path, text, { isPrivate: true, temporarySuffix: '.tmp' });
      return true;
    } catch (error) {
      if (!isOutOfSpace(error)) throw error;
      return false;
    }
  }

  private async reserveSpace(requestedBytes: number): Promise<void> {
    const sizeBytes = Math.max(requestedBytes, MIN_RESERVE_BYTES);
    const { disk, random } = this.platform;
    if ((await disk.getFreeBytes(dirname(this.path))) < 2 * sizeBytes) return;
    // Random bytes, which a compressing file system cannot shrink.
    await withFile(disk, this.reservePath, 'create', (file) => writeFully(file, random.nextBytes(sizeBytes), 0));
    this.reserveBytes = sizeBytes;
  }

  private setDiskFull(isDiskFull: boolean): void {
    if (isDiskFull === this.isDiskFull) return;
    this.isDiskFull = isDiskFull;
    this.onDiskFullChange();
  }
}
