/** The behavior of the patterns on Slotkeep and on Valkey. */

import { expect, test } from 'vitest';
import {
  createIdGenerator,
  createLeaderboard,
  createSlidingWindowLimiter,
  type LeaderboardEntry,
} from '../../../client/patterns/index.ts';
import { waitUntil } from '../../support/index.ts';
import { createRange, openClient } from '../support.ts';
import { describeCaches } from './cache-scenarios.ts';
import { describeLock } from './lock-scenarios.ts';
import { describeQueues } from './queue-scenarios.ts';
import { createSpecialName } from './support.ts';

const formatEntries = (standings: LeaderboardEntry[]) =>
  standings.map(({ rank, member, score }) => `${rank} ${member} ${score}`);

export function describePatterns(servers: { url: string }): void {
  const connect = () => openClient(servers.url);
  describeLock(connect);
  describeQueues(connect);
  describeCaches(connect);

  test('a sliding window allows exactly its limit, for each subject', async () => {
    const limiter = createSlidingWindowLimiter(connect(), createSpecialName(), { limit: 10, windowMs: 600_000 });
    const results = await Promise.all(createRange(30).map(() => limiter.consume('{a}', { cost: 3 })));
    expect(results.filter(({ isAllowed }) => isAllowed).map(({ remaining }) => remaining)).toEqual([7, 4, 1]);
    expect(results[29]).toEqual({ isAllowed: false, remaining: 1, retryAfterMs: expect.closeTo(600_000, -5) });
    expect(await limiter.consume('{a}')).toEqual({ isAllowed: true, remaining: 0, retryAfterMs: 0 });
    expect((await limiter.consume('a')).remaining).toBe(9);
  });

  test('a sliding window allows a request after windowMs, despite rejected requests in between', async () => {
    const limiter = createSlidingWindowLimiter(connect(), createSpecialName(), { limit: 1, windowMs: 200 });
    await limiter.consume('a');
    expect(await waitUntil(async () => (await limiter.consume('a')).isAllowed)).toBe(true);
  });

  test('ids increase, even if the clock is behind the last id and its sequence is exhausted', async () => {
    const client = connect();
    const ids = createIdGenerator(client.with({ buffers: true, bigints: true }), 'orders');
    const generatedIds = (await Promise.all(createRange(50).map(() => ids.nextMany(20)))).flat();
    expect(generatedIds.filter((id, i) => i === 0 || id > generatedIds[i - 1])).toHaveLength(1000);
    expect(ids.timeOf(generatedIds[0]).getTime()).toBeCloseTo(Date.now(), -6);
    await client.hset('slotkeep:ids:{orders}:last', { atMs: 2 ** 42, sequence: 2 ** 20 - 1 });
    expect([await ids.next(), await ids.next()]).toEqual([0x40000000000fffffn, 0x4000000000100000n]);
  });

  test('a leaderboard has pages, across which equal scores share a rank', async () => {
    const board = createLeaderboard(connect(), createSpecialName());
    await Promise.all(Object.entries({ a: 9, b: 5, c: 5, d: 0.1, e: -1 }).map((entry) => board.set(...entry)));
    const second = await board.page(2, 2);
    expect([formatEntries(second.standings), second.memberCount, second.pageCount]).toEqual([
      ['2 b 5', '4 d 0.1'],
      5,
      3,
    ]);
    expect((await board.page(4, 2)).standings).toEqual([]);
    expect(formatEntries([await board.increment('d', 0.2), await board.submit('a', 1)])).toEqual([
      '4 d 0.30000000000000004',
      '1 a 9',
    ]);
    expect(formatEntries(await board.around('a', 1))).toEqual(['1 a 9', '2 c 5']);
    expect([await board.remove('a'), await board.get('a'), await board.around('a')]).toEqual([true, undefined, []]);
  });

  test('with lowestFirst, a leaderboard ranks the lowest score first', async () => {
    const board = createLeaderboard(connect(), createSpecialName(), { lowestFirst: true });
    await Promise.all([board.submit('a', 60), board.submit('b', 50), board.submit('a', 40), board.submit('b', 70)]);
    expect(formatEntries((await board.page(1)).standings)).toEqual(['1 a 40', '2 b 50']);
  });
}
