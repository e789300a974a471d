/**
 * Checks linearizability: each key's history must be consistent with a single copy that applied each
 * operation at some instant between its start and its end.
 *
 * In general that is NP-complete. Here no value is written to a key twice, so each read identifies its
 * write, and the check takes O(n log n), after Gibbons and Korach. Take a write and its reads as a
 * group. Group A must precede group B if something in A ended before something in B started. The
 * history is linearizable unless two groups must each precede the other, or a read precedes its write.
 */

export interface Operation {
  readonly key: string;
  readonly kind: 'read' | 'write';
  /** Null for a read of a missing key. All keys are initially missing. */
  readonly value: string | null;
  /** All clients share one clock. Operations whose intervals touch count as concurrent. */
  readonly startedAt: number;
  /** Infinity if no reply arrived: such a write may take effect at any later time, or never. */
  readonly endedAt: number;
}

export interface Violation {
  readonly key: string;
  readonly reason: string;
  /** A small subset of the history that demonstrates the violation. */
  readonly operations: readonly Operation[];
}

interface Group {
  readonly write: Operation;
  firstToEnd: Operation;
  lastToStart: Operation;
}

/** Returns the first violation of each key. `history` must omit operations that were rejected without executing. */
export function findViolations(history: Iterable<Operation>): Violation[] {
  const byKey = new Map<string, Operation[]>();
  for (const operation of history) {
    const operations = byKey.get(operation.key);
    if (operations) operations.push(operation);
    else byKey.set(operation.key, [operation]);
  }
  return [...byKey].flatMap(([key, operations]) => checkKey(key, operations) ?? []);
}

function checkKey(key: string, operations: readonly Operation[]): Violation | undefined {
  const beforeStartAt = Number.NEGATIVE_INFINITY;
  const initialWrite: Operation = { key, kind: 'write', value: null, startedAt: beforeStartAt, endedAt: beforeStartAt };
  const groups = new Map<string | null, Group>();
  for (const write of [initialWrite, ...operations.filter(({ kind }) => kind === 'write')]) {
    if (groups.has(write.value))
      throw new RangeError(`Each write to ${key} needs a unique value, but ${write.value} is repeated`);
    groups.set(write.value, { write, firstToEnd: write, lastToStart: write });
  }

  for (const read of operations) {
    if (read.kind !== 'read' || read.endedAt === Number.POSITIVE_INFINITY) continue;
    const group = groups.get(read.value);
    if (!group) return { key, reason: 'a value was read that no client wrote', operations: [read] };
    if (read.endedAt < group.write.startedAt) {
      return { key, reason: 'a value was read before it was written', operations: [read, group.write] };
    }
    if (read.endedAt < group.firstToEnd.endedAt) group.firstToEnd = read;
    if (read.startedAt > group.lastToStart.startedAt) group.lastToStart = read;
  }

  const pair = findConflict([...groups.values()]);
  if (!pair) return undefined;
  const evidence = new Set(pair.flatMap(({ write, firstToEnd, lastToStart }) => [write, firstToEnd, lastToStart]));
  evidence.delete(initialWrite);
  const reason = 'a value was read after a later one had replaced it: a write was lost, or the read was stale';
  return { key, reason, operations: [...evidence].sort((a, b) => a.startedAt - b.startedAt) };
}

function mustPrecede(a: Group, b: Group): boolean {
  return a.firstToEnd.endedAt < b.lastToStart.startedAt;
}

/** Returns two groups that must each precede the other, or undefined if there are none. */
function findConflict(groups: Group[]): [Group, Group] | undefined {
  groups.sort((a, b) => Math.sign(a.firstToEnd.endedAt - b.firstToEnd.endedAt) || 0);
  // For each prefix of the groups, the one whose last operation starts latest.
  const latest: Group[] = [];
  for (const group of groups) {
    let [low, high] = [0, latest.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (mustPrecede(groups[middle], group)) low = middle + 1;
      else high = middle;
    }
    if (low > 0 && mustPrecede(group, latest[low - 1])) return [latest[low - 1], group];
    const previousLatest = latest.at(-1);
    latest.push(
      previousLatest && previousLatest.lastToStart.startedAt > group.lastToStart.startedAt ? previousLatest : group,
    );
  }
  return undefined;
}
