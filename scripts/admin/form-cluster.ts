/** Forms a cluster from running nodes, using only commands that Valkey and Redis also have. */
import { formatHostPort } from '../../node/protocol/addresses.ts';
import { SLOT_COUNT } from '../../node/protocol/slot.ts';
import { waitUntil } from '../system/wait-until.ts';
import { type NodeConnection, readClusterSnapshot, readMembers } from './cluster-snapshot.ts';
import { readClusterNodes } from './node-info.ts';

/** One CLUSTER MEET per node would suffice, but one per pair avoids waiting for gossip. */
export async function meetAllPairs(members: NodeConnection[]): Promise<void> {
  await Promise.all(
    members.flatMap(({ connection }, index) =>
      members.slice(0, index).map(({ host, port }) => connection.call('CLUSTER', 'MEET', host, port)),
    ),
  );
}

/**
 * The first `shardCount` members divide the slots evenly, and the others are assigned to them as replicas, round-robin.
 * A node that already has a role is skipped, so this also completes an interrupted formation.
 */
export async function formCluster(members: NodeConnection[], shardCount: number): Promise<void> {
  const nodes = await readMembers(members);
  const hasRole = (index: number) => nodes[index].slots.length > 0 || nodes[index].primaryId !== undefined;
  const getFirstSlot = (shardIndex: number) => Math.round((shardIndex * SLOT_COUNT) / shardCount);
  await Promise.all(
    members.slice(0, shardCount).map(async ({ connection }, index) => {
      if (hasRole(index)) return;
      await connection.call('CLUSTER', 'ADDSLOTSRANGE', getFirstSlot(index), getFirstSlot(index + 1) - 1);
    }),
  );
  await meetAllPairs(members);
  await Promise.all(
    members.map(async ({ connection, host, port }, index) => {
      if (index < shardCount || hasRole(index)) return;
      const primaryId = nodes[index % shardCount].id;
      const isPrimaryKnown = async () => {
        const view = await readClusterNodes((...args) => connection.call(...args), formatHostPort(host, port));
        return view.some((node) => node.id === primaryId && node.slots.length > 0);
      };
      await waitUntil(isPrimaryKnown, { description: `the node on port ${port} to meet its primary` });
      await connection.call('CLUSTER', 'REPLICATE', primaryId);
    }),
  );
}

/** Waits for `ClusterSnapshot.isSettled`. Rejects with a TimeoutError after `timeoutMs`. */
export async function waitUntilSettled(members: NodeConnection[], timeoutMs?: number): Promise<void> {
  const isSettled = async () => (await readClusterSnapshot(members)).isSettled;
  await waitUntil(isSettled, { description: 'the cluster to settle', timeoutMs });
}
