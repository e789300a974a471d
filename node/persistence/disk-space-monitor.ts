/**
 * Tracks the free space beside the AOF, so that a write is rejected before it runs instead of being stuck afterwards.
 *
 * Another program or a quota can take the space without notice. For that case the node holds a reservation, which it
 * releases in parts: for the writes that have already run, and for small files such as the cluster state file.
 */
import type { Disk, SpaceReservation } from '../platform/disk.ts';

const MEBIBYTE = 1024 * 1024;
/** No write is admitted that would leave less. It also absorbs the framing, and effects larger than their command. */
const WRITE_MARGIN_BYTES = 3 * MEBIBYTE;
/** With less than this above the margin, the disk counts as full and every write is rejected. */
const MIN_USABLE_BYTES = MEBIBYTE;
/** Space for small files. Not even a replica's AOF, whose writes cannot be rejected, uses it. */
const SMALL_FILE_MARGIN_BYTES = MEBIBYTE / 2;
/** The bytes admitted per measurement. The reservation covers them if the space has been taken since. */
const MAX_UNMEASURED_BYTES = MEBIBYTE;
const RESERVATION_BYTES = 4 * MEBIBYTE;
const RELEASE_STEP_BYTES = MEBIBYTE / 4;
/** The reservation is taken only if writes stay admitted afterwards. */
const MIN_FREE_AFTER_RESERVATION_BYTES = 8 * MEBIBYTE;

export class DiskSpaceMonitor {
  private readonly disk: Disk;
  private readonly directory: string;
  private readonly onChange: () => void;
  /** The last measurement, less what the AOF has written since. */
  private freeBytes = Number.POSITIVE_INFINITY;
  private writtenBytes = 0;
  /** The value of `writtenBytes` at which to measure again: when half of the usable space is used. */
  private nextMeasurementBytes = 0;
  private admittedBytes = 0;
  private reservation: SpaceReservation | undefined;
  private reservedBytes = 0;
  private workQueue: Promise<void> = Promise.resolve();
  private queuedWorkCount = 0;

  /** `onChange` is called after each measurement. */
  constructor(disk: Disk, directory: string, onChange: () => void) {
    this.disk = disk;
    this.directory = directory;
    this.onChange = onChange;
  }

  /** How many more bytes may be logged, given that `unwrittenBytes` are logged and not yet in the file. */
  getUsableBytes(unwrittenBytes: number): number {
    return this.freeBytes - WRITE_MARGIN_BYTES - unwrittenBytes;
  }

  /** Returns true if a write of `sizeBytes` may run. Measures synchronously, since a burst outruns the timer. */
  admitWrite(sizeBytes: number, unwrittenBytes: number): boolean {
    this.admittedBytes += sizeBytes;
    if (this.admittedBytes > MAX_UNMEASURED_BYTES) {
      this.admittedBytes = 0;
      try {
        this.freeBytes = this.disk.getFreeBytesSync(this.directory);
      } catch {
        // As in `measure`, a failed write then reports a full disk.
      }
    }
    return sizeBytes <= this.getUsableBytes(unwrittenBytes);
  }

  isFull(unwrittenBytes: number): boolean {
    return this.getUsableBytes(unwrittenBytes) < MIN_USABLE_BYTES;
  }

  /** Based on the last measurement. */
  hasSpaceFor(sizeBytes: number): boolean {
    return this.freeBytes - sizeBytes >= SMALL_FILE_MARGIN_BYTES;
  }

  recordWrite(sizeBytes: number): void {
    this.freeBytes -= sizeBytes;
    this.writtenBytes += sizeBytes;
    if (this.writtenBytes > this.nextMeasurementBytes) void this.refresh();
  }

  /** Measures the free space, and takes or releases the reservation as that requires. Never rejects. */
  refresh(): Promise<void> {
    if (this.queuedWorkCount > 0) return this.workQueue;
    return this.enqueue(async () => {
      await this.measure();
      const remainingBytes = this.freeBytes - (RESERVATION_BYTES - this.reservedBytes);
      if (remainingBytes >= MIN_FREE_AFTER_RESERVATION_BYTES) await this.resizeReservation(RESERVATION_BYTES);
      else if (!this.hasSpaceFor(0)) await this.release(SMALL_FILE_MARGIN_BYTES - this.freeBytes);
    });
  }

  /** Measures, and releases as much of the reservation as makes `hasSpaceFor(sizeBytes)` true, if that is possible. */
  makeSpaceFor(sizeBytes: number): Promise<void> {
    return this.enqueue(async () => {
      await this.measure();
      const missingBytes = sizeBytes + SMALL_FILE_MARGIN_BYTES - this.freeBytes;
      if (missingBytes > 0 && missingBytes <= this.reservedBytes) await this.release(missingBytes);
    });
  }

  /** Releases space after a write of `sizeBytes` failed with ENOSPC, regardless of the last measurement. */
  releaseAfterFailure(sizeBytes: number): Promise<void> {
    return this.enqueue(() => this.release(sizeBytes + SMALL_FILE_MARGIN_BYTES));
  }

  private enqueue(task: () => Promise<void>): Promise<void> {
    this.queuedWorkCount++;
    this.workQueue = this.workQueue.then(task).then(() => {
      this.queuedWorkCount--;
      this.onChange();
    });
    return this.workQueue;
  }

  private async measure(): Promise<void> {
    const { writtenBytes } = this;
    // If the file system does not report its free space, a failed write does.
    const measuredBytes = await this.disk.getFreeBytes(this.directory).catch(() => Number.POSITIVE_INFINITY);
    this.freeBytes = measuredBytes - (this.writtenBytes - writtenBytes);
    this.nextMeasurementBytes = this.writtenBytes + Math.max(this.getUsableBytes(0) / 2, 0);
  }

  /** Rounds up to a multiple of any file system's block size. */
  private release(sizeBytes: number): Promise<void> {
    const roundedBytes = Math.ceil(sizeBytes / RELEASE_STEP_BYTES) * RELEASE_STEP_BYTES;
    return this.resizeReservation(Math.max(this.reservedBytes - roundedBytes, 0));
  }

  private async resizeReservation(sizeBytes: number): Promise<void> {
    if (sizeBytes === this.reservedBytes) return;
    try {
      this.reservation ??= await this.disk.reserveSpace(this.directory);
      await this.reservation.resize(sizeBytes);
      this.reservedBytes = sizeBytes;
    } catch {
      // The reservation keeps its size, and the next refresh retries.
    }
    await this.measure();
  }
}
