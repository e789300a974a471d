/** The behavior of the lock on any server. */
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import type { Client } from '../../../client/index.ts';
import { createLock } from '../../../client/patterns/index.ts';
import { createSpecialName } from './support.ts';

const SAME_SLOT_NAMES = ['order:0', 'order:40320'];

export function describeLock(connect: () => Client): void {
  test('a lock has one holder, and each gets a higher token', async () => {
    const lock = createLock(connect(), createSpecialName());
    const first = await lock.acquire();
    expect(await lock.tryAcquire()).toBeUndefined();
    await expect(lock.acquire({ timeoutMs: 20 })).rejects.toMatchObject({ code: 'LOCK_TIMEOUT' });
    await expect(lock.acquire({ signal: AbortSignal.timeout(20) })).rejects.toMatchObject({ code: 'ABORTED' });
    const waiting = lock.acquire();
    expect(await first.release()).toBe(true);
    expect([first.token, (await waiting).token, first.isHeld, first.signal.aborted]).toEqual([1, 2, false, false]);
  });

  test('with deleteOnRelease, names leave one key for each slot, and tokens still increase', async () => {
    const client = connect();
    const prefix = `${randomUUID()}:`;
    const options = { prefix, deleteOnRelease: true };
    const [first, second] = SAME_SLOT_NAMES.map((name) => createLock(client, name, options));
    const readToken = ({ token }: { token: number }) => token;
    const longHandle = await second.acquire();
    const tokens = [await first.withLock(readToken), await first.withLock(readToken)];
    await longHandle.release();
    await first.withLock(async (outer) => {
      tokens.push(await first.withLock(readToken));
      expect(await first.tryAcquire({ owner: 'other' })).toBeUndefined();
      expect(await outer.renew()).toBe(true);
    });

    expect(await client.keys(`${prefix}*`)).toEqual([expect.stringMatching(/:token-floor$/)]);
    tokens.push(await createLock(client, SAME_SLOT_NAMES[0], { prefix }).withLock(readToken));
    expect(tokens).toEqual([1, 2, 3, 4]);
  });

  test('a counter stored by version 0.1.0 is continued, and stays for that version by default', async () => {
    const client = connect();
    const prefix = `${randomUUID()}:`;
    const key = `${prefix}lock:{name}:state`;
    await client.hset(key, { token: 41, owner: 'earlier' });
    expect(await createLock(client, 'name', { prefix }).withLock(({ token }) => token)).toBe(42);
    expect(await client.hget(key, 'token')).toBe('42');

    const lock = createLock(client, 'name', { prefix, deleteOnRelease: true });
    expect(await lock.withLock(({ token }) => token)).toBe(43);
    expect(await client.hget(key, 'token')).toBeNull();
    expect(await lock.withLock(({ token }) => token)).toBe(44);
  });

  test('a holder whose lease expired gets LEASE_LOST, and cannot release or renew the next acquisition', async () => {
    const [client, name] = [connect(), createSpecialName()];
    const expired = await createLock(client, name, { leaseMs: 1000, autoRenew: false }).acquire();
    const lock = createLock(client, name);
    const next = await lock.acquire();
    expect([expired.isHeld, expired.signal.reason.code, next.token - expired.token]).toEqual([false, 'LEASE_LOST', 1]);
    expect([await expired.renew(), await expired.release()]).toEqual([false, false]);
    expect(await lock.tryAcquire()).toBeUndefined();
  });

  test('renewal keeps a lock beyond leaseMs', async () => {
    const lock = createLock(connect(), createSpecialName(), { leaseMs: 3600 });
    const handle = await lock.acquire();
    await expect(lock.acquire({ timeoutMs: 4000 })).rejects.toMatchObject({ code: 'LOCK_TIMEOUT' });
    expect(await handle.release()).toBe(true);
  });

  test('the lock is reentrant for its owner, and is free after the last release', async () => {
    const lock = createLock(connect(), createSpecialName());
    const [outer, inner] = [await lock.acquire({ owner: 'a' }), await lock.acquire({ owner: 'a' })];
    expect(inner.token).toBe(1);
    await inner.release();
    await inner.release();
    expect(await lock.tryAcquire({ owner: 'b' })).toBeUndefined();
    await outer[Symbol.asyncDispose]();
    expect((await lock.tryAcquire({ owner: 'b' }))?.token).toBe(2);
  });

  test('withLock nests, but tasks that outlive it contend for the lock again', async () => {
    const lock = createLock(connect(), createSpecialName());
    const ended = Promise.withResolvers<void>();
    const { token, detachedTasks } = await lock.withLock(async () => ({
      token: await lock.withLock((handle) => handle.token),
      detachedTasks: [1, 2].map(() => ended.promise.then(() => lock.tryAcquire())),
    }));
    ended.resolve();
    expect([token, (await Promise.all(detachedTasks)).filter(Boolean).length]).toEqual([1, 1]);
  });

  test('withLock releases after a failure, and rejects if the lock was lost', async () => {
    const lock = createLock(connect(), createSpecialName());
    await expect(lock.withLock(() => Promise.reject(new Error('broke')))).rejects.toThrow('broke');
    expect((await lock.tryAcquire())?.token).toBe(2);

    const shortLeaseLock = createLock(connect(), createSpecialName(), { leaseMs: 1000, autoRenew: false });
    const result = shortLeaseLock.withLock(({ signal }) => once(signal, 'abort'));
    await expect(result).rejects.toMatchObject({ code: 'LEASE_LOST' });
  });

  test('concurrent callers of one lock object are mutually exclusive', async () => {
    const lock = createLock(connect(), createSpecialName());
    let total = 0;
    const add = async () => {
      total = (await sleep(1, total)) + 1;
    };
    await Promise.all(Array.from({ length: 20 }, () => lock.withLock(add)));
    expect(total).toBe(20);
  });
}
