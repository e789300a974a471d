/**
 * Follows the shard records of a cluster, and checks each against the rules of the protocol.
 *
 * It reads only stable formats: decided records from the state files, and proposed ones from the votes in those files
 * and from the `ballot` messages on the bus.
 */
import { unpack } from 'msgpackr/unpack';
import type { StoredState } from '../../../node/cluster/protocol/stored-state.ts';
import {
  holdsData,
  isPromotable,
  type ShardRecord,
  type SlotRange,
  supersedes,
} from '../../../node/cluster/protocol/topology/records.ts';
import type { Trace } from './trace.ts';
import { checkInvariant } from './violation.ts';

const MAX_VOTER_COUNT = 5;
/** `SK`, version 1, and the kind of a frame that holds a message. */
const MESSAGE_FRAME_PREFIX = 0x534b_0103;
const FRAME_HEADER_BYTES = 8;
/** No smaller frame holds two shard records. */
const MIN_PROPOSAL_BYTES = 500;

export function includesSlot(ranges: readonly SlotRange[], slot: number): boolean {
  return ranges.some(({ first, last }) => first <= slot && slot <= last);
}

export interface ShardHistory {
  latest: ShardRecord;
  latestSinceMs: number;
  /** Successors of `latest` that have been proposed, and so may be decided without being stored yet. */
  proposals: ShardRecord[];
  /** True from when three copies were in sync until the shard shrinks. */
  requiresTwoCopies: boolean;
}

export interface MonitorContext {
  readonly scheduler: { readonly nowMs: number };
  readonly trace: Trace;
  /** True once a fault outside the guarantees has been injected. */
  readonly areGuaranteesWaived: boolean;
  formatNodeId(id: string): string;
}

export class RecordMonitor {
  /** By shard id, for each shard that has ever held slots. */
  readonly shards = new Map<string, ShardHistory>();
  /** The nodes that have been the only voter of a shard since the cluster was formed. */
  readonly soleVoterIds = new Set<string>();
  /** Each of these slots must have exactly one owner. */
  watchedSlots: readonly number[] = [];
  private readonly context: MonitorContext;
  private readonly noncesByVersion = new Map<string, number>();
  private readonly completedMigrations = new Set<string>();

  constructor(context: MonitorContext) {
    this.context = context;
  }

  get latestRecords(): ShardRecord[] {
    return [...this.shards.values()].map(({ latest }) => latest);
  }

  observeState({ records, votes }: StoredState): void {
    for (const record of records) if (record.kind === 'shard') this.observeRecord(record);
    for (const { accepted } of votes) if (accepted) this.observeProposal(accepted.value);
    if (!this.context.areGuaranteesWaived) for (const slot of this.watchedSlots) this.checkOwnership(slot);
  }

  /** `bytes` is one write to a socket. */
  observeTraffic(bytes: Buffer): void {
    if (bytes.length < MIN_PROPOSAL_BYTES || bytes.readUInt32BE(0) !== MESSAGE_FRAME_PREFIX) return;
    if (!bytes.includes('value')) return;
    const { type, value } = unpack(bytes.subarray(FRAME_HEADER_BYTES, FRAME_HEADER_BYTES + bytes.readUInt32BE(4)));
    if (type === 'ballot' && value) this.observeProposal(value);
  }

  /** Checks a write that the shard `shardId` has acknowledged, and that a client sent at `startedAtMs`. */
  checkCommit(shardId: string, startedAtMs: number): void {
    const shard = this.shards.get(shardId);
    if (!shard?.requiresTwoCopies || startedAtMs < shard.latestSinceMs || this.context.areGuaranteesWaived) return;
    checkInvariant(
      [shard.latest, ...shard.proposals].some(({ inSync }) => inSync.length >= 2),
      'commit-floor',
      `A write was acknowledged with one copy, under ${this.formatRecord(shard.latest)}`,
    );
  }

