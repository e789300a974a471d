/** Measures whether the jobs that process every key cost the same per key with 2 million and with 20 million keys. */
import { setTimeout as sleep } from 'node:timers/promises';
import { SLOT_COUNT } from '../../../node/protocol/slot.ts';
import { meetAllPairs, waitUntilSettled } from '../../admin/form-cluster.ts';
import { LOOPBACK } from '../../system/ports.ts';
import { waitUntil } from '../../system/wait-until.ts';
import { UserError } from '../../terminal/user-error.ts';
import { readInfoField } from '../info.ts';
import { type JobCost, measureJob } from '../job-cost.ts';
import { fillServer, requireKeys, SET_COMMAND } from '../load.ts';
import { readCpuTimeNs } from '../machine.ts';
import { withTempDir } from '../resources.ts';
import type { Measurement, Row } from '../row.ts';
import { type BenchmarkServer, withServer, withServerIn } from '../server.ts';
import type { ServerName } from '../server-names.ts';

const SIZES = { '2 million': 2_000_000, '20 million': 20_000_000 };
/** The limit on the growth of the per-key cost. More keys cause more CPU cache misses; quadratic work would give 10. */
const MAX_GROWTH = 2;
const JOB_TIMEOUT_MS = 900_000;

function waitForInfoField(instance: BenchmarkServer, section: string, field: string, value: string): Promise<unknown> {
  const hasValue = async () => (await readInfoField(instance, section, field)) === value;
  return waitUntil(hasValue, { description: `${field} to be ${value}`, timeoutMs: JOB_TIMEOUT_MS });
}

function waitForKeyCount({ connection }: BenchmarkServer, keys: number): Promise<unknown> {
  const holdsKeys = async () => (await connection.call('DBSIZE')) === keys;
  return waitUntil(holdsKeys, { description: `a server to hold ${keys} keys`, timeoutMs: JOB_TIMEOUT_MS });
}

async function scanKeys({ connection }: BenchmarkServer, keys: number): Promise<void> {
  let [cursor, scannedCount] = ['0', 0];
  do {
    const [nextCursor, pageKeys] = (await connection.call('SCAN', cursor, 'COUNT', 1000)) as [string, string[]];
    [cursor, scannedCount] = [nextCursor, scannedCount + pageKeys.length];
  } while (cursor !== '0');
  if (scannedCount < keys) throw new UserError(`SCAN found ${scannedCount} keys of ${keys}.`);
}

async function saveSnapshot(instance: BenchmarkServer): Promise<void> {
  await instance.connection.call('BGSAVE');
  await waitForInfoField(instance, 'persistence', 'rdb_bgsave_in_progress', '0');
}

async function runFullSync(primary: BenchmarkServer, replica: BenchmarkServer): Promise<void> {
  await primary.connection.call('CONFIG', 'SET', 'repl-diskless-sync-delay', 0);
  await replica.connection.call('REPLICAOF', LOOPBACK, primary.port);
  await waitForInfoField(replica, 'replication', 'master_link_status', 'up');
}

async function flushKeys(instance: BenchmarkServer): Promise<void> {
  await instance.connection.call('FLUSHALL', 'ASYNC');
  await waitForInfoField(instance, 'memory', 'lazyfree_pending_objects', '0');
}

/**
 * Writes `keys` keys with one expiry time, and resolves at that time. Retries with a later time if the fill takes too
 * long.
 */
async function fillAndWaitForExpiry(instance: BenchmarkServer, keys: number, fillMs: number): Promise<void> {
  const expiresAtMs = Date.now() + Math.ceil(3 * fillMs);
  await fillServer(instance, `${SET_COMMAND} PXAT ${expiresAtMs}`, keys);
  if (Date.now() >= expiresAtMs) return fillAndWaitForExpiry(instance, keys, 2 * fillMs);
  await sleep(expiresAtMs - Date.now());
}

