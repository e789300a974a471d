/** Measures a long-running job's CPU and memory cost, and its effect on the latency of an unrelated client. */
import { setTimeout as sleep } from 'node:timers/promises';
import { ReplyError } from '../../node/protocol/errors.ts';
import { Connection } from '../../router/core/index.ts';
import { LOOPBACK } from '../system/ports.ts';
import { MEBIBYTE } from './load.ts';
import {
  readChildrenCpuTimeNs,
  readCpuTimeNs,
  readPeakResidentBytes,
  readResidentBytes,
  resetPeakResident,
} from './machine.ts';
import type { BenchmarkServer } from './server.ts';

export interface JobCost {
  name: string;
  cpuNs: number;
  details: Record<string, number>;
}

const PING_EVERY_MS = 5;

/**
 * On a busy machine latency is mostly scheduling delay, so this also records the server's CPU time during each PING.
 */
async function pingUntil({ pid }: BenchmarkServer, connection: Connection, isDone: () => boolean) {
  const longest = { waitMs: 0, cpuMs: 0 };
  while (!isDone()) {
    const [startMs, startNs] = [performance.now(), readCpuTimeNs(pid)];
    // A loading server replies with an error, which still measures the latency.
    await connection.call('PING').catch((error) => error instanceof ReplyError || Promise.reject(error));
    longest.waitMs = Math.max(longest.waitMs, performance.now() - startMs);
    longest.cpuMs = Math.max(longest.cpuMs, (readCpuTimeNs(pid) - startNs) / 1e6);
    await sleep(PING_EVERY_MS);
  }
  return longest;
}

/** `extra MiB` is a server's peak resident size minus the larger of its sizes before and after the job. */
export async function measureJob(
  name: string,
  instances: BenchmarkServer[],
  job: () => Promise<unknown>,
): Promise<JobCost> {
  const pids = instances.map(({ pid }) => pid);
  const readTotalCpuNs = () => pids.reduce((sum, pid) => sum + readCpuTimeNs(pid) + readChildrenCpuTimeNs(pid), 0);
  const connections = await Promise.all(instances.map(({ port }) => Connection.open({ host: LOOPBACK, port })));
  pids.forEach(resetPeakResident);
  const [beforeBytes, beforeNs, startMs] = [pids.map(readResidentBytes), readTotalCpuNs(), performance.now()];
  let isDone = false;
  const [longestPings] = await Promise.all([
    Promise.all(instances.map((instance, index) => pingUntil(instance, connections[index], () => isDone))),
    job().finally(() => (isDone = true)),
  ]);
  const extraBytes = pids.map(
    (pid, i) => readPeakResidentBytes(pid) - Math.max(beforeBytes[i], readResidentBytes(pid)),
  );
  const details = {
    seconds: (performance.now() - startMs) / 1000,
    'extra MiB': Math.max(0, ...extraBytes) / MEBIBYTE,
    'longest wait ms': Math.max(...longestPings.map(({ waitMs }) => waitMs)),
    'CPU ms in a wait': Math.max(...longestPings.map(({ cpuMs }) => cpuMs)),
  };
  for (const connection of connections) connection.close();
  const cost = { name, cpuNs: readTotalCpuNs() - beforeNs, details };
  console.error(`  ${name}: ${details.seconds.toFixed(1)} s, ${(cost.cpuNs / 1e9).toFixed(2)} s of CPU`);
  return cost;
}
