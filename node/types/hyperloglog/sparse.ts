/**
 * The sparse encoding: the registers as runs of equal values.
 *
 *   00llllll            1 to 64 zeros
 *   01llllll llllllll   1 to 16384 zeros
 *   1rrrrrll            1 to 4 registers of rank 1 to 32
 *
 * Lengths and ranks are stored minus one. Equal registers can be encoded in several
 * ways; runs are split and joined here exactly as in Redis, so that the same
 * commands leave the same bytes. A client can write any bytes into the string, so
 * no function assumes that the run lengths are valid.
 */
import { Buf, copyBytes } from '../../protocol/bytes.ts';
import type { Value } from '../../structures/value.ts';
import { type Histogram, Hll } from './registers.ts';
import type { Union } from './union.ts';

export const enum UpdateResult {
  Unchanged,
  Updated,
  /** The rank is too high for this encoding, or the value would exceed `hll-sparse-max-bytes`. */
  NeedsDense,
  Corrupt,
}

const enum Run {
  LongZeros = 0x40,
  Ranked = 0x80,
  MaxShortZeros = 64,
  MaxRanked = 4,
  MaxRank = 32,
  /** The number of runs after a change that are checked for joining. */
  JoinSteps = 5,
}

/** The length of each one-byte run, and 0 for the start of a two-byte one. */
const LENGTHS = Uint8Array.from({ length: 256 }, (_, byte) => {
  if (byte >= Run.Ranked) return (byte & 3) + 1;
  return byte < Run.LongZeros ? byte + 1 : 0;
});

const replacement = Buf.allocate(5);

function getRank(byte: number): number {
  return byte < Run.Ranked ? 0 : ((byte >> 2) & 31) + 1;
}

function getRunBytes(byte: number): number {
  return LENGTHS[byte] === 0 ? 2 : 1;
}

/** A truncated run is read as if a zero byte followed. */
function getRunLength(bytes: Buffer, offset: number, end: number): number {
  return LENGTHS[bytes[offset]] || (((bytes[offset] & 63) << 8) | (offset + 1 < end ? bytes[offset + 1] : 0)) + 1;
}

/** Writes a run, unless it is empty, and returns the offset after it. */
export function writeRun(bytes: Buffer, offset: number, rank: number, length: number): number {
  if (length === 0) return offset;
  if (length > Run.MaxShortZeros) {
    bytes[offset] = Run.LongZeros | ((length - 1) >> 8);
    bytes[offset + 1] = length - 1;
    return offset + 2;
  }
  bytes[offset] = (rank === 0 ? 0 : Run.Ranked | ((rank - 1) << 2)) | (length - 1);
  return offset + 1;
}

/** Updates the registers of one value. It continues from its last position, so indexes must be ascending. */
export class SparseWriter {
  /** The offset in the value of a run at or before the next one to change, and the index of its first register. */
  private offset = 0;
  private firstIndex = 0;

  rewind(): this {
    this.offset = Hll.HeaderBytes;
    this.firstIndex = 0;
    return this;
  }

  updateRegister(value: Value, maxSparseBytes: number, index: number, rank: number): UpdateResult {
    if (rank > Run.MaxRank) return UpdateResult.NeedsDense;
    const { bytes } = value.buf;
    const end = value.start + value.size;
    this.skipWords(value, index);
    let bufOffset = value.start + this.offset;
    let first = this.firstIndex;
    let length = 0;
    for (; bufOffset < end; bufOffset += getRunBytes(bytes[bufOffset]), first += length) {
      length = getRunLength(bytes, bufOffset, end);
      if (index < first + length) break;
      this.offset = bufOffset - value.start;
      this.firstIndex = first;
    }
    if (bufOffset >= end || bufOffset + getRunBytes(bytes[bufOffset]) > end) return UpdateResult.Corrupt;
    const offset = bufOffset - value.start;
    // The last change joined this run to the one before it, and joining has to start a run earlier.
    if (offset === this.offset && first > 0) return this.rewind().updateRegister(value, maxSparseBytes, index, rank);
    const oldRank = getRank(bytes[bufOffset]);
    if (oldRank >= rank) return UpdateResult.Unchanged;

    const oldBytes = getRunBytes(bytes[bufOffset]);
    let newBytes = writeRun(replacement.bytes, 0, oldRank, index - first);
    newBytes = writeRun(replacement.bytes, newBytes, rank, 1);
    newBytes = writeRun(replacement.bytes, newBytes, oldRank, first + length - index - 1);
    if (newBytes > oldBytes && value.size + newBytes - oldBytes > maxSparseBytes) return UpdateResult.NeedsDense;
    value.splice(offset, oldBytes, newBytes);
    copyBytes(replacement, 0, value.buf, value.start + offset, newBytes);
    joinRuns(value, this.offset);
    return UpdateResult.Updated;
  }

