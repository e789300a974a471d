/**
 * The framing of an incremental part. Every line of it is a comment to Redis and Valkey.
 *
 *     #SLOTKEEP:2 part=<id> after=<checksum of the previous part> crc=…      once, at offset 0
 *     #G <payload size> <unsynced bytes> <check>                             for each group commit:
 *     <payload: complete execution units, or an annotation>
 *     #E <log offset> <offset - committed offset> <Unix ms> <zero sectors> <checksum>
 *
 * The header gives the position of the trailer, so a reader never searches a value for one, and can tell a group that
 * lost its trailer from commands that another server appended. `check` covers the header's numbers and its position
 * in the file, so a corrupt size cannot pass for a truncated file.
 *
 * `checksum` is the CRC-32 of the group up to those digits, continued from the previous checksum. It therefore also
 * detects a group that is missing or out of order.
 *
 * `unsynced bytes` (before this group, when it was written) and `zero sectors` (in the payload) let tail-check.ts tell
 * the holes that a power cut leaves from corruption.
 */
import { crc32 } from 'node:zlib';
import { type DiskFile, readRange } from '../../platform/disk.ts';
import type { Clock } from '../../platform/platform.ts';
import { CHECKSUM_DIGITS, formatCheckedLine, formatChecksum, parseCheckedLine } from './checked-line.ts';

/** The size and running checksum at the end of a part. */
export interface PartEnd {
  sizeBytes: number;
  /** The next checksum continues from this one. */
  checksum: number;
}

export interface PartHeader extends PartEnd {
  readonly version: number;
  readonly id: string;
  /** Undefined if the part did not continue another. */
  readonly previousChecksum: number | undefined;
}

export interface Group {
  readonly payloadBytes: number;
  /** Returns one or more bytes of the payload, starting at `offset`. */
  readPayload(offset: number): Buffer;
  readonly unsyncedBytes: number;
  /** The log's offset at the end of the group. */
  readonly logOffset: number;
  readonly committedOffset: number;
}

export const SECTOR_BYTES = 512;
export const MAX_HEADER_BYTES = 48;
export const MAX_TRAILER_BYTES = 80;
/** The checksum's digits and CRLF, which the checksum does not cover. */
export const TRAILER_SUFFIX_BYTES = CHECKSUM_DIGITS + 2;
const MAX_PART_HEADER_BYTES = 1024;
const PART_FIELDS = /^part=([0-9a-f]+) after=([0-9a-f]*)$/;
/** A prime, so a change to any one digit changes the remainder. */
const CHECK_MODULUS = 9973;
const ZERO_SECTOR = Buffer.alloc(SECTOR_BYTES);

const enum Char {
  Lf = 10,
  Cr = 13,
  Space = 32,
  Hash = 35,
  Zero = 48,
  Nine = 57,
  E = 69,
  G = 71,
  LowerA = 97,
  LowerF = 102,
}

export function encodePartHeader(id: string, previousChecksum: number | undefined): { bytes: Buffer; end: PartEnd } {
  const line = formatCheckedLine(
    `part=${id} after=${previousChecksum === undefined ? '' : formatChecksum(previousChecksum)}`,
  );
  const bytes = Buffer.from(`${line}\r\n`);
  return { bytes, end: { sizeBytes: bytes.length, checksum: Number.parseInt(line.slice(-CHECKSUM_DIGITS), 16) } };
}

/** Returns undefined unless `file` starts with an intact part header. */
export async function readPartHeader(file: DiskFile): Promise<PartHeader | undefined> {
  const text = (await readRange(file, 0, MAX_PART_HEADER_BYTES)).toString('latin1');
  const lineBytes = text.indexOf('\r\n');
  const line = parseCheckedLine(text.slice(0, Math.max(lineBytes, 0)));
  const [, id, after] = PART_FIELDS.exec(line?.fields ?? '') ?? [];
  if (line === undefined || id === undefined) return undefined;
  const previousChecksum = after === '' ? undefined : Number.parseInt(after, 16);
  return { version: line.version, id, previousChecksum, sizeBytes: lineBytes + 2, checksum: line.checksum };
}

function computeHeaderCheck(position: number, payloadBytes: number, unsyncedBytes: number): number {
  return (position + payloadBytes + 3 * unsyncedBytes) % CHECK_MODULUS;
}

export function isAllZero(bytes: Buffer): boolean {
  return bytes.equals(ZERO_SECTOR.subarray(0, bytes.length));
}

/** Counts the all-zero sectors that lie entirely in `bytes`, which starts at file offset `position`. */
export function countZeroSectors(bytes: Buffer, position: number): number {
  let count = 0;
  const firstSectorOffset = (SECTOR_BYTES - (position % SECTOR_BYTES)) % SECTOR_BYTES;
  for (let offset = firstSectorOffset; offset + SECTOR_BYTES <= bytes.length; offset += SECTOR_BYTES) {
    if (bytes[offset] === 0 && ZERO_SECTOR.compare(bytes, offset, offset + SECTOR_BYTES) === 0) count++;
  }
  return count;
}

