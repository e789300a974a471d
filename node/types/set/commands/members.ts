/** The commands that add, remove and look up the members of one set. */

import type { Call } from '../../../execution/call.ts';
import { defineCommand } from '../../../execution/command.ts';
import { defineKeyEvent } from '../../../keyspace/events.ts';
import type { Random } from '../../../platform/random.ts';
import { NOT_POSITIVE, SYNTAX_ERROR, WRONG_TYPE } from '../../../protocol/errors.ts';
import { INT64_MAX } from '../../../protocol/numbers.ts';
import type { RespWriter } from '../../../protocol/resp-writer.ts';
import { MemberName } from '../../../structures/member-table.ts';
import type { Value } from '../../../structures/value.ts';
import { writeElements } from '../../shared/packed-reply.ts';
import { type Population, parseRandomCount, replyRandomMembers, sampleDistinct } from '../../shared/random-members.ts';
import { finishScan, parseCursor, parseScanOptions, replyEmptyScan, scanCollection } from '../../shared/scanning.ts';
import {
  addToSet,
  forEachHandle,
  getMemberBytes,
  getRandomHandle,
  getSetSize,
  isListpack,
  isSetMember,
  removeFromSet,
  removeHandle,
  reserveSetMembers,
  scanSet,
} from '../set.ts';
import { getSetLimits, setType } from '../type.ts';

const SADD_EVENT = defineKeyEvent('sadd', 's');
const SREM_EVENT = defineKeyEvent('srem', 's');
const SPOP_EVENT = defineKeyEvent('spop', 's');
/** A large SPOP is logged as several SREMs, so that none is too long for a replica to accept. */
const MEMBERS_PER_EFFECT = 1024;

const name = new MemberName();

function writeMember(reply: RespWriter, set: Value, handle: number): void {
  const { buf, start, size } = getMemberBytes(set, handle);
  reply.bulk(buf, start, size);
}

export function replyMembers(reply: RespWriter, set: Value | undefined): void {
  if (set === undefined) return reply.set(0);
  reply.set(getSetSize(set));
  if (isListpack(set)) writeElements(reply, set);
  else forEachHandle(set, (handle) => writeMember(reply, set, handle));
}

const sadd = defineCommand({
  name: 'SADD',
  summary: 'Adds members to a set and replies with the number that were new.',
  syntax: 'key member [member ...]',
  arity: -3,
  memberArgIndex: 2,
  flags: ['write', 'denyoom', 'fast'],
  acl: ['set'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'insert'] }],
  run({ db, args, reply, keyspace }) {
    const set = db.findOrCreate(args, 1, setType);
    if (args.count > 3) reserveSetMembers(set, getSetLimits(keyspace), args.count - 2, name.setArg(args, 2));
    let addedCount = 0;
    for (let i = 2; i < args.count; i++) if (addToSet(set, getSetLimits(keyspace), name.setArg(args, i))) addedCount++;
    if (addedCount > 0) db.signalModified(set, SADD_EVENT, addedCount);
    reply.integer(addedCount);
  },
});

const srem = defineCommand({
  name: 'SREM',
  summary: 'Removes members from a set and replies with the number removed.',
  syntax: 'key member [member ...]',
  arity: -3,
  memberArgIndex: 2,
  flags: ['write', 'fast'],
  acl: ['set'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'delete'] }],
  run({ db, args, reply }) {
    const set = db.findForWrite(args, 1, setType);
    if (set === undefined) return reply.integer(0);
    let removedCount = 0;
    for (let i = 2; i < args.count; i++) if (removeFromSet(set, name.setArg(args, i))) removedCount++;
    if (removedCount > 0) db.signalModified(set, SREM_EVENT, removedCount);
    reply.integer(removedCount);
  },
});