async function measureNode(server: ServerName, keys: number, dir: string): Promise<JobCost[]> {
  const initialCosts = await withServerIn(dir, server, 'standalone', async (instance) => [
    await measureJob('writing', [instance], () => fillServer(instance, SET_COMMAND, keys)),
    await measureJob('SCAN', [instance], () => scanKeys(instance, keys)),
    await measureJob('snapshot', [instance], () => saveSnapshot(instance)),
  ]);
  return withServerIn(dir, server, 'standalone', async (instance) => {
    const loading = await measureJob('loading', [instance], () =>
      waitForInfoField(instance, 'persistence', 'loading', '0'),
    );
    // A small file is nearly loaded before the first connection is accepted, so count CPU time from the process start.
    loading.cpuNs = readCpuTimeNs(instance.pid);
    const sync = await withServer(server, 'standalone', async (replica) => {
      const cost = await measureJob('full sync', [instance, replica], () => runFullSync(instance, replica));
      await requireKeys(replica, keys);
      return cost;
    });
    return [...initialCosts, loading, sync, await measureJob('FLUSHALL', [instance], () => flushKeys(instance))];
  });
}

/** The source keeps slot 0, since Redis makes a replica of a node that has none. */
async function migrateSlots(
  server: ServerName,
  keys: number,
  source: BenchmarkServer,
  target: BenchmarkServer,
): Promise<void> {
  const id = String(await target.connection.call('CLUSTER', 'MYID'));
  const keptKeys = Number(await source.connection.call('CLUSTER', 'COUNTKEYSINSLOT', 0));
  if (server === 'redis') await target.connection.call('CLUSTER', 'MIGRATION', 'IMPORT', 1, SLOT_COUNT - 1);
  else await source.connection.call('CLUSTER', 'MIGRATESLOTS', 'SLOTSRANGE', 1, SLOT_COUNT - 1, 'NODE', id);
  await waitForKeyCount(source, keptKeys);
  await waitForKeyCount(target, keys - keptKeys);
  await waitForInfoField(source, 'memory', 'lazyfree_pending_objects', '0');
}

function measureCluster(server: ServerName, keys: number, fillMs: number): Promise<JobCost[]> {
  return withServer(server, 'cluster', async (source) => {
    await fillAndWaitForExpiry(source, keys, fillMs);
    const expiry = await measureJob('expiry', [source], () => waitForKeyCount(source, 0));
    await fillServer(source, SET_COMMAND, keys);
    return withServer(server, 'slotless', async (target) => {
      const members = [source, target].map(({ port, connection }) => ({ host: LOOPBACK, port, connection }));
      await meetAllPairs(members);
      await waitUntilSettled(members);
      const migration = await measureJob('slot moves', [source, target], () =>
        migrateSlots(server, keys, source, target),
      );
      return [expiry, migration];
    });
  });
}

async function measureAllJobs(server: ServerName, keys: number): Promise<JobCost[]> {
  const nodeCosts = await withTempDir((dir) => measureNode(server, keys, dir));
  return [...nodeCosts, ...(await measureCluster(server, keys, 1000 * nodeCosts[0].details.seconds))];
}

export const row: Row = {
  title: 'server CPU for each key of jobs on 2 and 20 million keys, in ns, and how it grows',
  unit: '',
  createTrials: ({ scaleCount }) => [
    async (server) => {
      const byJob: Record<string, Measurement[]> = {};
      for (const [size, keys] of Object.entries(SIZES)) {
        for (const { name: job, cpuNs, details } of await measureAllJobs(server, scaleCount(keys))) {
          byJob[job] ??= [];
          byJob[job].push({ name: `${job}, ${size}`, value: cpuNs / scaleCount(keys), target: { ratio: 1 }, details });
        }
      }
      return Object.entries(byJob).flatMap(([job, [small, large]]) => [
        small,
        large,
        { name: `${job}, growth`, value: large.value / small.value, target: { atMost: MAX_GROWTH } },
      ]);
    },
  ],
};
