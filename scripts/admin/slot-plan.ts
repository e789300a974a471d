/** Plans the slot migrations that give all shards an equal number of slots. */

export interface Transfer<Owner> {
  from: Owner;
  to: Owner;
  slots: number[];
}

/** Expands the slot fields of CLUSTER NODES. A field in brackets marks an open slot, not ownership, and is skipped. */
export function parseSlotRanges(fields: string[]): number[] {
  return fields
    .filter((field) => /^\d{1,5}(-\d{1,5})?$/.test(field))
    .flatMap((field) => {
      const [first, last = first] = field.split('-').map(Number);
      return Array.from({ length: last - first + 1 }, (_, offset) => first + offset);
    });
}

/**
 * Returns a minimal plan after which the slot counts of `targets` differ by at most one and other owners have no slots.
 * Only surplus slots move, and the owners with the most slots get the larger shares.
 */
export function planTransfers<Owner extends { slots: number[] }>(owners: Owner[], targets: Owner[]): Transfer<Owner>[] {
  const totalSlotCount = owners.reduce((count, { slots }) => count + slots.length, 0);
  const targetSlotCounts = new Map(
    targets
      .toSorted((a, b) => b.slots.length - a.slots.length)
      .map((owner, rank) => [
        owner,
        Math.floor(totalSlotCount / targets.length) + Number(rank < totalSlotCount % targets.length),
      ]),
  );
  const surpluses = owners.map((from) => ({ from, surplus: from.slots.slice(targetSlotCounts.get(from) ?? 0) }));
  return targets.flatMap((to) => {
    let deficit = Math.max(0, (targetSlotCounts.get(to) ?? 0) - to.slots.length);
    return surpluses.flatMap(({ from, surplus }) => {
      const slots = surplus.splice(0, deficit);
      deficit -= slots.length;
      return slots.length > 0 ? [{ from, to, slots }] : [];
    });
  });
}
