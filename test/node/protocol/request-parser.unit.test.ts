import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { Args } from '../../../node/protocol/args.ts';
import { Buf } from '../../../node/protocol/bytes.ts';
import { MAX_ARGS, RequestBatch, RequestParser } from '../../../node/protocol/request-parser.ts';

/** Feeds `input` in chunks of `chunkSizes`, and then the remainder at once. */
function parse(input: string, chunkSizes: number[] = []): { requests: string[][]; error: string | undefined } {
  const parser = new RequestParser({ maxBulkBytes: 1000, maxArgs: MAX_ARGS, errorPrefix: 'invalid' });
  const batch = new RequestBatch();
  const args = new Args();
  const requests: string[][] = [];
  let start = 0;
  for (let end = 0, chunkIndex = 0; end < input.length;) {
    end = Math.min(end + (chunkSizes[chunkIndex++] ?? input.length), input.length);
    // The buffer ends with the input, so that a read past it throws.
    const buf = Buf.of(input.slice(0, end));
    for (let previousStart = -1; start !== previousStart; start = batch.parsedTo) {
      previousStart = start;
      parser.parse(buf, start, end, batch);
      for (let i = 0; i < batch.count; i++) {
        batch.open(i, args);
        requests.push(args.getTexts(0));
      }
      if (batch.error !== undefined) return { requests, error: batch.error };
    }
  }
  return { requests, error: undefined };
}

const createByteStringArbitrary = (maxLength: number) =>
  fc.uint8Array({ maxLength, size: 'max' }).map((text) => Buffer.from(text).toString('latin1'));
const encodeRequest = (texts: string[]) =>
  `*${texts.length}\r\n${texts.map((text) => `$${text.length}\r\n${text}\r\n`).join('')}`;
const respRequest = fc
  .array(fc.oneof(createByteStringArbitrary(12), createByteStringArbitrary(150)), { minLength: 1 })
  .map((texts) => ({ texts, text: encodeRequest(texts) }));
const inlineRequest = fc
  .tuple(fc.array(fc.stringMatching(/^[a-z0-9]+$/), { minLength: 1 }), fc.constantFrom('\n', '\r\n', ' \r\n\r\n'))
  .map(([texts, ending]) => ({ texts, text: texts.join(' ') + ending }));
const stream = fc.array(fc.oneof({ weight: 5, arbitrary: respRequest }, inlineRequest), { maxLength: 90, size: 'max' });
const chunkSizes = fc.array(fc.integer({ min: 1, max: 40 }), { maxLength: 200, size: 'max' });

test('requests are the same however their bytes are split', async () => {
  await fc.assert(
    fc.property(stream, chunkSizes, (sent, sizes) => {
      const input = sent.map(({ text }) => text).join('');
      expect(parse(input, sizes)).toEqual({ requests: sent.map(({ texts }) => texts), error: undefined });
    }),
    { seed: 5, numRuns: 80 },
  );
});

test('corrupt input never crashes or hangs the parser, and gives the same result for any split', async () => {
  const insertion = fc.constantFrom(
    '',
    '*',
    '$',
    '\r',
    '\n',
    '\r\n',
    '-',
    '0',
    '9',
    '"',
    "'",
    '\\',
    '\0',
    '99999999999999999999',
  );
  const mutations = fc.array(fc.tuple(fc.nat(), fc.nat(3), insertion), { minLength: 1, maxLength: 5 });
  await fc.assert(
    fc.property(
      fc.array(fc.oneof(respRequest, inlineRequest), { minLength: 1, maxLength: 3 }),
      mutations,
      chunkSizes,
      (sent, edits, sizes) => {
        let input = sent.map(({ text }) => text).join('');
        for (const [position, removed, inserted] of edits) {
          const offset = position % (input.length + 1);
          input = input.slice(0, offset) + inserted + input.slice(offset + removed);
        }
        expect(parse(input, sizes)).toEqual(parse(input));
      },
    ),
    { seed: 6, numRuns: 1500 },
  );
});

test.each([
  ['*x\r\n', 'invalid multibulk length'],
  ['*16777217\r\n', 'invalid multibulk length'],
  ['*1\r\n+PING\r\n', "expected '$', got '+'"],
  ['*1\r\n$-1\r\n', 'invalid bulk length'],
  ['*1\r\n$04\r\nPING\r\n', 'invalid bulk length'],
  ['*1\r\n$1001\r\n', 'invalid bulk length'],
  ['*1\r\n$4\r\nPINGxx', 'invalid CRLF in request'],
  ['SET "a b\r\n', 'unbalanced quotes in request'],
  ['x'.repeat(70_000), 'too big inline request'],
  [`*${'1'.repeat(70_000)}`, 'too big mbulk count string'],
  [`*1\r\n$${'1'.repeat(70_000)}`, 'too big bulk count string'],
])('protocol error %#: the requests before the malformed one are parsed', (input, cause) => {
  expect(parse(`PING\r\n${input}`)).toEqual({ requests: [['PING']], error: `ERR Protocol error: ${cause}` });
});

test('empty requests are skipped, and inline ones are unquoted', () => {
  expect(parse('*0\r\n*-1\r\n\r\nSET "a\\x41\\n b" \'it\\\'s\' ""\n').requests).toEqual([
    ['SET', 'aA\n b', "it's", ''],
  ]);
});

test('a request may have more arguments than the initial capacity of a batch', () => {
  const texts = Array.from({ length: 20_000 }, (_, i) => String(i));
  expect(parse(encodeRequest(texts), [50_000, 50_000]).requests).toEqual([texts]);
});
