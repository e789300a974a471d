/** The SDK's behavior against a node, a cluster and a router, with Slotkeep or Valkey. */

import { beforeEach, expect, test } from 'vitest';
import { type Client, defineScript } from '../../client/index.ts';
import { waitUntil } from '../support/index.ts';
import { FAMILIES, type Family } from './commands/method-cases.ts';
import { createRange, expectErrorCode, openClient } from './support.ts';

export async function expectFamily(client: Client, family: Family): Promise<void> {
  await client.flushall();
  const cases = family(client);
  const results = await Promise.all(cases.map(([promise]) => promise.catch((error) => error)));
  expect(results).toEqual(cases.map(([, expected]) => expected));
}

export function describeClient(kind: string, getUrl: () => string | Promise<string>): void {
  let url: string;
  let client: Client;
  const readBlockedCount = async () => Number(/blocked_clients:(\d+)/.exec(await client.info('clients'))?.[1]);

  beforeEach(async () => {
    url = await getUrl();
    client = openClient(url);
    await client.flushall();
  });

  test('connect reports the kind of server', async () => {
    expect(await client.connect()).toBe(kind);
  });

  test.each([2, 3] as const)('every method returns its exact result in RESP%i', async (protocol) => {
    const protocolClient = openClient(url, { protocol });
    for (const family of Object.values(FAMILIES)) await expectFamily(protocolClient, family);
  });

  test('commands issued before the connection is ready keep their order and their bytes', async () => {
    const early = openClient(url);
    const value = Buffer.from('before');
    const replies = [early.set('k', value), ...createRange(2000).map((i) => early.incr(`n${i % 7}`)), early.get('k')];
    value.fill(0);
    expect(await Promise.all(replies)).toEqual([
      'OK',
      ...createRange(2000).map((i) => 1 + Math.floor(i / 7)),
      'before',
    ]);
  });

  test('with buffers, replies contain Buffers', async () => {
    const binary = client.with({ buffers: true });
    const bytes = Buffer.from([0, 255, 13, 10]);
    const large = Buffer.alloc(3_000_000, bytes);
    await Promise.all([
      client.set(bytes, large),
      client.hset('h', bytes, bytes),
      client.zadd('z', { member: bytes, score: 0.5 }),
    ]);
    expect((await binary.get(bytes))?.equals(large)).toBe(true);
    expect(await binary.hgetallEntries('h')).toEqual([{ field: bytes, value: bytes }]);
    expect(await binary.zscan('z', '0')).toEqual({ cursor: '0', items: [{ member: bytes, score: 0.5 }] });
    expect(await binary.with({ buffers: false }).echo('é')).toBe('é');
  });

  test('no integer is rounded', async () => {
    const bigintClient = client.with({ bigints: true });
    expect(await bigintClient.incr('n')).toBe(1n);
    expect(await bigintClient.incrby('n', 2n ** 62n)).toBe(4611686018427387905n);
    await expectErrorCode(client.incr('n'), 'UNSAFE_INTEGER', '4611686018427387906');
    await expectErrorCode(client.incrby('n', 2 ** 60), 'INVALID_ARGUMENT', 'bigint');
    expect(await client.call('INCR', 'n')).toBe(4611686018427387907n);
  });

  test('an error reply has a replyCode', async () => {
    await client.set('k', 'v');
    await expect(client.lpop('k')).rejects.toMatchObject({ code: 'REPLY', replyCode: 'WRONGTYPE' });
  });

  test('a transaction returns a typed result for each command', async () => {
    const doubled = defineScript<number>('return ARGV[1] * 2');
    const transaction = client.multi().set('{t}a', 1).incr('{t}a').hset('{t}h', 'f', 'v').hgetall('{t}h');
    expect(await transaction.dump('{t}a').run(doubled, [], [4]).exec()).toEqual([
      'OK',
      2,
      1,
      { f: 'v' },
      expect.any(Buffer),
      8,
    ]);
    expect(await client.multi().exec()).toEqual([]);
  });

  test("a failed transaction's code shows whether it ran", async () => {
    const result = client.multi().set('k', 'v').lpop('k').get('k').exec();
    await expect(result).rejects.toMatchObject({
      code: 'PARTLY_FAILED',
      results: ['OK', { replyCode: 'WRONGTYPE' }, 'v'],
    });
    await expectErrorCode(client.multi().del('k').call('NOSUCH').exec(), 'REPLY', 'unknown command');
    await expectErrorCode(
      client
        .multi()
        .del('k')
        .get(null as never)
        .exec(),
      'INVALID_ARGUMENT',
      'null',
    );
    await expectErrorCode(client.multi().del('k').call('SELECT', 1).exec(), 'INVALID_ARGUMENT', 'SELECT');
    expect(await client.get('k')).toBe('v');
  });

  test.skipIf(kind === 'node')('atomic operations across slots fail with CROSSSLOT', async () => {
    await expectErrorCode(client.rename('one', 'two'), 'CROSSSLOT', '{user:1}');
    await expectErrorCode(client.multi().get('one').get('two').exec(), 'CROSSSLOT', '{user:1}');
  });

  test('watch retries its callback until no watched key changes', async () => {
    const add = () =>
      client.watch('n', async (watching) =>
        watching
          .multi()
          .set('n', Number(await watching.get('n')) + 1)
          .exec(),
      );
    await Promise.all(createRange(10).map(add));
    expect(await client.get('n')).toBe('10');

    let calls = 0;
    const causeConflict = async (watching: Client) => {
      await client.set('n', ++calls);
      return watching.multi().del('n').exec();
    };
    await expectErrorCode(client.watch('n', causeConflict, { attempts: 3 }), 'WATCH_CONFLICT');
    expect(await client.get('n')).toBe('3');
  });

  test('a watch ends with its callback', async () => {
    const leaked = await client.watch('{t}old', async (watching) => watching);
    await expectErrorCode(leaked.multi().set('{t}old', 1).exec(), 'CLOSED');
    const callback = async (watching: Client) => {
      await client.set('{t}old', 2);
      return watching.multi().incr('{t}new').exec();
    };
    expect(await client.watch('{t}new', callback, { attempts: 1 })).toEqual([1]);
  });

  test('a script runs on every shard, including after SCRIPT FLUSH', async () => {
    const add = defineScript<number>("return redis.call('INCRBY', KEYS[1], ARGV[1])");
    const addToAll = () => Promise.all(createRange(20).map((i) => client.run(add, [`k${i}`], [2])));
    expect(await addToAll()).toEqual(createRange(20).fill(2));
    await openClient(url).scriptFlush();
    expect(await addToAll()).toEqual(createRange(20).fill(4));
    const size = defineScript("return redis.call('GET', KEYS[1])", { readOnly: true, read: Number });
    expect(await client.run(size, ['k1'])).toBe(4);
  });

  test('a blocked command delays no other, and its signal aborts it', async () => {
    const controller = new AbortController();
    const aborted = expectErrorCode(client.with({ signal: controller.signal }).blpop('q', 0), 'ABORTED');
    await waitUntil(async () => (await readBlockedCount()) === 1);
    expect(await client.llen('q')).toBe(0);
    controller.abort();
    await aborted;
    await expectErrorCode(client.with({ timeoutMs: 20 }).blpop('q', 0), 'TIMEOUT');
    await waitUntil(async () => (await readBlockedCount()) === 0);
    await expectErrorCode(client.with({ signal: controller.signal }).del('q'), 'ABORTED');
  });

  test('iterators cover every shard and every element', async () => {
    const names = createRange(600).map((i) => `k${i}`);
    await client.mset(names.map((name) => [name, 1] as const));
    await client.hset(
      'h',
      names.map((name) => [name, 1] as const),
    );
    await client.sadd('s', names);
    await client.zadd(
      'z',
      names.map((member) => ({ member, score: 1 })),
    );
    expect(new Set(await Array.fromAsync(client.scanIterator({ match: 'k*', count: 50 })))).toEqual(new Set(names));
    expect(new Set(await Array.fromAsync(client.sscanIterator('s')))).toEqual(new Set(names));
    expect(new Set((await Array.fromAsync(client.hscanIterator('h'))).map(({ field }) => field))).toEqual(
      new Set(names),
    );
    expect(await Array.fromAsync(client.zscanIterator('z', { match: 'k599' }))).toEqual([{ member: 'k599', score: 1 }]);
  });

  test('subscriptions of every kind deliver messages, and close independently', async () => {
    const [first, second] = await Promise.all([client.subscribe('né'), client.subscribe(['né', 'other'])]);
    const patternSubscription = await client.psubscribe('n*');
    const shardSubscription = await client.with({ buffers: true }).ssubscribe('né');
    await client.publish('né', 'one');
    await client.spublish('né', 'two');
    for await (const message of first) {
      expect(message).toEqual({ channel: 'né', message: 'one' });
      break;
    }
    await client.publish('né', 'three');
    expect([(await second.next()).value.message, (await second.next()).value.message]).toEqual(['one', 'three']);
    expect((await patternSubscription.next()).value).toEqual({ pattern: 'n*', channel: 'né', message: 'one' });
    expect((await shardSubscription.next()).value).toEqual({ channel: Buffer.from('né'), message: Buffer.from('two') });
    expect(await first.next()).toEqual({ done: true, value: undefined });
  });

  test('an unread subscription delivers its buffered messages, then throws SLOW_CONSUMER', async () => {
    const slowSubscription = await client.subscribe('c', { maxBufferedMessages: 2 });
    const fastSubscription = await client.subscribe('c');
    for (const i of createRange(4)) {
      await client.publish('c', i);
      await fastSubscription.next();
    }
    expect([(await slowSubscription.next()).value.message, (await slowSubscription.next()).value.message]).toEqual([
      '0',
      '1',
    ]);
    await expectErrorCode(slowSubscription.next(), 'SLOW_CONSUMER');
  });

  test('close waits for replies, but ends subscriptions and blocking commands', async () => {
    const messages = Array.fromAsync(await client.subscribe('c'));
    const blocked = expectErrorCode(client.blpop('q', 0), 'CLOSED');
    const writes = Promise.all(createRange(100).map(() => client.incr('n')));
    await client.close();
    expect((await writes).at(-1)).toBe(100);
    expect(await messages).toEqual([]);
    await blocked;
    await expectErrorCode(client.get('n'), 'CLOSED');
    await expectErrorCode(client.subscribe('c'), 'CLOSED');
  });
}