  /** Advances toward register `index` by four one-byte runs at a time, and stops at least one run before it. */
  private skipWords({ buf: { view, bytes }, start, size }: Value, index: number): void {
    const end = start + size;
    let offset = start + this.offset;
    let first = this.firstIndex;
    let previousOffset = offset;
    let previousFirst = first;
    while (offset <= end - 4) {
      const word = view.getInt32(offset, true);
      let next = first;
      let stepBytes = 4;
      if ((word & ~(word >>> 1) & 0x40404040) === 0) {
        next += LENGTHS[word & 255] + LENGTHS[(word >> 8) & 255] + LENGTHS[(word >> 16) & 255] + LENGTHS[word >>> 24];
      } else {
        next += getRunLength(bytes, offset, end);
        stepBytes = getRunBytes(word & 255);
      }
      if (next > index) break;
      previousOffset = offset;
      previousFirst = first;
      offset += stepBytes;
      first = next;
    }
    this.offset = previousOffset - start;
    this.firstIndex = previousFirst;
  }
}

function joinRuns(value: Value, from: number): void {
  for (let step = 0, offset = from; step < Run.JoinSteps && offset + 1 < value.size; step++) {
    const { bytes } = value.buf;
    const bufOffset = value.start + offset;
    const rank = getRank(bytes[bufOffset]);
    const length = LENGTHS[bytes[bufOffset]] + LENGTHS[bytes[bufOffset + 1]];
    if (rank > 0 && rank === getRank(bytes[bufOffset + 1]) && length <= Run.MaxRanked) {
      writeRun(bytes, bufOffset, rank, length);
      value.splice(offset + 1, 1, 0);
    } else offset += getRunBytes(bytes[bufOffset]);
  }
}

/**
 * Counts the registers into `histogram`, and merges them into `union` if passed. Returns false if the runs are corrupt.
 */
export function readSparse({ buf: { bytes }, start, size }: Value, histogram: Histogram, union?: Union): boolean {
  const end = start + size;
  let index = 0;
  let offset = start + Hll.HeaderBytes;
  for (; offset < end; offset += getRunBytes(bytes[offset])) {
    const length = getRunLength(bytes, offset, end);
    const rank = getRank(bytes[offset]);
    if (index + length > Hll.Registers) return false;
    histogram[rank] += length;
    if (rank > 0 && union !== undefined) {
      for (let i = index; i < index + length; i++) union.updateRegister(i, rank);
    }
    index += length;
  }
  return index === Hll.Registers && offset === end;
}

/** Formats the runs of a valid value for PFDEBUG DECODE. */
export function describeRuns({ buf: { bytes }, start, size }: Value): string {
  const end = start + size;
  const runs: string[] = [];
  for (let offset = start + Hll.HeaderBytes; offset < end; offset += getRunBytes(bytes[offset])) {
    const length = getRunLength(bytes, offset, end);
    const rank = getRank(bytes[offset]);
    runs.push(rank > 0 ? `v:${rank},${length}` : `${getRunBytes(bytes[offset]) === 1 ? 'z' : 'Z'}:${length}`);
  }
  return runs.join(' ');
}
