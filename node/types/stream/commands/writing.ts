/** Commands that change a stream's entries: XADD, XTRIM, XDEL and XSETID. */

import type { Call } from '../../../execution/call.ts';
import { defineCommand } from '../../../execution/command.ts';
import { defineKeyEvent } from '../../../keyspace/events.ts';
import type { Args } from '../../../protocol/args.ts';
import { createArityError, NO_SUCH_KEY, ReplyError, SYNTAX_ERROR } from '../../../protocol/errors.ts';
import type { Int64 } from '../../../protocol/numbers.ts';
import { isEarlierVersion } from '../../shared/version.ts';
import { type BlockLimits, MAX_BLOCK_BYTES, sumArgBytes } from '../block.ts';
import { MIN_ID, StreamId } from '../id.ts';
import type { TrimOptions } from '../stream.ts';
import { getBlockLimits, streamType } from '../type.ts';
import { stream } from './common.ts';
import { addIdToEffect, checkIds, isSign, parseId, replyId, Sign, tryParseOpenId } from './ids.ts';
import { parseReferencePolicy, type ReferencePolicy } from './reference-policy.ts';

const XADD_EVENT = defineKeyEvent('xadd', 't');
const XTRIM_EVENT = defineKeyEvent('xtrim', 't');
export const XDEL_EVENT = defineKeyEvent('xdel', 't');
const XSETID_EVENT = defineKeyEvent('xsetid', 't');

const TWO_STRATEGIES = new ReplyError('ERR syntax error, MAXLEN and MINID options at the same time are not compatible');
const NO_STRATEGY = new ReplyError('ERR syntax error, XTRIM must be called with a trimming strategy');
const LIMIT_WITHOUT_STRATEGY = new ReplyError(
  'ERR syntax error, LIMIT cannot be used without specifying a trimming strategy',
);
const LIMIT_WHEN_EXACT = new ReplyError('ERR syntax error, LIMIT cannot be used without the special ~ option');
const ZERO_ID = new ReplyError('ERR The ID specified in XADD must be greater than 0-0');
const SMALL_ID = new ReplyError('ERR The ID specified in XADD is equal or smaller than the target stream top item');
const NO_MORE_IDS = new ReplyError('ERR The stream has exhausted the last possible ID, unable to add more items');
const TOO_LARGE = new ReplyError('ERR Elements are too large to be stored');

/**
 * Without LIMIT, an approximate trim removes about `blockCount` blocks, and at most `maxEntries` entries. It removes
 * `fallbackEntries` if blocks have no entry limit.
 */
const DEFAULT_LIMIT = { blockCount: 100, fallbackEntries: 10_000, maxEntries: 1_000_000 };
const TRIM_SYNTAX = 'MAXLEN | MINID [= | ~] threshold [LIMIT count]';

const enum IdMode {
  Explicit,
  /** `ms-*` */
  AutoSequence,
  /** `*` */
  Automatic,
}

const id = new StreamId();
const boundId = new StreamId();

function parseNonNegative(args: Args, index: number, option: string): number {
  const value = args.getInt(index);
  if (value < 0) throw new ReplyError(`ERR The ${option} argument must be >= 0.`);
  return value;
}

/** The options of XADD and XTRIM. */
class WriteOptions implements TrimOptions {
  trims = false;
  maxLength = 0;
  minId: StreamId | undefined = undefined;
  isApproximate = false;
  limit = 0;
  mayCreate = true;
  idMode = IdMode.Automatic;
  policy: ReferencePolicy = 'KEEPREF';

  /** Returns the index of XADD's id, which is read into `id`. */
  parse({ args, keyspace }: Call, isAdding: boolean): number {
    this.trims = this.isApproximate = false;
    this.mayCreate = true;
    this.policy = 'KEEPREF';
    let limit = -1;
    let index = 2;
    for (; index < args.count; index++) {
      const hasValue = index + 1 < args.count;
      if (hasValue && (args.is(index, 'MAXLEN') || args.is(index, 'MINID'))) index = this.parseThreshold(args, index);
      else if (hasValue && args.is(index, 'LIMIT')) limit = parseNonNegative(args, ++index, 'LIMIT');
      else if (keyspace.isReplaying && this.parsePolicy(args, index)) continue;
      else if (!isAdding) throw SYNTAX_ERROR;
      else if (args.is(index, 'NOMKSTREAM')) this.mayCreate = false;
      else break;
    }
    if (index < args.count) this.parseNewId(args, index);
    if (limit > 0 && !this.trims) throw LIMIT_WITHOUT_STRATEGY;
    if (!isAdding && !this.trims) throw NO_STRATEGY;
    // Valkey's log keeps the LIMIT of an approximate trim that it has made exact, and ignores it on replay.
    if (limit >= 0 && !this.isApproximate && keyspace.expiryMode !== 'keep') throw LIMIT_WHEN_EXACT;
    this.limit = this.isApproximate ? (limit >= 0 ? limit : getDefaultLimit(getBlockLimits(keyspace))) : 0;
    return index;
  }

