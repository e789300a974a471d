/** Reads an RDB string of any size directly into its destination as the input arrives. */
import { copyBytes } from '../protocol/bytes.ts';
import type { Value } from '../structures/value.ts';
import { Prefix } from './format.ts';
import { Field, type RdbReader } from './reader.ts';
import type { Steps } from './writer.ts';

/** The declared size is allocated only after this many bytes have arrived. Its pages cost nothing until written. */
const MIN_RECEIVED_BYTES = 256 * 1024;
const MAX_LZF_TOKEN_BYTES = 33;

/** `allocate` receives the size of the string and returns its destination, which must not move until the end. */
export function* readLongString(input: RdbReader, allocate: (size: number) => Pick<Value, 'buf' | 'start'>): Steps {
  while (!input.hasFields(1)) yield;
  if (input.isNextInteger()) {
    const text = yield* input.awaitString(input.value);
    const { buf, start } = allocate(text.size);
    return copyBytes(text.buf, text.start, buf, start, text.size);
  }
  const isCompressed = input.buf.bytes[input.offset] === Prefix.Lzf;
  while (!(isCompressed ? input.hasFields(1, Field.Length, Field.Length) : input.hasFields(Field.Length))) yield;
  input.readStringPrefix();
  const { storedBytes, stringBytes, decompressor } = input;
  while (!input.hasFields(input.mayReceiveMore ? Math.min(storedBytes, MIN_RECEIVED_BYTES) : storedBytes)) yield;
  const { buf, start } = allocate(stringBytes);
  if (isCompressed) decompressor.open(buf, start, stringBytes);
  let remainingBytes = storedBytes;
  while (remainingBytes > 0) {
    while (!input.hasFields(Math.min(remainingBytes, MAX_LZF_TOKEN_BYTES))) yield;
    const { offset } = input;
    // A chunk of 4 KiB may expand to 352 KiB.
    const end = Math.min(input.end, offset + Math.min(remainingBytes, isCompressed ? 4096 : MIN_RECEIVED_BYTES));
    if (isCompressed) input.offset = decompressor.decompress(input.buf, offset, end);
    else copyBytes(input.buf, input.skip(end - offset), buf, start + storedBytes - remainingBytes, end - offset);
    if (input.offset === offset) break;
    remainingBytes -= input.offset - offset;
    if (remainingBytes > 0) yield;
  }
  if (isCompressed) decompressor.checkEnd(remainingBytes);
}
