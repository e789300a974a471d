/**
 * The change log: every write's effect, as RESP, in a ring buffer.
 *
 * An offset counts bytes since the history began. Readers, such as the AOF and
 * the replicas, each follow at their own offset. The ring keeps the latest
 * `backlogBytes` for a reader that reconnects, and never drops a byte that a
 * current reader still needs.
 */
import assert from 'node:assert';
import { Buf, copyBytes, EMPTY_BUF } from '../protocol/bytes.ts';

export interface LogReader {
  /** The reader still needs the bytes from here on. */
  readonly offset: number;
  /** Called when the log grows. It runs inside a write, so it should only schedule the read. */
  wake(): void;
}

export class ChangeLog {
  /** The offset after the last byte. It always lies between two writes. */
  head = 0;
  /** The offset of the oldest byte that can still be read. */
  tail = 0;
  /** The highest offset that this node knows to be committed. It may lag the true one, and never passes `head`. */
  committedOffset = 0;
  /** Only commands that change no data, such as PING, follow this offset. */
  dataEndOffset = 0;
  /** True while the log has a reader or keeps a backlog. Otherwise writes are not encoded. */
  isActive = false;
  /** True on a replica: the log holds the primary's stream, so local writes are not appended. */
  private isMirror = false;
  backlogBytes = 1024 * 1024;
  /** If true, writes are logged even without a reader, for replicas that may reconnect. */
  keepsBacklog = false;
  private ring = EMPTY_BUF;
  /** The index of the head in `ring`. It is cached because `%` on doubles would cost more than the copy. */
  private headIndex = 0;
  private readers: LogReader[] = [];

  get sizeBytes(): number {
    return this.ring.size;
  }

  addReader(reader: LogReader): void {
    assert(reader.offset >= this.tail && reader.offset <= this.head, 'a reader starts outside the log');
    this.readers = [...this.readers, reader];
    this.updateIsActive();
  }

  removeReader(reader: LogReader): void {
    this.readers = this.readers.filter((other) => other !== reader);
    this.updateIsActive();
  }

  setMirror(isMirror: boolean): void {
    this.isMirror = isMirror;
    this.updateIsActive();
  }

  keepBacklog(): void {
    this.keepsBacklog = true;
    this.updateIsActive();
  }

  recordCommitted(offset: number): void {
    this.committedOffset = Math.max(this.committedOffset, Math.min(offset, this.head));
  }

  /** Empties the log and continues at `offset`. No reader may have unread bytes. */
  restartAt(offset: number): void {
    this.head = this.tail = this.dataEndOffset = offset;
    this.committedOffset = 0;
  }

  /** Appends `size` bytes, of which only the first `dataBytes` modify data. */
  append(from: Buf, start: number, size: number, dataBytes = size): void {
    const { readers } = this;
    this.ensureCapacity(size);
    if (dataBytes > 0) this.dataEndOffset = this.head + dataBytes;
    this.write(from, start, size);
    for (let i = 0; i < readers.length; i++) readers[i].wake();
  }

  /** Sizes the ring for the backlog, or for the readers' unread bytes plus `extraBytes` if that is more. */
  ensureCapacity(extraBytes: number): void {
    const { readers } = this;
    let minReaderOffset = this.head;
    for (let i = 0; i < readers.length; i++) minReaderOffset = Math.min(minReaderOffset, readers[i].offset);
    const requiredBytes = Math.max(this.head + extraBytes - minReaderOffset, this.backlogBytes);
    if (requiredBytes > this.ring.size || requiredBytes * 4 < this.ring.size) this.resize(requiredBytes);
  }

  /** The bytes from `offset` to the head, or to the end of the ring if that comes first. Valid until the next append. */
  read(offset: number): Buffer {
    assert(offset >= this.tail && offset <= this.head, 'a read is outside the log');
    const distance = this.head - offset;
    const index = distance <= this.headIndex ? this.headIndex - distance : this.headIndex - distance + this.ring.size;
    return this.ring.bytes.subarray(index, Math.min(index + distance, this.ring.size));
  }

  private updateIsActive(): void {
    this.isActive = (this.readers.length > 0 || this.keepsBacklog) && !this.isMirror;
  }

  private write(from: Buf, start: number, size: number): void {
    const { ring } = this;
    const index = this.headIndex;
    const bytesBeforeWrap = Math.min(size, ring.size - index);
    copyBytes(from, start, ring, index, bytesBeforeWrap);
    if (bytesBeforeWrap < size) copyBytes(from, start + bytesBeforeWrap, ring, 0, size - bytesBeforeWrap);
    this.headIndex = index + size >= ring.size ? index + size - ring.size : index + size;
    this.head += size;
    this.tail = Math.max(this.tail, this.head - ring.size);
  }

  private resize(requiredBytes: number): void {
    const ring = Buf.allocate(requiredBytes === this.backlogBytes ? requiredBytes : requiredBytes * 2);
    this.tail = Math.max(this.tail, this.head - ring.size);
    const chunks: Buf[] = [];
    for (let offset = this.tail; offset < this.head; offset += chunks[chunks.length - 1].size) {
      chunks.push(new Buf(this.read(offset)));
    }
    this.ring = ring;
    this.headIndex = 0;
    this.head = this.tail;
    for (const chunk of chunks) this.write(chunk, 0, chunk.size);
  }
}
