/**
 * Compares this node's copy with the others of its shard, before it starts an election.
 *
 * A node cannot tell a torn write from a truncated or restored file, so after a restart its copy is unverified, even if
 * the record lists it as in sync. It may then become primary only if no reachable copy is ahead of it.
 */
import { comparePositions, compareTerms, type LogPosition } from '../../../log/terms.ts';
import type { MessageOfType } from '../messages.ts';
import { COMPARISON_TIMEOUT_MS, TICK_MS } from '../timing.ts';
import { getPromotableCopies, holdsData, isPromotable, type NodeId, type ShardRecord } from '../topology/records.ts';
import type { ShardContext } from './context.ts';

/** How long a verified copy delays its election in favour of a better candidate. */
const DEFERRAL_MS = 1000;

export type PositionReport = MessageOfType<'holding'>;

/**
 * `current`: the copy holds every committed write. `unconfirmed`: no other copy replied before the timeout.
 * `stale`: it lacks writes that another copy or its state file has recorded, or may lack some after a restore.
 * `old-record`: the log has a later term than the shard's record, so the state file is older than the data.
 */
export type ComparisonResult = 'pending' | 'current' | 'unconfirmed' | 'stale' | 'old-record';

export class CopyComparison {
  readonly reports = new Map<NodeId, PositionReport>();
  wakeAtMs = 0;
  private readonly context: ShardContext;
  private readonly startedAtMs: number;

  constructor(context: ShardContext, nowMs: number) {
    this.context = context;
    this.startedAtMs = nowMs;
  }

  requestPositions(shard: ShardRecord, nowMs: number): void {
    if (nowMs < this.wakeAtMs) return;
    this.wakeAtMs = nowMs + TICK_MS;
    for (const id of this.getOtherMembers(shard)) this.context.send(id, { type: 'poll', term: shard.term });
  }

  onReport(nodeId: NodeId, report: PositionReport, shard: ShardRecord): void {
    const { offset, logTerm: term, committed } = report;
    this.reports.set(nodeId, report);
    const { verification } = this.context;
    if (!this.isLost(nodeId, shard)) verification.requirePosition({ term, offset }, shard);
    // Writes that were committed before a forced promotion are no longer required.
    else if (committed?.term?.generation === shard.generation)
      verification.requirePosition({ term: committed.term, offset: committed.offset }, shard);
  }

  /** Returns the other nodes with a promotable copy that have not replied. */
  getUnresponsiveCopies(shard: ShardRecord): NodeId[] {
    const { view } = this.context;
    return getPromotableCopies(shard)
      .map(({ nodeId }) => nodeId)
      .filter((id) => id !== view.myId && !this.reports.has(id) && !view.forgotten.has(id));
  }

  /** Returns true if node `nodeId` has reported that it no longer has the copy that `shard` lists. */
  isLost(nodeId: NodeId, shard: ShardRecord): boolean {
    const report = this.reports.get(nodeId);
    return report !== undefined && !isPromotable(shard, { nodeId, incarnation: report.incarnation });
  }

  /** This node's copy must be promotable in `shard`. */
  getResult(shard: ShardRecord, nowMs: number): ComparisonResult {
    const { verification, settings, data } = this.context;
    const elapsedMs = nowMs - this.startedAtMs;
    if (verification.isVerified || !holdsData(shard)) return 'current';
    const lastTerm = data.terms.at(-1);
    if (lastTerm && shard.id.startsWith(lastTerm.shardTag) && compareTerms(lastTerm, shard) > 0) return 'old-record';
    if (verification.isStale(shard)) return 'stale';

    const comparedReports = this.getPromotableReports(shard);
    if (comparedReports.some(({ isVerified }) => isVerified)) return 'current';
    const unresponsiveCopies = this.getUnresponsiveCopies(shard);
    const isExpected = (id: NodeId) =>
      !this.reports.has(id) && (unresponsiveCopies.includes(id) || !this.context.detector.isSuspected(id));
    if (elapsedMs < settings.nodeTimeoutMs && this.getOtherMembers(shard).some(isExpected)) return 'pending';
    if (comparedReports.length === 0 && verification.isRestored) return 'stale';
    if (comparedReports.length > 0 || unresponsiveCopies.length === 0) return 'current';
    verification.waitingSinceMs ??= this.startedAtMs;
    return nowMs - verification.waitingSinceMs < COMPARISON_TIMEOUT_MS ? 'pending' : 'unconfirmed';
  }

  /**
   * Returns true if the election should be left to a replica that is ahead, or whose disk is not full. A replica that
   * is ahead of its new primary needs a full sync, during which a shard that requires two copies commits nothing.
   */
  shouldDefer(shard: ShardRecord, nowMs: number): boolean {
    const { data } = this.context;
    const elapsedMs = nowMs - this.startedAtMs;
    const isAwaited = (id: NodeId) => id !== shard.primary && !this.context.detector.isSuspected(id);
    if (elapsedMs < 2 * TICK_MS && this.getUnresponsiveCopies(shard).some(isAwaited)) return true;
    const myPosition: LogPosition = { term: data.terms.at(-1), offset: data.offset };
    const isBetter = ({ logTerm: term, offset, isWilling }: PositionReport) =>
      isWilling && (data.isDiskFull || comparePositions({ term, offset }, myPosition, shard.id) > 0);
    return elapsedMs < DEFERRAL_MS && this.getPromotableReports(shard).some(isBetter);
  }

  private getPromotableReports(shard: ShardRecord): PositionReport[] {
    return [...this.reports].filter(([nodeId]) => !this.isLost(nodeId, shard)).map(([, report]) => report);
  }

  private getOtherMembers({ primary, replicas }: ShardRecord): NodeId[] {
    const { view } = this.context;
    return [primary, ...replicas].filter((id) => id !== view.myId && !view.forgotten.has(id));
  }
}
