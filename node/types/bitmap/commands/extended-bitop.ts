/** Redis's additional BITOP operators, and the commands that it propagates for its compressed bitmaps. */

import type { Call } from '../../../execution/call.ts';
import { defineCommand } from '../../../execution/command.ts';
import { ReplyError } from '../../../protocol/errors.ts';
import type { Value } from '../../../structures/value.ts';
import { SET_EVENT } from '../../string/commands/set.ts';
import { StringEncoding } from '../../string/string.ts';
import { stringType } from '../../string/type.ts';
import { assignUniqueBits, clearFrom, combineBits, invertBits } from '../bits.ts';
import { Operator } from '../blocks.ts';
import { bitop } from './bitop.ts';

const EXTENDED_OPERATORS = new Set(['DIFF', 'DIFF1', 'ANDOR', 'ONE']);

/** DIFF is `first` and not the others, DIFF1 the others and not `first`, ANDOR both. Undefined is a missing key. */
function combineFirstWithOthers(operator: string, result: Value, [first, ...others]: (Value | undefined)[]): void {
  clearFrom(result, 0);
  if (first === undefined && operator !== 'DIFF1') return;
  for (const other of others) if (other !== undefined) combineBits(Operator.Or, result, result, other);
  if (first === undefined) return;
  if (operator === 'DIFF') invertBits(result);
  if (operator !== 'DIFF1') return combineBits(Operator.And, result, result, first);
  combineBits(Operator.Or, result, result, first);
  combineBits(Operator.Xor, result, result, first);
}

function runExtendedBitop(call: Call): void {
  const { db, args, reply } = call;
  const operator = args.getKeyword(1);
  if (!EXTENDED_OPERATORS.has(operator)) return bitop.run(call, bitop);
  if (operator !== 'ONE' && args.count < 5) {
    throw new ReplyError(`ERR BITOP ${operator} must be called with at least two source keys.`);
  }
  const sources = Array.from({ length: args.count - 3 }, (_, i) => db.find(args, 3 + i, stringType));
  const sizeBytes = sources.reduce((maxBytes, source) => Math.max(maxBytes, source?.size ?? 0), 0);
  const old = db.findForWrite(args, 2);
  const result = db.createDetachedEntry(args, 2, stringType, sizeBytes);
  result.convertEncoding(StringEncoding.Raw, sizeBytes);
  if (operator === 'ONE')
    assignUniqueBits(
      result,
      sources.filter((source) => source !== undefined),
    );
  else combineFirstWithOthers(operator, result, sources);
  db.storeResult(result, old, SET_EVENT);
  reply.integer(sizeBytes);
}

const extendedBitop = defineCommand({
  ...bitop.spec,
  syntax: '(AND | OR | XOR | NOT | DIFF | DIFF1 | ANDOR | ONE) destkey key [key ...]',
  run: runExtendedBitop,
});

const bitconvert = defineCommand({
  name: 'BITCONVERT',
  summary: 'Creates an empty string if the key is missing. Every bitmap is a string here, so nothing is converted.',
  syntax: 'key',
  arity: 2,
  flags: ['write', 'denyoom'],
  acl: ['bitmap'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'update'] }],
  run({ db, args, reply }) {
    const entry = db.findOrCreate(args, 1, stringType);
    if (entry.isNew) db.signalModified(entry, SET_EVENT);
    reply.ok();
  },
});

export const extendedBitmapCommands = [
  extendedBitop,
  defineCommand({ ...extendedBitop.spec, name: 'BITROAROP' }),
  bitconvert,
];
