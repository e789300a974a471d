/** Checks a list against its history: `append` of a unique value, and `length`. Both return the list's length. */
import { type Call, createFindings, type Finding, filterCalls } from './history.ts';
import { findDecreases } from './monotonic.ts';

export function checkAppends(key: string, calls: readonly Call[], list: readonly string[]): Finding[] {
  const counts = new Map<string | undefined, number>();
  for (const value of list) counts.set(value, (counts.get(value) ?? 0) + 1);
  const appends = filterCalls(calls, 'append');
  const acknowledged = filterCalls(calls, 'append', 'done');
  const appendedValues = new Set(appends.map(({ argument }) => argument));
  const unknownValues = list.filter((value) => !appendedValues.has(value));
  const lost = acknowledged.filter(({ argument }) => !counts.has(argument));
  const duplicated = appends.filter(({ argument }) => (counts.get(argument) ?? 0) > 1);
  const rejected = filterCalls(calls, 'append', 'failed').filter(({ argument }) => counts.has(argument));
  const misplaced = acknowledged.filter(
    ({ argument, result }) => counts.has(argument) && list[Number(result) - 1] !== argument,
  );
  const decreases = findDecreases(calls, 'append');
  return [
    ...createFindings('lost', `${key} is missing acknowledged writes`, lost),
    ...createFindings('extra', `${key} contains duplicated writes`, duplicated),
    ...createFindings('extra', `${key} contains rejected writes`, rejected),
    ...createFindings(
      'extra',
      `${key} contains values that no client wrote, such as ${unknownValues[0]}`,
      [],
      unknownValues.length,
    ),
    ...createFindings('stale', `${key} contains writes at a different index than their replies reported`, misplaced),
    ...createFindings('stale', `The observed length of ${key} decreased`, decreases.flat(), decreases.length),
  ];
}

/**
 * Returns the longest interval between two acknowledged appends that are in `list`, or from the last one to `endMs`.
 */
export function findLongestGapMs(calls: readonly Call[], list: readonly string[], endMs: number): number {
  const retainedValues = new Set<string | undefined>(list);
  const times = filterCalls(calls, 'append', 'done')
    .filter(({ argument }) => retainedValues.has(argument))
    .map(({ endedAtMs }) => endedAtMs)
    .sort((a, b) => a - b);
  return [...times, endMs].reduce((gapMs, atMs, index) => Math.max(gapMs, atMs - (times[index - 1] ?? 0)), 0);
}
