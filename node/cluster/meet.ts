/**
 * CLUSTER MEET. Once two clusters have exchanged records, each slot has one owner, and keys elsewhere are unreachable.
 * So the node first reads the slot map of the other side, and rejects the MEET if the merge would hide keys.
 */
import { ReplyError } from '../protocol/errors.ts';
import { formatSlots } from '../protocol/slot-ranges.ts';
import type { ClusterNode } from './cluster-node.ts';
import { formatAddress } from './endpoints.ts';
import { getHandshakeTimeoutMs, type MeetAddress } from './protocol/handshakes.ts';
import type { SlotReport } from './protocol/slot-report.ts';
import type { NodeId, NodeRecord } from './protocol/topology/records.ts';
import { ALL_SLOTS, listSlots, toSlotRanges } from './protocol/topology/slot-ranges.ts';
import { ClusterView, type ReadonlyClusterView } from './protocol/topology/view.ts';
import { QUERY_TIMEOUT_MS, type QueryResponse } from './slot-queries.ts';

const OWNER_TIMEOUT_MS = 2000;
const RETRY_INTERVAL_MS = 50;

interface OwnerReport {
  readonly primary: NodeRecord;
  readonly slots: number[];
  /** Undefined if the primary is unreachable or not serving. */
  readonly response: QueryResponse | undefined;
}

/** Queries the primaries that own `slots` in `view`, which may be the view of another cluster. */
function queryOwners(
  { slotQueries }: ClusterNode,
  view: ReadonlyClusterView,
  slots: number[],
  shouldRelease = false,
): Promise<OwnerReport[]> {
  const slotsByPrimary = Map.groupBy(
    slots,
    (slot) => view.getPrimary(view.slotMap.getOwnerId(slot) ?? '') as NodeRecord,
  );
  const isCurrent = ({ report }: QueryResponse) => report?.isServing ?? true;
  return Promise.all(
    [...slotsByPrimary].map(async ([primary, ownedSlots]) => {
      const query = { ranges: toSlotRanges(ownedSlots), shouldRelease };
      const response = await slotQueries.queryNode(() => primary, query, OWNER_TIMEOUT_MS, isCurrent);
      return { primary, slots: ownedSlots, response };
    }),
  );
}

/** Allows keys in the slots of an unreachable owner, because that is how its shard is restored from a backup. */
async function checkUnownedKeys(
  cluster: ClusterNode,
  holderName: string,
  keySlots: number[],
  holderView: ReadonlyClusterView,
  otherView: ReadonlyClusterView,
): Promise<void> {
  const conflictingSlots = keySlots.filter((slot) => !holderView.getOwner(slot) && otherView.getOwner(slot));
  const owner = (await queryOwners(cluster, otherView, conflictingSlots)).find(({ response }) => response);
  if (!owner) return;
  throw new ReplyError(
    `ERR ${holderName} holds keys of slots ${formatSlots(owner.slots)}, which ${formatAddress(owner.primary.address)} owns, so they would become unreachable. Correct the slot ranges with CLUSTER DELSLOTSRANGE and ADDSLOTSRANGE.`,
  );
}

/** Returns false if one side has been asked to release slots, so that the check must be repeated. */
async function resolveSharedSlots(cluster: ClusterNode, peerView: ReadonlyClusterView): Promise<boolean> {
  const views = [cluster.view, peerView];
  const sharedSlots = listSlots(cluster.view.slotMap.ranges).filter((slot) => peerView.getOwner(slot));
  const ownerReportsByView = await Promise.all(views.map((view) => queryOwners(cluster, view, sharedSlots)));
  const ownersWithKeys = ownerReportsByView.map((owners) =>
    owners.find(({ response }) => response?.report?.keySlots.length !== 0),
  );
  if (ownersWithKeys[0] && ownersWithKeys[1]) {
    const addresses = [ownersWithKeys[0], ownersWithKeys[1]].map(({ primary }) => formatAddress(primary.address));
    throw new ReplyError(
      `ERR Both clusters own slots ${formatSlots(sharedSlots)}, and ${addresses.join(' and ')} hold keys of them or do not respond. The keys of one cluster would become unreachable.`,
    );
  }
  if (!ownersWithKeys[0] && !ownersWithKeys[1]) return true;
  // The empty side must release its claims, which could outrank those of the side with keys.
  const emptyView = views[ownersWithKeys.indexOf(undefined)];
  const ownedSlots = sharedSlots.filter((slot) => emptyView.getOwner(slot));
  await queryOwners(cluster, emptyView, ownedSlots, true);
  return false;
}

