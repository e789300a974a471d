/** The health of the cluster, from this node's point of view. */
import { SLOT_COUNT } from '../protocol/slot.ts';
import type { ClusterNode } from './cluster-node.ts';
import type { NodeRecord } from './protocol/topology/records.ts';
import type { ReadonlyClusterView } from './protocol/topology/view.ts';

/** Returns the primaries that own slots. */
export function listSlotOwners(view: ReadonlyClusterView): NodeRecord[] {
  return view.slotMap.listShardIds().flatMap((id) => view.getPrimary(id) ?? []);
}

/** Returns true if commands on keys must be rejected. Depends on the records only. */
export function isDown(view: ReadonlyClusterView, requireFullCoverage: boolean): boolean {
  const primaries = listSlotOwners(view);
  if (!requireFullCoverage) return primaries.every(({ failed }) => failed);
  return view.slotMap.assignedCount < SLOT_COUNT || primaries.some(({ failed }) => failed);
}

/**
 * Scripts take `cluster_state:ok` to mean that any key can be written. So after a start a node reports `fail` until
 * it has received a message from the primary of every slot, or until the node timeout.
 */
export function isStarting({ view, stateMachine, settings }: ClusterNode, nowMs: number): boolean {
  if (nowMs - stateMachine.startedAtMs >= settings.nodeTimeoutMs) return false;
  const isServing = ({ id, failed }: NodeRecord) => id === view.myId || (stateMachine.hasReceivedFrom(id) && !failed);
  return view.slotMap.assignedCount < SLOT_COUNT || !listSlotOwners(view).every(isServing);
}
