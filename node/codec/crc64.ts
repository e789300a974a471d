/**
 * The checksum of RDB files and DUMP payloads: CRC-64 with the Jones polynomial, reflected.
 *
 * Table k is the CRC of a byte followed by k zero bytes, so sixteen bytes take sixteen independent lookups. V8
 * compiles BigInt operations that go from a typed array into one to plain 64-bit words, which allocate nothing.
 */
import type { Buf } from '../protocol/bytes.ts';
import { reportProcessedBytes } from '../protocol/progress.ts';

export const CHECKSUM_BYTES = 8;

const CHUNK_BYTES = 1024 * 1024;
const POLYNOMIAL = 0x95ac9329ac4bc9b5n;
const TABLES = new BigUint64Array(16 * 256);
for (let index = 0; index < TABLES.length; index++) {
  let crc = index < 256 ? BigInt(index) : TABLES[index - 256];
  if (index < 256) for (let bit = 0; bit < 8; bit++) crc = (crc >> 1n) ^ (crc & 1n ? POLYNOMIAL : 0n);
  else crc = (crc >> 8n) ^ TABLES[Number(crc & 255n)];
  TABLES[index] = crc;
}
const WORDS = new BigInt64Array(TABLES.buffer);
const HALVES = new Int32Array(TABLES.buffer);
const sum = new BigInt64Array(1);
const sumHalves = new Int32Array(sum.buffer);

/** Returns the CRC contribution of the four `bytes` when `followingBytes` more follow them. */
function computeTerm(bytes: number, followingBytes: number): bigint {
  const tableIndex = followingBytes << 8;
  return (
    WORDS[tableIndex + 768 + (bytes & 255)] ^
    WORDS[tableIndex + 512 + ((bytes >>> 8) & 255)] ^
    (WORDS[tableIndex + 256 + ((bytes >>> 16) & 255)] ^ WORDS[tableIndex + (bytes >>> 24)])
  );
}

export class Crc64 {
  private low = 0;
  private high = 0;

  update({ view }: Buf, start: number, end: number): this {
    for (let offset = start; offset < end; offset += CHUNK_BYTES)
      this.addChunk(view, offset, Math.min(offset + CHUNK_BYTES, end));
    return this;
  }

  private addChunk(view: DataView, start: number, end: number): void {
    reportProcessedBytes(end - start);
    let { low, high } = this;
    let offset = start;
    for (; offset + 16 <= end; offset += 16) {
      sum[0] =
        computeTerm(view.getInt32(offset + 8, true), 4) ^
        computeTerm(view.getInt32(offset + 12, true), 0) ^
        (computeTerm(low ^ view.getInt32(offset, true), 12) ^ computeTerm(high ^ view.getInt32(offset + 4, true), 8));
      low = sumHalves[0];
      high = sumHalves[1];
    }
    for (; offset < end; offset++) {
      const index = ((low ^ view.getUint8(offset)) & 255) << 1;
      low = HALVES[index] ^ ((low >>> 8) | (high << 24));
      high = HALVES[index + 1] ^ (high >>> 8);
    }
    this.low = low;
    this.high = high;
  }

  write({ view }: Buf, offset: number): void {
    view.setInt32(offset, this.low, true);
    view.setInt32(offset + 4, this.high, true);
  }

  matches({ view }: Buf, offset: number): boolean {
    return view.getInt32(offset, true) === this.low && view.getInt32(offset + 4, true) === this.high;
  }
}
