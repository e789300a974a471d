import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { ReplyError } from '../../../node/protocol/errors.ts';
import {
  type Decoding,
  MalformedReplyError,
  Push,
  type Reply,
  ReplyParser,
} from '../../../node/protocol/reply-parser.ts';

const SAMPLES: [wire: string, reply: Reply][] = [
  ['+OK\r\n', 'OK'],
  ['+\r\n', ''],
  ['-ERR no\r\n', new ReplyError('ERR no')],
  ['!8\r\nERR a\r\nb\r\n', new ReplyError('ERR a\r\nb')],
  [':-42\r\n', -42],
  [':9007199254740991\r\n', 9007199254740991],
  [':9007199254740993\r\n', 9007199254740993n],
  [':-9223372036854775808\r\n', -9223372036854775808n],
  ['(12\r\n', 12n],
  ['$0\r\n\r\n', ''],
  ['$6\r\n\r\n\xc3\xa9\r\n\r\n', '\r\né\r\n'],
  ['$-1\r\n', null],
  ['*-1\r\n', null],
  ['_\r\n', null],
  ['#t\r\n', true],
  ['#f\r\n', false],
  [',1.5e3\r\n', 1500],
  [',-inf\r\n', -Infinity],
  [',nan\r\n', NaN],
  ['=6\r\ntxt:hi\r\n', 'hi'],
  ['*3\r\n*0\r\n*1\r\n*1\r\n:1\r\n$-1\r\n', [[], [[1]], null]],
  ['~1\r\n+a\r\n', ['a']],
  ['%1\r\n+a\r\n%0\r\n', new Map([['a', new Map()]])],
  ['*1\r\n|1\r\n+ttl\r\n:3\r\n:7\r\n', [7]],
  ['>2\r\n+message\r\n$1\r\nx\r\n', new Push(['message', 'x'])],
];

function parse(chunks: string[], decoding?: Decoding): Reply[] {
  const parser = new ReplyParser();
  const replies: Reply[] = [];
  for (const chunk of chunks) {
    parser.feed(Buffer.from(chunk, 'latin1'));
    for (let reply = parser.parseNext(decoding); reply !== undefined; reply = parser.parseNext(decoding))
      replies.push(reply);
  }
  return replies;
}

test.each(SAMPLES)('%j parses at once and byte by byte', (wire, reply) => {
  expect(parse([wire])).toEqual([reply]);
  expect(parse([...wire])).toEqual([reply]);
});

test('any sequence of replies parses the same in any split', async () => {
  const property = fc.property(fc.array(fc.constantFrom(...SAMPLES)), fc.array(fc.nat(200)), (samples, cuts) => {
    const wire = samples.map(([text]) => text).join('');
    const starts = [0, ...cuts.sort((a, b) => a - b)];
    const chunks = starts.map((start, i) => wire.slice(start, starts[i + 1]));
    expect(parse(chunks)).toEqual(samples.map(([, reply]) => reply));
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
});

test('bulk strings are decoded as Buffers on request, while a push message uses its own decoding', () => {
  expect(parse(['>1\r\n$1\r\na\r\n*2\r\n$1\r\n\xff\r\n+OK\r\n'], 'buffer')).toEqual([
    new Push(['a']),
    [Buffer.from([0xff]), 'OK'],
  ]);
});

test('a large value, a long array and deep nesting parse in small chunks', () => {
  const count = 100_000;
  const wire = `$${count * 16}\r\n${'\n'.repeat(count * 16)}\r\n*${count}\r\n${':1\r\n'.repeat(count)}`;
  const [value, array, nested] = parse(`${wire}${'*1\r\n'.repeat(count)}_\r\n`.match(/.{1,13}/gs) ?? []);
  expect(value).toHaveLength(count * 16);
  expect(array).toHaveLength(count);
  expect(Array.isArray(nested)).toBe(true);
});

test.each(['?\r\n', '\n', '+a\n', ':\r\n', ':-\r\n', ':1x\r\n', '$-2\r\n', '$1\r\nab\r\n', '*99999999999999999\r\n'])(
  '%j is rejected',
  (wire) => expect(() => parse([wire])).toThrow(MalformedReplyError),
);
