/** Tests the linearizability checker with examples, and against an exhaustive search of all orders. */
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { findViolations, type Operation } from '../../../scripts/chaos/check/linearizable.ts';

const NEVER = Number.POSITIVE_INFINITY;
const defineOperation =
  (kind: Operation['kind']) =>
  (value: string | null, startedAt: number, endedAt: number): Operation => ({
    key: 'k',
    kind,
    value,
    startedAt,
    endedAt,
  });
const [read, write] = [defineOperation('read'), defineOperation('write')];

test.each<[string, Operation[], string | undefined]>([
  ['a read during a write sees either value', [write('a', 0, 9), read(null, 1, 2), read('a', 3, 4)], undefined],
  ['a write without a reply takes effect late', [write('a', 0, NEVER), write('b', 1, 2), read('a', 3, 4)], undefined],
  ['an acknowledged write is lost', [write('a', 0, 1), read(null, 2, 3)], 'a write was lost'],
  [
    'a value appears and then disappears',
    [write('a', 0, NEVER), read('a', 1, 2), read(null, 3, 4)],
    'a write was lost',
  ],
  ['a value that was never written', [read('a', 0, 1)], 'no client wrote'],
  ['a value that is read before its write', [read('a', 0, 1), write('a', 2, 3)], 'before it was written'],
])('%s', (_, history, reason) => {
  expect(findViolations(history).map((violation) => violation.reason)).toEqual(
    reason ? [expect.stringContaining(reason)] : [],
  );
});

function hasOrder(remaining: Operation[], value: string | null): boolean {
  if (remaining.length === 0) return true;
  return remaining.some((next) => {
    if (remaining.some((other) => other.endedAt < next.startedAt) || (next.kind === 'read' && next.value !== value))
      return false;
    return hasOrder(
      remaining.filter((other) => other !== next),
      next.value,
    );
  });
}

test('the checker agrees with an exhaustive search of all orders', async () => {
  const span = fc.tuple(fc.nat(12), fc.nat(5));
  const writes = fc.array(span, { maxLength: 4 });
  const reads = fc.array(fc.tuple(span, fc.nat(4)), { maxLength: 4 });
  const property = fc.property(writes, reads, (writeSpans, readSpans) => {
    const history = writeSpans.map(([startedAt, length], index) =>
      write(`${index}`, startedAt, length === 5 ? NEVER : startedAt + length),
    );
    for (const [[startedAt, length], choice] of readSpans) {
      history.push(read(choice < writeSpans.length ? `${choice}` : null, startedAt, startedAt + length));
    }
    expect(findViolations(history).length === 0).toBe(hasOrder(history, null));
  });
  await fc.assert(property, { seed: 1, numRuns: 3000 });
});
