/**
 * Classifies what follows the last intact group of a part.
 *
 * A crash can only truncate the file or leave sectors of zeros in it, and only after the last sync. Such a tail is torn.
 * Any other change, and any change before an offset that is known to have been synced, is corruption.
 */

import { type DiskFile, readRange } from '../../platform/disk.ts';
import { Args } from '../../protocol/args.ts';
import { Buf } from '../../protocol/bytes.ts';
import { MAX_QUERY_BUFFER_BYTES } from '../../protocol/query-buffer.ts';
import { MAX_ARGS, RequestBatch, RequestParser } from '../../protocol/request-parser.ts';
import { CHUNK_BYTES, findEndOfData, readChunks } from '../file-chunks.ts';
import {
  countZeroSectors,
  GroupLineParser,
  isAllZero,
  MAX_HEADER_BYTES,
  MAX_TRAILER_BYTES,
  SECTOR_BYTES,
} from './groups.ts';

export type TailKind =
  | { readonly kind: 'torn' }
  | { readonly kind: 'corrupt'; readonly cause: string }
  /** Another server appended commands, which start at `position`. */
  | { readonly kind: 'unframed'; readonly position: number };

export interface LaterGroups {
  readonly count: number;
  /** The file had been synced up to here when one of them was written. */
  readonly syncedPosition: number;
  /** Undefined if no trailer is intact. */
  readonly firstWrittenAtMs: number | undefined;
  readonly lastWrittenAtMs: number | undefined;
}

