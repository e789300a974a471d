/** A sorted-set result past its limit is rejected before any member is copied. */
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { ScoredList } from '../../../../node/types/sorted-set/scored-list.ts';
import { openNode } from '../../../support/in-process-node.ts';
import { suiteScope } from '../../../support/scope.ts';

const MIB = 2 ** 20;
const TOO_LARGE = '-ERR the result would exceed 1 GB or 67108864 members\r\n';
const node = await openNode([], { scope: suiteScope() });
const add = vi.spyOn(ScoredList.prototype, 'add');

// The limit is a thousandth of the real one, so that the sets need not fill a gigabyte.
vi.mock('../../../../node/types/sorted-set/result-limits.ts', async (importOriginal) => {
  const original = await importOriginal<typeof import('../../../../node/types/sorted-set/result-limits.ts')>();
  return { ...original, MAX_RESULT_BYTES: 2 ** 20 };
});

function fillSortedSet(key: string, firstIndex: number, count: number): void {
  for (let index = firstIndex; index < firstIndex + count; index++) {
    node.call('ZADD', key, index, String(index).padStart(MIB / 1024, 'm'));
  }
}

beforeAll(() => {
  fillSortedSet('low', 0, 600);
  fillSortedSet('high', 600, 600);
  fillSortedSet('all', 0, 1200);
  fillSortedSet('shifted', 100, 1200);
  fillSortedSet('overlap', 176, 1200);
  fillSortedSet('few', 0, 10);
  fillSortedSet('limit', 0, 1024);
  fillSortedSet('other', 2000, 600);
});

afterAll(() => node.removeAllKeys());

test.each([
  'ZUNION 1 all',
  'ZUNIONSTORE result 2 low high',
  'ZINTERSTORE result 1 all',
  'ZINTER 2 all shifted',
  'ZDIFF 2 all few',
  'ZDIFFSTORE result 1 all',
])('%s is rejected without building the result', (line) => {
  add.mockClear();
  expect(node.send(...line.split(' '))).toBe(TOO_LARGE);
  expect(add.mock.calls.length).toBe(0);
});

test.each([
  ['ZUNIONSTORE result 3 low low few', 600],
  ['ZUNIONSTORE result 2 limit low', 1024],
  ['ZINTERSTORE result 2 all high', 600],
  ['ZINTERSTORE result 2 all overlap', 1024],
  ['ZDIFFSTORE result 2 all low', 600],
  [`ZDIFFSTORE result 9 low other few${' missing'.repeat(6)}`, 590],
])('%s fits the limit although its operands do not', (line, expectedCount) => {
  expect(node.call(...line.split(' '))).toBe(expectedCount);
});
