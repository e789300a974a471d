/** The entry point of `slotkeep/testing`: temporary servers on free ports. */
/// <reference types="node" preserve="true" />
import { type ClusterOptions, TestCluster } from './cluster.ts';
import { type NodeOptions, TestNode } from './node.ts';

export type { ClusterOptions, NodeOptions, TestCluster, TestNode };

async function startOrClose<T extends TestNode | TestCluster>(servers: T): Promise<T> {
  try {
    await servers.start();
    return servers;
  } catch (error) {
    await servers.close();
    throw error;
  }
}

export function startNode(options: NodeOptions = {}): Promise<TestNode> {
  return startOrClose(new TestNode(options));
}

export async function startCluster(options: ClusterOptions = {}): Promise<TestCluster> {
  return startOrClose(new TestCluster(options, (nodeOptions) => new TestNode(nodeOptions)));
}
