/** XREAD and XREADGROUP, which read several streams and may wait for entries. */

import type { Blocking } from '../../../execution/blocking.ts';
import { parseTimeoutMilliseconds } from '../../../execution/blocking-timeout.ts';
import type { Call } from '../../../execution/call.ts';
import { type Command, defineCommand } from '../../../execution/command.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import { Args } from '../../../protocol/args.ts';
import { ReplyError, SYNTAX_ERROR } from '../../../protocol/errors.ts';
import { addToCounter } from '../counter.ts';
import type { Consumers, Groups } from '../groups.ts';
import { MAX_ID, MIN_ID, StreamId } from '../id.ts';
import { streamType } from '../type.ts';
import {
  closeArray,
  createNoGroupError,
  findGroup,
  NO_LIMIT,
  openArray,
  progress,
  replyEntries,
  replyEntry,
  stream,
} from './common.ts';
import { delivery } from './delivery.ts';
import { isSign, parseId, replyId, Sign } from './ids.ts';

const NO_GROUP = new ReplyError('ERR Missing GROUP option for XREADGROUP');
const NEW_WITHOUT_GROUP = new ReplyError(
  'ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.',
);
const NO_BLOCKING = -1;

const id = new StreamId();
/** The stream of each key of the running command. */
const keyEntries: (Entry | undefined)[] = [];

function createGroupOnlyError(option: string): ReplyError {
  return new ReplyError(`ERR The ${option} option is only supported by XREADGROUP. You called XREAD instead.`);
}

function createMeaninglessIdError(sign: string): ReplyError {
  return new ReplyError(
    `ERR The ${sign} ID is meaningless in the context of XREADGROUP: you want to read the history of this consumer ` +
      `by specifying a proper ID, or use the > ID to get new messages. The ${sign} ID would just return an empty ` +
      'result set.',
  );
}

function createUnbalancedError(name: string, sign: string): ReplyError {
  return new ReplyError(
    `ERR Unbalanced '${name}' list of streams: for each stream key an ID or '${sign}' must be specified.`,
  );
}

class ReadOptions {
  limit = NO_LIMIT;
  timeoutMs = NO_BLOCKING;
  /** The argument index of the group's name; 0 in XREAD. */
  groupIndex = 0;
  needsAck = true;
  firstKey = 0;
  keyCount = 0;

  parse(call: Call, inGroup: boolean): void {
    const { args } = call;
    this.limit = NO_LIMIT;
    this.timeoutMs = NO_BLOCKING;
    this.groupIndex = 0;
    this.needsAck = true;
    let index = 1;
    while (index + 1 >= args.count || !args.is(index, 'STREAMS')) index = this.parseOption(call, index, inGroup);
    this.firstKey = index + 1;
    this.keyCount = (args.count - this.firstKey) >> 1;
    if ((args.count - this.firstKey) & 1)
      throw inGroup ? createUnbalancedError('xreadgroup', '>') : createUnbalancedError('xread', '$');
    if (inGroup && this.groupIndex === 0) throw NO_GROUP;
  }

  /** Returns the index after the option. */
  private parseOption(call: Call, index: number, inGroup: boolean): number {
    const { args } = call;
    const valueCount = args.count - index - 1;
    if (valueCount >= 2 && args.is(index, 'GROUP')) {
      if (!inGroup) throw createGroupOnlyError('GROUP');
      this.groupIndex = index + 1;
      return index + 3;
    }
    if (valueCount >= 0 && args.is(index, 'NOACK')) {
      if (!inGroup) throw createGroupOnlyError('NOACK');
      this.needsAck = false;
      return index + 1;
    }
    if (valueCount < 1) throw SYNTAX_ERROR;
    if (args.is(index, 'COUNT')) this.limit = Math.max(args.getInt(index + 1), 0) || NO_LIMIT;
    else if (args.is(index, 'BLOCK')) this.timeoutMs = parseTimeoutMilliseconds(call, index + 1);
    else throw SYNTAX_ERROR;
    return index + 2;
  }
}

const options = new ReadOptions();

/** Moves the cursor to the first entry after `afterId`. */
function seekAfter(afterId: StreamId): boolean {
  return afterId.compare(stream.lastId) < 0 && id.copy(afterId).increment() && stream.entries.seek(id);
}

