/**
 * The frame format of a bus link.
 *
 *   0       2         3      4          8
 *   +-------+---------+------+----------+------+----------+
 *   | "SK"  | version | kind | bodySize | body | tag      |
 *   |       | u8      | u8   | u32 BE   |      | 16 bytes |
 *   +-------+---------+------+----------+------+----------+
 *
 * The tag is the truncated HMAC-SHA-256 of the frame's sequence number, the header and the body.
 * Each side opens with a random challenge, keyed by `cluster-secret`. The keys for the rest come from
 * the secret and both challenges, one for each direction, so a recorded frame cannot be replayed.
 * Nothing is encrypted.
 */
import { createHmac, timingSafeEqual } from 'node:crypto';

const MAGIC = 0x534b;
const VERSION = 1;
const HEADER_BYTES = 8;
const TAG_BYTES = 16;

export const enum FrameKind {
  Challenge = 1,
  Hello = 2,
  Message = 3,
  /** Opaque bytes from a user of the bus, such as the Pub/Sub relay. */
  Payload = 4,
}

/** The maximum body size in bytes for each kind of frame that is valid next. */
export type FrameLimits = Readonly<Partial<Record<FrameKind, number>>>;

export interface Frame {
  readonly kind: FrameKind;
  readonly body: Buffer;
}

/** The peer violated the bus protocol or failed authentication. */
export class BusProtocolError extends Error {}

/** Computes the authentication tags for one direction of a link. */
class FrameSigner {
  private key: Buffer | string;
  private readonly frameNumber = Buffer.alloc(8);

  constructor(secret: string) {
    this.key = secret;
  }

  rekey(direction: string, senderChallenge: Buffer, receiverChallenge: Buffer): void {
    this.key = createHmac('sha256', this.key)
      .update(direction)
      .update(senderChallenge)
      .update(receiverChallenge)
      .digest();
  }

  protected computeNextTag(header: Buffer, body: Uint8Array): Buffer {
    const { frameNumber } = this;
    frameNumber.writeUIntBE(frameNumber.readUIntBE(2, 6) + 1, 2, 6);
    const hmac = createHmac('sha256', this.key).update(frameNumber).update(header).update(body);
    return hmac.digest().subarray(0, TAG_BYTES);
  }
}

export class FrameWriter extends FrameSigner {
  encodeFrame(kind: FrameKind, body: Uint8Array): Buffer {
    const header = Buffer.allocUnsafe(HEADER_BYTES);
    header.writeUInt16BE(MAGIC, 0);
    header[2] = VERSION;
    header[3] = kind;
    header.writeUInt32BE(body.length, 4);
    return Buffer.concat([header, body, this.computeNextTag(header, body)]);
  }
}

export class FrameReader extends FrameSigner {
  private chunks: Buffer[] = [];
  private bufferedBytes = 0;
  /** Chunks are concatenated only once this many bytes are buffered, so a large frame is copied at most twice. */
  private neededBytes = HEADER_BYTES;

  feed(chunk: Buffer): void {
    this.chunks.push(chunk);
    this.bufferedBytes += chunk.length;
  }

  /** Returns the next complete frame, if any. Throws BusProtocolError as soon as the header is invalid. */
  readFrame(limits: FrameLimits): Frame | undefined {
    if (this.bufferedBytes < this.neededBytes) return undefined;
    const bytes = this.chunks.length === 1 ? this.chunks[0] : Buffer.concat(this.chunks);
    this.chunks = [bytes];

    if (bytes.readUInt16BE(0) !== MAGIC) throw new BusProtocolError('the peer does not use the Slotkeep bus protocol');
    if (bytes[2] !== VERSION) throw new BusProtocolError(`the peer uses bus version ${bytes[2]}, expected ${VERSION}`);
    const kind: FrameKind = bytes[3];
    const maxBytes = limits[kind];
    const sizeBytes = bytes.readUInt32BE(4);
    if (maxBytes === undefined) throw new BusProtocolError(`the peer sent an unexpected frame of kind ${kind}`);
    if (sizeBytes > maxBytes)
      throw new BusProtocolError(`the peer announced a frame of ${sizeBytes} bytes; the limit is ${maxBytes}`);

    const bodyEnd = HEADER_BYTES + sizeBytes;
    const frameEnd = bodyEnd + TAG_BYTES;
    this.neededBytes = frameEnd;
    if (bytes.length < frameEnd) return undefined;

    const body = bytes.subarray(HEADER_BYTES, bodyEnd);
    if (
      !timingSafeEqual(this.computeNextTag(bytes.subarray(0, HEADER_BYTES), body), bytes.subarray(bodyEnd, frameEnd))
    ) {
      throw new BusProtocolError('a frame failed authentication; every node needs the same cluster-secret');
    }
    this.chunks = bytes.length > frameEnd ? [bytes.subarray(frameEnd)] : [];
    this.bufferedBytes -= frameEnd;
    this.neededBytes = HEADER_BYTES;
    return { kind, body };
  }
}