const smove = defineCommand({
  name: 'SMOVE',
  summary: 'Moves a member from one set to another.',
  syntax: 'source destination member',
  arity: 4,
  flags: ['write', 'fast'],
  acl: ['set'],
  keys: [
    { first: 1, last: 1, flags: ['RW', 'access', 'delete'] },
    { first: 2, last: 2, flags: ['RW', 'insert'] },
  ],
  run({ db, args, reply, keyspace }) {
    const source = db.findForWrite(args, 1, setType);
    const existingDestination = db.findForWrite(args, 2);
    if (source === undefined) return reply.integer(0);
    if (existingDestination !== undefined && existingDestination.type !== setType) throw WRONG_TYPE;
    name.setArg(args, 3);
    if (existingDestination?.record === source.record) return reply.integer(isSetMember(source, name) ? 1 : 0);
    if (!removeFromSet(source, name)) return reply.integer(0);
    db.signalModified(source, SREM_EVENT);
    const destination = existingDestination ?? db.create(args, 2, setType);
    if (addToSet(destination, getSetLimits(keyspace), name)) db.signalModified(destination, SADD_EVENT);
    reply.integer(1);
  },
});

const sismember = defineCommand({
  name: 'SISMEMBER',
  summary: 'Replies with 1 if a set has the member, and 0 if not.',
  syntax: 'key member',
  arity: 3,
  memberArgIndex: 2,
  flags: ['readonly', 'fast'],
  acl: ['set'],
  keys: [{ first: 1, last: 1, flags: ['RO'] }],
  run({ db, args, reply }) {
    const set = db.find(args, 1, setType);
    reply.integer(set !== undefined && isSetMember(set, name.setArg(args, 2)) ? 1 : 0);
  },
});

const smismember = defineCommand({
  name: 'SMISMEMBER',
  summary: 'Replies with 1 or 0 for each member: whether a set has it.',
  syntax: 'key member [member ...]',
  arity: -3,
  memberArgIndex: 2,
  flags: ['readonly', 'fast'],
  acl: ['set'],
  keys: [{ first: 1, last: 1, flags: ['RO', 'access'] }],
  run({ db, args, reply }) {
    const set = db.find(args, 1, setType);
    reply.array(args.count - 2);
    for (let i = 2; i < args.count; i++)
      reply.integer(set !== undefined && isSetMember(set, name.setArg(args, i)) ? 1 : 0);
  },
});

const scard = defineCommand({
  name: 'SCARD',
  summary: 'Replies with the number of members in a set.',
  syntax: 'key',
  arity: 2,
  flags: ['readonly', 'fast'],
  acl: ['set'],
  keys: [{ first: 1, last: 1, flags: ['RO'] }],
  run({ db, args, reply }) {
    const set = db.find(args, 1, setType);
    reply.integer(set === undefined ? 0 : getSetSize(set));
  },
});

const smembers = defineCommand({
  name: 'SMEMBERS',
  summary: 'Replies with all members of a set.',
  syntax: 'key',
  arity: 2,
  flags: ['readonly'],
  isQuick: true,
  acl: ['set'],
  tips: ['nondeterministic_output_order'],
  keys: [{ first: 1, last: 1, flags: ['RO', 'access'] }],
  run: ({ db, args, reply }) => replyMembers(reply, db.find(args, 1, setType)),
});

const srandmember = defineCommand({
  name: 'SRANDMEMBER',
  summary: 'Replies with random members of a set: distinct ones, or with repeats if the count is negative.',
  syntax: 'key [count]',
  arity: -2,
  flags: ['readonly'],
  isQuick: true,
  acl: ['set'],
  tips: ['nondeterministic_output'],
  keys: [{ first: 1, last: 1, flags: ['RO', 'access'] }],
  run({ db, args, reply }) {
    const count = args.count > 2 ? parseRandomCount(args) : undefined;
    const set = db.find(args, 1, setType);
    if (count !== undefined) replyRandomMembers(reply, set && createPopulation(reply, set, db.random), count);
    else if (set === undefined) reply.null();
    else writeMember(reply, set, getRandomHandle(set, db.random));
  },
});

