/** XACK and XPENDING, which acknowledge and list the entries that a group has delivered. */

import type { Call } from '../../../execution/call.ts';
import { defineCommand } from '../../../execution/command.ts';
import { SYNTAX_ERROR } from '../../../protocol/errors.ts';
import type { RespWriter } from '../../../protocol/resp-writer.ts';
import type { Groups } from '../groups.ts';
import { StreamId } from '../id.ts';
import { streamType } from '../type.ts';
import { findGroup, findName, replyName, requireKeyAndGroup } from './common.ts';
import { checkIds, parseEnd, parseId, parseStart, replyId } from './ids.ts';

const id = new StreamId();
const endId = new StreamId();

const xack = defineCommand({
  name: 'XACK',
  summary: 'Marks entries as processed by a group, and replies with how many were pending.',
  syntax: 'key group id [id ...]',
  arity: -4,
  flags: ['write', 'fast'],
  acl: ['stream'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'update'] }],
  run({ db, args, reply }) {
    const entry = db.findForReadWrite(args, 1, streamType);
    const group = findGroup(entry, args, 2);
    if (entry === undefined || group === undefined) return reply.integer(0);
    checkIds(args, 4);
    let count = 0;
    for (let index = 3; index < args.count; index++) {
      if (!group.acknowledge(parseId(args, index, id))) continue;
      db.markDirty(entry);
      count++;
    }
    reply.integer(count);
  },
});

function replySummary(reply: RespWriter, { pending, consumers }: Groups): void {
  const { tree } = pending;
  reply.array(4);
  reply.integer(tree.size);
  if (!tree.first()) {
    reply.null();
    reply.null();
    return reply.nullArray();
  }
  replyId(reply, id.load(tree.buf, tree.offset));
  tree.last();
  replyId(reply, id.load(tree.buf, tree.offset));
  const start = reply.size;
  let count = 0;
  consumers.names.forEachByName(() => {
    const { size } = consumers.pendingIds;
    if (size === 0) return;
    reply.array(2);
    replyName(reply, consumers.names);
    reply.bulkInteger(size);
    count++;
  });
  reply.insertArrayHeader(start, count);
}

function replyDetails({ db, args, reply, keyspace }: Call): void {
  if (args.count < 6 || args.count > 9) throw SYNTAX_ERROR;
  const first = args.is(3, 'IDLE') ? 5 : 3;
  const minIdleMs = first === 5 ? args.getInt(4) : 0;
  if (args.count < first + 3) throw SYNTAX_ERROR;
  const limit = args.getInt(first + 2);
  parseStart(args, first, id);
  parseEnd(args, first + 1, endId);
  const { pending, consumers } = requireKeyAndGroup(db.find(args, 1, streamType), args);
  const hasConsumer = args.count > first + 3;
  if (hasConsumer && !findName(consumers.names, args, first + 3)) return reply.array(0);

  const ids = hasConsumer ? consumers.pendingIds : pending.tree;
  const start = reply.size;
  let count = 0;
  for (let hasEntry = ids.seek(id); hasEntry && count < limit; hasEntry = ids.next()) {
    if (id.load(ids.buf, ids.offset).compare(endId) > 0) break;
    if (hasConsumer) pending.tree.find(id);
    const idleMs = Math.max(keyspace.unit.nowMs - pending.deliveredAtMs, 0);
    if (idleMs < minIdleMs) continue;
    reply.array(4);
    replyId(reply, id);
    replyName(reply, (hasConsumer ? consumers : pending.owner).names);
    reply.integer(idleMs);
    reply.integer(pending.deliveryCount);
    count++;
  }
  reply.insertArrayHeader(start, count);
}

const xpending = defineCommand({
  name: 'XPENDING',
  summary: 'Summarizes or lists the entries that a group has delivered and that are not acknowledged yet.',
  syntax: 'key group [[IDLE min-idle-time] start end count [consumer]]',
  arity: -3,
  flags: ['readonly'],
  acl: ['stream'],
  keys: [{ first: 1, last: 1, flags: ['RO', 'access'] }],
  tips: ['nondeterministic_output'],
  run(call) {
    const { db, args, reply } = call;
    if (args.count > 3) replyDetails(call);
    else replySummary(reply, requireKeyAndGroup(db.find(args, 1, streamType), args));
  },
});

export const pendingCommands = [xack, xpending];
