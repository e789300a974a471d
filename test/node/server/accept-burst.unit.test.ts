import { setImmediate } from 'node:timers/promises';
import { afterEach, expect, test, vi } from 'vitest';
import { systemPlatform } from '../../../node/platform/system/platform.ts';
import { AcceptBurst } from '../../../node/server/net/accept-burst.ts';

afterEach(() => vi.restoreAllMocks());

/**
 * Accepts a connection in each of the first `acceptCount` event loop iterations. Resolves to the iteration that ran a
 * task submitted in iteration 0.
 */
async function measureTaskIteration(acceptCount: number, iterationMs: number): Promise<number> {
  let iteration = 0;
  let taskIteration = -1;
  vi.spyOn(performance, 'now').mockImplementation(() => iteration * iterationMs);
  const burst = new AcceptBurst(systemPlatform);
  for (; taskIteration < 0; iteration++) {
    if (iteration < acceptCount) burst.recordAccept();
    if (iteration === 0) burst.runOrDefer(() => (taskIteration = iteration));
    await setImmediate();
  }
  return taskIteration;
}

test('a task is deferred until an iteration accepts no connection', async () => {
  expect([
    await measureTaskIteration(0, 0),
    await measureTaskIteration(1, 0),
    await measureTaskIteration(20, 0),
  ]).toEqual([0, 1, 20]);
});

test('a continuous stream of connections defers a task by at most 3 ms', async () => {
  expect(await measureTaskIteration(Number.POSITIVE_INFINITY, 0.5)).toBe(6);
});
