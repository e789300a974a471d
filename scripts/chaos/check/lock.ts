/** Checks a lock against its history: `acquire` returns a fencing token or null, and `release` takes that token. */
import { type Call, createFindings, type Finding, filterCalls } from './history.ts';
import { findDecreases } from './monotonic.ts';

export function checkLock(key: string, calls: readonly Call[], leaseMs: number): Finding[] {
  const grants = filterCalls(calls, 'acquire', 'done').filter(({ result }) => result !== null);
  const releases = new Map(filterCalls(calls, 'release').map((call) => [`${call.via} ${call.argument}`, call]));
  /** The client definitely holds the lock from the end of its `acquire` call until the returned time. */
  const getHeldUntilMs = ({ via, result, startedAtMs }: Call) =>
    Math.min(startedAtMs + leaseMs, releases.get(`${via} ${result}`)?.startedAtMs ?? Number.POSITIVE_INFINITY);

  const overlaps: Call[][] = [];
  let holder: Call | undefined;
  for (const grant of grants.toSorted((a, b) => a.endedAtMs - b.endedAtMs)) {
    if (getHeldUntilMs(grant) <= grant.endedAtMs) continue;
    if (holder && grant.endedAtMs < getHeldUntilMs(holder)) overlaps.push([holder, grant]);
    if (!holder || getHeldUntilMs(grant) > getHeldUntilMs(holder)) holder = grant;
  }
  const lastGrantByToken = new Map(grants.map((grant) => [grant.result, grant]));
  const decreases = findDecreases(grants, 'acquire');
  return [
    ...createFindings('lock', `${key} had two holders at once`, overlaps.flat(), overlaps.length),
    ...createFindings(
      'lock',
      `${key} issued duplicate tokens`,
      grants.filter((grant) => lastGrantByToken.get(grant.result) !== grant),
    ),
    ...createFindings('lock', `The token of ${key} did not increase`, decreases.flat(), decreases.length),
  ];
}
