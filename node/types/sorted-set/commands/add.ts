/** Commands that add members to a sorted set and change their scores. */

import type { Call } from '../../../execution/call.ts';
import { defineCommand } from '../../../execution/command.ts';
import { defineKeyEvent } from '../../../keyspace/events.ts';
import type { Args } from '../../../protocol/args.ts';
import { ReplyError, SYNTAX_ERROR } from '../../../protocol/errors.ts';
import { reserveSortedSetMembers } from '../sorted-set.ts';
import { getSortedSetLimits, sortedSetType } from '../type.ts';
import { acl, finder, findMember, UPDATES_KEY } from './common.ts';

export const enum AddFlag {
  None = 0,
  Nx = 1,
  Xx = 2,
  Gt = 4,
  Lt = 8,
  Ch = 16,
  Incr = 32,
}

export const ZADD_EVENT = defineKeyEvent('zadd', 'z');
const ZINCR_EVENT = defineKeyEvent('zincr', 'z');
export const NX_WITH_XX = new ReplyError('ERR XX and NX options at the same time are not compatible');
const CONFLICTING_CONDITIONS = new ReplyError('ERR GT, LT, and/or NX options at the same time are not compatible');
const INCR_OF_MANY = new ReplyError('ERR INCR option supports a single increment-element pair');
const SUM_IS_NAN = new ReplyError('ERR resulting score is not a number (NaN)');

const sharedScores = new Float64Array(256);

/** Returns an array for the scores of one command, which are all validated before the first is used. */
export function getScoreArray(count: number): Float64Array {
  return count <= sharedScores.length ? sharedScores : new Float64Array(count);
}

export function parseAddFlag(args: Args, index: number): AddFlag {
  // Every option starts with a letter, and nearly every score with a lower byte.
  if (args.getSize(index) === 0 || args.buf.bytes[args.getStart(index)] < 65) return AddFlag.None;
  if (args.is(index, 'NX')) return AddFlag.Nx;
  if (args.is(index, 'XX')) return AddFlag.Xx;
  if (args.is(index, 'GT')) return AddFlag.Gt;
  if (args.is(index, 'LT')) return AddFlag.Lt;
  if (args.is(index, 'CH')) return AddFlag.Ch;
  return args.is(index, 'INCR') ? AddFlag.Incr : AddFlag.None;
}

/**
 * Assigns `scores` to the members that end each group of `step` arguments from `first` on, and replies. Returns true if
 * anything changed.
 */
export function addMembers(call: Call, flags: AddFlag, first: number, step: number, scores: Float64Array): boolean {
  const { db, args, reply, keyspace } = call;
  const increments = (flags & AddFlag.Incr) !== 0;
  const count = (args.count - first) / step;
  const entry = db.findOrCreate(args, 1, sortedSetType);
  let longestBytes = 0;
  for (let index = first + step - 1; index < args.count; index += step) {
    longestBytes = Math.max(longestBytes, args.getSize(index));
  }
  if (entry.size > 0 || !(flags & AddFlag.Xx))
    reserveSortedSetMembers(entry, getSortedSetLimits(keyspace), count, longestBytes);
  let addedCount = 0;
  let updatedCount = 0;
  let lastScore = Number.NaN;
  for (let i = 0; i < count; i++) {
    let score = scores[i];
    if (findMember(entry, args, first + (i + 1) * step - 1)) {
      if (flags & AddFlag.Nx) continue;
      const oldScore = finder.score;
      if (increments) score += oldScore;
      if (Number.isNaN(score)) throw SUM_IS_NAN;
      if ((flags & AddFlag.Gt && score <= oldScore) || (flags & AddFlag.Lt && score >= oldScore)) continue;
      if (score !== oldScore) {
        finder.rescore(entry, score);
        updatedCount++;
      }
    } else {
      if (flags & AddFlag.Xx) continue;
      finder.add(entry, getSortedSetLimits(keyspace), score);
      addedCount++;
    }
    lastScore = score;
  }
  if (!increments) reply.integer(flags & AddFlag.Ch ? addedCount + updatedCount : addedCount);
  else if (Number.isNaN(lastScore)) reply.null();
  else reply.double(lastScore);
  if (addedCount + updatedCount === 0) return false;
  db.signalModified(entry, increments ? ZINCR_EVENT : ZADD_EVENT, addedCount + updatedCount);
  return true;
}

function runZadd(call: Call, impliedFlags: AddFlag): void {
  const { args } = call;
  let flags: number = impliedFlags;
  let first = 2;
  for (; first < args.count && parseAddFlag(args, first) !== AddFlag.None; first++) flags |= parseAddFlag(args, first);
  const count = (args.count - first) >> 1;
  if (count === 0 || first + 2 * count !== args.count) throw SYNTAX_ERROR;
  if (flags & AddFlag.Nx && flags & AddFlag.Xx) throw NX_WITH_XX;
  const conditions = flags & (AddFlag.Nx | AddFlag.Gt | AddFlag.Lt);
  if (conditions & (conditions - 1)) throw CONFLICTING_CONDITIONS;
  if (flags & AddFlag.Incr && count > 1) throw INCR_OF_MANY;
  const scores = getScoreArray(count);
  for (let i = 0; i < count; i++) scores[i] = args.getDouble(first + 2 * i);
  // A sum of two doubles is the same on every machine, so an increment is propagated unchanged.
  addMembers(call, flags, first, 2, scores);
}

export const addCommands = [
  defineCommand({
    name: 'ZADD',
    summary: 'Adds members to a sorted set, or updates their scores.',
    syntax: 'key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]',
    arity: -4,
    flags: ['write', 'denyoom', 'fast'],
    acl,
    keys: [UPDATES_KEY],
    memberArgIndex: -1,
    run: (call) => runZadd(call, AddFlag.None),
  }),
  defineCommand({
    name: 'ZINCRBY',
    summary: "Adds a number to a member's score, which starts at 0.",
    syntax: 'key increment member',
    arity: 4,
    flags: ['write', 'denyoom', 'fast'],
    acl,
    keys: [{ first: 1, last: 1, flags: ['RW', 'access', 'update'] }],
    memberArgIndex: 3,
    run: (call) => runZadd(call, AddFlag.Incr),
  }),
];
