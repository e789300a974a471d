/** The behavior of the caches on any server. */

import { expect, test, vi } from 'vitest';
import type { Client } from '../../../client/index.ts';
import { createCache, createWriteBackCache } from '../../../client/patterns/index.ts';
import { waitUntil } from '../../support/index.ts';
import { createRange } from '../support.ts';
import { closeAfterTest, createSpecialName } from './support.ts';

/** Returns a function whose call resolves `started`, and stays pending until `finish` is called. */
function createDeferredCall<T>() {
  const [started, finished] = [Promise.withResolvers<void>(), Promise.withResolvers<T>()];
  const call = () => {
    started.resolve();
    return finished.promise;
  };
  return { call, started: started.promise, finish: finished.resolve };
}

export function describeCaches(connect: () => Client): void {
  test('a cache loads a value, a null or a miss once, until it is invalidated', async () => {
    const source: Record<string, unknown> = { '{a}': { n: 1 }, '}': null };
    const load = vi.fn((key: string) => source[key]);
    const cache = createCache(connect(), createSpecialName(), { load });
    const getAll = () => Promise.all(['{a}', '}', 'none'].map((key) => cache.get(key)));
    expect([await getAll(), await getAll()]).toEqual(Array(2).fill([{ n: 1 }, null, undefined]));
    source.none = 'new';
    await cache.invalidate('none');
    expect([await cache.get('none'), load.mock.calls.length]).toEqual(['new', 4]);
  });

  test('a slow loader neither overwrites a later invalidation nor serves a later read', async () => {
    const name = createSpecialName();
    const cache = createCache<string>(connect(), name);
    const old = createDeferredCall<string>();
    const early = cache.get('k', { load: old.call });
    await old.started;
    await createCache(connect(), name).invalidate('k');
    const late = createDeferredCall<string>();
    const later = cache.get('k', { load: late.call });
    await late.started;
    old.finish('old');
    expect(await early).toBe('old');
    late.finish('new');
    expect([await later, await cache.get('k', { load: () => 'not asked' })]).toEqual(['new', 'new']);
  });

  test('a failed load is not cached, and a dead loader is replaced', async () => {
    const [name, crashingClient] = [createSpecialName(), connect()];
    const cache = createCache(connect(), name);
    await expect(cache.get('k', { load: () => Promise.reject(new Error('down')) })).rejects.toThrow('down');
    const pendingLoad = createDeferredCall();
    const signal = AbortSignal.timeout(50);
    const abandoned = createCache(crashingClient, name, { leaseMs: 200 }).get('k', { load: pendingLoad.call, signal });
    await expect(abandoned).rejects.toMatchObject({ code: 'ABORTED' });
    await pendingLoad.started;
    crashingClient.destroy();
    expect(await cache.get('k', { load: () => 'second' })).toBe('second');
  });

  test('a stale value is served while one refresh runs', async () => {
    const cache = createCache<string>(connect(), createSpecialName(), {
      ttlMs: 1,
      staleMs: 600_000,
      onError: () => {},
    });
    await cache.get('k', { load: () => 'old' });
    const refresh = createDeferredCall<string>();
    const load = vi.fn(refresh.call);
    await waitUntil(async () => (await cache.get('k', { load })) === 'old' && load.mock.calls.length > 0);
    expect(await Promise.all(createRange(20).map(() => cache.get('k', { load })))).toEqual(Array(20).fill('old'));
    expect(load).toHaveBeenCalledTimes(1);
    refresh.finish('new');
    await waitUntil(async () => (await cache.get('k', { load })) === 'new');
  });

  test('TTLs are spread below ttlMs', async () => {
    const client = connect();
    const cache = createCache(client, createSpecialName(), {
      prefix: 'jitter:',
      ttlMs: 1e9,
      jitter: 0.5,
      load: () => 1,
    });
    await Promise.all(createRange(50).map((i) => cache.get(`${i}`)));
    const ttls = await Promise.all((await client.keys('jitter:*')).map((key) => client.pttl(key)));
    expect(ttls.filter((ttl) => ttl > 0.49e9 && ttl <= 1e9)).toHaveLength(50);
    expect(Math.max(...ttls) - Math.min(...ttls)).toBeGreaterThan(0.2e9);
  });

  test.each([
    [true, 'written'],
    [false, 'loaded'],
  ])('with writeAllocate %s, a key that was set and not cached is %s', async (writeAllocate, expected) => {
    const write = vi.fn();
    const cache = createCache(connect(), createSpecialName(), { writeAllocate, write, load: () => 'loaded' });
    await cache.set('k', 'written');
    expect(await cache.get('k')).toBe(expected);
    await cache.set('k', 'again');
    expect([await cache.get('k'), write.mock.calls.flat()]).toEqual(['again', ['k', 'written', 'k', 'again']]);
  });

  test('overlapping or failed writes leave the entry uncached, so the next read loads it', async () => {
    const [client, name] = [connect(), createSpecialName()];
    const createCacheWithWriter = (write: () => unknown) => createCache(client, name, { write, load: () => 'source' });
    const [first, cache] = [createDeferredCall<void>(), createCacheWithWriter(() => {})];
    const overtaken = createCacheWithWriter(first.call).set('k', 'first');
    await first.started;
    await cache.set('k', 'second');
    first.finish();
    await overtaken;
    expect(await cache.get('k')).toBe('source');
    await cache.set('k', 'third');
    await expect(createCacheWithWriter(() => Promise.reject(new Error('down'))).set('k', 'fourth')).rejects.toThrow(
      'down',
    );
    expect(await cache.get('k')).toBe('source');
  });

  test('write-back serves unflushed values, coalesces writes, and retries until the source accepts them', async () => {
    const written: unknown[] = [];
    let remainingFailures = 8;
    const cache = createWriteBackCache(connect(), createSpecialName(), {
      flushDelayMs: 0,
      retryDelayMs: 0,
      load: () => 'source',
      write: (key, value) => (remainingFailures-- > 0 ? Promise.reject(new Error('down')) : written.push([key, value])),
    });
    await Promise.all([cache.set('{a}', 1), cache.set('{a}', [2, ']']), cache.set('gone', undefined)]);
    await Promise.all([cache.invalidate('{a}'), cache.invalidate('gone')]);
    expect([await cache.get('{a}'), await cache.get('gone'), await cache.dirtyCount()]).toEqual([
      [2, ']'],
      undefined,
      2,
    ]);
    closeAfterTest(cache.startFlusher({ pollMs: 5, onError: () => {} }));
    await waitUntil(async () => (await cache.dirtyCount()) === 0);
    expect(written.sort()).toEqual([
      ['gone', undefined],
      ['{a}', [2, ']']],
    ]);
    expect(await cache.get('{a}')).toBe('source');
  });

  test('write-back flushes a key again if it was set during its flush', async () => {
    const written: unknown[] = [];
    const first = createDeferredCall<void>();
    const cache = createWriteBackCache(connect(), createSpecialName(), {
      flushDelayMs: 0,
      load: () => 'source',
      write: (_, value, { version }) => written.push([version, value]) === 1 && first.call(),
    });
    await cache.set('k', 'a');
    closeAfterTest(cache.startFlusher({ concurrency: 2 }));
    await first.started;
    await cache.set('k', 'b');
    first.finish();
    await waitUntil(async () => (await cache.dirtyCount()) === 0);
    expect([written, await cache.get('k')]).toEqual([
      [
        [1, 'a'],
        [2, 'b'],
      ],
      'b',
    ]);
  });
}
