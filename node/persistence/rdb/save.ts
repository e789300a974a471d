/** Streams a snapshot as an RDB file, to a disk or a socket. */
import { once } from 'node:events';
import { formatHeader, Opcode, RdbType, Version } from '../../codec/format.ts';
import { RdbWriter, runToCompletion } from '../../codec/writer.ts';
import type { Job } from '../../keyspace/background.ts';
import type { Entry } from '../../keyspace/entry.ts';
import type { Keyspace } from '../../keyspace/keyspace.ts';
import type { SnapshotSink } from '../../keyspace/snapshot.ts';
import type { SnapshotOptions } from '../../keyspace/snapshots.ts';
import { CHUNK_BYTES, type Chunk, ChunkQueue, type RdbOutput } from './chunk-queue.ts';
import type { Dataset } from './dataset.ts';

export type AuxFields = Record<string, string | number>;

export interface SaveOptions extends SnapshotOptions {
  /** Called at the snapshot's point in time, before any output. Returns the aux fields, or throws to cancel. */
  begin?(): AuxFields;
  /** By default the libraries are saved unless `slots` is given. */
  includesFunctions?: boolean;
}

export interface SaveResult {
  readonly keys: number;
  readonly sizeBytes: number;
}

/**
 * The scan pauses above `SCAN_PAUSE_CHUNKS` queued chunks. Writers, which add old values, wait only at `FULL_CHUNKS`.
 */
const SCAN_PAUSE_CHUNKS = 4;
const FULL_CHUNKS = 64;

/**
 * Resolves when `output` has accepted the last byte. After a rejection `output` is not called again, though a call that
 * the signal interrupted may still be pending. With `slots`, the file contains only their keys.
 */
export async function saveRdb(dataset: Dataset, output: RdbOutput, options: SaveOptions = {}): Promise<SaveResult> {
  const { signal } = options;
  const chunkQueue = new ChunkQueue(output, dataset.keyspace.rdbSettings.hasChecksum);
  const sink = new RdbSink(dataset.keyspace, chunkQueue);
  const listenerController = new AbortController();
  try {
    await dataset.keyspace.snapshots.take(() => sink.begin(dataset, options.begin?.() ?? {}, options), options);
    signal?.throwIfAborted();
    const aborted = signal === undefined ? [] : [once(signal, 'abort', listenerController)];
    await Promise.race([sink.end(), ...aborted]);
    signal?.throwIfAborted();
    return { keys: sink.keys, sizeBytes: chunkQueue.writtenBytes };
  } finally {
    chunkQueue.close();
    listenerController.abort();
  }
}

/** A buffer of serialized keys that emits its own SELECTDB opcodes. */
class RdbBuffer extends RdbWriter {
  dbIndex = -1;
}

class RdbSink implements SnapshotSink {
  keys = 0;
  private readonly keyspace: Keyspace;
  private readonly chunkQueue: ChunkQueue;
  private readonly mainBuffer: RdbBuffer;
  /** Receives the keys that are saved while a large key is partly written. They follow that key in the file. */
  private readonly sideBuffer: RdbBuffer;
  private readonly sideChunks: Chunk[] = [];
  private isInLargeKey = false;
  /** For each database that has not been selected yet: its key count and its expiring key count. */
  private sizes: (number[] | undefined)[] = [];

  constructor(keyspace: Keyspace, chunkQueue: ChunkQueue) {
    this.keyspace = keyspace;
    this.mainBuffer = new RdbBuffer(keyspace.rdbSettings);
    this.sideBuffer = new RdbBuffer(keyspace.rdbSettings);
    this.chunkQueue = chunkQueue;
  }

  get isFull(): boolean {
    return this.chunkQueue.queuedChunkCount + this.sideChunks.length >= FULL_CHUNKS;
  }

