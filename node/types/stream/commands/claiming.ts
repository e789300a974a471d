/** XCLAIM and XAUTOCLAIM, which transfer pending entries to another consumer. */

import type { Call } from '../../../execution/call.ts';
import { defineCommand } from '../../../execution/command.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import type { Args } from '../../../protocol/args.ts';
import { ReplyError, SYNTAX_ERROR } from '../../../protocol/errors.ts';
import { INT64_MAX, type Int64 } from '../../../protocol/numbers.ts';
import { addToCounter } from '../counter.ts';
import type { Consumers, PendingEntries } from '../groups.ts';
import { MIN_ID, StreamId } from '../id.ts';
import { streamType } from '../type.ts';
import { closeArray, formatName, openArray, replyEntry, requireKeyAndGroup, stream } from './common.ts';
import { delivery } from './delivery.ts';
import { parseId, parseStart, replyId, tryParseId } from './ids.ts';

const BAD_MIN_IDLE = new ReplyError('ERR Invalid min-idle-time argument for XCLAIM');
const BAD_AUTO_MIN_IDLE = new ReplyError('ERR Invalid min-idle-time argument for XAUTOCLAIM');
const BAD_IDLE = new ReplyError('ERR Invalid IDLE option argument for XCLAIM');
const BAD_TIME = new ReplyError('ERR Invalid TIME option argument for XCLAIM');
const BAD_RETRY_COUNT = new ReplyError('ERR Invalid RETRYCOUNT option argument for XCLAIM');
const BAD_COUNT = new ReplyError('ERR COUNT must be > 0');

const DEFAULT_AUTO_COUNT = 100;
/** Valkey's upper bound for the COUNT of XAUTOCLAIM. */
const MAX_AUTO_COUNT = INT64_MAX / 16n;
/** XAUTOCLAIM examines at most this many entries for each one that it may claim. */
const ATTEMPTS_PER_CLAIM = 10;

const id = new StreamId();
const lastId = new StreamId();

/** The options of the running claim command. */
class ClaimOptions {
  nowMs = 0;
  minIdleMs = 0;
  deliveredAtMs = 0;
  /** If negative, the entry's own delivery count continues. */
  deliveryCount: Int64 = -1;
  isForced = false;
  isJustId = false;

  reset(nowMs: number, minIdleMs: number): void {
    this.nowMs = this.deliveredAtMs = nowMs;
    this.minIdleMs = minIdleMs;
    this.deliveryCount = -1;
    this.isForced = this.isJustId = false;
  }

  /** Parses XCLAIM's options. LASTID is stored in `lastId`. */
  parse(args: Args, first: number): void {
    lastId.copy(MIN_ID);
    for (let index = first; index < args.count; index++) {
      const hasValue = index + 1 < args.count;
      if (args.is(index, 'FORCE')) this.isForced = true;
      else if (args.is(index, 'JUSTID')) this.isJustId = true;
      else if (hasValue && args.is(index, 'IDLE')) this.deliveredAtMs = this.nowMs - args.getInt(++index, BAD_IDLE);
      else if (hasValue && args.is(index, 'TIME')) this.deliveredAtMs = args.getInt(++index, BAD_TIME);
      else if (hasValue && args.is(index, 'RETRYCOUNT')) this.deliveryCount = args.getInt64(++index, BAD_RETRY_COUNT);
      else if (hasValue && args.is(index, 'LASTID')) parseId(args, ++index, lastId);
      else throw new ReplyError(`ERR Unrecognized XCLAIM option '${formatName(args, index)}'`);
    }
    if (this.deliveredAtMs < 0 || this.deliveredAtMs > this.nowMs) this.deliveredAtMs = this.nowMs;
  }

  isIdleEnough(pending: PendingEntries): boolean {
    return this.minIdleMs <= 0 || this.nowMs - pending.deliveredAtMs >= this.minIdleMs;
  }
}

const options = new ClaimOptions();

/** Claims `id`. The cursors of the stream and of `pending` must both be at it. */
function claimEntry({ reply }: Call, pending: PendingEntries, consumer: Consumers): void {
  const { deliveryCount, isJustId } = options;
  if (isJustId) replyId(reply, id);
  else replyEntry(reply);
  const count = deliveryCount >= 0 ? deliveryCount : addToCounter(pending.deliveryCount, isJustId ? 0 : 1);
  pending.assignTo(consumer);
  pending.setDelivery(options.deliveredAtMs, count);
  consumer.activeAtMs = options.nowMs;
  delivery.propagateClaim(id);
}

/** Removes the pending entry of `id`, whose stream entry was deleted. */
function removeDeletedEntry(pending: PendingEntries): void {
  delivery.propagateClaim(id);
  pending.remove();
}