const TORN: TailKind = { kind: 'torn' };
/** The maximum size of a tail that is parsed in memory. */
const MAX_INSPECTED_BYTES = 64 * 1024 * 1024;
/** Linux writes a dirty page back after 30 s, so under `appendfsync no` an older hole is not a power cut's. */
const MAX_WRITEBACK_DELAY_MS = 120_000;
const MAX_COMMAND_CANDIDATES = 16;
const INCOMPLETE_LINE = /^(#([GE][ 0-9a-f]*\r?)?)?$/;
const UNFRAMED_START = /^(\*|#TS:)/;
const COMMENT_LINE = /^#(TS|SLOTKEEP):[^\n]*\n/;
const MAX_COMMENT_BYTES = 1024;

async function readText(file: DiskFile, start: number, end: number): Promise<string> {
  return (await readRange(file, start, Math.max(end - start, 0))).toString('latin1');
}

/** `syncsEachGroup` is true if the group at `start` was written under `appendfsync always`. */
export async function classifyTail(
  file: DiskFile,
  start: number,
  sizeBytes: number,
  syncsEachGroup: boolean,
): Promise<TailKind> {
  const parser = new GroupLineParser();
  const dataEnd = await findEndOfData(file, start, sizeBytes);
  const isLineUnwritten = async (position: number, maxBytes: number) =>
    dataEnd - position < maxBytes && INCOMPLETE_LINE.test(await readText(file, position, dataEnd));

  const header = await readRange(file, start, MAX_HEADER_BYTES);
  if (!parser.parseHeader(header, 0, start)) {
    if (UNFRAMED_START.test(header.toString('latin1'))) return { kind: 'unframed', position: start };
    if (await isLineUnwritten(start, MAX_HEADER_BYTES)) return TORN;
    const hasHole = await isLineInHole(file, start);
    const cause = 'a group header is corrupt or out of sequence';
    return hasHole && !(await wasSynced(file, start, sizeBytes)) ? TORN : { kind: 'corrupt', cause };
  }

  const payloadStart = start + parser.lineEnd;
  const payloadEnd = payloadStart + parser.payloadBytes;
  const hasTrailer = parser.parseTrailer(await readRange(file, payloadEnd, MAX_TRAILER_BYTES), 0);
  if (!hasTrailer && (await isContinuedByOtherServer(file, payloadStart, payloadEnd, sizeBytes))) {
    return { kind: 'unframed', position: payloadStart };
  }
  const hasTornWriteSigns = hasTrailer
    ? (await countZeroSectorsInRange(file, payloadStart, payloadEnd)) > parser.zeroSectorCount ||
      (await isSectorRestZero(file, payloadStart))
    : (await isLineUnwritten(payloadEnd, MAX_TRAILER_BYTES)) || (await isLineInHole(file, payloadEnd));
  // Under `appendfsync always` the file grows past a group only after that group's sync.
  const hasLaterBytes = syncsEachGroup && sizeBytes > payloadEnd + (hasTrailer ? parser.lineEnd : MAX_TRAILER_BYTES);
  if (hasTornWriteSigns && !hasLaterBytes && !(await wasSynced(file, start, sizeBytes))) return TORN;
  const cause = hasTrailer ? 'the checksum of a group does not match' : 'a group has no intact trailer';
  return { kind: 'corrupt', cause };
}

/** Finds the headers after `start` that are intact and at their original positions. */
export async function scanLaterGroups(file: DiskFile, start: number, sizeBytes: number): Promise<LaterGroups> {
  const parser = new GroupLineParser();
  let count = 0;
  let syncedPosition = 0;
  let firstWrittenAtMs: number | undefined;
  let lastWrittenAtMs: number | undefined;
  for (let position = start; position < sizeBytes; position += CHUNK_BYTES) {
    const chunk = await readRange(file, position, CHUNK_BYTES + MAX_HEADER_BYTES);
    for (
      let offset = chunk.indexOf('#G ');
      offset >= 0 && offset < CHUNK_BYTES;
      offset = chunk.indexOf('#G ', offset + 1)
    ) {
      if (!parser.parseHeader(chunk, offset, position + offset)) continue;
      count++;
      syncedPosition = Math.max(syncedPosition, position + offset - parser.unsyncedBytes);
      const trailerOffset = parser.lineEnd + parser.payloadBytes;
      const hasTrailer =
        trailerOffset + MAX_TRAILER_BYTES <= chunk.length
          ? parser.parseTrailer(chunk, trailerOffset)
          : parser.parseTrailer(await readRange(file, position + trailerOffset, MAX_TRAILER_BYTES), 0);
      if (hasTrailer) lastWrittenAtMs = parser.writtenAtMs;
      firstWrittenAtMs ??= lastWrittenAtMs;
    }
  }
  return { count, syncedPosition, firstWrittenAtMs, lastWrittenAtMs };
}

/**
 * For a tail without framing. A corrupt, too large length makes a command look incomplete, as a torn write does. The
 * difference is that the tail then ends with a complete command, inside the incomplete one.
 */
export async function hasCorruptLength(file: DiskFile, start: number, end: number): Promise<boolean> {
  if (end - start > MAX_INSPECTED_BYTES) return true;
  const tail = await readRange(file, start, end - start);
  const incompleteCommand = tail.subarray(parseCommands(tail).parsedBytes);
  let offset = incompleteCommand.length;
  for (let attempt = 0; attempt < MAX_COMMAND_CANDIDATES && offset > 0; attempt++) {
    offset = incompleteCommand.lastIndexOf('\r\n*', offset - 1);
    const candidate = incompleteCommand.subarray(offset + 2);
    if (offset >= 0 && parseCommands(candidate).parsedBytes === candidate.length) return true;
  }
  return false;
}

async function wasSynced(file: DiskFile, position: number, sizeBytes: number): Promise<boolean> {
  const {
    syncedPosition,
    firstWrittenAtMs = 0,
    lastWrittenAtMs = 0,
  } = await scanLaterGroups(file, position, sizeBytes);
  return syncedPosition > position || lastWrittenAtMs - firstWrittenAtMs > MAX_WRITEBACK_DELAY_MS;
}

/** Returns true if the bytes from `position` to the end of its sector, or of the file, are zeros. */
async function isSectorRestZero(file: DiskFile, position: number): Promise<boolean> {
  const bytes = await readRange(file, position, SECTOR_BYTES - (position % SECTOR_BYTES));
  return bytes.length > 0 && isAllZero(bytes);
}

/** Returns true if the line at `position` starts in a hole, or runs into one at a sector boundary. */
async function isLineInHole(file: DiskFile, position: number): Promise<boolean> {
  if (await isSectorRestZero(file, position)) return true;
  const boundary = position + SECTOR_BYTES - (position % SECTOR_BYTES);
  return INCOMPLETE_LINE.test(await readText(file, position, boundary)) && isSectorRestZero(file, boundary);
}

async function countZeroSectorsInRange(file: DiskFile, start: number, end: number): Promise<number> {
  const alignedStart = Math.min(Math.ceil(start / SECTOR_BYTES) * SECTOR_BYTES, end);
  let count = 0;
  for await (const chunk of readChunks(file, alignedStart, end)) count += countZeroSectors(chunk, 0);
  return count;
}

/**
 * Redis and Valkey truncate a torn group after its last complete command, which leaves the header. The commands that
 * they then append start with a SELECT.
 */
async function isContinuedByOtherServer(
  file: DiskFile,
  payloadStart: number,
  payloadEnd: number,
  sizeBytes: number,
): Promise<boolean> {
  const end = Math.min(sizeBytes, payloadEnd + MAX_TRAILER_BYTES);
  if (end - payloadStart > MAX_INSPECTED_BYTES) return false;
  const { parsedBytes, isMalformed, lastSelectOffset } = parseCommands(
    await readRange(file, payloadStart, end - payloadStart),
  );
  if (end > payloadEnd) return !isMalformed && lastSelectOffset >= 0;
  return payloadStart + parsedBytes === end && lastSelectOffset > 0;
}

/** Parses complete commands and comments. `lastSelectOffset` is -1 if there is no SELECT outside a transaction. */
function parseCommands(bytes: Buffer): { parsedBytes: number; isMalformed: boolean; lastSelectOffset: number } {
  const parser = new RequestParser({ maxBulkBytes: MAX_QUERY_BUFFER_BYTES, maxArgs: MAX_ARGS, errorPrefix: 'invalid' });
  const [buf, batch, args] = [new Buf(bytes), new RequestBatch(), new Args()];
  const result = { parsedBytes: 0, isMalformed: false, lastSelectOffset: -1 };
  let isInTransaction = false;
  while (result.parsedBytes < bytes.length) {
    const offset = result.parsedBytes;
    if (buf.getText(offset, 1) !== '*') {
      const comment = COMMENT_LINE.exec(bytes.toString('latin1', offset, offset + MAX_COMMENT_BYTES));
      if (comment === null) return { ...result, isMalformed: true };
      result.parsedBytes += comment[0].length;
      continue;
    }
    parser.parse(buf, offset, bytes.length, batch, 1);
    if (batch.count === 0 || batch.inline) return { ...result, isMalformed: batch.error !== undefined || batch.inline };
    batch.open(0, args);
    isInTransaction = args.is(0, 'MULTI') || (isInTransaction && !args.is(0, 'EXEC'));
    if (!isInTransaction && args.is(0, 'SELECT')) result.lastSelectOffset = offset;
    result.parsedBytes = batch.ends[0];
  }
  return result;
}
