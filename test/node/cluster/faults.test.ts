/** Six real nodes with default settings lose no acknowledged write to a fault, and show no stale value. */
import { test } from 'vitest';
import { FAULTS, runFault } from '../../../scripts/bench/rows/faults.ts';

test.for(FAULTS)('$name', { timeout: 120_000 }, async (fault, { annotate, expect, skip }) => {
  skip(process.platform !== 'linux', 'needs more loopback addresses than 127.0.0.1');

  const { acknowledgedCount, lostCount, violations, longestGapMs, failedCount } = await runFault('slotkeep', fault);

  expect({ lostCount, violations }).toEqual({ lostCount: 0, violations: [] });
  if (fault.name === 'rolling restart') expect(failedCount).toBe(0);
  await annotate(`${acknowledgedCount} writes kept; the longest gap was ${Math.round(longestGapMs)} ms`);
});
