/** The commands of the connection handshake: HELLO and AUTH. */

import type { AccessControl } from '../../acl/access-control.ts';
import { DEFAULT_USER } from '../../acl/user.ts';
import { AVAILABILITY_ZONE } from '../../cluster/settings.ts';
import type { Client } from '../../execution/client.ts';
import { type Command, type CommandFlag, defineCommand } from '../../execution/command.ts';
import type { FeatureContext } from '../../execution/feature-context.ts';
import { getServerMode, REDIS_VERSION, SERVER_NAME } from '../../execution/identity.ts';
import { parseLabel } from '../../protocol/client-labels.ts';
import { ReplyError, SYNTAX_ERROR } from '../../protocol/errors.ts';
import { writeTree } from '../../protocol/reply-tree.ts';
import { ROUTING_OPTION } from '../../protocol/routing-mode.ts';

/** The flags of a command that a connection may send in any state. */
export const ALWAYS_ALLOWED: readonly CommandFlag[] = ['noscript', 'loading', 'stale', 'fast', 'no_auth', 'allow_busy'];

const INVALID_VERSION = new ReplyError('ERR Protocol version is not an integer or out of range');
const HELLO_UNAUTHENTICATED = new ReplyError(
  'NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and select the RESP protocol version at the same time',
);

function leaveRoutingMode(client: Client): void {
  client.isRouting = false;
}

export const createAuthCommand = (access: AccessControl): Command =>
  defineCommand({
    name: 'AUTH',
    summary: 'Authenticates the connection.',
    syntax: '[username] password',
    arity: -2,
    flags: ALWAYS_ALLOWED,
    acl: ['connection'],
    run(call) {
      const { args, reply } = call;
      if (args.count > 3) throw SYNTAX_ERROR;
      if (args.count === 2 && access.defaultUser.isPasswordless) {
        throw new ReplyError(
          'ERR AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?',
        );
      }
      access.authenticate(call, args.count === 2 ? DEFAULT_USER : args.getText(1), args.getText(args.count - 1));
      reply.ok();
    },
  });

export function createHelloCommand({ config, info }: FeatureContext, access: AccessControl): Command {
  return defineCommand({
    name: 'HELLO',
    summary: 'Chooses the protocol version and describes the server.',
    syntax: '[protover [AUTH username password] [SETNAME name]]',
    arity: -1,
    flags: ALWAYS_ALLOWED,
    acl: ['connection'],
    run(call) {
      const { args, client, reply } = call;
      const version = args.count > 1 ? args.getInt(1, INVALID_VERSION) : reply.resp3 ? 3 : 2;
      if (version !== 2 && version !== 3) throw new ReplyError('NOPROTO unsupported protocol version');
      let { name } = client;
      let userIndex = 0;
      const isRouting = args.count === 3 && args.is(2, ROUTING_OPTION);
      for (let i = 2; i < args.count && !isRouting; i += 2) {
        if (args.is(i, 'AUTH') && i + 2 < args.count) userIndex = ++i;
        else if (args.is(i, 'SETNAME') && i + 1 < args.count) name = parseLabel(args, i + 1);
        else throw new ReplyError(`ERR Syntax error in HELLO option '${args.getExcerpt(i)}'`);
      }
      if (userIndex > 0) access.authenticate(call, args.getText(userIndex), args.getText(userIndex + 1));
      if (client.user === undefined) throw HELLO_UNAUTHENTICATED;
      client.name = name;
      client.isRouting ||= isRouting;
      if (isRouting) client.onReset(leaveRoutingMode);
      reply.resp3 = version === 3;

      writeTree(reply, {
        server: SERVER_NAME,
        version: REDIS_VERSION,
        proto: version,
        id: client.id,
        mode: client.reportedMode ?? getServerMode(config),
        role: info.getFields('replication').role === 'master' ? 'master' : 'replica',
        modules: [],
        availability_zone: config.get(AVAILABILITY_ZONE).value || undefined,
      });
    },
  });
}
