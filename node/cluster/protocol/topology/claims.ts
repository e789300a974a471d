/** Arithmetic on a shard's slot claims: ascending, disjoint ranges, each with the epoch it was claimed in. */
import { SLOT_COUNT } from '../../../protocol/slot.ts';
import type { ShardId, ShardRecord, SlotClaim } from './records.ts';

const UNCLAIMED = -1;

/** The rule for colliding claims: the higher epoch wins, and then the lower shard id. */
export function outranks(epoch: number, shardId: ShardId, rivalEpoch: number, rivalId: ShardId): boolean {
  return epoch === rivalEpoch ? shardId < rivalId : epoch > rivalEpoch;
}

export function addSlots(claims: readonly SlotClaim[], slots: Iterable<number>, epoch: number): SlotClaim[] {
  const epochs = new Float64Array(SLOT_COUNT).fill(UNCLAIMED);
  for (const claim of claims) epochs.fill(claim.epoch, claim.first, claim.last + 1);
  for (const slot of slots) epochs[slot] = epoch;

  const result: SlotClaim[] = [];
  let first = 0;
  for (let slot = 1; slot <= SLOT_COUNT; slot++) {
    if (slot < SLOT_COUNT && epochs[slot] === epochs[first]) continue;
    if (epochs[first] !== UNCLAIMED) result.push({ first, last: slot - 1, epoch: epochs[first] });
    first = slot;
  }
  return result;
}

export function removeSlots(claims: readonly SlotClaim[], slots: Iterable<number>): SlotClaim[] {
  return addSlots(claims, slots, UNCLAIMED);
}

/** Returns the slots that both shards claim and `rival` wins. */
export function findLostSlots(shard: ShardRecord, rival: ShardRecord): number[] {
  const lostSlots: number[] = [];
  let ownIndex = 0;
  let rivalIndex = 0;
  while (ownIndex < shard.slots.length && rivalIndex < rival.slots.length) {
    const ownClaim = shard.slots[ownIndex];
    const rivalClaim = rival.slots[rivalIndex];
    if (outranks(rivalClaim.epoch, rival.id, ownClaim.epoch, shard.id)) {
      const last = Math.min(ownClaim.last, rivalClaim.last);
      for (let slot = Math.max(ownClaim.first, rivalClaim.first); slot <= last; slot++) lostSlots.push(slot);
    }
    if (ownClaim.last < rivalClaim.last) ownIndex++;
    else rivalIndex++;
  }
  return lostSlots;
}
