/** The commands that combine sets: intersection, union and difference. */

import type { Call } from '../../../execution/call.ts';
import { type Command, defineCommand } from '../../../execution/command.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import { defineKeyEvent } from '../../../keyspace/events.ts';
import { ReplyError, SYNTAX_ERROR } from '../../../protocol/errors.ts';
import { INT64_MAX } from '../../../protocol/numbers.ts';
import type { Value } from '../../../structures/value.ts';
import { BAD_KEY_COUNT } from '../../shared/multi-pop.ts';
import { computeDifference, computeUnion, intersect, type Operand } from '../algebra.ts';
import { addToSet, getSetSize, type SetLimits } from '../set.ts';
import { getSetLimits, setType } from '../type.ts';
import { replyMembers } from './members.ts';

const TOO_FEW_KEYS = new ReplyError("ERR Number of keys can't be greater than number of args");
const NEGATIVE_LIMIT = new ReplyError("ERR LIMIT can't be negative");

type Operation = (sets: Operand[], result: Value, limits: SetLimits) => void;

function findSets({ db, args }: Call, first: number, end = args.count): (Entry | undefined)[] {
  const sets: (Entry | undefined)[] = [];
  for (let i = first; i < end; i++) sets.push(db.find(args, i, setType));
  return sets;
}

/** Like `findSets`, but throws unless there is memory for the largest possible result of `operation`. */
function findSources(call: Call, first: number, operation: Operation): Operand[] {
  const sets = findSets(call, first);
  const countMembers = (set: Operand) => (set === undefined ? 0 : getSetSize(set));
  let supersets = sets;
  if (operation === computeDifference) supersets = [sets[0]];
  else if (operation !== computeUnion) supersets = [sets.reduce((a, b) => (countMembers(b) < countMembers(a) ? b : a))];
  call.keyspace.checkCopyCapacity(supersets);
  return sets;
}

function replyResult(call: Call, operation: Operation): void {
  const sets = findSources(call, 1, operation);
  const result = call.db.createDetachedEntry(call.args, 1, setType);
  try {
    operation(sets, result, getSetLimits(call.keyspace));
    replyMembers(call.reply, result);
  } finally {
    call.keyspace.release(result);
  }
}

function defineReadCommand(name: string, summary: string, run: (call: Call) => void): Command {
  return defineCommand({
    name,
    summary,
    syntax: 'key [key ...]',
    arity: -2,
    flags: ['readonly'],
    acl: ['set'],
    tips: ['nondeterministic_output_order'],
    keys: [{ first: 1, last: -1, flags: ['RO', 'access'] }],
    run,
  });
}

function defineStoreCommand(name: string, summary: string, operation: Operation): Command {
  const event = defineKeyEvent(name.toLowerCase(), 's');
  return defineCommand({
    name,
    summary,
    syntax: 'destination key [key ...]',
    arity: -3,
    flags: ['write', 'denyoom'],
    acl: ['set'],
    keys: [
      { first: 1, last: 1, flags: ['OW', 'update'] },
      { first: 2, last: -1, flags: ['RO', 'access'] },
    ],
    run(call) {
      const { db, args, reply } = call;
      const sets = findSources(call, 2, operation);
      const result = db.createDetachedEntry(args, 1, setType);
      operation(sets, result, getSetLimits(call.keyspace));
      reply.integer(getSetSize(result));
      db.storeResult(result, db.findForWrite(args, 1), event);
    },
  });
}

const sintercard = defineCommand({
  name: 'SINTERCARD',
  summary: 'Counts the members that all the sets have, up to a limit.',
  syntax: 'numkeys key [key ...] [LIMIT limit]',
  arity: -3,
  flags: ['readonly'],
  acl: ['set'],
  keys: [{ countIndex: 1, flags: ['RO', 'access'] }],
  run(call) {
    const { args, reply } = call;
    const keysEnd = 2 + args.getIntInRange(1, 1, INT64_MAX, BAD_KEY_COUNT);
    if (keysEnd > args.count) throw TOO_FEW_KEYS;
    let limit = 0;
    for (let i = keysEnd; i < args.count; i += 2) {
      if (!args.is(i, 'LIMIT') || i + 1 === args.count) throw SYNTAX_ERROR;
      limit = args.getIntInRange(i + 1, 0, INT64_MAX, NEGATIVE_LIMIT);
    }
    reply.integer(intersect(findSets(call, 2, keysEnd), undefined, limit || undefined));
  },
});

export const algebraCommands = [
  defineReadCommand('SINTER', 'Replies with the members that all the sets have.', (call) => {
    const { reply } = call;
    const sets = findSets(call, 1);
    reply.insertSetHeader(
      reply.size,
      intersect(sets, ({ buf, start, size }) => reply.bulk(buf, start, size)),
    );
  }),
  defineReadCommand('SUNION', 'Replies with the members that any of the sets has.', (call) =>
    replyResult(call, computeUnion),
  ),
  defineReadCommand('SDIFF', 'Replies with the members of the first set that no other has.', (call) =>
    replyResult(call, computeDifference),
  ),
  defineStoreCommand('SINTERSTORE', 'Stores the members that all the sets have.', (sets, result, limits) =>
    intersect(sets, (name) => addToSet(result, limits, name)),
  ),
  defineStoreCommand('SUNIONSTORE', 'Stores the members that any of the sets has.', computeUnion),
  defineStoreCommand('SDIFFSTORE', 'Stores the members of the first set that no other has.', computeDifference),
  sintercard,
];
