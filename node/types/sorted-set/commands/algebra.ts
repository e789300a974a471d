/** Commands that combine several sorted sets, or plain ones. */

import type { Call } from '../../../execution/call.ts';
import { type Command, defineCommand } from '../../../execution/command.ts';
import { defineKeyEvent } from '../../../keyspace/events.ts';
import type { Keyspace } from '../../../keyspace/keyspace.ts';
import { OUT_OF_ADDRESSES } from '../../../memory/heap.ts';
import { ReplyError, SYNTAX_ERROR, WRONG_TYPE } from '../../../protocol/errors.ts';
import type { KeySpec } from '../../../protocol/key-specs.ts';
import type { RespWriter } from '../../../protocol/resp-writer.ts';
import { setType } from '../../set/type.ts';
import { isEarlierVersion } from '../../shared/version.ts';
import { Aggregate, computeDifference, computeUnion, intersect, Operand } from '../algebra.ts';
import { checkDifferenceSize, checkIntersectionSize, checkUnionSize } from '../result-size.ts';
import { ScoredList } from '../scored-list.ts';
import { getSortedSetLimits, sortedSetType } from '../type.ts';
import { acl, getReplyShape, OVERWRITES_KEY, propagateStoredResult, ReplyShape, replyHeader } from './common.ts';

const BAD_WEIGHT = new ReplyError('ERR weight value is not a float');
const BAD_LIMIT = new ReplyError("ERR LIMIT can't be negative");
const KEYS_SYNTAX = 'numkeys key [key ...]';

interface Operation {
  name: string;
  /** Describes the result, for the command's summary. */
  resultDescription: string;
  /** True if the command accepts WEIGHTS and AGGREGATE. */
  combinesScores: boolean;
  checkSize(operands: Operand[]): void;
  apply(operands: Operand[], aggregate: Aggregate, result: ScoredList): void;
}

const OPERATIONS: Operation[] = [
  {
    name: 'ZUNION',
    resultDescription: 'the members that any of the sets has',
    combinesScores: true,
    checkSize: checkUnionSize,
    apply: computeUnion,
  },
  {
    name: 'ZINTER',
    resultDescription: 'the members that all of the sets have',
    combinesScores: true,
    checkSize: checkIntersectionSize,
    apply: intersect,
  },
  {
    name: 'ZDIFF',
    resultDescription: 'the members that only the first of the sets has',
    combinesScores: false,
    checkSize: checkDifferenceSize,
    apply: (operands, _aggregate, result) => computeDifference(operands, result),
  },
];

const result = new ScoredList();

function createSourceKeySpec(countIndex: number): KeySpec {
  return { countIndex, flags: ['RO', 'access'] };
}

function findOperands({ db, args }: Call, countIndex: number): Operand[] {
  const count = args.getInt(countIndex);
  if (count < 1)
    throw new ReplyError(`ERR at least 1 input key is needed for '${args.getText(0).toLowerCase()}' command`);
  if (countIndex + count >= args.count) throw SYNTAX_ERROR;
  const operands: Operand[] = [];
  for (let index = countIndex + 1; index <= countIndex + count; index++) {
    const entry = db.find(args, index);
    const isPlainSet = entry?.type === setType;
    if (entry !== undefined && !isPlainSet && entry.type !== sortedSetType) throw WRONG_TYPE;
    operands.push(new Operand(entry, isPlainSet));
  }
  return operands;
}

function parseAggregate({ args, keyspace }: Call, index: number): Aggregate {
  if (args.is(index, 'SUM')) return Aggregate.Sum;
  if (args.is(index, 'MIN')) return Aggregate.Min;
  if (args.is(index, 'MAX')) return Aggregate.Max;
  if (args.is(index, 'COUNT') && keyspace.isReplaying) return Aggregate.Count;
  throw SYNTAX_ERROR;
}

/** Slotkeep logs the result of a command that has a NaN product, so one in a log is from another server, or from 0.1.0. */
function keepsNanProducts({ isReplaying, loadedValkeyVersion }: Keyspace): boolean {
  return isReplaying && isEarlierVersion(loadedValkeyVersion, '9.2');
}

