/**
 * The listpack elements on whose trailing length (backlen) the other servers disagree.
 *
 * For an element of exactly 2^14 - 1, 2^21 - 1 or 2^28 - 1 bytes, most releases write a backlen with a leading zero
 * byte. Valkey 9.1.0 to 9.1.2 and early Redis 8.8 and 8.10 omit that byte, and abort on an element that has it.
 *
 *   long form:   00 ff ff      in memory, and in what we write
 *   short form:     7f ff
 */
import { Buf } from '../protocol/bytes.ts';
import { getNextOffset, validateElement } from '../structures/listpack.ts';
import { Packed } from '../structures/packed.ts';
import type { Value } from '../structures/value.ts';
import type { RdbFeature } from './value-codec.ts';

export const LONG_BACKLENS: RdbFeature = {
  name: 'long listpack backlens',
  requiredServer: 'a release other than Valkey 9.1.0 to 9.1.2 or an early Redis 8.8 or 8.10',
  isSupportedBy: (valkeyVersion) => !/^9\.1\.[012]$/.test(valkeyVersion),
};

const STRING32_TAG = 0xf0;
/** The tag and the 32-bit string length. */
const STRING32_HEADER_BYTES = 5;
const MIN_AMBIGUOUS_BYTES = 2 ** 14 - 1;
/** Indexed by the size of the element without its backlen. */
const SHORT_BACKLENS = new Map(
  [2, 3, 4].map((size) => [2 ** (7 * size) - 1, Buffer.alloc(size, 0xff).fill(0x7f, 0, 1)]),
);
const SHORT_BACKLEN_PREFIX = Buffer.from([0x7f, 0xff]);
const LONG_BACKLEN_PREFIX = Buffer.from([0x00, 0xff]);

/** Returns the size without backlen of the element at `offset`, or 0 if it is not a 32-bit string. */
function getString32Bytes(buf: Buf, offset: number): number {
  return buf.bytes[offset] === STRING32_TAG ? STRING32_HEADER_BYTES + buf.view.getUint32(offset + 1, true) : 0;
}

/** Returns the offset of the first ambiguous element among the valid elements from `start` to `end`, or `end`. */
export function findAmbiguousElement(buf: Buf, start: number, end: number): number {
  for (let offset = start; end - offset > MIN_AMBIGUOUS_BYTES; offset = getNextOffset(buf, offset)) {
    if (SHORT_BACKLENS.has(getString32Bytes(buf, offset))) return offset;
  }
  return end;
}

/** Returns true if every release can read the elements of a packed set or hash as a listpack. */
export function isPortablePacked({ buf, start, size }: Value): boolean {
  return findAmbiguousElement(buf, start + Packed.HeaderBytes, start + size) === start + size;
}

/**
 * Returns a copy of the untrusted elements from `start` to `end` with every backlen in the long form, or undefined if
 * none is short. Invalid elements are copied unchanged, for the caller to reject.
 */
export function widenBacklens(buf: Buf, start: number, end: number): Buf | undefined {
  const { bytes } = buf;
  if (end - start <= MIN_AMBIGUOUS_BYTES || !bytes.subarray(start, end).includes(SHORT_BACKLEN_PREFIX))
    return undefined;
  const chunks: Buffer[] = [];
  let copiedEnd = start;
  for (let offset = start; end - offset > MIN_AMBIGUOUS_BYTES;) {
    const elementEnd = validateElement(buf, offset, end);
    if (elementEnd >= 0) {
      offset = elementEnd;
      continue;
    }
    const backlenOffset = offset + getString32Bytes(buf, offset);
    const backlen = SHORT_BACKLENS.get(backlenOffset - offset);
    offset = backlenOffset + (backlen?.length ?? 0);
    if (offset > end || !backlen?.equals(bytes.subarray(backlenOffset, offset))) break;
    chunks.push(bytes.subarray(copiedEnd, backlenOffset), LONG_BACKLEN_PREFIX);
    copiedEnd = backlenOffset + 1;
  }
  return chunks.length === 0 ? undefined : new Buf(Buffer.concat([...chunks, bytes.subarray(copiedEnd, end)]));
}
