/** The commands that act on a client's own connection. */

import type { AccessControl } from '../../acl/access-control.ts';
import { defineCommand } from '../../execution/command.ts';
import type { FeatureContext } from '../../execution/feature-context.ts';
import { createArityError } from '../../protocol/errors.ts';
import { ALWAYS_ALLOWED, createAuthCommand, createHelloCommand } from './handshake.ts';

const ping = defineCommand({
  name: 'PING',
  summary: 'Replies with PONG, or with the message.',
  syntax: '[message]',
  arity: -1,
  flags: ['fast'],
  acl: ['connection'],
  tips: ['request_policy:all_shards', 'response_policy:all_succeeded'],
  run({ args, client, reply }) {
    if (args.count > 2) throw createArityError('ping');
    // A RESP2 subscriber parses every reply as a message, and messages are arrays.
    if (client.outputClass === 'pubsub' && !reply.resp3)
      reply.bulkTexts(['pong', args.count > 1 ? args.getText(1) : '']);
    else if (args.count === 2) reply.bulkArg(args, 1);
    else reply.rawText('+PONG\r\n');
  },
});

const echo = defineCommand({
  name: 'ECHO',
  summary: 'Replies with the message.',
  syntax: 'message',
  arity: 2,
  flags: ['loading', 'stale', 'fast'],
  acl: ['connection'],
  run: ({ args, reply }) => reply.bulkArg(args, 1),
});

const quit = defineCommand({
  name: 'QUIT',
  summary: 'Closes the connection after the pending replies are sent.',
  arity: -1,
  flags: ALWAYS_ALLOWED,
  acl: ['connection'],
  run({ client, reply }) {
    reply.ok();
    client.connection?.end();
  },
});

const createResetCommand = (access: AccessControl) =>
  defineCommand({
    name: 'RESET',
    summary: 'Resets the connection to its initial state.',
    arity: 1,
    flags: ALWAYS_ALLOWED,
    acl: ['connection'],
    run({ client, keyspace, reply }) {
      client.runCleanups();
      client.db = keyspace.databases[0];
      client.setUser(access.initialUser);
      client.name = '';
      client.skippedReplyCount = 0;
      client.touchesKeys = true;
      reply.resp3 = false;
      reply.status('RESET');
    },
  });

export function registerConnectionCommands(context: FeatureContext, access: AccessControl): void {
  context.commands.add('connection', [
    ping,
    echo,
    quit,
    createResetCommand(access),
    createAuthCommand(access),
    createHelloCommand(context, access),
  ]);
}
