/** SELECT, DBSIZE, SWAPDB, FLUSHDB and FLUSHALL. */

import type { Call } from '../execution/call.ts';
import { type CommandSpec, defineCommand } from '../execution/command.ts';
import type { Database } from '../keyspace/database.ts';
import { ReplyError, SYNTAX_ERROR } from '../protocol/errors.ts';

const NO_SUCH_DATABASE = new ReplyError('ERR DB index is out of range');
const INVALID_FIRST_INDEX = new ReplyError('ERR invalid first DB index');
const INVALID_SECOND_INDEX = new ReplyError('ERR invalid second DB index');
const NO_SWAP_IN_CLUSTER = new ReplyError('ERR SWAPDB is not allowed in cluster mode');

function parseIndex({ args }: Call, index: number, error?: ReplyError): number {
  return args.getIntInRange(index, -(2 ** 31), 2 ** 31 - 1, error);
}

function getDatabase({ keyspace }: Call, dbIndex: number): Database {
  if (dbIndex < 0 || dbIndex >= keyspace.databases.length) throw NO_SUCH_DATABASE;
  return keyspace.databases[dbIndex];
}

/** Returns the database whose number is in argument `index`. */
export function parseDatabase(call: Call, index: number): Database {
  return getDatabase(call, parseIndex(call, index));
}

export const select = defineCommand({
  name: 'SELECT',
  summary: 'Chooses the database that the connection works on.',
  syntax: 'index',
  databaseArgs: () => [1],
  arity: 2,
  flags: ['loading', 'stale', 'fast', 'allow_busy'],
  acl: ['connection'],
  run(call) {
    call.client.db = parseDatabase(call, 1);
    call.reply.ok();
  },
});

const swapdb = defineCommand({
  name: 'SWAPDB',
  summary: 'Exchanges the keys of two databases, for all connections.',
  syntax: 'index1 index2',
  databaseArgs: () => [1, 2],
  arity: 3,
  flags: ['write', 'fast'],
  acl: ['keyspace', 'dangerous'],
  run(call) {
    if (call.db.store.hasSlots) throw NO_SWAP_IN_CLUSTER;
    const indexes = [parseIndex(call, 1, INVALID_FIRST_INDEX), parseIndex(call, 2, INVALID_SECOND_INDEX)];
    const [a, b] = indexes.map((dbIndex) => getDatabase(call, dbIndex));
    if (a !== b) call.keyspace.swap(a, b);
    call.reply.ok();
  },
});

const dbsize = defineCommand({
  name: 'DBSIZE',
  summary: 'Replies with the number of keys in the database.',
  arity: 1,
  flags: ['readonly', 'fast'],
  acl: ['keyspace'],
  tips: ['request_policy:all_shards', 'response_policy:agg_sum'],
  run: ({ db, keyspace, reply }) => reply.integer(keyspace.hiddenSlots.countVisibleKeys(db.store)),
});

/** With both ASYNC and SYNC, the keys are deleted immediately and their memory is freed incrementally. */
function flushDatabases({ args, reply, keyspace, effects }: Call, databases: readonly Database[]): void {
  if (args.count > 2 || (args.count === 2 && !args.is(1, 'ASYNC') && !args.is(1, 'SYNC'))) throw SYNTAX_ERROR;
  for (const db of databases) keyspace.flush(db);
  // Logged even if the databases were empty: a writable replica may have keys of its own.
  effects.addVerbatim(args);
  reply.ok();
}

const flushdb: CommandSpec = {
  name: 'FLUSHDB',
  summary: 'Removes the keys of the database.',
  syntax: '[ASYNC | SYNC]',
  arity: -1,
  flags: ['write'],
  acl: ['keyspace', 'dangerous'],
  tips: ['request_policy:all_shards', 'response_policy:all_succeeded'],
  run: (call) => flushDatabases(call, [call.db]),
};

const flushall = defineCommand({
  ...flushdb,
  name: 'FLUSHALL',
  summary: 'Removes the keys of every database.',
  databaseArgs: 'all',
  run: (call) => flushDatabases(call, call.keyspace.databases),
});

export const databaseCommands = [swapdb, dbsize, defineCommand(flushdb), flushall];
