/** The owner of each slot, computed from the claims of all shards. */
import { SLOT_COUNT } from '../../../protocol/slot.ts';
import { outranks } from './claims.ts';
import { isHandedOver, type ShardId, type ShardRecord, type SlotRange } from './records.ts';

export interface OwnedRange {
  readonly first: number;
  readonly last: number;
  readonly shardId: ShardId;
}

export class SlotMap {
  /** In ascending order. Adjacent ranges of one owner are merged. */
  readonly ranges: readonly OwnedRange[];
  readonly assignedCount: number = 0;
  private readonly owners = new Array<ShardId | undefined>(SLOT_COUNT).fill(undefined);
  private readonly rangesByShard = new Map<ShardId, OwnedRange[]>();

  constructor(shards: readonly ShardRecord[]) {
    const { owners } = this;
    const ranges: OwnedRange[] = [];
    this.ranges = ranges;
    const epochs = new Float64Array(SLOT_COUNT);
    const addClaim = (shardId: ShardId, { first, last }: SlotRange, epoch: number) => {
      for (let slot = first; slot <= last; slot++) {
        const owner = owners[slot];
        if (owner !== undefined && !outranks(epoch, shardId, epochs[slot], owner)) continue;
        owners[slot] = shardId;
        epochs[slot] = epoch;
      }
    };
    for (const shard of shards) {
      for (const claim of shard.slots) addClaim(shard.id, claim, claim.epoch);
      for (const migration of shard.moves) {
        if (!isHandedOver(migration) || !shards.some(({ id }) => id === migration.peer)) continue;
        for (const range of migration.ranges) addClaim(migration.peer, range, migration.epoch);
      }
    }

    let first = 0;
    for (let slot = 1; slot <= SLOT_COUNT; slot++) {
      const shardId = owners[first];
      if (slot < SLOT_COUNT && owners[slot] === shardId) continue;
      if (shardId !== undefined) {
        const range = { first, last: slot - 1, shardId };
        const shardRanges = this.rangesByShard.get(shardId) ?? [];
        shardRanges.push(range);
        this.rangesByShard.set(shardId, shardRanges);
        ranges.push(range);
        this.assignedCount += slot - first;
      }
      first = slot;
    }
  }

  getOwnerId(slot: number): ShardId | undefined {
    return this.owners[slot];
  }

  getRanges(shardId: ShardId): readonly OwnedRange[] {
    return this.rangesByShard.get(shardId) ?? [];
  }

  /** Returns the ids of the shards that own at least one slot. */
  listShardIds(): ShardId[] {
    return [...this.rangesByShard.keys()];
  }
}
