/** CL.THROTTLE, with a frozen clock. */
import { expect, test } from 'vitest';
import { openNode } from '../../../support/in-process-node.ts';

const NOW_MS = 1_700_000_000_000;

async function createNode() {
  const node = await openNode([], { nowMs: NOW_MS });
  const throttleKey = (args: string) =>
    node
      .run(`CL.THROTTLE k ${args}`)
      .reply.match(/(?<=:)-?\d+/g)
      ?.map(Number);
  return { node, throttleKey };
}

test('allows a burst, then one request for each interval', async () => {
  const { node, throttleKey } = await createNode();
  expect(throttleKey('1 30 60')).toEqual([0, 2, 1, -1, 2]);
  expect(throttleKey('1 30 60')).toEqual([0, 2, 0, -1, 4]);
  expect(throttleKey('1 30 60')).toEqual([1, 2, 0, 2, 4]);
  node.keyspace.unit.nowMs += 1999;
  expect(throttleKey('1 30 60')).toEqual([1, 2, 0, 1, 3]);
  node.keyspace.unit.nowMs += 1;
  expect(throttleKey('1 30 60')).toEqual([0, 2, 0, -1, 4]);
  node.keyspace.unit.nowMs += 60_000;
  expect(throttleKey('1 30 60')).toEqual([0, 2, 1, -1, 2]);
});

test('accepts a quantity, consumes nothing with 0, and has no retry time above the limit', async () => {
  const { throttleKey } = await createNode();
  expect(throttleKey('9 1 1 4')).toEqual([0, 10, 6, -1, 4]);
  expect(throttleKey('9 1 1 0')).toEqual([0, 10, 6, -1, 4]);
  expect(throttleKey('9 1 1 11')).toEqual([1, 10, 6, -1, 4]);
});

test('logs an allowed request as a SET with an expiry time, and does not log a rejected one', async () => {
  const { node } = await createNode();
  expect(node.run('CL.THROTTLE k 0 3 1').logged.at(-1)).toBe('SET k 1700000000333333333 PXAT 1700000000334');
  expect(node.run('CL.THROTTLE k 0 3 1').logged).toEqual([]);
});

test.each([
  ['1 0 60', 'count and period must be positive'],
  ['1 1 0', 'count and period must be positive'],
  ['1 1 1 -1', 'max_burst and quantity must not be negative'],
  ['1 2000000000 1', 'the rate must not exceed one per nanosecond'],
  ['9223372036854775807 1 1', 'max_burst is too large for this rate: it would not be restored before the year 2262'],
])('refuses %s', async (args, error) => {
  expect((await createNode()).node.run(`CL.THROTTLE k ${args}`)).toEqual({ reply: `-ERR ${error}\r\n`, logged: [] });
});

test('does not change a string that is not a timestamp', async () => {
  const { node } = await createNode();
  node.run('SET k text');
  expect(node.run('CL.THROTTLE k 1 1 1')).toEqual({
    reply: '-ERR value is not an integer or out of range\r\n',
    logged: [],
  });
});
