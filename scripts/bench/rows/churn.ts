/** Measures whether a cache that is always full stays near its limit, while the sizes of its values drift. */
import { setTimeout as sleep } from 'node:timers/promises';
import { ChurnLoad, MAX_VALUE_BYTES } from '../churn-load.ts';
import { readInfoField } from '../info.ts';
import { MEBIBYTE } from '../load.ts';
import { readCpuTimeNs, readPeakResidentBytes, readResidentBytes } from '../machine.ts';
import type { Measurement, Row } from '../row.ts';
import { type BenchmarkServer, withServer } from '../server.ts';

const LIMIT_BYTES = 256 * MEBIBYTE;
const DURATION_MS = 3_600_000;
const MIN_TYPICAL_BYTES = 16;
/** The number of times that value sizes rise and fall, regardless of the duration. */
const DRIFT_CYCLE_COUNT = 4;
const REPORT_COUNT = 24;
/** At most 10,000 commands and 40 MiB a second, a small part of a core. */
const BATCH = { everyMs: 50, commands: 500, sizeBytes: 2 * MEBIBYTE };

function computeTypicalBytes(progress: number): number {
  const sizeFraction = 1 - Math.abs(1 - 2 * ((progress * DRIFT_CYCLE_COUNT) % 1));
  return MIN_TYPICAL_BYTES * (MAX_VALUE_BYTES / 2 / MIN_TYPICAL_BYTES) ** sizeFraction;
}

function sendBatch({ connection }: BenchmarkServer, load: ChurnLoad): Promise<unknown[]> {
  const fullAtBytes = load.writtenBytes + BATCH.sizeBytes;
  const replies: Promise<unknown>[] = [];
  while (replies.length < BATCH.commands && load.writtenBytes < fullAtBytes) {
    replies.push(connection.call(...load.nextCommand()));
  }
  return Promise.all(replies);
}

async function measureChurn(instance: BenchmarkServer, durationMs: number): Promise<Measurement[]> {
  const idleBytes = readResidentBytes(instance.pid);
  const toLimitRatio = (sizeBytes: number) => (sizeBytes - idleBytes) / LIMIT_BYTES;
  await instance.connection.call('CONFIG', 'SET', 'maxmemory', LIMIT_BYTES, 'maxmemory-policy', 'allkeys-lru');
  const load = new ChurnLoad();
  const startMs = performance.now();
  let reportCount = 0;
  for (let progress = 0; progress < 1; progress = (performance.now() - startMs) / durationMs) {
    load.typicalBytes = computeTypicalBytes(progress);
    await Promise.all([sendBatch(instance, load), sleep(BATCH.everyMs)]);
    if (progress * REPORT_COUNT < reportCount + 1) continue;
    reportCount++;
    const [currentRatio, peakRatio] = [readResidentBytes, readPeakResidentBytes].map((read) =>
      toLimitRatio(read(instance.pid)).toFixed(3),
    );
    console.error(`  ${Math.round(100 * progress)}%: ${currentRatio} times the limit, at most ${peakRatio}`);
  }
  const details = {
    'idle MiB': idleBytes / MEBIBYTE,
    'limits written': load.writtenBytes / LIMIT_BYTES,
    'evicted keys': Number(await readInfoField(instance, 'stats', 'evicted_keys')),
    'CPU s': readCpuTimeNs(instance.pid) / 1e9,
  };
  const value = toLimitRatio(readPeakResidentBytes(instance.pid));
  return [{ name: 'peak beyond the idle process', value, target: { atMost: 1.2 }, details }];
}

export const row: Row = {
  title: 'resident memory in an hour of mixed writes under a maxmemory of 256 MiB',
  unit: 'limits',
  createTrials: ({ scaleCount }) => [
    (server) => withServer(server, 'standalone', (instance) => measureChurn(instance, scaleCount(DURATION_MS))),
  ],
};
