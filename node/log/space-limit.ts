/** Keeps a large file, such as a snapshot or a spill file, from taking the space that the AOF and small files need. */
import { constants } from 'node:os';

const MEBIBYTE = 1024 * 1024;
/** The reserve is half of the initially free space, within these bounds. */
const MIN_RESERVED_BYTES = MEBIBYTE;
const MAX_RESERVED_BYTES = 8 * MEBIBYTE;
/** Other writers use the disk too, so free space is measured again after at most this many bytes. */
const MAX_ALLOWANCE_BYTES = MEBIBYTE;
/** A manifest or the snapshot of an empty node may use the reserve. */
const SMALL_FILE_BYTES = 16 * 1024;

export class SpaceLimit {
  private readonly getFreeBytes: () => Promise<number>;
  private reservedBytes: number | undefined;
  private allowanceBytes = SMALL_FILE_BYTES;

  constructor(getFreeBytes: () => Promise<number>) {
    this.getFreeBytes = getFreeBytes;
  }

  /** Call this before each write of `sizeBytes`. Rejects with the code ENOSPC if the write would use the reserve. */
  async claim(sizeBytes: number): Promise<void> {
    this.allowanceBytes -= sizeBytes;
    if (this.allowanceBytes >= 0) return;
    // If the file system does not report its free space, the write itself fails.
    const freeBytes = await this.getFreeBytes().catch(() => Number.POSITIVE_INFINITY);
    this.reservedBytes ??= Math.min(Math.max(freeBytes / 2, MIN_RESERVED_BYTES), MAX_RESERVED_BYTES);
    this.allowanceBytes = Math.min((freeBytes - this.reservedBytes - sizeBytes) / 2, MAX_ALLOWANCE_BYTES);
    if (this.allowanceBytes >= 0) return;
    const message = `ENOSPC: ${freeBytes} bytes are free on the disk, and ${Math.ceil(this.reservedBytes)} are reserved`;
    throw Object.assign(new Error(message), { code: 'ENOSPC', errno: -constants.errno.ENOSPC });
  }
}
