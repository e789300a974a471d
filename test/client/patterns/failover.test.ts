/** Four processes, two of them behind a router, use the patterns while their primary is killed. */

import { fork } from 'node:child_process';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { PROJECT_DIR } from '../../../scripts/system/paths.ts';
import { killPrimary } from '../../support/cluster.ts';
import { startCluster, waitUntil } from '../../support/index.ts';
import { startRouter } from '../../support/router.ts';
import { createRange } from '../support.ts';

interface LockInterval {
  token: number;
  fromNs: number;
  toNs: number;
}

test('across a failover, the lock is exclusive, every job is delivered once, and 1,000 misses load once', async () => {
  const cluster = await startCluster({ shards: 1, replicas: 2 });
  const router = await startRouter(cluster.replicas[0]);
  const urls = [cluster.url, `redis://${router.host}:${router.port}`];
  const reports: { type: string; value: unknown }[] = [];
  const getReports = <T>(expectedType: string) =>
    reports.filter(({ type }) => type === expectedType).map(({ value }) => value as T);
  const workers = createRange(4).map((i) =>
    fork(join(PROJECT_DIR, 'test/fixtures/pattern-worker.mjs'), [urls[i % 2], `${i}`], { execArgv: [] }),
  );
  for (const worker of workers) {
    worker.on('message', (report: (typeof reports)[number]) => reports.push(report));
    onTestFinished(() => void worker.kill('SIGKILL'));
  }
  const waitWhileRunning = (isMet: () => boolean) =>
    waitUntil(
      () => {
        expect(workers.map(({ exitCode }) => exitCode)).toEqual([null, null, null, null]);
        return isMet();
      },
      { timeoutMs: 40_000 },
    );
  const waitForProgress = () => {
    const targets = ['locked', 'delayed done', 'work done'].map((type) => ({
      type,
      count: getReports(type).length + 15,
    }));
    return waitWhileRunning(() => targets.every(({ type, count }) => getReports(type).length >= count));
  };

  await waitWhileRunning(() => new Set(getReports<string>('work added').map((job) => job[0])).size === 4);
  await waitForProgress();
  await killPrimary(cluster.primaries[0]);
  await waitForProgress();
  for (const worker of workers) worker.send('stop');
  await waitWhileRunning(() => getReports('stopped').length === 4);

  const intervals = getReports<LockInterval>('locked').sort((a, b) => a.fromNs - b.fromNs);
  expect(intervals.filter((interval, i) => i > 0 && interval.fromNs < intervals[i - 1].toNs)).toEqual([]);
  expect(intervals.map(({ token }) => token - 1)).toEqual(createRange(intervals.length));
  for (const queue of ['delayed', 'work']) {
    await waitWhileRunning(() => getReports(`${queue} done`).length >= getReports(`${queue} added`).length);
    expect(getReports(`${queue} done`).sort()).toEqual(getReports(`${queue} added`).sort());
  }
  expect(getReports('load')).toHaveLength(1);
  expect(getReports('got').flat()).toEqual(Array(1000).fill(`from ${getReports('load')[0]}`));
}, 120_000);
