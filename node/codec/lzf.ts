/**
 * LZF, the compression of strings in RDB. A stream is a sequence of tokens:
 *
 *   000LLLLL + bytes             L + 1 literal bytes
 *   LLLddddd dddddddd            L + 2 bytes, copied from d + 1 bytes back
 *   111ddddd LLLLLLLL dddddddd   the same, L + 9 bytes
 *
 * Streams can be concatenated, which is how a large string is compressed in steps.
 */
import { type Buf, copyBytes, EMPTY_BUF } from '../protocol/bytes.ts';
import { reportProcessedBytes } from '../protocol/progress.ts';
import { checkFormat } from './format.ts';

const enum Token {
  MaxLiteralBytes = 32,
  MaxMatchBytes = 264,
  MaxDistance = 8192,
  LongMatch = 7,
}

const enum Table {
  Bits = 13,
  MaxBase = 0x3fffffff,
}

/** A three-byte token expands to at most 264 bytes. */
export const MAX_EXPANSION = 88;

/**
 * The last position of a four-byte sequence, by its hash. Positions continue across inputs, so the table is not
 * cleared.
 */
const lastPositions = new Int32Array(1 << Table.Bits);
let nextBase = 1;

/** Returns the maximum output size of `compress` for `size` input bytes. */
export function getCompressedBound(size: number): number {
  return size + (size >> 5) + 2;
}

/** Returns the offset after the output, which depends on the input alone. */
export function compress(from: Buf, start: number, size: number, to: Buf, targetOffset: number): number {
  reportProcessedBytes(size);
  if (nextBase > Table.MaxBase - size) {
    lastPositions.fill(0);
    nextBase = 1;
  }
  const positionDelta = nextBase - start;
  nextBase += size;
  const { view } = from;
  const target = to.bytes;
  const end = start + size;
  let outputOffset = targetOffset;
  let literalStart = start;
  for (let offset = start; offset + 4 <= end;) {
    const word = view.getInt32(offset, true);
    const hash = Math.imul(word, 0x9e3779b1 | 0) >>> (32 - Table.Bits);
    const matchOffset = lastPositions[hash] - positionDelta;
    lastPositions[hash] = offset + positionDelta;
    if (matchOffset < start || offset - matchOffset > Token.MaxDistance || view.getInt32(matchOffset, true) !== word) {
      // The step grows with the distance from the last match, so incompressible input is skipped quickly.
      offset += 1 + ((offset - literalStart) >> 4);
      continue;
    }
    const maxLength = Math.min(end - offset, Token.MaxMatchBytes);
    let length = 4;
    while (
      length + 4 <= maxLength &&
      view.getInt32(matchOffset + length, true) === view.getInt32(offset + length, true)
    )
      length += 4;
    while (length < maxLength && view.getUint8(matchOffset + length) === view.getUint8(offset + length)) length++;
    outputOffset = writeLiterals(from, literalStart, offset, to, outputOffset);
    const distance = offset - matchOffset - 1;
    target[outputOffset++] = (Math.min(length - 2, Token.LongMatch) << 5) | (distance >> 8);
    if (length - 2 >= Token.LongMatch) target[outputOffset++] = length - 2 - Token.LongMatch;
    target[outputOffset++] = distance;
    offset += length;
    literalStart = offset;
  }
  return writeLiterals(from, literalStart, end, to, outputOffset);
}

function writeLiterals(from: Buf, start: number, end: number, to: Buf, targetOffset: number): number {
  let outputOffset = targetOffset;
  for (let offset = start; offset < end; offset += Token.MaxLiteralBytes) {
    const size = Math.min(end - offset, Token.MaxLiteralBytes);
    to.bytes[outputOffset] = size - 1;
    copyBytes(from, offset, to, outputOffset + 1, size);
    outputOffset += size + 1;
  }
  return outputOffset;
}

/** Decompresses an untrusted stream, which may arrive in chunks, into a range of known size. */
export class LzfDecompressor {
  private to = EMPTY_BUF;
  private start = 0;
  private offset = 0;
  private end = 0;

  open(to: Buf, start: number, size: number): this {
    this.to = to;
    this.start = start;
    this.offset = start;
    this.end = start + size;
    return this;
  }

  /** Decompresses the complete tokens of a chunk, and returns the offset after the last one. */
  decompress(from: Buf, sourceOffset: number, sourceEnd: number): number {
    reportProcessedBytes(sourceEnd - sourceOffset);
    const { to, start, end } = this;
    const source = from.bytes;
    const { view } = to;
    let outputOffset = this.offset;
    let offset = sourceOffset;
    while (offset < sourceEnd) {
      const control = source[offset];
      if (control < Token.MaxLiteralBytes) {
        if (offset + control + 2 > sourceEnd) break;
        checkFormat(control < end - outputOffset, 'a compressed string exceeds its declared length');
        copyBytes(from, offset + 1, to, outputOffset, control + 1);
        offset += control + 2;
        outputOffset += control + 1;
        continue;
      }
      const isLong = control >> 5 === Token.LongMatch;
      const next = offset + (isLong ? 3 : 2);
      if (next > sourceEnd) break;
      const length = (control >> 5) + 2 + (isLong ? source[offset + 1] : 0);
      const distance = (((control & 31) << 8) | source[next - 1]) + 1;
      checkFormat(distance <= outputOffset - start, 'a compressed string refers to bytes before its start');
      checkFormat(length <= end - outputOffset, 'a compressed string exceeds its declared length');
      const matchEnd = outputOffset + length;
      if (distance >= 4)
        for (; outputOffset + 4 <= matchEnd; outputOffset += 4)
          view.setInt32(outputOffset, view.getInt32(outputOffset - distance, true), true);
      else if (distance === 1) {
        const word = Math.imul(view.getUint8(outputOffset - 1), 0x01010101);
        for (; outputOffset + 4 <= matchEnd; outputOffset += 4) view.setInt32(outputOffset, word, true);
      }
      for (; outputOffset < matchEnd; outputOffset++)
        view.setUint8(outputOffset, view.getUint8(outputOffset - distance));
      offset = next;
    }
    this.offset = outputOffset;
    return offset;
  }

  /** Validates the end of the stream. `unusedBytes` is the size of the input that `decompress` did not consume. */
  checkEnd(unusedBytes: number): void {
    checkFormat(unusedBytes === 0 && this.offset === this.end, 'a compressed string does not have its declared length');
    this.to = EMPTY_BUF;
  }
}