  private parsePolicy(args: Args, index: number): boolean {
    const policy = parseReferencePolicy(args, index);
    if (policy !== undefined) this.policy = policy;
    return policy !== undefined;
  }

  private parseThreshold(args: Args, optionIndex: number): number {
    if (this.trims) throw TWO_STRATEGIES;
    this.trims = true;
    let index = optionIndex + 1;
    if (index + 1 < args.count) {
      this.isApproximate = isSign(args, index, Sign.Tilde);
      if (this.isApproximate || isSign(args, index, Sign.Equals)) index++;
    }
    const byLength = args.is(optionIndex, 'MAXLEN');
    this.maxLength = byLength ? parseNonNegative(args, index, 'MAXLEN') : 0;
    this.minId = byLength ? undefined : parseId(args, index, boundId);
    return index;
  }

  private parseNewId(args: Args, index: number): void {
    if (isSign(args, index, Sign.Star)) this.idMode = IdMode.Automatic;
    else if (tryParseOpenId(args, index, id)) this.idMode = IdMode.AutoSequence;
    else {
      this.idMode = IdMode.Explicit;
      parseId(args, index, id);
    }
  }
}

const options = new WriteOptions();

/**
 * Redis before 8.12 ends MAXLEN with ACKED at the block that has the threshold, even if it skipped referenced entries.
 * That cannot be reproduced: its log has the same form for an approximate trim that went further. So it is reported.
 */
function trimAcknowledged({ args, keyspace }: Call): number {
  let hasSkipped = false;
  let hasRemovedAfterSkip = false;
  const removedCount = stream.trimIf(options, (entryId) => {
    const isReferenced = stream.groups.isReferenced(entryId);
    hasRemovedAfterSkip ||= hasSkipped && !isReferenced;
    hasSkipped ||= isReferenced;
    return !isReferenced;
  });
  if (hasRemovedAfterSkip && options.maxLength > 0 && isEarlierVersion(keyspace.loadedRedisVersion, '8.12')) {
    keyspace.onAmbiguousTrim?.(args.getExcerpt(1));
  }
  return removedCount;
}

/** Trims the open stream according to `options`, and returns the number of removed entries. */
function trimStream(call: Call): number {
  if (options.policy === 'KEEPREF') return stream.trim(options);
  if (options.policy === 'ACKED') return trimAcknowledged(call);
  return stream.trimIf(options, (entryId) => {
    stream.groups.removeReferences(entryId);
    return true;
  });
}

function getDefaultLimit(limits: BlockLimits): number {
  const { blockCount, fallbackEntries, maxEntries } = DEFAULT_LIMIT;
  return Math.min(blockCount * limits.maxEntries || fallbackEntries, maxEntries);
}

/** Generates the parts of `id` that the client omitted. Throws unless the result is greater than `lastId`. */
function completeId(mode: IdMode, lastId: StreamId, nowMs: number): void {
  if (lastId.isMax) throw NO_MORE_IDS;
  if (mode === IdMode.Automatic) id.set(nowMs, 0);
  if (id.compare(lastId) > 0) return;
  if (mode === IdMode.Explicit || (mode === IdMode.AutoSequence && !id.hasSameMs(lastId))) throw SMALL_ID;
  id.copy(lastId).increment();
  if (mode === IdMode.AutoSequence && !id.hasSameMs(lastId)) throw SMALL_ID;
}

/** Starts an effect that trims to the stream's current length, so that it does not depend on a replica's block size. */
function propagateWithExactTrim({ effects, args }: Call, name: string, hasTrimmed: boolean): void {
  effects.add(name).arg(args, 1);
  if (options.policy !== 'KEEPREF') effects.text(options.policy);
  if (hasTrimmed) effects.text('MAXLEN').text('=').integer(stream.length);
}

