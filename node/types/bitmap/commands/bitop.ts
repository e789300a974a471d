/** BITOP, which combines strings bit by bit. */

import { defineCommand } from '../../../execution/command.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import type { Args } from '../../../protocol/args.ts';
import { ReplyError, SYNTAX_ERROR } from '../../../protocol/errors.ts';
import { SET_EVENT } from '../../string/commands/set.ts';
import { StringEncoding } from '../../string/string.ts';
import { stringType } from '../../string/type.ts';
import { assignBits, clearFrom, combineBits, invertBits } from '../bits.ts';
import { Operator } from '../blocks.ts';

const NOT_REQUIRES_ONE_KEY = new ReplyError('ERR BITOP NOT must be called with a single source key.');

function parseOperator(args: Args): Operator {
  if (args.is(1, 'AND')) return Operator.And;
  if (args.is(1, 'OR')) return Operator.Or;
  if (args.is(1, 'XOR')) return Operator.Xor;
  throw SYNTAX_ERROR;
}

/** Returns true if the result can be built in the record `old` that it replaces. */
function isReusable(old: Entry, sources: Entry[]): boolean {
  for (const source of sources) if (source.record === old.record) return false;
  return old.isString && !old.isExpiring;
}

export const bitop = defineCommand({
  name: 'BITOP',
  summary: 'Stores the bitwise AND, OR or XOR of strings, or the NOT of one. Shorter ones are padded with zeros.',
  syntax: '(AND | OR | XOR | NOT) destkey key [key ...]',
  arity: -4,
  flags: ['write', 'denyoom'],
  acl: ['bitmap'],
  keys: [
    { first: 2, last: 2, flags: ['OW', 'update'] },
    { first: 3, last: -1, flags: ['RO', 'access'] },
  ],
  run({ db, args, reply }) {
    const inverts = args.is(1, 'NOT');
    if (inverts && args.count !== 4) throw NOT_REQUIRES_ONE_KEY;
    const operator = inverts ? Operator.Or : parseOperator(args);
    const sources: Entry[] = [];
    let size = 0;
    for (let index = 3; index < args.count; index++) {
      const source = db.find(args, index, stringType);
      if (source === undefined) continue;
      sources.push(source);
      size = Math.max(size, source.size);
    }
    const old = db.findForWrite(args, 2);
    const reusesOld = size > 0 && old !== undefined && isReusable(old, sources);
    const result = reusesOld ? old : db.createDetachedEntry(args, 2, stringType, size);
    result.convertEncoding(StringEncoding.Raw, size);
    if (size === 0 || (operator === Operator.And && sources.length < args.count - 3)) clearFrom(result, 0);
    else {
      if (sources.length === 1) assignBits(result, sources[0], 0);
      for (let i = 1; i < sources.length; i++) combineBits(operator, result, i === 1 ? sources[0] : result, sources[i]);
      if (inverts) invertBits(result);
    }
    if (reusesOld) db.signalModified(result, SET_EVENT);
    else db.storeResult(result, old, SET_EVENT);
    reply.integer(size);
  },
});
