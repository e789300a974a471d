/**
 * Decodes one Zstandard frame with `node:zlib`. The frame's structure is parsed here too, because commands can follow
 * it in an AOF, and because one block at a time bounds the output in memory.
 *
 *   frame:  magic, descriptor, [window size], [dictionary id], [content size]; blocks; [checksum]
 *   block:  24 bits with "is last" (1), type (2) and size (21); content
 */
import { finished } from 'node:stream/promises';
import { createZstdDecompress } from 'node:zlib';
import { checkFormat, FormatError } from '../format.ts';
import type { FrameDecoder, Output } from './frame.ts';

const enum Descriptor {
  Checksum = 0x04,
  SingleSegment = 0x20,
}

const MAGIC = 0xfd2fb528;
const DICTIONARY_ID_BYTES = [0, 1, 2, 4];
const CONTENT_SIZE_BYTES = [0, 2, 4, 8];
/** A block whose content is one byte, and whose size field is the repeat count. */
const RLE_BLOCK = 1;

export async function* decodeZstdFrame(output: Output): FrameDecoder {
  const decompressor = createZstdDecompress();
  const chunks: Buffer[] = [];
  const closed = finished(decompressor.on('data', (chunk) => chunks.push(chunk))).catch((error: Error) => error);

  /** Without `bytes`, ends the input. */
  async function decompress(bytes?: Buffer): Promise<void> {
    const written = Promise.withResolvers<Error | null | undefined>();
    // After corrupt input the stream emits an error instead of calling back.
    decompressor.once('error', written.resolve);
    if (bytes === undefined) decompressor.end();
    else decompressor.write(bytes, written.resolve);
    const error = decompressor.errored ?? (await (bytes === undefined ? closed : written.promise));
    decompressor.off('error', written.resolve);
    if (error) throw new FormatError(`the Zstandard frame is corrupt: ${error.message}`);
    for (const chunk of chunks.splice(0)) await output(chunk);
  }

  const header = yield 5;
  checkFormat(header.readUInt32LE() === MAGIC, 'the Zstandard frame has the wrong magic number');
  const descriptor = header[4];
  const contentSizeBytes = CONTENT_SIZE_BYTES[descriptor >> 6];
  const sizeFieldBytes = descriptor & Descriptor.SingleSegment ? contentSizeBytes || 1 : contentSizeBytes + 1;
  await decompress(header);
  await decompress(yield sizeFieldBytes + DICTIONARY_ID_BYTES[descriptor & 3]);
  for (let isLast = false; !isLast;) {
    const blockHeader = yield 3;
    const fields = blockHeader.readUIntLE(0, 3);
    isLast = (fields & 1) === 1;
    await decompress(blockHeader);
    const contentBytes = ((fields >> 1) & 3) === RLE_BLOCK ? 1 : fields >> 3;
    if (contentBytes > 0) await decompress(yield contentBytes);
  }
  if (descriptor & Descriptor.Checksum) await decompress(yield 4);
  await decompress();
}
