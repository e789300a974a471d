/** Converts between JavaScript values and RESP bytes. */

import { Args, doubleRanges, Range, setRange } from '../../node/protocol/args.ts';
import { Buf, copyBytes } from '../../node/protocol/bytes.ts';
import { parseHeaderLength, ReplyFramer } from '../../node/protocol/reply-framer.ts';
import { Byte, type Decoding, type Reply, ReplyParser } from '../../node/protocol/reply-parser.ts';
import { MAX_ARGS, RequestBatch, RequestParser } from '../../node/protocol/request-parser.ts';
import { RespWriter } from '../../node/protocol/resp-writer.ts';

export type Argument = string | number | bigint | Buffer;
/** The encoding of string arguments. With latin1, one character is one byte. */
export type Encoding = 'utf8' | 'latin1';

/** Up to this length, a loop over ASCII is faster than the two native calls that measure and write a string. */
const SHORT_TEXT_CHARS = 64;
const MAX_RETAINED_SCRATCH_BYTES = 1024 * 1024;

const scratchWriter = new RespWriter();
const encodedArgs = new Args();
encodedArgs.ranges = new Int32Array(64 * Range.Words);
const replyParser = new ReplyParser('buffer');

/** Encodes `argv` as RESP and records each argument's range. The result is valid until the next call. */
export function encodeCommand(argv: readonly Argument[], encoding: Encoding = 'utf8'): Args {
  // A server sends no reply to an empty command, which would misalign every later reply.
  if (argv.length === 0) throw new TypeError('The argument list is empty: a command needs at least its name.');
  if (scratchWriter.buf.size > MAX_RETAINED_SCRATCH_BYTES) scratchWriter.clear();
  while (encodedArgs.ranges.length < argv.length * Range.Words) encodedArgs.ranges = doubleRanges(encodedArgs.ranges);
  scratchWriter.size = 0;
  scratchWriter.array(argv.length);
  for (let i = 0; i < argv.length; i++) {
    const argument = argv[i];
    const start = typeof argument === 'string' ? writeString(argument, encoding) : writeNonString(argument);
    setRange(encodedArgs.ranges, i * Range.Words, start, scratchWriter.size - 2 - start);
  }
  encodedArgs.buf = scratchWriter.buf;
  encodedArgs.count = argv.length;
  encodedArgs.rawSize = scratchWriter.size;
  return encodedArgs;
}

function writeString(text: string, encoding: Encoding): number {
  if (text.length <= SHORT_TEXT_CHARS) {
    const sizeBefore = scratchWriter.size;
    const start = scratchWriter.reserveBulk(text.length);
    const bytes = scratchWriter.buf.bytes;
    let seenBits = 0;
    for (let i = 0; i < text.length; i++) {
      const code = text.charCodeAt(i);
      seenBits |= code;
      bytes[start + i] = code;
    }
    if (seenBits < 128) return start;
    scratchWriter.size = sizeBefore;
  }
  const size = Buffer.byteLength(text, encoding);
  const start = scratchWriter.reserveBulk(size);
  scratchWriter.buf.bytes.write(text, start, size, encoding);
  return start;
}

function writeNonString(argument: Exclude<Argument, string>): number {
  if (typeof argument === 'number' || typeof argument === 'bigint') return writeString(String(argument), 'latin1');
  if (!(argument instanceof Uint8Array)) {
    throw new TypeError(
      `An argument must be a string, number, bigint or Buffer, not ${argument === null ? argument : typeof argument}.`,
    );
  }
  const start = scratchWriter.reserveBulk(argument.length);
  scratchWriter.buf.bytes.set(argument, start);
  return start;
}

/** Encodes `commands` as RESP into a new buffer. */
export function encodeCommands(commands: readonly (readonly Argument[])[], encoding: Encoding = 'utf8'): Buf {
  const copies = commands.map((argv) => {
    const { buf, rawSize } = encodeCommand(argv, encoding);
    return copyRange(buf, 0, rawSize).bytes;
  });
  return new Buf(Buffer.concat(copies));
}

/** Calls `visit` for each RESP command in `buf`. */
export function forEachCommand(buf: Buf, visit: (args: Args) => void): void {
  const requestParser = new RequestParser({ maxBulkBytes: buf.size, maxArgs: MAX_ARGS, errorPrefix: 'invalid' });
  const batch = new RequestBatch();
  const args = new Args();
  do {
    requestParser.parse(buf, batch.parsedTo, buf.size, batch);
    for (let i = 0; i < batch.count; i++) {
      batch.open(i, args);
      visit(args);
    }
  } while (batch.count > 0);
}

/** Decodes one complete reply. An error reply is returned, not thrown; the strings of a push are Buffers. */
export function decodeReply(buf: Buf, start = 0, end = buf.size, decoding: Decoding = 'latin1'): Reply {
  return replyParser.decode(buf.bytes, start, end, decoding);
}

/** Converts a map reply, which RESP2 sends as a flat array, to an object. */
export function parseFields(reply: Reply): Record<string, Reply | undefined> {
  if (reply instanceof Map) return Object.fromEntries(reply);
  const items = reply as Reply[];
  return Object.fromEntries(items.flatMap((item, i) => (i % 2 === 0 ? [[item, items[i + 1]]] : [])));
}

/** Copies a range for long-term use. A pooled copy would keep an entire slab of Node's buffer pool alive. */
export function copyUnpooled(buf: Buf, start: number, size: number): Buf {
  const copy = Buf.allocate(size);
  copyBytes(buf, start, copy, 0, size);
  return copy;
}

/** Returns an unpooled copy of argument `index`. */
export function copyArgument(args: Args, index: number): Buffer {
  return copyUnpooled(args.buf, args.getStart(index), args.getSize(index)).bytes;
}

export function copyRange(buf: Buf, start: number, size: number): Buf {
  const copy = new Buf(Buffer.allocUnsafe(size));
  copyBytes(buf, start, copy, 0, size);
  return copy;
}

/** Returns the output of `write` in a new buffer. */
export function encodeResp(write: (writer: RespWriter) => void, resp3 = false): Buf {
  const writer = new RespWriter();
  writer.resp3 = resp3;
  write(writer);
  const bytes = copyRange(writer.buf, 0, writer.size);
  writer.clear();
  return bytes;
}

/** Returns the bytes of each element of an array reply. */
export function splitArray({ bytes, size }: Buf): Buffer[] {
  const framer = new ReplyFramer();
  const elements: Buffer[] = [];
  for (let offset = bytes.indexOf(Byte.Lf) + 1; offset < size; offset += elements[elements.length - 1].length) {
    elements.push(bytes.subarray(offset, framer.findEnd(bytes, offset, size)));
  }
  return elements;
}

export function encodeArray(elements: readonly Buffer[], count = elements.length): Buf {
  return new Buf(Buffer.concat([Buffer.from(`*${count}\r\n`), ...elements]));
}

export function concatArrays(arrays: readonly Buf[]): Buf {
  return encodeArray(
    arrays.map(({ bytes }) => bytes.subarray(bytes.indexOf(Byte.Lf) + 1)),
    arrays.reduce((count, { bytes }) => count + parseHeaderLength(bytes, 0), 0),
  );
}

export function encodeError(message: string): Buf {
  return encodeResp((writer) => writer.error(message));
}

/** Returns `args` as one RESP command, in a new buffer. */
export function encodeArgs(args: Args): Buf {
  return encodeResp((writer) => writer.command(args));
}
