/** Sequential reads of a range of a file. */
import { crc32 } from 'node:zlib';
import { type DiskFile, readRange } from '../platform/disk.ts';

export const CHUNK_BYTES = 1024 * 1024;

/** Prefetches the next chunk while the current one is in use. A chunk is valid until the next is requested. */
export async function* readChunks(file: DiskFile, start: number, end: number): AsyncGenerator<Buffer> {
  const buffers = [0, 1].map(() => Buffer.allocUnsafeSlow(Math.min(CHUNK_BYTES, end - start)));
  let position = start;
  let pendingRead = file.read(buffers[0], position);
  try {
    for (let size = await pendingRead; size > 0 && position < end; size = await pendingRead) {
      const chunk = buffers[0].subarray(0, Math.min(size, end - position));
      position += chunk.length;
      pendingRead = file.read(buffers.reverse()[0], position);
      pendingRead.catch(() => {});
      yield chunk;
    }
  } finally {
    await Promise.allSettled([pendingRead]);
  }
}

/** Computes the CRC-32 of the range, continued from `initial`. */
export async function computeChecksum(file: DiskFile, start: number, end: number, initial = 0): Promise<number> {
  let checksum = initial;
  for await (const chunk of readChunks(file, start, end)) checksum = crc32(chunk, checksum);
  return checksum;
}

/** After a power cut a file may have grown without its data. Returns the offset at which its trailing zeros start. */
export async function findEndOfData(file: DiskFile, start: number, sizeBytes: number): Promise<number> {
  for (let end = sizeBytes; end > start; end -= CHUNK_BYTES) {
    const from = Math.max(start, end - CHUNK_BYTES);
    const lastDataIndex = (await readRange(file, from, end - from)).findLastIndex((byte) => byte !== 0);
    if (lastDataIndex >= 0) return from + lastDataIndex + 1;
  }
  return start;
}