/** Resolves to true if the two clusters can merge now. Throws if that would make keys unreachable. */
async function checkPeerCluster(cluster: ClusterNode, peer: NodeRecord, report: SlotReport): Promise<boolean> {
  const { view, options } = cluster;
  const isKnown = (id: NodeId) => view.nodes.has(id);
  if (isKnown(peer.id) || report.records.some(({ id }) => isKnown(id))) return true;
  const peerView = new ClusterView(peer.id, report.records);
  await checkUnownedKeys(cluster, 'This node', options.data.listKeySlots(ALL_SLOTS), view, peerView);
  await checkUnownedKeys(cluster, formatAddress(peer.address), report.keySlots, peerView, view);
  return resolveSharedSlots(cluster, peerView);
}

async function checkPeer(cluster: ClusterNode, address: MeetAddress): Promise<void> {
  const { slotQueries, settings, stateMachine } = cluster;
  const timeoutMs = getHandshakeTimeoutMs(settings.nodeTimeoutMs);
  const deadlineMs = cluster.readNowMs() + timeoutMs + QUERY_TIMEOUT_MS;
  const query = { ranges: ALL_SLOTS, includesCluster: true };
  // CLUSTER RESET replaces the state machine, which cancels the MEET.
  const getTarget = () => (cluster.stateMachine === stateMachine ? { address } : undefined);
  while (cluster.readNowMs() < deadlineMs) {
    const response = await slotQueries.queryNode(getTarget, query, timeoutMs);
    if (!response) {
      throw new ReplyError(
        `ERR No node replied to the MEET at ${address.host}, bus port ${address.busPort}. Check the address, cluster-secret and password.`,
      );
    }
    const { node, report } = response;
    if (!report) return;
    const nodeCount = stateMachine.view.nodes.size;
    // A concurrent MEET may add other slots during the check. The records are merged at once for the same reason.
    if ((await checkPeerCluster(cluster, node, report)) && stateMachine.view.nodes.size === nodeCount && getTarget()) {
      return cluster.mergeRecords(report.records);
    }
    await cluster.platform.timers.sleep(RETRY_INTERVAL_MS);
  }
  throw new ReplyError('ERR Both clusters own the same slots, and the one without keys has not released them.');
}

/** Resolves once the handshake has ended. A failure is also logged and shown in CLUSTER INFO. */
export async function meetNode(cluster: ClusterNode, address: MeetAddress): Promise<void> {
  const { stateMachine, settings, options } = cluster;
  const token = stateMachine.reserveHandshake(address);
  if (token === undefined) return;
  cluster.lastMeetError = '';
  try {
    await checkPeer(cluster, address);
  } catch (error) {
    const text = `CLUSTER MEET ${address.host} ${address.port} failed: ${(error as Error).message.replace(/^ERR /, '')}`;
    if (cluster.stateMachine === stateMachine) cluster.lastMeetError = text;
    options.log.warn(text);
    throw error;
  } finally {
    stateMachine.releaseHandshake(token);
  }
  stateMachine.meet(address, cluster.readNowMs());
  await cluster.waitUntil(
    () => !stateMachine.isHandshakePending(address),
    getHandshakeTimeoutMs(settings.nodeTimeoutMs),
  );
  await cluster.waitUntilStored();
}
