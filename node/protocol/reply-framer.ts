/**
 * Finds the end of each reply in the bytes from a server, without decoding it.
 *
 * Nesting needs no stack: an aggregate only adds to the number of remaining elements. That count and the checked size
 * are kept between calls, so the time is linear in the reply's size, however it is split.
 */
import { Byte, MalformedReplyError } from './reply-parser.ts';

export const INCOMPLETE = -1;

export class ReplyFramer {
  /** After INCOMPLETE: the minimum size of the reply, according to its declared lengths. */
  expectedBytes = 0;
  private checkedBytes = 0;
  private remainingElements = 1;

  /**
   * Returns the end offset of the reply at `start`. After INCOMPLETE, call it again with the same reply and more bytes.
   */
  findEnd(bytes: Buffer, start: number, end: number): number {
    let offset = start + this.checkedBytes;
    let remainingCount = this.remainingElements;
    this.expectedBytes = 0;
    while (remainingCount > 0 && offset < end) {
      const type = bytes[offset];
      let next = offset + 1;
      while (next < end && bytes[next] !== Byte.Lf) next++;
      if (next++ === end) break;
      switch (type) {
        case Byte.Status:
        case Byte.Integer:
        case Byte.Error:
        case Byte.Null:
        case Byte.Double:
        case Byte.Boolean:
        case Byte.BigNumber:
          break;
        case Byte.Bulk:
        case Byte.Verbatim:
        case Byte.BlobError:
          if (bytes[offset + 1] !== Byte.Minus) next += parseHeaderLength(bytes, offset) + 2;
          break;
        case Byte.Array:
        case Byte.Set:
        case Byte.Push:
          if (bytes[offset + 1] !== Byte.Minus) remainingCount += parseHeaderLength(bytes, offset);
          break;
        case Byte.Map:
          remainingCount += 2 * parseHeaderLength(bytes, offset);
          break;
        case Byte.Attribute:
          remainingCount += 2 * parseHeaderLength(bytes, offset) + 1;
          break;
        default:
          throw new MalformedReplyError(`A reply starts with ${JSON.stringify(String.fromCharCode(type))}.`);
      }
      if (next > end) {
        this.expectedBytes = next - start;
        break;
      }
      offset = next;
      remainingCount--;
    }
    this.checkedBytes = remainingCount === 0 ? 0 : offset - start;
    this.remainingElements = remainingCount === 0 ? 1 : remainingCount;
    return remainingCount === 0 ? offset : INCOMPLETE;
  }

  /**
   * After INCOMPLETE, for a reply that is to be discarded: returns the number of bytes to skip, which may be more than
   * have arrived. The next call of `findEnd` starts after them, and may find the end there.
   */
  skipPartialReply(): number {
    const sizeBytes = this.expectedBytes || this.checkedBytes;
    if (this.expectedBytes > 0) this.remainingElements--;
    this.expectedBytes = this.checkedBytes = 0;
    return sizeBytes;
  }
}

/** Parses the length in the complete header line at `offset`. */
export function parseHeaderLength(bytes: Buffer, offset: number): number {
  let length = 0;
  for (let i = offset + 1; bytes[i] !== Byte.Cr; i++) {
    const digit = bytes[i] - Byte.Zero;
    if (digit < 0 || digit > 9) throw new MalformedReplyError('A reply has a malformed length.');
    length = length * 10 + digit;
  }
  return length;
}
