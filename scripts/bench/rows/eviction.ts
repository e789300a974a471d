/** The miss rate of a full cache, with Zipf-distributed reads and a write after each miss. */
import { setTimeout as sleep } from 'node:timers/promises';
import { createFractionGenerator, createZipf, type Distribution, fillPlaceholders } from '../distributions.ts';
import { readInfoField } from '../info.ts';
import { fillServer, MEBIBYTE, SET_COMMAND } from '../load.ts';
import type { Measurement, Row, TrialOptions } from '../row.ts';
import { type BenchmarkServer, withServer } from '../server.ts';

const KEYS = 1_000_000;
const CACHED_KEYS = 100_000;
const VALUE = 'x'.repeat(100);
/** `fixedBytes` is not scaled, and covers a reference server's baseline memory. */
const LIMIT = { fixedBytes: 4 * MEBIBYTE, scaledBytes: 12 * MEBIBYTE };
/** A warm-up of the same length precedes the measured reads. */
const READS = 1_000_000;
/** LRU clocks have a resolution of one second, so every server gets the same 100,000 reads a second. */
const BATCH = { reads: 500, everyMs: 5 };

async function measureMissPercent(
  { connection }: BenchmarkServer,
  reads: number,
  drawKey: () => string,
): Promise<number> {
  const batches = Math.ceil(reads / BATCH.reads);
  const startMs = performance.now();
  let missCount = 0;
  for (let batch = 1; batch <= batches; batch++) {
    const keys = Array.from({ length: BATCH.reads }, drawKey);
    const values = (await connection.call('MGET', ...keys)) as (string | null)[];
    const missedKeys = keys.filter((_, index) => values[index] === null);
    missCount += missedKeys.length;
    if (missedKeys.length > 0) await connection.call('MSET', ...missedKeys.flatMap((key) => [key, VALUE]));
    const delayMs = startMs + batch * BATCH.everyMs - performance.now();
    if (delayMs > 0) await sleep(delayMs);
  }
  return (100 * missCount) / (batches * BATCH.reads);
}

const LIMITS: Record<string, (instance: BenchmarkServer, options: TrialOptions) => Promise<number>> = {
  '16 MiB': async (_, { scaleCount }) => LIMIT.fixedBytes + scaleCount(LIMIT.scaledBytes),
  'room for 100,000 keys': async (instance, { scaleCount }) => {
    // With fewer keys, the buffers of one MSET would exceed a reference server's limit.
    await fillServer(instance, SET_COMMAND, Math.max(scaleCount(CACHED_KEYS), 4000), VALUE.length);
    return Number(await readInfoField(instance, 'memory', 'used_memory'));
  },
};

async function measurePolicies(
  instance: BenchmarkServer,
  options: TrialOptions,
  drawKeyIndex: Distribution,
): Promise<Measurement[]> {
  const { connection } = instance;
  const measurements: Measurement[] = [];
  for (const policy of ['allkeys-lru', 'allkeys-lfu']) {
    for (const [limit, findLimitBytes] of Object.entries(LIMITS)) {
      await connection.call('CONFIG', 'SET', 'maxmemory', 0, 'maxmemory-policy', policy);
      await connection.call('FLUSHALL', 'SYNC');
      await connection.call('CONFIG', 'SET', 'maxmemory', await findLimitBytes(instance, options));
      const nextRandom = createFractionGenerator();
      const drawKey = () => fillPlaceholders('key:__rand_int__', () => drawKeyIndex(nextRandom()));
      await measureMissPercent(instance, options.scaleCount(READS), drawKey);
      const value = await measureMissPercent(instance, options.scaleCount(READS), drawKey);
      const details = { 'hits %': 100 - value, 'keys held': Number(await connection.call('DBSIZE')) };
      measurements.push({ name: `${policy}, ${limit}`, value, target: { ratio: 0.98 }, details });
    }
  }
  return measurements;
}

export const row: Row = {
  title: 'misses of a cache for a million keys with 100-byte values',
  unit: '%',
  createTrials(options) {
    const drawKeyIndex = createZipf(options.scaleCount(KEYS));
    return [
      (server) => withServer(server, 'standalone', (instance) => measurePolicies(instance, options, drawKeyIndex)),
    ];
  },
};
