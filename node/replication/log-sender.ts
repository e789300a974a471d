/**
 * Sends the change log to one replica, starting at an offset.
 *
 * While the replica keeps up, bytes go from the ring buffer directly to the socket, once per event loop iteration.
 * Bytes that it cannot take yet, during a full sync or because it is slow, spill to disk so that the ring does not
 * grow, and are sent from there first.
 */

import assert from 'node:assert';
import type { ChangeLog, LogReader } from '../log/change-log.ts';
import { SpillQueue } from '../log/spill-queue.ts';
import type { Platform } from '../platform/platform.ts';
import type { LinkWriter } from './link-writer.ts';

/** The ring may be overwritten while a write is pending, so such a write copies its bytes, at most this many. */
const PENDING_WRITE_BYTES = 64 * 1024;
const SPILL_CHUNK_BYTES = 4 * 1024 * 1024;
/** A lag below this stays in memory, however small the backlog. */
const MIN_SPILLED_LAG_BYTES = 1024 * 1024;

export class LogSender implements LogReader {
  /** The bytes before this offset have been written to the socket or spilled to disk. */
  offset: number;
  sentOffset: number;
  private readonly log: ChangeLog;
  private readonly linkWriter: LinkWriter;
  private readonly onFailure: (error: Error) => void;
  private spill: SpillQueue | undefined = undefined;
  private isOpen = false;
  private isStopped = false;
  private isScheduled = false;
  private isSending = false;
  private isSpilling = false;
  private readonly platform: Platform;

  /** Retains the log from `offset` on, and sends nothing until `open` is called. */
  constructor(
    platform: Platform,
    log: ChangeLog,
    offset: number,
    linkWriter: LinkWriter,
    onFailure: (error: Error) => void,
  ) {
    this.platform = platform;
    assert(offset >= log.tail && offset <= log.head, `offset ${offset} is not in the backlog`);
    this.log = log;
    this.offset = this.sentOffset = offset;
    this.linkWriter = linkWriter;
    this.onFailure = onFailure;
    log.addReader(this);
  }

  get spilledBytes(): number {
    return this.spill?.sizeBytes ?? 0;
  }

  open(): void {
    this.isOpen = true;
    this.wake();
  }

  stop(): void {
    this.isStopped = true;
    this.log.removeReader(this);
    this.spill?.close();
  }

  wake(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    this.platform.timers.setImmediate(this.sendPending);
  }

  private readonly sendPending = (): void => {
    this.isScheduled = false;
    if (this.isStopped) return;
    const { log } = this;
    if (this.isOpen && !this.isSending) {
      if (this.spill === undefined) this.sendFromRing();
      else this.sendFromSpill(this.spill);
    }
    if (!this.isSpilling && log.head - this.offset > Math.max(log.backlogBytes / 2, MIN_SPILLED_LAG_BYTES)) {
      this.spillOldest();
    }
  };

  private sendFromRing(): void {
    while (this.offset < this.log.head && !this.isSending) {
      const bytes = this.log.read(this.offset);
      let size = this.linkWriter.writeNow(bytes);
      if (size < bytes.length) {
        const unsentBytes = Buffer.from(bytes.subarray(size, size + PENDING_WRITE_BYTES));
        size += unsentBytes.length;
        this.trackPendingWrite(this.linkWriter.write(unsentBytes));
      }
      this.sentOffset = this.offset += size;
    }
  }

  private sendFromSpill(spill: SpillQueue): void {
    if (spill.sizeBytes > 0) {
      const pendingWrite = spill.shift().then((bytes) => {
        this.sentOffset += bytes.length;
        return this.linkWriter.write(bytes);
      });
      this.trackPendingWrite(pendingWrite);
    } else if (!this.isSpilling) {
      spill.close();
      this.spill = undefined;
      this.sendFromRing();
    }
  }

  private trackPendingWrite(pendingWrite: Promise<void>): void {
    this.isSending = true;
    pendingWrite.then(() => {
      this.isSending = false;
      this.wake();
    }, this.onFailure);
  }

  /**
   * The bytes stay valid until they are written: `offset` advances only then, and a resize leaves the old ring intact.
   */
  private spillOldest(): void {
    const bytes = this.log.read(this.offset).subarray(0, SPILL_CHUNK_BYTES);
    this.isSpilling = true;
    this.spill ??= new SpillQueue(this.platform);
    this.spill.push(bytes).then(() => {
      this.offset += bytes.length;
      this.isSpilling = false;
      this.wake();
    }, this.onFailure);
  }
}
