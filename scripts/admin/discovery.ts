/** Builds a ClusterSnapshot of a Slotkeep cluster from seed addresses. Unreachable nodes are part of the result. */
import { waitUntil } from '../system/wait-until.ts';
import { UserError } from '../terminal/user-error.ts';
import { parseAddress } from './access.ts';
import type { Admin } from './admin.ts';
import { ClusterSnapshot, type SnapshotNode } from './cluster-snapshot.ts';
import { type NodeInfo, readNodeInfo } from './node-info.ts';

const POLL_MS = 50;

type ReadResult = NodeInfo | UserError;

export async function readSlotkeepNode(admin: Admin, address: string): Promise<NodeInfo> {
  const node = await readNodeInfo((...args) => admin.query(address, args), address);
  if (node.info.cluster_shard_state) return node;
  throw new UserError(`${address} is not a Slotkeep node. For Redis or Valkey, use redis-cli --cluster.`);
}

/** Returns the node with the most reliable view. A partitioned or removed node has a stale one. */
function findMostCurrentNode(nodes: NodeInfo[]): NodeInfo | undefined {
  const getRank = ({ info, view }: NodeInfo) => [
    Number(info.cluster_shard_state !== 'removed'),
    Number(view.length > 1),
    Number(info.cluster_current_epoch),
    -Number(info.cluster_nodes_fail) - Number(info.cluster_nodes_pfail),
  ];
  const compareRanks = (a: number[], b: number[]) =>
    a.map((value, index) => b[index] - value).find((difference) => difference !== 0) ?? 0;
  return nodes.toSorted((a, b) => compareRanks(getRank(a), getRank(b)))[0];
}

function filterReachable(results: ReadResult[]): NodeInfo[] {
  return results.flatMap((result) => (result instanceof UserError ? [] : result));
}

/** Reads the cluster through `admin.seeds`, and replaces those with the addresses of the reachable nodes. */
export async function discoverCluster(admin: Admin): Promise<ClusterSnapshot> {
  const reads = new Map<string, Promise<ReadResult>>();
  const readOnce = (address: string) =>
    reads.getOrInsertComputed(address, () =>
      readSlotkeepNode(admin, address).catch((error) => (error instanceof UserError ? error : Promise.reject(error))),
    );

  const seeds = [...admin.seeds];
  const seedResults = await Promise.all(seeds.map(readOnce));
  const bestSeed = findMostCurrentNode(filterReachable(seedResults));
  if (!bestSeed) {
    const { message } = seedResults[0] as UserError;
    const hint = message.includes('ECONNREFUSED')
      ? ' Start the cluster with slotkeep up, or name a node with --seed.'
      : '';
    throw new UserError(`${message}${hint}`);
  }
  const reachableNodes = filterReachable(await Promise.all(bestSeed.view.map(({ address }) => readOnce(address))));
  const members = reachableNodes.filter(({ id }) => bestSeed.view.some((line) => line.id === id));
  const { view } = findMostCurrentNode([bestSeed, ...members]) ?? bestSeed;

  const nodes = view.map(async (line): Promise<SnapshotNode> => {
    // A node's announced address may be unreachable from this machine while its seed address works.
    const seed = seeds.find((_, index) => (seedResults[index] as Partial<NodeInfo>).id === line.id);
    let { address } = line;
    let result = await readOnce(address);
    if (result instanceof UserError && seed) [address, result] = [seed, await readOnce(seed)];
    if (result instanceof UserError) return { ...line, error: result.message };
    if (result.id !== line.id) return { ...line, error: `A node with a different id listens at ${address}.` };
    return { ...line, address, info: result.info, view: result.view };
  });
  const cluster = new ClusterSnapshot(await Promise.all(nodes));
  admin.seeds.clear();
  for (const { address, info } of cluster.nodes) if (info) admin.seeds.add(address);
  return cluster;
}

/** Resolves to the first snapshot that satisfies `condition`. */
export function waitForCluster(
  admin: Admin,
  description: string,
  condition: (cluster: ClusterSnapshot) => boolean,
  timeoutMs?: number,
): Promise<ClusterSnapshot> {
  const discoverAndCheck = async () => {
    const cluster = await discoverCluster(admin);
    return condition(cluster) && cluster;
  };
  return waitUntil(discoverAndCheck, { description, timeoutMs, intervalMs: POLL_MS });
}

/** Resolves to the first consistent snapshot that satisfies `condition`. Every change starts and ends with one. */
export function waitForConsistentCluster(
  admin: Admin,
  condition = (_cluster: ClusterSnapshot) => true,
): Promise<ClusterSnapshot> {
  const description = 'the nodes to agree (see slotkeep status)';
  return waitForCluster(admin, description, (cluster) => cluster.isConsistent && condition(cluster));
}

/** Resolves `name`, which is a node's announced address, any other address of it, or a prefix of its id. */
export async function findNode(admin: Admin, cluster: ClusterSnapshot, name: string): Promise<SnapshotNode> {
  let matches = cluster.nodes.filter(
    ({ id, address }) => address === name || (name.length >= 4 && id.startsWith(name)),
  );
  if (matches.length === 0 && name.includes(':')) {
    parseAddress(name);
    const id = await admin.query(name, ['CLUSTER', 'MYID']).catch(() => undefined);
    matches = cluster.nodes.filter((node) => node.id === id);
  }
  if (matches.length === 1) return matches[0];
  if (matches.length === 0) throw new UserError(`${name} is not a node of this cluster. slotkeep status lists them.`);
  throw new UserError(`${name} matches several nodes. Name one by its id: ${matches.map(({ id }) => id).join(', ')}.`);
}
