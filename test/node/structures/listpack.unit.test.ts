import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { Buf } from '../../../node/protocol/bytes.ts';
import { ElementReader, ElementWriter, getNextOffset, getPreviousOffset } from '../../../node/structures/listpack.ts';

const encodeElement = (text: string) => new ElementWriter().setText(Buf.of(text), 0, text.length);

test.each([
  ['5', '0501'],
  ['-1', 'dfff02'],
  ['4096', 'f1001003'],
  ['-32769', 'f2ff7fff04'],
  ['8388608', 'f30000800005'],
  ['2147483648', 'f4000000800000000009'],
  ['ab', '82616203'],
  ['05', '82303503'],
  ['x'.repeat(200), `e0c8${'78'.repeat(200)}01ca`],
])('encoding %#', (text, hex) => {
  const writer = encodeElement(text);
  const buf = Buf.allocate(writer.sizeBytes);
  writer.write(buf, 0);
  expect(buf.bytes.toString('hex')).toBe(hex);
});

test('elements are read forward and backward, and found at their first occurrence', async () => {
  const text = fc.oneof(
    fc.string(),
    fc
      .tuple(fc.bigInt(0n, 63n), fc.bigInt(-2n, 1n), fc.constantFrom(1n, -1n))
      .map(([bits, near, sign]) => `${sign * 2n ** bits + near}`),
    fc.constantFrom(63, 64, 125, 126, 4095, 4096, 16_377, 16_378).map((size) => 'y'.repeat(size)),
  );
  await fc.assert(
    fc.property(fc.array(text), (texts) => {
      const buf = Buf.allocate(texts.reduce((sum, one) => sum + encodeElement(one).sizeBytes, 0));
      const offsets = [0];
      for (const one of texts) offsets.push(encodeElement(one).write(buf, offsets[offsets.length - 1]));
      const reader = new ElementReader();
      for (const [i, one] of texts.entries()) {
        expect([reader.read(buf, offsets[i]), getNextOffset(buf, offsets[i])]).toEqual([
          offsets[i + 1],
          offsets[i + 1],
        ]);
        expect(reader.buf.getText(reader.start, reader.size)).toBe(one);
        expect(getPreviousOffset(buf, offsets[i + 1])).toBe(offsets[i]);
        expect(encodeElement(one).find(buf, 0, buf.size, 1)).toBe(offsets[texts.indexOf(one)]);
      }
    }),
    { seed: 9, numRuns: 200 },
  );
});
