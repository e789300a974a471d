/** Problems with the data directory, which is not the working directory of the process, in virtual time. */
import { expect, test } from 'vitest';
import type { Machine } from './cluster/machine.ts';
import { runScenario } from './cluster/scenario.ts';
import { ROOT_DIRECTORY } from './platform/disk.ts';

function corruptAofBase(machine: Machine): void {
  const files = new Map(machine.disk.files);
  for (const path of files.keys())
    if (path.endsWith('.base.rdb')) files.set(path, Buffer.from('REDIS0011\xff', 'latin1'));
  machine.replaceFiles(files);
}

test('the report of a repair names the corrupt file and its quarantine in the data directory', () =>
  runScenario({ nodeCount: 2, shardCount: 1 }, async ({ cluster, replicas, waitUntilHealthy }) => {
    corruptAofBase(replicas[0]);

    replicas[0].start();

    expect(await waitUntilHealthy(10_000)).toBe(true);
    expect((await cluster.readInfo(replicas[0], 'INFO', 'persistence')).storage_repair0).toMatch(
      new RegExp(`^${ROOT_DIRECTORY}/appendonlydir/.* is now in ${ROOT_DIRECTORY}/quarantine-`),
    );
  }));

test('the error of a reload names the file in the data directory', () =>
  runScenario(
    { nodeCount: 1, shardCount: 1, settings: { 'enable-debug-command': 'yes' } },
    async ({ cluster, primary }) => {
      await cluster.send(primary, 'SAVE');
      primary.disk.files.get('dump.rdb')?.fill(0, 20);

      const reply = await cluster.send(primary, 'DEBUG', 'RELOAD', 'NOSAVE');

      expect(reply).toMatchObject({ message: expect.stringContaining(`Cannot load ${ROOT_DIRECTORY}/dump.rdb:`) });
    },
  ));

test('a node that cannot store its state file survives a query about its slots, and answers once it can', () =>
  runScenario({ nodeCount: 2, shardCount: 2 }, async ({ cluster, primary, sleep, waitUntil }) => {
    const target = cluster.machines[1];
    target.setDiskFault({ untilMs: cluster.scheduler.nowMs + 1000, capacityBytes: 0 });
    await cluster.send(target, 'CLUSTER', 'SAVECONFIG');

    void cluster.send(primary, 'CLUSTER', 'MIGRATESLOTS', 'SLOTSRANGE', 0, 0, 'NODE', target.nodeId);
    await sleep(900);

    expect(target.isReady).toBe(true);
    expect(await waitUntil(() => cluster.monitor.latestRecords[0].slots[0].first === 1, 10_000)).toBe(true);
  }));
