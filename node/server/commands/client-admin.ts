/** The subcommands of CLIENT that list, close or unblock connections. */

import type { AccessControl } from '../../acl/access-control.ts';
import type { Call } from '../../execution/call.ts';
import type { CommandFlag } from '../../execution/command.ts';
import type { FeatureContext } from '../../execution/feature-context.ts';
import { type ClientFilter, FILTER_SYNTAX, parseFilters } from '../../protocol/client-filters.ts';
import { ReplyError } from '../../protocol/errors.ts';
import type { Replication } from '../../replication/replication.ts';
import type { Connection } from '../net/connection.ts';
import type { Connections } from '../net/connections.ts';
import { buildClientReport, type ClientStateSources, describeConnection } from './client-report.ts';

const flags: CommandFlag[] = ['admin', 'noscript', 'loading', 'stale'];
const acl = ['connection'] as const;
const tips = ['nondeterministic_output'];
const UNBLOCKED = new ReplyError('UNBLOCKED client unblocked via CLIENT UNBLOCK');

interface ClientAdminDependencies extends ClientStateSources {
  readonly access: AccessControl;
  readonly connections: Connections;
  readonly replication: Replication;
}

export function registerClientAdmin(
  { blocking, commands }: FeatureContext,
  dependencies: ClientAdminDependencies,
): void {
  const { access, connections, replication } = dependencies;
  const selectConnections = (filter: ClientFilter) =>
    [...connections.all.values()].filter((connection) => filter(buildClientReport(dependencies, connection)));
  const describeConnections = (selectedConnections: Connection[]) =>
    selectedConnections.map((connection) => describeConnection(dependencies, connection)).join('');
  const parseCallFilters = ({ args, client, keyspace }: Call, skipsCaller: boolean) => {
    const hasUser = (name: string) => access.users.has(name);
    return parseFilters(args, { callerId: client.id, databaseCount: keyspace.databases.length, hasUser }, skipsCaller);
  };
  commands.addSubcommands('CLIENT', [
    {
      name: 'INFO',
      summary: 'Describes this connection.',
      arity: 2,
      flags: ['noscript', 'loading', 'stale'],
      acl,
      tips,
      run({ client, reply }) {
        reply.verbatim(describeConnection(dependencies, connections.all.get(client.id)));
      },
    },
    {
      name: 'LIST',
      summary: 'Describes the connections that pass all filters. NOT- before a filter from ID to CAPA inverts it.',
      syntax: FILTER_SYNTAX,
      arity: -2,
      flags,
      acl,
      tips,
      run: (call) => call.reply.verbatim(describeConnections(selectConnections(parseCallFilters(call, false)))),
    },
    {
      name: 'KILL',
      summary: 'Closes the connection from an address, or all others that pass the filters of CLIENT LIST.',
      syntax: 'ip:port | filter value [filter value ...]',
      arity: -3,
      flags,
      acl,
      run(call) {
        const { args, client, reply } = call;
        const isByAddress = args.count === 3;
        const targets = selectConnections(
          isByAddress ? ({ addr }) => addr === args.getExcerpt(2) : parseCallFilters(call, true),
        );
        if (isByAddress && targets.length === 0) throw new ReplyError('ERR No such client');
        for (const target of targets) {
          if (target.client === client) target.end();
          else target.destroy();
        }
        if (isByAddress) reply.ok();
        else reply.integer(targets.length);
      },
    },
    {
      name: 'UNBLOCK',
      summary: 'Ends the blocking command of a client, as its timeout would or with an error.',
      syntax: 'id [TIMEOUT | ERROR]',
      arity: -3,
      flags,
      acl,
      run({ args, reply }) {
        const endsWithError = args.count === 4 && args.is(3, 'ERROR');
        if (args.count === 4 && !endsWithError && !args.is(3, 'TIMEOUT')) {
          throw new ReplyError('ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR');
        }
        const client = connections.all.get(args.getInt(2))?.client;
        const error = endsWithError ? UNBLOCKED : undefined;
        reply.integer(
          client && (blocking.unblock(client, error) || replication.ackWaits.unblock(client, error)) ? 1 : 0,
        );
      },
    },
  ]);
}
