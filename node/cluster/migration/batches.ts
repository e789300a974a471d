/**
 * Encodes a snapshot's keys, and later writes to them, as batches of commands that each run in about one time slice.
 */

import { CHECKSUM_BYTES } from '../../codec/crc64.ts';
import { formatHeader, Opcode, Version } from '../../codec/format.ts';
import { writePayload } from '../../codec/payload.ts';
import { RdbWriter, type WriterSettings } from '../../codec/writer.ts';
import type { Job } from '../../keyspace/background.ts';
import type { Entry } from '../../keyspace/entry.ts';
import type { Args } from '../../protocol/args.ts';
import { RespWriter } from '../../protocol/resp-writer.ts';

const BATCH_BYTES = 32 * 1024;

export class BatchWriter {
  private readonly output: (batch: Buffer) => void;
  private readonly writer = new RespWriter();
  private readonly payload: RdbWriter;
  private readonly rdbSettings: WriterSettings;
  /** Reset for each batch, so that every batch starts with SELECT. */
  private dbIndex = -1;

  constructor(rdbSettings: WriterSettings, output: (batch: Buffer) => void) {
    this.rdbSettings = rdbSettings;
    this.payload = new RdbWriter(rdbSettings);
    this.output = output;
  }

  writeCommand(dbIndex: number, args: Args): void {
    this.select(dbIndex).command(args);
    this.flushIfFull();
  }

  writeKey(dbIndex: number, entry: Entry): void {
    const { payload, writer } = this;
    const { expiry } = entry;
    if (entry.isString) {
      this.beginCommand(dbIndex, 'SET', entry, expiry === undefined ? 1 : 3);
      writer.bulk(entry.buf, entry.start, entry.size);
      if (expiry !== undefined) {
        writer.bulkText('PXAT');
        writer.bulkInteger(expiry);
      }
    } else {
      payload.size = 0;
      writePayload(payload, entry.type.rdb, entry);
      this.beginCommand(dbIndex, 'RESTORE', entry, 3);
      writer.bulkInteger(expiry ?? 0);
      writer.bulk(payload.buf, 0, payload.size);
      writer.bulkText('ABSTTL');
    }
    this.flushIfFull();
  }

  /** Writes `entry` as a single-key RDB file, in chunks. See chunked-restore.ts. */
  *writeLargeKey(dbIndex: number, entry: Entry): Job {
    const codec = entry.type.rdb;
    const file = new RdbWriter(this.rdbSettings);
    let chunkCount = 0;
    const sendChunk = (): void => {
      this.beginCommand(dbIndex, 'RESTORE-PIECE', entry, 2);
      this.writer.bulkInteger(chunkCount++);
      this.writer.bulk(file.buf, 0, file.size);
      file.size = 0;
      this.flushIfFull();
    };
    file.writeRawText(formatHeader(Version.Valkey));
    if (entry.expiry !== undefined) {
      file.writeByte(Opcode.ExpireTimeMs);
      file.writeInt64(entry.expiry);
    }
    file.writeByte(codec.getRdbType(entry));
    file.writeString(entry.buf, entry.keyStart, entry.keySize);
    for (const _ of codec.write(file, entry)) {
      if (file.size >= BATCH_BYTES) sendChunk();
      yield;
    }
    file.writeByte(Opcode.End);
    file.writeRawText('\0'.repeat(CHECKSUM_BYTES));
    sendChunk();
  }

  flush(): void {
    const { writer } = this;
    if (writer.size > 0) this.output(Buffer.from(writer.buf.bytes.subarray(0, writer.size)));
    writer.clear();
    this.dbIndex = -1;
  }

  private flushIfFull(): void {
    if (this.writer.size >= BATCH_BYTES) this.flush();
  }

  private beginCommand(dbIndex: number, name: string, { buf, keyStart, keySize }: Entry, argsAfterKey: number): void {
    const writer = this.select(dbIndex);
    writer.array(2 + argsAfterKey);
    writer.bulkText(name);
    writer.bulk(buf, keyStart, keySize);
  }

  private select(dbIndex: number): RespWriter {
    if (dbIndex !== this.dbIndex) this.writer.bulkTexts(['SELECT', String(dbIndex)]);
    this.dbIndex = dbIndex;
    return this.writer;
  }
}
