/** Determines whether an RDB file failed to load because it is corrupt, or because its content is unsupported. */
import { CHECKSUM_BYTES, Crc64 } from '../../codec/crc64.ts';
import { Opcode, Version } from '../../codec/format.ts';
import { type DiskFile, readRange } from '../../platform/disk.ts';
import { Buf } from '../../protocol/bytes.ts';
import { readChunks } from '../file-chunks.ts';
import type { RdbError } from './loader.ts';

const HEADER = /^(?:REDIS(\d{4})|VALKEY(\d{3}))/;
const HEADER_BYTES = 9;

/**
 * Returns false if there is no evidence of corruption. With `mayHaveTail`, commands may follow the RDB data, so the
 * checksum's position is unknown.
 */
export async function isRdbCorrupt(
  file: DiskFile,
  sizeBytes: number,
  mayHaveTail: boolean,
  error: RdbError,
): Promise<boolean> {
  if (error.offset >= sizeBytes) return true;
  const [, redisVersion, valkeyVersion] = HEADER.exec((await readRange(file, 0, HEADER_BYTES)).toString()) ?? [];
  if (mayHaveTail || !(Number(redisVersion ?? valkeyVersion) >= Version.FirstWithChecksum)) return false;
  const checksumStart = sizeBytes - CHECKSUM_BYTES;
  const trailer = new Buf(await readRange(file, checksumStart - 1, 1 + CHECKSUM_BYTES));
  if (trailer.bytes[0] !== Opcode.End) return true;
  // A checksum of zero means that none was computed.
  if (trailer.view.getBigInt64(1) === 0n) return false;
  const crc = new Crc64();
  for await (const chunk of readChunks(file, 0, checksumStart)) crc.update(new Buf(chunk), 0, chunk.length);
  return !crc.matches(trailer, 1);
}
