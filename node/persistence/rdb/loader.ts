/**
 * Loads an RDB file from chunks of any size, as they come from a disk or a socket.
 *
 *     const loader = new RdbLoader(keyspace, new LiveDatabases(keyspace), { dropsExpired: true });
 *     for await (const chunk of source) await loader.write(chunk);
 *     loader.end();
 *
 * Bytes pass through a small window, which grows only for a larger element, and only as its bytes arrive. `write` also
 * decompresses a file that Valkey has compressed as a whole. Function libraries are collected in `contents`, and the
 * caller installs them.
 */
import { ENVELOPE_MAGIC, EnvelopeDecompressor } from '../../codec/compression/envelope.ts';
import { CHECKSUM_BYTES, Crc64 } from '../../codec/crc64.ts';
import { checkFormat, FormatError, Version } from '../../codec/format.ts';
import { EXCERPT_BYTES, RdbReader } from '../../codec/reader.ts';
import type { Job } from '../../keyspace/background.ts';
import type { Keyspace } from '../../keyspace/keyspace.ts';
import { Buf } from '../../protocol/bytes.ts';
import { type Destination, DuplicateKeyError } from './destinations.ts';
import { type RdbContents, RdbParser } from './parser.ts';

export interface LoadOptions {
  /**
   * For a primary that starts from the file alone. Expired keys are kept on a replica, in an AOF, and in a file that
   * has a replication id, since a DEL will follow.
   */
  dropsExpired?: boolean;
}

/** The message includes the offset, the key and the reason. The caller adds the file name. */
export class RdbError extends Error {
  readonly offset: number;
  readonly reason: string;
  /** The start of the key, as a byte string. */
  readonly key: string | undefined;

  constructor(offset: number, reason: string, key: string | undefined) {
    const excerpt = key?.slice(0, EXCERPT_BYTES);
    const keyClause = excerpt === undefined ? '' : `, key ${JSON.stringify(Buffer.from(excerpt, 'latin1').toString())}`;
    super(`at offset ${offset}${keyClause}: ${reason}`);
    this.offset = offset;
    this.reason = reason;
    this.key = excerpt;
  }
}

/** Returns true if `head`, of at least 6 bytes, is the start of an RDB file. */
export function startsWithRdb(head: Buffer): boolean {
  return ['REDIS', 'VALKEY', ENVELOPE_MAGIC].some((magic) => head.toString('latin1').startsWith(magic));
}

/** The number of bytes that one step reads: a few thousand elements at most. */
const STEP_BYTES = 16 * 1024;
const WINDOW_BYTES = 4 * STEP_BYTES;

export class RdbLoader {
  readonly contents: RdbContents;
  /** True once the checksum has matched and the destination has every key. */
  isDone = false;
  /** Once done: the slice of the last chunk that follows the checksum. */
  rest: Buffer = Buffer.alloc(0);
  private readonly keyspace: Keyspace;
  private readonly destination: Destination;
  private readonly input = new RdbReader();
  private readonly parser: RdbParser;
  private readonly job: Job;
  private readonly crc = new Crc64();
  /** The number of bytes before the window, all of which are included in `crc`. */
  private consumedBytes = 0;
  private isAborted = false;
  /** The first bytes, until there are enough to tell whether the file is compressed. */
  private head: Buffer | undefined = Buffer.alloc(0);
  private decompressor: EnvelopeDecompressor | undefined = undefined;
  private sliceMs: number | undefined = undefined;

  constructor(keyspace: Keyspace, destination: Destination, { dropsExpired = false }: LoadOptions = {}) {
    this.keyspace = keyspace;
    this.destination = destination;
    this.input.buf = Buf.allocate(WINDOW_BYTES);
    this.input.mayReceiveMore = true;
    this.parser = new RdbParser(this.input, keyspace, destination, dropsExpired);
    this.contents = this.parser.contents;
    this.job = this.readFile();
  }

  /** The number of bytes read. Once done, the size of the file. */
  get offset(): number {
    return this.decompressor?.consumedBytes ?? this.consumedBytes + this.input.offset;
  }

  /** Reads `chunk` in time slices, between which clients are served. Afterwards `chunk` may be reused. */
  async write(chunk: Buffer, sliceMs?: number): Promise<void> {
    this.sliceMs = sliceMs;
    const bytes = this.head === undefined ? chunk : this.detectCompression(this.head, chunk);
    const { decompressor } = this;
    if (decompressor === undefined) return this.runInSlices(this.push(bytes));
    if (this.isAborted) return;
    const rest = await decompressor.write(bytes).catch((error) => this.fail(error));
    if (!decompressor.isDone) return;
    await this.runInSlices(this.parseWindow());
    if (!this.isAborted) this.end();
    this.rest = rest;
  }

