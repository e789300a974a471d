/**
 * Queries another node, over the bus, for the slots that it claims and the slots that hold keys there.
 *
 * Gossip carries only decided records, and with a delay. A command that could make keys unreachable needs the current
 * state of the other node, so it queries first. A query is an optional field of `meet`, and its report one of
 * `welcome`: every release replies to a `meet` without changing its state, and one that does not support queries omits
 * the report.
 */
import { ReplyError } from '../protocol/errors.ts';
import type { ClusterNode } from './cluster-node.ts';
import { formatAddress } from './endpoints.ts';
import type { Message, MessageOfType } from './protocol/messages.ts';
import { releaseSlots } from './protocol/shard-changes.ts';
import type { SlotQuery, SlotReport } from './protocol/slot-report.ts';
import type { BusAddress } from './protocol/step.ts';
import { createId, type NodeId, type NodeRecord, type ShardRecord } from './protocol/topology/records.ts';
import { includesSlot, listSlots } from './protocol/topology/slot-ranges.ts';

const RESEND_INTERVAL_MS = 100;
export const QUERY_TIMEOUT_MS = 5000;

export type QueryResponse = MessageOfType<'welcome'>;

/** Without `id`, the query goes to whichever node is at `address`. */
interface QueryTarget {
  readonly id?: NodeId;
  readonly address: BusAddress;
}

/** The reply of one shard's primary. Both lists are empty if its release does not support queries. */
export interface ShardReport extends Pick<SlotReport, 'keySlots' | 'pendingSlots'> {
  readonly primary: NodeRecord;
}

/** Slots that this shard is about to claim, which its record does not show yet. */
export interface PendingClaim {
  readonly slots: readonly number[];
  /** Set if the vote timed out. The claim may still be decided until this record has a successor. */
  undecidedBase?: ShardRecord;
}

export class SlotQueries {
  readonly pendingClaims = new Set<PendingClaim>();
  private readonly cluster: ClusterNode;
  private readonly responseHandlers = new Map<string, (response: QueryResponse) => void>();

  constructor(cluster: ClusterNode) {
    this.cluster = cluster;
  }

  /** Returns true if `message` was a query or a response to one. */
  handleMessage(from: NodeId, message: Message): boolean {
    const { view } = this.cluster;
    if (view.myself.standing === 'forgotten' || view.forgotten.has(from)) return false;
    if (message.type === 'meet' && message.query) {
      void this.respond(from, message.token, message.query);
      return true;
    }
    if (message.type !== 'welcome') return false;
    this.responseHandlers.get(message.token)?.(message);
    return this.responseHandlers.has(message.token);
  }

  /** Repeats `query` until a response passes `isAccepted`. Resolves to undefined after `timeoutMs`. */
  async queryNode(
    getTarget: () => QueryTarget | undefined,
    query: SlotQuery,
    timeoutMs: number,
    isAccepted = (_response: QueryResponse) => true,
  ): Promise<QueryResponse | undefined> {
    const { cluster } = this;
    const token = createId(cluster.random);
    const { promise, resolve } = Promise.withResolvers<QueryResponse | undefined>();
    const sendQuery = () => {
      const target = getTarget();
      if (!target) resolve(undefined);
      else if (target.id === cluster.view.myId) void this.respond(target.id, token, query);
      else cluster.bus.send(target.id, target.address, { type: 'meet', token, query });
    };
    this.responseHandlers.set(token, (response) => isAccepted(response) && resolve(response));
    const resendTimer = this.cluster.platform.timers.setInterval(sendQuery, RESEND_INTERVAL_MS);
    const timeoutTimer = this.cluster.platform.timers.setTimeout(() => resolve(undefined), timeoutMs);
    sendQuery();
    const response = await promise;
    resendTimer.cancel();
    timeoutTimer.cancel();
    this.responseHandlers.delete(token);
    return response;
  }

  /**
   * Queries the serving primary of a shard of this cluster, and merges that shard's record into the view.
   * Resolves to undefined if the shard has no member left, and rejects if no primary responds in `timeoutMs`.
   */
  async queryShard(
    shardId: string,
    ranges: SlotQuery['ranges'],
    timeoutMs = QUERY_TIMEOUT_MS,
  ): Promise<ShardReport | undefined> {
    const getPrimary = () => {
      const primary = this.cluster.view.getPrimary(shardId);
      return primary?.shardId === shardId ? primary : undefined;
    };
    const isCurrent = ({ node, report }: QueryResponse) => {
      if (report) this.cluster.mergeRecords(report.records);
      return !report || (report.isServing && node.shardId === shardId);
    };
    const response = await this.queryNode(getPrimary, { ranges }, timeoutMs, isCurrent);
    if (response) return { primary: response.node, keySlots: [], pendingSlots: [], ...response.report };
    const primary = getPrimary();
    if (!primary) return undefined;
    throw new ReplyError(
      `ERR The primary ${formatAddress(primary.address)} is unreachable or not serving, and may hold keys of these slots. Bring it back, or remove it with CLUSTER FORGET.`,
    );
  }

  private async respond(to: NodeId, token: string, query: SlotQuery): Promise<void> {
    const { cluster } = this;
    const { view, stateMachine } = cluster;
    const report = this.buildReport(query);
    if (query.shouldRelease && report.isServing && report.keySlots.length === 0) {
      stateMachine.changeShard(releaseSlots(listSlots(query.ranges)));
    }
    const bucketDigests = [...view.bucketDigests];
    const response: QueryResponse = { type: 'welcome', token, node: view.myself, bucketDigests, report };
    // A record is sent only once it is stored. While the disk is full, the requester repeats its query or times out.
    const isStored = await cluster.waitUntilStored().then(
      () => true,
      () => false,
    );
    if (!isStored) return;
    if (to === view.myId && !query.includesCluster) this.handleMessage(to, response);
    else cluster.bus.reply(to, response);
  }

  private buildReport({ ranges, includesCluster }: SlotQuery): SlotReport {
    const { view, status, options } = this.cluster;
    for (const claim of this.pendingClaims) {
      if (claim.undecidedBase && claim.undecidedBase !== view.myShard) this.pendingClaims.delete(claim);
    }
    const shards = includesCluster ? [...view.shards.values()] : [view.myShard];
    return {
      isServing: status.primary?.term === view.myShard.term && this.cluster.readNowMs() < status.primary.leaseUntilMs,
      keySlots: options.data.listKeySlots(ranges),
      pendingSlots: [...this.pendingClaims].flatMap(({ slots }) => slots).filter((slot) => includesSlot(ranges, slot)),
      records: shards.flatMap((shard) => [shard, view.getPrimary(shard.id) ?? []].flat()),
    };
  }
}
