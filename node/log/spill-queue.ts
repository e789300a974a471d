/**
 * A FIFO queue of bytes on disk, for a slow reader.
 *
 * The bytes are in a chain of files that are unlinked as soon as they are open. A crash therefore leaves no files, and
 * a file's space is freed once it has been read.
 */
import assert from 'node:assert';
import type { DiskFile } from '../platform/disk.ts';
import { writeFully } from '../platform/disk.ts';
import type { Platform } from '../platform/platform.ts';
import { generateRandomHex } from '../platform/random.ts';
import { SpaceLimit } from './space-limit.ts';

const FILE_BYTES = 64 * 1024 * 1024;
const READ_BYTES = 256 * 1024;

interface Segment {
  readonly file: DiskFile;
  writtenBytes: number;
  readBytes: number;
}

export class SpillQueue {
  /** The number of unread bytes. */
  sizeBytes = 0;
  private readonly segments: Segment[] = [];
  private readonly platform: Platform;
  private readonly spaceLimit: SpaceLimit;
  private readBuffer: Buffer | undefined;
  private isClosed = false;

  constructor(platform: Platform) {
    this.platform = platform;
    this.spaceLimit = new SpaceLimit(() => platform.disk.getFreeBytes('.'));
  }

  /** Resolves once the bytes may be reused. Calls must not overlap. */
  async push(bytes: Buffer): Promise<void> {
    await this.spaceLimit.claim(bytes.length);
    let lastSegment = this.segments.at(-1);
    if (lastSegment === undefined || lastSegment.writtenBytes >= FILE_BYTES) lastSegment = await this.addSegment();
    await writeFully(lastSegment.file, bytes, lastSegment.writtenBytes);
    lastSegment.writtenBytes += bytes.length;
    this.sizeBytes += bytes.length;
  }

  /**
   * Returns a chunk of the oldest bytes, valid until the next call. The queue must not be empty, and calls must not
   * overlap.
   */
  async shift(): Promise<Buffer> {
    assert(this.sizeBytes > 0, 'the spill queue is empty');
    const [firstSegment] = this.segments;
    this.readBuffer ??= Buffer.allocUnsafeSlow(READ_BYTES);
    const requestedBytes = Math.min(READ_BYTES, firstSegment.writtenBytes - firstSegment.readBytes);
    const buffer = this.readBuffer.subarray(0, requestedBytes);
    const bytesRead = await firstSegment.file.read(buffer, firstSegment.readBytes);
    firstSegment.readBytes += bytesRead;
    this.sizeBytes -= bytesRead;
    if (firstSegment.readBytes === firstSegment.writtenBytes && firstSegment.readBytes >= FILE_BYTES)
      this.dropSegment();
    return buffer.subarray(0, bytesRead);
  }

  /** Pending calls may reject. */
  close(): void {
    this.isClosed = true;
    while (this.segments.length > 0) this.dropSegment();
  }

  private async addSegment(): Promise<Segment> {
    const { disk, random } = this.platform;
    const path = `temp-spill-${generateRandomHex(random, 16)}`;
    const segment = { file: await disk.open(path, 'create'), writtenBytes: 0, readBytes: 0 };
    this.segments.push(segment);
    if (this.isClosed) this.close();
    await disk.remove(path);
    return segment;
  }

  private dropSegment(): void {
    // The file's contents are no longer needed, so a failure to close it loses nothing.
    this.segments
      .shift()
      ?.file.close()
      .catch(() => {});
  }
}
