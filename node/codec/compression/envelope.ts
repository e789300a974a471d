/**
 * An RDB file that Valkey has compressed as one stream, under `rdbcompression lz4` or `zstd`.
 *
 *   | "VCS" | version 1 | codec | 0 | kind 1 (RDB) | one frame of the codec |
 */
import { UnsupportedError } from '../format.ts';
import type { FrameDecoder, Output } from './frame.ts';
import { decodeLz4Frame } from './lz4.ts';
import { decodeZstdFrame } from './zstd.ts';

export const ENVELOPE_MAGIC = 'VCS';
const ENVELOPE_BYTES = 7;
const DECODERS = new Map([
  [`${ENVELOPE_MAGIC}\x01\x01\x00\x01`, decodeLz4Frame],
  [`${ENVELOPE_MAGIC}\x01\x02\x00\x01`, decodeZstdFrame],
]);

async function* decodeEnvelope(output: Output): FrameDecoder {
  const envelope = yield ENVELOPE_BYTES;
  const decodeFrame = DECODERS.get(envelope.toString('latin1'));
  if (decodeFrame === undefined) throw new UnsupportedError(`the compression header 0x${envelope.toString('hex')}`);
  yield* decodeFrame(output);
}

export class EnvelopeDecompressor {
  /** True once the frame has ended with valid checksums. */
  isDone = false;
  consumedBytes = 0;
  private readonly decoder: FrameDecoder;
  /** The buffer for the bytes that the decoder requested, of which `filledBytes` have arrived. */
  private requested: Buffer | undefined = undefined;
  private filledBytes = 0;

  constructor(output: Output) {
    this.decoder = decodeEnvelope(output);
  }

  /** Returns the bytes of `chunk` that follow the frame. Rejects with a FormatError for invalid input. */
  async write(chunk: Buffer): Promise<Buffer> {
    let offset = 0;
    while (!this.isDone) {
      if (this.requested !== undefined) {
        const copiedBytes = chunk.copy(this.requested, this.filledBytes, offset);
        offset += copiedBytes;
        this.filledBytes += copiedBytes;
        this.consumedBytes += copiedBytes;
        if (this.filledBytes < this.requested.length) break;
      }
      const step = await this.decoder.next(this.requested as Buffer);
      this.isDone = step.done === true;
      this.requested = Buffer.allocUnsafe(step.value ?? 0);
      this.filledBytes = 0;
    }
    return chunk.subarray(offset);
  }
}
