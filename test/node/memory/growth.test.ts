/** Operations whose cost must not grow with the node's existing state. Each would take minutes if it did. */
import { expect, test } from 'vitest';
import { MemoryBudgets } from '../../../node/memory/budget.ts';
import { Reader, TrackingTable } from '../../../node/tracking/tracking-table.ts';
import { readInfoNumber, useServer } from '../../support/index.ts';

const server = useServer({ args: ['--appendonly', 'no'] });

function createStrings(count: number, format: (index: number) => string): string[] {
  return Array.from({ length: count }, (_, index) => format(index));
}

test('adding and deleting one ACL user does not depend on the number of users', async () => {
  const { client } = server;
  const names = createStrings(30_000, (index) => `user${index}`);
  await Promise.all(names.map((name) => client.call('ACL', 'SETUSER', name, 'on', `~${name}:*`, '+get')));
  expect(await client.call('ACL', 'USERS')).toHaveLength(names.length + 1);
  await Promise.all(names.map((name) => client.call('ACL', 'DELUSER', name)));
  expect(await client.call('ACL', 'USERS')).toEqual(['default']);
});

test.each<[string, (index: number) => string]>([
  ['key patterns', (index) => `~key:${index}`],
  ['channel patterns', (index) => `&channel:${index}`],
  ['passwords', (index) => `>${index}`],
  ['first arguments', (index) => `+get|${index}`],
  ['selectors', () => '()'],
])('one ACL SETUSER takes linear time in its %s', async (_, format) => {
  const { client } = server;
  const ruleCount = 100_000;
  await client.call('ACL', 'SETUSER', 'large', 'reset', ...createStrings(ruleCount, format));
  const [, line] = await client.call<string[]>('ACL', 'LIST');
  expect(line.split(' ').length).toBeGreaterThan(ruleCount);
});

test('the tracking table finds long keys of one length in constant time', async () => {
  const { client } = server;
  await client.call('CLIENT', 'TRACKING', 'ON');
  await client.call('EVAL', "for i = 100001, 110000 do redis.call('GET', ARGV[1] .. i) end", 0, 'k'.repeat(16_400));
  expect(await readInfoNumber(client, 'tracking_total_keys')).toBe(10_000);
});

test('a hot key enters and leaves a large tracking table in constant time', () => {
  const table = new TrackingTable(new MemoryBudgets().trackingTable);
  const reader = new Reader(1);
  const keys = createStrings(270_000, (index) => `key:${index}`);
  for (const key of keys) table.add(key, reader);
  for (let cycle = 0; cycle < 500_000; cycle++) {
    table.add('hot', reader);
    table.take('hot');
  }
  expect([table.keyCount, table.findEvictionCandidate(1)]).toEqual([keys.length, keys[0]]);
  table.clear();
});
