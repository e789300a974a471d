/** Reports the keys that a primary holds in slots that its shard does not own, which no client can reach. */
import { formatSlots } from '../protocol/slot-ranges.ts';
import type { ClusterNode } from './cluster-node.ts';
import { findMigration } from './migration/record-queries.ts';
import type { SlotRange } from './protocol/topology/records.ts';
import { ALL_SLOTS } from './protocol/topology/slot-ranges.ts';

/** A burst of changes to the view is checked once. */
const LOG_DELAY_MS = 500;

/** Excludes migrating slots, whose keys are expected on both sides. */
export function listUnownedKeySlots({ view, options }: ClusterNode): number[] {
  const { myShard, slotMap } = view;
  if (!view.isPrimary) return [];
  const foreignRanges: SlotRange[] = [];
  let first = 0;
  for (const ownedRange of slotMap.getRanges(myShard.id)) {
    foreignRanges.push({ first, last: ownedRange.first - 1 });
    first = ownedRange.last + 1;
  }
  foreignRanges.push({ first, last: ALL_SLOTS[0].last });
  return options.data
    .listKeySlots(foreignRanges)
    .filter((slot) => !findMigration(myShard, [{ first: slot, last: slot }]));
}

/** Logs a warning whenever the result of `listUnownedKeySlots` changes. */
export function logUnownedKeys(cluster: ClusterNode): void {
  let isCheckScheduled = false;
  let loggedSlots = '';
  const checkSlots = () => {
    isCheckScheduled = false;
    const slots = formatSlots(listUnownedKeySlots(cluster));
    if (slots !== '' && slots !== loggedSlots) {
      cluster.options.log.warn(
        `This node holds keys of slots that it does not own: ${slots}. They are kept but not served. See slotkeep status.`,
      );
    }
    loggedSlots = slots;
  };
  cluster.events.on('change', () => {
    if (!isCheckScheduled) cluster.platform.timers.setTimeout(checkSlots, LOG_DELAY_MS);
    isCheckScheduled = true;
  });
}
