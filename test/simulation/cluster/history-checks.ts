/** Checks the history of a workload, and the data that it has left, against the guarantees. */
import { isDeepStrictEqual } from 'node:util';
import { checkAppends } from '../../../scripts/chaos/check/appends.ts';
import type { Call } from '../../../scripts/chaos/check/history.ts';
import { findViolations, type Operation } from '../../../scripts/chaos/check/linearizable.ts';
import { findDecreases } from '../../../scripts/chaos/check/monotonic.ts';
import type { GroupData } from './final-data.ts';
import { FIXED_GROUPS, type KeyGroup, listFillerKeys } from './key-groups.ts';
import { checkInvariant, Violation } from './violation.ts';
import { type ClockSample, LARGE_KEY_FIELDS, parseValue, type Workload } from './workload.ts';

/** A replica measures its clock skew to within a round trip, which the lease bounds. */
const CLOCK_TOLERANCE_MS = 1000;
/** The speeds of two monotonic clocks may differ by this factor. */
const MAX_CLOCK_RATE = 1.1;

function createHistoryViolation(message: string, evidence: readonly object[]): Violation {
  return new Violation('history', [message, ...evidence.map((call) => `  ${JSON.stringify(call)}`)].join('\n'));
}

/** Returns when `call` took effect at the latest. */
function getEffectiveEndMs({ outcome, endedAtMs }: Call): number {
  return outcome === 'done' ? endedAtMs : Number.POSITIVE_INFINITY;
}

/**
 * The linearizability check needs distinct values, and all deletions write the same one. So a deletion counts there as
 * a write that nobody reads, and reads of a missing key are left to `checkMissingReads`.
 */
function toOperations(call: Call): Operation[] {
  const { key, op, argument, outcome, result, startedAtMs } = call;
  const interval = { key, startedAt: startedAtMs, endedAt: getEffectiveEndMs(call) };
  const operations: Operation[] = [];
  if (op !== 'set' && outcome === 'done' && result !== null)
    operations.push({ ...interval, kind: 'read', value: `${result}` });
  if (argument !== undefined && outcome !== 'failed') operations.push({ ...interval, kind: 'write', value: argument });
  return operations;
}

/** A key may be missing only if some deletion can have come after each SET that had ended before the read began. */
function checkMissingReads(calls: readonly Call[]): void {
  const writes = calls.filter(({ op, outcome }) => op === 'set' && outcome === 'done');
  const deletions = calls.filter(({ op, outcome, result }) => op === 'delete' && (outcome === 'unknown' || result));
  for (const read of calls) {
    if (read.op === 'set' || read.outcome !== 'done' || read.result !== null) continue;
    const canFollow = (write: Call) =>
      deletions.some(
        (deletion) => deletion.startedAtMs <= read.endedAtMs && getEffectiveEndMs(deletion) >= write.startedAtMs,
      );
    const lastWrite = writes
      .filter(({ endedAtMs }) => endedAtMs < read.startedAtMs)
      .reduce<Call | undefined>(
        (last, write) => (last && last.startedAtMs > write.startedAtMs ? last : write),
        undefined,
      );
    if (lastWrite && !canFollow(lastWrite)) {
      throw createHistoryViolation(`${read.key} was missing after an acknowledged write`, [lastWrite, read]);
    }
  }
}

function checkRegister(calls: readonly Call[]): void {
  const [violation] = findViolations(calls.flatMap(toOperations));
  if (violation) throw createHistoryViolation(`${violation.key}: ${violation.reason}`, violation.operations);
  checkMissingReads(calls);
}

function checkList(key: string, calls: readonly Call[], list: readonly string[]): void {
  const [finding] = checkAppends(key, calls, list);
  if (finding) throw createHistoryViolation(finding.message, finding.calls);
}

function checkClock(tag: string, samples: readonly ClockSample[]): void {
  for (const [index, sample] of samples.entries()) {
    const previous = samples[index - 1];
    if (previous === undefined || previous.endedAtMs > sample.startedAtMs) continue;
    const advanceMs = sample.shardTimeMs - previous.shardTimeMs;
    const elapsedMs = sample.endedAtMs - previous.startedAtMs;
    checkInvariant(
      advanceMs <= elapsedMs * MAX_CLOCK_RATE + CLOCK_TOLERANCE_MS,
      'clock-jump',
      `The time of the shard of ${tag} advanced by ${advanceMs} ms in the ${elapsedMs} ms before ${sample.endedAtMs}`,
    );
  }
}

/** Checks the calls that ended before `endMs`. Later calls count as having an unknown outcome. */
export function checkCalls(workload: Workload, endMs: number): void {
  for (const [key, allCalls] of workload.callsByKey) {
    const calls = allCalls.map((call): Call => (call.endedAtMs < endMs ? call : { ...call, outcome: 'unknown' }));
    if (key.endsWith('register')) checkRegister(calls);
    else for (const pair of findDecreases(calls, 'append')) throw createHistoryViolation(`${key} has shrunk`, pair);
  }
}

/** Shards do not share a clock, so only the groups that stay with their shard are checked. */
export function checkClocks(workload: Workload, endMs: number): void {
  for (const group of FIXED_GROUPS) {
    const samples = workload.clockSamples.get(group) ?? [];
    checkClock(
      group.tag,
      samples.filter(({ endedAtMs }) => endedAtMs < endMs),
    );
  }
}

/** `data` was read after all calls had ended. */
export function checkFinalData(workload: Workload, group: KeyGroup, data: GroupData): void {
  const { tag } = group;
  const { fillerCount, hasLargeKey, groups } = workload.options;
  const getCalls = (name: string) => workload.callsByKey.get(tag + name) ?? [];
  const times = { startedAtMs: Number.MAX_VALUE, endedAtMs: Number.MAX_VALUE };
  const finalRead = { via: 'final read', key: `${tag}register`, op: 'get', outcome: 'done', ...times } as const;
  checkRegister([...getCalls('register'), { ...finalRead, result: parseValue(data.register) }]);
  checkList(`${tag}list`, getCalls('list'), data.list);
  checkList(`${tag}journal`, getCalls('journal'), data.journal);

  const sortedIds = data.journal.toSorted();
  const comparisons = {
    counter: [Number(data.counter), data.journal.length],
    hash: [data.hash, sortedIds],
    set: [data.set, sortedIds],
    'sorted-set': [data.sortedSet, sortedIds],
    stream: [data.stream.map(([, [, id]]) => id), data.journal],
    filler: [data.filler, listFillerKeys(group, fillerCount)],
    large: [data.large, hasLargeKey && group === groups.at(-1) ? LARGE_KEY_FIELDS : []],
  };
  for (const [name, [actual, expected]] of Object.entries(comparisons)) {
    checkInvariant(isDeepStrictEqual(actual, expected), 'history', `${tag}${name} does not match what was written`);
  }
}
