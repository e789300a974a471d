/** Checks a monotonically increasing number: a counter, the length of a list or a fencing token. */
import type { Call } from './history.ts';

/**
 * Returns pairs of calls in which the second started after the first had ended but returned a lower value. A call of
 * `incrementOp` must return a strictly higher value. The maximum is reset after each decrease, so one decrease yields
 * one pair.
 */
export function findDecreases(calls: readonly Call[], incrementOp: string): [Call, Call][] {
  const doneCalls = calls.filter(({ outcome }) => outcome === 'done');
  const callsByEndTime = doneCalls.toSorted((a, b) => a.endedAtMs - b.endedAtMs);
  const decreases: [Call, Call][] = [];
  let highestCall: Call | undefined;
  let endedCount = 0;
  for (const call of doneCalls.toSorted((a, b) => a.startedAtMs - b.startedAtMs)) {
    for (; callsByEndTime[endedCount].endedAtMs < call.startedAtMs; endedCount++) {
      if (!highestCall || Number(callsByEndTime[endedCount].result) > Number(highestCall.result))
        highestCall = callsByEndTime[endedCount];
    }
    if (highestCall && Number(call.result) < Number(highestCall.result) + (call.op === incrementOp ? 1 : 0)) {
      decreases.push([highestCall, call]);
      highestCall = undefined;
    }
  }
  return decreases;
}
