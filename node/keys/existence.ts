/** DEL, UNLINK, EXISTS, TOUCH and TYPE. */

import type { Call } from '../execution/call.ts';
import { type CommandSpec, defineCommand } from '../execution/command.ts';
import type { Database } from '../keyspace/database.ts';
import type { Entry } from '../keyspace/entry.ts';
import { prefetchRemainingKeys } from '../keyspace/prefetch.ts';
import type { Args } from '../protocol/args.ts';

type KeyVisitor = (db: Database, args: Args, index: number) => Entry | undefined;

/** Visits each argument as a key, and replies with how many were found. */
function countKeys({ db, args, reply, keyspace }: Call, visit: KeyVisitor): void {
  let foundCount = 0;
  for (let index = 1; index < args.count; index++) {
    prefetchRemainingKeys(db.store, args, index, 1);
    const entry = visit(db, args, index);
    if (entry === undefined) continue;
    keyspace.returnEntry(entry);
    foundCount++;
  }
  reply.integer(foundCount);
}

const inspectKey: KeyVisitor = (db, args, index) => db.inspect(args, index);
const touchKey: KeyVisitor = (db, args, index) => db.find(args, index);
const deleteKey: KeyVisitor = (db, args, index) => {
  const entry = db.findForWrite(args, index);
  if (entry !== undefined) db.delete(entry);
  return entry;
};

const MANY_KEYS = {
  syntax: 'key [key ...]',
  arity: -2,
  acl: ['keyspace'],
  tips: ['request_policy:multi_shard', 'response_policy:agg_sum'],
} satisfies Partial<CommandSpec>;

const del: CommandSpec = {
  ...MANY_KEYS,
  name: 'DEL',
  summary: 'Removes keys and replies with how many there were.',
  flags: ['write'],
  isQuick: true,
  keys: [{ first: 1, last: -1, flags: ['RM', 'delete'] }],
  run: (call) => countKeys(call, deleteKey),
};

const unlink: CommandSpec = {
  ...del,
  name: 'UNLINK',
  summary: 'Does the same as DEL: both free large values in the background.',
  flags: ['write', 'fast'],
};

const exists: CommandSpec = {
  ...MANY_KEYS,
  name: 'EXISTS',
  summary: 'Replies with how many of the keys exist.',
  flags: ['readonly', 'fast'],
  keys: [{ first: 1, last: -1, flags: ['RO'] }],
  run: (call) => countKeys(call, inspectKey),
};

const touch: CommandSpec = {
  ...exists,
  name: 'TOUCH',
  summary: 'Marks keys as just used, and replies with how many exist.',
  run: (call) => countKeys(call, touchKey),
};

const type: CommandSpec = {
  name: 'TYPE',
  summary: 'Replies with the type of the value in a key.',
  syntax: 'key',
  arity: 2,
  flags: ['readonly', 'fast'],
  acl: ['keyspace'],
  keys: [{ first: 1, last: 1, flags: ['RO'] }],
  run: ({ db, args, reply }) => reply.status(db.inspect(args, 1)?.type.name ?? 'none'),
};

export const existenceCommands = [del, unlink, exists, touch, type].map(defineCommand);
