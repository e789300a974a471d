/**
 * Decodes one LZ4 frame. Node has no LZ4, and Valkey's blocks refer back to the blocks before them.
 *
 *   frame:     magic, flags, block size id, [content size], header checksum; blocks; u32 0; [content checksum]
 *   block:     u32 size, whose high bit means "not compressed"; sequences; [block checksum]
 *   sequence:  token with two 4-bit lengths, literals, u16 distance of the match; the last has no match
 */
import { Buf, copyBytes } from '../../protocol/bytes.ts';
import { checkFormat, UnsupportedError } from '../format.ts';
import type { FrameDecoder, Output } from './frame.ts';
import { XxHash32 } from './xxhash32.ts';

const enum Flag {
  Dictionary = 0x01,
  ContentChecksum = 0x04,
  ContentSize = 0x08,
  BlockChecksum = 0x10,
}

const MAGIC = 0x184d2204;
const FRAME_VERSION = 1;
const WINDOW_BYTES = 64 * 1024;
const UNCOMPRESSED_BIT = 2 ** 31;
const MIN_MATCH_BYTES = 4;
/** A length in a token with this value continues in the bytes that follow. */
const EXTENDED_LENGTH = 15;
const CORRUPT_BLOCK = 'an LZ4 block is corrupt';

export async function* decodeLz4Frame(output: Output): FrameDecoder {
  checkFormat((yield 4).readUInt32LE() === MAGIC, 'the LZ4 frame has the wrong magic number');
  const [flags, blockDescriptor] = yield 2;
  if (flags >> 6 !== FRAME_VERSION || flags & Flag.Dictionary) {
    throw new UnsupportedError(`an LZ4 frame with the flags 0x${flags.toString(16)}`);
  }
  const headerHash = new XxHash32().update(Buffer.of(flags, blockDescriptor));
  if (flags & Flag.ContentSize) headerHash.update(yield 8);
  checkFormat((yield 1)[0] === ((headerHash.digest() >>> 8) & 0xff), 'the checksum of the LZ4 frame header is wrong');

  const maxBlockBytes = 256 << (2 * ((blockDescriptor >> 4) & 7));
  const window = Buf.allocate(WINDOW_BYTES + maxBlockBytes);
  const contentHash = new XxHash32();
  let historyBytes = 0;
  for (let header = (yield 4).readUInt32LE(); header !== 0; header = (yield 4).readUInt32LE()) {
    const sizeBytes = header % UNCOMPRESSED_BIT;
    checkFormat(sizeBytes <= maxBlockBytes, CORRUPT_BLOCK);
    const bytes = yield sizeBytes + (flags & Flag.BlockChecksum ? 4 : 0);
    const block = bytes.subarray(0, sizeBytes);
    if (flags & Flag.BlockChecksum) {
      const isIntact = new XxHash32().update(block).digest() === bytes.readUInt32LE(sizeBytes);
      checkFormat(isIntact, 'the checksum of an LZ4 block is wrong');
    }
    const end =
      header < UNCOMPRESSED_BIT
        ? decompressBlock(new Buf(block), window, historyBytes)
        : historyBytes + block.copy(window.bytes, historyBytes);
    const content = window.bytes.subarray(historyBytes, end);
    if (flags & Flag.ContentChecksum) contentHash.update(content);
    await output(content);
    historyBytes = Math.min(end, WINDOW_BYTES);
    window.bytes.copyWithin(0, end - historyBytes, end);
  }
  if (flags & Flag.ContentChecksum) {
    checkFormat((yield 4).readUInt32LE() === contentHash.digest(), 'the checksum of the LZ4 frame is wrong');
  }
}

/** Appends the content of `block` to the first `historyBytes` bytes of `window`, and returns the offset of its end. */
function decompressBlock(block: Buf, window: Buf, historyBytes: number): number {
  const source = block.bytes;
  const target = window.bytes;
  let offset = 0;
  let end = historyBytes;
  const readLength = (nibble: number): number => {
    let length = nibble;
    for (let byte = nibble === EXTENDED_LENGTH ? 0xff : 0; byte === 0xff; length += byte) {
      checkFormat(offset < source.length, CORRUPT_BLOCK);
      byte = source[offset++];
    }
    return length;
  };
  for (;;) {
    checkFormat(offset < source.length, CORRUPT_BLOCK);
    const token = source[offset++];
    const literalBytes = readLength(token >> 4);
    checkFormat(literalBytes <= source.length - offset && literalBytes <= target.length - end, CORRUPT_BLOCK);
    copyBytes(block, offset, window, end, literalBytes);
    offset += literalBytes;
    end += literalBytes;
    if (offset === source.length) return end;

    checkFormat(offset + 2 <= source.length, CORRUPT_BLOCK);
    const distance = block.view.getUint16(offset, true);
    offset += 2;
    const matchEnd = end + readLength(token & EXTENDED_LENGTH) + MIN_MATCH_BYTES;
    checkFormat(distance > 0 && distance <= end && matchEnd <= target.length, CORRUPT_BLOCK);
    // Byte by byte, because a match may overlap its own output.
    for (; end < matchEnd; end++) target[end] = target[end - distance];
  }
}
