import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { toRanges } from '../../../node/protocol/slot-ranges.ts';
import { parseSlotRanges, planTransfers } from '../../../scripts/admin/slot-plan.ts';

test('slot ranges are parsed from CLUSTER NODES, without open slots', () => {
  expect(toRanges(parseSlotRanges(['0-2', '3', '7', '[9-<-abc]']))).toEqual([
    [0, 3],
    [7, 7],
  ]);
});

test('a plan equalizes the slot counts with the minimum number of migrated slots', async () => {
  const slotOwners = fc.array(fc.nat(4), { maxLength: 60, size: 'max' });
  await fc.assert(
    fc.property(slotOwners, fc.integer({ min: 1, max: 5 }), (before, targetCount) => {
      const owners = [0, 1, 2, 3, 4].map((id) => ({
        id,
        slots: [...before.keys()].filter((slot) => before[slot] === id),
      }));
      const targets = owners.slice(0, targetCount);
      const after = [...before];
      let movedCount = 0;
      for (const { from, to, slots } of planTransfers(owners, targets)) {
        for (const slot of slots) {
          expect(after[slot]).toBe(from.id);
          after[slot] = to.id;
          movedCount++;
        }
      }
      const shares = targets.map(({ id }) => after.filter((owner) => owner === id).length);
      expect(Math.max(...shares) - Math.min(...shares)).toBeLessThanOrEqual(1);
      expect(after.every((owner) => owner < targetCount)).toBe(true);

      // Try every choice of the owners that get the larger share.
      const costs = Array.from({ length: 2 ** targetCount }, (_, choice) =>
        targets.map(({ id }) => Math.floor(before.length / targetCount) + ((choice >> id) & 1)),
      )
        .filter((sizes) => sizes.reduce((a, b) => a + b) === before.length)
        .map((sizes) => sizes.reduce((cost, size, id) => cost + Math.max(0, size - targets[id].slots.length), 0));
      expect(movedCount).toBe(Math.min(...costs));
    }),
    { seed: 1 },
  );
});
