import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { JsonDecoder } from '../../../node/scripting/lua/lib/json-decoder.ts';
import type { Table } from '../../../node/scripting/lua/table.ts';

const decode = (text: string) => new JsonDecoder(text, 10, false).decode();

test('a number parses to the nearest double, whatever follows it', async () => {
  const number = fc.stringMatching(/^-?(0|[1-9]\d{0,17})(\.\d{1,17})?(e-?\d)?$/);
  const property = fc.property(number, (text) => {
    expect([decode(text), ...(decode(`[${text},${text} ]`) as Table).array]).toEqual(Array(3).fill(Number(text)));
  });
  await fc.assert(property, { seed: 1, numRuns: 2000 });
});

test.each([
  ['[01]', 'Expected value but found invalid number at character 2'],
  ['[.5]', 'Expected value but found invalid token at character 2'],
  ['[1.2.3]', 'Expected comma or array end but found invalid token at character 5'],
  ['["a', 'Expected value but found unexpected end of string at character 4'],
])('%s is rejected', (text, message) => {
  expect(() => decode(text)).toThrow(expect.objectContaining({ value: expect.stringContaining(message) }));
});
