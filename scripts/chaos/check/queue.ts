/**
 * Checks a drained delay queue. `add` takes "job delayMs", `take` returns a job or null, and `ack` takes a job and
 * returns 1 if it removed it. A job may be delivered many times, but never after such an `ack`.
 */
import { type Call, createFindings, type Finding, filterCalls } from './history.ts';

/** Tolerance for the server's separate clock, which has millisecond resolution. */
const CLOCK_TOLERANCE_MS = 5;

export function checkQueue(key: string, calls: readonly Call[]): Finding[] {
  const getJob = ({ argument }: Call): Call['result'] => String(argument).split(' ')[0];
  const adds = new Map(filterCalls(calls, 'add', 'done', 'unknown').map((call) => [getJob(call), call]));
  const acks = new Map(
    filterCalls(calls, 'ack', 'done').flatMap((call) => (call.result === 1 ? [[getJob(call), call]] : [])),
  );
  const takes = filterCalls(calls, 'take', 'done').filter(({ result }) => result !== null);
  const delivered = new Set(takes.map(({ result }) => result));
  const isEarly = ({ result, endedAtMs }: Call) => {
    const add = adds.get(result);
    return add && endedAtMs + CLOCK_TOLERANCE_MS < add.startedAtMs + Number(add.argument?.split(' ')[1]);
  };
  const isAfterAck = ({ result, startedAtMs }: Call) => startedAtMs > (acks.get(result)?.endedAtMs ?? startedAtMs);
  return [
    ...createFindings(
      'lost',
      `Jobs of ${key} were never delivered`,
      filterCalls(calls, 'add', 'done').filter((add) => !delivered.has(getJob(add))),
    ),
    ...createFindings(
      'extra',
      `Jobs of ${key} were delivered but never added`,
      takes.filter(({ result }) => !adds.has(result)),
    ),
    ...createFindings(
      'extra',
      `Jobs of ${key} were redelivered after they were acknowledged`,
      takes.filter(isAfterAck),
    ),
    ...createFindings('early', `Jobs of ${key} were delivered before their delay had elapsed`, takes.filter(isEarly)),
  ];
}