  private observeProposal(proposal: ShardRecord): void {
    const shard = this.shards.get(proposal.id);
    if (!shard || !supersedes(proposal, shard.latest)) return;
    if (!shard.proposals.some(({ stamp }) => stamp === proposal.stamp)) shard.proposals.push(proposal);
    shard.requiresTwoCopies &&= proposal.replicas.length >= 2;
  }

  private observeRecord(record: ShardRecord): void {
    const shard = this.shards.get(record.id);
    if (shard ? shard.latest.stamp === record.stamp : !holdsData(record)) return;
    const version = `${record.id} ${record.generation} ${record.version}`;
    if (this.noncesByVersion.getOrInsert(version, record.stamp) !== record.stamp) {
      checkInvariant(false, 'conflicting-records', `A second record was decided as ${this.formatRecord(record)}`);
    }
    if (shard && !supersedes(record, shard.latest)) return;

    const { trace, scheduler } = this.context;
    trace.addEntry('record', this.formatRecord(record));
    if (shard) this.checkSuccession(shard.latest, record);
    if (shard && shard.latest.primary !== record.primary) trace.incrementCounter('failover');
    if (record.voters.length === 1) this.soleVoterIds.add(record.voters[0]);
    for (const { name, kind, stage } of record.moves) {
      if (stage !== 'adopted' || this.completedMigrations.has(name)) continue;
      this.completedMigrations.add(name);
      trace.incrementCounter(kind === 'atomic' ? 'atomic migration' : 'key-by-key migration');
    }
    this.shards.set(record.id, {
      latest: record,
      latestSinceMs: scheduler.nowMs,
      proposals: shard?.proposals.filter(({ version }) => version > record.version) ?? [],
      requiresTwoCopies: record.inSync.length >= 3 || (!!shard?.requiresTwoCopies && record.replicas.length >= 2),
    });
  }

  private checkSuccession(previous: ShardRecord, record: ShardRecord): void {
    const check = (condition: boolean, rule: string) =>
      condition || checkInvariant(false, 'invalid-record', `${rule}: ${this.formatRecord(record)}`);
    const { voters, inSync } = record;
    check(voters.length % 2 === 1 && voters.length <= MAX_VOTER_COUNT, 'The voters must be an odd number up to five');
    // A state file may skip a record.
    const isSuccessor = record.generation === previous.generation && record.version === previous.version + 1;
    if (!isSuccessor || record.term === previous.term) return;
    check(inSync.length === 1 && inSync[0].nodeId === record.primary, 'A term must start with its primary in sync');
    const mayPromote = isPromotable(previous, inSync[0]) || !holdsData(previous) || this.context.areGuaranteesWaived;
    check(mayPromote, 'Only an in-sync or eligible copy may be promoted');
  }

  private checkOwnership(slot: number): void {
    const records = this.latestRecords;
    const ownerCount = records.filter(({ slots }) => includesSlot(slots, slot)).length;
    const isHandedOver = ({ moves }: ShardRecord) =>
      moves.some(({ stage, ranges }) => stage === 'handed' && includesSlot(ranges, slot));
    if (ownerCount === 1 || (ownerCount === 0 && records.some(isHandedOver))) return;
    checkInvariant(false, 'slot-ownership', `Slot ${slot} has ${ownerCount} owners`);
  }

  private formatRecord({ id, generation, version, primary, inSync, eligible, voters, moves }: ShardRecord): string {
    const formatIds = (ids: string[]) => `[${ids.map((nodeId) => this.context.formatNodeId(nodeId)).join(' ')}]`;
    const [inSyncIds, eligibleIds] = [inSync, eligible].map((copies) => formatIds(copies.map(({ nodeId }) => nodeId)));
    const migrations = moves.map(({ kind, side, stage, ranges }) => ` ${kind}/${side}/${stage}@${ranges[0].first}`);
    return (
      `shard ${id.slice(0, 4)} ${generation}.${version} primary ${this.context.formatNodeId(primary)} ` +
      `in-sync ${inSyncIds} eligible ${eligibleIds} voters ${formatIds(voters)}${migrations.join('')}`
    );
  }
}
