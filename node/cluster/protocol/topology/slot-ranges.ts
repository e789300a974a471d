/** Arithmetic on lists of slot ranges. */
import { SLOT_COUNT } from '../../../protocol/slot.ts';
import { toRanges } from '../../../protocol/slot-ranges.ts';
import type { ShardRecord, SlotRange } from './records.ts';

export const ALL_SLOTS: SlotRange[] = [{ first: 0, last: SLOT_COUNT - 1 }];

export function toSlotRanges(slots: readonly number[]): SlotRange[] {
  return toRanges(slots.toSorted((a, b) => a - b)).map(([first, last]) => ({ first, last }));
}

export function listSlots(ranges: readonly SlotRange[]): number[] {
  return ranges.flatMap(({ first, last }) => Array.from({ length: last - first + 1 }, (_, offset) => first + offset));
}

export function includesSlot(ranges: readonly SlotRange[], slot: number): boolean {
  return ranges.some(({ first, last }) => first <= slot && slot <= last);
}

/** Counts the slots that are in both lists. The ranges within each list must be disjoint. */
function countSharedSlots(ranges: readonly SlotRange[], otherRanges: readonly SlotRange[]): number {
  let count = 0;
  for (const range of ranges) {
    for (const otherRange of otherRanges)
      count += Math.max(0, Math.min(range.last, otherRange.last) - Math.max(range.first, otherRange.first) + 1);
  }
  return count;
}

export function hasOverlap(ranges: readonly SlotRange[], otherRanges: readonly SlotRange[]): boolean {
  return countSharedSlots(ranges, otherRanges) > 0;
}

export function claimsAll(shard: ShardRecord, ranges: readonly SlotRange[]): boolean {
  return (
    countSharedSlots(shard.slots, ranges) === ranges.reduce((count, { first, last }) => count + last - first + 1, 0)
  );
}