const xadd = defineCommand({
  name: 'XADD',
  summary: 'Appends an entry to a stream, optionally trims the stream, and replies with the id.',
  syntax: `key [NOMKSTREAM] [${TRIM_SYNTAX}] * | id field value [field value ...]`,
  arity: -5,
  flags: ['write', 'denyoom', 'fast'],
  acl: ['stream'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'update'] }],
  tips: ['nondeterministic_output'],
  run(call) {
    const { db, args, reply, effects, keyspace } = call;
    const first = options.parse(call, true) + 1;
    const { idMode } = options;
    if (args.count - first < 2 || (args.count - first) & 1) throw createArityError('xadd');
    if (idMode === IdMode.Explicit && id.isMin) throw ZERO_ID;
    let entry = db.findForWrite(args, 1, streamType);
    if (entry === undefined && !options.mayCreate) return reply.null();
    completeId(idMode, entry === undefined ? MIN_ID : stream.open(entry).lastId, call.unit.nowMs);
    if (sumArgBytes(args, first) > MAX_BLOCK_BYTES) throw TOO_LARGE;

    if (entry === undefined) {
      entry = db.create(args, 1, streamType);
      stream.create(entry);
    }
    stream.append(id, getBlockLimits(keyspace), args, first);
    const hasTrimmed = options.trims && trimStream(call) > 0;
    replyId(reply, id);
    if (idMode !== IdMode.Explicit || options.isApproximate) {
      propagateWithExactTrim(call, 'XADD', hasTrimmed);
      addIdToEffect(effects, id).args(args, first);
    }
    db.signalModified(entry, XADD_EVENT);
    if (hasTrimmed) db.notify(entry, XTRIM_EVENT);
  },
});

const xtrim = defineCommand({
  name: 'XTRIM',
  summary: 'Removes the oldest entries of a stream, and replies with their number.',
  syntax: `key ${TRIM_SYNTAX}`,
  arity: -4,
  flags: ['write'],
  acl: ['stream'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'delete'] }],
  tips: ['nondeterministic_output'],
  run(call) {
    const { db, args, reply } = call;
    options.parse(call, false);
    const entry = db.findForWrite(args, 1, streamType);
    if (entry === undefined) return reply.integer(0);
    stream.open(entry);
    const removedCount = trimStream(call);
    reply.integer(removedCount);
    if (removedCount === 0) return;
    if (options.isApproximate) propagateWithExactTrim(call, 'XTRIM', true);
    db.signalModified(entry, XTRIM_EVENT, removedCount);
  },
});

const xdel = defineCommand({
  name: 'XDEL',
  summary: 'Removes stream entries by id, and replies with the number removed.',
  syntax: 'key id [id ...]',
  arity: -3,
  flags: ['write', 'fast'],
  acl: ['stream'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'delete'] }],
  run({ db, args, reply }) {
    const entry = db.findForWrite(args, 1, streamType);
    if (entry === undefined) return reply.integer(0);
    checkIds(args, 3);
    stream.open(entry);
    let removedCount = 0;
    for (let index = 2; index < args.count; index++) if (stream.delete(parseId(args, index, id))) removedCount++;
    reply.integer(removedCount);
    if (removedCount > 0) db.signalModified(entry, XDEL_EVENT, removedCount);
  },
});

function createTooSmallError(bound: string, subject = 'ID'): ReplyError {
  return new ReplyError(`ERR The ${subject} specified in XSETID is smaller than ${bound}`);
}

const xsetid = defineCommand({
  name: 'XSETID',
  summary: "Sets a stream's last id, and optionally its counters.",
  syntax: 'key last-id [ENTRIESADDED entries-added] [MAXDELETEDID max-deleted-id]',
  arity: -3,
  flags: ['write', 'denyoom', 'fast'],
  acl: ['stream'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'update'] }],
  run({ db, args, reply }) {
    const lastId = parseId(args, 2, id);
    const maxDeletedId = boundId.copy(MIN_ID);
    let entriesAdded: Int64 | undefined;
    for (let index = 3; index < args.count; index += 2) {
      if (index + 1 === args.count) throw SYNTAX_ERROR;
      if (args.is(index, 'ENTRIESADDED')) {
        entriesAdded = args.getInt64(index + 1);
        if (entriesAdded < 0) throw new ReplyError('ERR entries_added must be positive');
      } else if (!args.is(index, 'MAXDELETEDID')) throw SYNTAX_ERROR;
      else if (lastId.compare(parseId(args, index + 1, maxDeletedId)) < 0) {
        throw createTooSmallError('the provided max_deleted_entry_id');
      }
    }
    const entry = db.findForWrite(args, 1, streamType);
    if (entry === undefined) throw NO_SUCH_KEY;
    const { entries, length } = stream.open(entry);
    if (lastId.compare(stream.maxDeletedId) < 0) throw createTooSmallError('current max_deleted_entry_id');
    if (entries.last() && lastId.compare(entries.id) < 0) throw createTooSmallError('the target stream top item');
    if ((entriesAdded ?? length) < length) throw createTooSmallError('the target stream length', 'entries_added');

    stream.rewindTo(lastId);
    if (entriesAdded !== undefined) stream.entriesAdded = entriesAdded;
    if (!maxDeletedId.isMin) stream.maxDeletedId = maxDeletedId;
    reply.ok();
    db.markDirty(entry, XSETID_EVENT);
  },
});

export const writingCommands = [xadd, xtrim, xdel, xsetid];
