/** Passes the chunks of an RDB file to its output, one at a time and in order, and appends the checksum. */
import { CHECKSUM_BYTES, Crc64 } from '../../codec/crc64.ts';
import type { RdbWriter } from '../../codec/writer.ts';
import { Buf } from '../../protocol/bytes.ts';

/** Consumes the next bytes, and resolves once their buffer may be reused. Calls never overlap. */
export type RdbOutput = (chunk: Buffer) => Promise<unknown>;

export interface Chunk {
  readonly buf: Buf;
  readonly size: number;
}

/** A chunk ends at this size. Its buffer is twice as large, so that the last key nearly always fits. */
export const CHUNK_BYTES = 128 * 1024;
const MAX_POOLED_BUFFERS = 16;

export class ChunkQueue {
  /** The number of bytes that the output has accepted. */
  writtenBytes = 0;
  private readonly output: RdbOutput;
  private readonly crc: Crc64 | undefined;
  /** The first chunk is being written. */
  private readonly queue: Chunk[] = [];
  private readonly bufferPool: Buf[] = [];
  private writing: Promise<void> = Promise.resolve();
  private isClosed = false;

  constructor(output: RdbOutput, hasChecksum: boolean) {
    this.output = output;
    this.crc = hasChecksum ? new Crc64() : undefined;
  }

  get queuedChunkCount(): number {
    return this.queue.length;
  }

  /** Takes the buffer of `writer` as a chunk, and gives it an empty one. */
  takeChunk(writer: RdbWriter): Chunk {
    const chunk = { buf: writer.buf, size: writer.size };
    writer.buf = this.bufferPool.pop() ?? Buf.allocate(2 * CHUNK_BYTES);
    writer.size = 0;
    return chunk;
  }

  add(chunk: Chunk): void {
    if (this.queue.push(chunk) === 1) this.startWriting();
  }

  /** Resolves when at most `maxChunkCount` chunks are queued. Rejects if the output has failed. */
  async drainTo(maxChunkCount: number): Promise<void> {
    while (this.queue.length > maxChunkCount) await this.writing;
  }

  async finish(): Promise<void> {
    await this.drainTo(0);
    if (this.isClosed) return;
    // A checksum of zero means that none was computed.
    const checksum = new Buf(Buffer.alloc(CHECKSUM_BYTES));
    this.crc?.write(checksum, 0);
    await this.output(checksum.bytes);
    this.writtenBytes += CHECKSUM_BYTES;
  }

  /** After this call the output is not called again. */
  close(): void {
    this.isClosed = true;
  }

  private startWriting(): void {
    this.writing = this.writeFirst();
    // A failure stays in `writing`, with its chunk still queued, until the next `drainTo`.
    this.writing.catch(() => {});
  }

  private async writeFirst(): Promise<void> {
    // Yields first: chunks are added during commands, where the output must not run.
    await undefined;
    const [{ buf, size }] = this.queue;
    if (!this.isClosed) {
      this.crc?.update(buf, 0, size);
      await this.output(buf.bytes.subarray(0, size));
    }
    this.writtenBytes += size;
    this.queue.shift();
    if (buf.size === 2 * CHUNK_BYTES && this.bufferPool.length < MAX_POOLED_BUFFERS) this.bufferPool.push(buf);
    if (this.queue.length > 0) this.startWriting();
  }
}