function createPopulation(reply: RespWriter, set: Value, random: Random): Population {
  return {
    random,
    size: getSetSize(set),
    forEach: (visit) => forEachHandle(set, visit),
    pick: isListpack(set) ? undefined : () => getRandomHandle(set, random),
    write: (handle) => writeMember(reply, set, handle),
  };
}

const spop = defineCommand({
  name: 'SPOP',
  summary: 'Removes random members from a set and replies with them.',
  syntax: 'key [count]',
  arity: -2,
  flags: ['write', 'fast'],
  acl: ['set'],
  tips: ['nondeterministic_output'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'access', 'delete'] }],
  run(call) {
    const { db, args, reply, effects } = call;
    if (args.count > 3) throw SYNTAX_ERROR;
    if (args.count === 3) return popMany(call, args.getIntInRange(2, 0, INT64_MAX, NOT_POSITIVE));
    const set = db.findForWrite(args, 1, setType);
    if (set === undefined) return reply.null();
    const handle = getRandomHandle(set, db.random);
    const { buf, start, size } = getMemberBytes(set, handle);
    reply.bulk(buf, start, size);
    effects.add('SREM').arg(args, 1).bytes(buf, start, size);
    removeHandle(set, handle);
    db.signalModified(set, SPOP_EVENT);
  },
});

function popMany({ db, args, reply, effects }: Call, count: number): void {
  const set = db.findForWrite(args, 1, setType);
  if (set === undefined || count === 0) return reply.set(0);
  if (count >= getSetSize(set)) {
    replyMembers(reply, set);
    db.notify(set, SPOP_EVENT);
    db.delete(set);
    return effects.del(args, 1);
  }
  // Write the complete reply first, so that nothing is removed if it is too large.
  const handles: number[] = [];
  reply.set(count);
  sampleDistinct(createPopulation(reply, set, db.random), count, (handle) => {
    writeMember(reply, set, handle);
    handles.push(handle);
  });
  // Remove in descending order, since a removal from a packed set shifts the members after it.
  handles.sort((a, b) => b - a);
  handles.forEach((handle, i) => {
    if (i % MEMBERS_PER_EFFECT === 0) effects.add('SREM').arg(args, 1);
    const { buf, start, size } = getMemberBytes(set, handle);
    effects.bytes(buf, start, size);
    removeHandle(set, handle);
  });
  db.signalModified(set, SPOP_EVENT, count);
}

const sscan = defineCommand({
  name: 'SSCAN',
  summary: 'Replies with some members of a set and the cursor for the next ones.',
  syntax: 'key cursor [MATCH pattern] [COUNT count]',
  arity: -3,
  flags: ['readonly'],
  acl: ['set'],
  tips: ['nondeterministic_output'],
  keys: [{ first: 1, last: 1, flags: ['RO', 'access'] }],
  run({ db, args, reply }) {
    const cursor = parseCursor(args, 2);
    const set = db.find(args, 1, setType);
    if (set === undefined) return replyEmptyScan(reply);
    const { count, pattern } = parseScanOptions(args, 3);
    const replyStart = reply.size;
    let visitedCount = 0;
    let writtenCount = 0;
    const visit = (handle: number) => {
      const { buf, start, size } = getMemberBytes(set, handle);
      visitedCount++;
      if (pattern !== undefined && !pattern.matches(buf, start, size)) return;
      reply.bulk(buf, start, size);
      writtenCount++;
    };
    const scanFrom = (from: number, limit: number) => scanSet(set, from, limit, visit);
    finishScan(
      reply,
      replyStart,
      scanCollection(cursor, count, scanFrom, () => visitedCount),
      writtenCount,
    );
  },
});

export const memberCommands = [sadd, srem, smove, sismember, smismember, scard, smembers, srandmember, spop, sscan];
