/** Lists of slots as ranges. */

/** `slots` must be in ascending order. */
export function toRanges(slots: readonly number[]): [first: number, last: number][] {
  const ranges: [number, number][] = [];
  for (const slot of slots) {
    const range = ranges.at(-1);
    if (range?.[1] === slot - 1) range[1] = slot;
    else ranges.push([slot, slot]);
  }
  return ranges;
}

/** Formats the first few ranges, for messages. */
export function formatSlots(slots: readonly number[]): string {
  const texts = toRanges(slots).map(([first, last]) => (first === last ? String(first) : `${first}-${last}`));
  return texts.length > 4 ? `${texts.slice(0, 3).join(' ')} and ${texts.length - 3} more ranges` : texts.join(' ');
}
