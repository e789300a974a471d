import { expect, test } from 'vitest';
import { compareServers, computeMeanRatio } from '../../../scripts/bench/compare.ts';
import type { Target } from '../../../scripts/bench/row.ts';
import type { ServerName } from '../../../scripts/bench/server-names.ts';

function compareRounds(target: Target, rounds: Partial<Record<ServerName, number[]>>) {
  const entries = Object.entries(rounds).map(
    ([server, values]) => [server as ServerName, values.map((value) => ({ name: 'GET', value, target }))] as const,
  );
  return compareServers(new Map(entries));
}

test('the ratio compares medians, against the best reference server', () => {
  const rounds = { slotkeep: [900, 100, 200], valkey: [500, 700, 600], redis: [300, 500] };
  expect(compareRounds({ ratio: 2 }, rounds)).toMatchObject({ ratio: 2, isMet: true });
  expect(compareRounds({ ratio: 2.1 }, rounds)).toMatchObject({ ratio: 2, isMet: false });
});

test('an upper limit needs no reference server, and a ratio target is not evaluated without one', () => {
  expect(compareRounds({ atMost: 10 }, { slotkeep: [10] }).isMet).toBe(true);
  expect(compareRounds({ atMost: 10 }, { slotkeep: [11], valkey: [99] }).isMet).toBe(false);
  expect(compareRounds({ ratio: 1 }, { slotkeep: [11] }).isMet).toBeUndefined();
});

test('the mean of ratios is geometric', () => {
  const cases = [2, 8].map((referenceValue) =>
    compareRounds({ ratio: 1 }, { slotkeep: [1], valkey: [referenceValue] }),
  );
  expect(computeMeanRatio(cases)).toBeCloseTo(4);
});
