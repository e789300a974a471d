/** The CLUSTER subcommands that replace a primary or remove a node. */
import { ReplyError, SYNTAX_ERROR } from '../../protocol/errors.ts';
import {
  ADMIN_FLAGS,
  applyInputAndReply,
  type ClusterCommandSpec,
  createArgumentCountError,
  parseNodeArg,
  replyAfter,
} from '../command-spec.ts';
import { forgetNode, RESET_WITH_KEYS, resetNode, runWhenShardIsEmpty } from '../operations.ts';
import { holdsData, isPromotable } from '../protocol/topology/records.ts';

const PRIMARY_HAS_SLOTS = new ReplyError(
  'ERR That node is the primary of slots. Migrate them, or promote one of its replicas, first.',
);

export const failoverCommands: ClusterCommandSpec[] = [
  {
    name: 'FAILOVER',
    summary:
      'Makes this replica the primary. FORCE bypasses the primary; TAKEOVER bypasses the voters too, and can lose writes.',
    syntax: '[FORCE | TAKEOVER]',
    arity: -2,
    flags: ADMIN_FLAGS,
    run(call, cluster) {
      const { args, reply } = call;
      const { view, stateMachine } = cluster;
      if (args.count > 3) throw createArgumentCountError(args);
      const mode = args.count === 3 ? args.getKeyword(2) : undefined;
      if (mode !== undefined && mode !== 'FORCE' && mode !== 'TAKEOVER') throw SYNTAX_ERROR;

      const { state, problem, formerShard } = stateMachine.getStatus();
      if (state === 'removed' || formerShard) throw new ReplyError(`ERR ${cluster.describeProblem()}`);
      // A primary accepts TAKEOVER only if it has lost its data or its quorum of voters.
      if (view.isPrimary && (mode !== 'TAKEOVER' || (state === 'serving' && problem?.code !== 'no-voter-quorum'))) {
        throw new ReplyError('ERR You should send CLUSTER FAILOVER to a replica');
      }
      if (mode === 'TAKEOVER') return applyInputAndReply(call, cluster, () => stateMachine.takeOver());

      const primary = view.getPrimary(view.myShard.id);
      if (mode === undefined && (!primary || stateMachine.getHealth(primary) !== 'ok')) {
        throw new ReplyError('ERR Master is down or failed, please use CLUSTER FAILOVER FORCE');
      }
      if (mode === 'FORCE' && !isPromotable(view.myShard, stateMachine.myReplicaId)) {
        throw new ReplyError(
          'ERR This replica may lack acknowledged writes. CLUSTER FAILOVER TAKEOVER accepts their loss.',
        );
      }
      stateMachine.requestFailover(mode === 'FORCE', cluster.readNowMs());
      cluster.queueStep();
      reply.ok();
    },
  },
  {
    name: 'FORGET',
    summary: 'Permanently removes a node from the whole cluster.',
    syntax: 'node-id',
    arity: 3,
    flags: ADMIN_FLAGS,
    run(call, cluster) {
      const { view } = cluster;
      // Tools send FORGET to every node, and all but the first have already learned it by gossip.
      if (view.forgotten.has(call.args.getExcerpt(2))) return call.reply.ok();
      const node = parseNodeArg(cluster, call.args, 2);
      if (node.id === view.myId) throw new ReplyError("ERR I tried hard but I can't forget myself...");
      if (node.id === view.myShard.primary) throw new ReplyError("ERR Can't forget my master!");
      const isPrimaryWithData = () => {
        const shard = view.shards.get(node.shardId);
        return (
          shard?.primary === node.id && holdsData(shard) && view.listMembers(shard.id).some(({ failed }) => !failed)
        );
      };
      replyAfter(call, () =>
        runWhenShardIsEmpty(cluster, node.shardId, isPrimaryWithData, PRIMARY_HAS_SLOTS, () =>
          forgetNode(cluster, node.id),
        ),
      );
    },
  },
  {
    name: 'RESET',
    summary: 'Leaves the cluster, and starts again as an empty node with a new id.',
    syntax: '[HARD | SOFT]',
    arity: -2,
    flags: ['admin', 'stale', 'noscript'],
    run(call, cluster) {
      const { args, keyspace } = call;
      if (args.count > 3) throw createArgumentCountError(args);
      if (args.count === 3 && !args.is(2, 'HARD') && !args.is(2, 'SOFT')) throw SYNTAX_ERROR;
      const { view } = cluster;
      const hasOwnKeys = () => view.isPrimary && keyspace.keyCount > 0;
      replyAfter(call, () =>
        runWhenShardIsEmpty(cluster, view.myShard.id, hasOwnKeys, RESET_WITH_KEYS, () => resetNode(cluster)),
      );
    },
  },
];
