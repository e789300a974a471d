/** MULTI, EXEC, DISCARD, WATCH and UNWATCH. */

import type { Client } from '../execution/client.ts';
import { type CommandFlag, defineCommand } from '../execution/command.ts';
import type { FeatureContext } from '../execution/feature-context.ts';
import { ReplyError } from '../protocol/errors.ts';
import { beginTransaction, getTransaction, type Transaction, type TransactionContext } from './transaction.ts';
import { Watches } from './watches.ts';

const flags: CommandFlag[] = ['noscript', 'loading', 'stale', 'fast', 'allow_busy'];
const acl = ['transaction'] as const;

function requireTransaction(client: Client, commandName: string): Transaction {
  const transaction = getTransaction(client);
  if (transaction === undefined) throw new ReplyError(`ERR ${commandName} without MULTI`);
  return transaction;
}

export function registerTransactions({ commands, events, executor, info, keyspace }: FeatureContext): Watches {
  const watches = new Watches(keyspace);
  const context: TransactionContext = { executor, keyspace, watches, pool: [] };
  events.on('second', () => watches.stopListeningIfIdle());
  info.add('clients', () => ({ watching_clients: watches.clientCount, total_watched_keys: watches.keyCount }));
  commands.add('transactions', [
    defineCommand({
      name: 'MULTI',
      summary: 'Starts a transaction: further commands are queued until EXEC.',
      arity: 1,
      flags: [...flags, 'no_multi'],
      acl,
      run({ client, reply }) {
        beginTransaction(context, client);
        reply.ok();
      },
    }),
    defineCommand({
      name: 'EXEC',
      summary: 'Runs the queued commands as one, unless a watched key has changed.',
      arity: 1,
      flags: ['noscript', 'loading', 'stale', 'skip_commandlog'],
      isQuick: true,
      acl,
      run: (call) => requireTransaction(call.client, 'EXEC').exec(call),
    }),
    defineCommand({
      name: 'DISCARD',
      summary: 'Drops the queued commands and ends the transaction.',
      arity: 1,
      flags,
      acl,
      run({ client, reply }) {
        requireTransaction(client, 'DISCARD').discard(client);
        reply.ok();
      },
    }),
    defineCommand({
      name: 'WATCH',
      summary: 'Makes the next EXEC do nothing if one of the keys changes before it.',
      syntax: 'key [key ...]',
      arity: -2,
      flags: [...flags, 'no_multi'],
      acl,
      keys: [{ first: 1, last: -1, flags: ['RO'] }],
      run({ args, client, reply }) {
        watches.watch(client, args);
        reply.ok();
      },
    }),
    defineCommand({
      name: 'UNWATCH',
      summary: 'Stops watching all keys.',
      arity: 1,
      flags,
      acl,
      run({ client, reply }) {
        watches.unwatch(client);
        reply.ok();
      },
    }),
  ]);
  return watches;
}
