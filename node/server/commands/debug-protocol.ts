/** DEBUG PROTOCOL, which gives client authors a sample of each reply type. The samples are Valkey's. */

import type { Call } from '../../execution/call.ts';
import type { CommandSpec } from '../../execution/command.ts';
import { ReplyError } from '../../protocol/errors.ts';

const BIG_NUMBER = '1234567999999999999999999999999999999';
const ELEMENTS = ':0\r\n:1\r\n:2\r\n';

const SAMPLES = new Map(
  Object.entries<(call: Call) => void>({
    string: ({ reply }) => reply.bulkText('Hello World'),
    integer: ({ reply }) => reply.integer(12345),
    double: ({ reply }) => reply.double(3141 / 1000),
    bignum: ({ reply }) => (reply.resp3 ? reply.rawText(`(${BIG_NUMBER}\r\n`) : reply.bulkText(BIG_NUMBER)),
    null: ({ reply }) => reply.null(),
    array({ reply }) {
      reply.array(3);
      reply.rawText(ELEMENTS);
    },
    set({ reply }) {
      reply.set(3);
      reply.rawText(ELEMENTS);
    },
    map({ reply }) {
      reply.map(3);
      for (let i = 0; i < 3; i++) {
        reply.integer(i);
        reply.boolean(i === 1);
      }
    },
    attrib({ reply }) {
      if (reply.resp3) reply.rawText('|1\r\n$14\r\nkey-popularity\r\n*2\r\n$7\r\nkey:123\r\n:90\r\n');
      reply.bulkText('Some real reply following the attribute');
    },
    push({ client, reply }) {
      if (!reply.resp3) throw new ReplyError('ERR RESP2 is not supported by this command');
      reply.bulkText('Some real reply following the push reply');
      client.getPushWriter().rawText('>2\r\n$16\r\nserver-cpu-usage\r\n:42\r\n');
    },
    verbatim: ({ reply }) => reply.verbatim('This is a verbatim\nstring'),
    true: ({ reply }) => reply.boolean(true),
    false: ({ reply }) => reply.boolean(false),
  }),
);

const NAMES = [...SAMPLES.keys()].join('|');

export const debugProtocol: CommandSpec = {
  name: 'PROTOCOL',
  summary: 'Replies with a sample of one type of reply.',
  syntax: 'type',
  arity: 3,
  run(call) {
    const sample = SAMPLES.get(call.args.getExcerpt(2).toLowerCase());
    if (!sample) throw new ReplyError(`ERR Wrong protocol type name. Please use one of the following: ${NAMES}`);
    sample(call);
  },
};
