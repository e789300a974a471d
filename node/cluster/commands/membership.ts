/** The CLUSTER subcommands that add nodes to a cluster and assign them to shards. */
import { isIP } from 'node:net';
import { BUS_PORT_OFFSET, isLoopback, MAX_PORT } from '../../protocol/addresses.ts';
import type { Args } from '../../protocol/args.ts';
import { ReplyError } from '../../protocol/errors.ts';
import {
  ADMIN_FLAGS,
  type ClusterCommandSpec,
  createArgumentCountError,
  parseNodeArg,
  replyAfter,
} from '../command-spec.ts';
import { meetNode } from '../meet.ts';
import { leaveShard, runWhenShardIsEmpty } from '../operations.ts';
import { holdsData } from '../protocol/topology/records.ts';

/** The last label must start with a letter, which distinguishes a name from a mistyped IPv4 address. */
const DNS_NAME = /^(?=.{1,253}$)([\w-]+\.)*[a-z][\w-]*\.?$/i;
/** Tools may send MEET before the other node listens, so the reply waits only this long for an error. */
const MEET_REPLY_TIMEOUT_MS = 500;
const NOT_EMPTY = new ReplyError('ERR To set a master the node must be empty and without assigned slots.');

function parseMeetAddress(args: Args): { host: string; port: number; busPort: number } {
  const parsePort = (index: number, kind: string) =>
    args.getInt(index, new ReplyError(`ERR Invalid ${kind} port specified: ${args.getExcerpt(index)}`));
  const port = parsePort(3, 'base');
  if (port <= 0 || port > MAX_PORT) throw new ReplyError('ERR Port number is out of range');
  const busPort = args.count === 5 ? parsePort(4, 'bus') : port + BUS_PORT_OFFSET;
  if (busPort <= 0 || busPort > MAX_PORT) throw new ReplyError('ERR Cluster bus port number is out of range');
  const host = args.getText(2);
  if (isIP(host) !== 0 || DNS_NAME.test(host)) return { host, port, busPort };
  throw new ReplyError(`ERR Invalid node address specified: ${args.getExcerpt(2)}:${port}`);
}

export const membershipCommands: ClusterCommandSpec[] = [
  {
    name: 'MEET',
    summary: 'Joins the cluster of this node with that of another.',
    syntax: 'host port [bus-port]',
    arity: -4,
    flags: ADMIN_FLAGS,
    run(call, cluster) {
      const { args, reply } = call;
      if (args.count > 5) throw createArgumentCountError(args);
      const address = parseMeetAddress(args);
      if (!cluster.hasSecret && isIP(address.host) !== 0 && !isLoopback(address.host)) {
        throw new ReplyError(
          'ERR Nodes meet beyond loopback only with a secret. Give every node the same cluster-secret.',
        );
      }
      if (cluster.view.myself.standing === 'forgotten') {
        throw new ReplyError('ERR This node was removed from its cluster. CLUSTER RESET lets it join one again.');
      }
      const handshake = meetNode(cluster, address);
      // `meetNode` logs the error, which may occur after the reply.
      handshake.catch(() => {});
      if (call.canSuspend)
        replyAfter(call, () => Promise.race([handshake, cluster.platform.timers.sleep(MEET_REPLY_TIMEOUT_MS)]));
      else reply.ok();
    },
  },
  {
    name: 'REPLICATE',
    summary: 'Makes this node a replica of a primary, or with NO ONE a primary without slots.',
    syntax: 'node-id | NO ONE',
    arity: -3,
    flags: ADMIN_FLAGS,
    run(call, cluster) {
      const { args, keyspace } = call;
      const { view } = cluster;
      if (args.count === 4 && args.is(2, 'NO') && args.is(3, 'ONE')) {
        return replyAfter(call, () => (view.isPrimary ? cluster.saveState() : leaveShard(cluster)));
      }
      if (args.count > 3) throw createArgumentCountError(args);
      const primary = parseNodeArg(cluster, args, 2);
      if (primary.id === view.myId) throw new ReplyError("ERR Can't replicate myself");
      if (view.getFollowedPrimaryId(primary)) throw new ReplyError('ERR I can only replicate a master, not a replica.');
      // The keys of a replica that has just left belong to its former shard, which may have no other intact copy.
      const isRejoining = () => cluster.stateMachine.getStatus().formerShard?.id === primary.shardId;
      const isOccupied = () => view.isPrimary && (holdsData(view.myShard) || (keyspace.keyCount > 0 && !isRejoining()));
      const join = () => cluster.applyInput((stateMachine) => stateMachine.joinShard(primary.shardId));
      replyAfter(call, () => runWhenShardIsEmpty(cluster, view.myShard.id, isOccupied, NOT_EMPTY, join));
    },
  },
  {
    name: 'SAVECONFIG',
    summary: 'Writes what this node knows of the cluster to its cluster-config-file.',
    arity: 2,
    flags: ADMIN_FLAGS,
    run: (call, cluster) => replyAfter(call, () => cluster.saveState()),
  },
];
