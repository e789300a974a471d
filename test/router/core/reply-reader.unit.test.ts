import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { Buf } from '../../../node/protocol/bytes.ts';
import { OVERSIZED_REPLY, ReplyReader } from '../../../router/core/reply-reader.ts';

const LIMIT_BYTES = 200;
const MAX_READ_BYTES = 40;
const OVERSIZED = OVERSIZED_REPLY.getText(0, OVERSIZED_REPLY.size);

const { reply } = fc.letrec<{ reply: string }>((tie) => ({
  reply: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom('+OK\r\n', ':12345\r\n', '$-1\r\n', '*0\r\n'),
    fc.nat(300).map((size) => `$${size}\r\n${''.padEnd(size, '*1\r\n')}\r\n`),
    fc.array(tie('reply'), { maxLength: 8 }).map((items) => `*${items.length}\r\n${items.join('')}`),
  ),
}));

test('an oversized reply is replaced by an error and the others are intact, however the bytes are split', async () => {
  // A reply that exceeds the limit by less than one read may be complete before that is detected.
  const unambiguousReply = reply.filter(({ length }) => length <= LIMIT_BYTES || length > LIMIT_BYTES + MAX_READ_BYTES);
  const reads = fc.array(fc.integer({ min: 1, max: MAX_READ_BYTES }), { minLength: 1 });
  const property = fc.property(fc.array(unambiguousReply), reads, (replies, sizes) => {
    const frames: string[] = [];
    const onFrame = (buf: Buf, start: number, end: number) => frames.push(buf.getText(start, end - start));
    const reader = new ReplyReader({ failure: undefined, onFrame }, LIMIT_BYTES);
    const stream = replies.join('');
    for (let offset = 0, readIndex = 0; offset < stream.length; offset += sizes[readIndex++ % sizes.length]) {
      const read = Buf.of(stream.slice(offset, offset + sizes[readIndex % sizes.length]));
      reader.receive(read, read.size);
    }
    expect(frames).toEqual(replies.map((text) => (text.length > LIMIT_BYTES ? OVERSIZED : text)));
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
});
