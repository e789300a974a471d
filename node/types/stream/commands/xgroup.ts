/** XGROUP, which manages groups and their consumers. */

import type { Blocking } from '../../../execution/blocking.ts';
import type { Call } from '../../../execution/call.ts';
import { type Command, type CommandSpec, defineCommand } from '../../../execution/command.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import { defineKeyEvent } from '../../../keyspace/events.ts';
import type { Args } from '../../../protocol/args.ts';
import { createSubcommandError, ReplyError } from '../../../protocol/errors.ts';
import type { Int64 } from '../../../protocol/numbers.ts';
import { UNKNOWN_COUNT } from '../groups.ts';
import { StreamId } from '../id.ts';
import { Stream } from '../stream.ts';
import { streamType } from '../type.ts';
import { addName, findGroup, findName, requireGroup, stream } from './common.ts';
import { addConsumer } from './delivery.ts';
import { isSign, parseId, parseIdOrExtreme, Sign } from './ids.ts';

const CREATE_EVENT = defineKeyEvent('xgroup-create', 't');
const SETID_EVENT = defineKeyEvent('xgroup-setid', 't');
const DESTROY_EVENT = defineKeyEvent('xgroup-destroy', 't');
const DELETE_CONSUMER_EVENT = defineKeyEvent('xgroup-delconsumer', 't');

const NO_KEY = new ReplyError(
  'ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use the MKSTREAM ' +
    'option to create an empty stream automatically.',
);
const GROUP_EXISTS = new ReplyError('BUSYGROUP Consumer Group name already exists');
const BAD_ENTRIES_READ = new ReplyError('ERR value for ENTRIESREAD must be positive or -1');

const id = new StreamId();
const detachedStream = new Stream();

function createUsageError(args: Args): ReplyError {
  return createSubcommandError('XGROUP', args.getExcerpt(1));
}

function parseOptions(args: Args, isCreating: boolean): { createsStream: boolean; entriesRead: Int64 } {
  const options = { createsStream: false, entriesRead: UNKNOWN_COUNT as Int64 };
  for (let index = 5; index < args.count; index++) {
    if (isCreating && args.is(index, 'MKSTREAM')) options.createsStream = true;
    else if (index + 1 < args.count && args.is(index, 'ENTRIESREAD')) options.entriesRead = args.getInt64(++index);
    else throw createUsageError(args);
    if (options.entriesRead < UNKNOWN_COUNT) throw BAD_ENTRIES_READ;
  }
  return options;
}

function requireStream({ db, args }: Call): Entry {
  const entry = db.findForWrite(args, 2, streamType);
  if (entry === undefined) throw NO_KEY;
  return entry;
}

function createGroup(call: Call): void {
  const { db, args, reply } = call;
  const { createsStream, entriesRead } = parseOptions(args, true);
  const entry = createsStream ? db.findOrCreate(args, 2, streamType) : requireStream(call);
  const { isNew } = entry;
  if (args.count > 8) throw createUsageError(args);
  const { groups } = isNew ? stream.create(entry) : stream.open(entry);
  const lastId = isSign(args, 4, Sign.Dollar) ? stream.lastId : parseId(args, 4, id);
  if (!addName(groups.names, args, 3)) throw GROUP_EXISTS;
  groups.lastId = lastId;
  groups.entriesRead = entriesRead;
  reply.ok();
  if (isNew) db.signalModified(entry, CREATE_EVENT);
  else db.markDirty(entry, CREATE_EVENT);
}

function setId(call: Call): void {
  const { db, args, reply } = call;
  const { entriesRead } = parseOptions(args, false);
  const entry = requireStream(call);
  const group = requireGroup(entry, args);
  if (args.count > 7) throw createUsageError(args);
  group.lastId = isSign(args, 4, Sign.Dollar) ? stream.lastId : parseIdOrExtreme(args, 4, id);
  group.entriesRead = entriesRead;
  reply.ok();
  db.markDirty(entry, SETID_EVENT);
}

function destroyGroup(call: Call, blocking: Blocking): void {
  const { db, args, reply } = call;
  const entry = requireStream(call);
  const group = findGroup(entry, args, 3);
  reply.integer(group === undefined ? 0 : 1);
  if (group === undefined) return;
  // Moving the group to a detached stream lets the reclaimer free a huge group incrementally.
  const detached = db.createDetachedEntry(args, 2, streamType);
  group.moveTo(detachedStream.create(detached).groups);
  call.keyspace.release(detached);
  db.markDirty(entry, DESTROY_EVENT);
  blocking.onKeyChanged(db, entry);
}

function createConsumer(call: Call): void {
  const entry = requireStream(call);
  call.reply.integer(addConsumer(call, entry, requireGroup(entry, call.args).consumers, 4) ? 1 : 0);
}

function deleteConsumer(call: Call): void {
  const { db, args, reply } = call;
  const entry = requireStream(call);
  const group = requireGroup(entry, args);
  if (!findName(group.consumers.names, args, 4)) return reply.integer(0);
  reply.integer(group.consumers.pendingIds.size);
  group.removeConsumer();
  db.markDirty(entry, DELETE_CONSUMER_EVENT);
}

function createWriteSpec(keyFlag: 'insert' | 'update' | 'delete'): Pick<CommandSpec, 'flags' | 'acl' | 'keys'> {
  return {
    flags: keyFlag === 'insert' ? ['write', 'denyoom'] : ['write'],
    acl: ['stream'],
    keys: [{ first: 2, last: 2, flags: ['RW', keyFlag] }],
  };
}

export function createXgroupCommand(blocking: Blocking): Command {
  return defineCommand({
    name: 'XGROUP',
    summary: 'Manages the consumer groups of a stream.',
    arity: -2,
    acl: ['stream'],
    subcommands: [
      {
        name: 'CREATE',
        summary: 'Creates a group that starts reading after an id.',
        syntax: 'key group id | $ [MKSTREAM] [ENTRIESREAD entries-read]',
        arity: -5,
        ...createWriteSpec('insert'),
        run: createGroup,
      },
      {
        name: 'SETID',
        summary: 'Sets the id after which a group continues reading.',
        syntax: 'key group id | $ [ENTRIESREAD entries-read]',
        arity: -5,
        ...createWriteSpec('update'),
        run: setId,
      },
      {
        name: 'DESTROY',
        summary: 'Removes a group, with its consumers and pending entries.',
        syntax: 'key group',
        arity: 4,
        ...createWriteSpec('delete'),
        run: (call) => destroyGroup(call, blocking),
      },
      {
        name: 'CREATECONSUMER',
        summary: 'Adds a consumer to a group.',
        syntax: 'key group consumer',
        arity: 5,
        ...createWriteSpec('insert'),
        run: createConsumer,
      },
      {
        name: 'DELCONSUMER',
        summary: 'Removes a consumer, and replies with the number of pending entries that it had.',
        syntax: 'key group consumer',
        arity: 5,
        ...createWriteSpec('delete'),
        run: deleteConsumer,
      },
    ],
  });
}
