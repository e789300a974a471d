/** The share of the process's file descriptors that clients may use. */

/**
 * The descriptors that clients may not use. An idle node has about 30 open. The rest are for snapshots, AOF rewrites,
 * the log, replication and the REJECTED_SOCKET_COUNT rejected connections.
 */
const BASE_RESERVE = 64;
/** Two links to each of 1000 nodes. */
const MAX_CLUSTER_RESERVE = 2000;

/** The number of connections over the client limit that may be open while their error is sent. */
export const REJECTED_SOCKET_COUNT = 8;

/** A process that connects to a cluster's nodes leaves a quarter of `descriptorLimit` for those connections. */
export function countClientDescriptors(descriptorLimit: number, connectsToCluster: boolean): number {
  const clusterReserve = connectsToCluster ? Math.min(Math.floor(descriptorLimit / 4), MAX_CLUSTER_RESERVE) : 0;
  return descriptorLimit - BASE_RESERVE - clusterReserve;
}
