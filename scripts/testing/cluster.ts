/** A real cluster for a test, formed the way `slotkeep up` forms one. */
import { Connection } from '../../router/core/index.ts';
import type { NodeConnection } from '../admin/cluster-snapshot.ts';
import { formCluster, waitUntilSettled } from '../admin/form-cluster.ts';
import { countNodes } from '../launcher/plan.ts';
import type { NodeOptions, TestNode } from './node.ts';

export interface ClusterOptions extends Omit<NodeOptions, 'dir'> {
  /** The default is 3. */
  shards?: number;
  /** Replicas per shard. The default is 0. */
  replicas?: number;
}

/**
 * `primaries` and `replicas` are the initial roles. The primaries own equal, ascending slot ranges, and replica i
 * replicates primary i % shards.
 */
export class TestCluster<Node extends TestNode = TestNode> {
  readonly nodes: Node[];
  readonly primaries: Node[];
  readonly replicas: Node[];

  constructor(
    { shards = 3, replicas = 0, args = [], conf }: ClusterOptions,
    createNode: (options: NodeOptions) => Node,
  ) {
    if (!Number.isInteger(shards) || !Number.isInteger(replicas) || shards < 1 || replicas < 0) {
      throw new RangeError(
        `shards must be an integer of at least 1 and replicas an integer of at least 0; got ${shards} and ${replicas}.`,
      );
    }
    this.nodes = Array.from({ length: countNodes({ shards, replicas }) }, () =>
      createNode({ conf, args: ['--cluster-enabled', 'yes', ...args] }),
    );
    this.primaries = this.nodes.slice(0, shards);
    this.replicas = this.nodes.slice(shards);
  }

  /** The URL of the first node. */
  get url(): string {
    return this.nodes[0].url;
  }

  get urls(): string[] {
    return this.nodes.map(({ url }) => url);
  }

  /** Resolves once every slot is served and every replica is in sync. */
  async start(): Promise<this> {
    // Wait for every start to finish, so that close() after a failure cannot race with a node that is still starting.
    const starts = this.nodes.map((node) => node.start());
    await Promise.allSettled(starts);
    await Promise.all(starts);
    const members: NodeConnection[] = [];
    try {
      for (const { host, port } of this.nodes)
        members.push({ host, port, connection: await Connection.open({ host, port }) });
      await formCluster(members, this.primaries.length);
      await waitUntilSettled(members);
    } finally {
      for (const { connection } of members) connection.close();
    }
    return this;
  }

  /** Kills the nodes and removes their data. */
  async close(): Promise<void> {
    await Promise.all(this.nodes.map((node) => node.close()));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
