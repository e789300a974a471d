import { expect, test } from 'vitest';
import { INCOMPLETE, ReplyFramer } from '../../../node/protocol/reply-framer.ts';
import { MalformedReplyError } from '../../../node/protocol/reply-parser.ts';

test.each([
  '+OK\r\n',
  '$-1\r\n',
  '*-1\r\n',
  '*0\r\n',
  '$4\r\n\r\n\r\n\r\n',
  '*3\r\n*1\r\n:1\r\n$0\r\n\r\n-ERR no\r\n',
  '%1\r\n=5\r\ntxt:a\r\n~2\r\n,1.5\r\n#t\r\n',
  '|1\r\n+ttl\r\n:3\r\n_\r\n',
  '>2\r\n!1\r\nx\r\n(123\r\n',
])('%j ends at its last byte, whether it arrives at once or byte by byte', (reply) => {
  const bytes = Buffer.from(`xx${reply}+next\r\n`);
  const end = 2 + reply.length;
  const framer = new ReplyFramer();
  for (let arrived = 2; arrived < end; arrived++) expect(framer.findEnd(bytes, 2, arrived)).toBe(INCOMPLETE);
  expect(framer.findEnd(bytes, 2, end)).toBe(end);
  expect(framer.findEnd(bytes, 2, bytes.length)).toBe(end);
});

test.each(['HTTP/1.1 400\r\n', '$1x\r\n', '*2\n'])('%j is rejected', (text) => {
  expect(() => new ReplyFramer().findEnd(Buffer.from(text), 0, text.length)).toThrow(MalformedReplyError);
});
