/** BITFIELD and BITFIELD_RO, which treat a string as integers of any width. */

import type { Call } from '../../../execution/call.ts';
import { defineCommand } from '../../../execution/command.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import type { Args } from '../../../protocol/args.ts';
import { ReplyError, SYNTAX_ERROR } from '../../../protocol/errors.ts';
import { type Int64, parseInt64 } from '../../../protocol/numbers.ts';
import type { RespWriter } from '../../../protocol/resp-writer.ts';
import { getMaxStringBytes } from '../../string/size-limit.ts';
import { stringType } from '../../string/type.ts';
import { FieldType, Overflow } from '../field.ts';
import { growToFit, SETBIT_EVENT, toBitPosition } from './common.ts';

const BAD_TYPE = new ReplyError(
  'ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.',
);
const BAD_OVERFLOW = new ReplyError('ERR Invalid OVERFLOW type specified');
const ONLY_GET = new ReplyError('ERR BITFIELD_RO only supports the GET subcommand');

const enum Char {
  Hash = 35,
  I = 105,
  U = 117,
}

const enum Action {
  Get,
  Set,
  Increment,
}

/** The field types, indexed by bit width minus one. */
const SIGNED_TYPES = Array.from({ length: 64 }, (_, i) => new FieldType(true, i + 1));
const UNSIGNED_TYPES = Array.from({ length: 63 }, (_, i) => new FieldType(false, i + 1));

class Operation {
  action = Action.Get;
  type = SIGNED_TYPES[0];
  position = 0;
  operand: Int64 = 0;
  overflow = Overflow.Wrap;
}

/** Reusable operations. A command with more operations than these allocates its own. */
const OPERATION_POOL = Array.from({ length: 32 }, () => new Operation());

function parseType(args: Args, index: number): FieldType {
  if (args.getSize(index) === 0) throw BAD_TYPE;
  const letter = args.buf.bytes[args.getStart(index)];
  const bits = parseInt64(args.buf, args.getStart(index) + 1, args.getSize(index) - 1);
  const types = letter === Char.I ? SIGNED_TYPES : UNSIGNED_TYPES;
  if ((letter !== Char.I && letter !== Char.U) || typeof bits !== 'number') throw BAD_TYPE;
  if (bits < 1 || bits > types.length) throw BAD_TYPE;
  return types[bits - 1];
}

/** `#3` is the position of the fourth field of this width. */
function parsePosition(args: Args, index: number, bits: number, maxBytes: number): number {
  const start = args.getStart(index);
  const size = args.getSize(index);
  if (size === 0 || args.buf.bytes[start] !== Char.Hash)
    return toBitPosition(maxBytes, parseInt64(args.buf, start, size));
  return toBitPosition(maxBytes, parseInt64(args.buf, start + 1, size - 1), bits);
}

function parseOverflow(args: Args, index: number): Overflow {
  if (args.is(index, 'WRAP')) return Overflow.Wrap;
  if (args.is(index, 'SAT')) return Overflow.Saturate;
  if (args.is(index, 'FAIL')) return Overflow.Fail;
  throw BAD_OVERFLOW;
}

function parseAction(args: Args, index: number): Action {
  const remainingCount = args.count - index - 1;
  if (remainingCount >= 2 && args.is(index, 'GET')) return Action.Get;
  if (remainingCount >= 3 && args.is(index, 'SET')) return Action.Set;
  if (remainingCount >= 3 && args.is(index, 'INCRBY')) return Action.Increment;
  throw SYNTAX_ERROR;
}

/** Fills `operations` from index 0, and returns their number. */
function parseOperations(args: Args, operations: Operation[], maxBytes: number): number {
  let count = 0;
  let overflow = Overflow.Wrap;
  for (let index = 2; index < args.count;) {
    if (index + 1 < args.count && args.is(index, 'OVERFLOW')) {
      overflow = parseOverflow(args, index + 1);
      index += 2;
      continue;
    }
    if (count === operations.length) operations.push(new Operation());
    const operation = operations[count++];
    operation.overflow = overflow;
    operation.action = parseAction(args, index++);
    operation.type = parseType(args, index++);
    operation.position = parsePosition(args, index++, operation.type.bits, maxBytes);
    if (operation.action !== Action.Get) operation.operand = args.getInt64(index++);
  }
  return count;
}

/** Runs one operation and writes its reply. Returns true if it changed the string. */
function runOperation(
  { action, type, position, operand, overflow }: Operation,
  entry: Entry,
  reply: RespWriter,
): boolean {
  const oldValue = type.read(entry, position);
  if (action === Action.Get) {
    reply.integer(oldValue);
    return false;
  }
  const newValue = action === Action.Set ? type.fit(operand, overflow) : type.add(oldValue, operand, overflow);
  if (newValue === undefined) {
    reply.null();
    return false;
  }
  type.write(entry, position, newValue);
  reply.integer(action === Action.Set ? oldValue : newValue);
  return newValue !== oldValue;
}

function runOperations(call: Call, mayWrite: boolean): void {
  const { db, args, reply, keyspace } = call;
  const operations = args.count <= 3 * OPERATION_POOL.length ? OPERATION_POOL : [];
  const count = parseOperations(args, operations, getMaxStringBytes(keyspace));
  let neededBits = 0;
  for (let i = 0; i < count; i++) {
    const { action, position, type } = operations[i];
    if (action !== Action.Get) neededBits = Math.max(neededBits, position + type.bits);
  }
  if (neededBits > 0 && !mayWrite) throw ONLY_GET;
  const old = neededBits > 0 ? db.findForWrite(args, 1, stringType) : db.find(args, 1, stringType);
  const grows = neededBits > (old?.size ?? 0) * 8;
  const entry = neededBits > 0 ? growToFit(call, old, neededBits) : old;
  let changeCount = 0;
  reply.array(count);
  for (let i = 0; i < count; i++) {
    if (entry === undefined) reply.integer(0);
    else if (runOperation(operations[i], entry, reply)) changeCount++;
  }
  if (entry !== undefined && (changeCount > 0 || grows))
    db.signalModified(entry, SETBIT_EVENT, Math.max(changeCount, 1));
}

const bitfield = defineCommand({
  name: 'BITFIELD',
  summary: 'Reads, writes and increments integers of any width at any bit of a string.',
  syntax:
    'key [GET encoding offset | SET encoding offset value | INCRBY encoding offset increment | OVERFLOW (WRAP | SAT | FAIL) ...]',
  arity: -2,
  flags: ['write', 'denyoom'],
  isQuick: true,
  acl: ['bitmap'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'access', 'update', 'variable_flags'] }],
  keyFlags(args) {
    for (let i = 2; i < args.count; i += args.is(i, 'GET') ? 3 : 2) {
      if (!args.is(i, 'GET') && !args.is(i, 'OVERFLOW')) return ['RW', 'access', 'update'];
    }
    return ['RO', 'access'];
  },
  run: (call) => runOperations(call, true),
});

const bitfieldReadOnly = defineCommand({
  name: 'BITFIELD_RO',
  summary: 'Reads integers of any width at any bit of a string.',
  syntax: 'key [GET encoding offset ...]',
  arity: -2,
  flags: ['readonly', 'fast'],
  acl: ['bitmap'],
  keys: [{ first: 1, last: 1, flags: ['RO', 'access'] }],
  run: (call) => runOperations(call, false),
});

export const bitfieldCommands = [bitfield, bitfieldReadOnly];
