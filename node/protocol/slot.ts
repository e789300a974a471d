/** Computes the hash slot of a key: CRC16 (XMODEM) of the key or of its `{hash tag}`, modulo 16384. */
import type { Buf } from './bytes.ts';

export const SLOT_COUNT = 16384;

const enum Brace {
  Open = 0x7b,
  Close = 0x7d,
}

/** Table k is the CRC of a byte followed by k zero bytes, so four bytes take four independent lookups. */
const TABLES = new Uint16Array(4 * 256);
for (let byte = 0; byte < 256; byte++) {
  let crc = byte << 8;
  for (let table = 0; table < 4; table++) {
    for (let bit = 0; bit < 8; bit++) crc = ((crc << 1) ^ (crc & 0x8000 ? 0x1021 : 0)) & 0xffff;
    TABLES[table * 256 + byte] = crc;
  }
}

/** Returns the CRC in the low 16 bits. The result is negative if the range contains an opening brace. */
function computeCrcAndFindBrace(buf: Buf, start: number, end: number): number {
  const view = buf.view;
  let crc = 0;
  let braceBits = 0;
  let offset = start;
  for (; offset + 4 <= end; offset += 4) {
    const word = view.getInt32(offset, true);
    const zeroAtBrace = word ^ 0x7b7b7b7b;
    braceBits |= (zeroAtBrace - 0x01010101) & ~zeroAtBrace & 0x80808080;
    crc =
      TABLES[768 + ((word ^ (crc >>> 8)) & 255)] ^
      TABLES[512 + (((word >>> 8) ^ crc) & 255)] ^
      TABLES[256 + ((word >>> 16) & 255)] ^
      TABLES[word >>> 24];
  }
  for (; offset < end; offset++) {
    const byte = view.getUint8(offset);
    if (byte === Brace.Open) braceBits = 1;
    crc = ((crc << 8) & 0xffff) ^ TABLES[(crc >>> 8) ^ byte];
  }
  return braceBits === 0 ? crc : crc | (1 << 31);
}

export function computeSlot(buf: Buf, start: number, size: number): number {
  const keyCrc = computeCrcAndFindBrace(buf, start, start + size);
  return (keyCrc < 0 ? computeTagCrc(buf, start, start + size, keyCrc) : keyCrc) & 16383;
}

function computeTagCrc(buf: Buf, start: number, end: number, keyCrc: number): number {
  const bytes = buf.bytes;
  let openOffset = start;
  while (bytes[openOffset] !== Brace.Open) openOffset++;
  let closeOffset = openOffset + 1;
  while (closeOffset < end && bytes[closeOffset] !== Brace.Close) closeOffset++;
  return closeOffset === end || closeOffset === openOffset + 1
    ? keyCrc
    : computeCrcAndFindBrace(buf, openOffset + 1, closeOffset);
}
