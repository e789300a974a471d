/**
 * Parses the bytes from a server, split at any offsets, into RESP2 and RESP3 replies.
 *
 * The time is linear for any split. Complete elements stay on a stack of open aggregates and are never parsed again.
 * The chunks of an incomplete element are only counted until all have arrived, and are then concatenated once.
 */
import { ReplyError } from './errors.ts';

/** How bulk strings are decoded. Status lines, errors and verbatim text are always strings. */
export type Decoding = 'utf8' | 'latin1' | 'buffer';

/** An integer is a number where that is exact and a bigint beyond. A set is an array. */
export type Reply = null | boolean | number | bigint | string | Buffer | ReplyError | Push | Reply[] | ReplyMap;
export type ReplyMap = Map<Reply, Reply>;

/** A RESP3 out-of-band message. */
export class Push {
  readonly items: Reply[];

  constructor(items: Reply[]) {
    this.items = items;
  }
}

/** The stream is not valid RESP, and cannot be parsed any further. */
export class MalformedReplyError extends Error {}

export const enum Byte {
  Lf = 10,
  Cr = 13,
  BigNumber = 0x28, // (
  BlobError = 0x21, // !
  Boolean = 0x23, // #
  Bulk = 0x24, // $
  Map = 0x25, // %
  Array = 0x2a, // *
  Status = 0x2b, // +
  Double = 0x2c, // ,
  Error = 0x2d, // -
  Minus = 0x2d,
  Zero = 0x30,
  Integer = 0x3a, // :
  Verbatim = 0x3d, // =
  Push = 0x3e, // >
  Null = 0x5f, // _
  Attribute = 0x7c, // |
  Set = 0x7e, // ~
}

interface OpenAggregate {
  readonly type: number;
  readonly size: number;
  readonly items: Reply[];
  readonly parent: OpenAggregate | undefined;
}

const NO_BYTES = Buffer.alloc(0);
const VERBATIM_PREFIX_BYTES = 'txt:'.length;
const SPECIAL_DOUBLES = new Map([
  ['inf', Infinity],
  ['-inf', -Infinity],
]);

export class ReplyParser {
  private buffer: Buffer = NO_BYTES;
  private offset = 0;
  private discardedBytes = 0;
  private queuedChunks: Buffer[] = [];
  private queuedBytes = 0;
  private queuedHasLineEnd = false;
  /** The size of the incomplete blob at `offset`, including its header; 0 if a line is incomplete. */
  private neededBytes = 0;
  private needsInput = true;
  private currentAggregate: OpenAggregate | undefined;
  private inPush = false;
  private readonly pushDecoding: Decoding;

  constructor(pushDecoding: Decoding = 'utf8') {
    this.pushDecoding = pushDecoding;
  }

  /** The number of bytes parsed. Directly after `parseNext` returns a reply, it is the end of that reply. */
  get consumedBytes(): number {
    return this.discardedBytes + this.offset;
  }

  /** Adds bytes. The chunk must not be reused: Buffers in replies are views of it. */
  feed(chunk: Buffer): void {
    this.queuedChunks.push(chunk);
    this.queuedBytes += chunk.length;
    this.queuedHasLineEnd ||= chunk.includes(Byte.Lf);
  }

  /** Returns the next complete reply, or undefined if more input is needed. An error reply is returned, not thrown. */
  parseNext(decoding: Decoding = 'utf8'): Reply | undefined {
    while (!this.needsInput || this.refill()) {
      let value = this.parseElement(this.inPush ? this.pushDecoding : decoding);
      while (value !== undefined) {
        const currentAggregate = this.currentAggregate;
        if (currentAggregate === undefined) return value;
        if (currentAggregate.items.push(value) < currentAggregate.size) break;
        this.currentAggregate = currentAggregate.parent;
        value = this.closeAggregate(currentAggregate.type, currentAggregate.items);
      }
    }
    return undefined;
  }

  /** Decodes one complete reply. It must not be mixed with `feed`. The result does not reference `bytes`. */
  decode(bytes: Buffer, start: number, end: number, decoding: Decoding): Reply {
    const isCopied = decoding === 'buffer' || (bytes[start] === Byte.Push && this.pushDecoding === 'buffer');
    this.buffer = isCopied ? Buffer.from(bytes.subarray(start, end)) : bytes;
    this.offset = isCopied ? 0 : start;
    this.needsInput = this.inPush = false;
    this.currentAggregate = undefined;
    const reply = this.parseNext(decoding) as Reply;
    this.buffer = NO_BYTES;
    return reply;
  }

  private refill(): boolean {
    const remainingBytes = this.buffer.length - this.offset;
    if (!this.queuedHasLineEnd && this.neededBytes === 0) return false;
    if (remainingBytes + this.queuedBytes < this.neededBytes) return false;
    if (remainingBytes > 0) this.queuedChunks.unshift(this.buffer.subarray(this.offset));
    this.buffer = this.queuedChunks.length === 1 ? this.queuedChunks[0] : Buffer.concat(this.queuedChunks);
    this.discardedBytes += this.offset;
    this.offset = 0;
    this.queuedChunks = [];
    this.queuedBytes = 0;
    this.queuedHasLineEnd = false;
    this.needsInput = false;
    return true;
  }

