/** RENAME, RENAMENX, MOVE and COPY. */

import type { Call } from '../execution/call.ts';
import { defineCommand } from '../execution/command.ts';
import type { Database } from '../keyspace/database.ts';
import type { Entry } from '../keyspace/entry.ts';
import { defineKeyEvent } from '../keyspace/events.ts';
import type { Args } from '../protocol/args.ts';
import { copyBytes } from '../protocol/bytes.ts';
import { NO_SUCH_KEY, ReplyError, SYNTAX_ERROR } from '../protocol/errors.ts';
import { parseDatabase } from './databases.ts';

const RENAME_FROM_EVENT = defineKeyEvent('rename_from', 'g');
const RENAME_TO_EVENT = defineKeyEvent('rename_to', 'g');
const MOVE_FROM_EVENT = defineKeyEvent('move_from', 'g');
const MOVE_TO_EVENT = defineKeyEvent('move_to', 'g');
const COPY_TO_EVENT = defineKeyEvent('copy_to', 'g');
const SAME_OBJECT = new ReplyError('ERR source and destination objects are the same');

function isSameKey(args: Args): boolean {
  return args.equals(1, args.buf, args.getStart(2), args.getSize(2));
}

/** Returns true if the key was renamed. */
function renameKey({ db, args }: Call, replaces: boolean): boolean {
  const entry = db.findForWrite(args, 1);
  if (entry === undefined) throw NO_SUCH_KEY;
  if (isSameKey(args)) return false;
  const old = db.findForWrite(args, 2);
  if (old !== undefined) {
    if (!replaces) return false;
    db.remove(old);
  }
  db.transfer(entry, RENAME_FROM_EVENT, db, args, 2);
  db.signalModified(entry, RENAME_TO_EVENT);
  return true;
}

const rename = defineCommand({
  name: 'RENAME',
  summary: 'Gives a key another name, replacing any key of that name.',
  syntax: 'key newkey',
  arity: 3,
  flags: ['write'],
  isQuick: true,
  acl: ['keyspace'],
  keys: [
    { first: 1, last: 1, flags: ['RW', 'access', 'delete'] },
    { first: 2, last: 2, flags: ['OW', 'update'] },
  ],
  run(call) {
    renameKey(call, true);
    call.reply.ok();
  },
});

const renamenx = defineCommand({
  name: 'RENAMENX',
  summary: 'Gives a key another name, unless that name is taken.',
  syntax: 'key newkey',
  arity: 3,
  flags: ['write', 'fast'],
  acl: ['keyspace'],
  keys: [
    { first: 1, last: 1, flags: ['RW', 'access', 'delete'] },
    { first: 2, last: 2, flags: ['OW', 'insert'] },
  ],
  run: (call) => call.reply.integer(renameKey(call, false) ? 1 : 0),
});

const move = defineCommand({
  name: 'MOVE',
  summary: 'Moves a key to another database, unless it exists there.',
  syntax: 'key db',
  databaseArgs: () => [2],
  arity: 3,
  flags: ['write', 'fast'],
  acl: ['keyspace'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'access', 'update'] }],
  run(call) {
    const { db, args, reply } = call;
    const replaces = args.count > 3;
    if (replaces && (args.count > 4 || !args.is(3, 'REPLACE'))) throw SYNTAX_ERROR;
    const target = parseDatabase(call, 2);
    if (target === db) throw SAME_OBJECT;
    const entry = db.findForWrite(args, 1);
    if (entry === undefined) return reply.integer(0);
    const old = target.findForWrite(args, 1);
    if (old !== undefined) {
      if (!replaces) return reply.integer(0);
      target.remove(old);
    }
    db.transfer(entry, MOVE_FROM_EVENT, target, args, 1);
    target.signalModified(entry, MOVE_TO_EVENT);
    reply.integer(1);
  },
});

export const moveWithReplace = defineCommand({ ...move.spec, syntax: 'key db [REPLACE]', arity: -3 });

const copy = defineCommand({
  name: 'COPY',
  summary: 'Copies the value and the expiry time of a key to another key.',
  syntax: 'source destination [DB destination-db] [REPLACE]',
  databaseArgs: (args) => [...Array(args.count).keys()].filter((index) => index > 3 && args.is(index - 1, 'DB')),
  arity: -3,
  flags: ['write', 'denyoom'],
  acl: ['keyspace'],
  keys: [
    { first: 1, last: 1, flags: ['RO', 'access'] },
    { first: 2, last: 2, flags: ['OW', 'update'] },
  ],
  run(call) {
    const { db, args, reply } = call;
    let target = db;
    let replaces = false;
    for (let index = 3; index < args.count; index++) {
      if (args.is(index, 'REPLACE')) replaces = true;
      else if (args.is(index, 'DB') && index + 1 < args.count) target = parseDatabase(call, ++index);
      else throw SYNTAX_ERROR;
    }
    if (target === db && isSameKey(args)) throw SAME_OBJECT;
    const source = db.find(args, 1);
    if (source === undefined) return reply.integer(0);
    const old = target.findForWrite(args, 2);
    if (old !== undefined && !replaces) return reply.integer(0);
    call.keyspace.checkCopyCapacity([source]);
    const entry = putCopy(source, target, args, old);
    // Valkey publishes the `new` event for the copy even if it replaces a key.
    entry.isNew = true;
    target.signalModified(entry, COPY_TO_EVENT);
    reply.integer(1);
  },
});

/** Replaces `old`, the key in argument 2, with a copy of `source`. */
function putCopy(source: Entry, target: Database, args: Args, old: Entry | undefined): Entry {
  const { type, size, expiry, memoryMethods } = source;
  if (source.isString) return copyValueBytes(target.putString(args, 2, old, size, expiry), source);
  const entry = target.createDetachedEntry(args, 2, type, memoryMethods === undefined ? size : 0, expiry);
  if (memoryMethods === undefined) copyValueBytes(entry, source);
  else memoryMethods.copy(source, entry);
  return target.install(entry, old);
}

function copyValueBytes(entry: Entry, source: Entry): Entry {
  if (entry.encoding !== source.encoding) entry.convertEncoding(source.encoding, source.size);
  copyBytes(source.buf, source.start, entry.buf, entry.start, source.size);
  return entry;
}

export const transferCommands = [rename, renamenx, move, copy];
