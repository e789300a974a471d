/** A full cache whose values change size. */
import { expect, onTestFinished, test, vi } from 'vitest';
import { getResidentBytes } from '../../../node/memory/arenas.ts';
import { openNode } from '../../support/in-process-node.ts';

const LIMIT_BYTES = 32 * 1024 * 1024;

test('writes that starve background tasks still keep resident memory near the limit', async () => {
  vi.useFakeTimers({ toFake: ['setImmediate'] });
  onTestFinished(() => void vi.useRealTimers());
  const node = await openNode();
  // No slice ends early, however slow the machine is.
  node.keyspace.background.sliceMs = Number.POSITIVE_INFINITY;
  node.evictor.setPolicy('allkeys-random');
  node.evictor.maxBytes = LIMIT_BYTES;

  for (const sizeBytes of [700, 3000, 12_000]) {
    const value = 'x'.repeat(sizeBytes);
    for (let i = 0; i < LIMIT_BYTES / sizeBytes; i++) node.run(`SET ${sizeBytes}:${i} ${value}`);
  }

  expect(node.keyspace.stats.evictedKeys).toBeGreaterThan(30_000);
  // Without compaction the first two sizes keep nearly all their slabs, which makes 2.4 times the limit.
  expect(getResidentBytes()).toBeLessThan(1.5 * LIMIT_BYTES);
});