  /** Reads a chunk of an uncompressed file in small steps. On an RdbError, all memory has been freed. */
  *push(chunk: Buffer): Job {
    const { input } = this;
    let offset = 0;
    while (offset < chunk.length && !this.isDone && !this.isAborted) {
      const size = Math.min(chunk.length - offset, STEP_BYTES);
      this.ensureCapacity(size);
      input.end += chunk.copy(input.buf.bytes, input.end, offset, offset + size);
      offset += size;
      yield* this.parseWindow();
    }
    if (!this.isDone) return;
    this.rest = chunk.subarray(offset - (input.end - input.offset));
    input.end = input.offset;
  }

  /** Signals the end of the input. Throws an RdbError unless the file was complete. */
  end(): void {
    if (this.isDone) return;
    const key = this.parser.currentKey?.getExcerpt();
    this.abort();
    throw new RdbError(
      this.decompressor?.consumedBytes ?? this.consumedBytes + this.input.end,
      'unexpected end of file',
      key,
    );
  }

  /** Stops the load, even within a chunk, and frees the keys read so far. No effect once done. */
  abort(): void {
    if (this.isDone) return;
    this.isAborted = true;
    this.parser.abandon();
    this.destination.abort();
  }

  /** Returns the bytes that are ready to be read: none while `head` and `chunk` are too short to tell. */
  private detectCompression(head: Buffer, chunk: Buffer): Buffer {
    const bytes = head.length === 0 ? chunk : Buffer.concat([head, chunk]);
    this.head = bytes.length < ENVELOPE_MAGIC.length ? Buffer.from(bytes) : undefined;
    if (bytes.toString('latin1', 0, ENVELOPE_MAGIC.length) === ENVELOPE_MAGIC) {
      this.decompressor = new EnvelopeDecompressor(async (content) => {
        // Decompression resumes outside the platform, so the node may have been disposed since.
        await this.keyspace.platform.timers.yieldToEventLoop();
        await this.runInSlices(this.push(content));
      });
    }
    return this.head === undefined ? bytes : Buffer.alloc(0);
  }

  private async runInSlices(job: Job): Promise<void> {
    while (!this.keyspace.background.runSlice(job, this.sliceMs)) await this.keyspace.background.waitForSlice();
  }

  /** Steps the parser until it needs more bytes than the window has. */
  private *parseWindow(): Job {
    while (!this.isDone && !this.isAborted) {
      this.keyspace.activate();
      try {
        this.isDone = this.job.next().done === true;
      } catch (error) {
        this.fail(error);
      }
      yield;
      if (this.input.needsInput) return;
    }
  }

  private fail(error: unknown): never {
    this.abort();
    if (error instanceof DuplicateKeyError) throw new RdbError(this.offset, error.message, error.key);
    if (error instanceof FormatError)
      throw new RdbError(this.offset, error.message, this.parser.currentKey?.getExcerpt());
    throw error;
  }

  private *readFile(): Job {
    const { input } = this;
    yield* this.parser.run();
    if (input.version >= Version.FirstWithChecksum) yield* this.readChecksum();
    // A compressed file's checksum is at the end of its frame, and must be verified before the keys are installed.
    while (this.decompressor !== undefined) {
      checkFormat(!input.hasFields(1), 'the compressed frame has data after the end of the RDB file');
      if (this.decompressor.isDone) break;
      yield;
    }
    input.needsInput = false;
    yield* this.destination.finish();
  }

  private *readChecksum(): Job {
    const { input, crc } = this;
    while (!input.hasFields(CHECKSUM_BYTES)) yield;
    // A checksum of zero means that the writer computed none.
    const isMatch = crc.update(input.buf, 0, input.offset).matches(input.buf, input.offset);
    checkFormat(isMatch || input.buf.view.getBigInt64(input.offset) === 0n, 'the checksum does not match');
    input.skip(CHECKSUM_BYTES);
  }

  /** Discards the consumed bytes of the window, and grows it if `sizeBytes` more still do not fit. */
  private ensureCapacity(sizeBytes: number): void {
    const { input } = this;
    const { buf, offset } = input;
    const keptBytes = input.end - offset;
    const neededBytes = keptBytes + sizeBytes;
    this.crc.update(buf, 0, offset);
    if (neededBytes > buf.size) input.buf = Buf.allocate(2 * neededBytes);
    if (offset > 0 || input.buf !== buf) buf.bytes.copy(input.buf.bytes, 0, offset, input.end);
    this.consumedBytes += offset;
    input.offset = 0;
    input.end = keptBytes;
  }
}
