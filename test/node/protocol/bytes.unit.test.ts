import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { Buf, compareBytes, copyBytes, equalBytes } from '../../../node/protocol/bytes.ts';

/** As doubles, sequences of these bytes include quiet and signaling NaNs, infinities, negative zero and subnormals. */
const bytes = fc
  .array(fc.constantFrom(0, 0, 1, 0x7f, 0x80, 0xf0, 0xf4, 0xff), { maxLength: 200, size: 'max' })
  .map((values) => Buffer.from(values));

test('a copy equals its source, and leaves the adjacent bytes unchanged', async () => {
  await fc.assert(
    fc.property(bytes, fc.nat(9), (source, offset) => {
      const target = new Buf(Buffer.alloc(220, 7));
      const expected = Buffer.alloc(220, 7);
      source.copy(expected, offset);
      copyBytes(new Buf(Buffer.concat([Buffer.alloc(3), source])), 3, target, offset, source.length);
      expect(target.bytes.toString('hex')).toBe(expected.toString('hex'));
    }),
    { seed: 11, numRuns: 2000 },
  );
});

test('ranges compare as Buffers do', async () => {
  await fc.assert(
    fc.property(bytes, fc.nat(220), bytes, (a, sharedBytes, tail) => {
      const b = Buffer.concat([a.subarray(0, sharedBytes), tail]);
      const size = Math.min(a.length, b.length);
      expect(Math.sign(compareBytes(new Buf(a), 0, a.length, new Buf(b), 0, b.length))).toBe(a.compare(b));
      expect(equalBytes(new Buf(a), 0, new Buf(b), 0, size)).toBe(a.compare(b, 0, size, 0, size) === 0);
    }),
    { seed: 12, numRuns: 1000 },
  );
});
