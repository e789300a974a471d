import { expect, test } from 'vitest';
import { captureLogEntries } from '../../../support/in-process-node.ts';
import { useServer } from '../../../support/index.ts';

const server = useServer({ args: ['--appendonly', 'no'] });
const call = <T>(...args: (string | number)[]) => server.client.call<T>(...args);
const generateNumbered = (count: number, prefix: string) => Array.from({ length: count }, (_, i) => `${prefix}${i}`);
const ENCODING_SAMPLES = [
  ['intset', generateNumbered(20, '')],
  ['listpack', generateNumbered(20, 'm')],
  ['hashtable', generateNumbered(20, 'm'.repeat(70))],
] as const;

test.each([
  [generateNumbered(512, ''), 'intset', '512', 'hashtable'],
  [generateNumbered(127, ''), 'intset', 'word', 'listpack'],
  [generateNumbered(128, ''), 'intset', 'word', 'hashtable'],
  [generateNumbered(128, 'm'), 'listpack', 'word', 'hashtable'],
  [['x'.repeat(64)], 'listpack', 'x'.repeat(65), 'hashtable'],
])('a set changes its encoding at the limits and keeps its members (%#)', async (members, before, added, after) => {
  await call('SADD', 's', ...members);
  expect(await call('OBJECT', 'ENCODING', 's')).toBe(before);
  await call('SADD', 's', added);
  expect(await call('OBJECT', 'ENCODING', 's')).toBe(after);
  expect((await call<string[]>('SMEMBERS', 's')).sort()).toEqual([...members, added].sort());
});

test('set operations treat a missing key as an empty set', async () => {
  await call('SADD', 'a', 1, 2, 3);
  await call('SADD', 'b', 2, 3, 'x');
  expect(await call('SINTER', 'a', 'b')).toEqual(['2', '3']);
  expect(await call('SUNION', 'a', 'missing', 'b')).toEqual(['1', '2', '3', 'x']);
  expect(await call('SDIFF', 'b', 'a', 'missing')).toEqual(['x']);
  expect(await call('SINTERCARD', 2, 'a', 'b', 'LIMIT', 1)).toBe(1);
  expect(await call('SUNIONSTORE', 'a', 'a', 'b')).toBe(4);
  expect(await call('SINTERSTORE', 'a', 'a', 'missing')).toBe(0);
  expect(await call('EXISTS', 'a')).toBe(0);
});

test.each(ENCODING_SAMPLES)('every member of a %s is sampled about equally often', async (_encoding, members) => {
  await call('SADD', 's', ...members);
  for (const count of [2, 10, -2, -40]) {
    const rounds = 8000 / Math.abs(count);
    const samples = await Promise.all(Array.from({ length: rounds }, () => call<string[]>('SRANDMEMBER', 's', count)));
    if (count > 0) expect(samples.every((sample) => new Set(sample).size === count)).toBe(true);
    const all = samples.flat();
    // 400 each is expected, with a standard deviation under 20.
    for (const member of members)
      expect(Math.abs(all.filter((sample) => sample === member).length - 400)).toBeLessThan(140);
  }
});

test.each(ENCODING_SAMPLES)('SPOP removes from a %s exactly the members in its reply', async (_encoding, members) => {
  await call('SADD', 's', ...members);
  const popped = [await call('SPOP', 's', 2), await call('SPOP', 's'), await call('SPOP', 's', 12)].flat();
  expect([...popped, ...(await call<string[]>('SMEMBERS', 's'))].sort()).toEqual([...members].sort());
  expect(await call('SPOP', 's', 99)).toHaveLength(5);
  expect(await call('EXISTS', 's')).toBe(0);
});

test('SPOP is logged as the removal of its members', async () => {
  expect(await captureLogEntries(0, ['SADD s a'], 'SPOP s')).toEqual(['SREM s a']);
  expect(await captureLogEntries(0, ['SADD s a b'], 'SPOP s 2')).toEqual(['DEL s']);
  expect((await captureLogEntries(0, ['SADD s a b c'], 'SPOP s 2')).join()).toMatch(/^SREM s [abc] [abc]$/);
});

test('a huge negative count is rejected', async () => {
  await call('SADD', 's', 'a');
  expect(await server.client.send('SRANDMEMBER', 's', -10_000_001)).toBe(
    '-ERR value is out of range, a negative count must be at least -10000000\r\n',
  );
});

test('pipelined lookups in a large set are correct, among requests that are malformed or for another type', async () => {
  await call('SADD', 's', ...generateNumbered(5000, 'm'));
  await call('SET', 'text', 'x');
  server.client.write('SISMEMBER s m1\r\nSISMEMBER s\r\nSISMEMBER text x\r\nSREM s m1\r\nSISMEMBER s m1\r\n');
  expect(await Promise.all(Array.from({ length: 5 }, () => server.client.next()))).toEqual([
    ':1\r\n',
    "-ERR wrong number of arguments for 'sismember' command\r\n",
    '-WRONGTYPE Operation against a key holding the wrong kind of value\r\n',
    ':1\r\n',
    ':0\r\n',
  ]);
});

test('SSCAN returns each member of a large set once', async () => {
  const members = generateNumbered(3000, 'm');
  await call('SADD', 's', ...members);
  const seen: string[] = [];
  let cursor = '0';
  do {
    const [next, found] = await call<[string, string[]]>('SSCAN', 's', cursor, 'COUNT', 100);
    expect(found.length).toBeLessThan(110);
    seen.push(...found);
    cursor = next;
  } while (cursor !== '0');
  expect(seen.sort()).toEqual(members.sort());
});
