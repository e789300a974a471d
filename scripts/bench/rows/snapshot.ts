/** The latency and memory cost of BGSAVE under concurrent writes. */
import { UserError } from '../../terminal/user-error.ts';
import { readInfoField } from '../info.ts';
import { runLoad, SET_COMMAND } from '../load.ts';
import { readResidentBytes } from '../machine.ts';
import type { Measurement, Row } from '../row.ts';
import { type BenchmarkServer, withServer } from '../server.ts';
import { fillForSnapshot, SNAPSHOT_KEYS, SNAPSHOT_VALUE_BYTES } from '../snapshot-data.ts';

const PIPELINE = 16;
const SAMPLE_EVERY_MS = 20;

async function measureSnapshot(instance: BenchmarkServer, keys: number): Promise<Measurement[]> {
  const writes = {
    command: SET_COMMAND,
    range: keys,
    requests: keys / 10,
    pipeline: PIPELINE,
    valueBytes: SNAPSHOT_VALUE_BYTES,
  };
  await fillForSnapshot(instance, keys);
  await runLoad(instance, writes);
  const beforeBytes = readResidentBytes(instance.pid);
  let peakBytes = beforeBytes;
  const sampler = setInterval(
    () => (peakBytes = Math.max(peakBytes, readResidentBytes(instance.pid))),
    SAMPLE_EVERY_MS,
  );
  const startMs = performance.now();
  let longestWaitMs = 0;
  let requests = 0;
  try {
    // A fork stops the whole server, so the reply to BGSAVE waits as long as any client would.
    await instance.connection.call('BGSAVE');
    longestWaitMs = performance.now() - startMs;
    do {
      const burst = await runLoad(instance, writes);
      longestWaitMs = Math.max(longestWaitMs, burst.maxMs);
      requests += burst.requests;
    } while ((await readInfoField(instance, 'persistence', 'rdb_bgsave_in_progress')) === '1');
  } finally {
    clearInterval(sampler);
  }
  const seconds = (performance.now() - startMs) / 1000;
  if ((await readInfoField(instance, 'persistence', 'rdb_last_bgsave_status')) !== 'ok')
    throw new UserError('BGSAVE failed.');
  const copiedBytes = Number((await readInfoField(instance, 'persistence', 'rdb_last_cow_size')) ?? 0);
  const extraPercent = (100 * (peakBytes - beforeBytes + copiedBytes)) / beforeBytes;
  const details = { seconds, 'requests/s': requests / seconds };
  return [
    { name: 'longest wait, ms', value: longestWaitMs, target: { ratio: 2 }, details },
    { name: 'extra memory, %', value: extraPercent, target: { atMost: 10 }, details },
  ];
}

export const row: Row = {
  title: 'BGSAVE of 5 million 100-byte values under writes',
  unit: '',
  createTrials: ({ scaleCount }) => [
    (server) => withServer(server, 'standalone', (instance) => measureSnapshot(instance, scaleCount(SNAPSHOT_KEYS))),
  ],
};
