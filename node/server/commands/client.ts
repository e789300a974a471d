/** CLIENT, with the subcommands that read or change the caller's own connection. */

import { BROADCAST_TIPS, type CommandFlag, type CommandSpec, defineCommand } from '../../execution/command.ts';
import type { FeatureContext } from '../../execution/feature-context.ts';
import { parseLabel } from '../../protocol/client-labels.ts';
import { ReplyError, SYNTAX_ERROR } from '../../protocol/errors.ts';

const flags: CommandFlag[] = ['noscript', 'loading', 'stale', 'allow_busy'];
const acl = ['connection'] as const;

/** Other features add subcommands to CLIENT, so this precedes them, and each node has its own command object. */
export function registerClientCommand({ commands }: FeatureContext): void {
  commands.add('connection', [defineCommand(CLIENT_SPEC)]);
}

const CLIENT_SPEC: CommandSpec = {
  name: 'CLIENT',
  summary: 'Inspects and adjusts client connections.',
  arity: -2,
  acl,
  subcommands: [
    {
      name: 'ID',
      summary: 'Replies with the id of this connection.',
      arity: 2,
      flags,
      acl,
      run: ({ client, reply }) => reply.integer(client.id),
    },
    {
      name: 'SETNAME',
      summary: 'Names this connection. An empty name removes it.',
      syntax: 'name',
      arity: 3,
      flags,
      acl,
      tips: BROADCAST_TIPS,
      run({ args, client, reply }) {
        client.name = parseLabel(args, 2);
        reply.ok();
      },
    },
    {
      name: 'GETNAME',
      summary: 'Replies with the name of this connection.',
      arity: 2,
      flags,
      acl,
      run: ({ client, reply }) => (client.name === '' ? reply.null() : reply.bulkText(client.name)),
    },
    {
      name: 'SETINFO',
      summary: 'Records which client library this connection uses.',
      syntax: 'LIB-NAME name | LIB-VER version',
      arity: 4,
      flags,
      acl,
      tips: BROADCAST_TIPS,
      run({ args, client, reply }) {
        if (args.is(2, 'LIB-NAME')) client.libraryName = parseLabel(args, 3, args.getExcerpt(2));
        else if (args.is(2, 'LIB-VER')) client.libraryVersion = parseLabel(args, 3, args.getExcerpt(2));
        else throw new ReplyError(`ERR Unrecognized option '${args.getExcerpt(2)}'`);
        reply.ok();
      },
    },
    {
      name: 'CAPA',
      summary: 'Declares what this client can handle. Unknown capabilities are ignored.',
      syntax: 'capability [capability ...]',
      arity: -3,
      flags,
      acl,
      run({ args, client, reply }) {
        for (let i = 2; i < args.count; i++) if (args.is(i, 'REDIRECT')) client.supportsRedirect = true;
        reply.ok();
      },
    },
    {
      name: 'REPLY',
      summary: 'Turns replies on or off, or skips the next one.',
      syntax: 'ON | OFF | SKIP',
      arity: 3,
      flags: [...flags, 'no_multi'],
      acl,
      run({ args, client, reply }) {
        if (args.is(2, 'ON')) client.skippedReplyCount = 0;
        else if (args.is(2, 'OFF')) client.skippedReplyCount = Number.POSITIVE_INFINITY;
        else if (args.is(2, 'SKIP')) client.skippedReplyCount = Math.max(client.skippedReplyCount, 2);
        else throw SYNTAX_ERROR;
        reply.ok();
      },
    },
    {
      name: 'NO-TOUCH',
      summary: 'Sets whether the commands of this connection leave the LRU and LFU data of keys unchanged.',
      syntax: 'ON | OFF',
      arity: 3,
      flags,
      acl,
      run({ args, client, reply }) {
        if (!args.is(2, 'ON') && !args.is(2, 'OFF')) throw SYNTAX_ERROR;
        client.touchesKeys = args.is(2, 'OFF');
        reply.ok();
      },
    },
  ],
};
