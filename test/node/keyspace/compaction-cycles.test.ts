/** Compaction during a mass deletion. */
import { expect, onTestFinished, test, vi } from 'vitest';
import { getResidentBytes } from '../../../node/memory/arenas.ts';
import { openNode } from '../../support/in-process-node.ts';

const KEY_COUNT = 20_000;
const VALUE = 'x'.repeat(4000);

test('memory that is freed during a compaction cycle is compacted by the next cycle', async () => {
  vi.useFakeTimers({ toFake: ['setImmediate'] });
  onTestFinished(() => vi.useRealTimers());
  const node = await openNode();
  node.keyspace.background.sliceMs = 0;
  for (let i = 0; i < KEY_COUNT; i++) node.run(`SET k${i} ${VALUE}`);
  for (let i = 0; i < KEY_COUNT; i += 10) node.run(`GETDEL k${i}`);
  node.compactor.requestCycle();
  node.compactor.tick();
  vi.advanceTimersToNextTimer();
  expect(node.compactor.isRunning).toBe(true);

  for (let i = 0; i < KEY_COUNT; i++) if (i % 10 !== 1) node.run(`GETDEL k${i}`);
  for (let second = 1; second <= 4; second++) {
    vi.runAllTimers();
    node.keyspace.unit.nowMs += 1000;
    node.compactor.tick();
  }

  expect(getResidentBytes()).toBeLessThan(20_000_000);
});
