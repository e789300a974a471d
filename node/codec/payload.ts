/**
 * The payload of DUMP and RESTORE:
 *
 *   | type | value | RDB version | CRC-64 of the preceding bytes |
 *     1              2             8
 */
import type { Buf } from '../protocol/bytes.ts';
import type { Value } from '../structures/value.ts';
import { CHECKSUM_BYTES, Crc64 } from './crc64.ts';
import { checkFormat, getMinVersion, isRedisDialect, Opcode, RdbType, Version } from './format.ts';
import { Field, RdbReader } from './reader.ts';
import type { ValueCodec } from './value-codec.ts';
import { type RdbWriter, runToCompletion, type Steps } from './writer.ts';

const TRUNCATED = 'the payload is truncated';
const FOOTER_BYTES = 2 + CHECKSUM_BYTES;

/** Appends the payload of a value. */
export function writePayload(out: RdbWriter, codec: ValueCodec<never>, value: Value): void {
  const start = out.size;
  const rdbType = codec.getRdbType(value);
  out.writeByte(rdbType);
  runToCompletion(codec.write(out, value));
  writeFooter(out, start, getMinVersion(rdbType));
}

/** Appends the payload of FUNCTION DUMP, which has libraries instead of a value. */
export function writeLibraries(out: RdbWriter, codes: readonly string[]): void {
  const start = out.size;
  for (const code of codes) {
    out.writeByte(Opcode.Library);
    out.writeText(code);
  }
  writeFooter(out, start, Version.Common);
}

function writeFooter(out: RdbWriter, start: number, version: Version): void {
  const footerOffset = out.reserve(FOOTER_BYTES);
  out.buf.view.setUint16(footerOffset, version, true);
  new Crc64().update(out.buf, start, footerOffset + 2).write(out.buf, footerOffset + 2);
}

/** A received payload. Its methods throw a FormatError if it is invalid. */
export class Payload {
  private readonly input = new RdbReader();

  constructor(buf: Buf, start: number, size: number) {
    this.input.buf = buf;
    this.input.offset = start;
    this.input.end = start + size - FOOTER_BYTES;
    this.input.version = size < FOOTER_BYTES ? 0 : buf.view.getUint16(this.input.end, true);
  }

  /** 0 if the payload is too short to have a footer. */
  get version(): number {
    return this.input.version;
  }

  get hasValidChecksum(): boolean {
    const { buf, offset, end, version } = this.input;
    if (version === 0) return false;
    // Redis leaves the checksum zero in the RESTORE that it propagates for HIMPORT SET.
    if (isRedisDialect(version) && buf.view.getBigUint64(end + 2) === 0n) return true;
    return new Crc64().update(buf, offset, end + 2).matches(buf, end + 2);
  }

  /** Consumes the type byte, and returns the result of `select` for it. `select` may consume a module id. */
  readType<Result>(select: (input: RdbReader, rdbType: number) => Result): Result {
    const { input } = this;
    checkFormat(input.hasFields(1), 'the payload is empty');
    const rdbType = input.readByte();
    checkFormat(rdbType !== RdbType.Module || input.hasFields(Field.Length), TRUNCATED);
    return select(input, rdbType);
  }

  /** Yields the code of each library in a payload of FUNCTION DUMP. */
  *readLibraries(): Generator<string> {
    const { input } = this;
    while (input.offset < input.end) {
      checkFormat(input.readByte() === Opcode.Library, 'given type is not a function');
      for (const _ of input.awaitString(input.value)) checkFormat(!input.needsInput, 'can not read data type');
      yield input.value.toString();
    }
  }

  /** Runs `read` to completion on the bytes that follow the type. */
  readValue(read: (input: RdbReader) => Steps): void {
    const { input } = this;
    for (const _ of read(input)) checkFormat(!input.needsInput, TRUNCATED);
  }
}