  private requestInput(neededBytes: number): undefined {
    this.needsInput = true;
    this.neededBytes = neededBytes;
  }

  /** Parses one scalar or aggregate header. Returns undefined if it opened an aggregate, or needs more input. */
  private parseElement(decoding: Decoding): Reply | undefined {
    const { buffer, offset } = this;
    // Lines are a few bytes long, so a loop beats the fixed cost of indexOf.
    let lineFeedOffset = offset;
    while (lineFeedOffset < buffer.length && buffer[lineFeedOffset] !== Byte.Lf) lineFeedOffset++;
    if (lineFeedOffset === buffer.length) return this.requestInput(0);
    const start = offset + 1;
    const end = lineFeedOffset - 1;
    if (end < start || buffer[end] !== Byte.Cr) throw new MalformedReplyError('A reply line does not end in CRLF.');

    const type = buffer[offset];
    if (type === Byte.Bulk || type === Byte.Verbatim || type === Byte.BlobError) {
      return this.parseBlob(type, this.parseLength(start, end), lineFeedOffset + 1, decoding);
    }
    this.offset = lineFeedOffset + 1;
    switch (type) {
      case Byte.Status:
        if (end - start === 2 && buffer[start] === 0x4f && buffer[start + 1] === 0x4b) return 'OK';
        return this.decodeText(start, end, decoding);
      case Byte.Integer:
        return this.parseInteger(start, end);
      case Byte.Array:
      case Byte.Set:
      case Byte.Push:
        return this.openAggregate(type, this.parseLength(start, end));
      case Byte.Map:
      case Byte.Attribute:
        return this.openAggregate(type, 2 * this.parseLength(start, end));
      case Byte.Null:
        return null;
      case Byte.Error:
        return new ReplyError(this.decodeText(start, end, decoding));
      case Byte.Double: {
        const text = buffer.toString('latin1', start, end);
        return SPECIAL_DOUBLES.get(text) ?? Number(text);
      }
      case Byte.Boolean:
        return buffer[start] === 0x74;
      case Byte.BigNumber:
        return BigInt(this.parseInteger(start, end));
      default:
        throw new MalformedReplyError(`A reply starts with ${JSON.stringify(String.fromCharCode(type))}.`);
    }
  }

  private parseBlob(type: number, size: number, start: number, decoding: Decoding): Reply | undefined {
    if (size < 0) {
      this.offset = start;
      return null;
    }
    const buffer = this.buffer;
    const end = start + size;
    if (end + 2 > buffer.length) return this.requestInput(end + 2 - this.offset);
    if (buffer[end] !== Byte.Cr || buffer[end + 1] !== Byte.Lf) {
      throw new MalformedReplyError('A bulk string is longer than its declared length.');
    }
    this.offset = end + 2;
    if (type === Byte.Bulk)
      return decoding === 'buffer' ? buffer.subarray(start, end) : this.decodeText(start, end, decoding);
    if (type === Byte.Verbatim) return this.decodeText(start + VERBATIM_PREFIX_BYTES, end, decoding);
    return new ReplyError(this.decodeText(start, end, decoding));
  }

  private openAggregate(type: number, size: number): Reply | undefined {
    if (size < 0) return null;
    if (size === 0) return this.closeAggregate(type, []);
    if (type === Byte.Push) this.inPush = true;
    this.currentAggregate = { type, size, items: [], parent: this.currentAggregate };
    return undefined;
  }

  private closeAggregate(type: number, items: Reply[]): Reply | undefined {
    // An attribute only annotates the element after it.
    if (type === Byte.Attribute) return undefined;
    if (type === Byte.Push) {
      this.inPush = false;
      return new Push(items);
    }
    if (type !== Byte.Map) return items;
    const map: ReplyMap = new Map();
    for (let i = 0; i < items.length; i += 2) map.set(items[i], items[i + 1]);
    return map;
  }

  private decodeText(start: number, end: number, decoding: Decoding): string {
    return this.buffer.toString(decoding === 'latin1' ? 'latin1' : undefined, start, end);
  }

  private parseLength(start: number, end: number): number {
    const length = this.parseInteger(start, end);
    if (typeof length === 'bigint' || length < -1) throw new MalformedReplyError(`A reply has length ${length}.`);
    return length;
  }

  private parseInteger(start: number, end: number): number | bigint {
    const buffer = this.buffer;
    const isNegative = buffer[start] === 0x2d;
    let value = 0;
    let i = isNegative || buffer[start] === 0x2b ? start + 1 : start;
    // Without any digit, the first step reads the CR and fails.
    do {
      const digit = buffer[i] - Byte.Zero;
      if (digit < 0 || digit > 9) throw new MalformedReplyError('A reply has a malformed integer.');
      value = value * 10 + digit;
    } while (++i < end);
    if (value > Number.MAX_SAFE_INTEGER) return BigInt(buffer.toString('latin1', start, end));
    return isNegative ? 0 - value : value;
  }
}