/** Returns true if `id` was claimed. */
function tryClaimEntry(call: Call, pending: PendingEntries, consumer: Consumers): boolean {
  const isPending = pending.tree.find(id);
  if (!isPending && !options.isForced) return false;
  if (!stream.entries.find(id)) {
    if (isPending) removeDeletedEntry(pending);
    // A rewritten AOF restores a pending entry whose stream entry was deleted with XCLAIM FORCE JUSTID.
    if (isPending || !(options.isJustId && call.keyspace.isReplaying)) return false;
  }
  if (isPending && !options.isIdleEnough(pending)) return false;
  if (!isPending) {
    pending.tree.insert(id);
    pending.setDelivery(options.nowMs, 1);
  }
  claimEntry(call, pending, consumer);
  return true;
}

const xclaim = defineCommand({
  name: 'XCLAIM',
  summary: 'Transfers the named pending entries to a consumer, if they have been idle long enough.',
  syntax:
    'key group consumer min-idle-time id [id ...] [IDLE ms] [TIME unix-time-ms] [RETRYCOUNT count] [FORCE] [JUSTID] ' +
    '[LASTID last-id]',
  arity: -6,
  flags: ['write', 'fast'],
  acl: ['stream'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'update'] }],
  tips: ['nondeterministic_output'],
  run(call) {
    const { db, args, reply } = call;
    const entry = db.findForReadWrite(args, 1, streamType);
    const group = requireKeyAndGroup(entry, args);
    options.reset(call.unit.nowMs, args.getInt(4, BAD_MIN_IDLE));
    let idsEnd = 5;
    while (idsEnd < args.count && tryParseId(args, idsEnd)) idsEnd++;
    options.parse(args, idsEnd);

    const isLastIdAdvanced = lastId.compare(group.lastId) > 0;
    if (isLastIdAdvanced) group.lastId = lastId;
    const consumer = delivery.begin(call, entry as Entry, group, 2);
    const start = reply.size;
    const itemsStart = openArray(reply, idsEnd - 5);
    let count = 0;
    for (let index = 5; index < idsEnd; index++) {
      parseId(args, index, id);
      if (tryClaimEntry(call, group.pending, consumer)) count++;
    }
    closeArray(reply, start, itemsStart, count);
    delivery.end(isLastIdAdvanced);
  },
});

/** Claims from `id` on, and writes XAUTOCLAIM's reply. */
function claimIdleEntries(call: Call, pending: PendingEntries, consumer: Consumers, limit: number): void {
  const { reply } = call;
  const { tree } = pending;
  const deletedIds: string[] = [];
  reply.array(3);
  const start = reply.size;
  let count = 0;
  let hasEntry = tree.seek(id);
  for (
    let attempts = limit * ATTEMPTS_PER_CLAIM;
    hasEntry && attempts > 0 && count + deletedIds.length < limit;
    attempts--
  ) {
    if (!stream.entries.find(id.load(tree.buf, tree.offset))) {
      deletedIds.push(id.toString());
      removeDeletedEntry(pending);
      hasEntry = tree.seek(id);
      continue;
    }
    if (options.isIdleEnough(pending)) {
      claimEntry(call, pending, consumer);
      count++;
    }
    hasEntry = tree.next();
  }
  reply.insertArrayHeader(start, count);
  reply.insertBulkText(start, hasEntry ? id.load(tree.buf, tree.offset).toString() : '0-0');
  reply.bulkTexts(deletedIds);
}

const xautoclaim = defineCommand({
  name: 'XAUTOCLAIM',
  summary: 'Scans the pending entries of a group, and transfers those that have been idle long enough to a consumer.',
  syntax: 'key group consumer min-idle-time start [COUNT count] [JUSTID]',
  arity: -6,
  flags: ['write', 'fast'],
  acl: ['stream'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'delete'] }],
  tips: ['nondeterministic_output'],
  run(call) {
    const { db, args } = call;
    options.reset(call.unit.nowMs, args.getInt(4, BAD_AUTO_MIN_IDLE));
    parseStart(args, 5, id);
    let limit = DEFAULT_AUTO_COUNT;
    for (let index = 6; index < args.count; index++) {
      if (args.is(index, 'JUSTID')) options.isJustId = true;
      else if (index + 1 === args.count || !args.is(index, 'COUNT')) throw SYNTAX_ERROR;
      else limit = args.getIntInRange(++index, 1, MAX_AUTO_COUNT, BAD_COUNT);
    }
    const entry = db.findForReadWrite(args, 1, streamType);
    const group = requireKeyAndGroup(entry, args);
    claimIdleEntries(call, group.pending, delivery.begin(call, entry as Entry, group, 2), limit);
    delivery.end(false);
  },
});

export const claimingCommands = [xclaim, xautoclaim];
