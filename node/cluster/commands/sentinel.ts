/** The SENTINEL subcommands by which clients find the primary and its replicas. */

import type { Call } from '../../execution/call.ts';
import { ReplyError } from '../../protocol/errors.ts';
import { writeTree } from '../../protocol/reply-tree.ts';
import type { ClusterNode } from '../cluster-node.ts';
import { type ClusterCommandSpec, NONDETERMINISTIC_OUTPUT } from '../command-spec.ts';
import { getClientPort } from '../endpoints.ts';
import type { NodeRecord, ShardRecord } from '../protocol/topology/records.ts';
import {
  findService,
  getServiceHost,
  isOutOfService,
  isUsableReplica,
  markSentinelClient,
  type Service,
} from '../sentinel.ts';

const NO_SUCH_SERVICE = new ReplyError('ERR No such master with that name');
const QUERY = { arity: 2, flags: ['stale'], acl: ['connection'], tips: NONDETERMINISTIC_OUTPUT } as const;
const SERVICE_QUERY = { ...QUERY, syntax: 'name', arity: 3 } as const;

function parseServiceArg({ args }: Call, cluster: ClusterNode): Service {
  const service = findService(cluster, args.getText(2));
  if (!service) throw NO_SUCH_SERVICE;
  return service;
}

function getServiceAddress({ client }: Call, cluster: ClusterNode, { address }: NodeRecord) {
  // A node that binds a wildcard and has met no peer knows only the local address of this client's connection.
  const localHost = client.connection?.localAddress.replace(/^\[|\]?:\d+$/g, '') ?? '';
  return { ip: getServiceHost(cluster, address) || localHost, port: String(getClientPort(address, client)) };
}

function describeNode(call: Call, cluster: ClusterNode, node: NodeRecord, name: string, flags: string) {
  const { ip, port } = getServiceAddress(call, cluster, node);
  const timeoutMs = String(cluster.settings.nodeTimeoutMs);
  return { name: name || `${ip}:${port}`, ip, port, runid: node.id, flags, 'down-after-milliseconds': timeoutMs };
}

function listOtherNodes({ view }: ClusterNode): NodeRecord[] {
  return [...view.nodes.values()].filter(({ id }) => id !== view.myId);
}

function getQuorumSize({ voters }: ShardRecord): number {
  return Math.floor(voters.length / 2) + 1;
}

function describePrimary(call: Call, cluster: ClusterNode, { shard, primary, replicas }: Service) {
  const downFlags = isOutOfService(cluster, primary) ? `s_down,${primary.failed ? 'o_down,' : ''}` : '';
  return {
    ...describeNode(call, cluster, primary, cluster.settings.serviceName, `${downFlags}master`),
    'role-reported': 'master',
    'config-epoch': String(shard.epoch),
    'num-slaves': String(replicas.length),
    'num-other-sentinels': String(listOtherNodes(cluster).length),
    quorum: String(getQuorumSize(shard)),
  };
}

/** A replica that is not in sync may have no data yet, so it is flagged as down and clients do not read from it. */
function describeReplica(call: Call, cluster: ClusterNode, { shard, primary }: Service, node: NodeRecord) {
  const { stateMachine, view } = cluster;
  const isUsable = isUsableReplica(cluster, shard, node);
  const { ip, port } = getServiceAddress(call, cluster, primary);
  const offset = node.id === view.myId ? cluster.options.data.offset : stateMachine.getPeerStatus(node.id)?.offset;
  return {
    ...describeNode(call, cluster, node, '', isUsable ? 'slave' : 's_down,slave,disconnected'),
    'role-reported': 'slave',
    'master-link-status': isUsable ? 'ok' : 'err',
    'master-host': ip,
    'master-port': port,
    'slave-repl-offset': String(offset ?? 0),
  };
}

function defineWithAlias(alias: string, spec: ClusterCommandSpec): ClusterCommandSpec[] {
  return [spec, { ...spec, name: alias, summary: `The older name of SENTINEL ${spec.name}.` }];
}

export const sentinelCommands: ClusterCommandSpec[] = [
  ...defineWithAlias('GET-MASTER-ADDR-BY-NAME', {
    ...SERVICE_QUERY,
    name: 'GET-PRIMARY-ADDR-BY-NAME',
    summary: 'Replies with the host and port of the primary, or null if this node knows of none that serves.',
    run(call, cluster) {
      const primary = findService(cluster, call.args.getText(2))?.primary;
      if (!primary || isOutOfService(cluster, primary)) return call.reply.nullArray();
      call.reply.bulkTexts(Object.values(getServiceAddress(call, cluster, primary)));
    },
  }),
  ...defineWithAlias('MASTERS', {
    ...QUERY,
    name: 'PRIMARIES',
    summary: 'Lists the service, if there is one.',
    run(call, cluster) {
      const service = findService(cluster);
      if (service) markSentinelClient(call.client);
      writeTree(call.reply, service ? [describePrimary(call, cluster, service)] : []);
    },
  }),
  ...defineWithAlias('MASTER', {
    ...SERVICE_QUERY,
    name: 'PRIMARY',
    summary: 'Describes the primary of the service.',
    run: (call, cluster) => writeTree(call.reply, describePrimary(call, cluster, parseServiceArg(call, cluster))),
  }),
  ...defineWithAlias('SLAVES', {
    ...SERVICE_QUERY,
    name: 'REPLICAS',
    summary: 'Lists the replicas of the service.',
    run(call, cluster) {
      const service = parseServiceArg(call, cluster);
      writeTree(
        call.reply,
        service.replicas.map((node) => describeReplica(call, cluster, service, node)),
      );
    },
  }),
  {
    ...SERVICE_QUERY,
    name: 'SENTINELS',
    summary: 'Lists the other nodes, each of which acts as a sentinel.',
    run(call, cluster) {
      parseServiceArg(call, cluster);
      const getFlags = (node: NodeRecord) => (isOutOfService(cluster, node) ? 's_down,sentinel' : 'sentinel');
      writeTree(
        call.reply,
        listOtherNodes(cluster).map((node) => describeNode(call, cluster, node, node.id, getFlags(node))),
      );
    },
  },
  {
    ...SERVICE_QUERY,
    name: 'CKQUORUM',
    summary: 'Checks that enough voters are reachable for a failover.',
    run(call, cluster) {
      const { shard } = parseServiceArg(call, cluster);
      const voters = shard.voters.flatMap((id) => cluster.view.nodes.get(id) ?? []);
      const usableCount = voters.filter((node) => cluster.stateMachine.getHealth(node) === 'ok').length;
      const message = `${usableCount} usable Sentinels. A failover needs ${getQuorumSize(shard)}`;
      if (usableCount < getQuorumSize(shard)) throw new ReplyError(`NOQUORUM ${message}`);
      call.reply.status(`OK ${message}`);
    },
  },
  {
    ...QUERY,
    name: 'MYID',
    summary: 'Replies with the id of this node.',
    tips: [],
    run: ({ reply }, { view }) => reply.bulkText(view.myId),
  },
];
