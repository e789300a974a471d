/** The changes that can be proposed to a shard's record. */
import { addSlots, removeSlots } from './topology/claims.ts';
import { createNonce, type Random, type ReplicaId, type ShardRecord } from './topology/records.ts';

export type ShardFields = Partial<Omit<ShardRecord, 'kind' | 'id' | 'generation' | 'version' | 'stamp'>>;

/**
 * Returns the fields that should differ from `shard`, a decided record, or an error message that rejects the change.
 *
 * It is called again whenever another record is decided first. That record may already include the change, so it must
 * be idempotent. Only its result is sent to voters, so it may read the proposer's state.
 */
export type ShardChange = (shard: ShardRecord) => ShardFields | string;

/** The progress of a proposed `ShardChange`. */
export interface Proposal {
  /** True once the change is in a decided record, or has been rejected. */
  readonly isSettled: boolean;
  readonly rejectionReason: string | undefined;
}

/** Two concurrent forced promotions get different generations with high probability. */
const GENERATION_SPREAD = 2 ** 20;

/** Combines `changes` into one atomic change. */
export function combineChanges(changes: readonly ShardChange[]): ShardChange {
  return (shard) => {
    let fields: ShardFields = {};
    for (const change of changes) {
      const changedFields = change({ ...shard, ...fields });
      if (typeof changedFields === 'string') return changedFields;
      fields = { ...fields, ...changedFields };
    }
    return fields;
  };
}

export function claimSlots(slots: readonly number[]): ShardChange {
  return (shard) => ({ slots: addSlots(shard.slots, slots, shard.epoch) });
}

export function releaseSlots(slots: readonly number[]): ShardChange {
  return (shard) => ({ slots: removeSlots(shard.slots, slots) });
}

/** Operators raise an epoch to win a slot collision, so the claims get the new epoch too. */
export function setEpoch(epoch: number): ShardChange {
  return (shard) => ({ epoch, slots: shard.slots.map((claim) => ({ ...claim, epoch })) });
}

/** Returns the fields that start `term` with `copy` as primary. The caller has checked that it is promotable. */
export function buildPromotionFields(
  shard: ShardRecord,
  copy: ReplicaId,
  currentEpoch: number,
  term: string,
): ShardFields {
  const primary = copy.nodeId;
  return {
    primary,
    term,
    // Clients and tools take a higher epoch to mean a newer primary. Claims keep their epochs, which resolve
    // collisions.
    epoch: primary === shard.primary ? shard.epoch : Math.max(shard.epoch, currentEpoch) + 1,
    inSync: [copy],
    eligible: [],
    replicas: [...shard.replicas, shard.primary].filter((id) => id !== primary).sort(),
    voters: shard.voters.length === 1 ? [primary] : shard.voters,
  };
}

/** Returns the record of a promotion without a vote. It supersedes every record that the voters decide. */
export function buildTakeoverRecord(
  shard: ShardRecord,
  copy: ReplicaId,
  currentEpoch: number,
  term: string,
  random: Random,
): ShardRecord {
  return {
    ...shard,
    ...buildPromotionFields(shard, copy, currentEpoch, term),
    // The other copies may be permanently lost.
    minCopies: 1,
    voters: [copy.nodeId],
    generation: shard.generation + 1 + Math.floor(random() * GENERATION_SPREAD),
    version: shard.version + 1,
    stamp: createNonce(random),
  };
}
