/**
 * Computes the commit offset that the reads of the current execution unit require.
 *
 * A write is applied before it is committed and may still be lost, so the reply to a read that saw it must wait for
 * that commit too. A small table stores, by key hash, the log's head after the last write. A hash collision only makes
 * a reply wait longer than necessary.
 */
const BUCKET_COUNT = 8192;

export class LastWriteOffsets {
  /** False while every write counts as committed immediately. */
  isEnabled = false;
  /** The highest offset that the current unit's reads require so far. */
  private requiredOffset = 0;
  private readonly offsets = new Float64Array(BUCKET_COUNT);
  /** The offset of the last write that affected every key, such as FLUSHALL. */
  private floorOffset = 0;
  private readonly writtenBuckets: number[] = [];
  private wroteAll = false;

  recordRead(hash: number): void {
    this.requiredOffset = Math.max(this.requiredOffset, this.offsets[hash & (BUCKET_COUNT - 1)], this.floorOffset);
  }

  /** Records a read of state that only `recordWriteToAll` covers, such as function libraries. */
  recordKeylessRead(): void {
    this.requiredOffset = Math.max(this.requiredOffset, this.floorOffset);
  }

  recordWrite(hash: number): void {
    if (this.writtenBuckets.length < BUCKET_COUNT) this.writtenBuckets.push(hash & (BUCKET_COUNT - 1));
    else this.wroteAll = true;
  }

  recordWriteToAll(): void {
    this.wroteAll = true;
  }

  /** Stores `head` for the unit's writes, and returns the offset that its reads require. */
  finish(head: number): number {
    const { writtenBuckets, requiredOffset } = this;
    while (writtenBuckets.length > 0) this.offsets[writtenBuckets.pop() as number] = head;
    if (this.wroteAll) this.floorOffset = head;
    this.wroteAll = false;
    this.requiredOffset = 0;
    return Math.min(requiredOffset, head);
  }
}