/** Yields the group's bytes in `buffer`, in one chunk if they fit. The caller appends each before it takes the next. */
export function* encodeGroup(group: Group, part: PartEnd, buffer: Buffer, clock: Clock): Generator<Buffer> {
  const { payloadBytes, unsyncedBytes, logOffset } = group;
  let { sizeBytes: position, checksum } = part;
  const check = computeHeaderCheck(position, payloadBytes, unsyncedBytes);
  let size = buffer.write(`#G ${payloadBytes} ${unsyncedBytes} ${check}\r\n`, 'latin1');
  let zeroSectorCount = 0;
  for (let copiedBytes = 0; ;) {
    // Chunks end at sector boundaries, so that each sector is counted in one of them.
    const capacity = buffer.length - MAX_TRAILER_BYTES;
    const end = Math.min(size + payloadBytes - copiedBytes, capacity - ((position + capacity) % SECTOR_BYTES));
    while (size < end) {
      const copiedSize = group.readPayload(copiedBytes).copy(buffer, size, 0, end - size);
      copiedBytes += copiedSize;
      size += copiedSize;
    }
    const chunk = buffer.subarray(0, size);
    zeroSectorCount += countZeroSectors(chunk, position);
    if (copiedBytes === payloadBytes) break;
    checksum = crc32(chunk, checksum);
    yield chunk;
    position += size;
    size = 0;
  }
  const uncommittedBytes = Math.max(logOffset - group.committedOffset, 0);
  size += buffer.write(`#E ${logOffset} ${uncommittedBytes} ${clock.readWallMs()} ${zeroSectorCount} `, size, 'latin1');
  part.checksum = crc32(buffer.subarray(0, size), checksum);
  size += buffer.write(`${formatChecksum(part.checksum)}\r\n`, size, 'latin1');
  yield buffer.subarray(0, size);
}

/** Parses headers and trailers into its own fields. It allocates nothing, since a group may be a single command. */
export class GroupLineParser {
  payloadBytes = 0;
  unsyncedBytes = 0;
  logOffset = 0;
  uncommittedBytes = 0;
  writtenAtMs = 0;
  zeroSectorCount = 0;
  checksum = 0;
  /** The offset after the parsed line, in the last `bytes` argument. */
  lineEnd = 0;
  private isValid = false;

  /** `position` is the file offset of `bytes[offset]`. Returns true if an intact header starts there. */
  parseHeader(bytes: Buffer, offset: number, position: number): boolean {
    this.begin(bytes, offset, Char.G);
    this.payloadBytes = this.parseNumber(bytes, 10);
    this.unsyncedBytes = this.parseNumber(bytes, 10);
    const check = this.parseNumber(bytes, 10);
    return this.finish(bytes) && check === computeHeaderCheck(position, this.payloadBytes, this.unsyncedBytes);
  }

  /** Returns true if a well-formed trailer starts at `offset`. */
  parseTrailer(bytes: Buffer, offset: number): boolean {
    this.begin(bytes, offset, Char.E);
    this.logOffset = this.parseNumber(bytes, 10);
    this.uncommittedBytes = this.parseNumber(bytes, 10);
    this.writtenAtMs = this.parseNumber(bytes, 10);
    this.zeroSectorCount = this.parseNumber(bytes, 10);
    this.checksum = this.parseNumber(bytes, 16);
    return this.finish(bytes);
  }

  private begin(bytes: Buffer, offset: number, tag: Char): void {
    this.isValid = bytes[offset] === Char.Hash && bytes[offset + 1] === tag;
    this.lineEnd = offset + 2;
  }

  /** Parses a space followed by digits. */
  private parseNumber(bytes: Buffer, radix: 10 | 16): number {
    this.isValid &&= bytes[this.lineEnd] === Char.Space;
    if (!this.isValid) return 0;
    const start = this.lineEnd + 1;
    let offset = start;
    let value = 0;
    for (; offset < bytes.length; offset++) {
      const byte = bytes[offset];
      if (byte >= Char.Zero && byte <= Char.Nine) value = value * radix + byte - Char.Zero;
      else if (radix === 16 && byte >= Char.LowerA && byte <= Char.LowerF) value = value * 16 + byte - Char.LowerA + 10;
      else break;
    }
    this.isValid = offset > start;
    this.lineEnd = offset;
    return value;
  }

  private finish(bytes: Buffer): boolean {
    this.lineEnd += 2;
    return this.isValid && bytes[this.lineEnd - 2] === Char.Cr && bytes[this.lineEnd - 1] === Char.Lf;
  }
}
