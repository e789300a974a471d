/** XINFO, which describes a stream, its groups and their consumers. */

import type { Call } from '../../../execution/call.ts';
import { type CommandSpec, defineCommand } from '../../../execution/command.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import { createSubcommandError, NO_SUCH_KEY } from '../../../protocol/errors.ts';
import type { Int64 } from '../../../protocol/numbers.ts';
import type { RespWriter } from '../../../protocol/resp-writer.ts';
import { type Groups, NEVER_ACTIVE, UNKNOWN_COUNT } from '../groups.ts';
import { MAX_ID, StreamId } from '../id.ts';
import type { IdTree } from '../id-tree.ts';
import type { NameTable } from '../name-table.ts';
import { streamType } from '../type.ts';
import { NO_LIMIT, progress, replyEntries, replyEntry, replyName, requireGroup, stream } from './common.ts';
import { replyId } from './ids.ts';

const DEFAULT_FULL_LIMIT = 10;

const id = new StreamId();

function replyIntegerField(reply: RespWriter, name: string, value: Int64 | undefined): void {
  reply.bulkText(name);
  if (value === undefined) reply.null();
  else reply.integer(value);
}

function replyIdField(reply: RespWriter, name: string, value: StreamId): void {
  reply.bulkText(name);
  replyId(reply, value);
}

function replyEntryField(reply: RespWriter, name: string, isAtEntry: boolean): void {
  reply.bulkText(name);
  if (isAtEntry) replyEntry(reply);
  else reply.null();
}

/** Replies with a map for each slot of `names`: its name, and `fieldCount` fields from `replyFields`. */
function replyNamedMaps(reply: RespWriter, names: NameTable, fieldCount: number, replyFields: () => void): void {
  reply.array(names.tree.size);
  names.forEachByName(() => {
    reply.map(1 + fieldCount);
    reply.bulkText('name');
    replyName(reply, names);
    replyFields();
  });
}

function replyPositionFields(reply: RespWriter, group: Groups): void {
  replyIdField(reply, 'last-delivered-id', group.lastId);
  replyIntegerField(reply, 'entries-read', group.entriesRead === UNKNOWN_COUNT ? undefined : group.entriesRead);
  replyIntegerField(reply, 'lag', progress.getLag(group));
}

/** Writes the count and the list of `ids`, which is the pending entries tree of the group or of a consumer. */
function replyPendingFields(reply: RespWriter, { pending }: Groups, ids: IdTree, limit: number): void {
  const includesOwner = ids === pending.tree;
  const count = Math.min(ids.size, limit);
  replyIntegerField(reply, 'pel-count', ids.size);
  reply.bulkText('pending');
  reply.array(count);
  for (
    let remainingCount = count, hasEntry = ids.first();
    hasEntry && remainingCount > 0;
    remainingCount--, hasEntry = ids.next()
  ) {
    reply.array(includesOwner ? 4 : 3);
    replyId(reply, id.load(ids.buf, ids.offset));
    if (includesOwner) replyName(reply, pending.owner.names);
    else pending.tree.find(id);
    reply.integer(pending.deliveredAtMs);
    reply.integer(pending.deliveryCount);
  }
}

function replyGroupsInFull(reply: RespWriter, groups: Groups, limit: number): void {
  progress.refresh();
  replyNamedMaps(reply, groups.names, 6, () => {
    const { consumers } = groups;
    replyPositionFields(reply, groups);
    replyPendingFields(reply, groups, groups.pending.tree, limit);
    reply.bulkText('consumers');
    replyNamedMaps(reply, consumers.names, 4, () => {
      replyIntegerField(reply, 'seen-time', consumers.seenAtMs);
      replyIntegerField(reply, 'active-time', consumers.activeAtMs);
      replyPendingFields(reply, groups, consumers.pendingIds, limit);
    });
  });
}

function openStream({ db, args }: Call): Entry {
  const entry = db.find(args, 2, streamType);
  if (entry === undefined) throw NO_SUCH_KEY;
  stream.open(entry);
  return entry;
}