function replyKey({ reply, args }: Call, keyIndex: number): void {
  if (!reply.resp3) reply.array(2);
  reply.bulkArg(args, keyIndex);
}

/** Starts the reply as if every stream had entries, and returns the offset of the first stream. */
function openStreams({ reply }: Call): number {
  if (reply.resp3) reply.map(options.keyCount);
  else reply.array(options.keyCount);
  return reply.size;
}

/** Corrects the header if some streams had no entries, and blocks if none had any. */
function finishRead(call: Call, blocking: Blocking, start: number, itemsStart: number, servedCount: number): void {
  const { reply } = call;
  if (servedCount === options.keyCount) return;
  if (servedCount > 0) return closeArray(reply, start, itemsStart, servedCount);
  reply.size = start;
  const { firstKey, keyCount, timeoutMs, groupIndex } = options;
  if (timeoutMs === NO_BLOCKING) return reply.nullArray();
  const wakesOnDeletion = groupIndex !== 0;
  const rerunArgs = wakesOnDeletion ? undefined : resolveLastIds(call.args);
  if (!blocking.block(call, { type: streamType, firstKey, keyCount, timeoutMs, wakesOnDeletion, rerunArgs }))
    reply.nullArray();
}

/** Returns the same XREAD with each `$` replaced by the stream's current last id. */
function resolveLastIds(args: Args): Args {
  const texts = args.getTexts(0);
  for (let i = 0, index = options.firstKey + options.keyCount; index < texts.length; i++, index++) {
    const entry = keyEntries[i];
    if (texts[index] === '$') texts[index] = String(entry === undefined ? MIN_ID : stream.open(entry).lastId);
  }
  return Args.from(texts);
}

/** Moves the cursor to the first entry that XREAD's id argument selects. */
function seekRequestedEntry(args: Args, index: number, entry: Entry | undefined): boolean {
  if (isSign(args, index, Sign.Greater)) throw NEW_WITHOUT_GROUP;
  if (isSign(args, index, Sign.Dollar)) return false;
  if (isSign(args, index, Sign.Plus)) return entry !== undefined && stream.open(entry).entries.last();
  parseId(args, index, id);
  if (entry === undefined) return false;
  stream.open(entry);
  return seekAfter(id);
}

function runXread(call: Call, blocking: Blocking): void {
  const { db, args, reply } = call;
  options.parse(call, false);
  const { firstKey, keyCount, limit } = options;
  const start = reply.size;
  const itemsStart = openStreams(call);
  let servedCount = 0;
  for (let i = 0; i < keyCount; i++) {
    keyEntries[i] = db.find(args, firstKey + i, streamType);
    if (!seekRequestedEntry(args, firstKey + keyCount + i, keyEntries[i])) continue;
    replyKey(call, firstKey + i);
    replyEntries(reply, true, MAX_ID, limit, 1);
    servedCount++;
  }
  finishRead(call, blocking, start, itemsStart, servedCount);
}

/** Delivers the entries that are new to the group, from the cursor on. */
function deliverNewEntries({ reply, keyspace }: Call, group: Groups, consumer: Consumers): void {
  const { entries } = stream;
  const { pending } = group;
  const start = reply.size;
  const itemsStart = openArray(reply, Math.min(options.limit, stream.length));
  let count = 0;
  do {
    replyEntry(reply);
    progress.advance(group, entries.id);
    if (options.needsAck) {
      pending.tree.insert(entries.id);
      pending.assignTo(consumer);
      pending.setDelivery(keyspace.unit.nowMs, 1);
      consumer.activeAtMs = keyspace.unit.nowMs;
      delivery.propagateClaim(entries.id);
    }
  } while (++count < options.limit && entries.next());
  closeArray(reply, start, itemsStart, count);
}

/** Redelivers the consumer's pending entries after `id`. */
function deliverHistory({ reply, keyspace }: Call, { pending }: Groups, { pendingIds }: Consumers): void {
  const start = reply.size;
  let count = 0;
  for (
    let hasEntry = id.increment() && pendingIds.seek(id);
    hasEntry;
    hasEntry = ++count < options.limit && pendingIds.next()
  ) {
    id.load(pendingIds.buf, pendingIds.offset);
    if (stream.entries.find(id) && pending.tree.find(id)) {
      replyEntry(reply);
      pending.setDelivery(keyspace.unit.nowMs, addToCounter(pending.deliveryCount, 1));
      delivery.propagateClaim(id);
    } else {
      reply.array(2);
      replyId(reply, id);
      reply.nullArray();
    }
  }
  reply.insertArrayHeader(start, count);
}

