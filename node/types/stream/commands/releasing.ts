/** XDELEX, XACKDEL and XNACK, which release entries from the consumer groups that refer to them. */

import type { Call } from '../../../execution/call.ts';
import { type CommandSpec, defineCommand } from '../../../execution/command.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import type { Args } from '../../../protocol/args.ts';
import { ReplyError, SYNTAX_ERROR } from '../../../protocol/errors.ts';
import { INT64_MAX, type Int64 } from '../../../protocol/numbers.ts';
import { type CountedList, findCountedList } from '../../shared/counted-list.ts';
import { addToCounter } from '../counter.ts';
import { StreamId } from '../id.ts';
import { streamType } from '../type.ts';
import { findGroup, requireKeyAndGroup, stream } from './common.ts';
import { parseId } from './ids.ts';
import { parseReferencePolicy, type ReferencePolicy } from './reference-policy.ts';
import { XDEL_EVENT } from './writing.ts';

const BAD_MODE = new ReplyError('ERR mode must be SILENT, FAIL, or FATAL');
const BAD_RETRY_COUNT = new ReplyError('ERR Invalid RETRYCOUNT value, must be >= 0');

/** The reply of XDELEX and XACKDEL for each id. */
const enum DeleteResult {
  NotFound = -1,
  Deleted = 1,
  StillReferenced = 2,
}

const DELETE_SYNTAX = '[KEEPREF | DELREF | ACKED] IDS numids id [id ...]';
const RELEASE = {
  flags: ['write', 'fast'],
  acl: ['stream'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'update', 'delete'] }],
} satisfies Partial<CommandSpec>;

/** Computes the new delivery count for each mode of XNACK. */
const DELIVERY_COUNT_UPDATES = new Map<string, (count: Int64) => Int64>([
  ['SILENT', (count) => (count > 0 ? addToCounter(count, -1) : 0)],
  ['FAIL', (count) => count],
  ['FATAL', () => INT64_MAX],
]);

const id = new StreamId();

function parseIdList(args: Args, firstIndex: number, parseOption: (index: number) => number): CountedList {
  const ids = findCountedList(args, firstIndex, 'IDS', parseOption);
  for (let index = ids.first; index < ids.end; index++) parseId(args, index, id);
  return ids;
}

/** Deletes the entry `id` from the open stream, if `policy` allows it. */
function deleteEntry({ db }: Call, entry: Entry, policy: ReferencePolicy): DeleteResult {
  if (policy === 'DELREF' && stream.groups.removeReferences(id)) db.markDirty(entry);
  if (policy === 'ACKED' && stream.groups.isReferenced(id)) return DeleteResult.StillReferenced;
  return stream.delete(id) ? DeleteResult.Deleted : DeleteResult.NotFound;
}

/** Deletes the entry `id` only if it is pending in the group that argument 2 names. */
function acknowledgeAndDelete(call: Call, entry: Entry, policy: ReferencePolicy): DeleteResult {
  if (!findGroup(entry, call.args, 2)?.acknowledge(id)) return DeleteResult.NotFound;
  call.db.markDirty(entry);
  const result = deleteEntry(call, entry, policy);
  return result === DeleteResult.NotFound ? DeleteResult.Deleted : result;
}

function deleteEntries(call: Call, firstOptionIndex: number, deleteOne: typeof deleteEntry): void {
  const { db, args, reply } = call;
  const entry = db.findForWrite(args, 1, streamType);
  let policy: ReferencePolicy | undefined;
  const ids = parseIdList(args, firstOptionIndex, (index) => {
    policy = policy === undefined ? parseReferencePolicy(args, index) : undefined;
    if (policy === undefined) throw SYNTAX_ERROR;
    return 1;
  });
  const lengthBefore = entry === undefined ? 0 : stream.open(entry).length;
  reply.array(ids.end - ids.first);
  for (let index = ids.first; index < ids.end; index++) {
    parseId(args, index, id);
    reply.integer(entry === undefined ? DeleteResult.NotFound : deleteOne(call, entry, policy ?? 'KEEPREF'));
  }
  if (entry !== undefined && stream.length < lengthBefore)
    db.signalModified(entry, XDEL_EVENT, lengthBefore - stream.length);
}

const xdelex = defineCommand({
  ...RELEASE,
  name: 'XDELEX',
  summary: 'Removes stream entries, with a policy for the groups that refer to them.',
  syntax: `key ${DELETE_SYNTAX}`,
  arity: -5,
  run: (call) => deleteEntries(call, 2, deleteEntry),
});

const xackdel = defineCommand({
  ...RELEASE,
  name: 'XACKDEL',
  summary: 'Acknowledges stream entries in a group and removes them, with a policy for the other groups.',
  syntax: `key group ${DELETE_SYNTAX}`,
  arity: -6,
  run: (call) => deleteEntries(call, 3, acknowledgeAndDelete),
});

const xnack = defineCommand({
  ...RELEASE,
  name: 'XNACK',
  summary: 'Releases pending entries from their consumers, so that any consumer can claim them immediately.',
  syntax: 'key group SILENT | FAIL | FATAL IDS numids id [id ...] [RETRYCOUNT count] [FORCE]',
  arity: -7,
  run({ db, args, reply }) {
    const entry = db.findForWrite(args, 1, streamType);
    const { pending, consumers } = requireKeyAndGroup(entry, args);
    const updateDeliveryCount = DELIVERY_COUNT_UPDATES.get(args.getKeyword(3));
    if (updateDeliveryCount === undefined) throw BAD_MODE;
    let isForced = false;
    let retryCount: Int64 | undefined;
    const ids = parseIdList(args, 4, (index) => {
      if (args.is(index, 'FORCE')) {
        isForced = true;
        return 1;
      }
      if (index + 1 === args.count || !args.is(index, 'RETRYCOUNT')) throw SYNTAX_ERROR;
      retryCount = args.getInt64(index + 1);
      if (retryCount < 0) throw BAD_RETRY_COUNT;
      return 2;
    });
    let releasedCount = 0;
    for (let index = ids.first; index < ids.end; index++) {
      const isPending = pending.tree.find(parseId(args, index, id));
      if (!isPending && !(isForced && stream.entries.find(id))) continue;
      if (!isPending) pending.tree.insert(id);
      consumers.openUnnamed();
      pending.assignTo(consumers);
      pending.setDelivery(0, retryCount ?? updateDeliveryCount(isPending ? pending.deliveryCount : 0));
      db.markDirty(entry as Entry);
      releasedCount++;
    }
    reply.integer(releasedCount);
  },
});

export const releasingCommands = [xdelex, xackdel, xnack];
