/** Checks a counter against its history of `increment` and `read` calls. Both return the counter's value. */
import { type Call, createFindings, type Finding, filterCalls } from './history.ts';
import { findDecreases } from './monotonic.ts';

export function checkCounter(key: string, calls: readonly Call[], value: number): Finding[] {
  const acknowledged = filterCalls(calls, 'increment', 'done');
  const unknownCount = filterCalls(calls, 'increment', 'unknown').length;
  const lastCallByResult = new Map(acknowledged.map((call) => [call.result, call]));
  // Increments with an unknown outcome can mask lost ones in the final value, but duplicate replies still reveal the
  // loss.
  const lost = acknowledged.filter((call) => Number(call.result) > value || lastCallByResult.get(call.result) !== call);
  const summary = `${key} is ${value} after ${acknowledged.length} acknowledged increments and ${unknownCount} unknown`;
  const decreases = findDecreases(calls, 'increment');
  return [
    ...createFindings('lost', summary, lost),
    ...createFindings('extra', summary, [], value - acknowledged.length - unknownCount),
    ...createFindings('stale', `The observed value of ${key} decreased`, decreases.flat(), decreases.length),
  ];
}
