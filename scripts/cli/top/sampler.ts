/** Samples every node's counters, and tracks the cluster's membership. It sends only PING, INFO and CLUSTER NODES. */
import { ReplyError } from '../../../node/protocol/errors.ts';
import { parseInfo } from '../../../node/protocol/info-text.ts';
import type { Connection } from '../../../router/core/index.ts';
import type { ClusterAccess } from '../../admin/access.ts';
import { ClusterSnapshot, type SnapshotNode } from '../../admin/cluster-snapshot.ts';
import { ConnectionPool } from '../../admin/connection-pool.ts';
import { type NodeLine, readClusterNodes } from '../../admin/node-info.ts';

const TIMEOUT_MS = 1000;

/** A node with `info` also has both times. */
export interface SampledNode extends SnapshotNode {
  sampledAtMs?: number;
  pingMs?: number;
}

export type Sample = ClusterSnapshot<SampledNode>;

/** Stands in for the CLUSTER NODES line of a seed that is not yet identified, or of a standalone node. */
export function createSeedLine(address: string): NodeLine {
  return { id: address, address, busPort: 0, flags: [], primaryId: undefined, slots: [] };
}

async function readCounters(connection: Connection): Promise<Partial<SampledNode>> {
  const sentAtMs = performance.now();
  // A loading node rejects PING, and the error reply measures the round trip equally well.
  await connection.call('PING').catch((error) => error instanceof ReplyError || Promise.reject(error));
  const sampledAtMs = performance.now();
  const info = parseInfo(String(await connection.call('INFO', 'default', 'commandstats')));
  return { info, sampledAtMs, pingMs: sampledAtMs - sentAtMs };
}

export class Sampler {
  private members: NodeLine[];
  private readonly pool: ConnectionPool;

  constructor({ seeds, authOptions }: ClusterAccess) {
    this.members = seeds.map(createSeedLine);
    this.pool = new ConnectionPool(authOptions);
  }

  /** Samples the members known from the previous call. An unresponsive node delays the result by TIMEOUT_MS at most. */
  async takeSample(): Promise<Sample> {
    const nodes = await Promise.all(this.members.map((line) => this.sampleNode(line)));
    const clusterNode = nodes.find(({ info }) => info?.cluster_enabled === '1');
    if (clusterNode !== undefined) await this.updateMembers(clusterNode.address);
    return new ClusterSnapshot(nodes);
  }

  close(): void {
    this.pool.close();
  }

  private async sampleNode(line: NodeLine): Promise<SampledNode> {
    try {
      return { ...line, ...(await this.pool.use(line.address, TIMEOUT_MS, readCounters)) };
    } catch (error) {
      return { ...line, error: (error as Error).message };
    }
  }

  /** Keeps the current members if the node at `address` fails to reply. */
  private async updateMembers(address: string): Promise<void> {
    const query = (...args: string[]) => this.pool.use(address, TIMEOUT_MS, (connection) => connection.call(...args));
    const previous = this.members;
    this.members = await readClusterNodes(query, address).catch(() => previous);
    const addresses = new Set(this.members.map((line) => line.address));
    for (const line of previous) if (!addresses.has(line.address)) this.pool.drop(line.address);
  }
}