/** Returns the number of items of each list that FULL shows; undefined without FULL. */
function parseFullLimit({ args }: Call): number | undefined {
  if (args.count === 3) return undefined;
  const hasCount = args.count === 6 && args.is(4, 'COUNT');
  if (!args.is(3, 'FULL') || (args.count > 4 && !hasCount)) throw createSubcommandError('XINFO', args.getExcerpt(1));
  const limit = hasCount ? args.getInt(5) : DEFAULT_FULL_LIMIT;
  return limit < 0 ? DEFAULT_FULL_LIMIT : limit || NO_LIMIT;
}

function describeStream(call: Call): void {
  const { reply } = call;
  openStream(call);
  const limit = parseFullLimit(call);
  const { blocks, entries, groups } = stream;
  reply.map(limit === undefined ? 10 : 9);
  replyIntegerField(reply, 'length', stream.length);
  // Clients expect Valkey's names. Here the keys are the blocks, and the nodes those of their B+tree.
  replyIntegerField(reply, 'radix-tree-keys', blocks.size);
  replyIntegerField(reply, 'radix-tree-nodes', blocks.countNodes());
  replyIdField(reply, 'last-generated-id', stream.lastId);
  replyIdField(reply, 'max-deleted-entry-id', stream.maxDeletedId);
  replyIntegerField(reply, 'entries-added', stream.entriesAdded);
  replyIdField(reply, 'recorded-first-entry-id', stream.firstId);
  if (limit === undefined) {
    replyIntegerField(reply, 'groups', groups.tree.size);
    replyEntryField(reply, 'first-entry', entries.first());
    replyEntryField(reply, 'last-entry', entries.last());
    return;
  }
  reply.bulkText('entries');
  replyEntries(reply, entries.first(), MAX_ID, limit, 1);
  reply.bulkText('groups');
  replyGroupsInFull(reply, groups, limit);
}

function describeGroups(call: Call): void {
  const { reply } = call;
  openStream(call);
  const { groups } = stream;
  progress.refresh();
  replyNamedMaps(reply, groups.names, 5, () => {
    replyIntegerField(reply, 'consumers', groups.consumers.tree.size);
    replyIntegerField(reply, 'pending', groups.pending.tree.size);
    replyPositionFields(reply, groups);
  });
}

function describeConsumers(call: Call): void {
  const { reply, args } = call;
  const { nowMs } = call.unit;
  const { consumers } = requireGroup(openStream(call), args);
  replyNamedMaps(reply, consumers.names, 3, () => {
    const { pendingIds, seenAtMs, activeAtMs } = consumers;
    replyIntegerField(reply, 'pending', pendingIds.size);
    replyIntegerField(reply, 'idle', Math.max(nowMs - seenAtMs, 0));
    replyIntegerField(reply, 'inactive', activeAtMs === NEVER_ACTIVE ? -1 : nowMs - activeAtMs);
  });
}

const READS = {
  flags: ['readonly'],
  acl: ['stream'],
  keys: [{ first: 2, last: 2, flags: ['RO', 'access'] }],
} satisfies Partial<CommandSpec>;

export const xinfo = defineCommand({
  name: 'XINFO',
  summary: 'Describes a stream, its groups or their consumers.',
  arity: -2,
  acl: ['stream'],
  subcommands: [
    {
      name: 'STREAM',
      summary: 'Describes a stream; with FULL also its entries, groups, consumers and pending entries.',
      syntax: 'key [FULL [COUNT count]]',
      arity: -3,
      ...READS,
      run: describeStream,
    },
    {
      name: 'GROUPS',
      summary: 'Lists the groups of a stream, and how far behind each is.',
      syntax: 'key',
      arity: 3,
      ...READS,
      run: describeGroups,
    },
    {
      name: 'CONSUMERS',
      summary: 'Lists the consumers of a group.',
      syntax: 'key group',
      arity: 4,
      ...READS,
      tips: ['nondeterministic_output'],
      run: describeConsumers,
    },
  ],
});
