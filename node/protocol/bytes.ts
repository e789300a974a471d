/**
 * Byte ranges, which the node passes as a `Buf`, a start offset and a size.
 *
 * A Buf has two views of the same memory. The Buffer is for single bytes and native calls. The DataView is for
 * unaligned words, which copy and compare a short key four times faster than a byte loop, and faster than any native
 * call. `bytes` is always a Buffer, never a plain Uint8Array: mixing the two at one call site costs 30%.
 */
import { constants } from 'node:buffer';
import { ReplyError } from './errors.ts';
import { reportProcessedBytes } from './progress.ts';

const TOO_LONG_FOR_TEXT = new ReplyError('ERR the value is too long for this command');

export class Buf {
  bytes: Buffer;
  view: DataView;
  readonly size: number;

  constructor(bytes: Buffer) {
    this.bytes = bytes;
    this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    this.size = bytes.length;
  }

  /** Allocates uninitialized memory. Its pages become resident only when they are touched. */
  static allocate(sizeBytes: number): Buf {
    return new Buf(Buffer.allocUnsafeSlow(sizeBytes));
  }

  /** Converts a byte string, which has one character for each byte. */
  static of(text: string): Buf {
    return new Buf(Buffer.from(text, 'latin1'));
  }

  /** Detaches the memory, so that it can be collected while scratch objects still reference this Buf. */
  drop(): void {
    this.bytes = EMPTY_BUF.bytes;
    this.view = EMPTY_BUF.view;
  }

  /** Returns a range as a byte string. */
  getText(start: number, size: number): string {
    if (size > constants.MAX_STRING_LENGTH) throw TOO_LONG_FOR_TEXT;
    return this.bytes.toString('latin1', start, start + size);
  }
}

export const EMPTY_BUF = Buf.allocate(0);

/** Up to this size, a loop over words is faster than the fixed cost of a native call. */
const NATIVE_FROM_BYTES = 128;

/** Copies a range. For overlapping ranges in one Buf, use `moveBytes`. */
export function copyBytes(from: Buf, fromOffset: number, to: Buf, toOffset: number, size: number): void {
  if (size < 8 || size > NATIVE_FROM_BYTES) return copyTinyOrLong(from, fromOffset, to, toOffset, size);
  const source = from.view;
  const target = to.view;
  const last = size - 8;
  // BigInts are as fast only in V8's top tier, and take twice as long below it. All doubles but NaNs keep their bits.
  for (let i = 0; ; i = Math.min(i + 8, last)) {
    const word = source.getFloat64(fromOffset + i, true);
    if (Number.isNaN(word)) return copyNatively(from, fromOffset, to, toOffset, size);
    target.setFloat64(toOffset + i, word, true);
    if (i === last) return;
  }
}

function copyTinyOrLong(from: Buf, fromOffset: number, to: Buf, toOffset: number, size: number): void {
  if (size <= 0) return;
  if (size < 4) {
    // These three stores cover sizes 1 to 3, without a loop whose exit would be mispredicted.
    to.bytes[toOffset] = from.bytes[fromOffset];
    to.bytes[toOffset + (size >> 1)] = from.bytes[fromOffset + (size >> 1)];
    to.bytes[toOffset + size - 1] = from.bytes[fromOffset + size - 1];
  } else if (size < 8) {
    to.view.setInt32(toOffset, from.view.getInt32(fromOffset, true), true);
    to.view.setInt32(toOffset + size - 4, from.view.getInt32(fromOffset + size - 4, true), true);
  } else copyNatively(from, fromOffset, to, toOffset, size);
}

/** Has a fixed cost of 20 ns; that of Buffer's `copy` is 35 ns. */
function copyNatively(from: Buf, fromOffset: number, to: Buf, toOffset: number, size: number): void {
  reportProcessedBytes(size);
  if (from === to) from.bytes.copyWithin(toOffset, fromOffset, fromOffset + size);
  else to.bytes.set(new Uint8Array(from.view.buffer, from.view.byteOffset + fromOffset, size), toOffset);
}

/** Copies a range within one Buf, where source and target may overlap. */
export function moveBytes(buf: Buf, fromOffset: number, toOffset: number, size: number): void {
  if (size > 0) copyNatively(buf, fromOffset, buf, toOffset, size);
}

export function equalBytes(a: Buf, aOffset: number, b: Buf, bOffset: number, size: number): boolean {
  if (size < 4 || size > NATIVE_FROM_BYTES) return compareBytes(a, aOffset, size, b, bOffset, size) === 0;
  const left = a.view;
  const right = b.view;
  const last = size - 4;
  for (let i = 0; i < last; i += 4) {
    if (left.getInt32(aOffset + i, true) !== right.getInt32(bOffset + i, true)) return false;
  }
  return left.getInt32(aOffset + last, true) === right.getInt32(bOffset + last, true);
}

/**
 * Compares two ranges as memcmp does, with a prefix before a longer range. Returns a negative, zero or positive number.
 */
export function compareBytes(a: Buf, aOffset: number, aSize: number, b: Buf, bOffset: number, bSize: number): number {
  const commonBytes = Math.min(aSize, bSize);
  if (commonBytes > NATIVE_FROM_BYTES)
    return a.bytes.compare(b.bytes, bOffset, bOffset + bSize, aOffset, aOffset + aSize);
  let i = 0;
  while (i + 4 <= commonBytes && a.view.getInt32(aOffset + i, true) === b.view.getInt32(bOffset + i, true)) i += 4;
  for (; i < commonBytes; i++) {
    const difference = a.bytes[aOffset + i] - b.bytes[bOffset + i];
    if (difference !== 0) return difference;
  }
  return aSize - bSize;
}

/** Writes a byte string and returns the offset after it. */
export function writeText(text: string, to: Buf, toOffset: number): number {
  const size = text.length;
  const bytes = to.bytes;
  if (size > 48) bytes.write(text, toOffset, size, 'latin1');
  else for (let i = 0; i < size; i++) bytes[toOffset + i] = text.charCodeAt(i);
  return toOffset + size;
}
