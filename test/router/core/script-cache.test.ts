/** The limits of the script cache. */
import { createHash } from 'node:crypto';
import { expect, test } from 'vitest';
import { Args } from '../../../node/protocol/args.ts';
import { ScriptCache } from '../../../router/core/script-cache.ts';

const isCached = (cache: ScriptCache, source: string) =>
  cache.get(createHash('sha1').update(source).digest('hex')) !== undefined;

test('the last 10,000 scripts are kept', () => {
  const cache = new ScriptCache();
  for (let i = 0; i <= 10_000; i++) cache.add(Args.from([`return ${i}`]), 0);
  expect([0, 1, 10_000].map((i) => isCached(cache, `return ${i}`))).toEqual([false, true, true]);
});

test("a script keeps no slab of Node's buffer pool alive", () => {
  const cache = new ScriptCache();
  cache.add(Args.from(['return 1']), 0);
  expect(cache.get('e0e1f9fabfc9d4800c877a703b823ac0578ff8db')?.buffer.byteLength).toBe('return 1'.length);
});

test('a script above 64 MB evicts no other', () => {
  const cache = new ScriptCache();
  cache.add(Args.from(['return 1']), 0);
  cache.add(Args.from(['-'.repeat(64 * 2 ** 20 + 1)]), 0);
  expect(isCached(cache, 'return 1')).toBe(true);
});
