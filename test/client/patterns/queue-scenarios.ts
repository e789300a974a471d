/** The behavior of the queues on any server. */

import { describe, expect, test } from 'vitest';
import type { Client } from '../../../client/index.ts';
import { createDelayQueue, createWorkQueue } from '../../../client/patterns/index.ts';
import { waitUntil } from '../../support/index.ts';
import { createRange } from '../support.ts';
import { closeAfterTest, createSpecialName, sortAscending } from './support.ts';

const EMPTY = { waiting: 0, claimed: 0, dead: 0 };

export function describeQueues(connect: () => Client): void {
  describe.each([
    ['a delay queue', createDelayQueue],
    ['a work queue', createWorkQueue],
  ])('%s', (_, createQueue) => {
    test('keeps jobs until a consumer starts, and delivers each once, within the concurrency limit', async () => {
      const queue = createQueue<number>(connect(), createSpecialName());
      await Promise.all(createRange(100).map((i) => queue.add(i)));
      expect(await queue.counts()).toEqual({ ...EMPTY, waiting: 100 });
      const seen: number[] = [];
      const proceed = Promise.withResolvers<void>();
      const worker = queue.process(({ data }) => seen.push(data) && proceed.promise, { concurrency: 7 });
      await waitUntil(() => seen.length >= 7);
      expect(await queue.counts()).toEqual({ waiting: 93, claimed: 7, dead: 0 });
      proceed.resolve();
      await waitUntil(() => seen.length >= 100);
      await worker.close();
      expect([sortAscending(seen), await queue.counts()]).toEqual([createRange(100), EMPTY]);
    });

    test('retries a failing job, then keeps it as a dead letter that can be revived', async () => {
      const queue = createQueue(connect(), createSpecialName(), { maxAttempts: 3, retryDelayMs: 1 });
      const data = { text: 'é"\\/\n😀', list: [], big: 2 ** 53 - 1 };
      await queue.add(data);
      const attempts: number[] = [];
      const errors: unknown[] = [];
      const handler = ({ attempt }: { attempt: number }) =>
        attempts.push(attempt) > 3 || Promise.reject(new Error('no'));
      const worker = closeAfterTest(queue.process(handler, { pollMs: 5, onError: (error) => errors.push(error) }));
      await waitUntil(async () => (await queue.counts()).dead === 1);
      const letters = await queue.deadLetters();
      expect(letters).toEqual([{ id: expect.any(String), data, attempts: 3, error: 'no' }]);
      expect([await queue.revive(letters[0].id), await queue.revive(letters[0].id)]).toEqual([true, false]);
      await waitUntil(() => attempts.length === 4);
      await worker.close();
      expect([attempts, errors.length, await queue.counts()]).toEqual([[1, 2, 3, 1], 3, EMPTY]);
    });

    test("redelivers a dead consumer's job, and makes it a dead letter after maxAttempts", async () => {
      const name = createSpecialName();
      const options = { leaseMs: 2500, maxAttempts: 2 };
      const queue = createQueue(connect(), name, options);
      await queue.add('poison');
      for (const expected of [1, 2]) {
        const crashingClient = connect();
        const taken = Promise.withResolvers<number>();
        createQueue(crashingClient, name, options).process(({ attempt }) => {
          crashingClient.destroy();
          taken.resolve(attempt);
          return Promise.withResolvers<void>().promise;
        });
        expect(await taken.promise).toBe(expected);
      }
      closeAfterTest(queue.process(() => {}));
      await waitUntil(async () => (await queue.counts()).dead === 1);
      expect(await queue.deadLetters()).toMatchObject([
        { attempts: 2, error: 'The lease of its last attempt ran out.' },
      ]);
    });

    test('redelivers neither a slow job nor a postponed one', async () => {
      const queue = createQueue<string>(connect(), createSpecialName(), { leaseMs: 3600 });
      await Promise.all([queue.add('slow'), queue.add('later')]);
      const seen: string[] = [];
      const worker = queue.process(
        (job) => {
          seen.push(job.data);
          return job.data === 'later' ? job.retry({ delayMs: 600_000 }) : new Promise((end) => setTimeout(end, 4000));
        },
        { concurrency: 3 },
      );
      await waitUntil(async () => Object.values(await queue.counts()).reduce((a, b) => a + b) === 1);
      await worker.close();
      expect(seen.sort()).toEqual(['later', 'slow']);
    });
  });

  test('delayed jobs are delivered at their scheduled time and in that order, unless cancelled', async () => {
    const queue = createDelayQueue<string>(connect(), createSpecialName());
    await queue.add('next year', { delayMs: 365 * 86_400_000 });
    expect(await queue.take()).toBeUndefined();
    await queue.add('soon', { delayMs: 30 });
    await queue.add('overdue', { at: new Date(0), id: 'a' });
    await queue.add('same id', { id: 'a' });
    const id = await queue.add('cancelled');
    expect([await queue.cancel(id), await queue.cancel(id)]).toEqual([true, false]);
    const [first, second] = [await queue.take(), await waitUntil(() => queue.take())];
    expect([first?.data, second.data, await queue.take()]).toEqual(['overdue', 'soon', undefined]);
    expect(await first?.ack()).toBe(true);
    await second[Symbol.asyncDispose]();
    expect(await queue.counts()).toEqual({ ...EMPTY, waiting: 2 });
  });

  test('cancelling a running job aborts its signal, and its consumer cannot acknowledge a new job with that id', async () => {
    const queue = createDelayQueue(connect(), createSpecialName(), { leaseMs: 3600 });
    await queue.add('old', { id: 'a' });
    const job = await waitUntil(() => queue.take());
    await queue.cancel('a');
    await queue.add('new', { id: 'a' });
    await waitUntil(() => job.signal.aborted);
    expect([await job.ack(), (await queue.take())?.data]).toEqual([false, 'new']);
  });

  test('a work queue finds a ready retry behind many postponed ones, and discards dead letters', async () => {
    const queue = createWorkQueue<number>(connect(), createSpecialName(), { partitions: 1, maxAttempts: 2 });
    await Promise.all(createRange(450).map((i) => queue.add(i)));
    closeAfterTest(
      queue.process((job) => job.retry({ delayMs: job.data === 449 ? 0 : 600_000 }), { concurrency: 100 }),
    );
    await waitUntil(async () => (await queue.counts()).dead === 1);
    const [{ id, data }] = await queue.deadLetters();
    expect([data, await queue.discard(id), await queue.counts()]).toEqual([449, true, { ...EMPTY, claimed: 449 }]);
  });

  test('a work queue rejects a different number of partitions', async () => {
    const [client, name] = [connect(), createSpecialName()];
    await createWorkQueue(client, name).add(1);
    const other = createWorkQueue(client, name, { partitions: 9 });
    await expect(other.add(2)).rejects.toMatchObject({ code: 'PARTITIONS_DIFFER' });
  });
}
