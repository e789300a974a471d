import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { ExpiryHeap } from '../../../node/memory/expiry-heap.ts';
import { type Address, getAllocatedBytes } from '../../../node/memory/heap.ts';

test('items are removed in expiry order after any sequence of additions, removals and reschedules', async () => {
  const step = fc.tuple(fc.constantFrom('add', 'add', 'add', 'remove', 'change'), fc.nat(5000), fc.nat());
  await fc.assert(
    fc.property(fc.array(step, { minLength: 3000, maxLength: 6000 }), (steps) => {
      const positions = new Map<Address, number>();
      const expiryTimes = new Map<Address, number>();
      const heap = new ExpiryHeap((id, position) => positions.set(id, position));
      for (const [stepIndex, [action, expiresAtMs, selector]] of steps.entries()) {
        const id = (action === 'add' ? stepIndex + 1 : (selector % (stepIndex + 1)) + 1) as Address;
        if (action !== 'add' && !expiryTimes.has(id)) continue;
        expiryTimes.set(id, expiresAtMs);
        if (action === 'add') heap.add(id, expiresAtMs);
        else if (action === 'change') heap.reschedule(positions.get(id) as number, expiresAtMs);
        else if (expiryTimes.delete(id)) heap.remove(positions.get(id) as number);
      }
      const drained: (number | undefined)[] = [];
      for (; heap.size > 0; heap.remove(0)) drained.push(expiryTimes.get(heap.getAddress(0)));
      expect(drained).toEqual([...expiryTimes.values()].sort((a, b) => a - b));
      expect([heap.earliestMs, getAllocatedBytes()]).toEqual([Number.POSITIVE_INFINITY, 0]);
    }),
    { seed: 4, numRuns: 8 },
  );
});
