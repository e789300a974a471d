/**
 * A small sorted set, in order inside its key's record.
 *
 *   value: | count | member | score | member | score | ...      listpack elements
 *
 * Scores are not stored as text. An integral score is an integer element. Any other is a string
 * element that holds a number: four bytes of ten-thousandths where that is exact,
 * as for prices, and otherwise the eight bytes of the double. As in Valkey's
 * listpack encoding, -0 becomes 0.
 */
import { Buf } from '../../protocol/bytes.ts';
import {
  ElementReader,
  ElementWriter,
  getNextOffset,
  getPreviousOffset,
  readIntegerElement,
} from '../../structures/listpack.ts';
import { addToPackedCount, getPackedCount, initPacked, Packed, prefetchPacked } from '../../structures/packed.ts';
import type { Value } from '../../structures/value.ts';
import type { Boundary } from './boundary.ts';

const enum Score {
  DecimalScale = 10_000,
  /** The first bytes of string elements of four and eight bytes. */
  DecimalTag = 0x84,
  DoubleTag = 0x88,
}

const reader = new ElementReader();
const scoreWriter = new ElementWriter();
const scoreBytes = Buf.allocate(8);

/** The result of the last search: the pair's offset in the value and, after a seek, its rank. */
export const foundPair = { offset: 0, rank: 0 };

/** Reads the score element at `offset`. */
export function readPackedScore(buf: Buf, offset: number): number {
  const tag = buf.bytes[offset];
  if (tag === Score.DoubleTag) return buf.view.getFloat64(offset + 1, true);
  if (tag === Score.DecimalTag) return buf.view.getInt32(offset + 1, true) / Score.DecimalScale;
  return readIntegerElement(buf, offset) as number;
}

export function encodeScore(score: number): ElementWriter {
  if (Number.isSafeInteger(score)) return scoreWriter.setInteger(score);
  const scaled = Math.round(score * Score.DecimalScale) | 0;
  if (scaled / Score.DecimalScale === score) {
    scoreBytes.view.setInt32(0, scaled, true);
    return scoreWriter.setString(scoreBytes, 0, 4);
  }
  scoreBytes.view.setFloat64(0, score, true);
  return scoreWriter.setString(scoreBytes, 0, 8);
}

/** Searches for a member and stores its offset in `foundPair`. */
export function findPacked(value: Value, member: ElementWriter): boolean {
  const { buf, start } = value;
  const end = start + value.size;
  prefetchPacked(value);
  const offset = member.find(buf, start + Packed.HeaderBytes, end, 2);
  foundPair.offset = offset - start;
  return offset >= 0;
}

/** Returns the rank of the pair that `findPacked` has just found. */
export function getFoundRank({ buf, start }: Value): number {
  let rank = 0;
  for (
    let offset = start + Packed.HeaderBytes;
    offset < start + foundPair.offset;
    offset = getNextOffset(buf, getNextOffset(buf, offset))
  )
    rank++;
  return rank;
}

/** Sets `foundPair` to the first pair after `boundary`, or to the end. */
export function seekPacked(value: Value, boundary: Boundary): void {
  const { buf, start } = value;
  const end = start + value.size;
  prefetchPacked(value);
  let offset = start + Packed.HeaderBytes;
  let rank = 0;
  for (; offset < end; rank++) {
    const scoreOffset = getNextOffset(buf, offset);
    const score = readPackedScore(buf, scoreOffset);
    if (score > boundary.score || (!(score < boundary.score) && !isTieBefore(buf, offset, boundary))) break;
    offset = getNextOffset(buf, scoreOffset);
  }
  foundPair.offset = offset - start;
  foundPair.rank = rank;
}

function isTieBefore(buf: Buf, offset: number, boundary: Boundary): boolean {
  if (!boundary.hasMember) return boundary.isAfter;
  reader.read(buf, offset);
  return boundary.isAfterMember(reader.buf, reader.start, reader.size);
}

/** Returns the offset in the value of the pair with `rank`, or of the end. */
export function getPackedOffset(value: Value, rank: number): number {
  const { buf, start } = value;
  const count = getPackedCount(value);
  let offset = start + Packed.HeaderBytes;
  if (rank <= count >> 1) for (let i = 0; i < rank; i++) offset = getNextOffset(buf, getNextOffset(buf, offset));
  else {
    offset = start + value.size;
    for (let i = count; i > rank; i--) offset = getPreviousOffset(buf, getPreviousOffset(buf, offset));
  }
  return offset - start;
}

export function insertPacked(value: Value, offset: number, member: ElementWriter, score: number): void {
  if (value.size === 0) initPacked(value);
  value.splice(offset, 0, member.sizeBytes + encodeScore(score).sizeBytes);
  scoreWriter.write(value.buf, member.write(value.buf, value.start + offset));
  addToPackedCount(value, 1);
}

/** Gives the member at `offset` the score of `boundary`, and moves it there. */
export function rescorePacked(value: Value, offset: number, member: ElementWriter, boundary: Boundary): void {
  seekPacked(value, boundary);
  const scoreOffset = offset + member.sizeBytes;
  const end = getNextOffset(value.buf, value.start + scoreOffset) - value.start;
  if (foundPair.offset === offset || foundPair.offset === end) {
    value.splice(scoreOffset, end - scoreOffset, encodeScore(boundary.score).sizeBytes);
    scoreWriter.write(value.buf, value.start + scoreOffset);
    return;
  }
  removePacked(value, offset, end, 1);
  insertPacked(
    value,
    foundPair.offset > offset ? foundPair.offset - (end - offset) : foundPair.offset,
    member,
    boundary.score,
  );
}

/** Removes the `count` pairs between two offsets. */
export function removePacked(value: Value, offset: number, end: number, count: number): void {
  value.splice(offset, end - offset, 0);
  addToPackedCount(value, -count);
}
