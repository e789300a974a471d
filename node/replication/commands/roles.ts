/** REPLICAOF, ROLE and FAILOVER: the commands that report or change the node's replication role. */

import { type Command, defineCommand } from '../../execution/command.ts';
import { CLUSTER_ENABLED } from '../../execution/shared-settings.ts';
import { MAX_PORT } from '../../protocol/addresses.ts';
import type { Args } from '../../protocol/args.ts';
import { ReplyError, SYNTAX_ERROR } from '../../protocol/errors.ts';
import type { PrimaryAddress } from '../control.ts';
import type { Replication } from '../replication.ts';
import { replyRole } from '../report.ts';
import type { FailoverRequest, StandaloneFailover } from '../standalone-failover.ts';

const BAD_PORT = new ReplyError('ERR Invalid master port');
const BAD_HOST = new ReplyError('ERR Invalid master host');

function parseTarget(args: Args, index: number): PrimaryAddress {
  const port = args.getIntInRange(index + 1, 0, MAX_PORT, BAD_PORT);
  if (!/^[!-~]{1,255}$/.test(args.getText(index))) throw BAD_HOST;
  return { host: args.getText(index), port };
}

function parseFailoverRequest(args: Args): FailoverRequest {
  let target: PrimaryAddress | undefined;
  let timeoutMs = 0;
  let isForced = false;
  for (let index = 1; index < args.count; index++) {
    if (args.is(index, 'TIMEOUT') && index + 1 < args.count && timeoutMs === 0) {
      timeoutMs = args.getInt(++index);
      if (timeoutMs <= 0) throw new ReplyError('ERR FAILOVER timeout must be greater than 0');
    } else if (args.is(index, 'TO') && index + 2 < args.count && target === undefined) {
      target = parseTarget(args, index + 1);
      index += 2;
    } else if (args.is(index, 'FORCE') && !isForced) isForced = true;
    else throw SYNTAX_ERROR;
  }
  return { target, timeoutMs, isForced };
}

export function createRoleCommands(replication: Replication, failover: StandaloneFailover): Command[] {
  const rejectInCluster = (name: string): void => {
    if (replication.context.config.get(CLUSTER_ENABLED).value)
      throw new ReplyError(`ERR ${name} not allowed in cluster mode.`);
  };
  const defineReplicaOfCommand = (name: string, summary: string) =>
    defineCommand({
      name,
      summary,
      syntax: 'host port | NO ONE',
      arity: 3,
      flags: ['admin', 'noscript', 'stale', 'no_async_loading'],
      run({ args, keyspace, canSuspend, reply }) {
        rejectInCluster('REPLICAOF');
        if (failover.state !== 'no-failover') throw new ReplyError('ERR REPLICAOF not allowed while failing over.');
        if (args.is(1, 'NO') && args.is(2, 'ONE')) {
          replication.promote();
          return reply.ok();
        }
        const target = parseTarget(args, 1);
        // Deferred, because the writes of the enclosing transaction belong to the current replication id.
        if (!canSuspend) keyspace.unit.defer(() => replication.setPrimary(target));
        else if (!replication.setPrimary(target)) return reply.status('OK Already connected to specified master');
        reply.ok();
      },
    });
  return [
    defineReplicaOfCommand(
      'REPLICAOF',
      'Makes this node a replica of another, whose data replaces its own; or a primary again.',
    ),
    defineReplicaOfCommand('SLAVEOF', 'The old name of REPLICAOF.'),
    defineCommand({
      name: 'ROLE',
      summary: 'Replies with the role of this node, and the state and offset of its replication links.',
      arity: 1,
      flags: ['noscript', 'loading', 'stale', 'fast'],
      acl: ['admin', 'dangerous'],
      run: ({ reply }) => replyRole(replication, reply),
    }),
    defineCommand({
      name: 'FAILOVER',
      summary: 'Pauses writes until a replica has caught up, and then swaps roles with it.',
      syntax: '[TO host port [FORCE]] [ABORT] [TIMEOUT milliseconds]',
      arity: -1,
      flags: ['admin', 'noscript', 'stale'],
      run({ args, reply }) {
        rejectInCluster('FAILOVER');
        if (args.count === 2 && args.is(1, 'ABORT')) failover.abort();
        else failover.start(parseFailoverRequest(args));
        reply.ok();
      },
    }),
  ];
}