  begin({ keyspace, libraries }: Dataset, aux: AuxFields, options: SaveOptions): this {
    const { mainBuffer } = this;
    const { slots, includesFunctions = slots === undefined } = options;
    const hasMemberExpiry = keyspace.databases.some(({ store }) => store.memberExpiryIndex.heap.size > 0);
    mainBuffer.writeRawText(formatHeader(hasMemberExpiry ? Version.Valkey : Version.Common));
    const fields = {
      'redis-bits': 64,
      ctime: Math.floor(keyspace.platform.clock.readWallMs() / 1000),
      'used-mem': keyspace.usedBytes,
      ...aux,
    };
    for (const [name, value] of Object.entries(fields)) {
      mainBuffer.writeByte(Opcode.Aux);
      mainBuffer.writeText(name);
      mainBuffer.writeText(String(value));
    }
    for (const { code } of includesFunctions ? libraries.values() : []) {
      mainBuffer.writeByte(Opcode.Library);
      mainBuffer.writeText(code);
    }
    if (slots !== undefined) return this;
    this.sizes = keyspace.databases.map(({ store }) => [store.size, store.expiryHeap.size]);
    return this;
  }

  save(dbIndex: number, entry: Entry): void {
    const buffer = this.isInLargeKey ? this.sideBuffer : this.mainBuffer;
    this.startKey(buffer, dbIndex, entry);
    if (entry.isString) buffer.writeString(entry.buf, entry.start, entry.size);
    else runToCompletion(entry.type.rdb.write(buffer, entry));
    if (buffer.size >= CHUNK_BYTES) this.flushBuffer(buffer);
  }

  *saveLarge(dbIndex: number, entry: Entry): Job {
    const { mainBuffer, sideBuffer } = this;
    this.isInLargeKey = true;
    this.startKey(mainBuffer, dbIndex, entry);
    for (const _ of entry.type.rdb.write(mainBuffer, entry)) {
      if (mainBuffer.size >= CHUNK_BYTES) this.flushBuffer(mainBuffer);
      yield;
    }
    this.isInLargeKey = false;
    if (mainBuffer.size >= CHUNK_BYTES || this.sideChunks.length > 0) this.flushBuffer(mainBuffer);
    if (sideBuffer.dbIndex < 0) return;
    for (const chunk of this.sideChunks.splice(0)) this.chunkQueue.add(chunk);
    mainBuffer.writeBytes(sideBuffer.buf, 0, sideBuffer.size);
    mainBuffer.dbIndex = sideBuffer.dbIndex;
    sideBuffer.size = 0;
    sideBuffer.dbIndex = -1;
  }

  waitForDrain(): Promise<void> {
    return this.chunkQueue.drainTo(SCAN_PAUSE_CHUNKS);
  }

  end(): Promise<void> {
    this.mainBuffer.writeByte(Opcode.End);
    this.flushBuffer(this.mainBuffer);
    return this.chunkQueue.finish();
  }

  private flushBuffer(buffer: RdbBuffer): void {
    if (buffer.size === 0) return;
    if (buffer === this.sideBuffer) this.sideChunks.push(this.chunkQueue.takeChunk(buffer));
    else this.chunkQueue.add(this.chunkQueue.takeChunk(buffer));
  }

  /** Writes the opcodes, the type byte and the key that precede a value. */
  private startKey(buffer: RdbBuffer, dbIndex: number, entry: Entry): void {
    const { accessClock } = this.keyspace;
    const { expiry } = entry;
    if (dbIndex !== buffer.dbIndex) this.selectDatabase(buffer, dbIndex);
    if (expiry !== undefined) {
      buffer.writeByte(Opcode.ExpireTimeMs);
      buffer.writeInt64(expiry);
    }
    if (accessClock.isLfu) {
      buffer.writeByte(Opcode.Frequency);
      buffer.writeByte(accessClock.getFrequency(entry));
    } else if (this.keyspace.rdbSettings.savesIdleTime) {
      buffer.writeByte(Opcode.IdleSeconds);
      buffer.writeLength(accessClock.getIdleSeconds(entry));
    }
    buffer.writeByte(entry.isString ? RdbType.String : entry.type.rdb.getRdbType(entry));
    buffer.writeString(entry.buf, entry.keyStart, entry.keySize);
    this.keys++;
  }

  private selectDatabase(buffer: RdbBuffer, dbIndex: number): void {
    buffer.dbIndex = dbIndex;
    buffer.writeByte(Opcode.Database);
    buffer.writeLength(dbIndex);
    const sizes = this.sizes[dbIndex];
    if (sizes === undefined) return;
    this.sizes[dbIndex] = undefined;
    buffer.writeByte(Opcode.DatabaseSizes);
    for (const size of sizes) buffer.writeLength(size);
  }
}
