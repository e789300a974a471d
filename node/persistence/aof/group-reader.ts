/** Reads the groups of a part, and yields a payload only after its checksum has been verified. */
import { crc32 } from 'node:zlib';
import { type DiskFile, readRange } from '../../platform/disk.ts';
import { CHUNK_BYTES, computeChecksum, readChunks } from '../file-chunks.ts';
import { GroupLineParser, MAX_HEADER_BYTES, MAX_TRAILER_BYTES, type PartEnd, TRAILER_SUFFIX_BYTES } from './groups.ts';

/** A larger group is read twice, to verify it and to yield it, instead of being buffered. */
const MAX_WINDOW_BYTES = 8 * CHUNK_BYTES;

export class GroupReader {
  /** The file offset after the last verified group, and the running checksum there. */
  position: number;
  checksum: number;
  /** From the last verified trailer. */
  committedOffset: number | undefined;
  writtenAtMs: number | undefined;
  private readonly file: DiskFile;
  private readonly sizeBytes: number;
  private readonly parser = new GroupLineParser();
  private totalPayloadBytes = 0;
  /** For each group in the current batch: the offset of its payload in the concatenated payloads, and in the file. */
  private payloadOffsets: number[] = [];
  private payloadPositions: number[] = [];

  constructor(file: DiskFile, sizeBytes: number, start: PartEnd) {
    this.file = file;
    this.sizeBytes = sizeBytes;
    this.position = start.sizeBytes;
    this.checksum = start.checksum;
  }

  /** Stops at the end of the file, or before the first bytes that are not an intact group. */
  async *readPayloads(): AsyncGenerator<Buffer> {
    const { file, parser } = this;
    const buffer = Buffer.allocUnsafeSlow(Math.min(MAX_WINDOW_BYTES, this.sizeBytes));
    for (;;) {
      const start = this.position;
      if (!parser.parseHeader(await readRange(file, start, MAX_HEADER_BYTES), 0, start)) return;
      const payloadStart = start + parser.lineEnd;
      const payloadEnd = payloadStart + parser.payloadBytes;
      const windowBytes = Math.max(payloadEnd + MAX_TRAILER_BYTES - start, CHUNK_BYTES);
      this.payloadOffsets = [];
      this.payloadPositions = [];
      if (windowBytes > MAX_WINDOW_BYTES) {
        if (!(await this.verifyLargeGroup(payloadStart, payloadEnd))) return;
        yield* readChunks(file, payloadStart, payloadEnd);
      } else {
        const readBytes = await file.read(buffer.subarray(0, windowBytes), start);
        const payloads = this.extractPayloads(buffer.subarray(0, readBytes));
        if (this.position === start) return;
        yield payloads;
      }
    }
  }

  /** Converts an offset in the concatenated payloads, within the current batch, to a file offset. */
  getFilePosition(payloadOffset: number): number {
    const index = this.payloadOffsets.findLastIndex((offset) => offset <= payloadOffset);
    return index < 0 ? this.position : this.payloadPositions[index] + payloadOffset - this.payloadOffsets[index];
  }

  /** Moves the payloads of the intact groups at the start of `window` together, so that they replay in full batches. */
  private extractPayloads(window: Buffer): Buffer {
    const { parser, position: windowPosition } = this;
    let size = 0;
    for (let offset = 0; parser.parseHeader(window, offset, this.position); offset = parser.lineEnd) {
      const payloadStart = parser.lineEnd;
      const payloadEnd = payloadStart + parser.payloadBytes;
      if (!parser.parseTrailer(window, payloadEnd)) break;
      const checksummedBytes = new Uint8Array(
        window.buffer,
        window.byteOffset + offset,
        parser.lineEnd - TRAILER_SUFFIX_BYTES - offset,
      );
      if (crc32(checksummedBytes, this.checksum) !== parser.checksum) break;
      this.acceptGroup(windowPosition + payloadStart, windowPosition + parser.lineEnd);
      window.copyWithin(size, payloadStart, payloadEnd);
      size += parser.payloadBytes;
    }
    return window.subarray(0, size);
  }

  private async verifyLargeGroup(payloadStart: number, payloadEnd: number): Promise<boolean> {
    const { file, parser } = this;
    if (!parser.parseTrailer(await readRange(file, payloadEnd, MAX_TRAILER_BYTES), 0)) return false;
    const end = payloadEnd + parser.lineEnd;
    const checksum = await computeChecksum(file, this.position, end - TRAILER_SUFFIX_BYTES, this.checksum);
    if (checksum === parser.checksum) this.acceptGroup(payloadStart, end);
    return checksum === parser.checksum;
  }

  private acceptGroup(payloadStart: number, end: number): void {
    const { parser } = this;
    this.payloadOffsets.push(this.totalPayloadBytes);
    this.payloadPositions.push(payloadStart);
    this.totalPayloadBytes += parser.payloadBytes;
    this.position = end;
    this.checksum = parser.checksum;
    this.committedOffset = parser.logOffset - parser.uncommittedBytes;
    this.writtenAtMs = parser.writtenAtMs;
  }
}
