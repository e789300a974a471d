/** Small long-lived objects must not retain a large buffer. */
import { expect, test } from 'vitest';
import { collectGarbage } from '../../../node/memory/garbage.ts';
import { Buf } from '../../../node/protocol/bytes.ts';
import { Glob } from '../../../node/protocol/glob.ts';
import { QueryBuffer } from '../../../node/protocol/query-buffer.ts';

test('the start of a request does not retain the buffer of a large request before it', () => {
  const requestBytes = 4 * 2 ** 20;
  const input = Buf.of(`${'x'.repeat(requestBytes)}*1`);
  const queryBuffer = new QueryBuffer();
  queryBuffer.add(input, 0, input.size);
  queryBuffer.consumeTo(requestBytes);
  expect([queryBuffer.buf.getText(queryBuffer.start, queryBuffer.size), queryBuffer.buf.size]).toEqual(['*1', 1024]);
});

test('a pattern does not retain a slab of the buffer pool', async () => {
  collectGarbage();
  const initialBytes = process.memoryUsage().arrayBuffers;
  const globs = Array.from({ length: 1000 }, (_, index) => {
    // Other users of the pool fill the rest of each slab.
    for (let count = 0; count < 4; count++) Buffer.allocUnsafe(Buffer.poolSize / 4);
    return new Glob(`channel:${index}:*`);
  });
  const measureGrowth = () => {
    collectGarbage();
    return process.memoryUsage().arrayBuffers - initialBytes;
  };
  await expect.poll(measureGrowth).toBeLessThan(2 ** 20);
  expect(globs[7].matchesText('channel:7:news')).toBe(true);
});
