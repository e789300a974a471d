/** KeyRegistry, compared with a set of strings. */
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { KeyRegistry } from '../../../node/execution/key-registry.ts';
import { MemoryBudgets } from '../../../node/memory/budget.ts';
import { Args } from '../../../node/protocol/args.ts';

const registration = fc.tuple(fc.nat(2), fc.nat(300), fc.nat(2));

test('the registry has exactly the waiters that were added and not removed, as it grows and shrinks', async () => {
  const registrations = fc.array(registration, { maxLength: 1000, size: 'max' });
  const property = fc.property(registrations, registrations, (added, removedFirst) => {
    const account = { stateBytes: 0, stateBudget: new MemoryBudgets().clientState };
    const registry = new KeyRegistry<number>(() => account);
    const model = new Set(added.map(String));
    for (const [db, name, waiter] of added) registry.add(db, Args.of(String(name)), 0, waiter);
    for (const removed of [removedFirst, added]) {
      const actual = registry
        .listKeys()
        .flatMap((key) => [...key.waiters].map((waiter) => `${key.dbIndex},${key.name},${waiter}`));
      expect(actual.sort()).toEqual([...model].sort());
      for (const [db, name, waiter] of removed) {
        const key = registry.findArg(db, Args.of(String(name)), 0);
        expect(key?.waiters.has(waiter) ?? false).toBe(model.delete(`${db},${name},${waiter}`));
        if (key) registry.remove(key, waiter);
      }
    }
    expect([registry.size, registry.listKeys(), account.stateBytes]).toEqual([0, [], 0]);
  });
  await fc.assert(property, { seed: 1, numRuns: 20 });
});