/** Parses XREADGROUP's id into `id`, and returns true for `>`. As in Valkey, the maximum id means the same. */
function isNewEntriesId(args: Args, index: number): boolean {
  if (isSign(args, index, Sign.Greater)) return true;
  if (isSign(args, index, Sign.Dollar) || isSign(args, index, Sign.Plus))
    throw createMeaninglessIdError(args.getText(index));
  return parseId(args, index, id).isMax;
}

function requireGroupOfKey(args: Args, position: number): Groups {
  const { firstKey, groupIndex } = options;
  const group = findGroup(keyEntries[position], args, groupIndex);
  if (group === undefined)
    throw createNoGroupError(args, firstKey + position, groupIndex, ' in XREADGROUP with GROUP option');
  return group;
}

/** Returns true if the stream at `position` among the keys is part of the reply. */
function serveConsumer(call: Call, position: number): boolean {
  const { firstKey, keyCount, groupIndex } = options;
  const group = requireGroupOfKey(call.args, position);
  const readsNew = isNewEntriesId(call.args, firstKey + keyCount + position);
  const consumer = delivery.begin(call, keyEntries[position] as Entry, group, groupIndex);
  if (readsNew) progress.refresh();
  const hasNew = readsNew && seekAfter(group.lastId);
  if (hasNew || !readsNew) replyKey(call, firstKey + position);
  if (hasNew) deliverNewEntries(call, group, consumer);
  else if (!readsNew) deliverHistory(call, group, consumer);
  delivery.end(hasNew);
  return hasNew || !readsNew;
}

function runXreadgroup(call: Call, blocking: Blocking): void {
  const { db, args, reply } = call;
  options.parse(call, true);
  const { firstKey, keyCount } = options;
  for (let i = 0; i < keyCount; i++) {
    keyEntries[i] = db.findForReadWrite(args, firstKey + i, streamType);
    // `serveConsumer` makes the same checks, which is early enough if there is only one stream.
    if (keyCount === 1) break;
    requireGroupOfKey(args, i);
    isNewEntriesId(args, firstKey + keyCount + i);
  }
  const start = reply.size;
  const itemsStart = openStreams(call);
  let servedCount = 0;
  for (let i = 0; i < keyCount; i++) if (serveConsumer(call, i)) servedCount++;
  finishRead(call, blocking, start, itemsStart, servedCount);
}

export function createReadCommands(blocking: Blocking): Command[] {
  const streamsSyntax = 'STREAMS key [key ...] id [id ...]';
  return [
    defineCommand({
      name: 'XREAD',
      summary: 'Replies with the entries after an id in each of several streams, and can wait for some.',
      syntax: `[COUNT count] [BLOCK milliseconds] ${streamsSyntax}`,
      arity: -4,
      flags: ['readonly', 'blocking'],
      acl: ['stream'],
      keys: [{ keyword: 'STREAMS', from: 1, take: 'half', flags: ['RO', 'access'] }],
      run: (call) => runXread(call, blocking),
    }),
    defineCommand({
      name: 'XREADGROUP',
      summary: 'Delivers new entries to a consumer of a group, or its pending ones again, and can wait for some.',
      syntax: `GROUP group consumer [COUNT count] [BLOCK milliseconds] [NOACK] ${streamsSyntax}`,
      arity: -7,
      flags: ['write', 'blocking'],
      acl: ['stream'],
      keys: [{ keyword: 'STREAMS', from: 4, take: 'half', flags: ['RO', 'access'] }],
      findKeys: findKeysAfterGroup,
      run: (call) => runXreadgroup(call, blocking),
    }),
  ];
}

/** GROUP may come after other options, and a group or a consumer may be called STREAMS. */
function findKeysAfterGroup(args: Args): number[] {
  let index = 1;
  while (index < args.count && !args.is(index, 'STREAMS')) index += args.is(index, 'GROUP') ? 3 : 1;
  const keys: number[] = [];
  for (let remainingCount = (args.count - index - 1) >> 1; remainingCount > 0; remainingCount--) keys.push(++index);
  return keys;
}
