/**
 * The state of a Slotkeep, Valkey or Redis cluster at one time: its topology, and what each node reports.
 * `readClusterSnapshot` reads one from known nodes, and discovery.ts from seed addresses.
 */
import { formatHostPort } from '../../node/protocol/addresses.ts';
import type { Connection } from '../../router/core/index.ts';
import { UserError } from '../terminal/user-error.ts';
import { type InfoFields, type NodeInfo, type NodeLine, readNodeInfo } from './node-info.ts';
import { parseSlotRanges } from './slot-plan.ts';

/** A node that replied has `info`, and `view` if its CLUSTER NODES was read. Any other node has `error`. */
export interface SnapshotNode extends NodeLine {
  info?: InfoFields;
  view?: NodeLine[];
  error?: string;
}

export interface Shard {
  primary: SnapshotNode;
  replicas: SnapshotNode[];
  slots: number[];
}

export interface NodeConnection {
  host: string;
  port: number;
  connection: Connection;
}

export function listShardNodes({ primary, replicas }: Shard): SnapshotNode[] {
  return [primary, ...replicas];
}

function formatRole({ id, primaryId, slots }: NodeLine): string {
  return `${id} ${primaryId} ${slots}`;
}

/** Valkey and Redis report no shard state, so for them a replica counts as ready once its link is up. */
function isServingOrInSync(info: InfoFields): boolean {
  const { cluster_state: clusterState, cluster_shard_state: shardState, master_link_status: linkStatus } = info;
  return clusterState === 'ok' && [undefined, 'serving', 'in-sync'].includes(shardState) && linkStatus !== 'down';
}

export class ClusterSnapshot<Node extends SnapshotNode = SnapshotNode> {
  /** Sorted by address. */
  readonly nodes: Node[];
  /** Sorted by first slot. Shards without slots come last. */
  readonly shards: Shard[];

  constructor(nodes: Node[]) {
    this.nodes = nodes.toSorted((a, b) => a.address.localeCompare(b.address, 'en', { numeric: true }));
    const getFirstSlot = ({ slots }: Shard) => slots[0] ?? Number.MAX_SAFE_INTEGER;
    this.shards = this.nodes
      .filter((node) => this.getPrimary(node) === undefined)
      .map((primary) => ({
        primary,
        replicas: this.nodes.filter(({ primaryId }) => primaryId === primary.id),
        slots: parseSlotRanges(primary.slots),
      }))
      .sort((a, b) => getFirstSlot(a) - getFirstSlot(b));
  }

  /** True if every reachable node lists exactly the snapshot's nodes, with the same roles and slots. */
  get isConsistent(): boolean {
    const formatTopology = (lines: NodeLine[]) => String(lines.map(formatRole).sort());
    const topology = formatTopology(this.nodes);
    return this.nodes.every(({ view }) => !view || formatTopology(view) === topology);
  }

  /** True if every node is serving or in sync, and knows the current role, slots and bus port of every other. */
  get isSettled(): boolean {
    const formatEntry = (line: NodeLine) => `${formatRole(line)} ${line.busPort}`;
    const entries = new Set(this.nodes.map(formatEntry));
    return this.nodes.every(
      ({ info, view }) => info && isServingOrInSync(info) && entries.isSubsetOf(new Set(view?.map(formatEntry))),
    );
  }

  getNode(id: string): Node | undefined {
    return this.nodes.find((node) => node.id === id);
  }

  /** Returns undefined for a primary, and for a replica whose primary is not in the snapshot. */
  getPrimary({ primaryId }: NodeLine): Node | undefined {
    return primaryId === undefined ? undefined : this.getNode(primaryId);
  }

  getShard({ id }: Pick<NodeLine, 'id'>): Shard {
    const shard = this.shards.find((candidate) => listShardNodes(candidate).some((node) => node.id === id));
    if (!shard) throw new UserError(`Node ${id} has left the cluster during the operation. See slotkeep status.`);
    return shard;
  }
}

/** Reads each node's report, in the order of `members`. Of INFO it reads only the replication section. */
export function readMembers(members: NodeConnection[]): Promise<NodeInfo[]> {
  return Promise.all(
    members.map(({ host, port, connection }) =>
      readNodeInfo((...args) => connection.call(...args), formatHostPort(host, port), 'replication'),
    ),
  );
}

/** Returns a snapshot in which each of `members` has the role that it reports for itself. Rejects if one fails. */
export async function readClusterSnapshot(members: NodeConnection[]): Promise<ClusterSnapshot<NodeInfo>> {
  return new ClusterSnapshot(await readMembers(members));
}
