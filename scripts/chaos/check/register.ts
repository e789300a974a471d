/**
 * Checks a register against its history: `read`, `write` of a unique value, and `swap`, a compare-and-set whose
 * argument is "expected new" and whose result is the previous value.
 *
 * The first pass treats a swap as a read and a write, which does not check its atomicity. A second pass treats each
 * chain of swaps as one value, which must not reappear after another write has replaced it.
 */
import { type Call, createFindings, type Finding, filterCalls } from './history.ts';
import { findViolations, type Operation } from './linearizable.ts';

type TracedOperation = Operation & { readonly call: Call };

function toOperation(call: Call, kind: Operation['kind'], value: Call['result'] | undefined): TracedOperation {
  const endedAt = call.outcome === 'done' ? call.endedAtMs : Number.POSITIVE_INFINITY;
  return { call, key: call.key, kind, value: value as string | null, startedAt: call.startedAtMs, endedAt };
}

function checkLinearizable(operations: TracedOperation[]): Finding[] {
  return findViolations(operations).flatMap(({ key, reason, operations: evidence }) =>
    createFindings(
      'stale',
      `${key}: ${reason}`,
      [...new Set((evidence as TracedOperation[]).map(({ call }) => call))],
      1,
    ),
  );
}

export function checkRegister(key: string, calls: readonly Call[]): Finding[] {
  const writes = filterCalls(calls, 'write', 'done', 'unknown').map((call) =>
    toOperation(call, 'write', call.argument),
  );
  const reads = [...filterCalls(calls, 'read', 'done'), ...filterCalls(calls, 'swap', 'done')].map((call) =>
    toOperation(call, 'read', call.result),
  );
  const readValues = new Set(reads.map(({ value }) => value));
  const swapWrites: TracedOperation[] = [];
  const replacedBy = new Map<string, Call>();
  const chainRoots = new Map<string | null, string>();
  for (const call of filterCalls(calls, 'swap', 'done', 'unknown').sort((a, b) => a.startedAtMs - b.startedAtMs)) {
    const [expected, value] = String(call.argument).split(' ');
    if (call.outcome === 'done' ? call.result !== expected : !readValues.has(value)) continue;
    const earlierSwap = replacedBy.get(expected);
    if (earlierSwap) return createFindings('lost', `${key}: two swaps replaced the same value`, [earlierSwap, call], 1);
    replacedBy.set(expected, call);
    // A client expects only a value that it has read, so the swap that wrote that value started earlier.
    chainRoots.set(value, chainRoots.get(expected) ?? expected);
    swapWrites.push(toOperation(call, 'write', value));
  }
  const firstPassFindings = checkLinearizable([...writes, ...swapWrites, ...reads]);
  if (firstPassFindings.length > 0) return firstPassFindings;
  return checkLinearizable([
    ...writes,
    ...reads.map((read) => ({ ...read, value: chainRoots.get(read.value) ?? read.value })),
  ]);
}
