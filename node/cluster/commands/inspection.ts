/** The CLUSTER subcommands that describe the cluster. */
import { ReplyError } from '../../protocol/errors.ts';
import { type ClusterCommandSpec, NONDETERMINISTIC_OUTPUT, parseNodeArg } from '../command-spec.ts';
import { rejectSentinelClient } from '../sentinel.ts';
import { writeLinks, writeShards, writeSlots } from './structured-reports.ts';
import { formatClusterInfo, formatClusterNodes, formatNodeLine } from './text-reports.ts';

const REPORT = { arity: 2, flags: ['loading', 'stale'], tips: NONDETERMINISTIC_OUTPUT } as const;
const NODE_QUERY = { syntax: 'node-id', arity: 3, flags: ['admin', 'stale'], tips: NONDETERMINISTIC_OUTPUT } as const;

const replicasCommand: ClusterCommandSpec = {
  ...NODE_QUERY,
  name: 'REPLICAS',
  summary: 'Lists the replicas of a primary, as lines of CLUSTER NODES.',
  run({ args, client, reply }, cluster) {
    const { view } = cluster;
    const primary = parseNodeArg(cluster, args, 2);
    if (view.getFollowedPrimaryId(primary)) throw new ReplyError('ERR The specified node is not a master');
    const replicaNodes = view.listMembers(primary.shardId).filter((node) => node !== primary);
    reply.bulkTexts(replicaNodes.map((node) => formatNodeLine(cluster, node, client)));
  },
};

export const inspectionCommands: ClusterCommandSpec[] = [
  {
    ...REPORT,
    name: 'INFO',
    summary: 'Reports the state of the cluster.',
    run: ({ reply }, cluster) => reply.verbatim(formatClusterInfo(cluster)),
  },
  {
    ...REPORT,
    name: 'NODES',
    summary: 'Lists the known nodes, one a line.',
    run({ client, reply }, cluster) {
      rejectSentinelClient(client);
      reply.verbatim(formatClusterNodes(cluster, client));
    },
  },
  {
    ...REPORT,
    name: 'SLOTS',
    summary: 'Lists the ranges of slots, each with the nodes that serve it.',
    run({ client, reply }, cluster) {
      rejectSentinelClient(client);
      writeSlots(cluster, reply, client);
    },
  },
  {
    ...REPORT,
    name: 'SHARDS',
    summary: 'Lists the shards, each with its slots and nodes.',
    run: ({ reply }, cluster) => writeShards(cluster, reply),
  },
  {
    ...REPORT,
    name: 'LINKS',
    summary: 'Lists the open links of the cluster bus.',
    flags: ['stale'],
    run: ({ reply }, cluster) => writeLinks(cluster, reply),
  },
  {
    ...REPORT,
    name: 'MYID',
    summary: 'Replies with the id of this node.',
    tips: [],
    run: ({ reply }, { view }) => reply.bulkText(view.myId),
  },
  {
    ...REPORT,
    name: 'MYSHARDID',
    summary: 'Replies with the id of the shard of this node.',
    run: ({ reply }, { view }) => reply.bulkText(view.myShard.id),
  },
  replicasCommand,
  { ...replicasCommand, name: 'SLAVES', summary: 'The older name of CLUSTER REPLICAS.' },
  {
    ...NODE_QUERY,
    name: 'COUNT-FAILURE-REPORTS',
    summary: 'Counts the neighbours of this node that suspect a node.',
    run: ({ args, reply }, cluster) =>
      reply.integer(cluster.stateMachine.countFailureReports(parseNodeArg(cluster, args, 2))),
  },
];