/** Fills `result`. */
function computeResult(
  call: Call,
  { combinesScores, checkSize, apply }: Operation,
  stores: boolean,
): { withScores: boolean; hadNanProduct: boolean } {
  const { args } = call;
  const countIndex = stores ? 2 : 1;
  const operands = findOperands(call, countIndex);
  let aggregate = Aggregate.Sum;
  let withScores = false;
  for (let index = countIndex + 1 + operands.length; index < args.count; index++) {
    const remainingCount = args.count - index - 1;
    if (combinesScores && remainingCount >= operands.length && args.is(index, 'WEIGHTS')) {
      const keepsNan = keepsNanProducts(call.keyspace);
      for (const operand of operands) {
        operand.weight = args.getDouble(++index, BAD_WEIGHT);
        operand.keepsNanProducts = keepsNan;
      }
    } else if (combinesScores && remainingCount >= 1 && args.is(index, 'AGGREGATE'))
      aggregate = parseAggregate(call, ++index);
    else if (!stores && args.is(index, 'WITHSCORES')) withScores = true;
    else throw SYNTAX_ERROR;
  }
  checkSize(operands);
  apply(operands, aggregate, result);
  return { withScores, hadNanProduct: operands.some((operand) => operand.hadNanProduct) };
}

function replyResult(reply: RespWriter, positions: number[], shape: ReplyShape): void {
  replyHeader(reply, positions.length, shape);
  for (const position of positions) {
    if (shape === ReplyShape.Pairs) reply.array(2);
    reply.bulkArg(result.members, position);
    if (shape !== ReplyShape.Members) reply.double(result.scores[position]);
  }
}

function defineOperation(operation: Operation, stores: boolean): Command {
  const name = stores ? `${operation.name}STORE` : operation.name;
  const event = defineKeyEvent(name.toLowerCase(), 'z');
  const options = operation.combinesScores ? ' [WEIGHTS weight [weight ...]] [AGGREGATE SUM | MIN | MAX]' : '';
  return defineCommand({
    name,
    summary: `${stores ? 'Makes a sorted set of' : 'Lists'} ${operation.resultDescription}.`,
    syntax: stores ? `destination ${KEYS_SYNTAX}${options}` : `${KEYS_SYNTAX}${options} [WITHSCORES]`,
    arity: stores ? -4 : -3,
    flags: stores ? ['write', 'denyoom'] : ['readonly'],
    acl,
    keys: stores ? [OVERWRITES_KEY, createSourceKeySpec(2)] : [createSourceKeySpec(1)],
    run(call) {
      const { db, args, reply, keyspace } = call;
      try {
        const { withScores, hadNanProduct } = computeResult(call, operation, stores);
        if (stores && !call.keyspace.canStore(result.estimateStoredBytes())) throw OUT_OF_ADDRESSES;
        const positions = result.getSortedPositions();
        if (!stores) return replyResult(reply, positions, getReplyShape(reply, withScores));
        const destination = db.createDetachedEntry(args, 1, sortedSetType);
        result.storeIn(destination, getSortedSetLimits(keyspace), positions);
        const old = db.findForWrite(args, 1);
        db.storeResult(destination, old, event);
        // Servers differ on what 0 times infinity counts as.
        if (hadNanProduct) propagateStoredResult(call, 1, old !== undefined, result, positions);
        reply.integer(positions.length);
      } finally {
        result.clear();
      }
    },
  });
}

export const algebraCommands = [
  ...OPERATIONS.flatMap((operation) => [defineOperation(operation, false), defineOperation(operation, true)]),
  defineCommand({
    name: 'ZINTERCARD',
    summary: 'Counts the members that all of the sets have.',
    syntax: `${KEYS_SYNTAX} [LIMIT limit]`,
    arity: -3,
    flags: ['readonly'],
    acl,
    keys: [createSourceKeySpec(1)],
    run(call) {
      const { args, reply } = call;
      const operands = findOperands(call, 1);
      let limit = 0;
      for (let index = 2 + operands.length; index < args.count; index += 2) {
        if (index + 1 === args.count || !args.is(index, 'LIMIT')) throw SYNTAX_ERROR;
        limit = args.getIntInRange(index + 1, 0, Infinity, BAD_LIMIT);
      }
      reply.integer(intersect(operands, Aggregate.Sum, undefined, limit || Infinity));
    },
  }),
];
