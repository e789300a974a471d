/** The history of this shard's atomic migrations since the node started, for CLUSTER GETSLOTMIGRATIONS. */

import type { NodeId, ShardRecord, SlotMigration } from '../protocol/topology/records.ts';
import { claimsAll } from '../protocol/topology/slot-ranges.ts';
import type { ReadonlyClusterView } from '../protocol/topology/view.ts';
import { findMigrationByName } from './record-queries.ts';

const MAX_ENDED_ENTRIES = 1000;

export interface JournalEntry {
  migration: SlotMigration;
  readonly myPrimary: NodeId;
  readonly peerPrimary: NodeId;
  readonly createdAtMs: number;
  updatedAtMs: number;
  outcome: 'success' | 'failed' | 'cancelled' | undefined;
  /** Set if this node must abort the migration. It has no effect once the handover has been proposed. */
  abortRequest: { readonly outcome: 'failed' | 'cancelled'; readonly reason: string } | undefined;
}

export class MigrationJournal {
  /** Keyed by migration name, oldest first. */
  readonly entries = new Map<string, JournalEntry>();
  private lastShard: ShardRecord | undefined;

  requestAbort(name: string, outcome: 'failed' | 'cancelled', reason: string): void {
    const entry = this.entries.get(name);
    if (entry) entry.abortRequest ??= { outcome, reason };
  }

  update({ myShard: shard, shards }: ReadonlyClusterView, nowMs: number): void {
    if (shard === this.lastShard) return;
    this.lastShard = shard;
    const { entries } = this;
    for (const migration of shard.moves) {
      if (migration.kind !== 'atomic' || entries.has(migration.name)) continue;
      const primaries = { myPrimary: shard.primary, peerPrimary: shards.get(migration.peer)?.primary ?? '' };
      const times = { createdAtMs: nowMs, updatedAtMs: nowMs };
      entries.set(migration.name, { migration, ...primaries, ...times, outcome: undefined, abortRequest: undefined });
    }
    for (const [name, entry] of entries) {
      if (entry.outcome) {
        if (entries.size > MAX_ENDED_ENTRIES + shard.moves.length && !findMigrationByName(shard, name))
          entries.delete(name);
        continue;
      }
      const migration = findMigrationByName(shard, name);
      if (migration?.stage !== entry.migration.stage) entry.updatedAtMs = nowMs;
      if (migration) entry.migration = migration;
      if (migration && migration.stage !== 'adopted') continue;
      const hasMigrated = claimsAll(shard, entry.migration.ranges) === (entry.migration.side === 'target');
      entry.outcome = hasMigrated ? 'success' : (entry.abortRequest?.outcome ?? 'failed');
    }
  }
}
