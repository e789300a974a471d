/** The pool retains its working set, and drops unused buffers. */
import { afterEach, expect, test, vi } from 'vitest';
import { acquireBuffer, releaseBuffer } from '../../../node/protocol/buffer-pool.ts';

vi.mock('../../../node/protocol/real-timers.ts', () => ({
  setTimeout: (callback: () => void, delayMs: number) => setTimeout(callback, delayMs),
}));

const SIZE_BYTES = 128 * 1024;
const acquireBuffers = (count: number) => Array.from({ length: count }, () => acquireBuffer(SIZE_BYTES));

afterEach(() => void vi.useRealTimers());

test('buffers are reused, and dropped after a second without use', () => {
  vi.useFakeTimers();
  const first = acquireBuffers(50);
  const countReused = (count: number) => {
    const acquired = acquireBuffers(count);
    acquired.forEach(releaseBuffer);
    return acquired.filter((buf) => first.includes(buf)).length;
  };
  first.forEach(releaseBuffer);
  vi.advanceTimersByTime(1000);
  expect(countReused(50)).toBe(50);

  vi.advanceTimersByTime(1000);
  expect(countReused(20)).toBe(20);
  vi.advanceTimersByTime(1000);

  expect(countReused(50)).toBe(20);
});
