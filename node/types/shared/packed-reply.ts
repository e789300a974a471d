/** Replies with all elements of a packed collection in one pass. */
import type { RespWriter } from '../../protocol/resp-writer.ts';
import { ElementReader } from '../../structures/listpack.ts';
import { Packed } from '../../structures/packed.ts';
import type { Value } from '../../structures/value.ts';

const reader = new ElementReader();

/** Writes each listpack element of a value as a bulk string. */
export function writeElements(reply: RespWriter, { buf, start, size }: Value): void {
  for (let offset = start + Packed.HeaderBytes, end = start + size; offset < end;) {
    offset = reader.read(buf, offset);
    reply.bulk(reader.buf, reader.start, reader.size);
  }
}
